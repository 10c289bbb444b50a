"""Whole networks: batching, windows, backends, devices and export."""

import pytest
import torch
from torch import nn
from torch.autograd.graph import saved_tensors_hooks
from torch.testing import assert_close

from zhner.bench.training.objectives import SupervisedObjective
from zhner.corpora import Sentence, Span
from zhner.models.batch import Batch, Layout
from zhner.models.devices import CPU, autocast
from zhner.models.ops.backend import REFERENCE
from zhner.models.recipes import ARCHITECTURES, MODELS
from zhner.models.recomputation import concatenate_outputs

TEXTS = ["林岚去苏州大学看望老同学。", "沪", "他说：“好”", "从成都到北京"]
SENTENCES = [Sentence(text) for text in TEXTS]


@pytest.fixture
def compute_scores(make_batch):
    def compute(network, texts):
        return network(make_batch(network, texts).to(network.device)).split([len(text) for text in texts])

    return compute


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_scores_are_independent_of_the_other_sentences(make_network, compute_scores, architecture):
    network = make_network(f"{architecture}-crf", bigrams=True, bigram_min_count=1, window=32)
    for texts in (TEXTS, [*TEXTS, TEXTS[0] * 9, TEXTS[3]]):
        expected = tuple(compute_scores(network, [text])[0] for text in texts)
        assert_close(compute_scores(network, texts), expected, atol=2e-5, rtol=1e-4)


def test_windowed_scores_equal_those_of_the_whole_text(make_network, compute_scores):
    # The IDCNN's receptive field is 12 characters on each side, less than any window's context.
    text = TEXTS[0] * 400 + TEXTS[2]
    expected, actual = (compute_scores(make_network("idcnn-crf", window=size), [text])[0] for size in (9999, 104))
    assert_close(actual, expected, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_parameter_gets_a_finite_gradient_under_bf16(make_network, make_batch, architecture):
    network = make_network(f"{architecture}-crf").train()
    with autocast("bf16", CPU):
        loss = SupervisedObjective(network)(make_batch(network, SENTENCES))
    loss.backward()
    assert loss.dtype == torch.float32
    gradients = {name: parameter.grad for name, parameter in network.named_parameters()}
    assert [name for name, gradient in gradients.items() if gradient is None or not gradient.isfinite().all()] == []


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_windowed_training_reads_nothing_back_from_the_device(make_network, make_batch, architecture):
    # Tensors on the meta device have no values, so any read raises.
    network = make_network(f"{architecture}-softmax", miss_cost=1, window=8).train().move_to(torch.device("meta"))
    SupervisedObjective(network)(make_batch(network, SENTENCES).to(network.device)).backward()
    assert all(parameter.grad.is_meta for parameter in network.parameters())


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_long_document_stores_no_activations_and_has_the_same_gradients(
    make_network, make_batch, monkeypatch, architecture, device
):
    network = make_network(f"{architecture}-crf", window=32).move_to(torch.device(device)).train()
    batch = make_batch(network, [Sentence(TEXTS[0] * 700, (Span(8990, 9050, "ORG"),))]).to(network.device)

    def compute_gradients():
        saved_sizes = []
        torch.manual_seed(0)
        with saved_tensors_hooks(lambda tensor: saved_sizes.append(tensor.numel()) or tensor, lambda tensor: tensor):
            loss = SupervisedObjective(network)(batch)
        return torch.autograd.grad(loss, list(network.parameters())), sum(saved_sizes) / batch.layout.row_count

    actual, saved_per_character = compute_gradients()
    monkeypatch.setattr(
        "zhner.models.network.concatenate_with_recomputation",
        lambda chunks, _: concatenate_outputs([compute() for compute in chunks]),
    )
    expected, unbounded_per_character = compute_gradients()
    # What remains is the CRF's gradient, with one value for each tag.
    assert saved_per_character < len(network.config.labels) + 2 < unbounded_per_character / 5
    for gradient, expected_gradient in zip(actual, expected, strict=True):
        assert (gradient - expected_gradient).norm() <= 1e-3 * expected_gradient.norm() + 1e-3


@pytest.mark.parametrize("model", MODELS)
def test_parameter_groups_list_every_parameter_in_module_order(make_network, model):
    network = make_network(model)
    grouped = [parameter for group in network.get_parameter_groups() for parameter in group.parameters]
    assert list(map(id, grouped)) == list(map(id, network.parameters()))


class TensorInterface(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, features, lengths):
        return self.network(Batch(features, Layout(lengths, features["characters"].shape[0], max_length=16)))


@pytest.mark.parametrize("model", MODELS)
def test_exported_program_gives_the_kernels_scores_on_other_sentences(make_network, make_batch, model):
    network = make_network(model, bigrams=True, bigram_min_count=1)
    example, other = make_batch(network, TEXTS), make_batch(network, ["北京", "从成都到苏州", "沪", "林岚"])
    expected = network(other)
    row_count = torch.export.Dim.AUTO
    program = torch.export.export(
        TensorInterface(network.move_to(CPU, REFERENCE)),
        (example.features, example.layout.lengths),
        dynamic_shapes=({name: {0: row_count} for name in example.features}, None),
    )
    assert_close(program.module()(other.features, other.layout.lengths), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.gpu
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_gpu_scores_equal_cpu_scores(make_network, compute_scores, architecture):
    network = make_network(f"{architecture}-crf", bigrams=True)
    expected = compute_scores(network, TEXTS)
    actual = compute_scores(network.move_to(torch.device("cuda")), TEXTS)
    # cuDNN's LSTM multiplies in TensorFloat-32.
    assert_close(actual, expected, atol=2e-2, rtol=1e-2, check_device=False)
