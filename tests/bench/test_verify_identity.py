"""`zhner verify`: a record against its directory, digests, checkpoints and corpus."""

import json
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from zhner.bench.reporting.verification import verify_all

RELEASED = Path(__file__).parents[1] / "fixtures" / "released"
OTHER_DIGEST = "0" * 64


@pytest.fixture
def copy_run(tmp_path):
    """Copy a released run to the same relative path under `tmp_path`, or else to `destination` there."""

    def copy_system(system, destination=None):
        run = next(RELEASED.glob(f"results/*/{system}-????????/seed-*"))
        return shutil.copytree(run, tmp_path / (destination or run.relative_to(RELEASED)))

    return copy_system


def edit_record(run, field, value):
    record = parent = json.loads((run / "result.json").read_bytes())
    *parent_keys, key = (int(part) if part.isdigit() else part for part in field.split("/"))
    for parent_key in parent_keys:
        parent = parent[parent_key]
    parent[key] = value
    (run / "result.json").write_text(json.dumps(record))


def get_problems(run):
    (report,) = verify_all([run], [])
    return "\n".join(report.problems)


@pytest.mark.parametrize("system", ["idcnn", "bilstm-crf", "ensemble", "external-spans"])
@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("name", "other"),
        ("seed", 7),
        ("recipe_digest", OTHER_DIGEST),
        ("corpus/name", "other"),
        ("corpus/digest", OTHER_DIGEST),
        ("corpus/test_digest", OTHER_DIGEST),
    ],
)
def test_verify_detects_an_edited_identity(copy_run, system, field, value):
    run = copy_run(system)
    edit_record(run, field, value)
    assert f"{field.replace('/', '.')} is " in get_problems(run)


@pytest.mark.parametrize(
    ("system", "field", "value", "expected_problem"),
    [
        ("idcnn", "recipe/lr", 0.5, "but the recipe gives"),
        ("idcnn", "model", "bert-crf", "but the recipe has idcnn-crf"),
        ("idcnn", "corpus/name", "msra", "but its origin gives sample"),
        ("custom", "recipe/own.gate", "relu", "but the recipe gives"),
        ("bert", "recipe/lr", 0.5, "recipe.lr is 0.5, but model has 0.02"),
        ("bilstm-crf", "recipe/lr", 0.5, "has 0.08"),
        ("ensemble", "members/0/weight", 0.5, "but the members give"),
        ("ensemble", "seed", 2, "but the members have 1"),
        ("external-spans", "name", "other", "but name and match give"),
    ],
)
def test_verify_detects_an_edit_in_a_renamed_copy(copy_run, system, field, value, expected_problem):
    run = copy_run(system, "best")
    edit_record(run, field, value)
    assert expected_problem in get_problems(run)


@pytest.mark.parametrize("destination", ["best", "idcnn-20270108", "backup-20270108/seed-1-5250c190"])
def test_verify_accepts_a_renamed_copy_and_says_what_it_skipped(copy_run, destination):
    (report,) = verify_all([copy_run("idcnn", destination)], [])
    assert report.problems == [] and "against the directory" in report.unchecked[0]


@pytest.mark.parametrize("system", ["idcnn5", "bilstm-crf", "ensemble"])
def test_verify_rejects_empty_weights_and_accepts_pruned_ones(copy_run, system):
    run = copy_run(system)
    path = max(run.rglob("weights.safetensors"))
    path.write_bytes(b"")
    assert "damaged or truncated" in get_problems(run)
    save_file({}, path)
    assert "contains no weights" in get_problems(run)
    for directory in list(run.rglob("model")):
        shutil.rmtree(directory)
    (report,) = verify_all([run], [])
    assert report.problems == report.unchecked == []


def test_verify_detects_replaced_weights(copy_run):
    path = copy_run("idcnn") / "model" / "weights.safetensors"
    save_file({name: np.zeros_like(weight) for name, weight in load_file(path).items()}, path)
    assert "transitions.json" in get_problems(path.parents[1])
    save_file({"output.bias": np.ones(3)}, path)
    assert "cost.parameters" in get_problems(path.parents[1])


def test_verify_distinguishes_an_edited_recipe_from_a_changed_file(copy_run, tmp_path, monkeypatch):
    run = copy_run("bert")
    shutil.rmtree(run / "model")
    monkeypatch.chdir(tmp_path)
    assert "encoder=tiny-bert" in verify_all([run], [])[0].unchecked[0]
    shutil.copytree(RELEASED / "tiny-bert", "tiny-bert")
    assert verify_all([run], [])[0].unchecked == []
    Path("tiny-bert/vocab.txt").write_text("changed")
    edit_record(run, "finished", "2000-01-01T00:00:00Z")
    (report,) = verify_all([run], [])
    assert report.problems == [] and "encoder=tiny-bert" in report.unchecked[0]
    edit_record(run, "finished", (datetime.now(UTC) + timedelta(days=1)).isoformat())
    assert "but the recipe gives" in get_problems(run)


def test_verify_says_that_the_gold_was_not_checked(run_cli, copy_run, tmp_path):
    runs = [copy_run(system) for system in ("idcnn", "idcnn5", "bigrams")]
    for run in runs:
        edit_record(run, "corpus/origin", str(tmp_path / "deleted"))
    assert "Not checked in 3 of 3 records: the gold of sample" in run_cli("verify", "--results", tmp_path)[0]
    edit_record(runs[0], "corpus/test_digest", OTHER_DIGEST)
    assert [report.run_directory for report in verify_all([tmp_path], []) if report.problems] == runs[:1]
