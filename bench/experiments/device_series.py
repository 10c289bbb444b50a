"""Expand `--devices 1,2,4` into one pass over the plan for each count, and check every machine before any training."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ...corpora.errors import InputError
from ...models.cpu.cores import count_usable_cores
from ..launch.coordinator import Executor
from ..store.records import Environment
from .environment import HardwareOptions, detect_environment
from .runner import RunOptions

log = logging.getLogger(__name__)


class SeriesStep(NamedTuple):
    executor: Executor
    options: RunOptions


def prepare_device_series(executor: Executor, device_counts: Sequence[int], options: RunOptions) -> list[SeriesStep]:
    """Return a step for each of `device_counts`, or one for all of `executor`'s devices if there are none.

    Every step has the thread count of the largest, so that a device is the same hardware in all of them.
    """
    environment = _check_machines(executor, options.hardware)
    if len(device_counts) < 2:
        return [SeriesStep(executor, options)]
    thread_count, core_count = environment.threads * executor.placement.local_processes, count_usable_cores()
    if environment.device == "cpu" and thread_count > core_count:
        log.warning("%d threads will share %d cores, which lowers the measured efficiency", thread_count, core_count)
    series_options = replace(options, hardware=replace(options.hardware, threads=environment.threads))
    return [SeriesStep(executor.select_devices(count), series_options) for count in device_counts]


def _check_machines(executor: Executor, hardware: HardwareOptions) -> Environment:
    """Return the leader's environment. Raises `InputError` if some machine cannot train its part."""
    environment, *other_environments = executor.call_on_machines(partial(detect_environment, hardware=hardware))
    for machine_rank, other in enumerate(other_environments, 1):
        log.info("machine %d has %s", machine_rank, other.device_name)
        if not executor.is_spread and other.device != environment.device:
            raise InputError(
                f"DDP needs one kind of device, but machine 0 would use {environment.device} and machine "
                f"{machine_rank} {other.device}. Add --spread, or --device cpu."
            )
    return environment
