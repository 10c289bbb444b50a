"""`errors` and `verify` on a small corpus: changed gold, moved gold and leaks."""

import json

import pytest

from zhner.bench.reporting.verification import verify_all
from zhner.bench.store.digests import compute_digest
from zhner.bench.store.record_writer import RunMetadata, write_run
from zhner.bench.store.run_store import RunKey, RunStore
from zhner.corpora.loading import load_corpus

TEXTS = ["李雷在北京", "韩梅在上海"]


def write_sentences(path, texts, entity_type):
    records = [{"text": text, "entities": [{"start": 3, "end": 5, "type": entity_type}]} for text in texts]
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


@pytest.fixture
def write_corpus(tmp_path):
    def write_splits(name, texts=TEXTS, entity_type="ORG"):
        directory = tmp_path / name
        directory.mkdir(exist_ok=True)
        write_sentences(directory / "train.jsonl", ["小岚在苏州"], "LOC")
        write_sentences(directory / "dev.jsonl", ["小林在杭州"], "LOC")
        write_sentences(directory / "test.jsonl", texts, entity_type)
        return directory

    return write_splits


@pytest.fixture
def results(run_cli, write_corpus, tmp_path):
    """The flags that select a system that predicts LOC, on a corpus whose gold says ORG."""
    write_sentences(tmp_path / "predictions.jsonl", TEXTS, "LOC")
    flags = ["--results", tmp_path / "results"]
    run_cli("submit", tmp_path / "predictions.jsonl", "--corpus", write_corpus("original"), "--name", "system", *flags)
    return flags


@pytest.mark.parametrize("name", ["fixed", "original"])
def test_errors_analyzes_against_changed_labels(run_cli, write_corpus, results, name):
    corpus = write_corpus(name, entity_type="LOC")
    stdout, stderr = run_cli("errors", "system", *results, "--corpus", corpus, "--json")
    report = json.loads(stdout)
    assert (report["gold_kinds"], report["sentences"], report["gold_origin"]) == ({"correct": 2}, [], str(corpus))
    assert ("by length only" in stderr) == (name == "original")
    assert f"against the changed labels of {corpus}" in run_cli("errors", "system", *results, "--corpus", corpus)[0]


@pytest.mark.parametrize(
    ("texts", "expected_cause"), [(TEXTS[:1], "has 1 sentences"), ([TEXTS[0], "韩梅在天津"], "test sentence 2")]
)
def test_errors_rejects_other_texts(run_cli, write_corpus, results, texts, expected_cause):
    assert expected_cause in run_cli("errors", "system", *results, "--corpus", write_corpus("x", texts), status=2)[1]


def test_errors_and_verify_accept_a_moved_corpus(run_cli, results, tmp_path):
    flags = [*results, "--corpus", (tmp_path / "original").rename(tmp_path / "moved")]
    report = json.loads(run_cli("errors", "system", *flags, "--json")[0])
    assert (report["gold_kinds"], len(report["sentences"]), report["gold_origin"]) == ({"wrong_type": 2}, 2, None)
    assert run_cli("verify", *flags)[0] == "1 records were recomputed, 1 of them against their corpus: 0 failed.\n"


def test_verify_rejects_a_corpus_of_no_record(run_cli, write_corpus, results):
    stderr = run_cli("verify", *results, "--corpus", write_corpus("fixed", entity_type="LOC"), status=2)[1]
    assert "is not the corpus of any record" in stderr and "test labels" in stderr


@pytest.fixture
def leaky_run(write_corpus, tmp_path):
    """The directory of a perfect system's run, on a corpus with one of three test sentences in train."""
    corpus = load_corpus(write_corpus("leaky", ["小岚在苏州", *TEXTS]))
    key, store = RunKey(corpus, "x", compute_digest(["external", "x", "spans"]), None, "external"), RunStore(tmp_path)
    run = store.get_or_create(key, lambda path: write_run(path, key, RunMetadata("external"), None, corpus.test))
    return run.record.directory


def test_errors_shows_the_caveats(run_cli, leaky_run):
    assert "1 of 3 test sentences also occur in train" in run_cli("errors", leaky_run, "--results", leaky_run)[0]


@pytest.mark.parametrize("change", [{}, {"f1_without_leaks": {"spans": 0.5}}, {"leaks": [], "f1_without_leaks": {}}])
def test_verify_recomputes_leaks(leaky_run, change):
    path = leaky_run / "result.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | change))
    (report,) = verify_all([leaky_run], [])
    assert bool(report.problems) == bool(change) and all("leaks" in problem for problem in report.problems)
