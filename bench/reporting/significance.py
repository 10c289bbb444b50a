"""Significance tests on stored runs: a leaderboard's intervals and ties, comparisons and ablations."""

import logging
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from ...corpora.errors import InputError, build_unknown_name_error
from ..metrics.bootstrap import DEFAULT_RESAMPLE_COUNT, Bootstrap, Difference, Interval, apply_holm_correction
from ..metrics.scoring import Match
from ..metrics.seed_statistics import MeanAndStd, compute_mean_and_std
from ..store.counts import read_f1_terms, read_unit_indices
from ..store.records import Record
from .caveats import Caveat
from .leaderboard import Entry, Leaderboard, build_leaderboards
from .lookup import find_entries, resolve_system

log = logging.getLogger(__name__)

# Estimates a standard error to within 2%, and is fast enough to run for every table.
_LEADERBOARD_RESAMPLE_COUNT = 2000


class Comparison(BaseModel, serialize_by_alias=True):
    """Two systems on one test set. `difference` is the first one's F1 minus the second's.

    The p-values in `per_type` are Holm-adjusted. `has_enough_seeds` is false if either system has too few seeds to
    estimate its seed variance, in which case the verdicts hold only for the evaluated checkpoints.
    """

    corpus: str
    match: Match
    systems: tuple[str, str]
    seed_counts: tuple[int, int] = Field(serialization_alias="seeds")
    f1: tuple[Interval, Interval]
    caveats: tuple[list[Caveat], list[Caveat]]
    difference: Difference
    has_enough_seeds: bool = Field(serialization_alias="holds_beyond_checkpoints")
    per_type: dict[str, Difference]
    resample_count: int = Field(serialization_alias="resamples")
    unit_count: int = Field(serialization_alias="units")
    unit_kind: Literal["sentences", "documents"] = Field(serialization_alias="resampled")


class Ablation(BaseModel, serialize_by_alias=True):
    """`differences` has each other entry's F1 minus the baseline's, by label, with Holm-adjusted p-values.

    `board` has the baseline as its first entry. `caveats` has those of every entry, by label.
    """

    corpus_label: str = Field(serialization_alias="corpus")
    baseline_label: str = Field(serialization_alias="baseline")
    differences: dict[str, Difference]
    caveats: dict[str, list[Caveat]]
    board: Leaderboard = Field(exclude=True)


class GroupScore(BaseModel):
    """One entry's micro F1 over some entity types, and whether it is the best or not distinguishable from it."""

    f1: MeanAndStd
    is_best: bool
    is_tied: bool


def build_leaderboards_with_intervals(
    records: Sequence[Record], match: Match | None = None, all_settings: bool = False
) -> list[Leaderboard]:
    """Return `build_leaderboards`' result with intervals and ties. Raises `InputError` if it is empty."""
    boards = build_leaderboards(records, match, all_settings)
    if not boards:
        raise InputError("no result has entity offsets, so there is no leaderboard by spans. Use --match mentions.")
    return [add_confidence_intervals(board) for board in boards]


def add_confidence_intervals(board: Leaderboard, report: Callable[[str], object] = log.warning) -> Leaderboard:
    """Return a copy of `board` with each entry's `interval` and `is_tied`.

    An entry whose counts are damaged gets no interval, and the error is passed to `report`. `is_tied` then stays None
    in all, because that entry may tie with the best, and the correction for multiple tests depends on it.
    """
    entries = [entry.model_copy() for entry in board.entries]
    readable_entries, entry_terms, unit_indices = [], [], None
    for entry in entries:
        try:
            if unit_indices is None:
                unit_indices = read_unit_indices(entry.runs[0].directory)
            entry_terms.append(_read_micro_terms(entry, board.match, unit_indices))
            readable_entries.append(entry)
        except InputError as error:
            report(str(error))
    if readable_entries:
        random_keys = [_build_random_key(entry) for entry in readable_entries]
        bootstrap = Bootstrap(entry_terms, random_keys, _LEADERBOARD_RESAMPLE_COUNT)
        ties = bootstrap.find_ties(0) if len(readable_entries) == len(entries) else None
        for index, entry in enumerate(readable_entries):
            interval = bootstrap.compute_interval(index)
            entry.interval = interval.low, interval.high
            entry.is_tied = None if ties is None else ties[index]
    return board.model_copy(update={"entries": entries})


def compare_on_types(board: Leaderboard, entity_types: Sequence[str]) -> dict[str, GroupScore]:
    """Return each entry's score on the entities of `entity_types`, by label. The gold must have one of those types."""
    unit_indices = read_unit_indices(board.entries[0].runs[0].directory)
    entry_terms = [read_f1_terms(entry.runs, board.match, unit_indices, entity_types).sum(0) for entry in board.entries]
    scores = [compute_mean_and_std(np.divide(*terms.sum(2, np.float64).T).tolist()) for terms in entry_terms]
    means = [f1.mean for f1 in scores]
    bootstrap = Bootstrap(entry_terms, list(map(_build_random_key, board.entries)), _LEADERBOARD_RESAMPLE_COUNT)
    ties = bootstrap.find_ties(means.index(max(means)))
    return {
        entry.label: GroupScore(f1=f1, is_best=f1.mean == max(means), is_tied=is_tied)
        for entry, f1, is_tied in zip(board.entries, scores, ties, strict=True)
    }


def compare_systems(
    first_system: str, second_system: str, records: Sequence[Record], match: Match | None = None
) -> list[Comparison]:
    """Compare two systems, named as for `resolve_system`, on each test set that they have in common."""
    first_pairs = resolve_system(first_system, records, match)
    second_pairs = resolve_system(second_system, records, match)
    # In reverse, so that a test set's leaderboard by spans overwrites its leaderboard by mentions.
    entries_by_test_digest: dict[str, tuple[Entry, Entry, Match]] = {
        first_board.test_digest: (first_entry, second_entry, first_board.match)
        for first_board, first_entry in reversed(first_pairs)
        for second_board, second_entry in second_pairs
        if (first_board.test_digest, first_board.match) == (second_board.test_digest, second_board.match)
    }
    if not entries_by_test_digest:
        message = f"{first_system} and {second_system} were not scored on the same test set with the same match mode."
        if any(board.match == "mentions" for board, _ in (*first_pairs, *second_pairs)):
            message += " If one has no offsets, add --match mentions."
        raise InputError(message)
    return [
        compare_entries(first_entry, second_entry, board_match)
        for first_entry, second_entry, board_match in reversed(entries_by_test_digest.values())
    ]


def compare_entries(first: Entry, second: Entry, match: Match) -> Comparison:
    """Compare two entries overall and for each gold type. Raises `InputError` if their test sets differ."""
    corpus = first.runs[0].corpus
    if corpus.test_digest != second.runs[0].corpus.test_digest:
        raise InputError(f"{first.label} and {second.label} were not tested on the same sentences and labels")
    unit_indices = read_unit_indices(first.runs[0].directory)
    unit_count = unit_indices.max() + 1
    gold_types = [entity_type for entity_type, scores in first.per_type.items() if scores.support]
    # The bootstrap's systems are `first` on all types and then on each type, followed by the same for `second`.
    selections = [None, *gold_types]
    second_offset = len(selections)
    bootstrap = Bootstrap(
        [terms for entry in (first, second) for terms in read_f1_terms(entry.runs, match, unit_indices, selections)],
        [_build_random_key(entry) for entry in (first, second) for _ in selections],
    )
    overall_difference, *type_differences = (
        bootstrap.compute_difference(index, second_offset + index) for index in range(len(selections))
    )
    return Comparison(
        corpus=corpus.name,
        match=match,
        systems=(first.label, second.label),
        seed_counts=(len(first.seeds), len(second.seeds)),
        f1=(bootstrap.compute_interval(0), bootstrap.compute_interval(second_offset)),
        caveats=(first.caveats, second.caveats),
        difference=overall_difference,
        has_enough_seeds=first.has_enough_seeds and second.has_enough_seeds,
        per_type=dict(zip(gold_types, _adjust_p_values(type_differences), strict=True)),
        resample_count=DEFAULT_RESAMPLE_COUNT,
        unit_count=unit_count,
        unit_kind="sentences" if unit_count == len(unit_indices) else "documents",
    )


def build_ablations(
    records: Sequence[Record], baseline_name: str, match: Match | None = None, all_settings: bool = False
) -> list[Ablation]:
    """Return an ablation for each leaderboard that has `baseline_name`. Raises `InputError` if none has."""
    boards = build_leaderboards_with_intervals(records, match, all_settings)
    baselines = find_entries(baseline_name, boards)
    if not baselines:
        labels = [entry.label for board in boards for entry in board.entries]
        raise build_unknown_name_error("system", baseline_name, labels)
    return [_build_ablation(board, baseline) for board, baseline in baselines]


def _build_ablation(board: Leaderboard, baseline: Entry) -> Ablation:
    other_entries = [entry for entry in board.entries if entry is not baseline]
    entries = [baseline, *other_entries]
    unit_indices = read_unit_indices(baseline.runs[0].directory)
    bootstrap = Bootstrap(
        [_read_micro_terms(entry, board.match, unit_indices) for entry in entries],
        [_build_random_key(entry) for entry in entries],
    )
    differences = _adjust_p_values([bootstrap.compute_difference(index, 0) for index in range(1, len(entries))])
    return Ablation(
        corpus_label=board.label,
        baseline_label=baseline.label,
        differences={entry.label: difference for entry, difference in zip(other_entries, differences, strict=True)},
        caveats={entry.label: entry.caveats for entry in entries},
        board=board.model_copy(update={"entries": entries}),
    )


def _adjust_p_values(differences: Sequence[Difference]) -> list[Difference]:
    p_values = apply_holm_correction([difference.p for difference in differences]).tolist()
    return [difference.model_copy(update={"p": p}) for difference, p in zip(differences, p_values, strict=True)]


def _read_micro_terms(entry: Entry, match: Match, unit_indices: np.ndarray) -> np.ndarray:
    return read_f1_terms(entry.runs, match, unit_indices, [None])[0]


def _build_random_key(entry: Entry) -> str:
    return entry.name + entry.recipe_digest + entry.data_digest
