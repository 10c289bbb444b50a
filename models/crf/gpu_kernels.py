"""The CRF's recurrences as Triton kernels: one program per sentence, with the transitions in its registers.

R is rows of emissions and B is sentences. K is `TAGS`, and `BLOCK` is the next power of two; lanes beyond K hold -inf.
Both kernels take `emissions` (R, K), the potentials `start_scores` (K,), `transitions` (K, K) and `end_scores` (K,),
and `constraints` (K + 2, K). `rows` (2, B) holds the sentences' start rows and lengths, and position t of a sentence is
row `start_row + t * row_stride`. Loops use `while`, since Triton 3.6's interpreter cannot run `for` over a loaded
length.
"""

# Triton interprets annotations as its own types, and pyright cannot analyze its functions.
# ruff: noqa: ANN001, ANN201, ANN202
# pyright: reportGeneralTypeIssues=false, reportOperatorIssue=false, reportMissingImports=false

import triton
import triton.language as tl

_NEGATIVE_INFINITY = tl.constexpr(float("-inf"))
# Triton would otherwise compile a new variant for a stride of 1 or an unaligned address, which would not be validated.
_UNSPECIALIZED = ["emissions", "start_scores", "transitions", "end_scores", "constraints", "rows", "row_stride", "path"]


@triton.jit
def _build_lane_mask(condition, lanes, TAGS: tl.constexpr):
    """Return `(lanes < TAGS) & condition`, an expression that Triton 3.9's interpreter does not accept as a mask."""
    return lanes < tl.where(condition, TAGS, 0)


@triton.jit
def _load_constrained(potentials, constraints, offsets, mask):
    """Return `potentials + constraints` at `offsets` in float64, and -inf outside `mask`."""
    penalties = tl.load(constraints + offsets, mask, other=0.0)
    return tl.load(potentials + offsets, mask, other=_NEGATIVE_INFINITY).to(tl.float64) + penalties


@triton.jit
def _load_potentials(start_scores, transitions, end_scores, constraints, TAGS: tl.constexpr, BLOCK: tl.constexpr):
    """Return the constrained start scores (BLOCK,), transitions (BLOCK, BLOCK) and end scores (BLOCK,)."""
    lanes = tl.arange(0, BLOCK)
    pair_mask = (lanes[:, None] < TAGS) & (lanes[None, :] < TAGS)
    start_tile = _load_constrained(start_scores, constraints + TAGS * TAGS, lanes, lanes < TAGS)
    end_tile = _load_constrained(end_scores, constraints + (TAGS + 1) * TAGS, lanes, lanes < TAGS)
    transition_tile = _load_constrained(transitions, constraints, lanes[:, None] * TAGS + lanes[None, :], pair_mask)
    return start_tile, transition_tile, end_tile


@triton.jit
def _load_scores(emissions, row, t, length, start_tile, end_tile, TAGS: tl.constexpr, BLOCK: tl.constexpr):
    """Return `emissions[row]` in float64, plus the start scores if `t` is first and the end scores if it is last."""
    lanes = tl.arange(0, BLOCK)
    scores = tl.load(emissions + row * TAGS + lanes, lanes < TAGS, other=_NEGATIVE_INFINITY).to(tl.float64)
    return scores + tl.where(t == 0, start_tile, 0.0) + tl.where(t == length - 1, end_tile, 0.0)


@triton.jit
def _compute_shift(values):
    """Return the maximum along axis 0, or 0 for -inf. `tl.max` ignores NaN, which reappears in the exponential sum."""
    maxima = tl.max(values, 0)
    return tl.where(maxima > _NEGATIVE_INFINITY, maxima, 0.0)


@triton.jit(do_not_specialize=[*_UNSPECIALIZED, "with_gradients", "alphas", "losses", "d_emissions", "d_potentials"])
def compute_loss_and_gradients(
    emissions,
    start_scores,
    transitions,
    end_scores,
    constraints,
    rows,
    row_stride,
    path,
    with_gradients,
    alphas,
    losses,
    d_emissions,
    d_potentials,
    TAGS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Run the forward recurrence in log-space, then compute the marginals from right to left, in one launch.

        alpha[t, j] = scores[t, j] + log sum over i of exp(alpha[t - 1, i] + transitions[i, j])

    It fills `losses` (B,) for the gold `path` (R,) and, if `with_gradients`, `d_emissions` (R, K) and `d_potentials`
    (B, K + 2, K). `alphas` (R, K) is a scratch buffer. Each alpha is shifted so that its maximum is 0. The (K, K)
    exponentials use the dtype of `emissions`, but alpha, log Z and the gold score accumulate in float64, so that a
    small loss is not lost to cancellation.
    """
    sentence = tl.program_id(0)
    start_row, length = tl.load(rows + sentence), tl.load(rows + tl.num_programs(0) + sentence)
    lanes = tl.arange(0, BLOCK)
    start_tile, float64_transitions, end_tile = _load_potentials(
        start_scores, transitions, end_scores, constraints, TAGS, BLOCK
    )
    transition_tile = float64_transitions.to(emissions.dtype.element_ty)
    incoming = tl.zeros([BLOCK], tl.float64)
    alpha = tl.zeros([BLOCK], tl.float64)
    gold_scores = tl.zeros([BLOCK], tl.float64)
    log_z = tl.zeros([], tl.float64)
    t = tl.zeros([], tl.int64)
    while t < length:
        row = start_row + t * row_stride
        scores = _load_scores(emissions, row, t, length, start_tile, end_tile, TAGS, BLOCK)
        tag, previous_tag = tl.load(path + row), tl.load(path + row - row_stride, t > 0, other=-1)
        outgoing = _load_constrained(
            transitions, constraints, previous_tag * TAGS + lanes, _build_lane_mask(previous_tag >= 0, lanes, TAGS)
        )
        gold_scores += tl.where(lanes == tag, scores + tl.where(previous_tag >= 0, outgoing, 0.0), 0.0)
        alpha = incoming + scores
        shift = _compute_shift(alpha)
        alpha -= shift
        log_z += shift
        rounded_alpha = alpha.to(transition_tile.dtype)
        tl.store(alphas + row * TAGS + lanes, rounded_alpha, lanes < TAGS)
        pair_scores = rounded_alpha[:, None] + transition_tile
        column_shifts = _compute_shift(pair_scores)
        log_sums = tl.log(tl.sum(tl.exp(pair_scores - column_shifts[None, :]), 0))
        incoming = column_shifts.to(tl.float64) + log_sums.to(tl.float64)
        t += 1
    tl.store(losses + sentence, log_z + tl.log(tl.sum(tl.exp(alpha), 0)) - tl.sum(gold_scores, 0))

    if with_gradients != 0:
        tl.debug_barrier()  # Another thread of this program may have stored the alphas that this one loads.
        d_table = d_potentials + sentence.to(tl.int64) * (TAGS + 2) * TAGS
        marginals = tl.exp(alpha).to(transition_tile.dtype)
        d_transitions = tl.zeros([BLOCK, BLOCK], transition_tile.dtype)
        position = length - 1
        while position >= 0:
            current_row = start_row + position * row_stride
            marginals /= tl.sum(marginals, 0)  # Without this, rounding error accumulates along a long sentence.
            target_tag = tl.load(path + current_row)
            source_tag = tl.load(path + current_row - row_stride, position > 0, other=-1)
            gradient = marginals - (lanes == target_tag).to(transition_tile.dtype)
            tl.store(d_emissions + current_row * TAGS + lanes, gradient, lanes < TAGS)
            tl.store(d_table + TAGS * TAGS + lanes, gradient, _build_lane_mask(position == 0, lanes, TAGS))
            end_mask = _build_lane_mask(position == length - 1, lanes, TAGS)
            tl.store(d_table + (TAGS + 1) * TAGS + lanes, gradient, end_mask)
            # P(tag t-1 = i | tag t = j) is the softmax of column j. At position 0, every column is entirely -inf.
            previous_alpha = tl.load(
                alphas + (current_row - row_stride) * TAGS + lanes,
                _build_lane_mask(position > 0, lanes, TAGS),
                other=_NEGATIVE_INFINITY,
            )
            joint = previous_alpha[:, None] + transition_tile
            joint = tl.exp(joint - _compute_shift(joint)[None, :])
            column_sums = tl.sum(joint, 0)
            joint *= (marginals / tl.where(column_sums == 0, 1.0, column_sums))[None, :]
            is_gold_pair = (lanes[:, None] == source_tag) & (lanes[None, :] == target_tag)
            d_transitions += joint - is_gold_pair.to(transition_tile.dtype)
            marginals = tl.sum(joint, 1)
            position -= 1
        pair_mask = (lanes[:, None] < TAGS) & (lanes[None, :] < TAGS)
        tl.store(d_table + lanes[:, None] * TAGS + lanes[None, :], d_transitions, pair_mask)


@triton.jit(do_not_specialize=[*_UNSPECIALIZED, "backpointers", "path_scores"])
def decode_viterbi(
    emissions,
    start_scores,
    transitions,
    end_scores,
    constraints,
    rows,
    row_stride,
    path,
    backpointers,
    path_scores,
    TAGS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Fill `path` (R,) and `path_scores` (B,) by the Viterbi recurrence, in float64 as on the CPU.

        best[t, j] = scores[t, j] + max over i of (best[t - 1, i] + transitions[i, j])

    `backpointers` (R, K) is a scratch buffer. A path's score is NaN if any score is NaN or +inf.
    """
    sentence = tl.program_id(0)
    start_row, length = tl.load(rows + sentence), tl.load(rows + tl.num_programs(0) + sentence)
    lanes = tl.arange(0, BLOCK)
    start_tile, transition_tile, end_tile = _load_potentials(
        start_scores, transitions, end_scores, constraints, TAGS, BLOCK
    )
    invalid_counts = tl.sum(tl.where(transition_tile < -_NEGATIVE_INFINITY, 0, 1), 0)
    incoming = tl.zeros([BLOCK], tl.float64)
    best = tl.zeros([BLOCK], tl.float64)
    t = tl.zeros([], tl.int64)
    while t < length:
        row = start_row + t * row_stride
        scores = _load_scores(emissions, row, t, length, start_tile, end_tile, TAGS, BLOCK)
        invalid_counts += tl.where(scores < -_NEGATIVE_INFINITY, 0, 1)
        best = incoming + scores
        incoming, best_sources = tl.max(best[:, None] + transition_tile, 0, return_indices=True)
        tl.store(backpointers + row * TAGS + lanes, best_sources, lanes < TAGS)
        t += 1
    best_score, tag = tl.max(best, 0, return_indices=True)
    tl.store(path_scores + sentence, tl.where(tl.sum(invalid_counts, 0) == 0, best_score, float("nan")))

    tl.debug_barrier()
    while t > 0:
        t -= 1
        tag = tl.minimum(tl.maximum(tag, 0), TAGS - 1)  # With NaN scores, an argmax can be any lane.
        tl.store(path + start_row + t * row_stride, tag)
        tag = tl.load(backpointers + (start_row + (t - 1) * row_stride) * TAGS + tag, t > 0, other=0)
