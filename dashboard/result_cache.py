"""The records, leaderboards, analyses and corpora that pages read, each loaded through `bench` once."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import RLock
from typing import Any

from ..bench.metrics.error_analysis import ErrorAnalysis, pool_analyses
from ..bench.reporting import significance
from ..bench.reporting.leaderboard import Entry, Leaderboard, build_leaderboards
from ..bench.store.analysis import read_analysis
from ..bench.store.records import Record, find_record_files, get_published_directory, read_records
from ..corpora.corpus import Corpus

_CACHE_LOAD_LOCK = RLock()


@dataclass(frozen=True, slots=True)
class DataSources:
    """The directories to search for records, and the `--corpus` values that locate moved corpora."""

    results_directories: tuple[Path, ...]
    corpus_locations: tuple[str, ...] = ()


class ResultCache:
    """A thread-safe cache over the records of `sources`. `warnings` has a message for each unreadable file."""

    def __init__(self, sources: DataSources) -> None:
        self.sources = sources
        self.warnings: list[str] = []
        self._record_files = find_record_files(*sources.results_directories)
        self.records = read_records(*sources.results_directories, on_error=self._add_warning)
        self._values: dict[Hashable, Any] = {}
        self._lock = RLock()

    def get_boards(self, all_settings: bool = False) -> dict[str, Leaderboard]:
        """Return the leaderboards by label, with the default one first.

        With `all_settings`, a grid has an entry for every setting instead of only its best.
        """
        return self.get_or_compute(("boards", all_settings), lambda: self._build_boards(all_settings))

    def get_board_with_intervals(self, label: str, all_settings: bool = False) -> Leaderboard:
        """Return the leaderboard `label` with its bootstrap confidence intervals and ties."""
        board = self.get_boards(all_settings)[label]
        return self.get_or_compute(("intervals", label, all_settings), lambda: self._add_intervals(board))

    def get_analysis(self, *runs: Record) -> ErrorAnalysis:
        """Return the error analysis pooled over `runs`."""
        directories = [run.directory for run in runs]
        return self.get_or_compute(
            ("analysis", *directories), lambda: pool_analyses([read_analysis(directory) for directory in directories])
        )

    def get_comparison(self, board: Leaderboard, entry_a: Entry, entry_b: Entry) -> significance.Comparison:
        """Return the paired comparison of `entry_a` minus `entry_b`."""
        key = ("comparison", board.label, entry_a.label, entry_b.label)
        return self.get_or_compute(key, lambda: significance.compare_entries(entry_a, entry_b, board.match))

    def get_corpus(self, board: Leaderboard) -> Corpus | None:
        """Return the corpus that `board` was scored on, or None if it is unavailable.

        None is not cached, because the page asks the user to fetch the corpus and reload.
        """
        key = ("corpus", board.test_digest)
        with self._lock:
            if not self._values.get(key):
                self._values[key] = self._find_corpus(board)
            return self._values[key]

    def get_or_compute[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return the value cached under `key`, or else that of `compute`, which is then cached."""
        with self._lock:
            if key not in self._values:
                self._values[key] = compute()
            return self._values[key]

    def _build_boards(self, all_settings: bool) -> dict[str, Leaderboard]:
        boards = build_leaderboards(self.records, None, all_settings)
        if not boards:
            return {}
        default_board = _select_default_board(boards, self.records)
        return {board.label: board for board in (default_board, *boards)}

    def _add_intervals(self, board: Leaderboard) -> Leaderboard:
        """Withhold the ties if a record of the same corpus is unreadable: its system may tie with the best."""
        board = significance.add_confidence_intervals(board, self._add_warning)
        unreadable_directories = {path.parent for path in self._record_files} - {run.directory for run in self.records}
        if {path.parent.parent for path in unreadable_directories} & {
            run.directory.parent.parent for run in board.runs
        }:
            for entry in board.entries:
                entry.is_tied = None
        return board

    def _find_corpus(self, board: Leaderboard) -> Corpus | None:
        from ..bench.reporting.lookup import find_corpus

        metadata_by_origin = {run.corpus.origin: run.corpus for run in board.runs}
        for metadata in metadata_by_origin.values():
            if corpus := find_corpus(metadata, self.sources.corpus_locations):
                return corpus
        return None

    def _add_warning(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)


def get_current_cache(sources: DataSources) -> ResultCache:
    """Return the process's cache, which is rebuilt only when a record file was added, removed or modified."""
    modification_times = []
    for path in find_record_files(*sources.results_directories):
        with suppress(OSError):
            modification_times.append((str(path), path.stat().st_mtime_ns))
    with _CACHE_LOAD_LOCK:
        return _load_cache(sources, tuple(modification_times))


@lru_cache(maxsize=1)
def _load_cache(sources: DataSources, modification_times: Hashable) -> ResultCache:
    """`modification_times` is only part of the `lru_cache` key."""
    return ResultCache(sources)


def _select_default_board(boards: Sequence[Leaderboard], records: Sequence[Record]) -> Leaderboard:
    """Prefer the board of the user's latest run, then a board scored by spans, then the one with the most entries."""
    latest_run = _find_latest_user_run(records)
    latest_digest = latest_run.corpus.test_digest if latest_run else None
    return max(
        boards, key=lambda board: (board.test_digest == latest_digest, board.match == "spans", len(board.entries))
    )


def _find_latest_user_run(records: Sequence[Record]) -> Record | None:
    """Return the last run to finish that is neither published nor on the `sample` corpus."""
    published_directory = get_published_directory().resolve()
    # Published runs are matched by seed and time, not by path: a clone has a second copy of the installed ones.
    published_keys = {
        (run.seed, run.finished) for run in records if run.directory.resolve().is_relative_to(published_directory)
    }
    user_runs = [
        run for run in records if (run.seed, run.finished) not in published_keys and run.corpus.name != "sample"
    ]
    return max(user_runs, key=lambda run: run.finished, default=None)
