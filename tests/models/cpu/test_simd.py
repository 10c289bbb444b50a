"""The SIMD vector type's bfloat16 conversions against torch's."""

import numpy as np
import torch

from zhner.models.cpu.compiler import kernel
from zhner.models.cpu.simd import FLOAT_LANES, load, store


def test_bf16_store_and_load_round_like_torch():
    @kernel
    def round_trip(floats, bf16_buffer):
        for j in range(0, floats.shape[1], FLOAT_LANES):
            store(bf16_buffer, 0, j, load(floats, 0, j))
            store(floats, 0, j, load(bf16_buffer, 0, j))

    torch.manual_seed(0)
    floats = torch.randn(1, 1024) * 10 ** torch.linspace(-30, 30, 1024)
    # Two ties, a value that rounds up to infinity, and a NaN that a carry would turn into 0.
    floats[0, :5] = torch.tensor([1 + 2**-8, 1 + 3 * 2**-8, 3.4e38, -torch.inf, 0])
    floats.view(torch.int32)[0, 5] = -1
    expected = floats.bfloat16().float()
    round_trip(floats.numpy(), np.empty((1, 1024), np.uint16))
    torch.testing.assert_close(floats, expected, atol=0, rtol=0, equal_nan=True)
