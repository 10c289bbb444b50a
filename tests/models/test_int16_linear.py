"""The int16 linear layer against torch's."""

import pytest
import torch
from torch import nn

from zhner.models.ops.cpu_int16_linear import HAS_AVX2, Int16Linear

pytestmark = pytest.mark.skipif(not HAS_AVX2, reason="needs AVX2")


@pytest.mark.parametrize(("shape", "out_features"), [((1, 1), 1), ((2, 51, 33), 7), ((101, 768), 100)])
@pytest.mark.parametrize("has_bias", [True, False])
@torch.no_grad()
def test_int16_linear_matches_torch(three_threads, shape, out_features, has_bias):
    torch.manual_seed(0)
    linear, inputs = nn.Linear(shape[-1], out_features, has_bias), torch.randn(shape)
    torch.testing.assert_close(Int16Linear(linear)(inputs), linear(inputs), atol=2e-3, rtol=0)


@torch.no_grad()
def test_int16_linear_does_not_overflow_on_parallel_huge_or_zero_rows():
    linear = nn.Linear(4096, 2, bias=False)
    linear.weight.zero_()
    linear.weight[0], linear.weight[1, 0] = 3, -5
    inputs = torch.cat([linear.weight * 1e9, torch.zeros(1, 4096)])
    torch.testing.assert_close(Int16Linear(linear)(inputs), linear(inputs), atol=0, rtol=1e-3)
