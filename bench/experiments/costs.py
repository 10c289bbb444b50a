"""Combine the costs of a run's folds, or of an ensemble's members, into one `Cost`."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from statistics import harmonic_mean, mean
from typing import Any, NamedTuple

from ..store.records import Cost

Reducer = Callable[[Sequence[Any]], object]


class _Reducers(NamedTuple):
    """`members` is None for a field that has no meaning for an ensemble."""

    folds: Reducer
    members: Reducer | None


def _compute_sequential_throughput(throughputs: Sequence[float]) -> float:
    """Return the throughput of processing the same text with each member in turn."""
    return 1 / sum(1 / throughput for throughput in throughputs)


def _sum_phases(phase_seconds: Sequence[Mapping[str, float]]) -> dict[str, float]:
    phases = dict.fromkeys(chain.from_iterable(phase_seconds))
    return {phase: sum(seconds.get(phase, 0) for seconds in phase_seconds) for phase in phases}


# One row for each measurement in `Cost`.
_REDUCERS = {
    "train_seconds": _Reducers(folds=sum, members=sum),
    "warmup_seconds": _Reducers(folds=sum, members=sum),
    "train_chars_per_second": _Reducers(folds=harmonic_mean, members=_compute_sequential_throughput),
    "predict_chars_per_second": _Reducers(folds=harmonic_mean, members=_compute_sequential_throughput),
    "latency_ms": _Reducers(folds=mean, members=sum),
    "peak_memory_bytes": _Reducers(folds=max, members=sum),
    "peak_process_memory_bytes": _Reducers(folds=max, members=None),
    "peak_device_memory_bytes": _Reducers(folds=max, members=None),
    "parameters": _Reducers(folds=max, members=sum),
    "phase_seconds": _Reducers(folds=_sum_phases, members=_sum_phases),
    "communication_seconds": _Reducers(folds=sum, members=sum),
}


def aggregate_fold_costs(costs: Sequence[Cost]) -> Cost:
    """Return the cost of a cross-validated run. A measurement is None if it is None in any fold."""
    fields = _group_by_field(costs)
    totals = {name: _REDUCERS[name].folds(values) for name, values in fields.items() if None not in values}
    fallback = next(filter(None, (cost.cuda_graphs_fallback for cost in costs)), None)
    return Cost.model_validate(totals | {"cuda_graphs_fallback": fallback})


def aggregate_member_costs(costs: Sequence[Cost]) -> Cost:
    """Return the cost of running the members sequentially. A field is None if it is None or 0 in any member."""
    totals = {}
    for name, values in _group_by_field(costs).items():
        reducer = _REDUCERS[name].members
        if reducer and all(values):
            totals[name] = reducer(values)
    return Cost.model_validate(totals)


def _group_by_field(costs: Sequence[Cost]) -> dict[str, list[object]]:
    return {name: [getattr(cost, name) for cost in costs] for name in _REDUCERS}
