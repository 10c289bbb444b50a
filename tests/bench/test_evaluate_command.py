"""`zhner evaluate` of Python code and of finished runs, and the suites that list them."""

import json
import shlex
import shutil
import sys

import pytest

from zhner.bench.external.jieba_tagger import JiebaTagger
from zhner.bench.reporting.caveats import collect_caveats
from zhner.bench.reporting.reproduction import build_reproduce_command
from zhner.bench.store.records import read_record, read_records

SYSTEMS_SOURCE = """
from pathlib import Path

def find_beijing(text):
    print("progress")
    return [(text.index("北京"), text.index("北京") + 2, "LOC")] if "北京" in text else []

class Places:
    types = ["GPE", "LOC", "DATE"]
    extra_data = "a gazetteer"
    may_have_seen_test = True

    def predict(self, texts):
        return [[{"start": 0, "end": 2, "type": "GPE"}, (2, 3, "DATE")] for _ in texts]

def find_drugs(text):
    return [(0, 1, "drug")]

def exceed_text(text):
    return [(0, 99, "LOC")]

def read_weights(text):
    return [(0, int(Path("weights.txt").read_text()), "LOC")]
"""


def write_sentences(path, sentences):
    path.parent.mkdir(exist_ok=True)
    rows = ({"text": item.text, "label": [span.key for span in item.entities]} for item in sentences)
    path.write_text("\n".join(map(json.dumps, rows)))


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """It has the module `systems`, and the corpus `places`, which has only a test split."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "systems.py").write_text(SYSTEMS_SOURCE, encoding="utf-8")
    (tmp_path / "places").mkdir()
    text = "{{LOC:北京}}很大\n{{LOC:上海}}也大\n{{PER:李雷}}在{{LOC:北京}}"
    (tmp_path / "places" / "test.txt").write_text(text, encoding="utf-8")
    yield
    sys.modules.pop("systems", None)


def test_evaluate_scores_and_measures_a_function(run_cli, tmp_path):
    json.loads(run_cli("evaluate", "systems:find_beijing", "--corpus", "places", "--json")[0])
    (record,) = read_records(tmp_path)
    assert (record.kind, record.scores.micro.precision, record.scores.micro.recall) == ("external", 1, 2 / 4)
    assert record.cost.predict_chars_per_second > 0
    assert "1 of them against their corpus: 0 failed" in run_cli("verify")[0]


def test_evaluate_refuses_other_type_names_with_the_rename_that_works(run_cli, tmp_path):
    arguments = ["evaluate", "systems:Places", "--corpus", "places"]
    assert "--rename GPE=LOC " in run_cli(*arguments, status=2)[1]
    stdout, _ = run_cli(*arguments, "--rename", "GPE=LOC", "--name", "mine")
    (record,) = read_records(tmp_path)
    assert (record.scores.micro.precision, record.corpus.selection.rename) == (2 / 3, {})
    for phrase in (
        "[overlap unknown] [extra data]",
        "Not trained here",
        "a gazetteer",
        "GPE=LOC",
        "Predictions of DATE",
    ):
        assert phrase in stdout
    assert "already finished" in run_cli(*shlex.split(build_reproduce_command(record))[1:])[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("systems:find_drugs", "--rename drug=TYPE"),
        ("systems:exceed_text", "returned (0, 99, 'LOC')"),
        ("systems:read_weights", "FileNotFoundError"),
        ("systems:absent", "cannot import"),
        ("systems:find_beijing --shots 2", "shots applies only to an endpoint"),
        ("systems:Places --rename GEP=LOC", "unknown entity type 'GEP'"),
        ("unknown", "is not a run's directory"),
    ],
)
def test_evaluate_names_the_error_and_stores_nothing(run_cli, tmp_path, arguments, message):
    assert message in run_cli("evaluate", *arguments.split(), "--corpus", "places", status=2)[1]
    assert not (tmp_path / "results").exists()


def test_evaluate_never_reports_the_stored_score_of_other_weights(run_cli, tmp_path):
    (tmp_path / "weights.txt").write_text("1")
    run_cli("evaluate", "systems:read_weights", "--corpus", "places")
    (tmp_path / "weights.txt").write_text("2")
    assert "other predictions" in run_cli("evaluate", "systems:read_weights", "--corpus", "places", status=2)[1]


def test_verify_detects_an_edited_evaluation(run_cli, tmp_path):
    run_cli("evaluate", "systems:Places", "--corpus", "places", "--rename", "GPE=LOC")
    path = next(tmp_path.rglob("result.json"))
    path.write_text(path.read_text(encoding="utf-8").replace('"GPE"', '"CITY"'), encoding="utf-8")
    assert "recipe_digest" in run_cli("verify", status=1)[0]


def test_evaluate_scores_a_run_on_a_corrected_copy_of_its_corpus(run_cli, trained_runs, sample_corpus, tmp_path):
    run = read_record(trained_runs[0])
    write_sentences(tmp_path / "corrected" / "test.jsonl", sample_corpus.test)
    run_cli("evaluate", run.directory, "--corpus", "corrected", "--precision", "fp32", "--results", "same")
    assert read_records(tmp_path / "same")[0].scores == run.scores
    path = tmp_path / "corrected" / "test.jsonl"
    path.write_text(path.read_text().replace('"PER"', '"LOC"', 5))
    stdout, _ = run_cli("evaluate", run.directory, "--corpus", "corrected", "--precision", "fp32")
    (record,) = read_records(tmp_path / "results")
    assert record.scores.per_type["PER"].support == run.scores.per_type["PER"].support - 5
    assert "this checkpoint was trained on sample" in stdout


def test_evaluate_pools_the_seeds_of_a_named_system(run_cli, shared_results, tmp_path):
    shutil.copytree(shared_results, tmp_path / "results" / "local")
    (board,) = json.loads(run_cli("evaluate", "bilstm-crf", "--corpus", "places", "--json")[0])
    assert [(entry["name"], entry["seeds"]) for entry in board["entries"]] == [("bilstm-crf@sample", [1, 2, 3])]


def test_evaluate_refuses_a_run_that_trained_on_test_sentences(run_cli, trained_runs, sample_corpus, tmp_path):
    write_sentences(tmp_path / "mixed" / "test.jsonl", [*sample_corpus.train[:4], *sample_corpus.test[:6]])
    arguments = ["evaluate", trained_runs[0], "--corpus", "mixed"]
    assert "4 of the 10 test sentences" in run_cli(*arguments, status=2)[1]
    stdout, _ = run_cli(*arguments, "--allow-leaks")
    assert "[leak]" in stdout
    assert "F1 without leaks" in stdout and "Without the leaked sentences" not in stdout
    assert "Without the leaked sentences" in run_cli("table", "--view", "cost", "--corpus", "mixed")[0]
    run_cli("verify")


def test_evaluate_marks_a_checkpoint_without_text_hashes(run_cli, trained_runs, tmp_path):
    shutil.copytree(trained_runs[0] / "model", tmp_path / "old", ignore=shutil.ignore_patterns("text_hashes.npz"))
    assert "old [external] [overlap unknown]" in run_cli("evaluate", "old", "--corpus", "places")[0]


def test_suite_evaluates_external_systems_and_its_own_runs(run_cli, fast_training_flags, tmp_path):
    (tmp_path / "suite.yaml").write_text(
        "- systems: [idcnn-softmax]\n"
        "- corpora: [places]\n"
        "  evaluate: ['systems:exceed_text', idcnn-softmax, {system: 'systems:Places', rename: {GPE: LOC}}]"
    )
    arguments = ["run", "--suite", "suite.yaml", "--keep", "none", *fast_training_flags]
    assert len(json.loads(run_cli(*arguments, "--dry-run", "--json")[0])) == 4
    assert "1 of 4 runs failed" in run_cli(*arguments, status=1)[1]
    names = sorted(record.name for record in read_records(tmp_path))
    assert names == ["idcnn-softmax", "idcnn-softmax@sample", "systems:Places"]


def test_caveats_name_the_vectors_of_a_record_without_extra_data(trained_runs):
    run = read_record(trained_runs[0])
    run.recipe["vectors"] = "/data/news.vec"
    assert "Uses extra data: vectors=news.vec." in [caveat.message for caveat in collect_caveats([run], None)]


def test_jieba_tagger_counts_spaces_in_its_offsets(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))  # Where jieba caches its dictionary.
    assert list(JiebaTagger()("我  爱 北京")) == [(5, 7, "LOC")]
