"""The CRF's recurrences as CPU kernels, computed one sentence at a time in float64.

R is rows of emissions, B is sentences, T is a sentence's length and K is tags. Position t of sentence b is row
`starts[b] + t * row_stride` of `emissions` (R, K). The last dimension of every other table is padded to a multiple of
DOUBLE_LANES. `potentials` (K + 2, K) holds the transitions, then the start scores, then the end scores, with -inf for
forbidden steps and in the padding. `scores` (T, K) is the emissions plus the start and end scores.

`sparse` and `sparse_transposed` are scratch buffers for the allowed transitions alone, which replace the dense matrix
in the vector-matrix products. If they are None, numba compiles the kernels without their branches.
"""

from math import inf, nan
from typing import Any

import numpy as np

from ..cpu.compiler import kernel, subroutine
from ..cpu.simd import DOUBLE_LANES, load, store
from .cpu_forward_backward import (
    MARGINALS,
    SCORES,
    compute_conditional,
    fill_transition_counts,
    fill_transition_weights,
    run_backward_pass,
    run_forward_pass,
)
from .cpu_products import (
    SparseMatrix,
    compute_max_plus_product,
    fill_sparse_product,
    pack_sparse_matrix,
)
from .types import Floats, Ints

# The columns of `spans`. The extending tag is one that would lengthen the span if it followed, or -1.
_SENTENCE, _START, _END, _FIRST_TAG, _MIDDLE_TAG, _LAST_TAG, _EXTENDING_TAG = range(7)


@subroutine
def _fill_scores(emissions: np.ndarray, start_row: Any, row_stride: int, potentials: Floats, scores: Floats) -> bool:
    """Fill one sentence's `scores` (T, K), and return whether its emissions are free of NaN and +inf."""
    tag_count, is_valid = emissions.shape[1], True
    for t in range(len(scores)):
        store(scores, t, scores.shape[1] - DOUBLE_LANES, -inf)
        source, target = emissions[start_row + t * row_stride], scores[t]
        for j in range(tag_count):
            target[j] = source[j]
            is_valid &= source[j] < inf
    for j in range(tag_count):
        scores[0, j] += potentials[tag_count, j]
        scores[-1, j] += potentials[tag_count + 1, j]
    return is_valid


@kernel
def compute_loss_and_gradients(
    emissions: np.ndarray,
    starts: Ints,
    lengths: Ints,
    row_stride: int,
    potentials: Floats,
    tables: np.ndarray,
    transition_weights: np.ndarray,
    sparse: SparseMatrix | None,
    sparse_transposed: SparseMatrix | None,
    panel: Floats,
    path: Ints,
    with_gradients: bool,
    losses: Floats,
    d_emissions: np.ndarray,
    d_potentials: np.ndarray,
) -> None:
    """Fill `losses` (B,) with log Z minus the score of the gold `path` (R,), in which -1 contributes nothing.

    If `with_gradients`, also fill `d_emissions` (R, K), and `d_potentials` (B, K + 2, K) unless it has no rows.
    `tables`, `transition_weights` and `panel` are scratch buffers.
    """
    tag_count, shift = (
        emissions.shape[1],
        fill_transition_weights(potentials, transition_weights, sparse, sparse_transposed),
    )
    with_counts = len(d_potentials) > 0
    for sentence in range(len(starts)):
        start_row, length, gold_score = starts[sentence], lengths[sentence], 0.0
        _fill_scores(emissions, start_row, row_stride, potentials, tables[SCORES][:length])
        for t in range(length):
            row = start_row + t * row_stride
            tag = path[row]
            if tag >= 0:
                gold_score += tables[SCORES, t, tag] + (potentials[path[row - row_stride], tag] if t else 0.0)
        log_z, is_log_space = run_forward_pass(potentials, transition_weights, sparse, shift, tables, length)
        losses[sentence] = log_z - gold_score
        if not with_gradients:
            continue
        run_backward_pass(potentials, transition_weights, sparse_transposed, tables, is_log_space, length)
        if with_counts:
            fill_transition_counts(
                potentials, transition_weights, tables, is_log_space, length, panel, d_potentials[sentence]
            )
        for t in range(length):
            row, marginals = start_row + t * row_stride, tables[MARGINALS, t]
            tag = path[row]
            if tag >= 0:
                marginals[tag] -= 1.0
                if t and with_counts:
                    d_potentials[sentence, path[row - row_stride], tag] -= 1.0
            for j in range(tag_count):
                d_emissions[row, j] = marginals[j]
        if with_counts:
            for j in range(tag_count):
                d_potentials[sentence, tag_count, j] = tables[MARGINALS, 0, j]
                d_potentials[sentence, tag_count + 1, j] = tables[MARGINALS, length - 1, j]


@kernel
def decode_viterbi(
    emissions: np.ndarray,
    starts: Ints,
    lengths: Ints,
    row_stride: int,
    potentials: Floats,
    sparse: SparseMatrix | None,
    best: Floats,
    path: Ints,
    path_scores: Floats,
) -> None:
    """Fill `path` (R,) and `path_scores` (B,) by the Viterbi recurrence:

        best[t, j] = scores[t, j] + max over i of (best[t - 1, i] + transitions[i, j])

    The forward pass stores no backpointers, so it vectorizes. The backtrace recomputes one argmax per position.
    `best` (max_length + 1, K) is a scratch buffer, whose last row receives each sparse product.
    """
    tag_count, is_valid = emissions.shape[1], True
    for i in range(tag_count + 2):
        for j in range(tag_count):
            is_valid &= potentials[i, j] < inf
    transitions, product_row = potentials[:tag_count], len(best) - 1
    if sparse is not None:
        pack_sparse_matrix(transitions, sparse)
    for sentence in range(len(starts)):
        start_row, length = starts[sentence], lengths[sentence]
        is_valid &= _fill_scores(emissions, start_row, row_stride, potentials, best[:length])
        for t in range(1, length):
            if sparse is not None:
                fill_sparse_product(best[product_row], best[t - 1], sparse, np.bool_(True))
            for j in range(0, potentials.shape[1], DOUBLE_LANES):
                if sparse is None:
                    incoming = compute_max_plus_product(best, t - 1, transitions, j)
                else:
                    incoming = load(best, product_row, j)
                store(best, t, j, load(best, t, j) + incoming)
        next_tag = np.intp(0)
        for t in range(length - 1, -1, -1):
            best_score, best_tag = -inf, np.intp(0)
            for i in range(tag_count):
                score = best[t, i] + (potentials[i, next_tag] if t < length - 1 else 0.0)
                if score > best_score:
                    best_score, best_tag = score, i
            path[start_row + t * row_stride] = next_tag = best_tag
            if t == length - 1:
                path_scores[sentence] = best_score if is_valid else nan


@kernel
def compute_span_probabilities(
    emissions: np.ndarray,
    starts: Ints,
    lengths: Ints,
    row_stride: int,
    potentials: Floats,
    tables: np.ndarray,
    transition_weights: np.ndarray,
    sparse: SparseMatrix | None,
    sparse_transposed: SparseMatrix | None,
    spans: Ints,
    probabilities: Floats,
) -> None:
    """Fill `probabilities` (S,): that each span has exactly its tags, and that its extending tag does not follow.

    A row of `spans` (S, 7) holds the sentence, the start and the end; the first, middle and last tag; and the extending
    tag or -1. The spans of a sentence are adjacent. A probability is a marginal times the conditionals along the span.
    """
    shift = fill_transition_weights(potentials, transition_weights, sparse, sparse_transposed)
    is_log_space, marginals = np.bool_(False), tables[MARGINALS]
    for index in range(len(spans)):
        sentence, start, last = spans[index, _SENTENCE], spans[index, _START], spans[index, _END] - 1
        tag, extending_tag, length = spans[index, _LAST_TAG], spans[index, _EXTENDING_TAG], lengths[sentence]
        if index == 0 or sentence != spans[index - 1, _SENTENCE]:
            _fill_scores(emissions, starts[sentence], row_stride, potentials, tables[SCORES][:length])
            _, is_log_space = run_forward_pass(potentials, transition_weights, sparse, shift, tables, length)
            run_backward_pass(potentials, transition_weights, sparse_transposed, tables, is_log_space, length)
        probability = marginals[last, tag]
        if extending_tag >= 0 and last + 1 < length:
            # Summing over the other tags avoids the cancellation of subtracting this one from the marginal.
            probability = 0.0
            for next_tag in range(emissions.shape[1]):
                if next_tag != extending_tag:
                    probability += marginals[last + 1, next_tag] * compute_conditional(
                        potentials, transition_weights, tables, is_log_space, last, tag, next_tag
                    )
        for t in range(last - 1, start - 1, -1):
            next_tag, tag = tag, spans[index, _FIRST_TAG if t == start else _MIDDLE_TAG]
            probability *= compute_conditional(potentials, transition_weights, tables, is_log_space, t, tag, next_tag)
        probabilities[index] = 1.0 if probability > 1.0 else probability
