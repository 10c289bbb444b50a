"""Multi-head self-attention within each sentence, with a residual connection."""

from torch import Tensor, nn

from ..batch import Layout
from ..ops.backend import BackendModule
from ..ops.linear import Linear
from ..recipes import Recipe


class SelfAttention(BackendModule):
    def __init__(self, input_width: int, recipe: Recipe) -> None:
        super().__init__()
        self.width = input_width
        self.head_count = recipe.attention_heads
        self.head_width = input_width // self.head_count
        self.project = Linear(input_width, 3 * input_width)
        self.project.allow_bf16_output = True
        self.combine = Linear(input_width, input_width)
        # The layer starts as the identity, so training starts from the plain BiLSTM that it is compared with.
        nn.init.zeros_(self.combine.weight)
        nn.init.zeros_(self.combine.bias)

    def forward(self, hidden: Tensor, layout: Layout) -> Tensor:
        projected = self.project(hidden).unflatten(1, (3, self.head_count, self.head_width))
        return hidden + self.combine(self.backend.compute_attention(projected, layout, 0.0).flatten(1))
