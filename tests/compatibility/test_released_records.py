"""Records of the released version verify, and their stored values reach the commands that report them."""

import json
import shutil
from pathlib import Path

import pytest

RESULTS = Path(__file__).parents[1] / "fixtures" / "released" / "results"
TRAINED = ["attention", "idcnn", "idcnn5", "bigrams", "bert", "bert-bilstm", "custom", "bilstm-crf"]
WITH_OFFSETS = [*TRAINED, "ensemble", "external-spans"]
SYSTEMS = [*WITH_OFFSETS, "external-mentions"]
SETUP_KEYS = ["device", "device_name", "processes", "threads", "precision", "accumulation", "spread", "cuda_graphs"]


def find_run(system):
    return next(RESULTS.glob(f"*/{system}-????????/seed-*"))


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def flatten_values(value, path=()):
    if not isinstance(value, dict | list):
        return {path: value}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return {leaf: item for key, child in children for leaf, item in flatten_values(child, (*path, key)).items()}


def assert_contains_values(actual, expected):
    actual, expected = flatten_values(actual), flatten_values(expected)
    assert {path: actual.get(path, "missing") for path in expected} == pytest.approx(expected)


def build_expected_entry(record):
    scores = record["scores"]
    entry = {key: record[key] for key in ("name", "kind", "recipe_digest")}
    entry |= {"data_digest": record["corpus"]["digest"], "seeds": [record["seed"]]}
    entry |= {key: {"mean": scores["micro"][key]} for key in ("precision", "recall", "f1")}
    entry |= {"macro_f1": {"mean": scores["macro"]["f1"]}, "clue_f1": {"mean": scores["clue_f1"]}}
    entry["per_type"] = {
        name: {key: value if key == "support" else {"mean": value} for key, value in score.items()}
        for name, score in scores["per_type"].items()
    }
    if record["kind"] != "external":
        entry["dev_f1"] = {"mean": record["dev_f1"]}
        entry["cost"] = {key: value for key, value in record["cost"].items() if isinstance(value, int | float)}
        entry["setup"] = {key: record["environment"][key] for key in SETUP_KEYS}
    return entry


def test_verify_passes_on_every_record(run_cli):
    reports = json.loads(run_cli("verify", "--results", RESULTS, "--json")[0])
    actual = {Path(report["folder"]): (report["has_corpus"], report["problems"]) for report in reports}
    assert actual == {find_run(system): (True, []) for system in SYSTEMS}


@pytest.mark.parametrize(
    ("file_name", "key_path"),
    [
        ("result.json", ("scores", "micro", "f1")),
        ("result.json", ("mention_scores", "micro", "f1")),
        ("result.json", ("seqeval", "f1")),
        ("result.json", ("dev_f1",)),
        ("analysis.json", ("gold_kinds", "missed")),
    ],
)
def test_verify_reads_the_stored_value(run_cli, tmp_path, file_name, key_path):
    """A reader that ignored the key would not notice the change."""
    path = shutil.copytree(find_run("attention"), tmp_path / "run") / file_name
    document = parent = read_json(path)
    for key in key_path[:-1]:
        parent = parent[key]
    parent[key_path[-1]] = 1
    path.write_text(json.dumps(document), encoding="utf-8")
    (report,) = json.loads(run_cli("verify", "--results", tmp_path, "--json", status=1)[0])
    assert key_path[0] in " ".join(report["problems"])


@pytest.mark.parametrize("system", SYSTEMS)
def test_table_shows_the_stored_values(run_cli, system):
    record = read_json(find_run(system) / "result.json")
    corpus = record["corpus"]
    expected = {
        "corpus": corpus["name"],
        "caveat": corpus["caveat"],
        "test_digest": corpus["test_digest"],
        "test_sentences": corpus["sentences"]["test"],
        "match": record["match"],
        "entries": [build_expected_entry(record)],
    }
    assert_contains_values(json.loads(run_cli("table", "--results", find_run(system), "--json")[0]), [expected])


@pytest.mark.parametrize("system", WITH_OFFSETS)
def test_errors_shows_the_stored_analysis(run_cli, system):
    run = find_run(system)
    expected = read_json(run / "analysis.json")
    del expected["audit"]
    assert_contains_values(json.loads(run_cli("errors", run, "--results", run, "--json")[0]), expected)


def test_corpus_shows_the_stored_audit(run_cli):
    expected = read_json(find_run("attention") / "analysis.json")["audit"]
    assert_contains_values(json.loads(run_cli("corpus", "sample", "--json")[0]), expected)
