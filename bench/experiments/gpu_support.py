"""Choose between the CPU and the GPUs, and explain an NVIDIA GPU that the installed torch cannot use."""

import os
import re
import subprocess
import warnings
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import torch

from ...corpora.errors import InputError, build_unknown_name_error

_DEVICE_NAMES = ("auto", "cpu", "cuda")
_PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA_VENDOR, _DISPLAY_CLASS_PREFIX = "0x10de", "0x03"
# The oldest driver for each major version of CUDA.
_MIN_DRIVER_VERSIONS = {11: 450, 12: 525, 13: 580}
_INSTALL_URL = "https://pytorch.org/get-started/locally/"
_QUERY_TIMEOUT_SECONDS = 30


class _Gpu(NamedTuple):
    """`driver_version` is None if no driver answers for the card."""

    name: str
    driver_version: str | None


def select_device(requested: str) -> torch.device:
    """Return the device for `--device`. Raises `InputError` rather than use the CPU beside an unusable GPU."""
    if requested not in _DEVICE_NAMES:
        raise build_unknown_name_error("device", requested, _DEVICE_NAMES)
    if is_cpu_requested(requested):
        return torch.device("cpu")
    with warnings.catch_warnings(record=True, action="always") as torch_warnings:
        is_available = torch.cuda.is_available()
    if is_available:
        return torch.device("cuda")
    if gpu := _find_nvidia_gpu():
        cause = _explain_unavailable_gpu(gpu, [str(warning.message) for warning in torch_warnings])
        raise _build_unusable_gpu_error(gpu.name, cause)
    if requested == "cuda":
        raise InputError("--device cuda needs an NVIDIA GPU, and this machine has none")
    return torch.device("cpu")


def is_cpu_requested(requested: str) -> bool:
    """Return whether the user chose the CPU: by `--device`, by the launcher's `--cpu`, or by hiding every GPU."""
    has_launcher_flag = os.environ.get("ACCELERATE_USE_CPU", "").lower() == "true"
    are_gpus_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return requested == "cpu" or (requested == "auto" and (has_launcher_flag or are_gpus_hidden))


def check_gpu_architectures(gpu_count: int) -> None:
    """Raise `InputError` unless torch has kernels for each of the first `gpu_count` GPUs."""
    # Machine code (sm) runs on later minor versions, and PTX (compute) on any later version.
    targets = [
        (kind, (int(major), int(minor)))
        for kind, major, minor in re.findall(r"\b(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    ]
    for index in range(gpu_count if targets else 0):  # A ROCm build has none.
        with warnings.catch_warnings(action="ignore"):
            capability = torch.cuda.get_device_capability(index)
        if not any(
            target <= capability and (kind == "compute" or target[0] == capability[0]) for kind, target in targets
        ):
            supported = ", ".join(f"{major}.{minor}" for major, minor in sorted({target for _, target in targets}))
            cause = (
                f"it has compute capability {capability[0]}.{capability[1]}, and this build has kernels for "
                f"{supported}. Install a build of torch for "
                f"{'an older' if capability < max(target for _, target in targets) else 'a newer'} CUDA version, "
                f"from {_INSTALL_URL}"
            )
            raise _build_unusable_gpu_error(torch.cuda.get_device_name(index), cause)


def _build_unusable_gpu_error(gpu_name: str, cause: str) -> InputError:
    return InputError(
        f"torch {torch.__version__} cannot use this machine's {gpu_name}: {cause}\n"
        "To train on the CPU instead, pass --device cpu."
    )


def _explain_unavailable_gpu(gpu: _Gpu, torch_warnings: list[str]) -> str:
    cuda_version = torch.version.cuda
    if not cuda_version:
        return f"this build has no CUDA support. Install one that has, from {_INSTALL_URL}"
    min_driver_version = _MIN_DRIVER_VERSIONS.get(int(cuda_version.partition(".")[0]))
    driver = f"NVIDIA driver {min_driver_version} or later" if min_driver_version else "a current NVIDIA driver"
    if not gpu.driver_version:
        return (
            f"nvidia-smi finds no working driver for it. Install {driver}. In a container or a scheduler's job, "
            "request the GPU, as with `docker run --gpus all`."
        )
    if min_driver_version and int(gpu.driver_version.partition(".")[0]) < min_driver_version:
        return (
            f"the driver is version {gpu.driver_version}, which is too old for CUDA {cuda_version}. Install {driver}, "
            f"or a build of torch for an older CUDA version, from {_INSTALL_URL}"
        )
    if visible_gpus := os.environ.get("CUDA_VISIBLE_DEVICES"):
        return f"CUDA finds no GPU with CUDA_VISIBLE_DEVICES={visible_gpus}. Correct that variable, or unset it."
    details = f" ({'; '.join(torch_warnings)})" if torch_warnings else ""
    return f"CUDA {cuda_version} does not start with driver {gpu.driver_version}{details}. Reinstall {driver}."


def _find_nvidia_gpu() -> _Gpu | None:
    """Return the first GPU that the driver lists or, on Linux, that is on the PCI bus."""
    command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    with suppress(OSError, subprocess.SubprocessError):
        process = subprocess.run(command, capture_output=True, text=True, check=True, timeout=_QUERY_TIMEOUT_SECONDS)
        if match := re.search(r"^(.+), (\d+\.[\d.]+)$", process.stdout, re.MULTILINE):
            return _Gpu(*match.groups())
    for directory in _PCI_DEVICES.glob("*"):
        with suppress(OSError):
            vendor, device_class = ((directory / name).read_text(encoding="ascii") for name in ("vendor", "class"))
            if vendor.strip() == _NVIDIA_VENDOR and device_class.startswith(_DISPLAY_CLASS_PREFIX):
                return _Gpu("NVIDIA GPU", None)
    return None
