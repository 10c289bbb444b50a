"""`CapturedTrainStep`: on a GPU, and on a CPU with a fake graph that records torch's operations."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from accelerate import Accelerator
from safetensors.torch import load_file
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from zhner.bench.training.cuda_graphs import CapturedTrainStep
from zhner.bench.training.dataset import TrainingDataset
from zhner.bench.training.device_dataset import DeviceDataset, select_bucket
from zhner.bench.training.job import TrainingInterrupted
from zhner.bench.training.objectives import SupervisedObjective
from zhner.bench.training.optimization import Schedule
from zhner.bench.training.step import MicroBatch
from zhner.bench.training.trainer import Trainer
from zhner.models.crf import dispatch
from zhner.models.recipes import MODELS

from .fake_cuda import install_fake_cuda

pytest.importorskip("triton", reason="Triton is built for Linux only")
from zhner.models.crf import gpu, gpu_kernels


class ForbidHostTensors(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        assert all(tensor.is_meta or tensor.dim() == 0 for tensor in tensors), operation
        return operation(*args, **kwargs or {})


class SynchronizingObjective(SupervisedObjective):
    def forward(self, batch):
        loss = super().forward(batch)
        assert loss.item() > 0
        return loss


class InvalidatingObjective(SupervisedObjective):
    """On a GPU, it waits in a way that torch does not detect, so that CUDA invalidates the capture."""

    def forward(self, batch):
        loss = super().forward(batch)
        torch.cuda.current_stream().record_event().synchronize() if loss.is_cuda else loss.item()
        return loss


class HostStateObjective(SupervisedObjective):
    """Its second call, which is the first capture, computes another loss than all others."""

    call_count = 0

    def forward(self, batch):
        self.call_count += 1
        return super().forward(batch) * (1.1 if self.call_count == 2 else 1)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    if request.param == "cpu":
        install_fake_cuda(monkeypatch)
    return torch.device(request.param)


@pytest.fixture
def make_trainer(make_recipe, make_job, small_corpus, tmp_path, device):
    """Build a trainer whose corpus has some sentences longer than the window."""

    def build_trainer(name, *arguments, cuda_graphs=True, **settings):
        defaults = {"dropout": 0, "epochs": 2, "batch_size": 8, "window": 20, "lr": 0.03, "clip": 2, "warmup": 0.3}
        recipe = make_recipe("idcnn-softmax", **defaults | settings)
        setup = {"device": device.type, "accumulation": 2, "cuda_graphs": cuda_graphs}
        job = make_job(recipe, small_corpus, tmp_path / name, **setup)
        return Trainer(Accelerator(cpu=device.type == "cpu"), job, *arguments)

    return build_trainer


def create_dataset(network, sentences):
    return TrainingDataset.from_sentences(sentences, network.config.vocabulary, network.head, {})


def create_step(network, dataset):
    accelerator, schedule = Accelerator(cpu=network.device.type == "cpu"), Schedule(network.config.recipe, 1)
    return CapturedTrainStep(accelerator, SupervisedObjective(network), schedule, dataset)


def list_losses(result):
    return [loss for epoch in result.history for loss in (epoch.train_loss, epoch.dev_loss)]


@pytest.mark.parametrize("model", MODELS)
def test_replay_accumulates_the_eager_gradients(make_network, small_corpus, model, device):
    network = make_network(model, dropout=0, miss_cost=1, bigrams=True, bigram_min_count=1).move_to(device).train()
    network.base.eval()
    dataset = create_dataset(network, [item for item in small_corpus.train if len(item.text) <= network.window])
    step, parameters = create_step(network, dataset), list(network.parameters())
    # New buckets, larger and smaller, and then the same buckets with other sentences and another augmentation.
    for epoch, ranges in enumerate(([(0, 3), (0, 30), (5, 17)], [(3, 5), (1, 31), (7, 8)])):
        augmented, _ = dataset.prepare_epoch(1, epoch, network.config.recipe.model_copy(update={"unknown_rate": 0.2}))
        weighted_ranges = zip(ranges, (0.5, 0.25, 2.0), strict=True)
        micro_batches = [MicroBatch(augmented, np.arange(*bounds), weight) for bounds, weight in weighted_ranges]
        actual_loss = step.accumulate_gradients(micro_batches).item()
        losses = [step.model(augmented.get_batch(indices).to(device)) for _, indices, _ in micro_batches]
        assert actual_loss == pytest.approx(sum(losses).item(), rel=1e-3)
        expected = torch.autograd.grad(
            losses, parameters, [losses[0].new_tensor(item.weight) for item in micro_batches]
        )
        del losses
        for parameter, gradient in zip(parameters, expected, strict=True):
            assert (parameter.grad - gradient).norm() < 5e-3 * gradient.norm() + 1e-3
            parameter.data -= 0.01 * gradient.sign()
        step.zero_gradients()
    assert len(step.pass_graphs) >= 3


def test_replay_samples_new_dropout_masks_from_the_seed(make_network, small_corpus, device):
    network = make_network("bert-crf").move_to(device).train()
    dataset = create_dataset(network, small_corpus.train[:8])
    step, micro_batches = create_step(network, dataset), [MicroBatch(dataset, np.arange(8), 1.0)]
    step.warm_up(micro_batches, micro_batches)
    assert len(step.pass_graphs) == 1
    generator = torch.cuda if device.type == "cuda" else torch
    rng_state = generator.get_rng_state()
    losses = [step.accumulate_gradients(micro_batches).item() for _ in range(3)]
    generator.set_rng_state(rng_state)
    assert len(set(losses)) == 3 and step.accumulate_gradients(micro_batches).item() == losses[0]


def test_captured_run_equals_eager_run_when_some_sentences_exceed_the_window(make_trainer, device):
    trainer = make_trainer("captured")
    result, expected = trainer.fit(), make_trainer("eager", cuda_graphs=False).fit()
    assert trainer.step.pass_graphs and trainer.step.optimizer_graph and result.cuda_graphs_fallback is None
    assert trainer.dataset.lengths.max() > trainer.network.window
    assert list_losses(result) == pytest.approx(list_losses(expected), rel=1e-4 if device.type == "cpu" else 1e-2)


def test_captured_run_resumes_to_the_weights_of_an_uninterrupted_run(make_trainer, tmp_path, device):
    make_trainer("uninterrupted", dropout=0.3).fit()
    trainer = make_trainer("resumed", dropout=0.3)
    with pytest.raises(TrainingInterrupted):
        trainer.fit(lambda: trainer.step.schedule.update_count == 8)
    make_trainer("resumed", dropout=0.3).fit()
    actual, expected = (
        load_file(tmp_path / name / "model/weights.safetensors") for name in ("resumed", "uninterrupted")
    )
    assert_close(actual, expected, atol=1e-6 if device.type == "cpu" else 1e-2, rtol=0)


@pytest.mark.parametrize(
    ("objective_class", "reason"),
    [
        (SynchronizingObjective, "the capture failed"),
        (InvalidatingObjective, "the capture failed"),
        (HostStateObjective, "differs from the eager gradient"),
    ],
)
def test_faulty_graph_falls_back_to_the_eager_result(make_trainer, caplog, device, objective_class, reason):
    trainer = make_trainer("captured", objective_class, dropout=0.2)
    result, expected = trainer.fit(), make_trainer("eager", cuda_graphs=False, dropout=0.2).fit()
    assert reason in result.cuda_graphs_fallback and caplog.text.count("trains without CUDA graphs") == 1
    assert not trainer.step.pass_graphs and not trainer.step.optimizer_graph
    assert list_losses(result) == pytest.approx(list_losses(expected), rel=1e-4 if device.type == "cpu" else 1e-2)


def test_network_that_needs_the_host_trains_eagerly_and_reports_it(make_recipe, make_job, small_corpus, tmp_path):
    job = make_job(make_recipe("bilstm-crf", epochs=1), small_corpus, tmp_path, cuda_graphs=True)
    assert "needs the host" in Trainer(Accelerator(cpu=True), job).fit().cuda_graphs_fallback


def test_two_captured_ranks_reach_the_weights_of_ddp(tmp_path):
    launcher = ["torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    script = [Path(__file__).with_name("compare_with_ddp.py"), "cpu", tmp_path]
    command = [sys.executable, "-m", *launcher, "--local-addr=127.0.0.1", *script]
    process = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300)
    assert process.returncode == 0 and "equal to DDP" in process.stdout, process.stderr


@pytest.mark.parametrize("model", MODELS)
def test_padded_pass_transfers_nothing_between_host_and_device(make_network, small_corpus, monkeypatch, model):
    # Tensors on the meta device have no values, so any read raises.
    network, launches = make_network(model, miss_cost=1).train().move_to(torch.device("meta")), []
    monkeypatch.setattr(dispatch, "select_kernels", lambda emissions: gpu)
    monkeypatch.setattr(gpu, "_launch_kernel", lambda kernel, *_: launches.append(kernel))
    dataset = create_dataset(network, small_corpus.train[:3])
    bucket, device_dataset = select_bucket(dataset.lengths, network.window), DeviceDataset(dataset, network.device)
    indices = torch.from_numpy(device_dataset.pad_indices(np.arange(3), bucket)).to("meta")
    if model.endswith("crf"):
        network.head.constraints.get_tensor(network.device)
    with ForbidHostTensors():
        SupervisedObjective(network)(device_dataset.gather_batch(indices, bucket)).backward()
    assert all(parameter.grad.is_meta for parameter in network.parameters())
    assert launches == ([gpu_kernels.compute_loss_and_gradients] if model.endswith("crf") else [])


def test_network_that_needs_the_host_does_not_support_capture(make_network, monkeypatch):
    # Without a GPU, the CRF uses the CPU kernels.
    assert make_network("bilstm-softmax").supports_capture and not make_network("bilstm-crf").supports_capture
    monkeypatch.setattr(dispatch, "select_kernels", lambda emissions: gpu)
    network = make_network("bert-crf")
    assert network.supports_capture
    network.base.is_packed = False
    assert not network.supports_capture
