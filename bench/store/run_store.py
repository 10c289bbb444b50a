"""The directory layout of stored runs, and the sequence that creates each run atomically and at most once."""

import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from ...corpora.corpus import Corpus
from ...corpora.errors import InputError
from ...corpora.storage import PARTIAL_PREFIX, sync_to_disk
from .records import RECORD_FILE, RESUME_DIRECTORY, STAGING_PREFIX, Record, read_record, read_records

FAILURE_FILE = "failure.txt"
# Followed by the fold's index, counted from 1.
FOLD_PREFIX = "fold-"

_MAX_NAME_LENGTH = 48
_DIGEST_LENGTH = 8


@dataclass(frozen=True, slots=True)
class RunKey:
    """The identity of a run, which determines its directory. `name` is the system's name."""

    corpus: Corpus
    name: str
    recipe_digest: str
    seed: int | None
    setup_digest: str


class RunStatus(StrEnum):
    """The values are printed by `zhner run --dry-run`."""

    NEW = "new"
    STARTED = "begun"
    FAILED = "failed"
    FINISHED = "finished"


class StoredRun(NamedTuple):
    """`is_new` is False if the run was already finished, possibly by another process."""

    record: Record
    is_new: bool


class RunLockedError(Exception):
    """Another process holds the run's lock."""


@dataclass(frozen=True, slots=True)
class RunStore:
    """The runs under `results_directory`, which several processes may use at once.

    With `reuses_any_setup`, a run that finished on any set-up counts as finished on all of them.
    """

    results_directory: Path
    reuses_any_setup: bool = False

    def get_directory(self, key: RunKey) -> Path:
        """Return `results_directory/CORPUS-DIGEST/NAME-DIGEST/seed-SEED-DIGEST`.

        Among reusable runs, the first to finish is chosen, as on a leaderboard.
        """
        system_directory = self.results_directory.joinpath(
            _format_path_component(key.corpus.name, key.corpus.digest),
            _format_path_component(key.name, key.recipe_digest),
        )
        seed_name = f"seed-{'none' if key.seed is None else key.seed}"
        if self.reuses_any_setup and (records := read_records(*system_directory.glob(f"{seed_name}-*"))):
            return min(records, key=lambda record: record.finished).directory
        return system_directory / _format_path_component(seed_name, key.setup_digest)

    def format_stored_path(self, path: str) -> str:
        """Return the absolute `path` as a record stores it. `Record.resolve_path` is the inverse."""
        root = self.results_directory.resolve()
        return Path(path).relative_to(root).as_posix() if Path(path).is_relative_to(root) else path

    def get_status(self, key: RunKey) -> RunStatus:
        if has_record(self.get_directory(key)):
            return RunStatus.FINISHED
        if self.get_failure_time(key) is not None:
            return RunStatus.FAILED
        return RunStatus.STARTED if self._get_staging_directory(key).exists() else RunStatus.NEW

    def find_record(self, key: RunKey) -> Record | None:
        """Return the run's record, or None if the run is not finished."""
        run_directory = self.get_directory(key)
        return read_record(run_directory) if has_record(run_directory) else None

    def get_or_create(self, key: RunKey, write_files: Callable[[Path], None], *, wait: bool = True) -> StoredRun:
        """Return the finished run. If there is none, lock it, call `write_files(staging_directory)` and commit.

        `write_files` must write the record last, so that a directory with a record is complete. The staging directory
        still holds whatever an earlier attempt left in it, which is how training resumes.

        Raises `RunLockedError` if another process holds the lock and `wait` is False.
        """
        if record := self.find_record(key):
            return StoredRun(record, is_new=False)
        run_directory, staging_directory = self.get_directory(key), self._get_staging_directory(key)
        with _lock_run(run_directory, staging_directory, wait):
            is_new = not has_record(run_directory)
            if is_new:
                if run_directory.exists():
                    raise InputError(f"{run_directory} exists but has no {RECORD_FILE}. Move it away, and run again.")
                staging_directory.mkdir(exist_ok=True)
                (staging_directory / FAILURE_FILE).unlink(missing_ok=True)
                write_files(staging_directory)
                _commit_run(staging_directory, run_directory)
        return StoredRun(read_record(run_directory), is_new)

    def write_failure(self, key: RunKey, cause: str) -> None:
        """Save `cause` in the run's staging directory. Errors are ignored, because the cause may be a full disk."""
        with suppress(OSError):
            (self._get_staging_directory(key) / FAILURE_FILE).write_text(cause + "\n", encoding="utf-8")

    def get_failure_time(self, key: RunKey) -> float | None:
        """Return the POSIX time at which the last attempt failed, or None if it did not."""
        try:
            return (self._get_staging_directory(key) / FAILURE_FILE).stat().st_mtime
        except OSError:
            return None

    def _get_staging_directory(self, key: RunKey) -> Path:
        run_directory = self.get_directory(key)
        return run_directory.with_name(STAGING_PREFIX + run_directory.name)


def has_record(directory: Path) -> bool:
    return (directory / RECORD_FILE).exists()


def _format_path_component(name: str, digest: str) -> str:
    """Return a short file name that is valid on every platform, and cannot lead to another directory."""
    slug = re.sub(r"[^\w.-]+", "_", name).strip("._-")[:_MAX_NAME_LENGTH] or "_"
    return f"{slug}-{digest[:_DIGEST_LENGTH]}"


@contextmanager
def _lock_run(run_directory: Path, staging_directory: Path, wait: bool) -> Iterator[None]:
    """Hold the run's exclusive lock. The operating system releases it however the process exits."""
    from filelock import FileLock, Timeout  # Commands that only read runs do not pay for this import.

    try:
        run_directory.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write results to {run_directory.parent}: {error.strerror}") from error
    lock_path = staging_directory.with_name(f"{staging_directory.name}.lock")
    try:
        acquired_lock = FileLock(lock_path).acquire(timeout=-1 if wait else 0)
    except Timeout:
        raise RunLockedError(f"another process holds {lock_path}") from None
    with acquired_lock:
        yield
    # A process that still waits on the deleted file finds the run finished, so no run is created twice.
    if has_record(run_directory):
        with suppress(OSError):
            lock_path.unlink()


def _commit_run(staging_directory: Path, run_directory: Path) -> None:
    """Delete the resume state and temporary files, then rename `staging_directory` to `run_directory`."""
    for pattern in (RESUME_DIRECTORY, f"{FOLD_PREFIX}*/{RESUME_DIRECTORY}"):
        for resume_directory in list(staging_directory.glob(pattern)):
            shutil.rmtree(resume_directory)
    for path in [*staging_directory.glob(f"{PARTIAL_PREFIX}*"), staging_directory / FAILURE_FILE]:
        path.unlink(missing_ok=True)
    sync_to_disk(staging_directory)
    # A rename never replaces a non-empty directory, so a finished run cannot be overwritten.
    staging_directory.rename(run_directory)
