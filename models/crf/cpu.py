"""Launch the CRF's CPU kernels, on as many threads as the batch justifies. Device tensors are copied to the host."""

from typing import TYPE_CHECKING

import numpy as np

from ..cpu.gemm import PANEL_DEPTH
from ..cpu.simd import DOUBLE_LANES, allocate_aligned, round_up
from ..cpu.threads import parallel_map, partition_by_size
from ..host_layout import HostLayout, convert_to_array
from . import cpu_kernels
from .cpu_forward_backward import TABLE_COUNT
from .cpu_products import SparseMatrix, allocate_sparse_matrix
from .types import Floats, HostInputs, Ints, KernelInputs, LossAndGradients

if TYPE_CHECKING:
    from torch import Tensor

_Inputs = KernelInputs | HostInputs

# In positions times the cost per position. Below this, waking a thread costs more than it saves.
_MIN_WORK_PER_TASK = 500_000
# The cost of a position is this plus the size of the potentials.
_POSITION_OVERHEAD = 200
# With fewer tags, packing and indexing cost about as much as skipping the forbidden transitions saves. It must exceed
# the published runs' 41 tags: a sparse product rounds differently, so a seed would no longer reproduce them.
MIN_SPARSE_TAGS = 64


def compute_loss_and_gradients(
    inputs: KernelInputs, tags: "Tensor", with_gradients: bool, *, with_counts: bool = True
) -> LossAndGradients:
    """Implement `Kernels.compute_loss_and_gradients`. Without `with_gradients`, the gradients have no rows.

    Without `with_counts`, the gradient for the potentials has none, which saves its K * K values for each sentence.
    """
    import torch  # Decoding works without it.

    emissions, potentials = _convert_inputs(inputs)
    starts, lengths, row_stride = _get_sentence_bounds(inputs.layout)
    path, losses = tags.numpy(force=True), np.empty(len(starts))
    d_emissions = np.zeros_like(emissions if with_gradients else emissions[:0])
    d_potentials = np.empty((len(starts) if with_gradients and with_counts else 0, *potentials.shape))
    partitions = _partition_by_length(lengths, potentials)

    def run_task(task_index: int) -> None:
        sentences = partitions[task_index]
        cpu_kernels.compute_loss_and_gradients(
            emissions,
            starts[sentences],
            lengths[sentences],
            row_stride,
            potentials,
            *_allocate_task_scratch(inputs, lengths[sentences], potentials),
            allocate_aligned((PANEL_DEPTH, DOUBLE_LANES), np.float64),
            path,
            with_gradients,
            losses[sentences],
            d_emissions,
            d_potentials[sentences],
        )

    parallel_map(run_task, len(partitions))
    return LossAndGradients(*map(torch.from_numpy, (losses, d_emissions, d_potentials[:, :, : emissions.shape[1]])))


def decode_viterbi(inputs: _Inputs) -> tuple[Ints, Floats]:
    """Implement `Kernels.decode_viterbi`."""
    emissions, potentials = _convert_inputs(inputs)
    starts, lengths, row_stride = _get_sentence_bounds(inputs.layout)
    path, path_scores = np.zeros(len(emissions), np.int64), np.empty(len(starts))
    partitions = _partition_by_length(lengths // 2, potentials)

    def run_task(task_index: int) -> None:
        sentences = partitions[task_index]
        best = allocate_aligned((max(lengths[sentences].tolist()) + 1, potentials.shape[1]), np.float64)
        sparse = _allocate_sparse_matrix(inputs)
        cpu_kernels.decode_viterbi(
            emissions,
            starts[sentences],
            lengths[sentences],
            row_stride,
            potentials,
            sparse,
            best,
            path,
            path_scores[sentences],
        )

    parallel_map(run_task, len(partitions))
    return path, path_scores


def compute_span_probabilities(inputs: _Inputs, spans: Ints) -> Floats:
    """Return the probabilities (S,) of `spans` (S, 7), whose format the kernel of the same name describes."""
    emissions, potentials = _convert_inputs(inputs)
    starts, lengths, row_stride = _get_sentence_bounds(inputs.layout)
    probabilities, sentence_indices = np.empty(len(spans)), spans[:, 0]
    # The cost of a sentence is attributed to its first span.
    is_first_span = np.diff(sentence_indices, prepend=-1) != 0
    partitions = _partition_by_length(np.where(is_first_span, lengths[sentence_indices], 0), potentials)

    def run_task(task_index: int) -> None:
        partition = partitions[task_index]
        cpu_kernels.compute_span_probabilities(
            emissions,
            starts,
            lengths,
            row_stride,
            potentials,
            *_allocate_task_scratch(inputs, lengths[sentence_indices[partition]], potentials),
            spans[partition],
            probabilities[partition],
        )

    parallel_map(run_task, len(partitions))
    return probabilities


def _get_sentence_bounds(layout: HostLayout) -> tuple[Ints, Ints, int]:
    return layout.host_starts, layout.host_lengths, layout.row_stride


def _convert_inputs(inputs: _Inputs) -> tuple[np.ndarray, Floats]:
    """Return the emissions (N, K), and the constrained potentials as one table of K + 2 rows, padded with -inf."""
    tag_count = inputs.emissions.shape[1]
    start_scores, transitions, end_scores = map(convert_to_array, inputs.potentials)
    potentials = allocate_aligned((tag_count + 2, round_up(tag_count, DOUBLE_LANES)), np.float64)
    potentials[:, tag_count:] = -np.inf
    potentials[:tag_count, :tag_count] = transitions
    potentials[tag_count, :tag_count] = start_scores
    potentials[tag_count + 1, :tag_count] = end_scores
    if inputs.constraints is not None:
        potentials[:, :tag_count] += convert_to_array(inputs.constraints)
    return convert_to_array(inputs.emissions), potentials


def _partition_by_length(lengths: Ints, potentials: Floats) -> list[slice]:
    return partition_by_size(lengths, _MIN_WORK_PER_TASK // (potentials.size + _POSITION_OVERHEAD))


def _allocate_task_scratch(
    inputs: _Inputs, lengths: Ints, potentials: Floats
) -> tuple[Floats, Floats, SparseMatrix | None, SparseMatrix | None]:
    """Return the kernels' `tables`, `transition_weights`, `sparse` and `sparse_transposed`, for sentence `lengths`."""
    tag_count, width = len(potentials) - 2, potentials.shape[1]
    tables = allocate_aligned((TABLE_COUNT, max(lengths.tolist()), width), np.float64)
    sparse = _allocate_sparse_matrix(inputs)
    sparse_transposed = _allocate_sparse_matrix(inputs, is_transposed=True)
    return tables, allocate_aligned((2, tag_count, width), np.float64), sparse, sparse_transposed


def _allocate_sparse_matrix(inputs: _Inputs, is_transposed: bool = False) -> SparseMatrix | None:
    """Return the buffers for the allowed transitions, or None if the kernels must use the dense products."""
    if inputs.pattern is None or inputs.emissions.shape[1] < MIN_SPARSE_TAGS:
        return None
    transitions = convert_to_array(inputs.potentials[1])
    max_score = transitions.max()
    if not max_score < np.inf:  # Only the dense products propagate NaN or +inf from a forbidden transition.
        return None
    is_constant = bool(max_score == transitions.min())
    if inputs.constraints is None and not is_constant:  # There is nothing to skip.
        return None
    return allocate_sparse_matrix(inputs.pattern.transpose() if is_transposed else inputs.pattern, is_constant)
