"""Resolve a system's name to the run whose weights a command loads."""

import logging
from collections.abc import Sequence
from pathlib import Path

from ...corpora.errors import InputError, build_unknown_name_error
from ...models.checkpoint_paths import is_export
from ...models.config import find_member_checkpoints, has_weights
from ..store.records import Record, read_records
from .leaderboard import Entry, Leaderboard, build_leaderboards, select_best_run
from .lookup import filter_records_by_corpus, find_system, list_entries, select_only_entry

log = logging.getLogger(__name__)


def resolve_checkpoint(
    system: str | Path, results_directories: Sequence[Path], corpus_names: Sequence[str] | None = None
) -> Path:
    """Return the directory to load for `system`: a checkpoint, an export, a run, a directory of seeds, or a name.

    A name is looked up among the runs under `results_directories` that have weights, on `corpus_names` if given.
    Among seeds, the best by dev F1 is chosen. Raises `InputError` unless `system` identifies exactly one system.
    """
    path = Path(system).expanduser()
    checkpoint_error = None if is_export(path) else _find_checkpoint_error(path)
    if checkpoint_error is None:
        return path
    directory_records = read_records(path) if path.is_dir() else []
    records = filter_records_by_corpus(directory_records or read_records(*results_directories), corpus_names)
    loadable_runs = [run for run in records if _find_checkpoint_error(run.directory) is None]
    if directory_records:
        pairs = list_entries(loadable_runs, None)
    else:
        pairs = _find_loadable_entries(str(system), records, loadable_runs)
    if not pairs:
        if directory_records or len(path.parts) > 1:
            raise checkpoint_error
        locations = " or ".join(map(str, results_directories))
        names = sorted({run.name for run in loadable_runs})
        hint = build_unknown_name_error("system", str(system), names) if names else "no run has weights."
        raise InputError(f"{system} is not a checkpoint directory, and in {locations}: {hint}")
    _, entry = select_only_entry(str(system), pairs)
    runs = _select_runs(entry, loadable_runs)
    directory = select_best_run(runs).directory
    log.info("%s is %s%s", system, directory, ", the best seed by dev F1" if len(runs) > 1 else "")
    return directory


def list_ranked_runs(records: Sequence[Record]) -> list[Record]:
    """Return the `records` that a leaderboard ranks: a grid's best setting, and the first run of each seed."""
    return [run for board in build_leaderboards(records) for run in board.runs]


def find_best_checkpoint(ranked_runs: Sequence[Record]) -> Path | None:
    """Return the directory of the best run by dev F1 among the `ranked_runs` that have weights, if any has."""
    runs = [run for run in ranked_runs if has_weights(run.directory)]
    return select_best_run(runs).directory if runs else None


def _find_loadable_entries(
    name: str, records: Sequence[Record], loadable_runs: Sequence[Record]
) -> list[tuple[Leaderboard, Entry]]:
    # Runs without weights cannot make a name ambiguous, but they do take part in the labels that a table shows.
    pairs = find_system(name, loadable_runs, None) or find_system(name, records, None)
    loadable_pairs = [(board, entry) for board, entry in pairs if _select_runs(entry, loadable_runs)]
    if pairs and not loadable_pairs:
        raise InputError(
            f"no run of {name} has weights. Published, external and cross-validated runs have none, "
            "and --keep may have removed them. Train it with `zhner run`."
        )
    return loadable_pairs


def _select_runs(entry: Entry, runs: Sequence[Record]) -> list[Record]:
    key = entry.name, entry.recipe_digest, entry.data_digest
    return [run for run in runs if (run.name, run.recipe_digest, run.corpus.digest) == key]


def _find_checkpoint_error(path: Path) -> InputError | None:
    try:
        find_member_checkpoints(path)
    except InputError as error:
        return error
    return None
