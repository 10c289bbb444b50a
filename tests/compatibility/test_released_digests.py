"""The digests in a run's path. If one changes, finished runs are trained again and no longer pool."""

import json
import os
import platform
import shutil
from hashlib import sha256
from pathlib import Path

import pytest
import torch

from zhner.models.recipes import ARCHITECTURES

RELEASED = Path(__file__).parents[1] / "fixtures" / "released"
# The default that has changed for several models since the release, at its off value.
RELEASED_DEFAULTS = ["--set=fgm_epsilon=0"]
# The value of --model, followed by those of --set.
RECIPE_DIGESTS = {
    "bilstm-crf": "159ed53b",
    "bilstm-softmax": "8fb14f6c",
    "bilstm-attn-crf": "4b16649c",
    "bilstm-attn-softmax": "ab3bb09e",
    "idcnn-crf": "dae143a5",
    "idcnn-softmax": "d2bc4c73",
    "idcnn5-crf warmup=0.05": "df7a9fad",
    "idcnn5-softmax warmup=0.05": "11eb08cc",
    "bert-crf encoder=tiny-bert": "b0ace042",
    "bert-softmax encoder=tiny-bert": "e6e5e8e0",
    "bert-bilstm-crf encoder=tiny-bert": "05ba72da",
    "bert-bilstm-softmax encoder=tiny-bert": "74227415",
    "bert-crf encoder=tiny-bert freeze_encoder=true encoder_lr=2e-5": "b17aa3c4",
    "gated_encoder:GatedCNN": "d11cec31",
    "gated_encoder:GatedCNN-softmax own.layers=1 own.bias=false": "37cc1208",
    "bilstm-crf dropout=0.35 clip=5": "159ed53b",
    "bilstm-crf dropout=0 swap_rate=0 unknown_rate=0": "6ba54d1e",
    "bilstm-crf bigrams=true bigram_size=20 bigram_min_count=2 lstm_layers=2": "9d6ac117",
    "bilstm-crf schedule=plateau warmup=0 patience=2 epochs=30 batch_size=16": "d1910ca6",
    "bilstm-attn-crf attention_heads=8 crf_lr=0.1 weight_decay=0 clip=1 miss_cost=2": "3ded1909",
    "idcnn-softmax decoding=argmax scheme=BIO iterations=4 window=64 lr=1e-3": "629f563e",
    "idcnn-softmax init_from=results/sample-2c095bca/idcnn-d75c72c9/seed-1-5250c190": "e0b89258",
    "bilstm-crf vectors=vectors.txt": "6bb0d439",
}
# The value of --corpus, followed by other flags.
DATA_DIRECTORIES = {
    "sample": "sample-2c095bca",
    "sample --types PER,LOC": "sample-7ffd42e1",
    "sample --rename ORG=LOC,PER=人名": "sample-69109351",
    "sample --rename PER=人名 --types 人名": "sample-eade1588",
    "sample --folds 5": "sample-5fold-00d70e6f",
    "sample --folds 3 --types ORG": "sample-3fold-72aab1d4",
    "submission-spans.jsonl": "submission-spans-ecf4bf8c",
    "cluener": "cluener-1ad4b55b",
    "cluener --types name,company --rename name=PER --folds 2": "cluener-2fold-805af2ef",
    "msra": "msra-69f38ad4",
    "peoples-daily": "peoples-daily-2867724f",
    "peoples-daily-1998": "peoples-daily-1998-81a33d6c",
}
# Changes to the stored set-up, which is one fp32 thread of one CPU process.
SETUP_DIGESTS = [
    ({}, "5250c190"),
    ({"threads": 2}, "b84da88d"),
    ({"processes": 2, "accumulation": 4}, "31c46283"),
    (
        {"device": "cuda", "device_name": "NVIDIA H100", "precision": "bf16", "spread": 8, "cuda_graphs": True},
        "eb0e3638",
    ),
]


@pytest.fixture(autouse=True)
def enter_fixture_directory(monkeypatch):
    monkeypatch.chdir(RELEASED)


def plan_directories(run_cli, results, *flags):
    rows = json.loads(run_cli("run", *flags, *RELEASED_DEFAULTS, "--results", results, "--dry-run", "--json")[0])
    return [Path(row["folder"]) for row in rows if row["folder"]]


def get_recipe_digest(run_cli, results, recipe):
    model, *settings = recipe.split()
    (run,) = plan_directories(run_cli, results, "--model", model, *(f"--set={setting}" for setting in settings))
    return run.parent.name.rpartition("-")[2]


def get_data_directory(run_cli, results, flags):
    (run,) = plan_directories(run_cli, results, "--model", "bilstm-crf", "--corpus", *flags.split())
    return run.parents[1].name


def create_ensemble(run_cli, directory, setup):
    """Return the run directory of an ensemble whose members have `setup`, which need not be this machine's."""
    members = []
    for system in ("attention", "idcnn"):
        members.append(shutil.copytree(next(RELEASED.glob(f"results/*/{system}-*/seed-*")), directory / system))
        record = json.loads((members[-1] / "result.json").read_bytes())
        record["environment"] |= setup
        (members[-1] / "result.json").write_text(json.dumps(record), encoding="utf-8")
    run_cli("ensemble", *members, "--weights", "0.6,0.4", "--results", directory / "results")
    return next(directory.glob("results/*/*/seed-*"))


@pytest.mark.parametrize(("recipe", "expected"), RECIPE_DIGESTS.items())
def test_recipe_digest_is_unchanged(run_cli, tmp_path, recipe, expected):
    assert get_recipe_digest(run_cli, tmp_path, recipe) == expected


def test_suite_plans_the_released_system_directories(run_cli, tmp_path, monkeypatch):
    monkeypatch.setitem(ARCHITECTURES["idcnn5"].defaults, "warmup", 0.05)  # --set would also change the other models.
    runs = plan_directories(run_cli, tmp_path, "--suite", "suite.yaml")
    assert [(RELEASED / "results" / run.parent.relative_to(tmp_path)).is_dir() for run in runs] == [True] * 7


def test_ensemble_digest_is_unchanged(run_cli, tmp_path):
    assert create_ensemble(run_cli, tmp_path, {}).parent.name == "ensemble-1d0bed18"


@pytest.mark.parametrize(("match", "expected"), [("spans", "4479c457"), ("mentions", "0e59de69")])
def test_submission_digest_is_unchanged(run_cli, tmp_path, match, expected):
    name = f"external-{match}"
    run_cli("submit", f"submission-{match}.jsonl", "--corpus", "sample", "--name", name, "--results", tmp_path)
    assert (tmp_path / "sample-2c095bca" / f"{name}-{expected}" / "seed-none-external").is_dir()


@pytest.mark.parametrize(("flags", "expected"), DATA_DIRECTORIES.items())
def test_data_digest_is_unchanged(run_cli, tmp_path, flags, expected):
    corpus, data_directory = flags.split()[0], os.environ.get("ZHNER_DATA")
    is_bundled = corpus == "sample" or Path(corpus).is_file()
    if not (is_bundled or (data_directory and Path(data_directory, corpus).is_dir())):
        pytest.skip(f"needs {corpus} in the directory ZHNER_DATA")
    assert get_data_directory(run_cli, tmp_path, flags) == expected


@pytest.mark.parametrize(("setup", "expected"), SETUP_DIGESTS)
def test_setup_digest_is_unchanged(run_cli, tmp_path, setup, expected):
    assert create_ensemble(run_cli, tmp_path, setup).name == f"seed-1-{expected}"


def test_setup_digest_of_this_machine_hashes_the_released_serialization(run_cli, tmp_path):
    cpu_name = torch.cpu.get_capabilities().get("cpu_name") or platform.processor() or platform.machine()
    device_name = f"{cpu_name} ({torch.backends.cpu.get_cpu_capability()})"
    setup = {"device": "cpu", "device_name": device_name, "processes": 1, "threads": 3, "precision": "fp32"}
    serialized = json.dumps(setup | {"accumulation": 2}, separators=(",", ":"), ensure_ascii=False)
    flags = ["--model", "bilstm-crf", "--threads", 3, "--precision", "fp32", "--accumulate", 2]
    (run,) = plan_directories(run_cli, tmp_path, *flags)
    assert run.name == f"seed-1-{sha256(serialized.encode()).hexdigest()[:8]}"
