"""Span models on a nested corpus: augmentation, training, records, ensembles and output formats."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from accelerate import Accelerator
from safetensors.torch import load_file
from torch.testing import assert_close

from zhner.bench import score
from zhner.bench.launch.coordinator import Coordinator
from zhner.bench.serving.input_records import InputText
from zhner.bench.serving.outputs import format_predictions
from zhner.bench.store.records import read_records
from zhner.bench.training.dataset import TrainingDataset
from zhner.bench.training.job import TrainingInterrupted
from zhner.bench.training.trainer import Trainer
from zhner.corpora import Sentence, Span
from zhner.corpora.formats.writers import format_jsonl
from zhner.corpora.loading import load_corpus
from zhner.corpora.spans import Entity, Prediction, is_flat
from zhner.models import Tagger
from zhner.models.factory import create_network


def add_inner_entities(sentences):
    """Label the last two characters of each long ORG as a SUFFIX."""

    def find_suffixes(sentence):
        spans = [span for span in sentence.entities if span.type == "ORG" and span.end - span.start > 3]
        return [Span(span.end - 2, span.end, "SUFFIX") for span in spans]

    return [replace(sentence, entities=(*sentence.entities, *find_suffixes(sentence))) for sentence in sentences]


@pytest.fixture(scope="module")
def nested_corpus(small_corpus):
    train = add_inner_entities(small_corpus.train)
    return replace(small_corpus, train=train, dev=train[:13])


@pytest.fixture(scope="module")
def reference_job(make_recipe, make_job, nested_corpus, tmp_path_factory):
    """A finished job in one process. Its window is shorter than many of its sentences."""
    recipe = make_recipe("bilstm-span", dropout=0, epochs=12, patience=12, batch_size=5, lr=0.03, clip=20, window=24)
    job = make_job(recipe, nested_corpus, tmp_path_factory.mktemp("span"))
    Trainer(Accelerator(cpu=True), job).fit()
    return job


def load_weights(job):
    return load_file(job.directory / "model" / "weights.safetensors")


def test_swap_keeps_nested_and_crossing_entities_labelled(make_recipe):
    sentences = [
        *(Sentence(f"{part}部痛", (Span(0, 2, "bod"), Span(0, 3, "sym"))) for part in "头腹"),
        Sentence("痛在手", (Span(0, 3, "sym"), Span(2, 3, "bod"))),
        Sentence("发高烧", (Span(0, 3, "sym"),)),
        Sentence("左眼红肿", (Span(0, 2, "bod"), Span(1, 4, "sym"))),
    ] * 20
    recipe = make_recipe("bilstm-span", swap_rate=0.9, unknown_rate=0)
    network = create_network(recipe, [sentence.text for sentence in sentences], ["bod", "sym"], sentences=sentences)
    dataset = TrainingDataset.from_sentences(sentences, network.config.vocabulary, network.head, {})
    before, after = (
        [
            (tuple(version.features["characters"][start : start + length]), sentence.entities)
            for start, length, sentence in zip(dataset.starts, dataset.lengths, sentences, strict=True)
        ]
        for version in (dataset, dataset.prepare_epoch(1, 1, recipe)[0])
    )
    assert after != before and set(after) == set(before)


def test_span_model_learns_nested_entities(reference_job, nested_corpus):
    predictions = Tagger.load(reference_job.directory).predict(sentence.text for sentence in nested_corpus.train)
    assert score(nested_corpus.train, predictions).micro.f1 > 0.7
    assert not all(is_flat(prediction.entities) for prediction in predictions)


def test_span_model_under_ddp_reaches_the_single_process_weights(reference_job, make_job, nested_corpus, tmp_path):
    recipe = reference_job.recipe.model_copy(update={"epochs": 2})
    single, distributed = (make_job(recipe, nested_corpus, tmp_path / str(count), processes=count) for count in (1, 2))
    Trainer(Accelerator(cpu=True), single).fit()
    with Coordinator(2) as coordinator:
        coordinator.train(distributed)
    assert_close(load_weights(distributed), load_weights(single), atol=1e-3, rtol=0)


def test_interrupted_span_model_resumes_to_the_same_weights(reference_job, tmp_path):
    job = replace(reference_job, directory=tmp_path)
    trainer = Trainer(Accelerator(cpu=True), job)
    with pytest.raises(TrainingInterrupted):
        trainer.fit(lambda: trainer.step.schedule.update_count >= 13)
    Trainer(Accelerator(cpu=True), job).fit()
    assert_close(load_weights(job), load_weights(reference_job), atol=0, rtol=0)


def test_span_runs_and_their_ensemble_count_wide_entities_and_verify(
    run_cli, sample_corpus, fast_training_flags, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    sentences = add_inner_entities(sample_corpus.train[:400])
    Path("nested.jsonl").write_text("".join(format_jsonl(item.id, item) for item in sentences), encoding="utf-8")
    Path("suite.yaml").write_text(
        "corpora: [nested.jsonl]\nseeds: 1\nsystems: [bilstm-span, idcnn-span]\n"
        "ensembles: [{name: both, members: [bilstm-span, idcnn-span]}]\n"
    )
    span_flags = ["--set", "max_span_width=5", "--set", "span_threshold=0.05", "--set", "batch_size=8"]
    stdout, _ = run_cli("run", "--suite", "suite.yaml", *fast_training_flags, *span_flags)
    test = load_corpus("nested.jsonl").test
    wide_count = sum(span.end - span.start > 5 for sentence in test for span in sentence.entities)
    records = read_records(Path("results"))
    assert len(records) == 3 and wide_count and "wider than max_span_width=5" in stdout
    for record in records:
        assert (record.max_span_width, record.too_wide_entities["test"]) == (5, wide_count)
        assert record.scores == score(test, Tagger.load(record.directory).predict(item.text for item in test))
        assert record.scores.micro.f1 > 0
    run_cli("verify")


def test_suite_with_a_mixed_ensemble_is_refused_before_training(run_cli, tmp_path):
    suite = tmp_path / "suite.yaml"
    suite.write_text("systems: [bilstm-span, idcnn-crf]\nensembles: [{name: both, members: [bilstm-span, idcnn-crf]}]")
    _, stderr = run_cli("run", "--suite", suite, "--results", tmp_path / "results", status=2)
    assert "bilstm-span predicts spans" in stderr and not (tmp_path / "results").exists()


def format_nested_prediction(output_format, use_color=False):
    text, keys = "他头部疼痛发热", [(1, 3, "bod"), (1, 5, "sym"), (4, 5, "x"), (5, 7, "sym")]
    prediction = Prediction(text, tuple(Entity(*key, text[key[0] : key[1]], 0.9) for key in keys))
    return "".join(format_predictions([[(InputText("1", text), prediction)]], output_format, use_color=use_color))


def test_text_format_nests_its_brackets():
    assert format_nested_prediction("text") == "他[[头部 bod]疼[痛 x] sym][发热 sym]\n"


def test_text_format_restores_the_outer_color_after_an_inner_entity():
    output = format_nested_prediction("text", use_color=True)
    outer_color = output[1 : output.index("m") + 1]
    assert f"bod]{outer_color}疼" in output and output.endswith("sym]\x1b[0m\n")


def test_conll_format_keeps_the_outermost_entities_and_counts_the_others(caplog):
    assert format_nested_prediction("conll").split()[1::2] == ["O", "B-sym", *["I-sym"] * 3, "B-sym", "I-sym"]
    assert "omits 2 nested entities" in caplog.text


def test_other_formats_keep_nested_entities():
    assert len(json.loads(format_nested_prediction("jsonl"))["entities"]) == 4
    assert sum(map(len, json.loads(format_nested_prediction("clue"))["label"].values())) == 4
    assert [len(format_nested_prediction(name).splitlines()) for name in ("mentions", "csv")] == [4, 5]
