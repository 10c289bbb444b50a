"""A system's name resolves to the weights of its best seed by dev F1."""

import json

import pytest

from zhner.bench.reporting.checkpoint_lookup import resolve_checkpoint
from zhner.bench.store.records import get_published_directory, read_records
from zhner.corpora.errors import InputError

TEMPLATE_PATH = next(get_published_directory().glob("cluener-*/bilstm-crf-*/seed-*/result.json"))


@pytest.fixture
def write_run(tmp_path):
    """Write a run of `tagger` under `tmp_path`, with empty checkpoint files, and return its directory."""

    def write(seed=1, dev_f1=0.5, test_f1=0.5, corpus="notes", lr=0.1, has_weights=True, grid=()):
        record = json.loads(TEMPLATE_PATH.read_bytes())
        record |= {"name": "tagger", "seed": seed, "dev_f1": dev_f1, "recipe_digest": str(lr), "grid": list(grid)}
        record["recipe"]["lr"], record["scores"]["micro"]["f1"] = lr, test_f1
        record["corpus"] |= dict.fromkeys(("name", "origin", "digest", "test_digest"), corpus)
        directory = tmp_path / corpus / f"tagger-{lr}" / f"seed-{seed}"
        (directory / "model").mkdir(parents=True)
        (directory / "result.json").write_text(json.dumps(record))
        for file_name in ("model.json", "weights.safetensors") if has_weights else ():
            (directory / "model" / file_name).touch()
        return directory

    return write


@pytest.mark.parametrize("system", ["tagger", "notes/tagger-0.1"])
def test_resolve_checkpoint_chooses_the_seed_by_dev_f1(write_run, tmp_path, monkeypatch, system):
    write_run(seed=1, dev_f1=0.5, test_f1=0.9)
    expected = write_run(seed=2, dev_f1=0.6, test_f1=0.1)
    monkeypatch.chdir(tmp_path)
    assert resolve_checkpoint(system, [tmp_path]).resolve() == expected


def test_resolve_checkpoint_chooses_a_grid_setting_by_dev_f1(write_run, tmp_path):
    write_run(lr=0.1, dev_f1=0.5, test_f1=0.9, grid=["0.1", "0.2"])
    expected = write_run(lr=0.2, dev_f1=0.6, test_f1=0.1, grid=["0.1", "0.2"])
    assert resolve_checkpoint("tagger", [tmp_path]) == expected


def test_resolve_checkpoint_keeps_a_run_directory(write_run, tmp_path):
    expected = write_run(seed=1, dev_f1=0.5)
    write_run(seed=2, dev_f1=0.6)
    assert resolve_checkpoint(expected, [tmp_path]) == expected


@pytest.mark.parametrize("system", ["tagger", "tagger (lr=0.1)"])
def test_resolve_checkpoint_ignores_runs_without_weights(write_run, tmp_path, system):
    expected = write_run()
    for changes in ({"seed": 2, "dev_f1": 0.9}, {"corpus": "news"}, {"lr": 0.2}):
        write_run(has_weights=False, **changes)
    assert resolve_checkpoint(system, [tmp_path]) == expected


def test_resolve_checkpoint_selects_a_corpus(write_run, tmp_path):
    write_run()
    expected = write_run(corpus="news")
    assert resolve_checkpoint("tagger", [tmp_path], ["news"]) == expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"corpus": "news"}, r"(?s)--on.*news.tagger-0\.1.*notes.tagger-0\.1"),
        ({"lr": 0.2}, r"tagger \(lr=0\.1\); tagger \(lr=0\.2\)"),
    ],
)
def test_resolve_checkpoint_lists_the_choices_of_an_ambiguous_name(write_run, tmp_path, changes, expected):
    write_run()
    write_run(**changes)
    with pytest.raises(InputError, match=expected):
        resolve_checkpoint("tagger", [tmp_path])


@pytest.mark.parametrize(
    ("system", "has_weights", "expected"),
    [
        ("taggr", True, "Did you mean 'tagger'"),
        ("tagger", False, "no run of tagger has weights"),
        ("absent/tagger", True, "is not a checkpoint: neither"),
    ],
)
def test_resolve_checkpoint_names_the_cause_of_a_failure(write_run, tmp_path, system, has_weights, expected):
    write_run(has_weights=has_weights)
    with pytest.raises(InputError, match=expected):
        resolve_checkpoint(system, [tmp_path])


def test_resolve_checkpoint_reports_a_corpus_without_runs(write_run, tmp_path):
    with pytest.raises(InputError, match=r"no run has the corpus 'cluener'\. There are no runs at all"):
        resolve_checkpoint("tagger", [tmp_path], ["cluener"])
    write_run()
    with pytest.raises(InputError, match=r"no run has the corpus 'cluener'\. Choose from: notes"):
        resolve_checkpoint("tagger", [tmp_path], ["cluener"])


def test_predict_takes_the_name_of_a_system(run_cli, shared_results):
    best_run = max(read_records(*shared_results.glob("*/bilstm-crf-*")), key=lambda run: run.dev_f1)
    flags = ["--text", "李明在北京大学工作。", "--precision", "fp32"]
    stdout, stderr = run_cli("predict", "bilstm-crf", "--results", shared_results, *flags)
    assert stdout == run_cli("predict", best_run.directory, *flags)[0]
    assert str(best_run.directory) in stderr
