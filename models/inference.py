"""Rewrite a trained network for faster prediction."""

import torch
from torch import Tensor, nn

from .batch import Layout
from .encoders.attention import SelfAttention
from .heads.tagging import TaggingHead
from .network import Network
from .ops import cpu_attention
from .ops.backend import CPU_KERNELS
from .ops.cpu_linear import LinearWeights, compute_linear, prepare_linear_weights
from .ops.linear import Linear
from .ops.weight_cache import enable_weight_cache, get_prepared_weights, pad_to_vector_width, strip_padding


def optimize_for_inference(network: Network, dtype: torch.dtype) -> None:
    """Fold attention, and convert the weights for `dtype` once. `network` can then neither be trained nor saved."""
    _fold_attention(network)
    enable_weight_cache(network.eval())
    for module in network.modules():
        # Autocast would round the weights identically on every call. The CPU kernels round as they pack.
        uses_cpu_kernel = isinstance(module, Linear) and module.backend == CPU_KERNELS
        if isinstance(module, nn.Linear) and not uses_cpu_kernel:
            module.to(dtype)


class FoldedAttention(nn.Module):
    """Computes `output(attention(hidden))` on the CPU kernels, without gradients.

    `attention.combine` and `output` are linear, so they are multiplied into the value projection. Each attention head
    then averages tag scores, which is cheaper if there are fewer tags than a head has channels.
    """

    def __init__(self, attention: SelfAttention, output: Linear) -> None:
        super().__init__()
        self.attention = attention
        self.output = output

    def forward(self, hidden: Tensor, layout: Layout) -> Tensor:
        attention = self.attention
        weights = get_prepared_weights(self, FoldedAttention._fold_weights)
        projected = compute_linear(hidden, weights, attention.project.allow_bf16_output)
        per_head = cpu_attention.compute_folded_attention(projected, layout, attention.head_count, attention.head_width)
        return self.output(hidden) + strip_padding(per_head.sum(1, dtype=torch.float32), self.output.out_features)

    def _fold_weights(self, use_bf16: bool) -> LinearWeights:
        attention, output = self.attention, self.output
        # The bias is handled as one more column.
        augmented = torch.cat([attention.project.weight, attention.project.bias[:, None]], 1)
        queries, keys, values = augmented.view(3, attention.head_count, -1, attention.width + 1)
        with torch.autocast("cpu", enabled=False):
            to_scores = (output.weight @ attention.combine.weight).unflatten(1, (attention.head_count, -1))
            values = to_scores.transpose(0, 1) @ values
            # A head's attention weights sum to 1, so a constant added to its values reaches the output unchanged.
            values[0, :, -1] += output.weight @ attention.combine.bias
        rows = torch.cat([pad_to_vector_width(matrix, -2).flatten(0, 1) for matrix in (queries, keys, values)])
        return prepare_linear_weights(rows[:, :-1], rows[:, -1].contiguous(), use_bf16)


def _fold_attention(network: Network) -> None:
    head, layer = network.head, network.layers[-1] if network.layers else None
    if not (isinstance(layer, SelfAttention) and isinstance(head, TaggingHead) and isinstance(head.output, Linear)):
        return
    if layer.backend == CPU_KERNELS and head.output.out_features <= layer.head_width:
        network.layers[-1] = FoldedAttention(layer, head.output)
        head.output = nn.Identity()
