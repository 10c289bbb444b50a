"""The forward-backward subroutines of `cpu_kernels`, whose docstring defines their arguments.

The forward pass fills two (T, K) tables: `alpha[t]`, the distribution of tag t conditioned on positions 0 to t, and
`incoming[t] = alpha[t - 1] @ weights`, where `weights` is the exponentiated transitions. Everything else follows from

    P(tag t = i | tag t+1 = j, sentence) = alpha[t, i] * weights[i, j] / incoming[t + 1, j]

so there is no separate backward table. For a sentence with `is_log_space`, both tables hold logarithms.
"""

from math import exp, inf, isnan, log, nan
from typing import Any

import numpy as np

from ..cpu.activations import exp64
from ..cpu.compiler import inline, subroutine
from ..cpu.gemm import accumulate_product
from ..cpu.packing import fill_zeros
from ..cpu.simd import DOUBLE_LANES, load, maximum, minimum, reduce_max, reduce_min, reduce_sum, store
from .cpu_products import (
    SparseMatrix,
    compute_sum_product,
    fill_sparse_product,
    pack_sparse_matrix,
)
from .types import Floats

# A step can lose 1e-308 to underflow. Divided by a normalizer and then compared with an incoming sum, each at
# least this large, the relative error is below 1e-28.
_UNDERFLOW_THRESHOLD = 1e-140
# Indices into the scratch buffers `tables` (TABLE_COUNT, max_length, K) and `transition_weights` (2, K, K).
TABLE_COUNT = 4
SCORES, _ALPHA, _INCOMING, MARGINALS = range(TABLE_COUNT)
_WEIGHTS, _TRANSPOSED_WEIGHTS = range(2)


@inline
def _compute_row_max(matrix: Floats, row: int) -> float:
    lane_max = load(matrix, row, 0)
    for j in range(DOUBLE_LANES, matrix.shape[1], DOUBLE_LANES):
        lane_max = maximum(load(matrix, row, j), lane_max)
    return reduce_max(lane_max)


@subroutine
def fill_transition_weights(
    potentials: Floats,
    transition_weights: np.ndarray,
    sparse: SparseMatrix | None,
    sparse_transposed: SparseMatrix | None,
) -> float:
    """Fill `weights = exp(transitions - shift)`, which are at most 1, and their transpose. Return the shift."""
    weights, transposed = transition_weights[_WEIGHTS], transition_weights[_TRANSPOSED_WEIGHTS]
    tag_count, shift = len(weights), -inf
    for i in range(tag_count):
        shift = max(shift, _compute_row_max(potentials, i))
    for i in range(tag_count):
        for j in range(0, potentials.shape[1], DOUBLE_LANES):
            store(weights, i, j, exp64(load(potentials, i, j) - shift))
        # The incoming sums of padding columns must pass the underflow check. Their scores keep their probability at 0.
        for j in range(tag_count, potentials.shape[1]):
            weights[i, j] = 1.0
    if sparse is not None:
        pack_sparse_matrix(weights, sparse)
    if sparse_transposed is not None:
        pack_sparse_matrix(weights.T, sparse_transposed)
    else:
        fill_zeros(transposed)
        for i in range(tag_count):
            for j in range(tag_count):
                transposed[j, i] = weights[i, j]
    return shift


@subroutine
def _run_scaled_forward_pass(
    scores: Floats, weights: Floats, sparse: SparseMatrix | None, alpha: Floats, incoming: Floats
) -> float:
    """Compute `alpha[t] = normalize((alpha[t - 1] @ weights) * exp(scores[t]))` in rescaled probabilities.

    Return log Z without the shift of `weights`, or NaN if underflow could have changed it.
    """
    length, width = scores.shape
    log_z, normalizer_product = 0.0, 1.0
    for t in range(length):
        max_score = _compute_row_max(scores, t)
        log_z += max_score
        for j in range(0, width, DOUBLE_LANES):
            store(alpha, t, j, exp64(load(scores, t, j) - max_score))
    for j in range(0, width, DOUBLE_LANES):
        store(incoming, 0, j, 1.0)
    min_incoming = load(incoming, 0, 0)
    for t in range(length):
        if sparse is not None and t:
            fill_sparse_product(incoming[t], alpha[t - 1], sparse, np.bool_(False))
            for j in range(len(weights), width):
                incoming[t, j] = 1.0
        lane_sums = min_incoming * 0.0
        for j in range(0, width, DOUBLE_LANES):
            incoming_sums = (
                compute_sum_product(alpha, t - 1, weights, j) if sparse is None and t else load(incoming, t, j)
            )
            store(incoming, t, j, incoming_sums)
            store(alpha, t, j, incoming_sums * load(alpha, t, j))
            min_incoming = minimum(incoming_sums, min_incoming)
            lane_sums += load(alpha, t, j)
        normalizer = reduce_sum(lane_sums)
        if not normalizer >= _UNDERFLOW_THRESHOLD:
            return nan
        for j in range(0, width, DOUBLE_LANES):
            store(alpha, t, j, load(alpha, t, j) * (1.0 / normalizer))
        normalizer_product *= normalizer
        if normalizer_product < _UNDERFLOW_THRESHOLD or normalizer_product * _UNDERFLOW_THRESHOLD > 1.0:
            log_z, normalizer_product = log_z + log(normalizer_product), 1.0
    return log_z + log(normalizer_product) if reduce_min(min_incoming) >= _UNDERFLOW_THRESHOLD else nan


@subroutine
def _compute_logsumexp(rows: Floats, t: int, potentials: Floats, j: int) -> float:
    """Return log sum over i of exp(rows[t, i] + potentials[i, j]), or of exp(rows[t, i]) if `j` is -1."""
    tag_count, max_term, exp_sum = len(potentials) - 2, -inf, 0.0
    for i in range(tag_count):
        max_term = max(max_term, rows[t, i] + (potentials[i, j] if j >= 0 else 0.0))
    shift = max_term if max_term > -inf else 0.0
    for i in range(tag_count):
        exp_sum += exp(rows[t, i] + (potentials[i, j] if j >= 0 else 0.0) - shift)
    return shift + log(exp_sum)


@subroutine
def _run_log_space_forward_pass(scores: Floats, potentials: Floats, alpha: Floats, incoming: Floats) -> float:
    """Compute the same recurrence in log-space, and return log Z. It is many times slower, but never underflows."""
    tag_count, log_z = len(potentials) - 2, 0.0
    for t in range(len(scores)):
        for j in range(tag_count):
            incoming[t, j] = _compute_logsumexp(alpha, t - 1, potentials, j) if t else 0.0
            alpha[t, j] = incoming[t, j] + scores[t, j]
        normalizer = _compute_logsumexp(alpha, t, potentials, np.intp(-1))
        for j in range(tag_count):
            alpha[t, j] -= normalizer
        log_z += normalizer
    return log_z


@inline
def run_forward_pass(
    potentials: Floats,
    transition_weights: np.ndarray,
    sparse: SparseMatrix | None,
    shift: float,
    tables: np.ndarray,
    length: Any,
) -> tuple[float, bool]:
    """Fill `alpha` and `incoming` from the scores. Return log Z, and whether the pass fell back to log-space."""
    scores, alpha, incoming = tables[SCORES][:length], tables[_ALPHA], tables[_INCOMING]
    shifted_log_z = _run_scaled_forward_pass(scores, transition_weights[_WEIGHTS], sparse, alpha, incoming)
    log_z = shifted_log_z + (shift * (length - 1) if length > 1 else 0.0)
    if isnan(log_z):
        return _run_log_space_forward_pass(scores, potentials, alpha, incoming), True
    return log_z, False


@subroutine
def compute_conditional(
    potentials: Floats, transition_weights: np.ndarray, tables: np.ndarray, is_log_space: bool, t: Any, i: Any, j: Any
) -> float:
    """Return P(tag t = i | tag t+1 = j, sentence)."""
    alpha, incoming = tables[_ALPHA, t, i], tables[_INCOMING, t + 1, j]
    if not is_log_space:
        return alpha * transition_weights[_WEIGHTS, i, j] / incoming
    return 0.0 if incoming == -inf else exp(alpha + potentials[i, j] - incoming)


@subroutine
def run_backward_pass(
    potentials: Floats,
    transition_weights: np.ndarray,
    sparse_transposed: SparseMatrix | None,
    tables: np.ndarray,
    is_log_space: bool,
    length: Any,
) -> None:
    """Compute `marginals[t, i] = sum over j of marginals[t + 1, j] * P(tag t = i | tag t+1 = j)`, right to left.

    In rescaled probabilities that is a vector-matrix product of the ratios `marginals[t + 1] / incoming[t + 1]`, which
    overwrite `scores[t]`.
    """
    ratios, alpha, incoming, marginals = tables[SCORES], tables[_ALPHA], tables[_INCOMING], tables[MARGINALS]
    tag_count, width = len(potentials) - 2, potentials.shape[1]
    for j in range(width):
        marginals[length - 1, j] = exp(alpha[length - 1, j]) if is_log_space else alpha[length - 1, j]
    for t in range(length - 2, -1, -1):
        if is_log_space:
            for i in range(tag_count):
                marginals[t, i] = 0.0
                for j in range(tag_count):
                    conditional = compute_conditional(potentials, transition_weights, tables, is_log_space, t, i, j)
                    marginals[t, i] += marginals[t + 1, j] * conditional
            continue
        for j in range(0, width, DOUBLE_LANES):
            store(ratios, t, j, load(marginals, t + 1, j) / load(incoming, t + 1, j))
        if sparse_transposed is not None:
            fill_sparse_product(marginals[t], ratios[t], sparse_transposed, np.bool_(False))
        for j in range(0, width, DOUBLE_LANES):
            if sparse_transposed is None:
                weighted_ratios = compute_sum_product(ratios, t, transition_weights[_TRANSPOSED_WEIGHTS], j)
            else:
                weighted_ratios = load(marginals, t, j)
            store(marginals, t, j, weighted_ratios * load(alpha, t, j))


@subroutine
def fill_transition_counts(
    potentials: Floats,
    transition_weights: np.ndarray,
    tables: np.ndarray,
    is_log_space: bool,
    length: Any,
    panel: Floats,
    counts: Floats,
) -> None:
    """Fill the first K rows of `counts` (K + 2, K) with the expected count of each transition, and zero the rest.

    In rescaled probabilities that is `(alpha.T @ ratios) * weights`, so the weights are applied only once.
    """
    tag_count = len(potentials) - 2
    fill_zeros(counts)
    if is_log_space:
        for t in range(length - 1):
            for i in range(tag_count):
                for j in range(tag_count):
                    conditional = compute_conditional(potentials, transition_weights, tables, is_log_space, t, i, j)
                    counts[i, j] += tables[MARGINALS, t + 1, j] * conditional
    elif length > 1:
        accumulate_product(counts, tables[_ALPHA, : length - 1, :tag_count].T, tables[SCORES][: length - 1], panel)
        for i in range(tag_count):
            for j in range(0, potentials.shape[1], DOUBLE_LANES):
                store(counts, i, j, load(counts, i, j) * load(transition_weights[_WEIGHTS], i, j))
