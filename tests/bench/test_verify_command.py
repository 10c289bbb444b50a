"""`zhner verify`: recomputing stored records."""

import gzip
import json
import shutil

import pytest

from zhner.bench.store.records import find_record_files, get_published_directory


@pytest.fixture
def run_copy(trained_runs, tmp_path):
    return shutil.copytree(trained_runs[0], tmp_path / "run")


@pytest.mark.parametrize(
    ("file_name", "keys"),
    [
        ("result.json", ["scores", "micro", "f1"]),
        ("result.json", ["scores", "per_type", "PER", "recall"]),
        ("result.json", ["scores", "clue_f1"]),
        ("result.json", ["dev_f1"]),
        ("result.json", ["cost", "train_chars_per_second"]),
        ("analysis.json", ["calibration", 0, "confidence"]),
    ],
)
def test_verify_names_a_changed_value(run_cli, run_copy, tmp_path, file_name, keys):
    path = run_copy / file_name
    content = json.loads(path.read_bytes())
    parent = content
    for key in keys[:-1]:
        parent = parent[key]
    parent[keys[-1]] += 0.001
    path.write_text(json.dumps(content))
    assert f"{keys[-1]} is" in run_cli("verify", "--results", tmp_path, status=1)[0]


def test_verify_detects_a_moved_entity_against_the_corpus(run_cli, run_copy, tmp_path):
    path = run_copy / "test.jsonl.gz"
    rows = list(map(json.loads, gzip.decompress(path.read_bytes()).splitlines()))
    correct_row = next(row for row in rows if len(row["entities"]) == 1 and [1, 1, 1] in row["counts"].values())
    correct_row["entities"][0][:2] = 0, correct_row["length"]
    path.write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode()))
    assert "test predictions" in run_cli("verify", "--results", tmp_path, status=1)[0]


def test_verify_reports_a_truncated_file(run_cli, run_copy, tmp_path):
    path = run_copy / "test.jsonl.gz"
    path.write_bytes(path.read_bytes()[:99])
    assert "damaged" in run_cli("verify", "--results", tmp_path, status=1)[0]


@pytest.mark.parametrize("pattern", ["cluener-*/ensemble-*", "cluener-*/bert-crf-*", "msra-*/jieba-*"])
def test_verify_accepts_each_kind_of_published_run(run_cli, pattern):
    """`.ci/run` verifies all of them."""
    run_cli("verify", "--results", next(get_published_directory().glob(pattern)))


def test_published_results_hold_no_weights_or_absolute_paths():
    for path in find_record_files(get_published_directory()):
        assert not (path.parent / "model").exists()
        assert not any(path_start in path.read_text(encoding="utf-8") for path_start in ('"/', ":\\\\"))
