"""All iterations of the IDCNN as one CPU kernel per pass, so that a thread's sentences stay in its cache.

N is characters, C is channels (padded to a multiple of FLOAT_LANES), L is the block's layers and K is the iterations.
For a partition of R rows, the forward pass stores

    states (K + 1, R, C)            states[k + 1] = states[k] + dropout(activations[k, L])
    activations (K, L + 1, R, C)    activations[k, 0] = layer_norm(states[k])
                                    activations[k, l + 1] = relu(convolution_l(activations[k, l]))

and its output is layer_norm(states[K]). Without a backward pass, one state is updated in place and two activation
buffers alternate.
"""

from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..batch import Layout
from ..cpu import winograd
from ..cpu.compiler import inline, kernel, subroutine
from ..cpu.masks import U32, DropoutMask, get_dropout_factor
from ..cpu.packing import Matrix, copy_matrix, fill_zeros, view_as_array
from ..cpu.simd import FLOAT_LANES, allocate_aligned, load, reduce_sum, store
from ..cpu.threads import parallel_map, partition_by_size
from ..cpu.winograd import convolve, convolve_backward
from ..vocabulary import Ids
from .weight_cache import get_prepared_weights, is_bf16_enabled, pad_to_vector_width, strip_padding

if TYPE_CHECKING:
    from ..encoders.idcnn import IDCNN

_MIN_CHARACTERS_PER_TASK = 96
# The rows of the layer norm's parameters (3, C). The channel mask is 1 for a real channel and 0 for padding.
_NORM_WEIGHT, _NORM_BIAS, _CHANNEL_MASK = range(3)


class _Block(NamedTuple):
    """The iterated block, except for its filters. `biases` is (L, C), and `channel_count` is C before padding."""

    iterations: int
    dilations: Ids
    biases: Matrix
    norm: Matrix
    channel_count: int
    epsilon: float


class _PreparedWeights(NamedTuple):
    """What the forward kernel reads, and the padded tensors through which gradients reach the parameters."""

    block: _Block
    panels: np.ndarray
    filters: Tensor
    biases: Tensor
    norm: Tensor


class _Partition(NamedTuple):
    """One task's consecutive sentences, which begin at `start_row`, and their intermediate results."""

    lengths: Ids
    start_row: int
    states: np.ndarray
    activations: np.ndarray
    # Scratch buffers: one row (1, C) of the dropout mask, and those of the convolution.
    dropout_factors: Matrix
    scratch: winograd.Scratch


class _Gradients(NamedTuple):
    """One partition's terms of the gradients of the transformed filters (L, P, C, C), the biases and the layer norm."""

    transformed_filters: np.ndarray
    biases: Matrix
    norm: Matrix


def compute_idcnn(idcnn: "IDCNN", state: Tensor, layout: Layout) -> Tensor:
    """Return the layer-normalized final state (N, idcnn.width), from the float32 initial `state` of the same shape."""
    mask = DropoutMask.sample(idcnn.dropout.p if idcnn.training else 0)
    block, panels, filters, biases, norm = get_prepared_weights(idcnn, _prepare_weights)
    padded = pad_to_vector_width(state, -1).contiguous()
    out = _IDCNNFunction.apply(padded, filters, biases, norm, block, panels, layout, mask, torch.is_grad_enabled())
    return strip_padding(cast(Tensor, out), idcnn.width)


def _prepare_weights(idcnn: "IDCNN", use_bf16: bool) -> _PreparedWeights:
    filters, biases = idcnn.stack_parameters()
    filters, biases = pad_to_vector_width(pad_to_vector_width(filters, -1), -2), pad_to_vector_width(biases, -1)
    norm = pad_to_vector_width(torch.stack([idcnn.norm.weight, idcnn.norm.bias, torch.ones(idcnn.width)]), -1)
    dilations = np.array(idcnn.dilations, np.int64)
    block = _Block(idcnn.iterations, dilations, view_as_array(biases), view_as_array(norm), idcnn.width, idcnn.norm.eps)
    panels = winograd.pack_filters(view_as_array(filters), use_bf16, transposed=False)
    return _PreparedWeights(block, panels, filters, biases, norm)


def _build_partition(
    lengths: Ids, start_row: int, states: np.ndarray, activations: np.ndarray, use_bf16: bool
) -> _Partition:
    _, row_count, width = states.shape
    scratch = winograd.allocate_convolution_scratch(row_count, width, use_bf16)
    return _Partition(lengths, start_row, states, activations, allocate_aligned((1, width)), scratch)


class _IDCNNFunction(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        state: Tensor,
        filters: Tensor,
        biases: Tensor,
        norm: Tensor,
        block: _Block,
        panels: np.ndarray,
        layout: Layout,
        mask: DropoutMask,
        needs_gradients: bool,
    ) -> Tensor:
        use_bf16, out = is_bf16_enabled(), torch.empty_like(state)
        inputs, outputs = view_as_array(state), view_as_array(out)
        state_count = block.iterations + 1 if needs_gradients else 1
        activation_counts = (block.iterations, len(panels) + 1) if needs_gradients else (1, 2)
        partitions, intermediates = [], []
        for sentences in partition_by_size(layout.host_lengths, _MIN_CHARACTERS_PER_TASK):
            lengths, start_row = layout.host_lengths[sentences], int(layout.host_starts[sentences.start])
            shape = int(lengths.sum()), inputs.shape[1]
            activations = allocate_aligned((*activation_counts, *shape), np.uint16 if use_bf16 else np.float32)
            states = allocate_aligned((state_count, *shape))
            partitions.append(_build_partition(lengths, start_row, states, activations, use_bf16))
            intermediates += torch.from_numpy(states), torch.from_numpy(activations)

        def run_task(task_index: int) -> None:
            _run_forward_pass(block, panels, mask, partitions[task_index], inputs, outputs)

        parallel_map(run_task, len(partitions))
        # Autograd frees saved tensors after the backward pass, and attributes of `ctx` only with the graph.
        ctx.save_for_backward(filters, biases, norm, *intermediates)
        ctx.block, ctx.mask, ctx.use_bf16 = block, mask, use_bf16
        ctx.sentence_ranges = [(partition.lengths, partition.start_row) for partition in partitions]
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:  # pyright: ignore[reportIncompatibleMethodOverride]
        block, mask, use_bf16, width = ctx.block, ctx.mask, ctx.use_bf16, upstream.shape[1]
        filters, biases, norm, *intermediates = map(view_as_array, ctx.saved_tensors)
        panels = winograd.pack_filters(filters, use_bf16, transposed=True)
        d_out, d_state = view_as_array(upstream.contiguous()), allocate_aligned(upstream.shape)
        gradient_shapes = (*panels.shape[:2], width, width), biases.shape, norm.shape
        # Allocated before the tasks start, so that they do not contend for the GIL.
        task_buffers, partial_gradients = [], []
        for (lengths, start_row), states, activations in zip(
            ctx.sentence_ranges, intermediates[::2], intermediates[1::2], strict=True
        ):
            partition = _build_partition(lengths, start_row, states, activations, use_bf16)
            backward_scratch = winograd.allocate_backward_scratch(width, use_bf16)
            task_buffers.append((partition, backward_scratch, allocate_aligned((2, *states.shape[1:]))))
            partial_gradients.append(_Gradients(*map(allocate_aligned, gradient_shapes)))

        def run_task(task_index: int) -> None:
            partition, scratch, d_activations = task_buffers[task_index]
            gradients = partial_gradients[task_index]
            _run_backward_pass(block, panels, mask, partition, scratch, d_activations, d_out, d_state, gradients)

        parallel_map(run_task, len(task_buffers))
        d_transformed, d_biases, d_norm = (reduce(np.add, terms) for terms in zip(*partial_gradients, strict=True))
        d_filters = winograd.compute_filter_gradients(d_transformed, use_bf16)
        return *map(torch.from_numpy, (d_state, d_filters, d_biases, d_norm)), None, None, None, None, None


@inline
def _compute_moments(state: Matrix, row: int, block: _Block) -> tuple[Any, Any]:
    """Return the mean and the inverse standard deviation of `state[row]`, whose padding channels are 0."""
    norm, channel_count = block.norm, np.float32(block.channel_count)
    lane_sums = load(state, row, 0)
    for j in range(FLOAT_LANES, state.shape[1], FLOAT_LANES):
        lane_sums += load(state, row, j)
    mean = reduce_sum(lane_sums) / channel_count
    squares = load(norm, _CHANNEL_MASK, 0) * 0.0
    for j in range(0, state.shape[1], FLOAT_LANES):
        centered = (load(state, row, j) - mean) * load(norm, _CHANNEL_MASK, j)
        squares += centered * centered
    return mean, np.float32(1) / np.sqrt(reduce_sum(squares) / channel_count + np.float32(block.epsilon))


@subroutine
def _apply_layer_norm(state: Matrix, block: _Block, out: Matrix) -> None:
    """Compute `out = layer_norm(state)`, both (R, C)."""
    norm = block.norm
    for row in range(len(state)):
        mean, inverse_std = _compute_moments(state, row, block)
        for j in range(0, state.shape[1], FLOAT_LANES):
            normalized = (load(state, row, j) - mean) * inverse_std
            store(out, row, j, normalized * load(norm, _NORM_WEIGHT, j) + load(norm, _NORM_BIAS, j))


@subroutine
def _backpropagate_layer_norm(d_out: Matrix, state: Matrix, block: _Block, d_state: Matrix, d_norm: Matrix) -> None:
    """The backward pass of `_apply_layer_norm`: add to `d_state` (R, C) and `d_norm` (3, C)."""
    norm, channel_count = block.norm, np.float32(block.channel_count)
    for row in range(len(state)):
        mean, inverse_std = _compute_moments(state, row, block)
        sums = weighted_sums = load(norm, _CHANNEL_MASK, 0) * 0.0
        for j in range(0, state.shape[1], FLOAT_LANES):
            upstream, normalized = load(d_out, row, j), (load(state, row, j) - mean) * inverse_std
            store(d_norm, _NORM_WEIGHT, j, load(d_norm, _NORM_WEIGHT, j) + upstream * normalized)
            store(d_norm, _NORM_BIAS, j, load(d_norm, _NORM_BIAS, j) + upstream)
            sums += upstream * load(norm, _NORM_WEIGHT, j)
            weighted_sums += upstream * load(norm, _NORM_WEIGHT, j) * normalized
        shift, slope = reduce_sum(sums) / channel_count, reduce_sum(weighted_sums) / channel_count * inverse_std
        for j in range(0, state.shape[1], FLOAT_LANES):
            delta = load(d_out, row, j) * load(norm, _NORM_WEIGHT, j) - shift - (load(state, row, j) - mean) * slope
            store(d_state, row, j, load(d_state, row, j) + delta * inverse_std)


@inline
def _fill_dropout_factors(factors: Matrix, mask: DropoutMask, mask_row: int) -> None:
    """Fill `factors` (1, C) with row `mask_row` of the mask, which is indexed as (K * N, C)."""
    counter, row = U32(mask.offset + mask_row * factors.shape[1]), factors[0]
    for j in range(len(row)):
        row[j] = get_dropout_factor(mask, counter)
        counter = U32(counter + U32(1))


@kernel
def _run_forward_pass(
    block: _Block, panels: np.ndarray, mask: DropoutMask, partition: _Partition, inputs: Matrix, out: Matrix
) -> None:
    """Run the module docstring's recurrence from the partition's rows of `inputs` (N, C) into those of `out` (N, C)."""
    lengths, start_row, states, activations, dropout_factors, scratch = partition
    row_count, layer_count = states.shape[1], len(panels)
    copy_matrix(inputs[start_row : start_row + row_count], states[0])
    for k in range(block.iterations):
        state, next_state = states[k % len(states)], states[(k + 1) % len(states)]
        buffers = activations[k % len(activations)]
        _apply_layer_norm(state, block, buffers[0])
        for layer in range(layer_count):
            source, target = buffers[layer % len(buffers)], buffers[(layer + 1) % len(buffers)]
            convolve(source, lengths, block.dilations[layer], panels[layer], block.biases[layer:], scratch, target)
        residual = buffers[layer_count % len(buffers)]
        for row in range(row_count):
            if mask.threshold or row == 0:  # Without dropout, every row of the mask is the same.
                _fill_dropout_factors(dropout_factors, mask, k * len(out) + start_row + row)
            for j in range(0, state.shape[1], FLOAT_LANES):
                store(next_state, row, j, load(state, row, j) + load(residual, row, j) * load(dropout_factors, 0, j))
    _apply_layer_norm(states[-1], block, out[start_row:])


@kernel
def _run_backward_pass(
    block: _Block,
    panels: np.ndarray,
    mask: DropoutMask,
    partition: _Partition,
    backward_scratch: winograd.BackwardScratch,
    d_activations: np.ndarray,
    d_out: Matrix,
    d_inputs: Matrix,
    gradients: _Gradients,
) -> None:
    """Fill `gradients` and the partition's rows of `d_inputs` (N, C), from `d_out` (N, C).

    `panels` holds the transposed filters. `d_activations` (2, R, C) is a pair of scratch buffers that alternate.
    """
    lengths, start_row, states, activations, dropout_factors, scratch = partition
    d_transformed_filters, d_biases, d_norm = gradients
    d_state, layer_count = d_inputs[start_row : start_row + states.shape[1]], len(panels)
    for gradient in (d_state, d_biases, d_norm):
        fill_zeros(gradient)
    for layer in range(layer_count):
        for component in range(panels.shape[1]):
            fill_zeros(d_transformed_filters[layer, component])
    _backpropagate_layer_norm(d_out[start_row:], states[-1], block, d_state, d_norm)
    for k in range(block.iterations - 1, -1, -1):
        for row in range(len(d_state)):
            _fill_dropout_factors(dropout_factors, mask, k * len(d_out) + start_row + row)
            for j in range(0, d_state.shape[1], FLOAT_LANES):
                store(d_activations[layer_count % 2], row, j, load(d_state, row, j) * load(dropout_factors, 0, j))
        for layer in range(layer_count - 1, -1, -1):
            convolve_backward(
                d_activations[(layer + 1) % 2],
                activations[k, layer],
                activations[k, layer + 1],
                lengths,
                block.dilations[layer],
                panels[layer],
                scratch,
                backward_scratch,
                d_activations[layer % 2],
                d_transformed_filters[layer],
                d_biases[layer:],
            )
        _backpropagate_layer_norm(d_activations[0], states[k], block, d_state, d_norm)
