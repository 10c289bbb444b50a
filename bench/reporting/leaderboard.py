"""Pool records into leaderboards, combining only comparable runs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import PureWindowsPath

from pydantic import BaseModel, Field

from ...corpora.catalog import CORPORA
from ...models.recipes import COMPUTED_KEYS, accepts_path, fill_off_values
from ..metrics.scoring import Match
from ..metrics.seed_statistics import MIN_SEEDS, MeanAndStd, compute_mean_and_std
from ..store.records import Record, Setup
from .caveats import Caveat, collect_caveats
from .literature import PUBLISHED_SCORES, PublishedScore
from .pooling import TypeScores, average_costs, pool_scores, pool_type_scores

THROUGHPUT_KEY = "predict_chars_per_second"
_MAX_RECIPE_KEYS_IN_LABEL = 3


class Entry(BaseModel, serialize_by_alias=True):
    """A leaderboard row: one recipe on one data digest, with one run per seed in `runs`.

    `label` is unique within the leaderboard. `setting_count` is the number of grid settings among which this one had
    the best mean dev F1. `cost` has the mean of each `Cost` field over the runs on `setup` only. `interval` and
    `is_tied` are set by `significance.add_confidence_intervals`. `caveats` must be shown with the scores.
    """

    name: str
    label: str
    kind: str
    recipe_digest: str
    data_digest: str
    seeds: list[int | None]
    setting_count: int = Field(default=1, serialization_alias="tried")
    f1: MeanAndStd
    f1_without_leaks: MeanAndStd | None = None
    caveats: list[Caveat] = []
    interval: tuple[float, float] | None = None
    is_best: bool = False
    is_tied: bool | None = None
    precision: MeanAndStd
    recall: MeanAndStd
    macro_f1: MeanAndStd
    clue_f1: MeanAndStd
    dev_f1: MeanAndStd | None
    per_type: dict[str, TypeScores]
    cost: dict[str, float]
    setup: Setup | None
    runs: list[Record] = Field(exclude=True)

    @property
    def has_enough_seeds(self) -> bool:
        return len(self.seeds) >= MIN_SEEDS


class Leaderboard(BaseModel):
    """The entries on one test digest, by descending F1. `label` distinguishes it from the other leaderboards.

    `built_in` names the built-in corpus, unless the runs were cross-validated, or their types restricted or renamed.
    """

    corpus: str
    label: str
    caveat: str
    test_digest: str
    test_sentences: int
    match: Match
    built_in: str | None
    entries: list[Entry]

    @property
    def runs(self) -> list[Record]:
        return [run for entry in self.entries for run in entry.runs]

    @property
    def types(self) -> list[str]:
        """The entity types that occur in the gold."""
        return [entity_type for entity_type, scores in self.entries[0].per_type.items() if scores.support]


def build_leaderboards(
    records: Iterable[Record], match: Match | None = None, all_settings: bool = False
) -> list[Leaderboard]:
    """Return one leaderboard per test set, sorted by label.

    With `match=None`, a test set has a second leaderboard, by mentions, if some system supplied no offsets.
    A grid has one entry, its best setting, unless `all_settings` is true.
    """
    # Sort by finish time, so that a seed repeated on other hardware never displaces the first result.
    sorted_records = sorted(records, key=lambda record: record.finished)
    groups = group_by(sorted_records, lambda record: (record.corpus.name, record.corpus.test_digest))
    names = [(group[0].corpus.name, get_label_suffix(group)) for group in groups]
    boards = []
    for group, (name, suffix) in zip(groups, names, strict=True):
        is_unique = names.count((name, suffix)) == 1
        label = name + ("" if is_unique else f"-{group[0].corpus.test_digest[:8]}") + suffix
        span_records = [record for record in group if record.match == "spans"]
        if match != "mentions" and span_records:
            boards.append(_build_leaderboard(span_records, label, "spans", all_settings))
        if match == "mentions" or (match is None and len(span_records) < len(group)):
            boards.append(_build_leaderboard(group, f"{label} (mentions)", "mentions", all_settings))
    return sorted(boards, key=lambda board: board.label)


def get_published_scores(board: Leaderboard) -> list[PublishedScore]:
    """Return the published scores of a built-in corpus, if `board` scores spans on its own labels and splits."""
    return PUBLISHED_SCORES.get(board.built_in or "", []) if board.match == "spans" else []


def select_speed_comparable_entries(board: Leaderboard) -> list[Entry]:
    """Return the largest group of entries whose prediction throughput was measured on the same set-up."""
    timed_entries = [entry for entry in board.entries if entry.setup and entry.cost.get(THROUGHPUT_KEY)]
    return max(group_by(timed_entries, lambda entry: entry.setup), key=len, default=[])


def compute_pareto_front(entries: Sequence[Entry], throughput_key: str) -> list[Entry]:
    """Return the Pareto front of F1 and `cost[throughput_key]`, slowest first. `entries` must have one `setup`."""
    front: list[Entry] = []
    for entry in sorted(entries, key=lambda entry: (-entry.cost[throughput_key], -entry.f1.mean)):
        if not front or entry.f1.mean > front[-1].f1.mean:
            front.append(entry)
    return front[::-1]


def group_by[Item](items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """Return the groups of `items` with equal keys, in order of first occurrence."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def format_recipe_value(key: str, value: object) -> str:
    """Format `value` as it is typed after `--set`, but shorten an absolute path to its last component."""
    if accepts_path(key) and (path := PureWindowsPath(str(value))).root:
        return path.name or str(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def get_label_suffix(records: Sequence[Record]) -> str:
    """Return how the gold that `records` share differs from the corpus's own, or "" if one has it unfiltered."""
    label_filters = [record.corpus.selection for record in records]
    if not all(label_filter.types or label_filter.rename for label_filter in label_filters):
        return ""
    return " (restricted)" if label_filters[0].types else " (renamed)"


def _build_leaderboard(records: Sequence[Record], label: str, match: Match, all_settings: bool) -> Leaderboard:
    run_groups = group_by(records, lambda record: (record.name, record.recipe_digest, record.corpus.digest))
    entry_counts_by_setup = Counter(setup for runs in run_groups for setup in {run.setup for run in runs})
    entries = [_build_entry(runs, match, entry_counts_by_setup) for runs in run_groups]
    for same_name_entries in group_by(entries, lambda entry: entry.name):
        _disambiguate_labels(same_name_entries)
    if not all_settings:
        entries = [
            select_by_dev_f1(grid).model_copy(update={"setting_count": len(grid)})
            for grid in _group_by_grid(entries, records)
        ]
    best_f1 = max(entry.f1.mean for entry in entries)
    for entry in entries:
        entry.is_best = entry.f1.mean == best_f1
    corpus = records[0].corpus
    is_built_in = corpus.origin in CORPORA and not (corpus.folds or get_label_suffix(records))
    return Leaderboard(
        corpus=corpus.name,
        label=label,
        caveat=corpus.caveat,
        test_digest=corpus.test_digest,
        test_sentences=corpus.sentences.get("test", 0),
        match=match,
        built_in=corpus.origin if is_built_in else None,
        entries=sorted(entries, key=lambda entry: -entry.f1.mean),
    )


def _build_entry(runs: Sequence[Record], match: Match, entry_counts_by_setup: Counter[Setup | None]) -> Entry:
    seed_runs = sorted((group[0] for group in group_by(runs, lambda run: run.seed)), key=lambda run: run.seed or 0)
    # Take costs from the set-up with the most entries, so that as many rows as possible are comparable in speed.
    timed_runs = max(
        group_by(runs, lambda run: run.setup), key=lambda group: (entry_counts_by_setup[group[0].setup], len(group))
    )
    seed_scores = [run.get_scores(match) for run in seed_runs]
    micro = pool_scores([scores.micro for scores in seed_scores])
    dev_f1_values = [run.dev_f1 for run in seed_runs if run.dev_f1 is not None]
    # A mean over only some of the seeds would not be comparable with `f1`.
    unleaked_values = [run.f1_without_leaks[match] for run in seed_runs if match in run.f1_without_leaks]
    f1_without_leaks = compute_mean_and_std(unleaked_values) if len(unleaked_values) == len(seed_runs) else None
    return Entry(
        name=runs[0].name,
        label=runs[0].name,
        kind=runs[0].kind,
        recipe_digest=runs[0].recipe_digest,
        data_digest=runs[0].corpus.digest,
        seeds=[run.seed for run in seed_runs],
        f1=micro.f1,
        f1_without_leaks=f1_without_leaks,
        caveats=collect_caveats(seed_runs, f1_without_leaks.mean if f1_without_leaks else None),
        precision=micro.precision,
        recall=micro.recall,
        macro_f1=compute_mean_and_std([scores.macro.f1 for scores in seed_scores]),
        clue_f1=compute_mean_and_std([scores.clue_f1 for scores in seed_scores]),
        dev_f1=compute_mean_and_std(dev_f1_values) if dev_f1_values else None,
        per_type=pool_type_scores(seed_scores),
        cost=average_costs(timed_runs),
        setup=timed_runs[0].setup,
        runs=seed_runs,
    )


def _group_by_grid(entries: Sequence[Entry], records: Sequence[Record]) -> list[list[Entry]]:
    """Group `entries` by grid search. Grids with the same name and data, and a setting in common, are one search."""
    # Maps (name, data digest, recipe digest) to the recipe digests of its search.
    searches: dict[tuple[str, str, str], frozenset[str]] = {}
    grids = {(record.name, record.corpus.digest, frozenset(record.grid)) for record in records if record.grid}
    for name, data_digest, grid in grids:
        merged_grid = grid.union(*(searches.get((name, data_digest, recipe_digest), ()) for recipe_digest in grid))
        searches |= {(name, data_digest, recipe_digest): merged_grid for recipe_digest in merged_grid}

    def get_search_key(entry: Entry) -> Hashable:
        search = searches.get((entry.name, entry.data_digest, entry.recipe_digest), entry.recipe_digest)
        return entry.name, entry.data_digest, search

    return group_by(entries, get_search_key)


def select_by_dev_f1(entries: Sequence[Entry]) -> Entry:
    """Return the entry with the best mean dev F1. The recipe digest breaks ties, so that test scores never do."""
    return max(entries, key=lambda entry: (entry.dev_f1.mean if entry.dev_f1 else -1, entry.recipe_digest))


def select_best_run(runs: Sequence[Record]) -> Record:
    """Return the run with the best dev F1. The lowest seed wins a tie, so that test scores never choose."""
    return min(runs, key=lambda run: (-(run.dev_f1 or 0), run.seed or 0, run.finished))


def _disambiguate_labels(entries: Sequence[Entry]) -> None:
    """Append to each label the recipe values that differ, or the digest in its directory name if those do not serve."""
    recipes = [fill_off_values(entry.runs[0].recipe or {}) for entry in entries]
    differing_keys = [
        key for key in recipes[0] if key not in COMPUTED_KEYS and len({recipe.get(key) for recipe in recipes}) > 1
    ]
    qualifier_lists = [
        [f"{key}={format_recipe_value(key, recipe.get(key))}" for key in differing_keys] for recipe in recipes
    ]
    is_ambiguous = len(set(map(tuple, qualifier_lists))) < len({entry.recipe_digest for entry in entries})
    if is_ambiguous or len(differing_keys) > _MAX_RECIPE_KEYS_IN_LABEL:
        qualifier_lists = [[entry.recipe_digest[:8]] for entry in entries]
    has_differing_data = len({entry.data_digest for entry in entries}) > 1
    for entry, qualifiers in zip(entries, qualifier_lists, strict=True):
        if has_differing_data:
            qualifiers.append(f"data {entry.data_digest[:8]}")
        if qualifiers:
            entry.label += f" ({', '.join(qualifiers)})"
