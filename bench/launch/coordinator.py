"""Assign runs to devices. Either all devices train each run together under DDP, or each trains separate runs.

The leader plans the runs, and starts the workers of its own devices. Without a launcher it has all of them. Under one,
such as `accelerate launch`, it is rank 0, and calls the other ranks to start the workers of theirs.
"""

import logging
import os
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from multiprocessing.connection import wait

from ...corpora.errors import InputError
from ..training.job import RunError, WorkerJob, WorkerResult
from .follower import PeerCalls, call_follower, run_in_threads, serve_leader, shut_down_follower
from .launcher import LauncherEnvironment, read_launcher_flag
from .links import (
    LOOPBACK_ADDRESS,
    Device,
    HostLostError,
    Link,
    connect_to_followers,
    connect_to_leader,
    select_gloo_interface,
)
from .supervisor import PipeEnd, WorkerEnvironment, supervise

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Placement:
    """Each run uses `processes` processes, `spread` runs train at once, and `local_processes` are on this machine."""

    processes: int = 1
    spread: int = 1
    local_processes: int = 1

    @property
    def device_count(self) -> int:
        return self.processes * self.spread


type TrainFunction = Callable[[WorkerJob], WorkerResult]
type Task[Item, Result] = Callable[[Item, Placement, TrainFunction], Result]


@dataclass(frozen=True, slots=True)
class Executor:
    """Trains jobs on `devices`, of which the first is the leader's. Any method may raise `HostLostError`.

    The functions that it receives, their arguments and their results must be picklable.
    """

    devices: Sequence[Device]
    is_spread: bool

    @property
    def placement(self) -> Placement:
        """The placement on the leader's machine."""
        return self._get_placement(self.devices[0])

    def select_devices(self, device_count: int) -> "Executor":
        """Return an executor that uses only the first `device_count` devices, which fill one machine after another."""
        return Executor(self.devices[:device_count], self.is_spread)

    def call_on_machines[Result](self, function: Callable[[Placement], Result]) -> list[Result]:
        """Return `function(placement)` from each machine in turn. It may raise `InputError`."""
        results = [function(self.placement)]
        for device in self.devices:
            if device.link and device.index == 0:
                results.append(call_follower(device.link, partial(_call, function, self._get_placement(device))))
        return results

    def train(self, job: WorkerJob) -> WorkerResult:
        """Train `job` on all devices together. Raises `RunError` if any worker fails."""
        if len(self.devices) == 1:
            return _require_result(supervise(job, [{}]))
        port = _find_free_port()
        ranks = [(device.link, self._build_ddp_environment(rank, port)) for rank, device in enumerate(self.devices)]
        peers = PeerCalls((link, partial(_train_rank, job, environment)) for link, environment in ranks if link)
        own_environments = [{**environment, "MASTER_ADDR": LOOPBACK_ADDRESS} for link, environment in ranks if not link]
        try:
            result = supervise(job, own_environments, has_peer_failed=peers.has_failed)
        except RunError as error:
            peers.finish(error)
            raise
        peers.finish()
        return _require_result(result)

    def map[Item, Result](self, task: Task[Item, Result], items: Sequence[Item]) -> list[Result]:
        """Return `task(item, placement, train_function)` for each of `items`, in order.

        If `placement.spread` exceeds 1, each idle device takes the next item, and `train_function` uses only that
        device. If one is lost, the others process the remaining items before `HostLostError` is raised.
        """
        if self.placement.spread == 1:
            return [task(item, self.placement, self.train) for item in items]
        indices = count()
        results: dict[int, Result] = {}
        losses: list[HostLostError] = []

        def process_items(device: Device, interrupt_pipe: PipeEnd) -> None:
            while not wait([interrupt_pipe], timeout=0) and (index := next(indices)) < len(items):
                call = partial(_run_task, task, items[index], self._get_placement(device), device.index)
                try:
                    link = device.link
                    results[index] = call_follower(link, call, [interrupt_pipe]) if link else call(interrupt_pipe)
                except HostLostError as error:
                    log.warning("%s. The other devices continue.", error)
                    losses.append(error)
                    return

        run_in_threads([partial(process_items, device) for device in self.devices])
        if losses:
            raise losses[0]
        return [results[index] for index in range(len(items))]

    def _get_placement(self, device: Device) -> Placement:
        local_processes = sum(other.machine == device.machine for other in self.devices)
        if self.is_spread:
            return Placement(spread=len(self.devices), local_processes=local_processes)
        return Placement(processes=len(self.devices), local_processes=local_processes)

    def _build_ddp_environment(self, rank: int, port: int) -> WorkerEnvironment:
        """A follower's workers inherit MASTER_ADDR from the launcher."""
        device = self.devices[rank]
        return {
            "MASTER_PORT": port,
            "WORLD_SIZE": len(self.devices),
            "LOCAL_WORLD_SIZE": self._get_placement(device).local_processes,
            "RANK": rank,
            "LOCAL_RANK": device.index,
        }


class Coordinator:
    """A context manager that connects the processes of a launch, given the largest of `--devices`, and `--spread`.

    On the leader it yields an `Executor`. On a follower it serves the leader until that exits, then yields None.
    `count_devices` returns this machine's device count, for a launch that uses all of them.
    """

    def __init__(
        self, device_count: int | None = None, spread: bool = False, count_devices: Callable[[], int] = lambda: 1
    ) -> None:
        self._device_count, self._is_spread, self._count_devices = device_count, spread, count_devices
        self._follower_devices: list[Device] = []

    def __enter__(self) -> Executor | None:
        launcher = LauncherEnvironment.detect()
        if not launcher:
            return self._create_local_executor()
        device_indices = launcher.select_devices(self._count_machine_devices(launcher))
        if launcher.rank:
            serve_leader(connect_to_leader(launcher, device_indices))
            return None
        self._follower_devices = connect_to_followers(launcher)
        devices = [*(Device(0, index) for index in device_indices), *self._follower_devices]
        if self._device_count and self._device_count > len(devices):
            self._close_links(is_complete=True)
            raise InputError(f"--devices is {self._device_count}, but the launch has {len(devices)} devices")
        return Executor(devices[: self._device_count], self._is_spread)

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        self._close_links(is_complete=error is None or isinstance(error, InputError))

    def _create_local_executor(self) -> Executor:
        # With --cpu, the launcher starts one process whatever its --num_processes.
        device_count = self._device_count or max(1, int(read_launcher_flag("num_processes") or 1))
        if self._is_spread and device_count == 1 and not self._device_count:
            log.warning("--spread has only one device. Add --devices N for more.")
        select_gloo_interface(LOOPBACK_ADDRESS)
        return Executor([Device(0, index) for index in range(device_count)], self._is_spread)

    def _count_machine_devices(self, launcher: LauncherEnvironment) -> int:
        if not launcher.uses_all_devices:
            return launcher.local_world_size
        return self._device_count if self._device_count and launcher.is_single_machine else self._count_devices()

    def _close_links(self, is_complete: bool) -> None:
        for device in self._follower_devices:
            if device.link:
                shut_down_follower(device.link, is_complete)


def _call[Result](function: Callable[[Placement], Result], placement: Placement, *_: object) -> Result:
    return function(placement)


def _train_rank(job: WorkerJob, environment: WorkerEnvironment, leader_link: Link, interrupt_pipe: PipeEnd) -> None:
    supervise(job, [environment], [interrupt_pipe], leader_link.is_readable)


def _run_task[Item, Result](
    task: Task[Item, Result], item: Item, placement: Placement, device_index: int, *interrupt_pipes: PipeEnd
) -> Result:
    """On a follower, the link is one of `interrupt_pipes`, so that the run is saved if the leader disappears."""
    return task(item, placement, partial(_train_on_device, device_index=device_index, interrupt_pipes=interrupt_pipes))


def _train_on_device(job: WorkerJob, device_index: int, interrupt_pipes: Sequence[PipeEnd]) -> WorkerResult:
    environment = {}
    if job.setup.device == "cuda":
        visible_gpus = os.environ.get("CUDA_VISIBLE_DEVICES")
        environment["CUDA_VISIBLE_DEVICES"] = visible_gpus.split(",")[device_index] if visible_gpus else device_index
    return _require_result(supervise(job, [environment], interrupt_pipes))


def _require_result(result: WorkerResult | None) -> WorkerResult:
    assert result is not None, "the worker of rank 0 always returns a result"
    return result


def _find_free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK_ADDRESS, 0))
        return probe.getsockname()[1]
