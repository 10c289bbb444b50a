"""No command's output replaces one of its inputs, or a file of a run."""

import os
import py_compile
import shutil
import sys
from pathlib import Path

import pytest

from zhner.bench.store.output_guard import OverwriteError, guard_output
from zhner.models.plugins import import_class

RECORD = '{"text": "沈澜在北京%d", "entities": [{"start": 0, "end": 2, "type": "PER"}]}\n'
RECORDS = "".join(RECORD % index for index in range(30))
FILES = {
    "notes.jsonl": RECORDS,
    "corpus/train.jsonl": RECORDS,
    "corpus/test.jsonl": RECORDS.replace("北京", "上海"),
    "1.txt": "沈澜在北京\n",
    "1.ann": "T1\tPER 0 2\t沈澜\n",
    "sentences.txt": "沈 澜\n",
    "tags.txt": "B-PER I-PER\n",
    "vectors.txt": "沈 0.1 0.2\n",
    "encoder/vocab.txt": "[PAD]\n",
    "data.parquet": "PAR1",
    "suite.yaml": "systems:\n- {model: bilstm-crf, set: {vectors: vectors.txt}}\n",
}


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(content, encoding="utf-8")
    Path("symlink").symlink_to("notes.jsonl")
    Path("hard-link").hardlink_to("notes.jsonl")


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("convert notes.jsonl --split test", "notes.jsonl"),
        ("convert notes.jsonl", "symlink"),
        ("convert symlink", "hard-link"),
        ("corpus notes.jsonl", "corpus/../notes.jsonl"),
        ("corpus corpus", "corpus/train.jsonl"),
        ("score corpus/train.jsonl notes.jsonl", "notes.jsonl"),
        ("convert 1.txt", "1.ann"),
        ("convert sentences.txt", "tags.txt"),
        ("convert data.parquet", "data.parquet"),
        ("predict run --input corpus", "corpus/test.jsonl"),
        ("predict run --input corpus", "corpus/train.jsonl"),
        ("predict run --input 1.txt", "1.ann"),
        ("predict run --input notes.jsonl", "notes.jsonl"),
        ("run --suite suite.yaml", "suite.yaml"),
        ("run --suite suite.yaml", "vectors.txt"),
        ("run --set vectors=1.txt,vectors.txt", "vectors.txt"),
        ("speed --set encoder=encoder", "encoder/vocab.txt"),
    ],
)
def test_command_refuses_to_replace_its_input(run_cli, command, output):
    content = Path(output).read_bytes()
    _, stderr = run_cli(*command.split(), "--output", output, status=2)
    assert f"--output {output} would replace" in stderr
    assert Path(output).read_bytes() == content


def test_command_refuses_to_replace_a_built_in_corpus(run_cli, monkeypatch):
    monkeypatch.setenv("ZHNER_DATA", ".")
    Path("cluener").mkdir()
    shutil.copy("notes.jsonl", "cluener/train.json")
    assert "would replace the input" in run_cli("corpus", "cluener", "--output", "cluener/train.json", status=2)[1]


def test_command_refuses_to_replace_the_file_behind_stdin(run_cli, monkeypatch):
    with Path("1.txt").open() as stream:
        monkeypatch.setattr(sys, "stdin", stream)
        assert "the input, stdin" in run_cli("predict", "run", "--output", "1.txt", status=2)[1]


def test_command_refuses_to_append_stdout_to_its_input(run_cli, monkeypatch):
    with Path("notes.jsonl").open("a") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream)
        assert "stdout is the input" in run_cli("convert", "notes.jsonl", status=2)[1]


def test_guard_output_detects_a_module_with_cached_bytecode():
    source_path = Path("guarded_encoder.py")
    source_path.write_text("class Encoder: ...\n")
    py_compile.compile(str(source_path))
    with pytest.raises(OverwriteError), guard_output(source_path):
        import_class("guarded_encoder:Encoder")


def test_command_refuses_to_replace_any_file_of_a_run(run_cli, trained_runs):
    shutil.copytree(trained_runs[0], "renamed")
    run_files = [path for path in Path("renamed").rglob("*") if path.is_file()]
    assert len(run_files) >= 7
    for path in run_files:
        assert "would replace" in run_cli("convert", "notes.jsonl", "--output", path, status=2)[1]


@pytest.mark.parametrize("output", ["result.json", "corpus/report.md", "seed-1-0123abcd/report.json"])
def test_command_replaces_an_earlier_report_and_keeps_its_mode(run_cli, output):
    Path(output).parent.mkdir(exist_ok=True)
    run_cli("corpus", "notes.jsonl", "--output", output)
    Path(output).chmod(0o640)
    run_cli("convert", "corpus", "--output", output)
    assert Path(output).read_text(encoding="utf-8") == run_cli("convert", "corpus")[0]
    assert Path(output).stat().st_mode & 0o777 == 0o640
    run_cli("convert", "corpus", "--output", os.devnull)
