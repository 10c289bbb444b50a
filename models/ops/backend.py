"""Select the implementation of the layers' operations.

A backend is an attribute of each layer, and no layer inspects its input's device. `Network.move_to` sets it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from ..batch import Layout
from . import cpu_attention, cpu_dropout, cpu_idcnn, cpu_linear, cpu_lstm, cpu_spans, reference, wide_linear
from .weight_cache import get_prepared_weights, strip_padding

if TYPE_CHECKING:
    from ..encoders.idcnn import IDCNN
    from .linear import Linear


@dataclass(frozen=True, slots=True)
class Backend:
    """The functions of `reference` document each operation. A pretrained encoder pads its rows to `row_multiple`."""

    compute_linear: "Callable[[Linear, Tensor], Tensor]"
    compute_wide_linear: Callable[[nn.Linear, Tensor], Tensor]
    apply_dropout: Callable[[Tensor, float], Tensor]
    compute_attention: Callable[[Tensor, Layout, float], Tensor]
    compute_bilstm: Callable[[Tensor, Layout, nn.LSTM, nn.LSTM], Tensor]
    compute_idcnn: "Callable[[IDCNN, Tensor, Layout], Tensor]"
    compute_span_scores: Callable[[Tensor, Tensor, Tensor, Layout], Tensor]
    row_multiple: int


def _compute_linear_on_cpu(layer: "Linear", inputs: Tensor) -> Tensor:
    weights = get_prepared_weights(
        layer, lambda module, use_bf16: cpu_linear.prepare_linear_weights(module.weight, module.bias, use_bf16)
    )
    return strip_padding(cpu_linear.compute_linear(inputs, weights, layer.allow_bf16_output), layer.out_features)


# Standard torch operators, for any device and dtype. `torch.export` and CUDA graphs need this one.
REFERENCE = Backend(
    compute_linear=reference.compute_linear,
    compute_wide_linear=reference.compute_linear,
    apply_dropout=reference.apply_dropout,
    compute_attention=reference.compute_attention,
    compute_bilstm=reference.compute_bilstm,
    compute_idcnn=reference.compute_idcnn,
    compute_span_scores=reference.compute_span_scores,
    row_multiple=1,
)
# numba kernels, for float32 weights on the CPU.
CPU_KERNELS = Backend(
    compute_linear=_compute_linear_on_cpu,
    compute_wide_linear=wide_linear.compute_wide_linear,
    apply_dropout=cpu_dropout.apply_dropout,
    compute_attention=cpu_attention.compute_attention,
    compute_bilstm=cpu_lstm.compute_bilstm,
    compute_idcnn=cpu_idcnn.compute_idcnn,
    compute_span_scores=cpu_spans.compute_span_scores,
    # oneDNN is slower on a partial tile.
    row_multiple=16,
)


class BackendModule(nn.Module):
    """A layer that computes through `backend`."""

    backend = REFERENCE


def select_backend(device: torch.device) -> Backend:
    """Return the fastest backend for `device`."""
    return CPU_KERNELS if device.type == "cpu" else REFERENCE


def set_backend[Module: nn.Module](root: Module, backend: Backend) -> Module:
    """Make `root` and all its submodules compute through `backend`, and return `root`."""
    for module in root.modules():
        if isinstance(module, BackendModule):
            module.backend = backend
    return root
