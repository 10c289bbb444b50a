"""Measure time and peak memory, and read scalars from a GPU without stalling it. Only a GPU needs torch."""

import re
import sys
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

from ..models.predictor import Predictor

if TYPE_CHECKING:
    import torch

type Device = torch.device | str


def _get_cuda(device: Device) -> Any:
    """Return the module `torch.cuda` if `device` is a GPU, and otherwise None."""
    if not str(device).startswith("cuda"):
        return None
    import torch

    return torch.cuda


def read_clock(device: Device) -> float:
    """Return a monotonic time in seconds, after `device` has finished its queued work."""
    if cuda := _get_cuda(device):
        cuda.synchronize(device)
    return perf_counter()


def time_call[Result](device: Device, call: Callable[[], Result]) -> tuple[Result, float]:
    """Return the result of `call` and its duration in seconds, including the work that it queues on `device`."""
    start_time = read_clock(device)
    return call(), read_clock(device) - start_time


def measure_latencies(predictor: Predictor, texts: Iterable[str], device: Device) -> list[float]:
    """Return the seconds that `predictor` takes for each of `texts` on its own."""
    return [time_call(device, partial(predictor.predict, [text]))[1] for text in texts]


class Stopwatch:
    """Sums the time from each `start` to the next `stop`, in the order of the device's queue and without a stall."""

    def __init__(self, device: Device) -> None:
        self._device, self._cuda = device, _get_cuda(device)
        self._seconds = 0.0
        self._start: Any = None
        self._event_pairs: deque[tuple[Any, Any]] = deque()

    def start(self) -> None:
        self._start = self._record_event() if self._cuda else perf_counter()

    def stop(self) -> None:
        """Has no effect unless the stopwatch is running."""
        start, self._start = self._start, None
        if isinstance(start, float):
            self._seconds += perf_counter() - start
        elif start:
            self._event_pairs.append((start, self._record_event()))
            self._add_finished_events()

    def take_seconds(self) -> float:
        """Wait for the device, and return the sum since the previous call."""
        read_clock(self._device)
        self._add_finished_events()
        seconds, self._seconds = self._seconds, 0.0
        return seconds

    def _record_event(self) -> Any:
        return self._cuda.current_stream(self._device).record_event(self._cuda.Event(enable_timing=True))

    def _add_finished_events(self) -> None:
        while self._event_pairs and self._event_pairs[0][1].query():
            start, stop = self._event_pairs.popleft()
            self._seconds += start.elapsed_time(stop) / 1000


class AsyncScalar:
    """A scalar being copied to the host. `get_value` waits only for the work that was queued before the copy."""

    def __init__(self, scalar: "torch.Tensor") -> None:
        self._host_copy = scalar.to("cpu", non_blocking=True, copy=True)
        cuda = _get_cuda(scalar.device)
        self._copy_event = cuda.current_stream(scalar.device).record_event() if cuda else None

    def get_value(self) -> float:
        if self._copy_event:
            self._copy_event.synchronize()
        return self._host_copy.item()


def get_peak_device_memory(device: Device) -> int:
    """Return the peak bytes that torch has allocated on a GPU, or 0 for any other `device`."""
    return cuda.max_memory_allocated(device) if (cuda := _get_cuda(device)) else 0


def reset_peak_memory() -> None:
    """Reset the process's peak resident size to its current one, on Linux."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def get_peak_process_memory() -> int:
    """Return the peak resident size of this process, in bytes."""
    if sys.platform == "linux":
        # getrusage reports a peak that the process inherits from its parent.
        return 1024 * int(re.findall(rb"VmHWM:\s*(\d+)", Path("/proc/self/status").read_bytes())[0])
    elif sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset
    else:
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
