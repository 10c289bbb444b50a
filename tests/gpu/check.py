"""Run the GPU's tests and benchmarks, the most important first, and write one JSON report.

Usage: check.py REPORT_FILE
"""

import json
import os
import platform
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from xml.etree import ElementTree

import psutil

TOTAL_TIMEOUT_SECONDS = 900
MAX_OUTPUT_CHARACTERS = 6000
PACKAGES = ("zhner", "torch", "triton", "accelerate", "transformers", "numba", "numpy")
DESCRIBE_DEVICES = """
import json, torch
count = torch.cuda.device_count()
devices = [f"{torch.cuda.get_device_name(i)} {torch.cuda.get_device_capability(i)}" for i in range(count)]
print(json.dumps({"cuda": torch.version.cuda, "cudnn": torch.backends.cudnn.version(), "devices": devices}))
"""
PYTEST = f"-m pytest --gpu --quiet --tb=short --numprocesses {min(8, os.cpu_count())} --junitxml {{junit_file}}"
SPEED = "-m zhner.bench speed --only models --corpus sample --random-weights --cuda-graphs --rounds 3 --json"
KERNEL_TEST_FILES = ["tests/gpu/test_training.py", "tests/bench/test_cuda_graphs.py"]
KERNEL_TEST_FILES += ["tests/models/test_crf.py", "tests/models/test_network.py", "tests/models/test_triton.py"]
# The arguments of Python for each stage, and its timeout in seconds.
STAGES = {
    "environment": (["-c", DESCRIBE_DEVICES], 60),
    "zhner run": (f"{PYTEST} tests/gpu/test_run.py".split(), 150),
    "graphs and kernels": ([*PYTEST.split(), *KERNEL_TEST_FILES], 480),
    "speed": (f"{SPEED} --model bilstm-crf,bert-crf".split(), 300),
}


def run_stage(arguments, timeout):
    """Return the stage's entry in the report. Its `result` is the JSON that it printed, or each test's outcome."""
    start_time = monotonic()
    with TemporaryDirectory() as directory:
        junit_path, stdout_path, stderr_path = (Path(directory, name) for name in ("junit.xml", "stdout", "stderr"))
        command = [sys.executable, *(argument.replace("{junit_file}", str(junit_path)) for argument in arguments)]
        with stdout_path.open("wb") as stdout_file, stderr_path.open("wb") as stderr_file:
            status = wait_for_status(psutil.Popen(command, stdout=stdout_file, stderr=stderr_file), timeout)
        stdout, stderr = (path.read_text("utf-8", "replace") for path in (stdout_path, stderr_path))
        entry = {"status": status, "seconds": round(monotonic() - start_time, 1)}
        if junit_path.exists():
            entry["result"] = read_test_outcomes(junit_path)
        elif status == "passed":
            entry["result"] = json.loads(stdout)
    return entry if status == "passed" else entry | {"output": (stdout + stderr)[-MAX_OUTPUT_CHARACTERS:]}


def wait_for_status(process, timeout):
    try:
        return "failed" if process.wait(timeout) else "passed"
    except psutil.TimeoutExpired:
        for descendant in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                descendant.kill()
        process.wait()
        return "timed out"


def read_test_outcomes(junit_path):
    outcomes = {}
    for case in ElementTree.parse(junit_path).iter("testcase"):
        details = [f"{child.tag}: {(child.text or '')[-MAX_OUTPUT_CHARACTERS:]}" for child in case]
        outcomes[f"{case.get('classname')}.{case.get('name')}"] = "\n".join(details) or "passed"
    return outcomes


def run_check(stages, report_path, total_timeout):
    """Return whether all `stages` passed. The report is rewritten after each, so that it survives a hung machine."""
    deadline = monotonic() + total_timeout
    versions = {package.name: package.version for name in PACKAGES for package in metadata.distributions(name=name)}
    entries = {name: {"status": "not run"} for name in stages}
    report = {"passed": False, "platform": platform.platform(), "python": platform.python_version()}
    report |= {"versions": versions, "stages": entries}
    for name, (arguments, timeout) in stages.items():
        if (remaining_seconds := deadline - monotonic()) > 0:
            entries[name] = run_stage(arguments, min(timeout, remaining_seconds))
        print(f"{name}: {entries[name]['status']}", entries[name].get("output", ""), sep="\n", end="", flush=True)
        report["passed"] = all(entry["status"] == "passed" for entry in entries.values())
        report_path.write_text(json.dumps(report, indent=2, ensure_ascii=False), encoding="utf-8")
    print(f"The report is in {report_path}.")
    return report["passed"]


if __name__ == "__main__":
    sys.exit(not run_check(STAGES, Path(sys.argv[1]), TOTAL_TIMEOUT_SECONDS))
