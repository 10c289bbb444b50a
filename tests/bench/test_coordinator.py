"""Several devices on one machine: `--spread`, several `--devices` counts, and Accelerate's launcher."""

import json
import signal
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from zhner.bench.cli import main
from zhner.bench.experiments import device_series, environment, runner
from zhner.bench.launch import coordinator
from zhner.bench.store.records import read_records
from zhner.bench.training.job import RunError
from zhner.corpora.errors import InputError

TINY_RUN_FLAGS = ["--model", "bilstm-crf", "--epochs", "1", "--set", "hidden_size=16", "--threads", "1", "--json"]
TINY_RUN_FLAGS += ["--set", "fgm_epsilon=0"]


def test_launcher_measures_each_device_count_with_its_accumulation_steps(tmp_path):
    config_path = Path(__file__).parents[2] / "accelerate_config.yaml"
    launcher_flags = ["--config_file", config_path, "--main_process_port", "0", "--gradient_accumulation_steps", "2"]
    # Rank 0 supervises devices 0 and 1, and rank 1 device 2.
    run_flags = ["-m", "zhner.bench", "run", *TINY_RUN_FLAGS, "--devices", "3,1"]
    command = [sys.executable, "-m", "accelerate.commands.launch", *launcher_flags, *run_flags]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", errors="replace")
    assert process.returncode == 0, process.stderr
    ((single, triple),) = [series["steps"] for series in json.loads(process.stdout)]
    assert [(step["setup"]["processes"], step["setup"]["accumulation"]) for step in (single, triple)] == [
        (1, 2),
        (3, 2),
    ]
    assert (single["efficiency"], single["communication_share"]) == (1, None)
    assert triple["efficiency"] == pytest.approx(triple["chars_per_second"] / 3 / single["chars_per_second"])
    assert 0 < triple["communication_share"] < 1


def test_run_gives_every_device_count_the_threads_of_the_largest(run_cli, tmp_path, monkeypatch):
    def plan_directories(*flags):
        stdout, _ = run_cli("run", "--model", "bilstm-crf", "--results", tmp_path, "--dry-run", "--json", *flags)
        return [row["folder"] for row in json.loads(stdout)]

    monkeypatch.setattr(environment, "count_usable_cores", lambda: 12)
    monkeypatch.setattr(device_series, "detect_environment", environment.detect_environment.__wrapped__)
    expected = [directory for count in "124" for directory in plan_directories("--devices", count, "--threads", "3")]
    assert plan_directories("--devices", "4,1,2") == expected


def test_executor_rejects_ddp_over_a_gpu_machine_and_a_cpu_machine():
    own_environment = environment.detect_environment(coordinator.Placement(), environment.HardwareOptions())
    environments = [own_environment, own_environment.model_copy(update={"device": "cuda"})]
    executor = SimpleNamespace(is_spread=False, call_on_machines=lambda _: environments)
    with pytest.raises(InputError, match="machine 0 would use cpu and machine 1 cuda"):
        device_series.prepare_device_series(executor, [], SimpleNamespace(hardware=None))


def test_executor_spreads_runs_over_the_visible_gpus_and_continues_after_failures(tmp_path, monkeypatch, capsys):
    gpu_assignments = []
    both_devices_started = threading.Barrier(2)

    def supervise_and_fail(job, worker_environments, interrupt_pipes):
        gpu_assignments.append((job.seed, worker_environments[0]["CUDA_VISIBLE_DEVICES"]))
        if len(gpu_assignments) <= 2:
            both_devices_started.wait(30)
        raise RunError("injected failure")

    def detect_cuda_environment(*arguments):
        return environment.detect_environment(*arguments).model_copy(update={"device": "cuda"})

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    monkeypatch.setattr(runner, "detect_environment", detect_cuda_environment)
    monkeypatch.setattr(coordinator, "supervise", supervise_and_fail)
    spread_flags = ["--seeds", "1,2,3,4,5", "--devices", "2", "--spread"]
    assert main(["run", *TINY_RUN_FLAGS, *spread_flags, "--results", str(tmp_path)]) == 1
    assert sorted(seed for seed, _ in gpu_assignments) == [1, 2, 3, 4, 5]
    assert {gpu for _, gpu in gpu_assignments} == {"5", "7"}
    assert capsys.readouterr().err.count("failed: injected failure") == 5


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one process")
def test_executor_stops_spread_runs_on_interrupt_and_keeps_their_state(tmp_path):
    endless_flags = ["--epochs", "9999", "--set", "patience=9999"]
    spread_flags = ["--seeds", "1,2,3", "--devices", "2", "--spread"]
    command = [sys.executable, "-m", "zhner.bench", "run", *TINY_RUN_FLAGS, *endless_flags, *spread_flags]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, encoding="utf-8") as process:
        try:
            assert any(line.startswith("  [2/3] epoch 1") for line in process.stderr)
            children = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(signal.SIGINT)
            _, remaining_stderr = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 130
    assert "[3/3]" not in remaining_stderr
    assert "Traceback" not in remaining_stderr
    _, surviving_children = psutil.wait_procs(children, 5)
    assert not [child for child in surviving_children if child.status() != psutil.STATUS_ZOMBIE]
    assert list(tmp_path.glob("results/local/*/*/.unfinished-seed-2-*/resume/state.safetensors"))
    assert not read_records(tmp_path)
