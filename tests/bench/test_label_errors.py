import json

import pytest

from zhner.corpora import Span, read

from .error_examples import EXAMPLES, PREDICTED, store_run, write_corpus


@pytest.fixture
def corpus_directory(tmp_path):
    return write_corpus(tmp_path / "toy")


@pytest.fixture
def results_directory(tmp_path):
    return tmp_path / "results"


@pytest.fixture
def list_candidates(run_cli, results_directory):
    """Return a function that gives the (split, text, replaced mentions, suggested mentions) that `errors` reports."""

    def run_errors(run, *flags):
        report = json.loads(run_cli("errors", run.directory, "--results", results_directory, "--json", *flags)[0])
        return [
            (
                item["split"],
                item["case"]["text"],
                *([entity["text"] for entity in item["case"][side]] for side in ("gold", "predicted")),
            )
            for item in report["label_errors"]
        ]

    return run_errors


def test_errors_lists_each_sentence_once_by_confidence(list_candidates, results_directory, corpus_directory):
    run, _ = (store_run(results_directory, corpus_directory, seed=seed) for seed in (1, 2))
    assert list_candidates(run) == [
        ("test", "深圳的韩梅梅", ["深圳", "韩梅梅"], ["深圳", "韩梅"]),
        ("test", "华山医院", [], ["华山"]),
    ]


def test_errors_requires_a_high_mean_confidence(list_candidates, results_directory, corpus_directory):
    run = store_run(results_directory, corpus_directory)
    store_run(results_directory, corpus_directory, seed=2, predicted=PREDICTED | {"深圳的韩梅梅": [(0, 2, "ORG", 0.8)]})
    assert list_candidates(run) == [("test", "华山医院", [], ["华山"])]


def test_errors_finds_no_label_error_with_one_run(list_candidates, results_directory, corpus_directory):
    assert list_candidates(store_run(results_directory, corpus_directory)) == []


@pytest.mark.parametrize(("is_nested", "expected_replaced"), [(True, []), (False, ["华山医院"])])
def test_errors_replaces_an_unpredicted_outer_entity_only_in_a_flat_corpus(
    list_candidates, results_directory, tmp_path, is_nested, expected_replaced
):
    corpus_directory = write_corpus(tmp_path / "toy", EXAMPLES | {"test": EXAMPLES["test"][0 if is_nested else 2 :]})
    predicted = PREDICTED | {"华山医院": [(0, 2, "LOC", 0.93)]}
    run, _ = (store_run(results_directory, corpus_directory, seed=seed, predicted=predicted) for seed in (1, 2))
    assert list_candidates(run)[-1] == ("test", "华山医院", expected_replaced, ["华山"])


def test_errors_finds_training_label_errors_from_one_cross_validated_run(
    list_candidates, results_directory, corpus_directory
):
    runs = [store_run(results_directory, corpus_directory, folds=folds) for folds in (3, None)]
    for run in runs:
        assert list_candidates(run, "--split", "train") == [("train", "李雷在苏州", [], ["苏州"])]


def test_errors_does_not_repeat_a_sentence_that_folds_also_find(list_candidates, results_directory, corpus_directory):
    run, *_ = (
        store_run(results_directory, corpus_directory, seed=seed, folds=folds)
        for seed, folds in ((1, None), (2, None), (1, 3))
    )
    assert [text for _, text, _, _ in list_candidates(run)] == ["李雷在苏州", "深圳的韩梅梅", "华山医院"]


def test_errors_writes_suggestions_that_read_back(run_cli, results_directory, corpus_directory, tmp_path):
    store_run(results_directory, corpus_directory, folds=3)
    path = tmp_path / "suggestions.jsonl"
    run_cli("errors", "model", "--results", results_directory, "--suggestions", "--limit", "1", "--output", path)
    assert {sentence.text: set(sentence.entities) for sentence in read(path)} == {
        "李雷在苏州": {Span(0, 2, "PER"), Span(3, 5, "LOC")},
        "深圳的韩梅梅": {Span(0, 2, "ORG"), Span(3, 5, "PER")},
        "华山医院": {Span(0, 4, "ORG"), Span(0, 2, "LOC")},
    }


def test_errors_refuses_suggestions_without_the_corpus(run_cli, results_directory, corpus_directory, tmp_path):
    store_run(results_directory, corpus_directory)
    corpus_directory.rename(tmp_path / "moved")
    assert "--corpus" in run_cli("errors", "model", "--results", results_directory, "--suggestions", status=2)[1]
