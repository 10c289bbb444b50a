"""`zhner table --view paper`, on the published results."""

import csv
import io
import json
from statistics import fmean, stdev

import pytest

from zhner.bench.reporting.paper import build_paper_sections
from zhner.bench.reporting.significance import build_leaderboards_with_intervals
from zhner.bench.store.predictions import read_predictions
from zhner.bench.store.records import get_published_directory, read_records
from zhner.bench.tables.paper import build_paper_table
from zhner.corpora.catalog import CORPORA

PUBLISHED = get_published_directory()
# The run directories of one set-up: three seeds of each system on cluener, and one seed on msra.
BILSTM_RUNS = sorted(PUBLISHED.glob("cluener-*/bilstm-crf-159ed53b/seed-[123]-b84da88d"))
IDCNN_RUNS = sorted(PUBLISHED.glob("cluener-*/idcnn5-crf-e5f4c0c3/seed-[123]-b84da88d"))
MSRA_RUNS = sorted(PUBLISHED.glob("msra-69f38ad4/bilstm-crf-159ed53b/seed-1-b84da88d"))


@pytest.fixture
def print_table(run_cli):
    def run_command(*flags, status=0):
        results_flags = [f"--results={directory}" for directory in (*BILSTM_RUNS, *IDCNN_RUNS, *MSRA_RUNS)]
        stdout, stderr = run_cli("table", "--view", "paper", *results_flags, *flags, status=status)
        return stderr if status else stdout

    return run_command


def read_rows(content):
    return {row["system"]: row for row in csv.DictReader(io.StringIO(content[1:]))}


def test_paper_table_has_the_mean_and_deviation_over_seeds(print_table):
    scores = [run.scores.micro for run in read_records(*BILSTM_RUNS)]
    f1_values = [100 * score.f1 for score in scores]
    expected = {
        "cluener P": 100 * fmean(score.precision for score in scores),
        "cluener R": 100 * fmean(score.recall for score in scores),
        "cluener F1": fmean(f1_values),
        "cluener F1 SD": stdev(f1_values),
    }
    row = read_rows(print_table("--format", "csv"))["bilstm-crf"]
    assert {heading: float(row[heading]) for heading in expected} == pytest.approx(expected, abs=0.005)


def test_paper_table_leaves_a_missing_run_empty(print_table):
    assert read_rows(print_table("--format", "csv"))["idcnn5-crf"]["msra F1"] == ""


def test_paper_table_orders_corpora_as_given(print_table):
    assert print_table("--corpus", "msra,cluener").splitlines()[1].split() == ["msra", "cluener"]


def test_paper_table_shows_only_the_selected_systems(print_table):
    assert list(read_rows(print_table("--format", "csv", "--systems", "idcnn5-crf"))) == ["idcnn5-crf"]


def test_paper_table_marks_the_best_and_its_ties():
    records = read_records(*BILSTM_RUNS), read_records(*IDCNN_RUNS)
    copies = [run.model_copy(update={"name": "copy"}, deep=True) for run in records[0]]
    copies[0].scores.micro.f1 -= 0.001
    boards = build_leaderboards_with_intervals([*records[0], *records[1], *copies])
    table = build_paper_table(build_paper_sections(boards))
    marks = {row[0].text: (row[4].is_best, row[4].is_tied) for row in table.rows}
    assert marks == {"bilstm-crf": (True, True), "copy": (False, True), "idcnn5-crf": (False, False)}


def test_paper_table_keeps_two_recipes_of_one_name_apart():
    records = [run.model_copy(update={"name": "tagger"}) for run in read_records(*BILSTM_RUNS, *IDCNN_RUNS)]
    table = build_paper_table(build_paper_sections(build_leaderboards_with_intervals(records)))
    assert [row[0].text for row in table.rows] == ["tagger (159ed53b)", "tagger (e5f4c0c3)"]


def test_paper_table_scores_a_group_by_its_pooled_counts(print_table):
    expected = []
    for run in read_records(*BILSTM_RUNS):
        rows = read_predictions(run.directory, "test")
        counts = [row.counts[name] for row in rows for name in ("game", "government", "book") if name in row.counts]
        correct, predicted, gold = map(sum, zip(*counts, strict=True))
        expected.append(2 * correct / (predicted + gold))
    cluener, msra = json.loads(print_table("--json", "--groups", "mixed=g*+book"))
    assert cluener["groups"]["mixed"]["scores"]["bilstm-crf"]["f1"]["mean"] == pytest.approx(fmean(expected))
    assert msra["groups"] == {}


def test_paper_table_defaults_to_the_groups_of_the_corpus(print_table, monkeypatch):
    monkeypatch.setitem(CORPORA["msra"].type_groups, "all", ("LOC", "ORG", "PER"))
    row = read_rows(print_table("--format", "csv", "--groups"))["bilstm-crf"]
    assert row["msra all F1"] == row["msra F1"]


def test_paper_table_cites_published_figures_and_does_not_rank_them(print_table):
    rows = read_rows(print_table("--format", "csv", "--literature"))
    row = rows["Lattice LSTM [published]"]
    assert (row["msra F1"], row["best in"]) == ("93.18", "")
    assert f"[{row['msra F1 reference']}] Zhang and Yang 2018" in row["protocol"]
    assert rows["bilstm-crf"]["best in"] == "cluener F1, msra F1"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--groups"], "no built-in groups"),
        (["--groups", "a=adress"], "Did you mean 'address'"),
        (["--literature", "--match", "mentions"], "no published figures"),
        (["--systems", "bilstm_crf"], "Did you mean 'bilstm-crf'"),
        (["--scaling"], "tables of their own"),
        (["--view", "cost", "--literature"], "Add --view paper"),
    ],
)
def test_paper_table_rejects_an_option_that_cannot_apply(print_table, flags, expected):
    assert expected in print_table(*flags, status=2)
