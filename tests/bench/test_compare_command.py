import json

import pytest


@pytest.fixture
def comparison(run_cli, shared_results):
    (comparison,) = json.loads(
        run_cli("compare", "bilstm-crf", "idcnn-softmax", "--results", shared_results, "--json")[0]
    )
    return comparison


def test_compare_reports_seed_counts_and_each_gold_type(comparison):
    assert comparison["seeds"] == [3, 1]
    assert comparison["holds_beyond_checkpoints"] is False
    assert set(comparison["per_type"]) == {"PER", "LOC", "ORG"}


def test_compare_accepts_directories_instead_of_names(run_cli, trained_runs, comparison):
    assert json.loads(run_cli("compare", trained_runs[0].parent, trained_runs[1], "--json")[0]) == [comparison]


def test_compare_agrees_with_the_ablation_table(run_cli, shared_results, comparison):
    (ablation,) = json.loads(run_cli("table", "--results", shared_results, "--baseline", "idcnn-softmax", "--json")[0])
    assert ablation["differences"]["bilstm-crf"] == pytest.approx(comparison["difference"])


def test_compare_does_not_distinguish_a_run_from_itself(run_cli, trained_runs):
    assert "not distinguishable" in run_cli("compare", trained_runs[0], trained_runs[0])[0]
