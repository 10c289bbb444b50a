"""The share of communication and the curves of a scaling series, and the phases in the cost table."""

import csv
import json

import pytest

from zhner.bench.reporting.scaling import build_scaling_series
from zhner.bench.store.records import read_record
from zhner.bench.tables.scaling import build_scaling_table


@pytest.fixture
def make_record(trained_runs):
    def build_record(communication_seconds=None, **setup_fields):
        record = read_record(trained_runs[0])
        record.cost.train_seconds, record.cost.communication_seconds = 10, communication_seconds
        record.environment = record.environment.model_copy(update={"threads": 1} | setup_fields)
        return record

    return build_record


def test_scaling_table_shows_the_mean_share_of_the_runs_that_recorded_communication(make_record):
    (series,) = build_scaling_series([make_record(), *(make_record(seconds, processes=2) for seconds in (1, 4, None))])
    table = build_scaling_table(series)
    column_index = table.headings.index("communication %")
    assert [step.communication_share for step in series.steps] == [None, 0.25]
    assert table.rows[1][column_index].text == "25"


def test_split_into_curves_joins_only_the_steps_with_equal_threads(make_record):
    records = [make_record(threads=2), make_record(), make_record(processes=2), make_record(spread=4)]
    (series,) = build_scaling_series(records)
    curves = [
        (mode, [(step.devices, step.setup.threads) for step in steps]) for mode, steps in series.split_into_curves()
    ]
    assert curves == [("DDP", [(1, 1), (2, 1)]), ("spread", [(1, 1), (4, 1)])]


def test_cost_table_shows_each_phase_and_their_sum(run_cli, trained_runs, tmp_path):
    record = json.loads((trained_runs[0] / "result.json").read_bytes())
    phases = list(record["cost"]["phase_seconds"])
    assert phases == ["startup", "warmup", "training", "evaluation", "saving", "testing", "scoring"]
    record["cost"] |= {"train_seconds": 3, "phase_seconds": dict(zip(phases, range(1, 8), strict=True))}
    (tmp_path / "result.json").write_text(json.dumps(record), encoding="utf-8")
    (row,) = csv.DictReader(
        run_cli("table", "--view", "cost", "--format", "csv", "--results", tmp_path)[0].splitlines()
    )
    headings = ["start-up", "warm-up", "train", "evaluation", "saving", "testing", "scoring", "wall"]
    assert [float(row[f"{heading} s"]) for heading in headings] == [1, 2, 3, 4, 5, 6, 7, 28]
