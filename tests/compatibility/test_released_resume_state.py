"""A run that the released version interrupted or finished is continued or skipped, and never trained again."""

import json
import shutil
from pathlib import Path

import pytest
import yaml
from safetensors.numpy import load_file

RELEASED = Path(__file__).parents[1] / "fixtures" / "released"
RESUME_POINTS = {
    "attention": "epoch 2 and 3 updates",
    "idcnn": "epoch 3 and 5 updates",
    "bert-bilstm": "epoch 5 and 3 updates",
}


def find_run(system):
    return next(RELEASED.glob(f"results/*/{system}-????????/seed-*"))


def read_record(run):
    return json.loads((run / "result.json").read_text(encoding="utf-8"))


@pytest.fixture
def plan_run(run_cli, tmp_path, monkeypatch):
    """Return a function from a system of suite.yaml to its command and its run directory on this CPU."""
    monkeypatch.chdir(RELEASED)
    systems = yaml.safe_load((RELEASED / "suite.yaml").read_text(encoding="utf-8"))["systems"]

    def plan(name):
        suite = tmp_path / "suite.yaml"
        suite.write_text(yaml.safe_dump({"systems": [s for s in systems if s["name"] == name]}), encoding="utf-8")
        command = ["run", "--suite", suite, "--results", tmp_path / "results", "--precision", "fp32", "--threads", 1]
        # The default that has changed since the release, at its off value.
        command += ["--set=fgm_epsilon=0"]
        (row,) = json.loads(run_cli(*command, "--dry-run", "--json")[0])
        return command, Path(row["folder"])

    return plan


def copy_resume_state(system, run):
    shutil.copytree(RELEASED / "interrupted" / system, run.with_name(f".unfinished-{run.name}"))


def get_losses(record):
    return [epoch[key] for epoch in record["history"] for key in ("train_loss", "dev_loss", "lr")]


@pytest.mark.parametrize("system", RESUME_POINTS)
def test_resumed_run_ends_like_the_released_run(run_cli, plan_run, system):
    command, run = plan_run(system)
    copy_resume_state(system, run)
    _, stderr = run_cli(*command)
    actual, expected = read_record(run), read_record(find_run(system))
    assert f"resuming after {RESUME_POINTS[system]}" in stderr
    assert get_losses(actual) == pytest.approx(get_losses(expected), rel=1e-3)
    assert [actual[key] for key in ("best_epoch", "recipe_digest")] == [
        expected[key] for key in ("best_epoch", "recipe_digest")
    ]
    # Swapped optimizer moments of two CRF parameters of one shape barely change the loss.
    actual_weights, expected_weights = (
        load_file(path / "model/weights.safetensors") for path in (run, find_run(system))
    )
    for name in ("crf.start_transitions", "crf.transitions", "crf.end_transitions"):
        assert actual_weights[name] == pytest.approx(expected_weights[name], abs=1e-3), name


def test_dry_run_reports_an_interrupted_run_as_begun(run_cli, plan_run):
    command, run = plan_run("idcnn")
    copy_resume_state("idcnn", run)
    assert json.loads(run_cli(*command, "--dry-run", "--json")[0])[0]["status"] == "begun"


def test_dry_run_reports_a_run_with_a_failure_file_as_failed(run_cli, plan_run):
    command, run = plan_run("idcnn")
    copy_resume_state("idcnn", run)
    (run.with_name(f".unfinished-{run.name}") / "failure.txt").write_text("out of memory\n", encoding="utf-8")
    assert json.loads(run_cli(*command, "--dry-run", "--json")[0])[0]["status"] == "failed"


def test_run_skips_a_finished_run(run_cli, plan_run):
    command, run = plan_run("idcnn")
    shutil.copytree(find_run("idcnn"), run)
    run_cli(*command)
    assert list(run.parent.iterdir()) == [run]
    assert read_record(run) == read_record(find_run("idcnn"))
