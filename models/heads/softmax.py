"""A head that classifies each character independently."""

from torch import Tensor, nn

from ..batch import IGNORE_INDEX, Layout
from ..crf.distribution import CRFDistribution
from .tagging import TaggingHead


class SoftmaxHead(TaggingHead):
    def compute_loss(self, scores: Tensor, layout: Layout, targets: Tensor) -> Tensor:
        return nn.functional.cross_entropy(scores, targets, ignore_index=IGNORE_INDEX, reduction="sum")

    def build_distribution(self, emissions: Tensor, layout: Layout) -> CRFDistribution:
        """Return a CRF with zero transition scores. Without constraints, its best path is the argmax."""
        constraints = None if self.recipe.decoding == "argmax" else self.constraints
        return CRFDistribution.from_emissions(emissions, layout, constraints)
