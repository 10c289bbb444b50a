"""The packed GEMM against torch's in float64."""

import pytest
import torch

from zhner.models.cpu.gemm import compute_affine
from zhner.models.cpu.packing import pack_matrix, view_as_array


@pytest.mark.parametrize("use_bf16", [False, True])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("row_count", [1, 8, 47, 203])
def test_compute_affine_accumulates_rounded_operands_in_float32(three_threads, use_bf16, transposed, row_count):
    torch.manual_seed(0)
    left, right, bias = torch.randn(row_count, 512), torch.randn(512, 544), torch.randn(1, 544)
    out = torch.empty(row_count, 544)
    panels = pack_matrix(view_as_array(right.T.contiguous() if transposed else right), use_bf16, transposed)
    compute_affine(view_as_array(left), panels, view_as_array(bias), view_as_array(out))
    if use_bf16:
        left, right = left.bfloat16(), right.bfloat16()
    torch.testing.assert_close(out.double(), left.double() @ right.double() + bias, atol=3e-4, rtol=0)
