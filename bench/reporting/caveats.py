"""The caveats of a score, which every table, export and page shows beside it, and `run` logs before training."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from math import ceil
from pathlib import PureWindowsPath
from typing import NamedTuple

from pydantic import BaseModel, computed_field

from ...corpora.label_filter import LabelFilter
from ...models.recipes import EXTRA_DATA_KEYS
from ..store.distillation import Distillation
from ..store.evaluation_details import EvaluationDetails
from ..store.leaks import Leak
from ..store.records import Record


class CaveatKind(NamedTuple):
    """`template` is formatted with a caveat's fields, and `tag` follows the system's name. Both are translated."""

    template: str
    tag: str = ""


# Each `LeakSource` is a kind, and so is "SOURCE_unknown" if its leak can be incomplete.
CAVEAT_KINDS = {
    "types": CaveatKind("Restricted to the types {names}, so this is not a score on the whole corpus."),
    "rename": CaveatKind("Types were renamed ({names}), so this is not a score on the corpus's own labels."),
    "overlap_removed": CaveatKind("{count:,} copies of test sentences were removed from train and dev."),
    "train": CaveatKind("{count:,} of {total:,} test sentences also occur in train.", "leak"),
    "dev": CaveatKind("{count:,} of {total:,} test sentences also occur in dev."),
    "init_from": CaveatKind("The init_from checkpoint trained on {count:,} of {total:,} test sentences.", "leak"),
    "init_from_unknown": CaveatKind(
        "The init_from checkpoint does not record all of its training text, so its overlap with test is unknown.",
        "overlap unknown",
    ),
    "teacher": CaveatKind("The teacher trained on {count:,} of {total:,} test sentences.", "leak"),
    "teacher_unknown": CaveatKind(
        "The teacher does not record all of its training text, so its overlap with test is unknown.", "overlap unknown"
    ),
    "distilled": CaveatKind("Distilled from {names} on {count:,} characters.", "distilled"),
    "teacher_cost": CaveatKind("Its training time omits the teacher's training, {count:,} s."),
    "labelling_cost": CaveatKind("Its training time omits the teacher's labelling, {count:,} s."),
    "checkpoint": CaveatKind("The checkpoint trained on {count:,} of {total:,} test sentences.", "leak"),
    "checkpoint_unknown": CaveatKind(
        "The checkpoint does not record all of its training text, so its overlap with test is unknown.",
        "overlap unknown",
    ),
    "prompt": CaveatKind("The prompt contains {count:,} of {total:,} test sentences.", "leak"),
    "extra_data": CaveatKind("Uses extra data: {names}.", "extra data"),
    "extra_data_unknown": CaveatKind("The extra data may include test sentences.", "overlap unknown"),
    "external": CaveatKind("Not trained here: zhner scored its predictions, and cannot check what it was trained on."),
    "saved_weights": CaveatKind("Not trained here: zhner evaluated its saved weights."),
    "trained_on": CaveatKind("Not trained here: this checkpoint was trained on {names}."),
    "system_rename": CaveatKind("The system's types were renamed ({names})."),
    "ignored_types": CaveatKind("Predictions of {names} were not scored, because the corpus has no such type."),
    "truncated": CaveatKind("{count:,} of {total:,} answers were truncated, and count as empty."),
    "unparsable": CaveatKind("{count:,} of {total:,} answers could not be parsed, and count as empty."),
    "missing_rows": CaveatKind(
        "{count:,} of {total:,} test sentences have no answer, so their entities count as missed.", "incomplete"
    ),
    "invalid_offsets": CaveatKind("{count:,} entities have wrong offsets, and count as wrong.", "wrong offsets"),
    "too_wide": CaveatKind("{count:,} of {total:,} test entities are wider than {names}, and count as missed."),
    "eager_fallback": CaveatKind("Its set-up names CUDA graphs, but training fell back to eager execution."),
    "f1_without_leaks": CaveatKind("Without the leaked sentences, F1 is {f1:.2%}."),
}


class Caveat(BaseModel, frozen=True):
    """`kind` is a key of `CAVEAT_KINDS`. `count` and `total` count sentences or entities, and `f1` is a fraction."""

    kind: str
    count: int | None = None
    total: int | None = None
    names: str | None = None
    f1: float | None = None

    @computed_field
    @property
    def message(self) -> str:
        return self.format_message(str)

    def format_message(self, translate: Callable[[str], str]) -> str:
        return translate(CAVEAT_KINDS[self.kind].template).format(**dict(self))


def build_caveats(
    label_filter: LabelFilter, removed_overlap: int = 0, leaks: Iterable[Leak] = (), test_count: int = 0
) -> list[Caveat]:
    """Return the caveats that are known before training. `test_count` is the number of test sentences."""
    caveats = []
    if label_filter.types:
        caveats.append(Caveat(kind="types", names=", ".join(sorted(label_filter.types))))
    if label_filter.rename:
        caveats.append(Caveat(kind="rename", names=_format_renames(label_filter.rename)))
    if removed_overlap:
        caveats.append(Caveat(kind="overlap_removed", count=removed_overlap))
    for leak in leaks:
        if leak.sentence_count:
            caveats.append(Caveat(kind=leak.source, count=leak.sentence_count, total=test_count))
        if not leak.is_complete:
            caveats.append(Caveat(kind=f"{leak.source}_unknown"))
    return caveats


def generate_submission_caveats(missing_rows: int, invalid_offsets: int, test_count: int) -> Iterator[Caveat]:
    """Yield the caveats of a prediction file for `test_count` sentences. The other counts are as in `Record`."""
    if missing_rows:
        yield Caveat(kind="missing_rows", count=missing_rows, total=test_count)
    if invalid_offsets:
        yield Caveat(kind="invalid_offsets", count=invalid_offsets)


def collect_caveats(runs: Sequence[Record], f1_without_leaks: float | None) -> list[Caveat]:
    """Return the distinct caveats of a score that pools `runs`, followed by its `f1_without_leaks` if known."""
    caveats = [caveat for run in runs for caveat in _generate_run_caveats(run)]
    if f1_without_leaks is not None:
        caveats.append(Caveat(kind="f1_without_leaks", f1=f1_without_leaks))
    return list(dict.fromkeys(caveats))


def list_extra_data(run: Record) -> list[str]:
    """Return `run.extra_data` or, if none was recorded, the files and models that its recipe names as extra data."""
    recipe = run.recipe or {}
    # PureWindowsPath accepts both separators, and a record may come from any system.
    return run.extra_data or [
        f"{key}={PureWindowsPath(str(recipe[key])).name}" for key in EXTRA_DATA_KEYS if recipe.get(key)
    ]


def generate_evaluation_caveats(details: EvaluationDetails, test_count: int) -> Iterator[Caveat]:
    """Yield the caveats of a system that `zhner evaluate` tested on `test_count` sentences, except its leaks."""
    if details.trained_on:
        yield Caveat(kind="trained_on", names=details.trained_on)
    else:
        yield Caveat(kind="saved_weights" if details.source == "checkpoint" else "external")
    if details.rename:
        yield Caveat(kind="system_rename", names=_format_renames(details.rename))
    if details.ignored_types:
        yield Caveat(kind="ignored_types", names=", ".join(details.ignored_types))
    if usage := details.usage:
        counts = {"truncated": usage.truncated, "unparsable": usage.unparsable}
        yield from (Caveat(kind=kind, count=count, total=test_count) for kind, count in counts.items() if count)


def _format_renames(renames: Mapping[str, str]) -> str:
    return ", ".join(map("=".join, sorted(renames.items())))


def _generate_distillation_caveats(distillation: Distillation) -> Iterator[Caveat]:
    teacher = distillation.teacher
    yield Caveat(kind="distilled", names=teacher.name, count=distillation.character_count)
    if teacher.train_seconds:
        yield Caveat(kind="teacher_cost", count=ceil(teacher.train_seconds))
    yield Caveat(kind="labelling_cost", count=ceil(distillation.labelling_seconds))


def _generate_run_caveats(run: Record) -> Iterator[Caveat]:
    corpus, test_count = run.corpus, run.corpus.overlap.test_sentences
    yield from build_caveats(corpus.selection, corpus.removed_overlap, run.get_leaks(), test_count)
    if run.evaluation:
        yield from generate_evaluation_caveats(run.evaluation, test_count)
    elif run.kind == "external":
        yield Caveat(kind="external")
    if run.distillation:
        yield from _generate_distillation_caveats(run.distillation)
    if extra_data := list_extra_data(run):
        yield Caveat(kind="extra_data", names="; ".join(extra_data))
    yield from generate_submission_caveats(run.missing_rows, run.invalid_offsets, test_count)
    if run.cost.cuda_graphs_fallback:
        yield Caveat(kind="eager_fallback")
    if count := (run.too_wide_entities or {}).get("test"):
        width_setting = f"max_span_width={run.max_span_width}"
        yield Caveat(kind="too_wide", count=count, total=run.scores.micro.support, names=width_setting)
