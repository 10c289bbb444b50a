"""Convert weights to the padded and packed forms that the CPU kernels take, and cache those for inference."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ..cpu.simd import FLOAT_LANES

_CACHE_ATTRIBUTE = "_prepared_weights"


def enable_weight_cache(root: nn.Module) -> None:
    """Prepare the weights of `root` once, not for every batch. They must not change afterwards."""
    for module in root.modules():
        vars(module)[_CACHE_ATTRIBUTE] = {}


def has_weight_cache(module: nn.Module) -> bool:
    return _CACHE_ATTRIBUTE in vars(module) and not torch.is_grad_enabled()


def is_bf16_enabled() -> bool:
    """Return whether the CPU kernels should multiply in bfloat16."""
    return torch.is_autocast_enabled("cpu")


def get_prepared_weights[Module: nn.Module, Weights](
    module: Module, prepare: Callable[[Module, bool], Weights]
) -> Weights:
    """Return `prepare(module, is_bf16_enabled())`, from the module's cache if it has one."""
    use_bf16 = is_bf16_enabled()
    cache = vars(module)[_CACHE_ATTRIBUTE] if has_weight_cache(module) else {}
    if use_bf16 not in cache:
        cache[use_bf16] = prepare(module, use_bf16)
    return cache[use_bf16]


def pad_to_vector_width(tensor: Tensor, dimension: int) -> Tensor:
    """Append zeros to `dimension`, a negative index, up to a multiple of `FLOAT_LANES`."""
    padding = -tensor.shape[dimension] % FLOAT_LANES
    return nn.functional.pad(tensor, (0, 0) * (-1 - dimension) + (0, padding)) if padding else tensor


def strip_padding(tensor: Tensor, width: int) -> Tensor:
    """Return the first `width` entries of the last dimension."""
    return tensor if tensor.shape[-1] == width else tensor[..., :width]
