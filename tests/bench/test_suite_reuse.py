"""A shared board: a suite whose finished runs were made on another set-up, moved, and stripped of their weights."""

import json
import os
import shlex
import shutil
from dataclasses import replace

import pytest
import yaml

from zhner.bench.experiments.environment import HardwareOptions
from zhner.bench.experiments.evaluation_specs import EvaluationSpec
from zhner.bench.experiments.suites import ExportSpec
from zhner.bench.external.suite_exports import store_suite_export
from zhner.bench.external.systems.checkpoint import ExportSystem
from zhner.bench.reporting.reproduction import build_reproduce_command
from zhner.bench.store.records import find_record_files, read_records
from zhner.bench.store.run_store import RunStore
from zhner.bench.store.text_hashes import TextHashes
from zhner.corpora.spans import Sentence
from zhner.models.config import has_weights
from zhner.models.export.config import ExportConfig

pytest.importorskip("onnxruntime")

STUDENT = {"teacher": "bilstm-crf", "transfer_characters": 2000}
SUITE = {
    "systems": ["bilstm-crf", {"name": "student", "model": "bilstm-softmax", "set": STUDENT}],
    "exports": [{"system": "bilstm-crf"}],
}


@pytest.fixture(scope="module")
def board(tmp_path_factory, fast_training_flags, run_in_process):
    """The suite's command without `--results`, and the directory that it filled with one thread."""
    directory = tmp_path_factory.mktemp("board")
    (directory / "suite.yaml").write_text(yaml.safe_dump(SUITE), encoding="utf-8")
    command = ["run", "--suite", directory / "suite.yaml", *fast_training_flags, "--output", os.devnull]
    assert run_in_process(*command, "--results", directory / "results", "--threads", 1) == 0
    return command, directory / "results"


@pytest.fixture
def pruned_results(board, tmp_path):
    ignore = shutil.ignore_patterns("model", "exports", ".teacher-labels")
    return shutil.copytree(board[1], tmp_path / "moved", ignore=ignore)


def read_record_named(results, name):
    (record,) = [record for record in read_records(results) if record.name == name]
    return record


def test_suite_export_is_a_row_with_the_score_of_its_run(board):
    run, export = (read_record_named(board[1], name) for name in ("bilstm-crf", "bilstm-crf-onnx-fp32"))
    assert run.scores.micro.f1 > 0
    assert export.scores.micro.f1 == pytest.approx(run.scores.micro.f1, abs=0.01)
    assert export.setup == run.setup


def test_records_hold_no_path_of_the_results_directory(board):
    assert [path for path in find_record_files(board[1]) if str(board[1]) in path.read_text(encoding="utf-8")] == []


def test_reproduce_commands_follow_a_moved_results_directory(board, tmp_path):
    results = shutil.copytree(board[1], tmp_path / "moved")
    student_command = shlex.split(build_reproduce_command(read_record_named(results, "student")))
    assert f"teacher={read_record_named(results, 'bilstm-crf').directory}" in student_command
    export = shlex.split(build_reproduce_command(read_record_named(results, "bilstm-crf-onnx-fp32")))[2]
    assert export.startswith(str(results)) and has_weights(export)


def test_reproduce_command_names_a_teacher_without_weights(pruned_results):
    assert "teacher=bilstm-crf" in shlex.split(build_reproduce_command(read_record_named(pruned_results, "student")))


def test_any_setup_repeats_no_run(run_cli, board, pruned_results):
    _, stderr = run_cli(*board[0], "--results", pruned_results, "--threads", 2, "--reuse", "any-setup")
    assert stderr.count("already finished") == len(read_records(pruned_results)) == 3


def test_any_setup_trains_only_a_missing_seed(run_cli, board, pruned_results):
    arguments = ["--results", pruned_results, "--threads", 2, "--reuse", "any-setup", "--seeds", "1,2"]
    _, stderr = run_cli(*board[0], *arguments, status=1)
    teachers = [record for record in read_records(pruned_results) if record.name == "bilstm-crf"]
    assert [(record.seed, record.setup.threads) for record in teachers] == [(1, 1), (2, 2)]
    # A student of the new seed's teacher could not be pooled with the finished one.
    assert "student on sample, seed 2 failed" in stderr and "whose weights were deleted" in stderr


@pytest.mark.parametrize(
    ("suite", "flags", "expected_status"),
    [
        ("full", [], "finished"),
        ("full", ["--reuse", "same-setup"], "new"),
        ("other", [], "new"),
        ("other", ["--reuse", "any-setup"], "finished"),
    ],
)
def test_only_the_full_suite_reuses_other_setups_by_default(
    run_cli, board, fast_training_flags, tmp_path, monkeypatch, suite, flags, expected_status
):
    (tmp_path / f"{suite}.yaml").write_text("systems: [bilstm-crf]", encoding="utf-8")
    monkeypatch.setattr("zhner.bench.experiments.suites._PRESET_DIRECTORY", tmp_path)
    arguments = ["--suite", suite, *fast_training_flags, "--results", board[1], "--threads", 2, *flags]
    (row,) = json.loads(run_cli("run", *arguments, "--dry-run", "--json")[0])
    assert row["status"] == expected_status


def test_full_suite_runs_the_defaults_suite_on_another_corpus(run_cli, tmp_path, monkeypatch):
    stages = "{corpora: [msra], systems: [idcnn-crf], evaluate: [jieba]}"
    (tmp_path / "full.yaml").write_text(stages, encoding="utf-8")
    (tmp_path / "defaults.yaml").write_text("systems: [bilstm-crf]", encoding="utf-8")
    monkeypatch.setattr("zhner.bench.experiments.suites._PRESET_DIRECTORY", tmp_path)
    stdout, _ = run_cli("run", "--suite", "full", "--corpus", "sample", "--results", tmp_path, "--dry-run", "--json")
    assert [row["system"] for row in json.loads(stdout)] == ["bilstm-crf"]


def test_suite_export_accepts_the_options_of_a_gpu(board, sample_corpus, tmp_path):
    hardware = HardwareOptions(threads=1, precision="fp16", cuda_graphs=True, device="cuda")
    store = RunStore(shutil.copytree(board[1], tmp_path / "results"))
    runs = read_records(store.results_directory)
    record = store_suite_export(ExportSpec(system="bilstm-crf"), sample_corpus, runs, store, hardware)
    assert (record.setup.device, record.setup.cuda_graphs) == ("cpu", False)


def test_export_is_marked_only_for_the_overlap_that_marks_its_run(board, sample_corpus, tmp_path):
    export = shutil.copytree(next(board[1].glob("exports/*")), tmp_path / "export")
    identical, repunctuated = sample_corpus.train[0], Sentence(f"“{sample_corpus.train[1].text}”")
    corpus = replace(sample_corpus, test=[repunctuated, identical, *sample_corpus.test])
    config = ExportConfig.read(export)
    config.run.corpus_digest = corpus.digest
    config.write(export)
    assert TextHashes.read(export).contains(repunctuated)
    (leak,) = ExportSystem(EvaluationSpec(system=str(export)), corpus, export).leaks
    assert leak.test_indices == (1,)
