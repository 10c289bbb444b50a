"""Choosing the device on machines whose GPU, driver and build of torch are simulated."""

import subprocess
from types import SimpleNamespace

import pytest
import torch

from zhner.bench.experiments import environment, gpu_support
from zhner.corpora.errors import InputError


@pytest.fixture
def install_gpu(monkeypatch, tmp_path):
    """Simulate a card that torch does not see. `driver` is None if nvidia-smi is missing."""

    def install(driver, cuda_version="13.2", vendor="0x10de"):
        def run_nvidia_smi(*_, **__):
            if not driver:
                raise FileNotFoundError
            return SimpleNamespace(stdout=f"Tesla T4, {driver}\n")

        (tmp_path / "card").mkdir()
        (tmp_path / "card/vendor").write_text(f"{vendor}\n")
        (tmp_path / "card/class").write_text("0x030200\n")
        monkeypatch.setattr(gpu_support, "_PCI_DEVICES", tmp_path)
        mock_subprocess = SimpleNamespace(run=run_nvidia_smi, SubprocessError=subprocess.SubprocessError)
        monkeypatch.setattr(gpu_support, "subprocess", mock_subprocess)
        monkeypatch.setattr(torch.version, "cuda", cuda_version)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")

    environment.detect_environment.cache_clear()
    yield install
    environment.detect_environment.cache_clear()


@pytest.mark.parametrize(
    ("driver", "cuda_version", "expected_message"),
    [
        ("535.104.05", "13.2", "Tesla T4: the driver is version 535.104.05, .* Install NVIDIA driver 580 or later"),
        ("580.65.06", None, "Tesla T4: this build has no CUDA support"),
        ("580.65.06", "13.2", "CUDA 13.2 does not start with driver 580.65.06"),
        (None, "12.8", "no working driver for it. Install NVIDIA driver 525 or later"),
    ],
)
def test_select_device_explains_an_unusable_gpu(install_gpu, driver, cuda_version, expected_message):
    install_gpu(driver, cuda_version)
    with pytest.raises(InputError, match=expected_message):
        gpu_support.select_device("auto")


def test_select_device_uses_the_cpu_beside_another_vendors_card(install_gpu):
    install_gpu(None, vendor="0x8086")
    assert gpu_support.select_device("auto").type == "cpu"


@pytest.mark.parametrize(
    ("name", "value"), [("ACCELERATE_USE_CPU", "True"), ("CUDA_VISIBLE_DEVICES", ""), ("CUDA_VISIBLE_DEVICES", "-1")]
)
def test_select_device_uses_the_cpu_when_the_environment_asks_for_it(install_gpu, monkeypatch, name, value):
    install_gpu("535.104.05")
    monkeypatch.setenv(name, value)
    assert gpu_support.select_device("auto").type == "cpu"


def test_select_device_rejects_cuda_without_a_gpu(install_gpu):
    install_gpu(None, vendor="0x8086")
    with pytest.raises(InputError, match="this machine has none"):
        gpu_support.select_device("cuda")


def test_run_stops_at_an_unusable_gpu_unless_asked_for_the_cpu(install_gpu, run_cli, tmp_path, fast_training_flags):
    install_gpu("535.104.05")
    results = tmp_path / "results"
    command = ["run", "--model", "bilstm-crf", "--results", results, *fast_training_flags, "--epochs", "1"]
    assert "pass --device cpu" in run_cli(*command, status=2)[1]
    assert not results.exists()
    _, stderr = run_cli(*command, "--device", "cpu")
    assert stderr.index("training on CPU") < stderr.index("fp32, processes 1") < stderr.index("epoch 1")


@pytest.fixture
def check_capability(monkeypatch):
    def check(capability, architectures):
        monkeypatch.setattr(torch.cuda, "get_arch_list", architectures.split)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "GPU")
        gpu_support.check_gpu_architectures(1)

    return check


@pytest.mark.parametrize(
    ("capability", "architectures"),
    [((8, 9), "sm_75 sm_86"), ((9, 0), "sm_90a"), ((13, 0), "sm_120 compute_120"), ((9, 4), "gfx90a gfx942")],
)
def test_check_gpu_architectures_accepts_a_compatible_card(check_capability, capability, architectures):
    check_capability(capability, architectures)


@pytest.mark.parametrize(
    ("capability", "architectures", "expected_message"),
    [
        ((7, 0), "sm_75 sm_120 compute_120", "capability 7.0, and this build has kernels for 7.5, 12.0. .* an older"),
        ((12, 0), "sm_50 sm_90", "capability 12.0, .* a newer"),
    ],
)
def test_check_gpu_architectures_rejects_a_card_without_kernels(
    check_capability, capability, architectures, expected_message
):
    with pytest.raises(InputError, match=expected_message):
        check_capability(capability, architectures)
