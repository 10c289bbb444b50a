"""Detect the hardware and software that a run uses."""

import json
import platform
import subprocess
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from pathlib import Path

import torch

from ...corpora.errors import InputError
from ...models.cpu.cores import count_usable_cores, count_usable_cpus
from ...models.devices import select_precision
from ..launch.coordinator import Placement
from ..store.records import Environment
from .gpu_support import check_gpu_architectures, is_cpu_requested, select_device

_RECORDED_PACKAGES = ("zhner", "torch", "accelerate", "transformers", "datasets", "numba", "numpy", "seqeval")


@dataclass(frozen=True, slots=True)
class HardwareOptions:
    """The hardware flags as the user passed them. `detect_environment` resolves them for a machine."""

    threads: int | None = None
    precision: str = "auto"
    accumulation: int = 1
    cuda_graphs: bool = False
    device: str = "auto"

    def omit_training_options(self) -> "HardwareOptions":
        """Return the options for a system that only predicts, in a command that may train others."""
        return replace(self, accumulation=1, cuda_graphs=False)

    def adapt_to_cpu(self) -> "HardwareOptions":
        """Return the options for a system that predicts on the CPU, in a command that may train others on a GPU."""
        precision = "auto" if self.precision == "fp16" else self.precision
        return replace(self.omit_training_options(), precision=precision, device="cpu")


@cache
def detect_environment(placement: Placement, hardware: HardwareOptions) -> Environment:
    """Return the environment of this machine's worker processes. Raises `InputError` if it cannot run them."""
    device = select_device(hardware.device)
    is_cuda = device.type == "cuda"
    if is_cuda and placement.local_processes > torch.cuda.device_count():
        raise InputError(
            f"{placement.local_processes} processes need a GPU each, but this machine has {torch.cuda.device_count()}. "
            "Use fewer --devices."
        )
    if is_cuda:
        check_gpu_architectures(placement.local_processes)
    elif hardware.cuda_graphs:
        raise InputError("--cuda-graphs needs a GPU")
    return Environment(
        device=device.type,
        device_name=get_device_name(device),
        processes=placement.processes,
        spread=placement.spread,
        threads=hardware.threads or max(1, count_usable_cores() // placement.local_processes),
        precision=select_precision(hardware.precision, device),
        accumulation=hardware.accumulation,
        cuda_graphs=hardware.cuda_graphs,
        platform=f"{platform.system()} {platform.machine()}",
        versions={"python": platform.python_version()} | {name: metadata.version(name) for name in _RECORDED_PACKAGES},
        commit=_detect_commit(),
    )


def count_devices(requested_device: str) -> int:
    """Return the count of this machine's GPUs or, if it uses none, of the logical CPUs that this process may use."""
    gpu_count = 0 if is_cpu_requested(requested_device) else torch.cuda.device_count()
    return gpu_count or count_usable_cpus()


def get_device_name(device: torch.device) -> str:
    """Return the GPU's model, or the CPU's model with its instruction set."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type != "cpu":
        return device.type
    # Cloud providers report one model name for many CPU generations. The instruction set distinguishes them.
    cpu_name = torch.cpu.get_capabilities().get("cpu_name") or platform.processor() or platform.machine()
    return f"{cpu_name} ({torch.backends.cpu.get_cpu_capability()})"


def _detect_commit() -> str | None:
    """Return zhner's commit, from its checkout or from the git URL that it was installed from."""
    repository_root = Path(__file__).parents[2]
    if not (repository_root / ".git").exists():
        origin = json.loads(metadata.distribution("zhner").read_text("direct_url.json") or "{}")
        return origin.get("vcs_info", {}).get("commit_id")
    command = ["git", "-C", str(repository_root), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
