"""A pretrained encoder's linear layers on the CPU. With cached weights, they skip some of the library's packing."""

from functools import cache

import torch
from torch import Tensor, nn

from ..devices import CPU, has_bf16
from .weight_cache import get_prepared_weights, has_weight_cache

# Up to this row count, MKL is faster with the weight as the left operand, even though the result must be transposed.
_MAX_TRANSPOSED_ROWS = 128
# The row count for which oneDNN chooses a packed layout.
_ROW_COUNT_HINT = 1024


def compute_wide_linear(layer: nn.Linear, inputs: Tensor) -> Tensor:
    weight, bias = layer.weight, layer.bias
    if has_weight_cache(layer):
        if weight.dtype == torch.bfloat16 and has_prepacked_linear():
            packed = get_prepared_weights(layer, _prepack_weight)
            return torch.ops.mkldnn._linear_pointwise(inputs.bfloat16(), packed, bias, "none", [], "")
        if weight.dtype == torch.float32 and inputs.numel() <= _MAX_TRANSPOSED_ROWS * layer.in_features:
            product = (weight @ inputs.reshape(-1, layer.in_features).T).T.contiguous()
            return (product if bias is None else product.add_(bias)).view(*inputs.shape[:-1], -1)
    return nn.functional.linear(inputs, weight, bias)


@cache
def has_prepacked_linear() -> bool:
    """Return whether torch has oneDNN's bf16 operators for prepacked weights, which have no public equivalent."""
    operators = ("_linear_pointwise", "_reorder_linear_weight")
    return has_bf16(CPU) and all(hasattr(torch.ops.mkldnn, name) for name in operators)


def _prepack_weight(layer: nn.Linear, use_bf16: bool) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), _ROW_COUNT_HINT)
