import csv
import io
import json

import pytest


@pytest.fixture
def best_entry(run_cli, shared_results):
    (board,) = json.loads(run_cli("table", "--results", shared_results, "--json")[0])
    return board["entries"][0]


def test_table_json_starts_with_the_best_entry_and_its_interval(best_entry):
    assert best_entry["is_best"]
    assert best_entry["interval"][0] < best_entry["f1"]["mean"] < best_entry["interval"][1]


def test_table_markdown_marks_the_best_entry_and_states_the_protocol(run_cli, shared_results, best_entry):
    markdown, _ = run_cli("table", "--results", shared_results, "--format", "markdown")
    assert f"**{100 * best_entry['f1']['mean']:.2f}" in markdown
    assert "Holm" in markdown
    assert "checkpoints only" in markdown


def test_table_per_type_csv_matches_the_json(run_cli, shared_results, best_entry):
    content, _ = run_cli("table", "--results", shared_results, "--format", "csv", "--view", "per-type")
    first_row = next(csv.DictReader(io.StringIO(content[1:])))
    assert float(first_row["PER"]) == round(100 * best_entry["per_type"]["PER"]["f1"]["mean"], 2)
