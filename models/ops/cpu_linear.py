"""A linear layer as CPU kernels, for inputs whose row count changes with every batch.

N is rows, I is the input width and O is the output width. oneDNN compiles and caches a bf16 kernel for every distinct
shape, and autocast copies each weight and gradient for it. These kernels round the weights while packing them, and
accumulate the gradients in float32.
"""

from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..cpu.compiler import kernel
from ..cpu.gemm import Workspace, allocate_workspace, build_affine_tasks, compute_affine, sum_outer_products
from ..cpu.packing import Matrix, fill_zeros, pack_matrix, view_as_array
from ..cpu.simd import FLOAT_LANES, load, store
from ..cpu.threads import parallel_map, split_evenly
from .weight_cache import is_bf16_enabled, pad_to_vector_width

# Input rows per GEMM of the weight gradient.
_MAX_GRADIENT_DEPTH = 1536


class LinearWeights(NamedTuple):
    """`weight` (O, I) and `bias` (O,), zero-padded to multiples of FLOAT_LANES, and the `panels` of `weight.T`."""

    weight: Tensor
    bias: Tensor
    panels: np.ndarray


class _WeightBlock(NamedTuple):
    start_row: int
    stop_row: int
    start_column: int
    stop_column: int


def prepare_linear_weights(weight: Tensor, bias: Tensor, use_bf16: bool) -> LinearWeights:
    """Return `weight` (O, I) and `bias` (O,) padded and packed for `compute_linear`. Gradients reach the originals."""
    weight = pad_to_vector_width(pad_to_vector_width(weight, -1), -2).contiguous()
    panels = pack_matrix(view_as_array(weight), use_bf16, transposed=True)
    return LinearWeights(weight, pad_to_vector_width(bias, -1), panels)


def compute_linear(features: Tensor, weights: LinearWeights, round_output: bool) -> Tensor:
    """Return `features @ weight.T + bias` for `features` (N, I), with O still padded to a multiple of FLOAT_LANES.

    The result is bfloat16 if `round_output` is set and autocast is enabled, and float32 otherwise.
    """
    use_bf16 = is_bf16_enabled()
    inputs = features if use_bf16 and features.dtype == torch.bfloat16 else features.float()
    dtype = torch.bfloat16 if round_output and use_bf16 else torch.float32
    inputs = pad_to_vector_width(inputs, -1).contiguous()
    return cast(Tensor, _LinearFunction.apply(inputs, weights.weight, weights.bias, weights.panels, dtype))


class _LinearFunction(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor, panels: np.ndarray, dtype: torch.dtype
    ) -> Tensor:
        out = inputs.new_empty(len(inputs), len(bias), dtype=dtype)
        compute_affine(view_as_array(inputs), panels, view_as_array(bias)[None], view_as_array(out))
        ctx.save_for_backward(inputs, weight)
        ctx.use_bf16 = is_bf16_enabled()
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:  # pyright: ignore[reportIncompatibleMethodOverride]
        inputs, weight = map(view_as_array, ctx.saved_tensors)
        d_out = view_as_array(upstream.contiguous())
        gradients = *map(torch.empty_like, ctx.saved_tensors), torch.empty(len(weight), dtype=torch.float32)
        d_inputs, d_weight, d_bias = map(view_as_array, gradients)
        zero_bias = np.zeros((1, inputs.shape[1]), np.float32)
        input_gradient_tasks = build_affine_tasks(d_out, pack_matrix(weight, ctx.use_bf16), zero_bias, d_inputs)
        blocks = _partition_weight(weight, len(input_gradient_tasks))

        def run_task(task_index: int) -> None:
            input_gradient_tasks[task_index]()
            if task_index < len(blocks):
                block, depth = blocks[task_index], min(len(inputs), _MAX_GRADIENT_DEPTH)
                workspace = allocate_workspace(depth, block.stop_column - block.start_column, ctx.use_bf16)
                _compute_weight_gradient(d_out, inputs, block, workspace, d_weight, d_bias[None])

        parallel_map(run_task, len(input_gradient_tasks))
        return *gradients, None, None


def _partition_weight(weight: Matrix, max_block_count: int) -> list[_WeightBlock]:
    """Split `weight` along its longer dimension, since every task packs the entire operand of the other dimension."""
    row_count, column_count = weight.shape
    vector_count = max(row_count, column_count) // FLOAT_LANES
    partitions = split_evenly(vector_count, min(vector_count, max_block_count))
    bounds = [(partition.start * FLOAT_LANES, partition.stop * FLOAT_LANES) for partition in partitions]
    if column_count > row_count:
        return [_WeightBlock(0, row_count, start, stop) for start, stop in bounds]
    return [_WeightBlock(start, stop, 0, column_count) for start, stop in bounds]


@kernel
def _compute_weight_gradient(
    d_out: Matrix, inputs: Matrix, block: _WeightBlock, workspace: Workspace, d_weight: Matrix, d_bias: Matrix
) -> None:
    """Compute one `block` of `d_weight` (O, I) = `d_out.T` (O, N) @ `inputs` (N, I).

    A block that starts at column 0 also computes `d_bias` (1, O), the column sums of `d_out`, for its rows.
    """
    start_row, stop_row, start_column, stop_column = block
    for start in range(0, len(inputs), _MAX_GRADIENT_DEPTH):
        stop = start + _MAX_GRADIENT_DEPTH
        left, right = d_out[start:stop, start_row:stop_row], inputs[start:stop, start_column:stop_column]
        sum_outer_products(d_weight[start_row:stop_row, start_column:stop_column], left, right, start > 0, workspace)
    if start_column == 0:
        fill_zeros(d_bias[:, start_row:stop_row])
        for row in range(len(d_out)):
            for j in range(start_row, stop_row, FLOAT_LANES):
                store(d_bias, 0, j, load(d_bias, 0, j) + load(d_out, row, j))
