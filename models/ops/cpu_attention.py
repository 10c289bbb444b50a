"""Scaled dot-product attention over unpadded sentences, as CPU kernels.

N is characters and H is heads. D is the width of a head's queries and keys and V that of its values, both padded to
multiples of FLOAT_LANES. V equals D except in folded attention. A row of `projected` holds the queries (H, D), the keys
(H, D) and the values (H, V). For each sentence, head and block of queries,

    out = dropout(softmax(queries @ keys.T * scale)) @ values

The attention weights are not stored: the backward pass recomputes them, with the same dropout mask. The GEMMs use
bfloat16 if `projected` does. The softmax is always float32.
"""

from math import inf
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..batch import Layout
from ..cpu.activations import exp32
from ..cpu.compiler import kernel, subroutine
from ..cpu.gemm import Workspace, allocate_workspace, multiply_packed, sum_outer_products
from ..cpu.masks import U32, DropoutMask, get_dropout_factor
from ..cpu.packing import (
    Matrix,
    allocate_panels,
    allocate_scratch,
    copy_matrix,
    fill_panels,
    fill_transposed_panels,
    view_as_array,
)
from ..cpu.simd import FLOAT_LANES, allocate_aligned, load, maximum, reduce_max, reduce_sum, round_up, store
from ..cpu.threads import parallel_map, partition_by_size
from ..vocabulary import Ids
from .weight_cache import pad_to_vector_width, strip_padding

_QUERY_BLOCK_ROWS = 60
# Query-key pairs. Below this, waking a thread costs more than it saves.
_MIN_PAIRS_PER_TASK = 2000


class _Scratch(NamedTuple):
    """One task's scratch buffers. T is its padded maximum sentence length, and Q is `_QUERY_BLOCK_ROWS`."""

    transposed_key_panels: np.ndarray
    transposed_value_panels: np.ndarray
    # The values in the forward pass, and the keys in the backward pass.
    row_panels: np.ndarray
    # (Q, max(D, T)) in the GEMM dtype: a left operand, or rows that are being transposed.
    operand: Matrix
    # (3, Q, T): the attention weights, the weights after dropout, and the gradient of the latter.
    weight_blocks: np.ndarray
    # (1, T): 0 inside the sentence and -inf beyond its end.
    padding_bias: Matrix
    # (2, T, D): float32 accumulators for the gradients of the keys and the values.
    gradient_sums: np.ndarray
    workspace: Workspace


def compute_attention(projected: Tensor, layout: Layout, dropout_rate: float) -> Tensor:
    """Return the output (N, H, D) for the queries, keys and values `projected` (N, 3, H, D), for any D.

    Dropout applies to the attention weights.
    """
    head_size = projected.shape[3]
    projected = projected if projected.dtype == torch.bfloat16 else projected.float()
    padded = pad_to_vector_width(projected, -1).contiguous()
    out = _AttentionFunction.apply(padded, layout, head_size**-0.5, DropoutMask.sample(dropout_rate))
    return strip_padding(cast(Tensor, out), head_size)


def compute_folded_attention(projected: Tensor, layout: Layout, head_count: int, head_size: int) -> Tensor:
    """Return the output (N, H, V), without a gradient, for `projected` (N, H * (2D + V)).

    `head_size` is D before padding.
    """
    value_size = projected.shape[1] // head_count - 2 * round_up(head_size, FLOAT_LANES)
    out = projected.new_empty(len(projected), head_count, value_size)
    _launch_kernel(projected, out, None, layout, head_size**-0.5, DropoutMask.sample(0))
    return out


class _AttentionFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, projected: Tensor, layout: Layout, scale: float, mask: DropoutMask) -> Tensor:
        out = projected.new_empty(len(projected), *projected.shape[2:])
        _launch_kernel(projected, out, None, layout, scale, mask)
        ctx.save_for_backward(projected)
        ctx.layout, ctx.scale, ctx.mask = layout, scale, mask
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:  # pyright: ignore[reportIncompatibleMethodOverride]
        (projected,) = ctx.saved_tensors
        d_projected = torch.empty_like(projected)
        _launch_kernel(projected, d_out.contiguous(), d_projected, ctx.layout, ctx.scale, ctx.mask)
        return d_projected, None, None, None


def _launch_kernel(
    projected: Tensor, out: Tensor, d_projected: Tensor | None, layout: Layout, scale: float, mask: DropoutMask
) -> None:
    """Run the forward pass into `out`, or with `d_projected` the backward pass, in which `out` is the gradient."""
    projected_rows, out_rows = view_as_array(projected.flatten(1)), view_as_array(out.flatten(1))
    d_projected_rows = projected_rows[:0] if d_projected is None else view_as_array(d_projected.flatten(1))
    _, head_count, value_size = out.shape
    head_size = (projected_rows.shape[1] // head_count - value_size) // 2
    use_bf16 = projected.dtype == torch.bfloat16
    partitions = partition_by_size(layout.host_lengths**2, _MIN_PAIRS_PER_TASK)

    def run_task(task_index: int) -> None:
        starts, lengths = layout.host_starts[partitions[task_index]], layout.host_lengths[partitions[task_index]]
        scratch = _allocate_task_scratch(int(lengths.max()), head_size, value_size, use_bf16)
        _run_pass(starts, lengths, layout.max_length, scale, mask, scratch, projected_rows, out_rows, d_projected_rows)

    parallel_map(run_task, len(partitions))


def _allocate_task_scratch(max_length: int, head_size: int, value_size: int, use_bf16: bool) -> _Scratch:
    padded_length = round_up(max_length, FLOAT_LANES)
    return _Scratch(
        transposed_key_panels=allocate_panels(head_size, padded_length, use_bf16),
        transposed_value_panels=allocate_panels(head_size, padded_length, use_bf16),
        row_panels=allocate_panels(padded_length, value_size, use_bf16),
        operand=allocate_scratch(_QUERY_BLOCK_ROWS, max(head_size, padded_length), use_bf16),
        weight_blocks=allocate_aligned((3, _QUERY_BLOCK_ROWS, padded_length)),
        padding_bias=allocate_aligned((1, padded_length)),
        gradient_sums=allocate_aligned((2, padded_length, head_size)),
        workspace=allocate_workspace(_QUERY_BLOCK_ROWS, head_size, use_bf16),
    )


@subroutine
def _apply_softmax(scores: Matrix, padding_bias: Matrix, scale: float) -> None:
    """Replace each row of `scores` (Q, T) with `softmax((row + padding_bias[0]) * scale)`."""
    for t in range(len(scores)):
        lane_max = load(scores, t, 0) + load(padding_bias, 0, 0)
        for j in range(FLOAT_LANES, scores.shape[1], FLOAT_LANES):
            lane_max = maximum(load(scores, t, j) + load(padding_bias, 0, j), lane_max)
        row_max = reduce_max(lane_max)
        for j in range(0, scores.shape[1], FLOAT_LANES):
            store(scores, t, j, (load(scores, t, j) + load(padding_bias, 0, j) - row_max) * scale)
    # Separate loops let the long dependency chains of different rows overlap.
    for t in range(len(scores)):
        for j in range(0, scores.shape[1], FLOAT_LANES):
            store(scores, t, j, exp32(load(scores, t, j)))
    for t in range(len(scores)):
        lane_sums = load(scores, t, 0)
        for j in range(FLOAT_LANES, scores.shape[1], FLOAT_LANES):
            lane_sums += load(scores, t, j)
        inverse_sum = np.float32(1) / reduce_sum(lane_sums)
        for j in range(0, scores.shape[1], FLOAT_LANES):
            store(scores, t, j, load(scores, t, j) * inverse_sum)


@subroutine
def _backpropagate_softmax(weights: Matrix, masked: Matrix, d_masked: Matrix, scale: float, d_scores: Matrix) -> None:
    """Compute `d_scores` from `d_masked`, where `masked` is the softmax `weights` after dropout. All are (Q, T)."""
    for t in range(len(weights)):
        lane_sums = load(d_masked, t, 0) * load(masked, t, 0)
        for j in range(FLOAT_LANES, weights.shape[1], FLOAT_LANES):
            lane_sums += load(d_masked, t, j) * load(masked, t, j)
        mean = reduce_sum(lane_sums)
        for j in range(0, weights.shape[1], FLOAT_LANES):
            store(d_scores, t, j, (load(d_masked, t, j) * load(masked, t, j) - load(weights, t, j) * mean) * scale)


@kernel
def _run_pass(
    starts: Ids,
    lengths: Ids,
    max_length: int,
    scale: float,
    mask: DropoutMask,
    scratch: _Scratch,
    projected: Matrix,
    out: Matrix,
    d_projected: Matrix,
) -> None:
    """Compute attention for the sentences at `starts` with `lengths`, from `projected` (N, H * (2D + V)).

    If `d_projected` is empty, this is the forward pass, which fills `out` (N, H * V). Otherwise it is the backward
    pass, which reads `out` as the output gradient and fills `d_projected`. The mask is indexed as (N, H, max_length).
    """
    operand, weight_blocks, workspace = scratch.operand, scratch.weight_blocks, scratch.workspace
    row_panels, padding_bias, gradient_sums = scratch.row_panels, scratch.padding_bias, scratch.gradient_sums
    head_size, value_size = gradient_sums.shape[2], len(row_panels) * FLOAT_LANES
    head_count = out.shape[1] // value_size
    is_backward, has_dropout = len(d_projected) > 0, mask.threshold != 0
    for sentence in range(len(starts)):
        start, length = starts[sentence], lengths[sentence]
        stop, panel_count = start + length, -(-length // FLOAT_LANES)
        padded_length, even_length = panel_count * FLOAT_LANES, length + length % 2
        transposed_keys = scratch.transposed_key_panels[:panel_count]
        transposed_values = scratch.transposed_value_panels[:panel_count]
        for j in range(padded_length):
            padding_bias[0, j] = 0 if j < length else -inf
        for head in range(head_count):
            query_column, key_column, out_column = head * head_size, (head_count + head) * head_size, head * value_size
            value_column = 2 * head_count * head_size + out_column
            keys = projected[start:stop, key_column : key_column + head_size]
            values = projected[start:stop, value_column : value_column + value_size]
            fill_transposed_panels(keys, operand, transposed_keys)
            fill_panels(keys if is_backward else values, row_panels)
            if is_backward:
                fill_transposed_panels(values, operand, transposed_values)
            for block_start in range(start, stop, _QUERY_BLOCK_ROWS):
                row_count = min(_QUERY_BLOCK_ROWS, stop - block_start)
                block_stop = block_start + row_count
                queries = projected[block_start:block_stop, query_column : query_column + head_size]
                out_block = out[block_start:block_stop, out_column : out_column + value_size]
                weights = weight_blocks[0, :row_count, :padded_length]
                masked = weight_blocks[1 if has_dropout else 0, :row_count, :padded_length]
                multiply_packed(weights, queries, transposed_keys)
                _apply_softmax(weights, padding_bias, scale)
                if has_dropout:
                    for t in range(row_count):
                        counter = U32(mask.offset + ((block_start + t) * head_count + head) * max_length)
                        weight_row, masked_row = weight_blocks[0, t], weight_blocks[1, t]
                        for j in range(padded_length):
                            masked_row[j] = weight_row[j] * get_dropout_factor(mask, counter)
                            counter = U32(counter + U32(1))
                if not is_backward:
                    copy_matrix(masked, operand)
                    multiply_packed(out_block, operand[:row_count, :even_length], row_panels)
                    continue
                accumulate = block_start > start
                sum_outer_products(gradient_sums[1, :length, 0:], masked, out_block, accumulate, workspace)
                d_masked = weight_blocks[2, :row_count, :padded_length]
                multiply_packed(d_masked, out_block, transposed_values)
                _backpropagate_softmax(weights, masked, d_masked, scale, operand)
                d_queries = d_projected[block_start:block_stop, query_column : query_column + head_size]
                multiply_packed(d_queries, operand[:row_count, :even_length], row_panels)
                d_scores = operand[:row_count, :padded_length]
                sum_outer_products(gradient_sums[0, :length, 0:], d_scores, queries, accumulate, workspace)
            if is_backward:
                copy_matrix(gradient_sums[0, :length], d_projected[start:stop, key_column:])
                copy_matrix(gradient_sums[1, :length], d_projected[start:stop, value_column:])
