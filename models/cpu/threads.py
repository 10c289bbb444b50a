"""Run kernels in parallel on torch's intra-op thread pool.

A second pool would compete with torch's, whose threads spin for milliseconds after each operation, and numba's
`parallel` option terminates a process that forks. Using torch's pool also respects `torch.set_num_threads`. If the
torch build does not export its pool, or torch is not imported, tasks run sequentially on the calling thread.
"""

import ctypes
import os
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, wraps
from itertools import pairwise
from typing import Any

import numpy as np

_Callback = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.py_object)
# The process whose main thread may use the pool.
_pool_owner_pid = os.getpid()
_thread_state = threading.local()


def get_thread_count() -> int:
    """Return how many threads the caller can run tasks on: 1 inside a task, or without access to torch's pool."""
    torch = sys.modules.get("torch")
    if torch is None or getattr(_thread_state, "is_in_task", False) or _load_parallel_for() is None:
        return 1
    return torch.get_num_threads()


def choose_task_count(work: int, min_work_per_task: int) -> int:
    """Return how many tasks to split `work` into: at least 1, and at most one per thread."""
    return max(1, min(get_thread_count(), work // min_work_per_task))


def parallel_map[Result](task: Callable[[int], Result], task_count: int) -> list[Result]:
    """Return `[task(i) for i in range(task_count)]`. A task may not inherit thread-local modes such as autocast."""
    if task_count < 2 or get_thread_count() == 1 or (parallel_for := _load_parallel_for()) is None:
        return [task(index) for index in range(task_count)]
    results: dict[int, Result] = {}
    errors: list[BaseException] = []
    parallel_for(0, task_count, 1, _run_task_range, (task, results, errors))
    if errors:
        raise errors[0]
    if len(results) < task_count:  # ctypes discards an interrupt that is raised before the callback enters its `try`.
        raise KeyboardInterrupt
    return [results[index] for index in range(task_count)]


def parallel_for_each[Item](task: Callable[[Item], None], items: Sequence[Item]) -> None:
    """Call `task` on every item; an idle thread takes the next. The first exception, or Ctrl-C, stops all threads."""
    pending_items = iter(items)

    def consume_items(_: int) -> None:
        try:
            for item in pending_items:
                task(item)
        finally:
            deque(pending_items, maxlen=0)  # Exhausting the iterator stops the other threads.

    parallel_map(consume_items, min(get_thread_count(), len(items)))


def split_evenly(size: int, slice_count: int) -> list[slice]:
    """Return `slice_count` consecutive slices that cover `range(size)`, with lengths that differ by at most 1."""
    return [slice(index * size // slice_count, (index + 1) * size // slice_count) for index in range(slice_count)]


def partition_by_size(sizes: np.ndarray, min_total_size: int) -> list[slice]:
    """Return consecutive slices of `sizes`, at most one per thread, with similar sums.

    No sum is much smaller than `min_total_size`, unless there is only one slice.
    """
    partition_count = choose_task_count(int(sizes.sum()), max(min_total_size, 1)) if len(sizes) > 1 else 1
    if partition_count == 1:
        return [slice(0, len(sizes))]
    ends = np.cumsum(sizes)
    midpoints = ends - sizes / 2
    boundaries = np.searchsorted(midpoints, np.arange(1, partition_count) * (ends[-1] / partition_count)).tolist()
    return [slice(start, stop) for start, stop in pairwise([0, *boundaries, len(sizes)]) if start < stop]


def fork_safe[**Parameters, Result](function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Make `function` run on a new thread when the main thread of a forked process calls it.

    After a fork, OpenMP deadlocks waiting for pool threads that were not copied. A new thread gets a new pool.
    """

    @wraps(function)
    def wrapper(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if os.getpid() == _pool_owner_pid or threading.current_thread() is not threading.main_thread():
            return function(*args, **kwargs)
        return _get_executor(os.getpid()).submit(function, *args, **kwargs).result()

    return wrapper


def adopt_thread_pool() -> None:
    """Turn `fork_safe` off in this process, which was forked from one that had not started the pool's threads."""
    global _pool_owner_pid
    _pool_owner_pid = os.getpid()


@cache
def _get_executor(pid: int) -> ThreadPoolExecutor:
    """`pid` is the cache key: an executor's thread does not survive another fork."""
    return ThreadPoolExecutor(1)


@_Callback
def _run_task_range(start: int, stop: int, context: Any) -> None:
    task, results, errors = context
    try:
        _thread_state.is_in_task = True
        for index in range(start, stop):
            results[index] = task(index)
    except BaseException as error:
        errors.append(error)
    finally:
        _thread_state.is_in_task = False


@cache
def _load_parallel_for() -> Callable[..., int] | None:
    """Return `at::parallel_for` from torch's stable C interface, or warn and return None if it is not exported."""
    import torch

    try:
        # Except on Windows, a library also resolves the symbols of the libraries that it links to.
        function = ctypes.CDLL("torch_cpu.dll" if sys.platform == "win32" else torch._C.__file__).torch_parallel_for
    except (AttributeError, OSError) as error:
        warnings.warn(
            f"cannot load torch_parallel_for from torch {torch.__version__} ({error}), so the CPU kernels run on "
            "one thread; install an official torch build to use more",
            RuntimeWarning,
            stacklevel=2,
        )
        return None
    function.argtypes = [ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, _Callback, ctypes.py_object]
    return function
