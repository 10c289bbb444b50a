"""Training throughput and memory as a function of the device count."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from pydantic import BaseModel, Field

from ..store.records import Record, Setup


class ScalingStep(BaseModel, serialize_by_alias=True):
    """The means over the runs on one set-up. For spread runs, `chars_per_second` is one run's times `devices`.

    `efficiency` is the throughput per device divided by that of a comparable single-device run, or None without one.
    `communication_share` is the fraction of training time in the gradients' all-reduce, or None if no run recorded it.
    """

    setup: Setup
    devices: int
    run_count: int = Field(serialization_alias="runs")
    chars_per_second: float
    chars_per_second_per_device: float
    efficiency: float | None
    communication_share: float | None
    peak_memory_bytes_per_device: float


class ScalingSeries(BaseModel):
    """One recipe on one data digest, device model and precision. `steps` are by ascending device count."""

    corpus: str
    name: str
    recipe_digest: str
    data_digest: str
    steps: list[ScalingStep]

    def split_into_curves(self) -> list[tuple[str, list[ScalingStep]]]:
        """Return each set of steps that differ only in their device count, with its mode: "DDP" or "spread"."""
        curves: dict[tuple[str, tuple[int, int, bool]], list[ScalingStep]] = defaultdict(list)
        for step in self.steps:
            own_mode = "spread" if step.setup.spread > 1 else "DDP"
            for mode in ("DDP", "spread") if step.devices == 1 else (own_mode,):
                curves[mode, _get_baseline_key(step.setup)].append(step)
        return [(mode, steps) for (mode, _), steps in curves.items() if steps[-1].devices > 1]


class _SeriesKey(NamedTuple):
    corpus: str
    name: str
    recipe_digest: str
    data_digest: str
    device_name: str
    precision: str


def build_scaling_series(records: Iterable[Record]) -> list[ScalingSeries]:
    """Return the series of the `records` that have a training throughput, sorted by corpus and system.

    Those that compare several set-ups come first.
    """
    groups: dict[_SeriesKey, dict[Setup, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for record in records:
        setup, corpus = record.setup, record.corpus
        if setup and record.cost.train_chars_per_second:
            key = _SeriesKey(
                corpus.name, record.name, record.recipe_digest, corpus.digest, setup.device_name, setup.precision
            )
            groups[key][setup].append(record)
    return [
        ScalingSeries(
            corpus=key.corpus,
            name=key.name,
            recipe_digest=key.recipe_digest,
            data_digest=key.data_digest,
            steps=_build_steps(groups[key]),
        )
        for key in sorted(groups, key=lambda key: (len(groups[key]) == 1, key))
    ]


def _build_steps(runs_by_setup: Mapping[Setup, Sequence[Record]]) -> list[ScalingStep]:
    device_throughputs = {
        setup: fmean(run.cost.train_chars_per_second or 0 for run in runs) / setup.processes
        for setup, runs in runs_by_setup.items()
    }
    baseline_throughputs = {
        _get_baseline_key(setup): throughput for setup, throughput in device_throughputs.items() if setup.devices == 1
    }
    setups = sorted(runs_by_setup, key=lambda setup: (setup.devices, setup.spread, setup.threads, setup.accumulation))
    steps = []
    for setup in setups:
        runs, throughput = runs_by_setup[setup], device_throughputs[setup]
        baseline_throughput = baseline_throughputs.get(_get_baseline_key(setup))
        steps.append(
            ScalingStep(
                setup=setup,
                devices=setup.devices,
                run_count=len(runs),
                chars_per_second=throughput * setup.devices,
                chars_per_second_per_device=throughput,
                efficiency=None if baseline_throughput is None else throughput / baseline_throughput,
                communication_share=_compute_communication_share(runs),
                peak_memory_bytes_per_device=fmean(run.cost.peak_memory_bytes or 0 for run in runs),
            )
        )
    return steps


def _compute_communication_share(runs: Sequence[Record]) -> float | None:
    shares = [
        run.cost.communication_seconds / run.cost.train_seconds
        for run in runs
        if run.cost.communication_seconds is not None and run.cost.train_seconds
    ]
    return fmean(shares) if shares else None


def _get_baseline_key(setup: Setup) -> tuple[int, int, bool]:
    """Return what must be equal in the single-device baseline. On a CPU, a device is a process with `threads`."""
    return setup.threads if setup.device == "cpu" else 0, setup.accumulation, setup.cuda_graphs
