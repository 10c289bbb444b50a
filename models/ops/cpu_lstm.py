"""One bidirectional LSTM layer over unpadded sentences, as CPU kernels.

N is characters, I is the input width and H is the hidden width, both padded to multiples of FLOAT_LANES. A task
processes one direction of a group of sentences, sorted by decreasing length, so the sentences that are still active
at a time step are always a prefix of the group. Each step is one GEMM and the LSTM recurrence:

    [x, h] (I + H) @ weight.T + bias -> input, forget, candidate and output gates (4H)
    c = sigmoid(forget) * c + sigmoid(input) * tanh(candidate)
    h = sigmoid(output) * tanh(c)

The backward pass needs one GEMM per step, and one more for the weight gradient. Direction 0 reads each sentence left
to right, and direction 1 right to left.
"""

from collections.abc import Callable
from functools import reduce
from itertools import batched
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from ..batch import Layout
from ..cpu.activations import sigmoid, tanh
from ..cpu.compiler import kernel
from ..cpu.gemm import Workspace, allocate_workspace, compute_affine, multiply_packed, sum_outer_products
from ..cpu.packing import Matrix, allocate_scratch, are_bf16_panels, fill_zeros, pack_matrix
from ..cpu.simd import FLOAT_LANES, allocate_aligned, load, store
from ..cpu.threads import get_thread_count, parallel_map
from ..vocabulary import Ids
from .weight_cache import get_prepared_weights, is_bf16_enabled, pad_to_vector_width

# With fewer sentences, loading the weights dominates a task's time.
_MIN_SENTENCES_PER_TASK = 4
# Fewer rows contain too few duplicates to justify searching for them.
_MIN_ROWS_TO_DEDUPLICATE = 256
# Rows per GEMM of the weight gradient.
_GRADIENT_DEPTH = 256


class _InferenceWeights(NamedTuple):
    """The panels of the transposed input weights (I, 4H) and recurrent weights (H, 4H), and the bias (1, 4H)."""

    input_panels: np.ndarray
    recurrent_panels: np.ndarray
    bias: Matrix


class _Operands(NamedTuple):
    """One direction's operands: character n has the gates `[inputs[n], h] @ panels + biases[bias_indices[n]]`."""

    inputs: Matrix
    panels: np.ndarray
    biases: Matrix
    bias_indices: Ids


class _Activations(NamedTuple):
    """One task's intermediate results, with a row for each (step, sentence).

    Step t has the rows `step_bounds[t + 1]:step_bounds[t + 2]`; the first and last bounds are duplicated.
    `character_indices` maps a row to its character. `step_inputs` holds [x, h], and `gates` is after the activations.
    """

    character_indices: Ids
    step_bounds: Ids
    step_inputs: Matrix
    gates: Matrix
    cells: Matrix


class _BackwardScratch(NamedTuple):
    """The gradients of [x, h] and c that pass between steps (a row per sentence), and a buffer of gate gradients."""

    d_step_inputs: Matrix
    d_cells: Matrix
    d_gates: Matrix
    workspace: Workspace


def compute_bilstm(features: Tensor, layout: Layout, forward_lstm: nn.LSTM, reverse_lstm: nn.LSTM) -> Tensor:
    """Return the hidden states (N, 2 * hidden_size) of two one-layer LSTMs over `features` (N, input_size).

    `reverse_lstm` reads each sentence right to left.
    """
    hidden_size = forward_lstm.hidden_size
    features = pad_to_vector_width(features.float(), -1)
    if torch.is_grad_enabled():
        parameters = *_merge_parameters(forward_lstm), *_merge_parameters(reverse_lstm)
        states = cast(Tensor, _BiLSTMFunction.apply(layout, is_bf16_enabled(), features, *parameters))
    else:
        weights = [get_prepared_weights(lstm, _prepare_inference_weights) for lstm in (forward_lstm, reverse_lstm)]
        states = _run_inference(features, layout, weights)
    if states.shape[1] == 2 * hidden_size:
        return states
    return states.view(len(states), 2, -1)[:, :, :hidden_size].flatten(1)


def find_distinct_rows(inputs: Matrix) -> tuple[Matrix, Ids]:
    """Return `rows` and `indices` such that `rows[indices]` equals `inputs`, deduplicated if that saves enough work.

    Embeddings without dropout contain many duplicates. Rows are grouped by a checksum, and the result is verified.
    """
    if len(inputs) >= _MIN_ROWS_TO_DEDUPLICATE:
        checksums = inputs.view(np.int64).sum(1)
        _, first_occurrences, indices = np.unique(checksums, return_index=True, return_inverse=True)
        if len(first_occurrences) < 0.75 * len(inputs):
            distinct_rows = inputs[first_occurrences]
            if np.array_equal(distinct_rows[indices], inputs):
                return distinct_rows, indices
    return inputs, np.arange(len(inputs))


def _merge_parameters(lstm: nn.LSTM) -> tuple[Tensor, Tensor]:
    """Return one weight (4H, I + H) and one bias (4H,). A padding unit has zero weights, so its state stays 0."""
    input_weight, recurrent_weight, input_bias, recurrent_bias = cast(list[Tensor], lstm.all_weights[0])
    weight = torch.cat([pad_to_vector_width(input_weight, -1), pad_to_vector_width(recurrent_weight, -1)], 1)
    bias = input_bias + recurrent_bias
    if lstm.hidden_size % FLOAT_LANES == 0:
        return weight, bias
    return (
        pad_to_vector_width(weight.view(4, lstm.hidden_size, -1), -2).flatten(0, 1),
        pad_to_vector_width(bias.view(4, lstm.hidden_size), -1).flatten(),
    )


def _prepare_inference_weights(lstm: nn.LSTM, use_bf16: bool) -> _InferenceWeights:
    weight, bias = (parameter.numpy() for parameter in _merge_parameters(lstm))
    hidden_width = len(weight) // 4
    return _InferenceWeights(
        input_panels=pack_matrix(weight[:, :-hidden_width].copy(), use_bf16, transposed=True),
        recurrent_panels=pack_matrix(weight[:, -hidden_width:].copy(), use_bf16, transposed=True),
        bias=bias.reshape(1, -1),
    )


def _run_both_directions(
    layout: Layout, build_operands: Callable[[int], _Operands], states: Tensor, *, keep_activations: bool
) -> list[_Activations]:
    """Fill `states` (N, 2H), and return each task's activations. Task i has direction i % 2.

    `build_operands` takes the direction, and runs on the task's thread.
    """
    out, hidden_width = states.numpy(), states.shape[1] // 2
    longest_first = np.argsort(-layout.host_lengths, kind="stable")
    group_count = max(1, min(get_thread_count() // 2, layout.sentence_count // _MIN_SENTENCES_PER_TASK))

    def run_task(task_index: int) -> _Activations:
        group, direction = divmod(task_index, 2)
        sentences = longest_first[group::group_count]
        lengths = layout.host_lengths[sentences]
        character_indices, step_bounds = np.empty(lengths.sum(), np.int64), np.empty(lengths[0] + 3, np.int64)
        _fill_schedule(layout.host_starts[sentences], lengths, direction == 1, character_indices, step_bounds)
        operands = build_operands(direction)
        row_count = len(character_indices) if keep_activations else len(sentences)
        activations = _Activations(
            character_indices,
            step_bounds,
            allocate_scratch(row_count, operands.inputs.shape[1] + hidden_width, are_bf16_panels(operands.panels)),
            allocate_scratch(row_count, 4 * hidden_width),
            allocate_scratch(row_count, hidden_width),
        )
        _run_forward_pass(operands, direction, keep_activations, activations, out)
        return activations

    return parallel_map(run_task, 2 * group_count)


def _run_inference(features: Tensor, layout: Layout, weights: list[_InferenceWeights]) -> Tensor:
    """Return the states (N, 2H). Each distinct input row is projected once, and the kernel adds that as its bias."""
    distinct_rows, row_indices = find_distinct_rows(features.detach().contiguous().numpy())
    gate_width = weights[0].bias.shape[1]

    def build_operands(direction: int) -> _Operands:
        input_panels, recurrent_panels, bias = weights[direction]
        projections = allocate_aligned((len(distinct_rows), gate_width))
        compute_affine(distinct_rows, input_panels, bias, projections)
        return _Operands(np.empty((len(row_indices), 0), np.float32), recurrent_panels, projections, row_indices)

    states = features.new_empty(len(features), gate_width // 2)
    _run_both_directions(layout, build_operands, states, keep_activations=False)
    return states


class _BiLSTMFunction(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        layout: Layout,
        use_bf16: bool,
        features: Tensor,
        forward_weight: Tensor,
        forward_bias: Tensor,
        reverse_weight: Tensor,
        reverse_bias: Tensor,
    ) -> Tensor:
        inputs, bias_indices = features.detach().contiguous().numpy(), np.zeros(len(features), np.int64)
        weights = [weight.detach().numpy() for weight in (forward_weight, reverse_weight)]
        biases = [bias.detach().numpy().reshape(1, -1) for bias in (forward_bias, reverse_bias)]

        def build_operands(direction: int) -> _Operands:
            panels = pack_matrix(weights[direction], use_bf16, transposed=True)
            return _Operands(inputs, panels, biases[direction], bias_indices)

        states = features.new_empty(len(inputs), len(forward_weight) // 2)
        task_activations = _run_both_directions(layout, build_operands, states, keep_activations=True)
        tensors = (torch.from_numpy(array) for activations in task_activations for array in activations)
        ctx.save_for_backward(forward_weight, reverse_weight, *tensors)
        ctx.use_bf16 = use_bf16
        return states

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:  # pyright: ignore[reportIncompatibleMethodOverride]
        arrays, use_bf16 = [tensor.detach().numpy() for tensor in ctx.saved_tensors], ctx.use_bf16
        weights = arrays[:2]
        task_activations = [_Activations(*fields) for fields in batched(arrays[2:], len(_Activations._fields))]
        d_states = upstream.contiguous().numpy()
        hidden_width, step_width = d_states.shape[1] // 2, weights[0].shape[1]
        d_inputs = allocate_aligned((2, len(upstream), step_width - hidden_width))

        def run_task(task_index: int) -> tuple[Matrix, np.ndarray]:
            direction, activations = task_index % 2, task_activations[task_index]
            d_weight, d_bias = allocate_aligned(weights[direction].shape), allocate_aligned((1, 4 * hidden_width))
            sentence_count = activations.step_bounds[2]
            depth = max(_GRADIENT_DEPTH, sentence_count)
            scratch = _BackwardScratch(
                d_step_inputs=allocate_aligned((sentence_count, step_width)),
                d_cells=allocate_aligned((sentence_count, hidden_width)),
                d_gates=allocate_scratch(depth, 4 * hidden_width, use_bf16),
                workspace=allocate_workspace(depth, step_width, use_bf16),
            )
            panels = pack_matrix(weights[direction], use_bf16)
            _run_backward_pass(d_states, direction, panels, activations, scratch, d_inputs[direction], d_weight, d_bias)
            return d_weight, d_bias[0]

        task_gradients = parallel_map(run_task, len(task_activations))
        parameter_gradients = []
        for direction in (0, 1):
            d_weights, d_biases = zip(*task_gradients[direction::2], strict=True)
            parameter_gradients += reduce(np.add, d_weights), reduce(np.add, d_biases)
        d_features = torch.from_numpy(d_inputs[0]) + torch.from_numpy(d_inputs[1])
        return None, None, d_features, *map(torch.from_numpy, parameter_gradients)


@kernel
def _fill_schedule(starts: Ids, lengths: Ids, is_reversed: bool, character_indices: Ids, step_bounds: Ids) -> None:
    """Fill the two index arrays of `_Activations`, for the sentences at `starts` with decreasing `lengths`."""
    row = step_bounds[0] = step_bounds[1] = 0
    for step in range(lengths[0]):
        for sentence in range(len(lengths)):
            if step < lengths[sentence]:
                character_indices[row] = starts[sentence] + (lengths[sentence] - 1 - step if is_reversed else step)
                row += 1
        step_bounds[step + 2] = row
    step_bounds[-1] = row


@kernel
def _run_forward_pass(
    operands: _Operands, direction: int, keep_activations: bool, activations: _Activations, states: Matrix
) -> None:
    """Run the module docstring's recurrence, into the H columns of `states` (N, 2H) that belong to `direction`.

    Unless `keep_activations` is set for the backward pass, every step reuses the first rows of `activations`.
    """
    inputs, panels, biases, bias_indices = operands
    character_indices, step_bounds, step_inputs, gates, cells = activations
    input_width, hidden_width = inputs.shape[1], states.shape[1] // 2
    forget_column, candidate_column, output_column = hidden_width, 2 * hidden_width, 3 * hidden_width
    for sentence in range(step_bounds[2]):
        for j in range(0, hidden_width, FLOAT_LANES):
            store(step_inputs, sentence, input_width + j, 0.0)
            store(cells, sentence, j, 0.0)
    for step in range(1, len(step_bounds) - 2):
        start, stop = step_bounds[step], step_bounds[step + 1]
        active_count, next_active_count = stop - start, step_bounds[step + 2] - stop
        previous_row = current_row = next_row = np.intp(0)
        if keep_activations:
            previous_row, current_row, next_row = step_bounds[step - 1], start, stop
        for sentence in range(active_count):
            for j in range(0, input_width, FLOAT_LANES):
                store(step_inputs, current_row + sentence, j, load(inputs, character_indices[start + sentence], j))
        left = step_inputs[current_row : current_row + active_count, : input_width + hidden_width]
        multiply_packed(gates[current_row : current_row + active_count], left, panels)
        for sentence in range(active_count):
            row, character = current_row + sentence, character_indices[start + sentence]
            bias_row = bias_indices[character]
            for j in range(0, candidate_column, FLOAT_LANES):
                store(gates, row, j, sigmoid(load(gates, row, j) + load(biases, bias_row, j)))
            for j in range(candidate_column, output_column, FLOAT_LANES):
                store(gates, row, j, tanh(load(gates, row, j) + load(biases, bias_row, j)))
                output_gate = sigmoid(load(gates, row, hidden_width + j) + load(biases, bias_row, hidden_width + j))
                store(gates, row, hidden_width + j, output_gate)
            for j in range(0, hidden_width, FLOAT_LANES):
                cell = load(gates, row, forget_column + j) * load(cells, previous_row + sentence, j)
                cell += load(gates, row, j) * load(gates, row, candidate_column + j)
                state = load(gates, row, output_column + j) * tanh(cell)
                store(cells, row, j, cell)
                store(states, character, direction * hidden_width + j, state)
                if sentence < next_active_count:
                    store(step_inputs, next_row + sentence, input_width + j, state)


@kernel
def _run_backward_pass(
    d_states: Matrix,
    direction: int,
    panels: np.ndarray,
    activations: _Activations,
    scratch: _BackwardScratch,
    d_inputs: Matrix,
    d_weight: Matrix,
    d_bias: Matrix,
) -> None:
    """Backpropagate `d_states` (N, 2H) through time into `d_inputs` (N, I), `d_weight` (4H, I + H), `d_bias` (1, 4H).

    `panels` is the packed weight. `d_gates` fills from its last row upward, and is flushed into `d_weight` whenever it
    is full, while it is still in the cache.
    """
    character_indices, step_bounds, step_inputs, gates, cells = activations
    d_step_inputs, d_cells, d_gates, workspace = scratch
    input_width, hidden_width = d_inputs.shape[1], d_states.shape[1] // 2
    forget_column, candidate_column, output_column = hidden_width, 2 * hidden_width, 3 * hidden_width
    gate_width, state_column = 4 * hidden_width, direction * hidden_width
    fill_zeros(d_step_inputs)
    fill_zeros(d_cells)
    fill_zeros(d_weight)
    fill_zeros(d_bias)
    buffer_start = len(d_gates)
    for step in range(len(step_bounds) - 3, 0, -1):
        start, active_count = step_bounds[step], step_bounds[step + 1] - step_bounds[step]
        buffer_start -= active_count
        for sentence in range(active_count):
            row, buffer_row = start + sentence, buffer_start + sentence
            for j in range(0, hidden_width, FLOAT_LANES):
                input_gate, forget_gate = load(gates, row, j), load(gates, row, forget_column + j)
                candidate, output_gate = load(gates, row, candidate_column + j), load(gates, row, output_column + j)
                tanh_cell = tanh(load(cells, row, j))
                d_output = load(d_states, character_indices[row], state_column + j)
                d_state = d_output + load(d_step_inputs, sentence, input_width + j)
                d_cell = load(d_cells, sentence, j) + d_state * output_gate * (1.0 - tanh_cell * tanh_cell)
                store(d_cells, sentence, j, d_cell * forget_gate)
                previous_cell = load(cells, step_bounds[step - 1] + sentence, j) * (1.0 if step > 1 else 0.0)
                store(d_gates, buffer_row, j, d_cell * candidate * input_gate * (1.0 - input_gate))
                d_forget_gate = d_cell * previous_cell * forget_gate * (1.0 - forget_gate)
                store(d_gates, buffer_row, forget_column + j, d_forget_gate)
                store(d_gates, buffer_row, candidate_column + j, d_cell * input_gate * (1.0 - candidate * candidate))
                store(d_gates, buffer_row, output_column + j, d_state * tanh_cell * output_gate * (1.0 - output_gate))
            for j in range(0, gate_width, FLOAT_LANES):
                store(d_bias, 0, j, load(d_bias, 0, j) + load(d_gates, buffer_row, j))
        d_step_gates = d_gates[buffer_start : buffer_start + active_count, :gate_width]
        multiply_packed(d_step_inputs[:active_count], d_step_gates, panels)
        for sentence in range(active_count):
            for j in range(0, input_width, FLOAT_LANES):
                store(d_inputs, character_indices[start + sentence], j, load(d_step_inputs, sentence, j))
        if step == 1 or buffer_start < len(d_cells):
            buffered_gates = d_gates[buffer_start:, :gate_width]
            buffered_inputs = step_inputs[start : start + len(buffered_gates), : input_width + hidden_width]
            sum_outer_products(d_weight[:, 0:], buffered_gates, buffered_inputs, np.bool_(True), workspace)
            buffer_start = len(d_gates)
