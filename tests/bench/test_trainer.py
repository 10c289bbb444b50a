"""The training loop, in this process and across worker processes."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from accelerate import Accelerator
from safetensors.torch import load_file
from torch.testing import assert_close

from zhner.bench import score
from zhner.bench.launch.coordinator import Coordinator
from zhner.bench.launch.worker import run_job
from zhner.bench.metrics.scoring import Score
from zhner.bench.training import progress_bar
from zhner.bench.training.evaluation import Evaluator
from zhner.bench.training.job import RunError
from zhner.bench.training.objectives import SupervisedObjective
from zhner.bench.training.trainer import Trainer
from zhner.corpora import Sentence, Span
from zhner.models import Tagger
from zhner.models.checkpoints import get_stored_weights
from zhner.models.network import Network
from zhner.models.recipes import ARCHITECTURES


def train_in_workers(job):
    with Coordinator(job.setup.processes) as coordinator:
        return coordinator.train(job)


def create_trainer(job, *arguments):
    return Trainer(Accelerator(cpu=True), job, *arguments)


def load_weights(directory):
    return load_file(directory / "model" / "weights.safetensors")


def test_ddp_and_accumulation_reach_the_single_process_weights(make_recipe, make_job, small_corpus, tmp_path):
    # 41 sentences in batches of 5 give unequal shards, and one batch with no sentence for the second rank.
    recipe = make_recipe("bilstm-crf", dropout=0, epochs=8, batch_size=5, lr=0.03, clip=20)
    corpus = replace(small_corpus, dev=small_corpus.train[:13])
    single = create_trainer(make_job(recipe, corpus, tmp_path / "single")).fit()
    assert single.best.dev.f1 > 0.3
    accumulated = create_trainer(make_job(recipe, corpus, tmp_path / "accumulated", accumulation=3)).fit()
    distributed = train_in_workers(make_job(recipe, corpus, tmp_path / "distributed", processes=2, accumulation=2))
    assert single.communication_seconds is None
    assert len(distributed.cost.peak_process_memory_bytes) == 2
    for name, result in (("accumulated", accumulated), ("distributed", distributed)):
        assert_close(load_weights(tmp_path / name), load_weights(tmp_path / "single"), atol=1e-3, rtol=0)
        assert [prediction.text for prediction in result.dev] == [sentence.text for sentence in corpus.dev]
        for actual, expected in zip(result.history, single.history, strict=True):
            assert actual.train_loss == pytest.approx(expected.train_loss, rel=1e-4)
            assert actual.dev_loss == pytest.approx(expected.dev_loss, rel=1e-4)
            assert actual.dev == expected.dev


def test_micro_batches_of_a_long_batch_sum_to_its_gradient(make_recipe, make_job, small_corpus, tmp_path, monkeypatch):
    recipe = make_recipe("bert-crf", dropout=0)
    sentences = [Sentence(("从成都到北京" * 40)[:length], (Span(1, 3, "LOC"),)) for length in range(150, 182)]

    def compute_gradients(accumulation):
        job = make_job(recipe, replace(small_corpus, train=sentences), tmp_path, accumulation=accumulation)
        trainer = create_trainer(job)
        trainer.network.eval()
        micro_batches = trainer.build_micro_batches(trainer.dataset, np.arange(32))
        trainer.step.accumulate_gradients(micro_batches)
        row_counts = [dataset.lengths[indices].sum() for dataset, indices, _ in micro_batches]
        return row_counts, [parameter.grad for parameter in trainer.network.parameters()]

    row_counts, gradients = compute_gradients(1)
    finer_row_counts, _ = compute_gradients(2)
    assert len(row_counts) == 3 and max(row_counts) < 2048
    assert len(finer_row_counts) == 6 and max(finer_row_counts) < 1024
    monkeypatch.setattr(Network, "max_micro_batch_characters", 10**6)
    unsplit_row_counts, expected = compute_gradients(1)
    assert unsplit_row_counts == [sum(row_counts)] == [sum(range(150, 182))]
    assert_close(gradients, expected, atol=1e-3, rtol=1e-3)


def test_bert_trains_under_ddp_and_bf16_with_one_dev_sentence(make_recipe, make_job, small_corpus, tmp_path):
    corpus = replace(small_corpus, dev=small_corpus.dev[:1])
    recipe = make_recipe("bert-bilstm-crf", epochs=2, batch_size=5)
    result = train_in_workers(make_job(recipe, corpus, tmp_path, processes=2, accumulation=3, precision="bf16"))
    assert result.history[1].train_loss < result.history[0].train_loss
    (actual,), (expected,) = result.dev, Tagger.load(tmp_path, precision="bf16").predict([corpus.dev[0].text])
    assert actual.text == expected.text
    assert [entity.key for entity in actual.entities] == [entity.key for entity in expected.entities]


def test_long_document_under_ddp_reaches_the_single_process_weights(make_recipe, make_job, small_corpus, tmp_path):
    document = Sentence("从成都到北京" * 1500, (Span(1, 3, "LOC"),))
    corpus = replace(small_corpus, train=[document, *small_corpus.train[:3]])
    recipe = make_recipe("bilstm-crf", dropout=0, epochs=3, batch_size=2)
    create_trainer(make_job(recipe, corpus, tmp_path / "single")).fit()
    train_in_workers(make_job(recipe, corpus, tmp_path / "distributed", processes=2))
    assert_close(load_weights(tmp_path / "distributed"), load_weights(tmp_path / "single"), atol=1e-3, rtol=0)


def test_non_finite_loss_stops_both_ranks_and_names_the_cause(make_recipe, make_job, small_corpus, tmp_path):
    job = make_job(make_recipe("idcnn-crf", lr=1e30, batch_size=2), small_corpus, tmp_path, processes=2)
    with pytest.raises(RunError, match=r"diverged: the loss is (nan|inf) by update 20 of epoch 1.*lr=1e\+30"):
        train_in_workers(job)


def test_peak_memory_excludes_the_parent_process(make_recipe, make_job, small_corpus, tmp_path):
    large_array = np.ones(1_500_000_000, np.uint8)
    result = train_in_workers(make_job(make_recipe("bilstm-crf", epochs=1), small_corpus, tmp_path))
    assert 50e6 < result.cost.peak_memory_bytes < large_array.nbytes


@pytest.mark.parametrize("model", [*(f"{name}-crf" for name in ARCHITECTURES), "bilstm-softmax", "bert-softmax"])
def test_model_fits_its_training_sentences(make_recipe, make_job, small_corpus, tmp_path, model):
    rates = {"lr": 0.015, "encoder_lr": 0.003, "dropout": 0, "unknown_rate": 0, "swap_rate": 0}
    recipe = make_recipe(model, batch_size=2, epochs=50, patience=50, **rates)
    corpus = replace(small_corpus, train=small_corpus.train[:8], dev=small_corpus.train[:8])
    assert create_trainer(make_job(recipe, corpus, tmp_path)).fit().best.dev.f1 > 0.8


def test_seed_determines_the_weights(make_recipe, make_job, small_corpus, tmp_path):
    for name, seed in (("first", 1), ("repeated", 1), ("other", 2)):
        create_trainer(make_job(make_recipe("bilstm-crf", epochs=2), small_corpus, tmp_path / name, seed=seed)).fit()
    first, repeated, other = (load_weights(tmp_path / name) for name in ("first", "repeated", "other"))
    assert_close(repeated, first, atol=0, rtol=0)
    assert not torch.equal(other["output.weight"], first["output.weight"])


def test_fit_halves_the_rate_on_a_plateau_stops_early_and_keeps_the_best_epoch(
    make_recipe, make_job, small_corpus, tmp_path, monkeypatch
):
    evaluate, dev_scores, snapshots = Evaluator.evaluate, iter([0.2, 0.5, 0.4, 0.4, 0.3, 0.9]), []

    def evaluate_with_scripted_f1(evaluator, tagger):
        result = evaluate(evaluator, tagger)
        if evaluator.sentences is not small_corpus.dev:
            return result
        snapshots.append({name: tensor.clone() for name, tensor in get_stored_weights(tagger.networks[0]).items()})
        return replace(result, micro=Score(precision=0, recall=0, f1=next(dev_scores), support=0))

    monkeypatch.setattr(Evaluator, "evaluate", evaluate_with_scripted_f1)
    recipe = make_recipe("bilstm-crf", patience=3, schedule="plateau", warmup=0, lr=0.008)
    result = create_trainer(make_job(recipe, small_corpus, tmp_path)).fit()
    assert [epoch.lr for epoch in result.history] == [0.008, 0.008, 0.008, 0.004, 0.002]
    assert result.best.epoch == 2
    assert_close(load_weights(tmp_path), snapshots[1], atol=0, rtol=0)


def test_trainer_minimizes_an_injected_objective(make_recipe, make_job, small_corpus, tmp_path):
    class BiasPenalty(SupervisedObjective):
        def forward(self, batch):
            return super().forward(batch) + 1e4 * (self.network.head.output.bias - 1).square().sum()

    recipe = make_recipe("bilstm-softmax", lr=0.1, schedule="plateau", warmup=0)
    trainer = create_trainer(make_job(recipe, small_corpus, tmp_path), BiasPenalty)
    trainer.train_batches([np.arange(2)] * 60)
    assert (trainer.network.head.output.bias - 1).abs().max() < 0.2


def test_update_clears_the_gradients(make_recipe, make_job, small_corpus, tmp_path):
    trainer = create_trainer(make_job(make_recipe("bilstm-crf"), small_corpus, tmp_path))
    trainer.train_batches([np.arange(2)])
    assert all(parameter.grad is None for parameter in trainer.network.parameters())


def test_progress_is_logged_only_in_a_long_epoch(make_recipe, make_job, small_corpus, tmp_path, monkeypatch):
    lines = []
    monkeypatch.setattr(progress_bar.log, "info", lambda template, *values: lines.append(template % values))
    trainer = create_trainer(make_job(make_recipe("bilstm-crf"), small_corpus, tmp_path))
    batches, schedule = [np.arange(2)] * 70, trainer.step.schedule
    monkeypatch.setattr(progress_bar, "monotonic", lambda: schedule.update_count / 10)
    trainer.train_batches(batches)
    assert lines == []
    monkeypatch.setattr(progress_bar, "monotonic", lambda: 2 * schedule.update_count)
    trainer.train_batches(batches, label="epoch 2/3", start_index=10)
    (line,) = lines
    assert line.startswith("  epoch 2/3, update 40/70: loss ") and line.endswith("about 01:00 left")


def test_worker_warns_of_all_o_predictions_and_counts_unseen_types(
    make_recipe, make_job, small_corpus, tmp_path, caplog
):
    nested = Sentence("苏州大学", (Span(0, 2, "CITY"), Span(0, 4, "ORG")))
    train = [*(replace(sentence, entities=()) for sentence in small_corpus.train), nested, Sentence("")]
    corpus = replace(small_corpus, train=train, dev=[Sentence("三点", (Span(0, 2, "TIME"),))])
    result = run_job(make_job(make_recipe("bilstm-crf", epochs=2, batch_size=4, lr=0.05), corpus, tmp_path))
    assert "predicts only O" in caplog.text
    assert score(corpus.dev, result.dev).per_type["TIME"].support == result.best.dev.support == 1
