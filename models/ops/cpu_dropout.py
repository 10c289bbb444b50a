"""Dropout as a CPU kernel. Sampling a Bernoulli variable per element, as torch does, costs about as much as a layer."""

from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from ..cpu.compiler import kernel
from ..cpu.masks import U32, DropoutMask, get_dropout_factor
from ..cpu.packing import view_as_array
from ..cpu.threads import choose_task_count, parallel_map, split_evenly

# Below this, waking a thread costs more than it saves.
_MIN_ELEMENTS_PER_TASK = 2**18


def apply_dropout(values: Tensor, rate: float) -> Tensor:
    """Return float32 or bfloat16 `values`, each zeroed with probability `rate` and otherwise divided by 1 - rate."""
    return cast(Tensor, _DropoutFunction.apply(values, DropoutMask.sample(rate)))


class _DropoutFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, mask: DropoutMask) -> Tensor:
        ctx.mask = mask
        out = values.new_empty(values.shape)
        source, target = view_as_array(values.contiguous()).reshape(-1), view_as_array(out).reshape(-1)
        partitions = split_evenly(len(source), choose_task_count(len(source), _MIN_ELEMENTS_PER_TASK))
        apply_mask = _apply_mask_fp32 if values.dtype == torch.float32 else _apply_mask_bf16

        def run_task(task_index: int) -> None:
            partition = partitions[task_index]
            apply_mask(source[partition], partition.start, mask, target[partition])

        parallel_map(run_task, len(partitions))
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:  # pyright: ignore[reportIncompatibleMethodOverride]
        return _DropoutFunction.apply(d_out, ctx.mask), None


@kernel
def _apply_mask_fp32(source: np.ndarray, start_index: int, mask: DropoutMask, target: np.ndarray) -> None:
    """Compute `target[i] = source[i] * mask[start_index + i]` for one-dimensional arrays."""
    counter = U32(mask.offset + start_index)
    for i in range(len(source)):
        target[i] = source[i] * get_dropout_factor(mask, counter)
        counter = U32(counter + U32(1))


@kernel
def _apply_mask_bf16(source: np.ndarray, start_index: int, mask: DropoutMask, target: np.ndarray) -> None:
    """`_apply_mask_fp32` for bfloat16, which is the upper 16 bits of a float32."""
    counter = U32(mask.offset + start_index)
    for i in range(len(source)):
        value = U32(source[i] << 16).view(np.float32) * get_dropout_factor(mask, counter)
        target[i] = U32(np.float32(value).view(U32) + 0x8000) >> 16
        counter = U32(counter + U32(1))
