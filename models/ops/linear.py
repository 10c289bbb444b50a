"""Linear layers that compute through a backend."""

from typing import Self

from torch import Tensor, nn

from .backend import BackendModule


class Linear(nn.Linear, BackendModule):
    """For (N, width) inputs. The CPU kernel returns float32 under autocast, unless `allow_bf16_output` is set."""

    allow_bf16_output = False

    def forward(self, input: Tensor) -> Tensor:
        return self.backend.compute_linear(self, input)


class WideLinear(nn.Linear, BackendModule):
    """For a pretrained encoder, whose matrices are large enough for MKL and oneDNN to beat the CPU kernel."""

    @classmethod
    def from_linear(cls, linear: nn.Linear) -> Self:
        """Return a layer that shares the parameters of `linear`."""
        layer = cls(linear.in_features, linear.out_features, device="meta")
        layer.weight, layer.bias = linear.weight, linear.bias
        return layer

    def forward(self, input: Tensor) -> Tensor:
        return self.backend.compute_wide_linear(self, input)
