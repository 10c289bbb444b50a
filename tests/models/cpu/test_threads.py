"""Parallel execution on torch's thread pool, its sequential fallback, and the partitioning of work."""

import threading
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from zhner.models.cpu import threads


def describe_task(index):
    return index, threading.get_ident(), threads.get_thread_count()


def test_parallel_map_uses_torch_threads_and_does_not_nest(three_threads):
    indices, thread_ids, nested_thread_counts = zip(*threads.parallel_map(describe_task, 6), strict=True)
    assert (indices, len(set(thread_ids)), set(nested_thread_counts)) == (tuple(range(6)), 3, {1})
    assert threads.get_thread_count() == 3


@pytest.mark.parametrize("error_type", [ZeroDivisionError, KeyboardInterrupt])
def test_parallel_for_each_propagates_an_exception_and_stops_all_threads(three_threads, error_type):
    results = []

    def process_item(item):
        if item == 5:
            raise error_type
        results.append(torch.ones(1000).sum())

    with pytest.raises(error_type):
        threads.parallel_for_each(process_item, range(1_000_000))
    assert 5 <= len(results) < 999_999


@pytest.mark.parametrize("failure", ["missing symbol", "missing library"])
def test_tasks_run_sequentially_with_one_warning_without_torch_parallel_for(three_threads, monkeypatch, failure):
    def load_library(path):
        if failure == "missing library":
            raise OSError(f"cannot open {path}")
        return SimpleNamespace()

    monkeypatch.setattr(threads, "ctypes", SimpleNamespace(CDLL=load_library))
    # A separate cache, so that later tests do not inherit the failed lookup.
    monkeypatch.setattr(threads, "_load_parallel_for", cache(threads._load_parallel_for.__wrapped__))
    processed_items = []
    with pytest.warns(RuntimeWarning, match="cannot load torch_parallel_for") as recorded_warnings:
        assert threads.parallel_map(describe_task, 6) == [(index, threading.get_ident(), 1) for index in range(6)]
        threads.parallel_for_each(processed_items.append, range(5))
        assert threads.partition_by_size(np.full(8, 100), 1) == [slice(0, 8)]
        with pytest.raises(ZeroDivisionError):
            threads.parallel_map(lambda index: 1 / index, 3)
    assert processed_items == list(range(5))
    assert len(recorded_warnings) == 1


@given(st.lists(st.integers(0, 50), min_size=1, max_size=40), st.integers(0, 300))
def test_partition_by_size_covers_each_index_once(sizes, min_total_size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threads, "get_thread_count", lambda: 4)
        partitions = threads.partition_by_size(np.array(sizes), min_total_size)
    indices = list(range(len(sizes)))
    assert [index for partition in partitions for index in indices[partition]] == indices
    assert all(indices[partition] for partition in partitions) and len(partitions) <= 4
