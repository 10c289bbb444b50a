"""Select a device and a floating-point precision, and transfer arrays to the device."""

from contextlib import AbstractContextManager
from functools import cache

import numpy as np
import torch
from torch import Tensor

from ..corpora.errors import InputError, build_unknown_name_error

CPU = torch.device("cpu")
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@cache
def has_bf16(device: torch.device) -> bool:
    """Return whether `device` has bf16 instructions. torch's `is_bf16_supported` also accepts slow emulation."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    capabilities = torch.cpu.get_capabilities()
    if device.type != "cpu" or not (capabilities.get("avx512_bf16") or capabilities.get("amx_tile")):
        return False
    # ONEDNN_MAX_CPU_ISA can disable the instructions, and only this private operator reports that.
    is_enabled = getattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", torch.backends.mkldnn.is_available)
    return bool(is_enabled())


def resolve_device(name: str | torch.device) -> torch.device:
    """Return the device `name` after checking that it works. `auto` is a GPU if there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (AssertionError, ImportError, RuntimeError) as error:
        raise InputError(f"cannot use the device {str(name)!r}: {str(error).splitlines()[0][:200]}") from error
    return device


def select_precision(requested: str, device: torch.device) -> str:
    """Return `fp32`, `bf16` or `fp16`, for a `requested` precision that is one of those or `auto`."""
    if requested == "auto":
        if has_bf16(device):
            return "bf16"
        has_tensor_cores = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (7, 0)
        return "fp16" if has_tensor_cores else "fp32"
    if requested not in DTYPES:
        raise build_unknown_name_error("precision", requested, ["auto", *DTYPES])
    if requested == "fp16" and device.type != "cuda":
        raise InputError("precision fp16 needs a GPU. On a CPU choose auto, fp32 or bf16.")
    return requested


def autocast(precision: str, device: torch.device) -> AbstractContextManager[object]:
    """Return `torch.autocast` for `precision`. With `fp32` it disables an enclosing autocast."""
    if precision == "fp32":
        return torch.autocast(device.type, enabled=False)
    return torch.autocast(device.type, DTYPES[precision])


def upload(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Copy `array` to `device`. A GPU gets it from pinned memory, since a copy from pageable memory synchronizes."""
    tensor = array if isinstance(array, Tensor) else torch.from_numpy(array)
    if tensor.is_cpu and device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
