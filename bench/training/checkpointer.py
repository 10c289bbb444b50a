"""Save and restore everything that a run needs to resume exactly. Only the main rank accesses the disk.

The resume state is replaced atomically, and names the best checkpoint. That checkpoint is written before the state
is, and its predecessor is deleted afterwards. A background thread writes both, from a snapshot.
"""

import logging
import shutil
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from enum import Enum, auto
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple, Self

from accelerate import Accelerator
from safetensors import SafetensorError, safe_open
from torch import Tensor

from ...corpora.storage import sync_to_disk
from ...models.checkpoint_paths import MODEL_DIRECTORY, WEIGHTS_FILE
from ...models.checkpoints import get_stored_weights, write_checkpoint
from ...models.config import ModelConfig
from ...models.network import Network
from ..measurement import get_peak_device_memory, get_peak_process_memory, reset_peak_memory
from ..store.records import RESUME_DIRECTORY
from .job import Job, RunError
from .progress import MemoryPeak, Progress
from .rank_group import RankGroup
from .resume_state import STATE_FILE, ResumeState, read_resume_state, write_resume_state

log = logging.getLogger(__name__)

# A larger state in host memory is written without a snapshot, which would raise the run's peak memory noticeably.
_MAX_HOST_SNAPSHOT_BYTES = 32 * 2**20


class Scope(Enum):
    # A mapping of tensors that is equal on all ranks. It is dropped once training has finished.
    REPLICATED = auto()
    # One CPU tensor for each rank.
    PER_RANK = auto()
    # A JSON value that is equal on all ranks.
    METADATA = auto()


class StateProvider(NamedTuple):
    """`set_state` restores a result of `get_state`, whose type depends on `scope`."""

    scope: Scope
    get_state: Callable[[], Any]
    set_state: Callable[[Any], object]


class Checkpointer:
    """Stores `progress`, and each of `providers` under its name. Every rank must make the same calls.

    Leaving it as a context manager waits for the last write.
    """

    def __init__(self, accelerator: Accelerator, job: Job, providers: Mapping[str, StateProvider]) -> None:
        self.progress = Progress()
        self.ranks = RankGroup(accelerator.num_processes)
        self._accelerator = accelerator
        self._job = job
        self._providers = providers
        self._directory = job.directory / RESUME_DIRECTORY
        self._last_save_time = monotonic()
        self._writer = ThreadPoolExecutor(1)
        self._pending_write: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._writer:
            self._wait_for_write()

    def restore(self) -> None:
        """Load the saved state, if there is one."""
        if state := self.ranks.broadcast(self._read_state() if self._accelerator.is_main_process else None):
            self.progress = state.progress
            if not self.progress.is_finished:
                self._restore_providers(state)
            del state
            reset_peak_memory()

    def is_save_due(self, is_forced: bool) -> bool:
        return self.ranks.poll_flag(is_forced or monotonic() - self._last_save_time > self._job.save_seconds)

    def save(self, best_network: Network | None = None) -> None:
        """Start writing the state, and `best_network` as the checkpoint of `progress.best_epoch`.

        A failed write raises from the next call, or on leaving the context.
        """
        peak = MemoryPeak(get_peak_process_memory(), get_peak_device_memory(self._accelerator.device))
        ranks = self.ranks.gather((self._collect_states(Scope.PER_RANK), peak))
        self.progress.update_peaks([rank_peak for _, rank_peak in ranks])
        if self._accelerator.is_main_process:
            groups: dict[str, Mapping[str, Tensor]] = {f"rank/{rank}": states for rank, (states, _) in enumerate(ranks)}
            if not self.progress.is_finished:
                groups |= self._collect_states(Scope.REPLICATED)
            tensors = {f"{name}/{key}": tensor for name, group in groups.items() for key, tensor in group.items()}
            self._start_write(tensors, best_network)
        self._last_save_time = monotonic()

    def publish_best(self) -> None:
        """Move the best checkpoint to the job's model directory."""
        self._wait_for_write()
        best_directory = self._get_best_directory(self.progress)
        if self._accelerator.is_main_process and best_directory.exists():
            shutil.rmtree(self._job.directory / MODEL_DIRECTORY, ignore_errors=True)
            best_directory.rename(self._job.directory / MODEL_DIRECTORY)

    def _start_write(self, tensors: dict[str, Tensor], best_network: Network | None) -> None:
        self._wait_for_write()
        weights = get_stored_weights(best_network) if best_network else {}
        host_bytes = sum(tensor.nbytes for tensor in (*tensors.values(), *weights.values()) if tensor.is_cpu)
        use_snapshot = host_bytes <= _MAX_HOST_SNAPSHOT_BYTES
        if use_snapshot:
            tensors, weights = _copy_to_host(tensors), _copy_to_host(weights)
        state = ResumeState(self.progress.take_snapshot(), self._collect_states(Scope.METADATA), tensors)
        self._pending_write = self._writer.submit(
            self._write_files, state, best_network and best_network.config, weights
        )
        if not use_snapshot:
            self._wait_for_write()

    def _write_files(
        self, state: ResumeState, best_config: ModelConfig | None, best_weights: Mapping[str, Tensor]
    ) -> None:
        if best_config:
            directory = self._get_best_directory(state.progress)
            write_checkpoint(best_config, best_weights, directory)
            sync_to_disk(directory)
        self._directory.mkdir(parents=True, exist_ok=True)
        write_resume_state(self._directory / STATE_FILE, state)
        self._remove_stale_files(state.progress)

    def _wait_for_write(self) -> None:
        write, self._pending_write = self._pending_write, None
        if write:
            write.result()

    def _collect_states(self, scope: Scope) -> dict[str, Any]:
        return {name: provider.get_state() for name, provider in self._providers.items() if provider.scope is scope}

    def _restore_providers(self, state: ResumeState) -> None:
        for name, provider in self._providers.items():
            try:
                provider.set_state(self._select_state(state, name, provider.scope))
            except (KeyError, ValueError) as error:
                raise RunError(
                    f"the {name} state in {self._directory} does not match this run ({error}). "
                    "Delete that directory to start again."
                ) from error

    def _select_state(self, state: ResumeState, name: str, scope: Scope) -> Any:
        if scope is Scope.METADATA:
            return state.metadata[name]
        if scope is Scope.PER_RANK:
            return state.tensors[f"rank/{self._accelerator.process_index}/{name}"]
        prefix = f"{name}/"
        return {key.removeprefix(prefix): tensor for key, tensor in state.tensors.items() if key.startswith(prefix)}

    def _read_state(self) -> ResumeState | None:
        path = self._directory / STATE_FILE
        if not path.exists():
            return None
        try:
            state = read_resume_state(path)
            self._check_best_checkpoint(state.progress)
        except (SafetensorError, KeyError, OSError, ValueError) as error:
            log.warning("the state in %s is damaged (%s), so this run starts again", self._directory, error)
            shutil.rmtree(self._directory)
            return None
        progress = state.progress
        self._remove_stale_files(progress)
        updates = f" and {progress.updates} updates" if progress.updates else ""
        log.info("  %sresuming after epoch %d%s", self._job.label, len(progress.history), updates)
        return state

    def _check_best_checkpoint(self, progress: Progress) -> None:
        if not progress.best_epoch:
            return
        directory = self._get_best_directory(progress)
        if progress.is_finished and not directory.exists():
            directory = self._job.directory / MODEL_DIRECTORY
        ModelConfig.read(directory)
        safe_open(directory / WEIGHTS_FILE, "pt")

    def _get_best_directory(self, progress: Progress) -> Path:
        return self._directory / f"epoch-{progress.best_epoch}"

    def _remove_stale_files(self, progress: Progress) -> None:
        """Delete superseded checkpoints, and the partial files of a killed process."""
        for path in set(self._directory.iterdir()) - {self._directory / STATE_FILE, self._get_best_directory(progress)}:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


def _copy_to_host(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.detach().to("cpu", copy=True) for name, tensor in tensors.items()}
