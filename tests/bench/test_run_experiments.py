"""Experiments on a user's corpus through `zhner run`: grids, cross-validation, suites and ensembles."""

import json
from pathlib import Path

import pytest

from zhner.bench import score
from zhner.bench.reporting.leaderboard import build_leaderboards
from zhner.bench.store.predictions import read_predictions
from zhner.bench.store.records import read_record, read_records
from zhner.corpora.formats.writers import format_conll
from zhner.corpora.loading import load_corpus
from zhner.models import Tagger


@pytest.fixture
def corpus_file(tmp_path, monkeypatch, sample_corpus):
    """The name of a small GB18030 corpus in a new working directory."""
    monkeypatch.chdir(tmp_path)
    path = Path("我的 语料.txt")
    path.write_text("".join(format_conll("", sentence) for sentence in sample_corpus.train[:150]), encoding="gb18030")
    return path.name


def test_grid_shows_its_best_setting_by_dev_and_keeps_only_its_weights(run_cli, corpus_file, fast_training_flags):
    flags = [
        "--model",
        "bilstm-crf",
        "--corpus",
        corpus_file,
        "--rename",
        "PER=人名",
        *fast_training_flags,
        "--epochs",
        "6",
    ]
    run_cli("run", *flags, "--set", "lr=0.03,1e-5", "--keep", "best", "--seeds", "1,2")
    records = read_records(Path("results"))
    assert len(records) == 4 and "人名" in records[0].scores.per_type and records[0].corpus.overlap.test_sentences == 15
    (kept_record,) = [record for record in records if (record.directory / "model").exists()]
    assert kept_record.dev_f1 == max(record.dev_f1 for record in records)
    for record in records:
        record.scores.micro.f1 = 1 - record.dev_f1
    ((entry,),) = [board.entries for board in build_leaderboards(records)]
    assert (entry.label, entry.setting_count) == ("bilstm-crf (lr=0.03)", 2)
    assert len(json.loads(run_cli("table", "--all-settings", "--json")[0])[0]["entries"]) == 2


def test_cross_validation_tests_every_sentence_once_and_pools_the_predictions(
    run_cli, corpus_file, fast_training_flags
):
    run_cli("run", "--model", "idcnn-crf", "--corpus", corpus_file, "--folds", "3", *fast_training_flags)
    (record,) = read_records(Path("results"))
    corpus = load_corpus(corpus_file, folds=3)
    assert sorted(int(row.id) for row in read_predictions(record.directory, "test")) == list(range(150))
    predicted = []
    for fold_number, fold in enumerate(corpus.folds, 1):
        test_texts = [sentence.text for sentence in fold.test]
        assert {sentence.text for sentence in fold.train + fold.dev}.isdisjoint(test_texts)
        predicted += Tagger.load(record.directory / f"fold-{fold_number}", precision="fp32").predict(test_texts)
    assert record.scores == score(corpus.test, predicted) and len(record.folds) == 3
    assert "1 of them against their corpus: 0 failed" in run_cli("verify")[0]


def test_run_directory_depends_on_corpus_content_and_not_on_its_encoding(run_cli, corpus_file):
    def plan_run_directory():
        output, _ = run_cli("run", "--model", "idcnn-crf", "--corpus", corpus_file, "--dry-run", "--json")
        return json.loads(output)[0]["folder"]

    path, original_directory = Path(corpus_file), plan_run_directory()
    path.write_text(path.read_text("gb18030"), "utf-16")
    assert plan_run_directory() == original_directory
    path.write_text(path.read_text("utf-16").replace("B-PER", "B-LOC", 1), "utf-8")
    assert plan_run_directory() != original_directory and not Path("results").exists()


def test_suite_names_its_systems_and_adds_its_ensemble(run_cli, corpus_file, fast_training_flags):
    Path("suite.yaml").write_text(
        f"corpora: [{corpus_file}]\nseeds: 1\nsystems:\n- {{name: ../../宽, model: bilstm-crf, set: {{scheme: BIO}}}}\n"
        "- idcnn-crf\nensembles:\n- {name: both, members: [../../宽, idcnn-crf]}\n",
        encoding="utf-8",
    )
    run_cli("run", "--suite", "suite.yaml", *fast_training_flags)
    records = {record.name: record for record in read_records(Path("results"))}
    assert {len(record.directory.relative_to("results/local").parts) for record in records.values()} == {3}
    ensemble = records.pop("both")
    member_costs = [record.cost for record in records.values()]
    assert ensemble.cost.train_seconds == pytest.approx(sum(cost.train_seconds for cost in member_costs))
    assert 1 / ensemble.cost.predict_chars_per_second == pytest.approx(
        sum(1 / cost.predict_chars_per_second for cost in member_costs)
    )
    test = load_corpus(corpus_file).test
    assert score(test, Tagger.load(ensemble.directory).predict(sentence.text for sentence in test)) == ensemble.scores
    run_cli("verify")


def test_ensemble_fits_a_higher_weight_to_the_better_member(run_cli, trained_runs, fast_training_flags, tmp_path):
    run_cli(
        "run", "--model", "idcnn-crf", *fast_training_flags, "--epochs", "1", "--set", "lr=1e-6", "--results", tmp_path
    )
    run_cli("ensemble", trained_runs[0], next(tmp_path.glob("*/*/seed-*")), "--results", tmp_path)
    assert read_record(next(tmp_path.glob("*/ensemble-*/seed-1-*"))).members[0].weight > 0.9
