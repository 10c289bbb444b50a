"""Adversarial training, and the optional recipe keys under DDP, accumulation and resume."""

from dataclasses import replace

import pytest
from accelerate import Accelerator
from safetensors.torch import load_file
from torch.testing import assert_close

from zhner.bench.launch.coordinator import Coordinator
from zhner.bench.training.job import TrainingInterrupted
from zhner.bench.training.objectives import SupervisedObjective, create_objective
from zhner.bench.training.trainer import Trainer
from zhner.models import network as network_module
from zhner.models.encoders.embeddings import PERTURBATION

from .fake_cuda import install_fake_cuda


def accumulate_gradients(network, batch):
    """Return the reported loss, the gradients, and the batch of each pass."""
    objective, batches = create_objective(network), []

    def run_pass(batch, is_last=True):
        batches.append(batch)
        (loss := objective(batch)).backward()
        return loss.detach()

    network.zero_grad()
    loss = objective.accumulate_gradients(batch, run_pass)
    return loss, [parameter.grad.clone() for parameter in network.parameters()], batches


@pytest.mark.parametrize(("model", "window"), [("bilstm-crf", 500), ("idcnn-softmax", 8), ("bert-crf", 500)])
def test_fgm_steps_each_sentence_up_its_gradient(make_network, make_batch, small_corpus, model, window):
    network = make_network(model, fgm_epsilon=0.01, window=window)
    batch = make_batch(network, small_corpus.train[:3])
    loss, _, (clean, adversarial) = accumulate_gradients(network, batch)
    lengths = batch.layout.host_lengths.tolist()
    assert [part.norm().item() for part in adversarial.features[PERTURBATION].split(lengths)] == pytest.approx(
        [0.01] * 3
    )
    # To first order, the steepest step raises the loss by its length times the gradient's norm.
    expected = sum(0.01 * part.norm().item() for part in clean.features[PERTURBATION].grad.split(lengths))
    objective = SupervisedObjective(network)
    assert objective(batch).item() == pytest.approx(loss.item())
    assert (objective(adversarial) - loss).item() == pytest.approx(expected, rel=0.1)


def test_fgm_gradient_is_unchanged_by_recomputation(make_network, make_batch, small_corpus, monkeypatch):
    network = make_network("bilstm-crf", fgm_epsilon=1, window=8)
    batch = make_batch(network, small_corpus.train[:2])
    _, expected, _ = accumulate_gradients(network, batch)
    monkeypatch.setattr(network_module, "_MAX_STORED_LENGTH", 8)
    assert_close(accumulate_gradients(network, batch)[1], expected, atol=1e-3, rtol=1e-3)


@pytest.fixture
def recipe(make_recipe, small_corpus, tiny_bert, tmp_path):
    """A recipe with every optional key of the small models."""
    words = (
        f"{item.text[span.start : span.end]}\t{span.type}\n" for item in small_corpus.train for span in item.entities
    )
    (tmp_path / "words.txt").write_text("".join(words), encoding="utf-8")
    keys = {"fgm_epsilon": 0.5, "lexicon": str(tmp_path / "words.txt"), "embeddings_from": str(tiny_bert)}
    return make_recipe("bilstm-crf", lstm_layers=2, epochs=2, batch_size=5, averaging=0.5, **keys)


def load_weights(job):
    return load_file(job.directory / "model" / "weights.safetensors")


def test_optional_keys_reach_the_single_process_weights_under_ddp(recipe, make_job, small_corpus, tmp_path):
    recipe = recipe.model_copy(update={"dropout": 0.0, "embeddings_from": ""})
    single = make_job(recipe, small_corpus, tmp_path / "single")
    distributed = make_job(recipe, small_corpus, tmp_path / "distributed", processes=2, accumulation=2)
    Trainer(Accelerator(cpu=True), single).fit()
    with Coordinator(2) as coordinator:
        coordinator.train(distributed)
    assert_close(load_weights(distributed), load_weights(single), atol=1e-3, rtol=0)


def test_optional_keys_reach_the_eager_weights_when_captured(recipe, make_job, small_corpus, tmp_path, monkeypatch):
    install_fake_cuda(monkeypatch)
    recipe = recipe.model_copy(update={"model": "idcnn-softmax", "dropout": 0.0, "epochs": 1, "batch_size": 12})
    eager = make_job(recipe, small_corpus, tmp_path / "eager")
    captured = make_job(recipe, small_corpus, tmp_path / "captured", cuda_graphs=True)
    Trainer(Accelerator(cpu=True), eager).fit()
    assert Trainer(Accelerator(cpu=True), captured).fit().cuda_graphs_fallback is None
    assert_close(load_weights(captured), load_weights(eager), atol=1e-3, rtol=0)


def test_optional_keys_resume_to_the_weights_of_an_uninterrupted_run(recipe, make_job, small_corpus, tmp_path):
    uninterrupted = make_job(recipe, small_corpus, tmp_path / "uninterrupted")
    resumed = replace(uninterrupted, directory=tmp_path / "resumed")
    Trainer(Accelerator(cpu=True), uninterrupted).fit()
    trainer = Trainer(Accelerator(cpu=True), resumed)
    with pytest.raises(TrainingInterrupted):
        trainer.fit(lambda: trainer.step.schedule.update_count == 4)
    Trainer(Accelerator(cpu=True), resumed).fit()
    assert_close(load_weights(resumed), load_weights(uninterrupted), atol=0, rtol=0)
