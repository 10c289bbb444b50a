"""Ensembles of heads. That of tagging heads decodes their mean marginals, under the tag scheme's constraints."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from ..corpora.schemes import TagSet
from ..corpora.spans import Sentence, Span
from .batch import Layout
from .crf.distribution import CRFDistribution
from .crf.types import Constraints
from .ensemble_kinds import get_ensemble_kind
from .gold_tags import encode_gold_tags
from .heads.base import ScoredSpans
from .heads.tagging import TaggingHead
from .network import Network
from .span_ensemble import SpanEnsemble

_BIO_PREFIXES = {"E-": "I-", "S-": "B-"}


class Ensemble(Protocol):
    """Combines the `scores` of several heads, one tensor for each. `types` are those of any head."""

    types: tuple[str, ...]

    def decode_spans(self, scores: Sequence[Tensor], layout: Layout, /) -> ScoredSpans:
        """Return the entities of each sentence, sorted by start."""
        ...

    def compute_gold_likelihoods(
        self, scores: Sequence[Tensor], layout: Layout, sentences: Sequence[Sentence], type_counts: Mapping[str, int], /
    ) -> np.ndarray:
        """Return each head's probability of each gold label of `sentences`, shape (label_count, head_count)."""
        ...


class MarginalEnsemble:
    """`tagset` has the types of every head. It is BIO if any head is, since BIOES marginals sum exactly to BIO's.

    A type's probability is the weighted mean over the heads that have that type.
    The methods take one tensor of emissions for each head.
    """

    def __init__(self, heads: Sequence[TaggingHead], weights: Sequence[float]) -> None:
        self._heads = heads
        scheme = "BIO" if any(head.tagset.scheme == "BIO" for head in self._heads) else "BIOES"
        self.tagset = TagSet.from_types({name for head in heads for name in head.types}, scheme)
        self.types = self.tagset.types
        self._weights = weights
        # The total weight of the heads that have each type, for the types that some head lacks.
        self._partial_weights = {
            name: sum(weight for head, weight in zip(heads, weights, strict=True) if name in head.types)
            for name in self.tagset.types
            if any(name not in head.types for head in heads)
        }
        self._constraints = Constraints(self.tagset)
        self._tag_ids = [torch.tensor([self._find_tag_id(tag) for tag in head.tagset.tags]) for head in self._heads]

    def compute_marginals(self, emissions: Sequence[Tensor], layout: Layout) -> list[Tensor]:
        """Return each head's marginals over `tagset`, on the CPU, shape (row_count, len(tagset))."""
        zeros = torch.zeros(layout.row_count, len(self.tagset), dtype=torch.float32, device="cpu")
        return [
            zeros.index_add(1, tag_ids, head.build_distribution(scores, layout).compute_marginals().cpu())
            for head, tag_ids, scores in zip(self._heads, self._tag_ids, emissions, strict=True)
        ]

    def decode_spans(self, emissions: Sequence[Tensor], layout: Layout) -> ScoredSpans:
        """Decode the legal tag sequence whose mean marginals have the largest product."""
        mean = self._average_marginals(self.compute_marginals(emissions, layout))
        host_layout = Layout.from_lengths(layout.host_lengths)
        paths = CRFDistribution.from_emissions(mean.clamp_min(1e-30).log(), host_layout, self._constraints).decode()
        spans = [self.tagset.decode(path) for path in paths]
        probabilities = iter(self._compute_span_probabilities(emissions, layout, spans))
        return [[(span, next(probabilities)) for span in sentence_spans] for sentence_spans in spans]

    def compute_gold_likelihoods(
        self, emissions: Sequence[Tensor], layout: Layout, sentences: Sequence[Sentence], type_counts: Mapping[str, int]
    ) -> np.ndarray:
        """Return each head's marginal of each gold tag, shape (row_count, head_count)."""
        tags = encode_gold_tags(sentences, self.tagset, type_counts)
        rows = np.arange(len(tags))
        return np.stack([marginals.numpy()[rows, tags] for marginals in self.compute_marginals(emissions, layout)], 1)

    def _average_marginals(self, marginals: Sequence[Tensor]) -> Tensor:
        weighted_sum = torch.as_tensor(sum(map(torch.mul, marginals, self._weights)))
        if not self._partial_weights:
            return weighted_sum
        total_weights = [self._partial_weights.get(tag[2:]) or 1.0 for tag in self.tagset.tags]
        mean = weighted_sum / torch.tensor(total_weights, dtype=torch.float32, device="cpu")
        # A head's O includes the types that it lacks, so O gives up what those gained. It keeps at least the
        # probability that every head predicts O.
        outside = self.tagset.outside
        all_outside = torch.stack([head_marginals[:, outside] for head_marginals in marginals]).prod(0)
        mean[:, outside] = (mean[:, outside] - (mean - weighted_sum).sum(1)).maximum(all_outside)
        return mean

    def _compute_span_probabilities(
        self, emissions: Sequence[Tensor], layout: Layout, spans: Sequence[Sequence[Span]]
    ) -> list[float]:
        """Return the weighted mean over the heads that have its type, for each of the concatenated `spans`."""
        span_types = [span.type for sentence_spans in spans for span in sentence_spans]
        total = np.zeros(len(span_types))
        for head, scores, weight in zip(self._heads, emissions, self._weights, strict=True):
            known = [[span for span in sentence_spans if span.type in head.types] for sentence_spans in spans]
            by_sentence = head.build_distribution(scores, layout).compute_span_probabilities(known, head.tagset)
            indices = [index for index, name in enumerate(span_types) if name in head.types]
            total[indices] += weight * np.array([value for values in by_sentence for value in values])
        total /= [self._partial_weights.get(name) or 1.0 for name in span_types]
        return total.clip(max=1).tolist()

    def _find_tag_id(self, tag: str) -> int:
        return self.tagset.index[tag if tag in self.tagset.index else _BIO_PREFIXES[tag[:2]] + tag[2:]]


# By the result of `get_ensemble_kind`, which also ensures that the heads are of the class that each expects.
ENSEMBLES: dict[str, Callable[[Any, Sequence[float]], Ensemble]] = {"tags": MarginalEnsemble, "spans": SpanEnsemble}


def create_ensemble(networks: Sequence[Network], weights: Sequence[float]) -> Ensemble:
    """Return the ensemble of the heads of `networks`, for `weights` that sum to 1."""
    kind = get_ensemble_kind([network.config.recipe for network in networks])
    return ENSEMBLES[kind]([network.head for network in networks], weights)
