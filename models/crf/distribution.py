"""The distribution over the tag sequences of a batch. B is the number of sentences and K the number of tags."""

from typing import Any, Self, cast

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..batch import IGNORE_INDEX, Layout
from . import cpu, dispatch
from .decoding import CRFDecoder
from .types import Constraints, KernelInputs, LossAndGradients, Potentials, get_unconstrained_pattern


class CRFDistribution(CRFDecoder[KernelInputs]):
    """`emissions` has the shape (..., K), and `layout` indexes its N flattened rows."""

    def __init__(
        self, emissions: Tensor, layout: Layout, potentials: Potentials, constraints: Constraints | None
    ) -> None:
        rows = emissions.detach().reshape(-1, emissions.shape[-1]).contiguous()
        # The kernels check no bounds.
        row_count, tag_count = rows.shape
        expected_shape = (layout.row_count, potentials.start.numel())
        if (row_count, tag_count) != expected_shape:
            raise ValueError(f"emissions must have (row_count, tag_count)={expected_shape}, got {tuple(rows.shape)}")
        is_double = torch.float64 in (rows.dtype, potentials.transitions.dtype)
        table = None if constraints is None else constraints.get_tensor(rows.device)
        pattern = get_unconstrained_pattern(tag_count) if constraints is None else constraints.pattern
        self._emissions = emissions
        inputs = KernelInputs(rows.double() if is_double else rows.float(), layout, potentials, table, pattern)
        self._kernels = dispatch.select_kernels(inputs.emissions)
        super().__init__(inputs, self._kernels.decode_viterbi)

    @classmethod
    def from_emissions(cls, emissions: Tensor, layout: Layout, constraints: Constraints | None) -> Self:
        """Return the distribution whose start, transition and end scores are all 0."""
        zeros = emissions.new_zeros(emissions.shape[-1], emissions.shape[-1])
        return cls(emissions, layout, Potentials(zeros[0], zeros, zeros[0]), constraints)

    def compute_loss(self, tags: Tensor) -> Tensor:
        """Return each sentence's negative log-likelihood (B,), in float32 or wider.

        `tags` (N,) is contiguous int64 in range(K), which the caller must ensure: checking would synchronize a GPU.
        For a sentence whose tags are all `IGNORE_INDEX`, the result is the log partition function.
        """
        layout, potentials = self.inputs.layout, self.inputs.potentials
        if tags.shape != (layout.row_count,):
            raise ValueError(f"tags.shape must be (row_count,)=({layout.row_count},), got {tuple(tags.shape)}")
        needs_gradients = torch.is_grad_enabled() and any(
            tensor.requires_grad for tensor in (self._emissions, *potentials)
        )
        result = self._kernels.compute_loss_and_gradients(self.inputs, tags, needs_gradients)
        if not needs_gradients:
            return _match_emissions(result.losses, self._emissions)
        return cast(Tensor, _PrecomputedLoss.apply(result, layout.sentence_indices, self._emissions, *potentials))

    def compute_marginals(self) -> Tensor:
        """Return the probability of each tag at each position, shaped as the emissions, and 0 on padding."""
        rows = self.inputs.emissions
        no_tags = rows.new_full((len(rows),), IGNORE_INDEX, dtype=torch.int64)
        if self._kernels is cpu:
            result = cpu.compute_loss_and_gradients(self.inputs, no_tags, True, with_counts=False)
        else:
            result = self._kernels.compute_loss_and_gradients(self.inputs, no_tags, True)
        return _match_emissions(result.emissions, self._emissions).view(self._emissions.shape)


class _PrecomputedLoss(torch.autograd.Function):
    """The kernels compute the gradients with the loss, while a sentence is in cache. Backward only scales them."""

    @staticmethod
    def forward(
        ctx: Any, result: LossAndGradients, sentence_indices: Tensor, emissions: Tensor, *potentials: Tensor
    ) -> Tensor:
        ctx.save_for_backward(result.emissions, result.potentials, sentence_indices.to(result.emissions.device))
        ctx.emissions_shape = emissions.shape
        ctx.emissions_device, ctx.potentials_device = emissions.device, potentials[0].device
        return _match_emissions(result.losses, emissions)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_losses: Tensor) -> tuple[Tensor | None, ...]:  # pyright: ignore[reportIncompatibleMethodOverride]
        grad_emissions, grad_tables, sentence_indices = ctx.saved_tensors
        weights = grad_losses.to(grad_emissions.device)
        row_weights = weights.index_select(0, sentence_indices)
        grad_emissions = (grad_emissions * row_weights[:, None]).to(ctx.emissions_device).view(ctx.emissions_shape)
        grad_table = torch.tensordot(weights.to(grad_tables.dtype), grad_tables, 1)
        grad_table = grad_table.to(ctx.potentials_device, grad_emissions.dtype)
        return None, None, grad_emissions, grad_table[-2], grad_table[:-2], grad_table[-1]


def _match_emissions(result: Tensor, emissions: Tensor) -> Tensor:
    """Move `result` to the device of `emissions`, as float64 if they are and otherwise as float32."""
    return result.to(emissions.device, torch.float64 if emissions.dtype == torch.float64 else torch.float32)
