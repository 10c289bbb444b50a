"""Recovery from kills, full disks and concurrent launches. ZHNER_KILLS=25 kills each kind of run 25 times."""

import json
import os
import random
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from zhner.bench.cli import main
from zhner.bench.store.records import read_records
from zhner.bench.training import trainer
from zhner.bench.training.job import RunError

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="these tests send POSIX signals")

KILL_COUNT = int(os.environ.get("ZHNER_KILLS", "1"))
SIZE_FLAGS = ["--set", "hidden_size=32", "--set", "embedding_size=32", "--set", "patience=999", "--threads", "1"]
SIZE_FLAGS += ["--set", "fgm_epsilon=0"]
RUN_FLAGS = ["--model", "bilstm-attn-crf", "--epochs", str(3 + KILL_COUNT), "--precision", "fp32", *SIZE_FLAGS]


def start_run(results_directory, *flags, **popen_options):
    command = [sys.executable, "-m", "zhner.bench", "run", *RUN_FLAGS, "--results", results_directory, *flags]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8", **popen_options)


def wait_for_exit(process, expected_status=0):
    """Return the (stdout, stderr) of `process`, which must exit with `expected_status` and without a traceback."""
    try:
        stdout, stderr = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == expected_status, stderr
    assert "Traceback" not in stderr, stderr
    return stdout, stderr


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.001)


def wait_for_resume_file(process, results_directory, pattern):
    """Wait until a file that matches `pattern` is created or replaced in a resume directory."""

    def get_file_versions():
        try:
            paths = results_directory.glob(f"*/*/.unfinished-*/resume/{pattern}")
            return {(path, path.stat().st_mtime_ns) for path in paths}
        except OSError:
            return set()

    initial_versions = get_file_versions()
    wait_until(lambda: get_file_versions() - initial_versions, process)


def has_worker(process):
    """Return whether a worker, or the server that workers fork from, has started."""
    for child in psutil.Process(process.pid).children():
        # Short-lived children, such as git, may exit while they are inspected.
        with suppress(psutil.NoSuchProcess):
            if re.search("spawn_main|forkserver", str(child.cmdline())):
                return True
    return False


def read_deterministic_outputs(results_directory):
    """Return the file contents and the history of the only run, which an interruption must not change."""
    (record,) = read_records(results_directory)
    assert [path.name for path in record.directory.parent.iterdir()] == [record.directory.name]
    assert not (record.directory / "resume").exists()
    file_names = ("model/weights.safetensors", "test.jsonl.gz", "dev.jsonl.gz")
    file_contents = [(record.directory / name).read_bytes() for name in file_names]
    return file_contents, [epoch.model_dump(exclude={"seconds"}) for epoch in record.history]


def read_first_seed_weights(results_directory):
    return next(results_directory.glob("*/bilstm-*/seed-1-*/model/weights.*")).read_bytes()


@pytest.mark.parametrize("devices", ["1", "2"])
def test_killed_run_resumes_to_the_outputs_of_an_uninterrupted_run(tmp_path, devices):
    flags, delay_generator = ["--devices", devices], random.Random(devices)
    killed_directory, reference_directory = tmp_path / "killed", tmp_path / "reference"
    for kill_index in range(KILL_COUNT):
        process = start_run(killed_directory, *flags, "--save-every", "0.02")
        wait_for_resume_file(process, killed_directory, "state.safetensors")
        parent = psutil.Process(process.pid)
        descendants = parent.children(recursive=True)
        time.sleep(delay_generator.uniform(0, 0.15))
        if kill_index % 2 == 0:
            wait_for_resume_file(process, killed_directory, ".*")  # A temporary file: a save is in progress.
        # Two kills in three hit the process tree, as a scheduler's does. The third hits only the parent.
        targets = [parent] if kill_index % 3 == 2 else [*reversed(descendants), parent]
        for target in targets:
            with suppress(psutil.NoSuchProcess):
                target.kill()
        process.communicate()
    if devices == "1" or KILL_COUNT > 1:
        process = start_run(killed_directory, *flags)
        wait_for_resume_file(process, killed_directory, "state.safetensors")
        process.send_signal(signal.SIGTERM)
        assert "resumes" in wait_for_exit(process, expected_status=143)[1]
    assert "resuming after" in wait_for_exit(start_run(killed_directory, *flags))[1]
    assert main(["run", *RUN_FLAGS, "--results", str(reference_directory), *flags]) == 0
    assert read_deterministic_outputs(killed_directory) == read_deterministic_outputs(reference_directory)


def test_sigterm_during_worker_startup_prints_no_traceback(tmp_path):
    process = start_run(tmp_path)
    wait_until(lambda: has_worker(process), process)
    time.sleep(0.01)
    process.send_signal(signal.SIGTERM)
    assert "resumes" in wait_for_exit(process, expected_status=143)[1]


def test_concurrent_launches_train_each_run_once_and_both_report_all_runs(tmp_path):
    processes = [start_run(tmp_path, "--seeds", "1,2", "--epochs", "1", "--json") for _ in range(2)]
    (first_stdout, first_stderr), (second_stdout, second_stderr) = map(wait_for_exit, processes)
    assert json.loads(first_stdout)[0]["entries"][0]["seeds"] == [1, 2]
    assert first_stdout == second_stdout
    assert (first_stderr + second_stderr).count("epoch 1:") == 2


def test_full_disk_is_reported_and_the_run_finishes_on_retry(run_cli, tmp_path):
    import resource

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    process = start_run(tmp_path, "--epochs", "1", preexec_fn=limit_file_size)
    assert "If the disk is full" in wait_for_exit(process, expected_status=1)[1]
    assert not read_records(tmp_path)
    run_cli("run", *RUN_FLAGS, "--epochs", "1", "--results", tmp_path)
    _, history = read_deterministic_outputs(tmp_path)
    assert len(history) == 1


@pytest.mark.parametrize("truncated_file", [None, "state.safetensors", "epoch-*/weights.safetensors"])
def test_failed_run_is_retried_last_and_restarts_only_if_its_state_is_truncated(
    run_cli, shared_results, fast_training_flags, tmp_path, truncated_file
):
    command = ["run", "--model", "bilstm-crf", *fast_training_flags, "--results", tmp_path]
    original_epoch = trainer.Trainer._train_epoch

    def fail_after_first_epoch(self, checkpointer, is_stop_requested):
        if checkpointer.progress.history:
            raise RunError("injected failure")
        return original_epoch(self, checkpointer, is_stop_requested)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trainer.Trainer, "_train_epoch", fail_after_first_epoch)
        assert "seed 1 failed: injected failure" in run_cli(*command, status=1)[1]
    if truncated_file:
        (path,) = tmp_path.glob(f"*/*/*/resume/{truncated_file}")
        path.write_bytes(path.read_bytes()[:-9])
    _, stderr = run_cli(*command, "--seeds", "1,2")
    expected_message = "starts again" if truncated_file else "resuming after epoch 1"
    assert stderr.index("seed 2") < stderr.index("seed 1") < stderr.index(expected_message)
    assert read_first_seed_weights(tmp_path) == read_first_seed_weights(shared_results)
