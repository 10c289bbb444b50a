"""A worker that forks from the server must be equivalent to a new process."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux uses the fork server")

PROGRAM = """
import gc, json, os, threading
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
import torch

driver_calls = []
for name in ("_cuda_getDeviceCount", "_cuda_init"):
    setattr(torch._C, name, lambda name=name: driver_calls.append(name) or 0)

import zhner.bench.launch.fork_server
from zhner.bench.measurement import get_peak_process_memory
from zhner.models.cpu.threads import fork_safe

thread_count = len(os.listdir("/proc/self/task"))
server = {"driver_calls": driver_calls, "threads": thread_count, "peak": get_peak_process_memory()}
if os.fork():
    os.wait()
else:
    is_on_main_thread = fork_safe(threading.current_thread)() is threading.main_thread()
    worker = {"peak": get_peak_process_memory(), "is_on_main_thread": is_on_main_thread, "has_gc": gc.isenabled()}
    print(json.dumps({"server": server, "worker": worker}), flush=True)
os._exit(0)
"""


@pytest.fixture(scope="module")
def processes():
    return json.loads(subprocess.run([sys.executable, "-c", PROGRAM], stdout=subprocess.PIPE, check=True).stdout)


def test_fork_server_starts_no_thread_and_does_not_initialize_cuda(processes):
    assert (processes["server"]["threads"], processes["server"]["driver_calls"]) == (1, [])


def test_forked_worker_starts_with_the_resident_size_of_a_process_that_did_the_imports(processes):
    assert processes["worker"]["peak"] == pytest.approx(processes["server"]["peak"], rel=0.03)


def test_forked_worker_collects_garbage(processes):
    assert processes["worker"]["has_gc"]


def test_forked_worker_predicts_on_the_thread_pool_that_it_trains_on(processes):
    assert processes["worker"]["is_on_main_thread"]
