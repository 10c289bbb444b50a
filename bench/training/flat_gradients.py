"""Gradients as views of one buffer, which a CUDA graph can accumulate into and one all-reduce can sum."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

# In elements. The fused optimizer's vectorized loads need aligned gradients.
_ALIGNMENT = 16
# GPU kernels sum in no fixed order, in bf16 at worst. The second bound is for a gradient that is all rounding error.
_RELATIVE_TOLERANCE = 2e-2
_TOLERANCE_OF_TOTAL_NORM = 1e-4


class FlatGradients:
    """Sets the `grad` of each of `named_parameters` that is trainable to a view of `buffer`."""

    def __init__(self, named_parameters: Iterable[tuple[str, nn.Parameter]]) -> None:
        parameters = {name: parameter for name, parameter in named_parameters if parameter.requires_grad}
        self._names = list(parameters)
        self._sizes = [parameter.numel() + -parameter.numel() % _ALIGNMENT for parameter in parameters.values()]
        self.buffer = next(iter(parameters.values())).new_zeros(sum(self._sizes))
        for parameter, chunk in zip(parameters.values(), self.buffer.split(self._sizes), strict=True):
            parameter.grad = chunk[: parameter.numel()].view_as(parameter)

    def find_mismatch(self, expected: Tensor) -> str | None:
        """Return the first parameter whose gradient is not that in `expected`, a copy of `buffer` that is modified."""
        norms = self._compute_norms(expected)
        errors = self._compute_norms(expected.sub_(self.buffer))
        is_close = errors <= _RELATIVE_TOLERANCE * norms + _TOLERANCE_OF_TOTAL_NORM * norms.norm()
        return next((name for name, is_match in zip(self._names, is_close.tolist(), strict=True) if not is_match), None)

    def _compute_norms(self, buffer: Tensor) -> Tensor:
        return torch.stack([chunk.norm() for chunk in buffer.split(self._sizes)])
