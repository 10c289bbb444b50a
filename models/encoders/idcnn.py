"""Iterated dilated convolutions (Strubell et al. 2017): one block, applied several times with the same weights."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..batch import Layout
from ..ops.backend import BackendModule
from ..ops.dropout import Dropout
from ..ops.linear import Linear
from ..recipes import INITIAL_SCALE, Recipe


class IDCNN(BackendModule):
    def __init__(self, input_width: int, recipe: Recipe, dilations: Sequence[int]) -> None:
        super().__init__()
        self.width = width = recipe.hidden_size
        self.dilations = dilations
        self.iterations = recipe.iterations
        self.project = Linear(input_width, width)
        # Shape (3 taps, input channels, output channels), with He initialization.
        self.kernels = nn.ParameterList(torch.randn(3, width, width) * (2 / (3 * width)) ** 0.5 for _ in dilations)
        # A small residual branch lets the embeddings reach the output from the first update.
        self.kernels[-1].data.mul_(0.1)
        self.biases = nn.ParameterList(torch.zeros(width) for _ in dilations)
        self.norm = nn.LayerNorm(width)
        self.dropout = Dropout(recipe.dropout)

    def forward(self, hidden: Tensor, layout: Layout) -> Tensor:
        # Rescaled, since the block's output would dominate the small initial embeddings in the residual sum.
        state = self.project(hidden).float().div_(INITIAL_SCALE)
        return self.backend.compute_idcnn(self, state, layout)

    def stack_parameters(self) -> tuple[Tensor, Tensor]:
        """Return the kernels (layer_count, 3, width, width) and the biases (layer_count, width)."""
        return torch.stack(list(self.kernels)), torch.stack(list(self.biases))
