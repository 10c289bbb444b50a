"""Activation checkpointing over a sequence of chunks, with the activations of only one chunk in memory at a time.

`torch.utils.checkpoint` does not suffice. Its reentrant form fails under DDP when chunks share parameters. Its other
form keeps every chunk's autograd nodes, which fragment the heap: 3.5 KB for each character of a BiLSTM.
"""

from collections.abc import Callable, Sequence
from typing import Any, cast

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

type Chunk = Callable[[], Sequence[Tensor]]


def concatenate_outputs(outputs: Sequence[Sequence[Tensor]]) -> tuple[Tensor, ...]:
    """Concatenate the first tensor of each of `outputs`, then the second, and so on."""
    return tuple(torch.cat(tensors) for tensors in zip(*outputs, strict=True))


def concatenate_with_recomputation(chunks: Sequence[Chunk], parameters: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """Return `concatenate_outputs` of `chunks`, differentiable in `parameters`, which all require gradients.

    The backward pass calls each chunk again, with the same random state and autocast settings.
    """
    return cast(tuple[Tensor, ...], _RecomputedConcatenation.apply(chunks, *parameters))


class _RecomputedConcatenation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, chunks: Sequence[Chunk], *parameters: Tensor) -> tuple[Tensor, ...]:
        device = parameters[0].device
        ctx.chunks, ctx.parameters = chunks, parameters
        ctx.autocast = device.type, torch.get_autocast_dtype(device.type), torch.is_autocast_enabled(device.type)
        ctx.cpu_rng_state = torch.get_rng_state()
        ctx.gpu_rng_states = {device: torch.cuda.get_rng_state(device)} if device.type == "cuda" else {}
        outputs = [compute_chunk() for compute_chunk in chunks]
        ctx.row_counts = [len(output[0]) for output in outputs]
        return concatenate_outputs(outputs)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:  # pyright: ignore[reportIncompatibleMethodOverride]
        grad_chunks = [gradient.split(ctx.row_counts) for gradient in grad_outputs]
        totals: list[Tensor | None] = [None] * len(ctx.parameters)
        with torch.random.fork_rng(devices=list(ctx.gpu_rng_states)):
            torch.set_rng_state(ctx.cpu_rng_state)
            for device, state in ctx.gpu_rng_states.items():
                torch.cuda.set_rng_state(state, device)
            for compute_chunk, *grad_chunk in zip(ctx.chunks, *grad_chunks, strict=True):
                with torch.enable_grad(), torch.autocast(*ctx.autocast):
                    output = compute_chunk()
                gradients = torch.autograd.grad(output, ctx.parameters, grad_chunk, allow_unused=True)
                for index, gradient in enumerate(gradients):
                    if gradient is not None:
                        total = totals[index]
                        totals[index] = gradient.clone() if total is None else total.add_(gradient)
        return None, *totals
