"""Dropout that computes through a backend."""

from torch import Tensor, nn

from .backend import BackendModule


class Dropout(nn.Dropout, BackendModule):
    def forward(self, input: Tensor) -> Tensor:
        if self.training and 0 < self.p < 1:
            return self.backend.apply_dropout(input, self.p)
        return super().forward(input)
