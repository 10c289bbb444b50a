"""Time the CRF layer against pytorch-crf and, if it is installed, linear-crf-torch."""

from collections.abc import Iterable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import product
from typing import Any

import torch
import torchcrf
from torch import Tensor

from ...models.crf.layer import CRF
from .interleaved_timing import measure_median_seconds
from .report import LINEAR_CRF, PYTORCH_CRF, ZHNER, CRFSpeed

# Each is (batch_size, length, tag_count).
SHAPES = list(product((1, 8, 32, 64), (40, 128, 512), (7, 13, 41)))


def time_crf(device: torch.device, rounds: int, shapes: Iterable[tuple[int, int, int]] = SHAPES) -> list[CRFSpeed]:
    """Time the loss with its gradients, and decoding, for each (batch_size, length, tag_count) in `shapes`."""
    layer_classes: dict[str, Any] = {ZHNER: CRF, PYTORCH_CRF: torchcrf.CRF}
    if find_spec("linear_crf"):
        layer_classes[LINEAR_CRF] = import_module("linear_crf").LinearCRF
    speeds = []
    torch.manual_seed(0)
    for batch_size, length, tag_count in shapes:
        layers = {name: create(tag_count, batch_first=True).to(device) for name, create in layer_classes.items()}
        emissions = torch.randn(batch_size, length, tag_count, device=device, requires_grad=True)
        tags = torch.randint(tag_count, (batch_size, length), device=device)
        # Padding would favour zhner, which alone skips it.
        mask = torch.ones_like(tags, dtype=torch.bool)
        loss_calls = {name: partial(_compute_gradients, layer, emissions, tags, mask) for name, layer in layers.items()}
        loss_seconds = measure_median_seconds(loss_calls, device, rounds)
        with torch.no_grad():
            decode_calls = {name: partial(layer.decode, emissions, mask) for name, layer in layers.items()}
            decode_seconds = measure_median_seconds(decode_calls, device, rounds)
        speeds.append(
            CRFSpeed(
                batch=batch_size,
                length=length,
                tags=tag_count,
                loss_seconds=loss_seconds,
                decode_seconds=decode_seconds,
            )
        )
    return speeds


def _compute_gradients(layer: torch.nn.Module, emissions: Tensor, tags: Tensor, mask: Tensor) -> None:
    torch.autograd.grad(layer(emissions, tags, mask), [emissions, *layer.parameters()])
