"""A head with a linear-chain CRF over the tags."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..batch import IGNORE_INDEX, Layout
from ..crf import cpu, dispatch
from ..crf.distribution import CRFDistribution
from ..crf.layer import CRF
from ..recipes import Recipe
from .base import Head, ParameterGroup
from .tagging import TaggingHead


class CRFHead(TaggingHead):
    def __init__(self, input_width: int, labels: Sequence[str], recipe: Recipe) -> None:
        super().__init__(input_width, labels, recipe)
        self.crf = CRF(len(self.tagset))

    @property
    def supports_capture(self) -> bool:
        return dispatch.select_kernels(self.crf.transitions) is not cpu

    def build_distribution(self, emissions: Tensor, layout: Layout) -> CRFDistribution:
        return CRFDistribution(emissions, layout, self.crf.potentials, self.constraints)

    def compute_loss(self, scores: Tensor, layout: Layout, targets: Tensor) -> Tensor:
        is_real_sentence = targets[layout.starts] != IGNORE_INDEX
        return (self.build_distribution(scores, layout).compute_loss(targets) * is_real_sentence).sum()

    def get_parameter_groups(self) -> list[ParameterGroup]:
        return [
            ParameterGroup(list(self.output.parameters()), self.recipe.lr),
            ParameterGroup(list(self.crf.parameters()), self.recipe.crf_lr, use_weight_decay=False),
        ]

    @torch.no_grad()
    def copy_weights(self, source: Head) -> None:
        super().copy_weights(source)
        if isinstance(source, CRFHead):
            ids, source_ids = self.match_tags(source)
            self.crf.start_transitions[ids] = source.crf.start_transitions[source_ids]
            self.crf.end_transitions[ids] = source.crf.end_transitions[source_ids]
            self.crf.transitions[ids[:, None], ids] = source.crf.transitions[source_ids[:, None], source_ids]
