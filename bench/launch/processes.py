"""Initialize the child processes that do timed work. Importing this module does not import torch."""

import ctypes
import multiprocessing.context
import os
import platform
import signal
import sys
import threading
from collections.abc import Mapping

from ..console import configure_logging
from .signals import STOP_SIGNALS

# Prefixes of a launcher's variables. A worker must inherit neither a rank nor a setting that would change the
# experiment without being recorded.
_LAUNCHER_PREFIXES = ("ACCELERATE_", "TORCHELASTIC_", "RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE")
# Slurm may set these too, and Accelerate would prefer them to the worker's RANK and WORLD_SIZE.
_MPI_PREFIXES = ("PMI_", "OMPI_COMM_", "MV2_COMM_", "MPI_LOCAL")
# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_MALLOC_THRESHOLD_BYTES = 2**30


def get_spawn_context() -> multiprocessing.context.SpawnContext:
    """Return a context whose children do not import from the working directory, which may hold a `random.py`."""
    os.environ["PYTHONSAFEPATH"] = "1"
    return multiprocessing.get_context("spawn")


def prepare_worker_context() -> "multiprocessing.context.SpawnContext | multiprocessing.context.ForkServerContext":
    """Return the context for a run's workers. On Linux, start the server that they fork from, unless it is running.

    The server imports the libraries once, in the background, and then sleeps. Elsewhere, forking after those imports
    is unsafe or impossible, so each worker is a new interpreter.
    """
    spawn_context = get_spawn_context()
    if sys.platform != "linux":
        return spawn_context
    from multiprocessing import forkserver, resource_tracker

    forkserver.set_forkserver_preload([f"{__package__}.fork_server"])
    resource_tracker.ensure_running()  # Starting it unblocks the signals.
    # The server inherits this mask, so it outlives a signal to the process group and can report the workers' exits.
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
    return multiprocessing.get_context("forkserver")


def initialize_process(thread_count: int, environment: Mapping[str, object]) -> None:
    """Replace the launcher's variables with `environment`, set the thread count, and exit when the parent does.

    Call this before torch computes anything or initializes CUDA.
    """
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    for name in list(os.environ):
        if name.startswith(_LAUNCHER_PREFIXES + _MPI_PREFIXES):
            del os.environ[name]
    os.environ.update({name: str(value) for name, value in environment.items()})
    os.environ.update(OMP_NUM_THREADS=str(thread_count), MKL_NUM_THREADS=str(thread_count))
    configure_logging()
    import torch

    torch.set_num_threads(thread_count)


def configure_training_process() -> None:
    """Apply process-wide settings, which library code must not change. Call this before any matrix multiplication."""
    import torch

    # Adam's moment estimates for rare characters decay into denormal numbers, which are very slow on a CPU.
    # A thread inherits this setting from the thread that starts it.
    torch.set_flush_denormal(True)
    if platform.libc_ver()[0] == "glibc":
        # Otherwise every update returns its memory to the operating system, and the next one page-faults it back in.
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, _MALLOC_THRESHOLD_BYTES)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
