"""The environment variables that the released version read still have their effect."""

import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

# A message with this sha256 of b"corrupt" shows that the file was read.
CORRUPT_SHA256 = "11d510e067d2cdcd7559bd86d27a2f4c20babd43670346b97af99b522c1f0075"


def write_corrupt_corpus(directory):
    (directory / "cluener").mkdir(parents=True)
    for name in ("train.json", "dev.json"):
        (directory / "cluener" / name).write_bytes(b"corrupt")


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "cache"))
    # huggingface_hub reads the variable once, on import.
    monkeypatch.setattr("huggingface_hub.constants.HF_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def mirror_directory(tmp_path, monkeypatch, cache_directory):
    """An empty directory, served at the URL in ZHNER_DATA."""
    (directory := tmp_path / "mirror").mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)) as server:
        (thread := threading.Thread(target=server.serve_forever, args=(0.01,))).start()
        monkeypatch.setenv("ZHNER_DATA", f"http://127.0.0.1:{server.server_port}")
        yield directory
        server.shutdown()
        thread.join()


def test_zhner_data_names_a_directory(run_cli, tmp_path, monkeypatch):
    write_corrupt_corpus(tmp_path)
    monkeypatch.setenv("ZHNER_DATA", str(tmp_path))
    assert CORRUPT_SHA256 in run_cli("corpus", "cluener", status=2)[1]


def test_zhner_data_names_a_mirror(run_cli, mirror_directory):
    write_corrupt_corpus(mirror_directory)
    assert CORRUPT_SHA256 in run_cli("corpus", "cluener", status=2)[1]


@pytest.mark.usefixtures("mirror_directory")
def test_hf_home_holds_the_downloaded_corpora(run_cli, cache_directory):
    write_corrupt_corpus(cache_directory / "zhner")
    assert CORRUPT_SHA256 in run_cli("corpus", "cluener", status=2)[1]


@pytest.mark.parametrize(
    ("variable", "flag", "value", "other_value"),
    [
        ("ACCELERATE_MIXED_PRECISION", "--precision", "bf16", "fp32"),
        ("ACCELERATE_GRADIENT_ACCUMULATION_STEPS", "--accumulate", "4", "1"),
    ],
)
def test_accelerate_variable_sets_the_default_of_its_flag(
    run_cli, tmp_path, monkeypatch, variable, flag, value, other_value
):
    def plan_directory(*flags):
        stdout, _ = run_cli("run", "--model", "bilstm-crf", "--results", tmp_path, "--dry-run", "--json", *flags)
        return json.loads(stdout)[0]["folder"]

    monkeypatch.setenv(variable, value)
    assert plan_directory() == plan_directory(flag, value) != plan_directory(flag, other_value)


def test_rank_above_0_prints_nothing(run_cli, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert run_cli("corpus", "sample")[0] == ""
