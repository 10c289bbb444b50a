"""The overall rank of systems across corpora, which holds when a system ran on only some of them.

Systems are compared in pairs, on the corpora that both ran on. So a system neither gains from skipping a hard corpus
nor loses by it, and where every system ran on every corpus the result is the ordinary mean rank.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from statistics import fmean

import numpy as np
from pydantic import BaseModel, Field

from ...corpora.catalog import CORPORA
from ...corpora.errors import InputError
from ..metrics.scoring import Match
from ..store.records import Record
from .caveats import Caveat
from .leaderboard import Entry, Leaderboard, build_leaderboards, get_label_suffix, group_by, select_by_dev_f1

_UNRANKED_CORPORA = tuple(name for name, source in CORPORA.items() if not source.is_ranked)


class Standing(BaseModel):
    """One system's row of the overall rank. The mappings are keyed by leaderboard label.

    `f1` has the leaderboards that count in the rank, and `unranked_f1` the others. `rank` and `mean_rank` are None if
    the system is on none that counts, and `mean_f1` is None unless it is on all of them.
    """

    name: str
    rank: int | None
    f1: dict[str, float]
    unranked_f1: dict[str, float]
    mean_f1: float | None
    mean_rank: float | None
    caveats: dict[str, list[Caveat]]
    entries: dict[str, Entry] = Field(exclude=True)


def rank_systems(records: Iterable[Record], match: Match | None = None, all_settings: bool = False) -> list[Standing]:
    """Return the standings of the systems in `records`. Raises `InputError` if no leaderboard counts in the rank."""
    standings = compute_standings(build_leaderboards(records, match, all_settings))
    if not any(standing.rank for standing in standings):
        raise InputError(
            "there is no overall rank: it takes scores by spans, on a corpus other than "
            f"{', '.join(_UNRANKED_CORPORA)}. Run one, or add --published."
        )
    return standings


def compute_standings(boards: Sequence[Leaderboard]) -> list[Standing]:
    """Return a standing for each system on any of `boards`: the best first, and the unranked ones last."""
    entries_by_board = {board.label: select_entry_by_system(board) for board in boards}
    scores_by_board = _select_connected_scores(
        {
            board.label: {name: entry.f1.mean for name, entry in entries_by_board[board.label].items()}
            for board in select_rankable_boards(boards)
        }
    )
    mean_ranks = compute_mean_ranks(list(scores_by_board.values()))
    standings = []
    for name in dict.fromkeys(entry.name for board in boards for entry in board.entries):
        entries = {label: entries[name] for label, entries in entries_by_board.items() if name in entries}
        f1 = {label: scores[name] for label, scores in scores_by_board.items() if name in scores}
        mean_rank = mean_ranks.get(name)
        standings.append(
            Standing(
                name=name,
                rank=1 + sum(other < mean_rank for other in mean_ranks.values()) if mean_rank else None,
                f1=f1,
                unranked_f1={label: entry.f1.mean for label, entry in entries.items() if label not in f1},
                mean_f1=fmean(f1.values()) if f1 and len(f1) == len(scores_by_board) else None,
                mean_rank=mean_rank,
                caveats={label: entry.caveats for label, entry in entries.items()},
                entries=entries,
            )
        )
    return sorted(standings, key=lambda standing: (standing.mean_rank or np.inf, -(standing.mean_f1 or 0)))


def compute_mean_ranks(corpus_scores: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Return each system's mean rank. `corpus_scores` has, for each corpus, the F1 of the systems that ran on it.

    The mean rank is 1 plus, for each other system, the fraction of their common corpora on which the other is better.
    Two systems with no common corpus are compared by their F1 margins over the systems that both share one with.
    If there are none of those either, each counts as better half of the time.
    """
    names = list(dict.fromkeys(name for scores in corpus_scores for name in scores))
    # Element [i, j] describes system i against system j.
    common_counts, loss_counts, margin_sums = np.zeros((3, len(names), len(names)))
    for scores in corpus_scores:
        f1 = np.array([scores.get(name, np.nan) for name in names])
        differences = f1[:, None] - f1
        common_counts += ~np.isnan(differences)
        loss_counts += differences < 0
        margin_sums += np.nan_to_num(differences)
    has_common_corpus, divisors = common_counts > 0, common_counts.clip(min=1)
    margins = margin_sums / divisors
    # Rounding keeps the order of a floating-point sum from breaking a tie.
    indirect_margins = (margins @ has_common_corpus + has_common_corpus @ margins).round(9)
    losses = np.where(has_common_corpus, loss_counts / divisors, (1 - np.sign(indirect_margins)) / 2)
    return dict(zip(names, (1 + losses.sum(axis=1)).round(9).tolist(), strict=True))


def select_rankable_boards(boards: Sequence[Leaderboard]) -> list[Leaderboard]:
    """Return the `boards` that count in the overall rank: at most one for each corpus.

    The preferred one has the corpus's own labels, then its own splits, then the most entries, then the latest run.
    """

    def get_priority(board: Leaderboard) -> tuple[bool, bool, int, datetime]:
        runs = board.runs
        latest_time = max(run.finished for run in runs)
        return not get_label_suffix(runs), not runs[0].corpus.folds, len(board.entries), latest_time

    selected_labels, origins, names = set(), set(_UNRANKED_CORPORA), set()
    for board in sorted(boards, key=get_priority, reverse=True):
        board_origins = {run.corpus.origin for run in board.runs}
        # A copy of the corpus at another path has the same name. Two unrelated corpora may too, so both count if whole.
        is_variant = board.corpus in names and get_label_suffix(board.runs)
        if board.match == "spans" and origins.isdisjoint(board_origins) and not is_variant:
            selected_labels.add(board.label)
            origins |= board_origins
            names.add(board.corpus)
    return [board for board in boards if board.label in selected_labels]


def select_entry_by_system(board: Leaderboard) -> dict[str, Entry]:
    """Return each system's entry by name. A system with several is represented by its best by dev F1."""
    return {entries[0].name: select_by_dev_f1(entries) for entries in group_by(board.entries, lambda entry: entry.name)}


def _select_connected_scores(scores_by_board: dict[str, dict[str, float]]) -> dict[str, dict[str, float]]:
    """Keep the leaderboards that compare the largest group of systems, directly or through one another.

    A leaderboard with one system compares nothing, so it is kept only if no other has more.
    """
    candidates = {label: scores for label, scores in scores_by_board.items() if len(scores) > 1} or scores_by_board
    groups: list[set[str]] = []
    for scores in candidates.values():
        merged_group = set(scores).union(*(group for group in groups if not group.isdisjoint(scores)))
        groups = [*(group for group in groups if group.isdisjoint(scores)), merged_group]
    largest_group = max(groups, key=len, default=set())
    return {label: scores for label, scores in candidates.items() if largest_group.issuperset(scores)}
