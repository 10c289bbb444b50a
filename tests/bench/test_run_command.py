"""`zhner run` as users start it, from a directory whose files have the names of modules that zhner imports."""

import json
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import NamedTuple

import pytest

from zhner.bench import score
from zhner.bench.cli import main
from zhner.bench.metrics.scoring import compute_score
from zhner.bench.store.predictions import read_predictions
from zhner.bench.store.records import read_record
from zhner.models import Tagger

EPOCH_COUNT = 2
SIZE_FLAGS = ["--set", "hidden_size=32", "--set", "embedding_size=32"]
SIZE_FLAGS += ["--set", "fgm_epsilon=0"]
RUN_COMMAND = ["run", "--model", "bilstm-crf", "--epochs", str(EPOCH_COUNT), "--set", "lr=0.03", *SIZE_FLAGS]


class Project(NamedTuple):
    directory: Path
    run_process: subprocess.CompletedProcess


def run_executable(working_directory, *arguments):
    executable = shutil.which("zhner", path=sysconfig.get_path("scripts"))
    return subprocess.run(
        [executable, *arguments], cwd=working_directory, capture_output=True, encoding="utf-8", errors="replace"
    )


def get_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*")}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A working directory in which seeds 1 and 2 have been trained."""
    directory = tmp_path_factory.mktemp("project")
    for module_name in ("models", "datasets", "evaluate", "random"):
        (directory / f"{module_name}.py").write_text("raise SystemExit('imported a file of the user')")
    process = run_executable(directory, *RUN_COMMAND, "--seeds", "1，2", "--tensorboard")
    assert process.returncode == 0, process.stderr
    return Project(directory, process)


@pytest.fixture
def run_directory(project):
    return next(project.directory.glob("results/local/sample-*/bilstm-crf-*/seed-1-*"))


def test_run_prints_only_the_leaderboard_that_table_prints(project):
    stdout, stderr = project.run_process.stdout, project.run_process.stderr
    assert stdout.startswith("sample: 122 test sentences (model-labelled, and a demonstration only)")
    assert " ± " in stdout
    assert "epoch 2" in stderr
    assert run_executable(project.directory, "table").stdout == stdout
    (leaderboard,) = json.loads(run_executable(project.directory, "table", "--json").stdout)
    assert leaderboard["entries"][0]["seeds"] == [1, 2]


def test_run_records_the_scores_of_its_checkpoint(run_directory, sample_corpus):
    record, tagger = read_record(run_directory), Tagger.load(run_directory)
    assert record.scores.micro.f1 > 0.2
    assert score(sample_corpus.test, tagger.predict(sentence.text for sentence in sample_corpus.test)) == record.scores
    assert (
        score(sample_corpus.dev, tagger.predict(sentence.text for sentence in sample_corpus.dev)).micro.f1
        == record.dev_f1
    )
    assert record.dev_f1 == max(epoch.dev.f1 for epoch in record.history)
    assert record.seqeval.f1 == pytest.approx(record.scores.micro.f1)


def test_run_records_the_scores_of_its_stored_predictions(run_directory):
    record = read_record(run_directory)
    for split, recorded_f1 in (("test", record.scores.micro.f1), ("dev", record.dev_f1)):
        rows = read_predictions(run_directory, split)
        assert compute_score(counts for row in rows for counts in row.counts.values()).f1 == recorded_f1


def test_run_records_the_throughput_over_all_epochs(run_directory, sample_corpus):
    cost = read_record(run_directory).cost
    character_count = EPOCH_COUNT * sum(len(sentence.text) for sentence in sample_corpus.train)
    assert cost.train_chars_per_second * cost.train_seconds == pytest.approx(character_count)


def test_run_writes_the_error_analysis_and_tensorboard_events(run_directory):
    assert json.loads((run_directory / "analysis.json").read_bytes())["gold_kinds"]["correct"] > 0
    assert list(run_directory.glob("tensorboard/events.*"))


def test_run_skips_a_finished_run_without_modifying_it(project, run_directory, capsys):
    original_times = get_modification_times(run_directory)
    assert main([*RUN_COMMAND, "--results", str(project.directory / "results/local")]) == 0
    assert "already finished" in capsys.readouterr().err
    assert get_modification_times(run_directory) == original_times


def test_run_continues_after_a_damaged_record(project, tmp_path, capsys):
    results_copy = shutil.copytree(project.directory / "results/local", tmp_path / "results")
    next(results_copy.glob("*/*/seed-1-*/result.json")).write_text("{")
    assert main([*RUN_COMMAND, "--seeds", "1,2", "--results", str(results_copy), "--json"]) == 1
    output = capsys.readouterr()
    assert "is damaged" in output.err
    assert json.loads(output.out)[0]["entries"][0]["seeds"] == [2]


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        (["--model", "bilstm-crf,bilstm_crf"], "Did you mean 'bilstm-crf'"),
        (["--corpus", "sample,MSRA"], "Did you mean 'msra'"),
        (["--set", "dropuot=0.1"], "Did you mean 'dropout'"),
        (["--set", "dropout=1.5"], "dropout=1.5"),
        (["--set", "lr=nan"], "finite"),
        (["--set", "encoder_lr=1e-5"], "encoder_lr has no effect"),
        (["--set", "vectors=absent.txt"], "absent.txt"),
        (["--set", "init_from=absent"], "is not a checkpoint"),
        (["--model", "bilstm-crf,bert-crf", "--set", "encoder=./absent"], "is not a directory"),
        (["--corpus", "absent/train.txt"], "there is no file"),
        (["--corpus", "nobody/nothing"], "HF_ENDPOINT"),
        (["--types", "per"], "Did you mean 'PER'"),
        (["--suite", "ful"], "Did you mean 'full'"),
        (["--set", "lr=0.1,x"], "lr=x"),
        (["--folds", "1"], "from 2 to"),
        (["--model", "absent.module:Encoder"], "cannot import"),
        (["--output", "absent/table.txt"], "cannot write"),
        (["--precision", "fp16"], "needs a GPU"),
        (["--cuda-graphs"], "needs a GPU"),
        (["--results", f"{__file__}/below-a-file"], "cannot write results"),
    ],
)
def test_run_rejects_invalid_input_before_training(tmp_path, capsys, flags, expected_message):
    assert main(["run", "--results", str(tmp_path), *flags]) == 2
    output = capsys.readouterr()
    assert expected_message in output.err
    assert "epoch 1" not in output.err
    assert not output.out
    assert not list(tmp_path.iterdir())
