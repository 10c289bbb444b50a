"""Combining the costs of folds and of ensemble members."""

import pytest

from zhner.bench.experiments.costs import aggregate_fold_costs, aggregate_member_costs
from zhner.bench.store.records import Cost

FIRST_COST = Cost(
    train_seconds=10,
    warmup_seconds=0,
    train_chars_per_second=30,
    predict_chars_per_second=300,
    latency_ms=1,
    peak_memory_bytes=500,
    peak_process_memory_bytes=[500],
    parameters=7,
    phase_seconds={"startup": 1, "training": 10},
)
SECOND_COST = Cost(
    train_seconds=20,
    warmup_seconds=2,
    train_chars_per_second=60,
    predict_chars_per_second=600,
    latency_ms=3,
    peak_memory_bytes=400,
    peak_process_memory_bytes=[400],
    peak_device_memory_bytes=[100],
    parameters=9,
    phase_seconds={"training": 20, "scoring": 2},
    communication_seconds=4,
    cuda_graphs_fallback="the capture failed",
)


def test_aggregate_fold_costs_sums_times_averages_speeds_and_takes_the_peaks():
    assert vars(aggregate_fold_costs([FIRST_COST, SECOND_COST])) == {
        "train_seconds": 30,
        "warmup_seconds": 2,
        "train_chars_per_second": pytest.approx(40),
        "predict_chars_per_second": pytest.approx(400),
        "latency_ms": 2,
        "peak_memory_bytes": 500,
        "peak_process_memory_bytes": [500],
        "peak_device_memory_bytes": None,
        "parameters": 9,
        "phase_seconds": {"startup": 1, "training": 30, "scoring": 2},
        "communication_seconds": None,
        "cuda_graphs_fallback": "the capture failed",
    }


def test_aggregate_member_costs_assumes_sequential_members():
    assert vars(aggregate_member_costs([FIRST_COST, SECOND_COST])) == {
        "train_seconds": 30,
        "warmup_seconds": None,
        "train_chars_per_second": pytest.approx(20),
        "predict_chars_per_second": pytest.approx(200),
        "latency_ms": 4,
        "peak_memory_bytes": 900,
        "peak_process_memory_bytes": None,
        "peak_device_memory_bytes": None,
        "parameters": 16,
        "phase_seconds": {"startup": 1, "training": 30, "scoring": 2},
        "communication_seconds": None,
        "cuda_graphs_fallback": None,
    }
