"""The trainer on every model, in mixed precision, and on two NCCL ranks."""

from pathlib import Path

import pytest
import torch

from zhner.models.recipes import MODELS

pytestmark = pytest.mark.gpu

TESTS_DIRECTORY = Path(__file__).parents[1]


def test_two_captured_ranks_reach_the_weights_of_ddp(run_two_ranks, tmp_path, device):
    assert "equal to DDP" in run_two_ranks(TESTS_DIRECTORY / "bench/compare_with_ddp.py", device, tmp_path)


@pytest.mark.parametrize("step", ["eager", "captured"])
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_every_model_trains_without_synchronizing(run_python, tiny_bert, tmp_path, device, precision, step):
    if device == "cpu" and (precision, step) != ("bf16", "eager"):
        pytest.skip("fp16 and CUDA graphs need a GPU")
    if device == "cuda" and precision == "bf16" and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("this GPU has no bf16")
    stdout = run_python(TESTS_DIRECTORY / "gpu/train_every_model.py", device, precision, step, tiny_bert, tmp_path)
    assert [model for model in MODELS if f"{model} passed" not in stdout] == []
