import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from zhner.bench.experiments.exports import export_run
from zhner.bench.reporting.leaderboard import build_leaderboards
from zhner.bench.store.records import read_record, read_records
from zhner.models.export import writer
from zhner.models.export.config import ExportConfig

TEXT = "林岚从成都到苏州。"


@pytest.fixture(scope="module")
def export(trained_runs, tmp_path_factory):
    directory = tmp_path_factory.mktemp("exports") / "new" / "bilstm"
    export_run(trained_runs[0], directory)
    return directory


@pytest.fixture
def write_graph_of(monkeypatch):
    """Make `export` copy an existing export, with `outside_bias` added to each transition to O, instead of tracing."""

    def patch_writer(export, outside_bias=0):
        def write_export(network, directory, use_int8):
            shutil.copytree(export, directory, dirs_exist_ok=True)
            config = ExportConfig.read(directory)
            for row in config.decoding.transitions:
                row[config.decoding.tags.index("O")] += outside_bias
            config.write(directory)
            return config

        monkeypatch.setattr(writer, "write_export", write_export)

    return patch_writer


def test_export_reports_the_dev_f1_of_the_run(run_cli, trained_runs, export, write_graph_of, tmp_path):
    write_graph_of(export)
    report = json.loads(run_cli("export", trained_runs[0], "--output", tmp_path, "--json")[0])
    expected = pytest.approx(100 * read_record(trained_runs[0]).dev_f1)
    assert (report["run_f1"], report["export_f1"], report["changed_sentences"]) == (expected, expected, 0)
    assert ExportConfig.read(tmp_path).check.export_f1 == expected


def test_export_leaves_nothing_if_dev_f1_falls(run_cli, trained_runs, export, write_graph_of, tmp_path):
    write_graph_of(export, outside_bias=100)
    _, stderr = run_cli("export", trained_runs[0], "--output", tmp_path / "worse", status=2)
    assert "more than --tolerance 0.3" in stderr
    assert not list(tmp_path.iterdir())


def test_export_accepts_a_loss_within_the_tolerance(run_cli, trained_runs, export, write_graph_of, tmp_path):
    write_graph_of(export, outside_bias=100)
    assert "difference -" in run_cli("export", trained_runs[0], "--output", tmp_path, "--tolerance", 100)[0]


def test_export_does_not_replace_a_directory(run_cli, trained_runs, tmp_path):
    (tmp_path / "notes.txt").write_text("keep")
    assert "not an empty directory" in run_cli("export", trained_runs[0], "--output", tmp_path, status=2)[1]
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_export_writes_to_the_working_directory(run_cli, trained_runs, export, write_graph_of, tmp_path, monkeypatch):
    write_graph_of(export)
    monkeypatch.chdir(tmp_path)
    run_cli("export", trained_runs[0], "--output", ".")
    assert {path.name for path in Path().iterdir()} == {path.name for path in export.iterdir()}


def test_export_rejects_an_ensemble(run_cli, trained_runs, tmp_path):
    for index, run in enumerate(trained_runs, 1):
        shutil.copytree(run / "model", tmp_path / str(index))
    (tmp_path / "ensemble.json").write_text('{"format_version": 1, "weights": [1, 1]}')
    assert "an ensemble of 2 models" in run_cli("export", tmp_path, "--output", tmp_path / "new", status=2)[1]


def test_export_of_a_checkpoint_alone_needs_a_corpus(run_cli, trained_runs, tmp_path):
    checkpoint = shutil.copytree(trained_runs[0] / "model", tmp_path / "checkpoint")
    assert "Pass --corpus" in run_cli("export", checkpoint, "--output", tmp_path / "new", status=2)[1]


def test_predict_does_not_overwrite_the_graph(run_cli, export):
    assert "would replace" in run_cli("predict", export, "--text", TEXT, "--output", export / "model.onnx", status=2)[1]


def test_commands_run_an_export_without_torch_or_transformers(run_cli, trained_runs, export):
    code = f"""
import sys
from contextlib import nullcontext
from starlette.testclient import TestClient
from zhner.bench import networking
from zhner.bench.cli import main
from zhner.bench.serving import service
from zhner.bench.speed import inference

networking.open_listener = lambda *_: nullcontext()
inference._ROUND_SECONDS = 0.01
service.serve_app = lambda app, _: print(
    TestClient(app, "http://127.0.0.1").post("/predict", json={{"texts": [{TEXT!r}]}}).text, flush=True
)
for command, *flags in (["predict", "--text", {TEXT!r}], ["serve"], ["speed", "--rounds", "1"]):
    assert main([command, {str(export)!r}, *flags]) == 0
assert not {{"torch", "transformers", "onnx"}} & set(sys.modules)
"""
    result = subprocess.run([sys.executable, "-X", "utf8", "-c", code], capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    predicted, served = map(json.loads, result.stdout.splitlines()[:2])
    expected = json.loads(run_cli("predict", trained_runs[0], "--text", TEXT, "--precision", "fp32")[0])["entities"]
    assert expected
    assert predicted["entities"] == served["sentences"][0]["entities"]
    assert predicted["entities"] == [pytest.approx(entity, abs=1e-3) for entity in expected]


def test_evaluate_ranks_an_export_beside_its_run_with_its_own_cost(run_cli, trained_runs, export, tmp_path):
    run = read_record(trained_runs[0])
    hardware = ["--precision", "fp32", "--threads", run.setup.threads]
    run_cli("evaluate", export, "--corpus", "sample", "--results", tmp_path, *hardware)
    (record,) = read_records(tmp_path)
    assert (record.name, record.seed, record.setup) == ("bilstm-crf-onnx-fp32", 1, run.setup)
    assert (record.scores, record.cost.parameters) == (run.scores, run.cost.parameters)
    assert record.cost.peak_memory_bytes < run.cost.peak_memory_bytes
    assert [len(board.entries) for board in build_leaderboards([run, record])] == [2]
    run_cli("verify", "--results", tmp_path)
