"""Decode the weighted mean of several span heads' probabilities."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from torch import Tensor

from ..corpora.spans import Sentence
from .batch import Layout
from .heads.base import ScoredSpans
from .heads.span import SpanHead
from .span_decoding import SpanDecoder, compute_type_probabilities, find_candidates
from .vocabulary import Ids

# A span that is not gold, and that every head rates below this, has about the same likelihood under any weights.
_MIN_INFORMATIVE_PROBABILITY = 0.01


class SpanEnsemble:
    """It has the types of every head, allows any head's nesting, and uses the weighted mean of their thresholds.

    A probability is the weighted mean over the heads that have the span's type and reach its width.
    The methods take one tensor of scores for each head.
    """

    def __init__(self, heads: Sequence[SpanHead], weights: Sequence[float]) -> None:
        self._heads, self._weights = heads, weights
        self.types = tuple(sorted({name for head in heads for name in head.types}))
        self._decoder = SpanDecoder(
            self.types,
            frozenset(pair for head in heads for pair in head.decoder.nested_types),
            sum(weight * head.decoder.threshold for head, weight in zip(heads, weights, strict=True)),
        )
        self._type_indices = [[self.types.index(name) for name in head.types] for head in heads]

    def decode_spans(self, scores: Sequence[Tensor], layout: Layout) -> ScoredSpans:
        return self._decoder.decode_spans(scores, layout, partial(self._average_probabilities, scores))

    def compute_gold_likelihoods(
        self, scores: Sequence[Tensor], layout: Layout, sentences: Sequence[Sentence], type_counts: Mapping[str, int]
    ) -> np.ndarray:
        """Return each head's probability of the gold class of each informative span, shape (span_count, head_count)."""
        gold_types = {
            (offset + span.start, span.end - span.start - 1): self.types.index(span.type)
            for offset, sentence in zip(layout.host_starts.tolist(), sentences, strict=True)
            for span in sentence.entities
            if span.type in self.types
        }
        predicted = map(tuple, find_candidates(scores, _MIN_INFORMATIVE_PROBABILITY).tolist())
        classes = dict.fromkeys(predicted, len(self.types)) | gold_types
        candidates = np.array(list(classes), np.int64).reshape(-1, 2)
        probabilities = self._align_probabilities(scores, candidates)[0]
        no_entity = (1 - probabilities.sum(2, keepdims=True)).clip(min=0)
        return np.concatenate([probabilities, no_entity], 2)[:, range(len(classes)), list(classes.values())].T

    def _average_probabilities(self, scores: Sequence[Tensor], candidates: Ids) -> np.ndarray:
        probabilities, weights = self._align_probabilities(scores, candidates)
        return ((probabilities * weights).sum(0) / weights.sum(0).clip(min=1e-30)).clip(max=1)

    def _align_probabilities(self, scores: Sequence[Tensor], candidates: Ids) -> tuple[np.ndarray, np.ndarray]:
        """Return each head's probabilities of `types` at `candidates`, and its weights, which are 0 where it has none.

        Both have the shape (head_count, len(candidates), len(types)).
        """
        probabilities, weights = np.zeros((2, len(scores), len(candidates), len(self.types)), np.float32)
        for index, (head, type_indices) in enumerate(zip(self._heads, self._type_indices, strict=True)):
            probabilities[index][:, type_indices] = compute_type_probabilities(scores[index], candidates)
            weights[index][:, type_indices] = self._weights[index] * (candidates[:, 1:] < head.max_width)
        return probabilities, weights
