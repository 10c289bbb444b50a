"""The scores of a band of spans over unpadded sentences, as CPU kernels.

N is characters and K is entity types. D is the size of a query or a key, and W the number of span widths, both padded
to multiples of FLOAT_LANES. For each row n, one small matrix product gives

    scores[n] (K, W) = queries[n] (K, D) @ keys[n : n + W].T (D, W) + bias (K, W)

It stops at the end of the row's sentence. The forward pass multiplies in bfloat16 if `queries` has that dtype.
"""

from typing import Any, cast

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..batch import Layout
from ..cpu.compiler import kernel
from ..cpu.gemm import multiply_packed
from ..cpu.packing import Matrix, view_as_array
from ..cpu.simd import FLOAT_LANES, load, store
from ..cpu.threads import parallel_map, partition_by_size
from ..vocabulary import Ids
from .reference import MASKED_SCORE
from .weight_cache import pad_to_vector_width, strip_padding

# Below this, waking a thread costs more than it saves.
_MIN_ROWS_PER_TASK = 128


def compute_span_scores(queries: Tensor, keys: Tensor, bias: Tensor, layout: Layout) -> Tensor:
    """Return the scores (N, K, W) of `queries` (N, K, D), `keys` (N, D) and `bias` (K, W), for any D and W."""
    queries = queries if queries.dtype == torch.bfloat16 else queries.float()
    padded = (pad_to_vector_width(tensor, -1).contiguous() for tensor in (queries, keys.float(), bias))
    return strip_padding(cast(Tensor, _SpanScoreFunction.apply(*padded, layout)), bias.shape[1])


class _SpanScoreFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, bias: Tensor, layout: Layout) -> Tensor:
        scores = bias.new_empty(len(keys), *bias.shape)
        panels = _build_key_panels(keys.detach().to(queries.dtype))
        arrays = view_as_array(queries), panels, view_as_array(bias), view_as_array(scores)
        partitions = _partition_sentences(layout)
        parallel_map(lambda task_index: _run_forward(*partitions[task_index], *arrays), len(partitions))
        ctx.save_for_backward(queries, keys)
        ctx.layout = layout
        return scores

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:  # pyright: ignore[reportIncompatibleMethodOverride]
        queries, keys = ctx.saved_tensors
        partitions = _partition_sentences(ctx.layout)
        d_scores = view_as_array(upstream.contiguous())
        d_queries, d_keys = torch.empty_like(queries), torch.zeros_like(keys)
        d_biases = keys.new_zeros(len(partitions), *d_scores.shape[1:])

        def run_task(task_index: int) -> None:
            operands = d_scores, d_scores.swapaxes(1, 2), _view_as_panels(queries), _view_as_panels(keys)
            gradients = map(view_as_array, (d_queries, d_keys, d_biases[task_index]))
            _run_backward(*partitions[task_index], *operands, *gradients)

        parallel_map(run_task, len(partitions))
        return d_queries, d_keys, d_biases.sum(0), None


def _partition_sentences(layout: Layout) -> list[tuple[Ids, Ids]]:
    """Return the starts and lengths of each task's sentences."""
    partitions = partition_by_size(layout.host_lengths, _MIN_ROWS_PER_TASK)
    return [(layout.host_starts[partition], layout.host_lengths[partition]) for partition in partitions]


def _build_key_panels(keys: Tensor) -> np.ndarray:
    """Return overlapping views of the transposed `keys`: entry n is the panel of `keys[n : n + FLOAT_LANES].T`."""
    is_bf16 = keys.dtype == torch.bfloat16
    words = keys.view(torch.float32) if is_bf16 else keys
    # An odd number of cache lines in a row prevents cache conflicts between the rows of a panel.
    transposed = words.new_zeros(words.shape[1], 16 * ((len(words) + FLOAT_LANES) // 16 + 1 | 1))
    transposed[:, : len(words)] = words.T
    array = transposed.numpy().view(np.uint32 if is_bf16 else np.float32)
    return sliding_window_view(array, FLOAT_LANES, axis=1).swapaxes(0, 1)


def _view_as_panels(matrices: Tensor) -> np.ndarray:
    """View `matrices` (..., rows, D) as panels (..., D / FLOAT_LANES, rows, FLOAT_LANES), without packing them."""
    return view_as_array(matrices.unflatten(-1, (-1, FLOAT_LANES))).swapaxes(-2, -3)


@kernel
def _run_forward(
    starts: Ids, lengths: Ids, queries: np.ndarray, key_panels: np.ndarray, bias: Matrix, scores: np.ndarray
) -> None:
    """Fill the rows of `scores` (N, K, W) that belong to the sentences at `starts` with `lengths`."""
    type_count, band_width = bias.shape
    for sentence in range(len(starts)):
        stop = starts[sentence] + lengths[sentence]
        for row in range(starts[sentence], stop):
            out, width_count = scores[row], min(band_width, stop - row)
            multiply_packed(out, queries[row], key_panels[row : row + width_count : FLOAT_LANES])
            for k in range(type_count):
                for j in range(0, width_count, FLOAT_LANES):
                    store(out, k, j, load(out, k, j) + load(bias, k, j))
                out[k, width_count:] = MASKED_SCORE


@kernel
def _run_backward(
    starts: Ids,
    lengths: Ids,
    d_scores: np.ndarray,
    transposed_d_scores: np.ndarray,
    query_panels: np.ndarray,
    key_panels: np.ndarray,
    d_queries: np.ndarray,
    d_keys: Matrix,
    d_bias: Matrix,
) -> None:
    """For the sentences at `starts` with `lengths`, fill `d_queries` (N, K, D), and add to `d_keys` and `d_bias`."""
    type_count, band_width = d_bias.shape
    for sentence in range(len(starts)):
        stop = starts[sentence] + lengths[sentence]
        for row in range(starts[sentence], stop):
            width_count = min(band_width, stop - row)
            key_rows = slice(row, row + width_count)
            multiply_packed(d_queries[row], d_scores[row, :, :width_count], key_panels[:, key_rows])
            multiply_packed(d_keys[key_rows], transposed_d_scores[row, :width_count], query_panels[row], True)
            for k in range(type_count):
                d_bias_row, d_score_row = d_bias[k], d_scores[row, k]
                for j in range(width_count):
                    d_bias_row[j] += d_score_row[j]
