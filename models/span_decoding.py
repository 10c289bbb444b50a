"""Select entities from span scores (N, K, W), for one span head or an ensemble. C is a number of candidate spans.

The scores are arrays or tensors. Only candidates are copied from a device, and torch is not imported.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from math import log
from typing import TYPE_CHECKING

import numpy as np

from ..corpora.spans import Sentence, Span
from .host_layout import HostLayout, convert_to_array
from .vocabulary import Ids

if TYPE_CHECKING:
    from torch import Tensor

type Scores = np.ndarray | Tensor
_ScoredSpan = tuple[Span, float]
# For each sentence, its predicted spans with their probabilities.
ScoredSpans = list[list[_ScoredSpan]]


@dataclass(frozen=True, slots=True)
class SpanDecoder:
    """Predicts the spans whose best type has a probability above `threshold`, unless a more probable span conflicts.

    Two overlapping spans conflict, unless one contains the other and `nested_types` has (outer type, inner type).
    """

    types: tuple[str, ...]
    nested_types: frozenset[tuple[str, str]]
    threshold: float

    def decode_spans(
        self,
        scores: Sequence[Scores],
        layout: HostLayout,
        compute_probabilities: Callable[[Ids], np.ndarray] | None = None,
    ) -> ScoredSpans:
        """`scores` has each head's. For several, `compute_probabilities` maps candidates (C, 2) to `types`' (C, K)."""
        candidates = find_candidates(scores, self.threshold)
        probabilities = (compute_probabilities or partial(compute_type_probabilities, scores[0]))(candidates)
        table, confidences = np.column_stack([candidates, probabilities.argmax(1)]), probabilities.max(1)
        rows, width_indices, type_indices = table[confidences > self.threshold].T
        sentence_indices = np.searchsorted(layout.host_starts, rows, "right") - 1
        starts = rows - layout.host_starts[sentence_indices]
        ends = starts + width_indices + 1
        columns = sentence_indices, starts, ends, type_indices, confidences[confidences > self.threshold]
        decoded: ScoredSpans = [[] for _ in layout.host_lengths]
        for index, start, end, type_index, confidence in zip(*(column.tolist() for column in columns), strict=True):
            decoded[index].append((Span(start, end, self.types[type_index]), confidence))
        return [self.resolve_conflicts(scored_spans) for scored_spans in decoded]

    def resolve_conflicts(self, scored_spans: list[_ScoredSpan]) -> list[_ScoredSpan]:
        """Select greedily by probability from one sentence's sorted `scored_spans`, and keep their order."""
        if all(left.end <= right.start for (left, _), (right, _) in pairwise(scored_spans)):
            return scored_spans
        selected, spans_by_index = [], defaultdict[int, list[Span]](list)
        for span, confidence in sorted(scored_spans, key=lambda scored_span: -scored_span[1]):
            indices = range(span.start, span.end)
            if all(self._can_nest(span, other) for index in indices for other in spans_by_index[index]):
                selected.append((span, confidence))
                for index in indices:
                    spans_by_index[index].append(span)
        return sorted(selected)

    def _can_nest(self, first: Span, second: Span) -> bool:
        outer, inner = (first, second) if _contains(first, second) else (second, first)
        return _contains(outer, inner) and (outer.type, inner.type) in self.nested_types


def find_candidates(scores: Sequence[Scores], threshold: float) -> Ids:
    """Return the sorted pairs (row, width - 1), shape (C, 2), that any of `scores` may rate above `threshold`.

    A type's probability is at most the sigmoid of its logit, so no other span needs a softmax.
    """
    is_candidate = np.zeros((len(scores[0]), max(logits.shape[2] for logits in scores)), np.bool_)
    for logits in scores:
        max_logits = logits.max(1) if isinstance(logits, np.ndarray) else convert_to_array(logits.amax(1))
        if np.isnan(max_logits).any():
            raise FloatingPointError("the span scores contain NaN")
        is_candidate[:, : logits.shape[2]] |= max_logits > log(threshold / (1 - threshold))
    return np.column_stack(np.divmod(np.flatnonzero(is_candidate), is_candidate.shape[1]))


def compute_type_probabilities(scores: Scores, candidates: Ids) -> np.ndarray:
    """Return the probability of each type, shape (C, K), at `candidates` (C, 2). It is 0 beyond the band."""
    rows, width_indices = candidates.T
    logits = convert_to_array(scores[rows, :, width_indices.clip(max=scores.shape[2] - 1)])
    # The logit of "no entity" is 0.
    shifts = logits.max(1, keepdims=True, initial=0)
    weights = np.exp(logits - shifts)
    return weights / (weights.sum(1, keepdims=True) + np.exp(-shifts)) * (width_indices < scores.shape[2])[:, None]


def collect_nested_types(sentences: Iterable[Sentence]) -> set[tuple[str, str]]:
    """Return each pair (outer type, inner type) of an entity and a shorter entity inside it."""
    pairs = set()
    for sentence in sentences:
        open_spans: list[Span] = []
        for span in sorted(sentence.entities, key=lambda span: (span.start, -span.end)):
            open_spans = [other for other in open_spans if other.end > span.start]
            pairs.update((other.type, span.type) for other in open_spans if _contains(other, span))
            open_spans.append(span)
    return pairs


def _contains(outer: Span, inner: Span) -> bool:
    """Equal offsets do not count, since a span has one type."""
    return (
        outer.start <= inner.start and inner.end <= outer.end and (outer.start, outer.end) != (inner.start, inner.end)
    )
