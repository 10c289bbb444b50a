import json

import pytest

from zhner.bench.store.records import read_record


@pytest.fixture
def filtered_report(run_cli, shared_results, trained_runs):
    flags = ["--results", shared_results, "--kind", "missed", "--type", "ORG", "--json"]
    return json.loads(run_cli("errors", trained_runs[0], *flags)[0])


def test_errors_counts_match_the_recorded_scores_despite_filters(filtered_report, trained_runs):
    micro = read_record(trained_runs[0]).scores.micro
    gold_kinds, predicted_kinds = filtered_report["gold_kinds"], filtered_report["predicted_kinds"]
    assert predicted_kinds["correct"] / sum(predicted_kinds.values()) == micro.precision
    assert gold_kinds["correct"] / sum(gold_kinds.values()) == micro.recall


def test_errors_filters_sentences_by_type_and_kind(filtered_report):
    assert filtered_report["sentences"]
    for case in filtered_report["sentences"]:
        assert ("ORG", "missed") in [(entity["type"], entity["kind"]) for entity in case["gold"]]


def test_errors_pools_all_seeds_of_a_system(run_cli, shared_results):
    assert "summed over 3 runs" in run_cli("errors", "bilstm-crf", "--results", shared_results)[0]
