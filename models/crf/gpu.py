"""Launch the CRF's Triton kernels. The loss transfers nothing between host and device, so it can be captured."""

from typing import Any, cast

import torch
from torch import Tensor

from . import gpu_kernels
from .types import Floats, Ints, KernelInputs, LossAndGradients


def compute_loss_and_gradients(inputs: KernelInputs, tags: Tensor, with_gradients: bool) -> LossAndGradients:
    emissions, sentence_count = inputs.emissions, inputs.layout.sentence_count
    tag_count = emissions.shape[1]
    result = LossAndGradients(
        losses=emissions.new_empty(sentence_count, dtype=torch.float64),
        emissions=torch.zeros_like(emissions),
        potentials=emissions.new_empty(sentence_count, tag_count + 2, tag_count),
    )
    alphas = torch.empty_like(emissions)
    arguments = *_build_arguments(inputs), tags, int(with_gradients), alphas, *result
    _launch_kernel(gpu_kernels.compute_loss_and_gradients, sentence_count, *arguments)
    return result


def decode_viterbi(inputs: KernelInputs) -> tuple[Ints, Floats]:
    emissions, sentence_count = inputs.emissions, inputs.layout.sentence_count
    tags = emissions.new_zeros(len(emissions), dtype=torch.int64)
    backpointers = torch.empty_like(emissions, dtype=torch.int32)
    path_scores = emissions.new_empty(sentence_count, dtype=torch.float64)
    _launch_kernel(
        gpu_kernels.decode_viterbi, sentence_count, *_build_arguments(inputs), tags, backpointers, path_scores
    )
    return tags.numpy(force=True), path_scores.numpy(force=True)


def build_settings(tag_count: int) -> tuple[dict[str, int], dict[str, int]]:
    """Return a kernel's constants and Triton's options. Each thread holds at most 32 transition scores."""
    block_size = max(8, 1 << (tag_count - 1).bit_length())
    warp_count = 16 if block_size > 64 else max(1, block_size // 8)
    return {"TAGS": tag_count, "BLOCK": block_size}, {"num_warps": warp_count, "enable_fp_fusion": True}


def _build_arguments(inputs: KernelInputs) -> tuple[Tensor, *tuple[Tensor | int, ...]]:
    """Return the leading arguments, which both kernels share."""
    emissions, layout, potentials, constraints, _ = inputs
    if constraints is None:
        constraints = emissions.new_zeros(emissions.shape[1] + 2, emissions.shape[1], dtype=torch.float64)
    scores = (tensor.detach().to(emissions).contiguous() for tensor in potentials)
    return emissions, *scores, constraints, torch.stack([layout.starts, layout.lengths]), layout.row_stride


def _launch_kernel(kernel: object, sentence_count: int, emissions: Tensor, *arguments: Tensor | int) -> None:
    constants, options = build_settings(emissions.shape[1])
    # Triton launches on the current device, not on the one that holds the tensors.
    with torch.cuda.device_of(emissions):
        cast(Any, kernel)[sentence_count,](emissions, *arguments, **constants, **options)
