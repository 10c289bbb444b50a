import pytest
import torch

from zhner.corpora import InputError
from zhner.models.devices import CPU, has_bf16, select_precision


def test_fp16_is_rejected_on_a_cpu():
    with pytest.raises(InputError, match="needs a GPU"):
        select_precision("fp16", CPU)


@pytest.mark.parametrize(("capability", "precision"), [((6, 1), "fp32"), ((7, 5), "fp16"), ((8, 0), "bf16")])
def test_auto_precision_follows_the_compute_capability(monkeypatch, capability, precision):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert select_precision("auto", torch.device("cuda", capability[0])) == precision


@pytest.mark.parametrize(("name", "expected"), [("avx512_bf16", True), ("amx_tile", True), ("avx2", False)])
def test_cpu_has_bf16_only_with_native_instructions(monkeypatch, name, expected):
    if name not in torch.cpu.get_capabilities():
        assert torch.cpu.get_capabilities()["architecture"] != "x86_64"
        pytest.skip("needs an x86 CPU")
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {name: True})
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: True)
    assert has_bf16.__wrapped__(CPU) == expected
