"""The Triton kernels, as far as they can be tested without a GPU."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from zhner.models.batch import Layout
from zhner.models.crf import cpu, dispatch
from zhner.models.crf.types import KernelInputs, Potentials
from zhner.models.devices import CPU

triton = pytest.importorskip("triton", reason="Triton is built for Linux only")
from zhner.models.crf import gpu, gpu_kernels  # noqa: E402


def test_crf_tests_pass_in_the_interpreter():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", Path(__file__).with_name("test_crf.py")]
    process = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True, text=True)
    assert process.returncode == 0 and " passed" in process.stdout, process.stdout


def record_launches(monkeypatch, dtype, tag_count):
    """Return each kernel with the arguments that its launcher passes."""
    launches = []
    monkeypatch.setattr(gpu, "_launch_kernel", lambda kernel, _, *arguments: launches.append((kernel, arguments)))
    scores = torch.zeros(tag_count, tag_count, dtype=dtype)
    inputs = KernelInputs(
        scores, Layout.from_lengths(np.array([tag_count])), Potentials(scores[0], scores, scores[0]), None
    )
    gpu.compute_loss_and_gradients(inputs, torch.arange(tag_count), True)
    gpu.decode_viterbi(inputs)
    assert [kernel for kernel, _ in launches] == [gpu_kernels.compute_loss_and_gradients, gpu_kernels.decode_viterbi]
    return launches


@pytest.mark.parametrize(
    ("capability", "dtype", "tag_count"), [(80, torch.float32, 41), (90, torch.float32, 13), (90, torch.float64, 5)]
)
def test_kernels_compile(monkeypatch, tmp_path, capability, dtype, tag_count):
    from triton.backends.compiler import GPUTarget
    from triton.runtime.jit import mangle_type

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    constants, options = gpu.build_settings(tag_count)
    for kernel, arguments in record_launches(monkeypatch, dtype, tag_count):
        signature = [*map(mangle_type, arguments), *["constexpr"] * len(constants)]
        source = triton.compiler.ASTSource(kernel, dict(zip(kernel.arg_names, signature, strict=True)), constants)
        compiled = triton.compile(source, GPUTarget("cuda", capability, 32), options)
        assert compiled.asm["cubin"] and f"sm_{capability}" in compiled.asm["ptx"]
        # A specialized argument would cause a compilation that was never validated.
        assert all(parameter.do_not_specialize or parameter.is_constexpr for parameter in kernel.params)


@pytest.mark.parametrize("fault", [None, "losses", "emissions", "potentials", "path", "compilation"])
def test_dispatch_rejects_kernels_that_disagree_with_the_cpu(monkeypatch, recwarn, fault):
    def compute_faulty_loss(*arguments):
        if fault == "compilation":
            raise RuntimeError("no C compiler")
        result = cpu.compute_loss_and_gradients(*arguments)
        if fault in result._fields:
            getattr(result, fault)[-1] += 0.1
        return result

    def decode_faulty_path(inputs):
        tags, path_scores = cpu.decode_viterbi(inputs)
        if fault == "path":
            tags[2] += 1
        return tags, path_scores

    monkeypatch.setattr(gpu, "compute_loss_and_gradients", compute_faulty_loss)
    monkeypatch.setattr(gpu, "decode_viterbi", decode_faulty_path)
    assert dispatch.get_validated_kernels.__wrapped__(CPU, torch.float32, 13) is (cpu if fault else gpu)
    assert any("Triton kernels fail" in str(warning.message) for warning in recwarn) == bool(fault)


def test_dispatch_falls_back_to_the_cpu_for_too_many_tags_or_without_triton(monkeypatch, recwarn):
    assert dispatch.get_validated_kernels.__wrapped__(CPU, torch.float32, dispatch.MAX_GPU_TAGS + 1) is cpu
    monkeypatch.setattr(dispatch, "find_spec", lambda name: None)
    assert dispatch.get_validated_kernels.__wrapped__(CPU, torch.float32, 13) is cpu
    assert not recwarn


@pytest.mark.gpu
@pytest.mark.parametrize("tag_count", [1, 13, 41, 128])
def test_dispatch_selects_triton_on_a_gpu(tag_count):
    assert dispatch.select_kernels(torch.zeros(1, tag_count, device="cuda")) is gpu
