"""Time several functions in interleaved rounds, so that background load affects them equally."""

from collections.abc import Callable, Mapping
from functools import partial
from math import ceil
from statistics import median

import torch

from ..measurement import time_call

# A fast function is repeated until one measurement takes about this long.
_MIN_MEASUREMENT_SECONDS = 0.02


def measure_median_seconds(
    functions: Mapping[str, Callable[[], object]], device: torch.device, rounds: int
) -> dict[str, float]:
    """Return, by name, each function's median seconds per call over `rounds` measurements."""
    repeat_counts = {}
    for name, function in functions.items():
        function()  # The first call may compile kernels.
        _, seconds = time_call(device, function)
        repeat_counts[name] = ceil(_MIN_MEASUREMENT_SECONDS / seconds)
    measurements: dict[str, list[float]] = {name: [] for name in functions}
    for _ in range(rounds):
        for name, function in functions.items():
            _, seconds = time_call(device, partial(_repeat_call, function, repeat_counts[name]))
            measurements[name].append(seconds / repeat_counts[name])
    return {name: median(seconds) for name, seconds in measurements.items()}


def _repeat_call(function: Callable[[], object], count: int) -> None:
    for _ in range(count):
        function()
