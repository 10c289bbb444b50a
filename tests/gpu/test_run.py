"""`zhner run` from end to end, in one process and on two NCCL ranks."""

import pytest
import torch

from zhner.bench.store.records import read_records

pytestmark = pytest.mark.gpu

# With graphs, an update mixes replayed micro-batches with eager ones that exceed the window.
RUN_ARGUMENTS = ["-m", "zhner.bench", "run", "--model", "bilstm-crf", "--epochs", "4"]
RUN_ARGUMENTS += ["--accumulate", "2", "--set", "window=24"]


@pytest.fixture(params=["eager", "captured"])
def step_flags(request, device):
    if request.param == "captured" and device == "cpu":
        pytest.skip("CUDA graphs need a GPU")
    return ["--cuda-graphs"] if request.param == "captured" else []


def check_record(record, device, device_count, step_flags):
    assert record.dev_f1 > 0.3
    assert (record.environment.device, record.environment.devices) == (device, device_count)
    assert record.environment.cuda_graphs == bool(step_flags) and record.cost.cuda_graphs_fallback is None
    peaks = record.cost.peak_device_memory_bytes if device == "cuda" else record.cost.peak_process_memory_bytes
    assert record.cost.peak_memory_bytes == max(peaks) > 0


def test_run_on_one_device_learns_and_records_it(run_python, tmp_path, device, step_flags):
    run_python(*RUN_ARGUMENTS, *step_flags, "--results", tmp_path)
    (record,) = read_records(tmp_path)
    check_record(record, device, 1, step_flags)
    run_python("-m", "zhner.bench", "verify", "--results", tmp_path)


def test_run_on_two_ranks_learns_and_records_them(run_two_ranks, tmp_path, device, step_flags):
    run_two_ranks(*RUN_ARGUMENTS, *step_flags, "--results", tmp_path)
    (record,) = read_records(tmp_path)
    check_record(record, device, 2, step_flags)
    assert record.cost.communication_seconds > 0


def test_spread_runs_use_two_devices(run_python, tmp_path, device, step_flags):
    if device == "cuda" and torch.cuda.device_count() < 2:
        pytest.skip("--spread needs two GPUs")
    run_python(*RUN_ARGUMENTS, *step_flags, "--seeds", "1,2", "--devices", 2, "--spread", "--results", tmp_path)
    first, second = read_records(tmp_path)
    for record in (first, second):
        check_record(record, device, 2, step_flags)
