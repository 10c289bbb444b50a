import json

import pytest

from .error_examples import EXAMPLES, PREDICTED, store_run, write_corpus


@pytest.fixture
def choose_thresholds(run_cli, tmp_path):
    """Return a function that stores a run on `examples`, and returns the JSON report of `thresholds` or its error."""

    def run_thresholds(*flags, examples=EXAMPLES, status=0, **run_options):
        run = store_run(tmp_path / "results", write_corpus(tmp_path / "toy", examples), **run_options)
        stdout, stderr = run_cli("thresholds", run.directory, "--results", tmp_path, "--json", *flags, status=status)
        return stderr if status else json.loads(stdout)

    return run_thresholds


@pytest.mark.parametrize(("flags", "expected"), [([], "LOC=0.31"), (["--target-precision", "0.9"], "LOC=0.71")])
def test_thresholds_chooses_on_dev(choose_thresholds, flags, expected):
    assert choose_thresholds(*flags)["min_confidence"] == expected


def test_thresholds_reports_the_effect_on_test(choose_thresholds):
    scores = choose_thresholds("--target-precision", "0.9")["types"]["LOC"]
    assert (scores["unfiltered_test"]["precision"], scores["test"]["precision"]) == (1 / 3, 1 / 2)


def test_thresholds_ignores_dev_sentences_that_occur_in_test(choose_thresholds):
    examples = EXAMPLES | {"dev": EXAMPLES["dev"] + EXAMPLES["test"]}
    assert choose_thresholds("--target-precision", "0.9", examples=examples)["min_confidence"] == "LOC=0.71"


def test_thresholds_refuses_a_dev_split_that_copies_test(choose_thresholds):
    assert "never chosen on test" in choose_thresholds(examples=EXAMPLES | {"dev": EXAMPLES["test"]}, status=2)


def test_thresholds_marks_an_unreachable_target(choose_thresholds):
    predicted = PREDICTED | {"杭州宁波温州": [(4, 6, "LOC", 0.99)]}
    types = choose_thresholds("--target-precision", "0.9", predicted=predicted)["types"]
    assert {name: item["reaches_target"] for name, item in types.items()} == {"LOC": False, "PER": True}


def test_thresholds_does_not_score_test_under_cross_validation(choose_thresholds):
    assert choose_thresholds(folds=3)["micro"]["test"] is None


def test_thresholds_refuses_a_changed_dev_split(run_cli, tmp_path):
    run = store_run(tmp_path / "results", write_corpus(tmp_path / "toy"))
    write_corpus(tmp_path / "toy", {"dev": EXAMPLES["dev"][::-1]})
    assert "has changed" in run_cli("thresholds", run.directory, "--results", tmp_path, status=2)[1]
