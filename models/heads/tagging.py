"""The base of the heads that predict one BIO or BIOES tag for each character. K is the number of tags."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ...corpora.schemes import TagSet
from ...corpora.spans import Sentence
from ..batch import Layout
from ..crf.distribution import CRFDistribution
from ..crf.types import Constraints
from ..export.config import TagDecoding
from ..gold_tags import encode_gold_tags
from ..ops.linear import Linear
from ..recipes import Recipe
from ..vocabulary import Ids
from .base import Head, ScoredSpans


class TaggingHead(Head):
    """Its scores are emissions (N, K), and its targets are tag ids (N,)."""

    def __init__(self, input_width: int, labels: Sequence[str], recipe: Recipe) -> None:
        super().__init__(input_width, labels, recipe)
        self.tagset = TagSet(labels)
        self.constraints = Constraints(self.tagset)
        output = Linear(input_width, len(self.tagset))
        output.bias.data[self.tagset.outside] += recipe.outside_bias
        self.output: nn.Module = output

    @staticmethod
    def build_labels(types: Iterable[str], recipe: Recipe) -> list[str]:
        return list(TagSet.from_types(types, recipe.scheme).tags)

    @property
    def types(self) -> tuple[str, ...]:
        return self.tagset.types

    @abstractmethod
    def build_distribution(self, emissions: Tensor, layout: Layout) -> CRFDistribution:
        """Return the distribution over tag sequences that decoding and ensembles use."""

    def forward(self, hidden: Tensor, layout: Layout) -> Tensor:
        return self.output(hidden).float()

    def build_targets(self, sentences: Sequence[Sentence], type_counts: Mapping[str, int]) -> Ids:
        return encode_gold_tags(sentences, self.tagset, type_counts)

    def compute_training_loss(self, scores: Tensor, layout: Layout, targets: Tensor) -> Tensor:
        """Add the softmax-margin: the tag O scores `miss_cost` more inside a gold entity, so must lose by more."""
        if self.recipe.miss_cost:
            outside = self.tagset.outside
            scores[:, outside] += self.recipe.miss_cost * (targets != outside)
        return self.compute_loss(scores, layout, targets)

    def decode_spans(self, scores: Tensor, layout: Layout) -> ScoredSpans:
        return self.build_distribution(scores, layout).decode_spans(self.tagset)

    def describe_decoding(self) -> TagDecoding:
        layout = Layout.from_lengths(np.ones(1, np.int64))
        inputs = self.build_distribution(torch.zeros(1, len(self.tagset)), layout).inputs
        scores = {name: values.tolist() for name, values in inputs.potentials._asdict().items()}
        return TagDecoding(tags=list(self.tagset.tags), is_constrained=inputs.constraints is not None, **scores)

    @torch.no_grad()
    def copy_weights(self, source: Head) -> None:
        if isinstance(source, TaggingHead):
            tag_ids, source_ids = self.match_tags(source)
            for parameter, source_parameter in zip(self.output.parameters(), source.output.parameters(), strict=True):
                parameter[tag_ids] = source_parameter[source_ids]

    def match_tags(self, other: "TaggingHead") -> tuple[Tensor, Tensor]:
        """Return the ids, in this head and in `other`, of the tags that both have."""
        common = [tag for tag in self.tagset.tags if tag in other.tagset.index]
        ids, other_ids = (torch.tensor([head.tagset.index[tag] for tag in common]) for head in (self, other))
        return ids, other_ids
