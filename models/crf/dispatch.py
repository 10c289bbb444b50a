"""Select the CRF kernels for a tensor: Triton's on a GPU, after a check there against the CPU's."""

import warnings
from functools import cache
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

from ..batch import Layout
from . import cpu
from .types import KernelInputs, Kernels, Potentials

# With more tags, the transition matrix does not fit in the registers of a Triton program.
MAX_GPU_TAGS = 128


def select_kernels(emissions: Tensor) -> Kernels:
    return get_validated_kernels(emissions.device, emissions.dtype, emissions.shape[-1]) if emissions.is_cuda else cpu


@cache
def get_validated_kernels(device: torch.device, dtype: torch.dtype, tag_count: int) -> Kernels:
    """Return the Triton kernels if they pass the check, else the CPU's. Triton compiles once for each argument set."""
    if tag_count > MAX_GPU_TAGS or not find_spec("triton"):
        return cpu
    try:
        from . import gpu

        _compare_with_cpu(gpu, device, dtype, tag_count)
    except torch.OutOfMemoryError:
        raise
    # Compilation raises many exception types: for no C compiler, an unsupported GPU or an old driver.
    except Exception as error:
        warnings.warn(f"the CRF's Triton kernels fail on {device}, so the CPU's are used: {error}", stacklevel=2)
        return cpu
    return gpu


def _compare_with_cpu(candidate: Kernels, device: torch.device, dtype: torch.dtype, tag_count: int) -> None:
    """Compare on one small batch with unequal lengths, forbidden transitions and a sentence of extreme scores."""
    generator = np.random.default_rng(0)
    layout = Layout.from_lengths(np.array([5, 1, 3]), device)
    scales = np.repeat([1, 1, 100], layout.host_lengths)[:, None]
    emissions = torch.from_numpy(scales * generator.normal(size=(layout.row_count, tag_count))).to(device, dtype)
    table = torch.from_numpy(generator.normal(size=(tag_count + 2, tag_count))).to(device, dtype)
    constraints = np.where(generator.random(table.shape) < 0.3, -np.inf, 0.0)
    constraints[:, 0] = constraints[-1] = 0
    potentials = Potentials(table[-2], table[:-2], table[-1])
    inputs = KernelInputs(emissions, layout, potentials, torch.from_numpy(constraints).to(device))
    # The best path under negated emissions is legal, and rarely the best under these.
    tags = torch.from_numpy(cpu.decode_viterbi(inputs._replace(emissions=-emissions))[0]).to(device)
    results = (kernels.compute_loss_and_gradients(inputs, tags, True) for kernels in (candidate, cpu))
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_allclose(actual.numpy(force=True), expected.numpy(), rtol=1e-4, atol=1e-4, equal_nan=False)
    for actual, expected in zip(candidate.decode_viterbi(inputs), cpu.decode_viterbi(inputs), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-9, equal_nan=False)
