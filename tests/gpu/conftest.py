"""These tests use a GPU. With CHECK_DEVICE=cpu, they run on the CPU instead, without graphs, to test themselves."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from zhner.bench.networking import open_listener


@pytest.fixture
def device():
    return os.environ.get("CHECK_DEVICE", "cuda")


@pytest.fixture
def run_python():
    """Run Python with `arguments`, which must succeed on the Triton kernels, and return its standard output."""

    def run_process(*arguments, **variables):
        command, environment = [sys.executable, *map(str, arguments)], os.environ | variables
        process = subprocess.run(command, capture_output=True, encoding="utf-8", env=environment, timeout=240)
        assert process.returncode == 0 and "Triton kernels fail" not in process.stderr, process.stderr
        return process.stdout

    return run_process


@pytest.fixture
def run_two_ranks(run_python, pytestconfig):
    """Like `run_python`, under Accelerate's launcher. Without two GPUs, two launchers act as two machines."""

    def launch_ranks(*arguments):
        launcher = [
            "-m",
            "accelerate.commands.launch",
            "--config_file",
            pytestconfig.rootpath / "accelerate_config.yaml",
        ]
        with open_listener("127.0.0.1", 0) as listener:
            port = listener.getsockname()[1]
        launcher += ["--num_processes", 2, "--main_process_ip", "127.0.0.1", "--main_process_port", port]
        if torch.cuda.device_count() > 1:
            return run_python(*launcher, *arguments)

        def launch_machine(rank):
            # NCCL rejects two ranks on one GPU of one host, and identifies a host by NCCL_HOSTID.
            variables = {"NCCL_HOSTID": f"machine-{rank}", "NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
            return run_python(*launcher, "--num_machines", 2, "--machine_rank", rank, *arguments, **variables)

        with ThreadPoolExecutor() as executor:
            return "".join(executor.map(launch_machine, range(2)))

    return launch_ranks
