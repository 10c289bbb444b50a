"""Delete the weights that `--keep` excludes. Records and predictions are never deleted."""

import logging
import shutil
from collections.abc import Sequence
from contextlib import suppress
from enum import StrEnum
from pathlib import Path

from ...corpora.storage import PARTIAL_PREFIX
from ...models.checkpoint_paths import MODEL_DIRECTORY
from ..reporting.leaderboard import build_leaderboards
from ..store.records import Record
from ..store.run_store import FOLD_PREFIX

log = logging.getLogger(__name__)


class KeepPolicy(StrEnum):
    """The values of `--keep`. BEST keeps each system's best seed at its best setting, both by dev F1."""

    ALL = "all"
    BEST = "best"
    NONE = "none"


def prune_weights(records: Sequence[Record], policy: KeepPolicy) -> None:
    """Delete the model directories of the `records` that `policy` does not keep."""
    if policy is KeepPolicy.ALL:
        return
    best_directories = _find_best_runs(records) if policy is KeepPolicy.BEST else set()
    for record in records:
        if record.directory not in best_directories:
            _delete_weights(record.directory)
    log.info("kept the weights of %d of %d runs", len(best_directories), len(records))


def _find_best_runs(records: Sequence[Record]) -> set[Path]:
    """Return, for each system, the directory of the run with the highest dev F1 among those that still have weights."""
    best_directories = set()
    for leaderboard in build_leaderboards(records):
        for entry in leaderboard.entries:
            candidates = [record for record in entry.runs if any(record.directory.rglob(MODEL_DIRECTORY))]
            if candidates:
                best_directories.add(max(candidates, key=lambda record: record.dev_f1 or 0).directory)
    return best_directories


def _delete_weights(run_directory: Path) -> None:
    temporary_name = PARTIAL_PREFIX + MODEL_DIRECTORY
    fold_models = run_directory.glob(f"{FOLD_PREFIX}*/{MODEL_DIRECTORY}")
    # Rename first, so that no reader sees a partly deleted checkpoint.
    for model_directory in [*run_directory.glob(MODEL_DIRECTORY), *fold_models]:
        with suppress(OSError):
            model_directory.rename(model_directory.with_name(temporary_name))
    for temporary_directory in list(run_directory.rglob(temporary_name)):
        shutil.rmtree(temporary_directory, ignore_errors=True)
