"""A new run has every file, JSON key, array and tensor that the released version wrote for the same system."""

import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open

RELEASED = Path(__file__).parents[1] / "fixtures" / "released"
SYSTEMS = [
    *["attention", "idcnn", "idcnn5", "bigrams", "bert", "bert-bilstm", "custom"],
    *["ensemble", "bilstm-crf", "external-spans", "external-mentions"],
]
INTERRUPTED_SYSTEMS = ["attention", "idcnn", "bert-bilstm"]
# The keys below these depend on the predictions, or on the version of transformers.
VARIABLE_KEY_PATHS = {".gold_kinds", ".predicted_kinds", ".transformer.config"}
# miss_cost makes one epoch enough to predict entities, so that no list in analysis.json is empty.
TRAINING_FLAGS = ["--epochs", 1, "--set=miss_cost=4", "--set=fgm_epsilon=0", "--precision", "fp32", "--threads", 1]


def collect_key_paths(value, path=""):
    if isinstance(value, list):
        return {path}.union(*(collect_key_paths(item, f"{path}[]") for item in value))
    if isinstance(value, dict) and path not in VARIABLE_KEY_PATHS:
        return {path}.union(*(collect_key_paths(child, f"{path}.{key}") for key, child in value.items()))
    return {path}


def collect_names(path):
    """Return the JSON key paths, array names and tensor names with shapes in the file `path`."""
    if path.suffix == ".json":
        return collect_key_paths(json.loads(path.read_bytes()))
    if path.suffix == ".gz":
        return collect_key_paths([json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()])
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            return set(arrays.files)
    with safe_open(path, "numpy") as file:
        tensors = {f"{name} {file.get_slice(name).get_shape()}" for name in file.keys()}  # noqa: SIM118
        metadata = file.metadata() or {}
    return tensors | collect_key_paths({"progress": json.loads(metadata["progress"])} if "progress" in metadata else {})


def list_files(directory):
    return {path.relative_to(directory) for path in directory.rglob("*") if path.is_file()}


def find_run(results, system):
    return next(results.glob(f"*/{system}-????????/seed-*"))


def copy_resume_states(results, destination, stop_event):
    """Copy the state of each run under way until `stop_event` is set, since a finished run deletes it."""
    while not stop_event.wait(0.005):
        with suppress(OSError):
            for path in results.glob("*/*/.unfinished-*/resume/state.safetensors"):
                content = path.read_bytes()
                if b'"network/' in content:
                    system = path.parents[2].name.rpartition("-")[0]
                    (destination / f"{system}.safetensors").write_bytes(content)


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("file-formats")


@pytest.fixture
def new_results(run_cli, output_directory, monkeypatch):
    """The released systems, trained by the present code once for this module."""
    results = output_directory / "results"
    if not results.exists():
        monkeypatch.chdir(RELEASED)
        run_cli("run", "--suite", "suite.yaml", *TRAINING_FLAGS, "--results", results)
        sizes = ["--set", "embedding_size=8", "--set", "hidden_size=8", "--set", "min_count=10", "--set", "lr=0.08"]
        run_cli("run", "--model", "bilstm-crf", "--folds", 2, *sizes, *TRAINING_FLAGS, "--results", results)
        for match in ("spans", "mentions"):
            flags = ["--corpus", "sample", "--name", f"external-{match}", "--results", results]
            run_cli("submit", f"submission-{match}.jsonl", *flags)
    return results


@pytest.mark.parametrize("system", SYSTEMS)
def test_new_run_has_every_released_file(new_results, system):
    assert list_files(find_run(RELEASED / "results", system)) - list_files(find_run(new_results, system)) == set()


@pytest.mark.parametrize("system", SYSTEMS)
def test_new_run_has_every_released_key_and_tensor(new_results, system):
    released_run, new_run = find_run(RELEASED / "results", system), find_run(new_results, system)
    missing = {
        file: collect_names(released_run / file) - collect_names(new_run / file) for file in list_files(released_run)
    }
    assert {file: names for file, names in missing.items() if names} == {}


@pytest.mark.parametrize("system", INTERRUPTED_SYSTEMS)
def test_new_resume_state_has_every_released_key_and_tensor(run_cli, tmp_path, monkeypatch, system):
    monkeypatch.chdir(RELEASED)
    recipe = json.loads((find_run(RELEASED / "results", system) / "result.json").read_bytes())["recipe"]
    model = recipe.pop("model")
    # The second epoch's states have a history. Larger batches keep the number of saves low.
    settings = [f"--set={key}={value}" for key, value in (recipe | {"epochs": 2, "batch_size": 96}).items()]
    results, stop_event = tmp_path / "results", threading.Event()
    with ThreadPoolExecutor(1) as executor:
        copying = executor.submit(copy_resume_states, results, tmp_path, stop_event)
        try:
            run_cli("run", "--model", model, *settings, "--precision", "fp32", "--save-every", 0, "--results", results)
        finally:
            stop_event.set()
        copying.result()
    expected = collect_names(RELEASED / "interrupted" / system / "resume/state.safetensors")
    # After one epoch the model may predict no entity on dev.
    expected -= {".progress.best_entities[][]", ".progress.best_entities[][][]"}
    assert expected - collect_names(tmp_path / f"{model}.safetensors") == set()
