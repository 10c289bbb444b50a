"""Every table and export shows the caveats of its scores, and a verdict needs every system's counts."""

import json
import shutil

import pytest

from zhner.bench.experiments.plan import build_plan
from zhner.bench.experiments.suites import Stage
from zhner.bench.reporting.caveats import Caveat, collect_caveats
from zhner.bench.reporting.leaderboard import build_leaderboards
from zhner.bench.reporting.significance import build_leaderboards_with_intervals
from zhner.bench.reporting.standings import rank_systems
from zhner.bench.store.records import get_published_directory, read_record, read_records
from zhner.bench.tables.caveats import build_caveat_notes
from zhner.bench.tables.leaderboards import build_literature_table
from zhner.bench.tables.standings import build_standings_table
from zhner.corpora.label_filter import LabelFilter


@pytest.fixture(scope="module")
def released_leak_results(shared_results, tmp_path_factory):
    """Records that have only the overlap count, as the released version wrote them."""
    results = shutil.copytree(shared_results, tmp_path_factory.mktemp("leak") / "results")
    for path in results.glob("*/*/*/result.json"):
        record = json.loads(path.read_bytes())
        del record["leaks"], record["f1_without_leaks"]
        record["corpus"]["overlap"]["test_sentences_in_train"] = 7
        record["corpus"]["origin"] = "/data/notes"
        path.write_text(json.dumps(record))
    return results


@pytest.mark.parametrize("output_format", ["text", "markdown", "latex", "csv", "json"])
@pytest.mark.parametrize(
    "command",
    [
        *(f"table --view {view}" for view in ("overall", "per-type", "cost", "rank", "paper")),
        "table --baseline bilstm-crf",
        "compare bilstm-crf idcnn-softmax",
    ],
)
def test_output_has_the_overlap_count(run_cli, released_leak_results, command, output_format):
    stdout, _ = run_cli(*command.split(), "--results", released_leak_results, "--format", output_format)
    assert "7 of 122 test sentences also occur in train." in stdout
    assert "Without the leaked" not in stdout


@pytest.mark.parametrize(
    ("changes", "expected_label"),
    [
        ({"selection": LabelFilter(types=("name",))}, "cluener (restricted)"),
        ({"selection": LabelFilter(types=("name",)), "origin": "/copy/cluener"}, "cluener (restricted)"),
        ({"selection": LabelFilter(rename={"name": "PER"})}, "cluener (renamed)"),
        ({"name": "cluener-5fold", "folds": 5}, "cluener-5fold"),
    ],
)
def test_corpus_variant_is_labelled_and_never_ranked_twice(changes, expected_label):
    records = [record for record in read_records(get_published_directory()) if record.corpus.name == "cluener"]
    corpus = records[0].corpus.model_copy(update=changes | {"test_digest": "other"})
    variants = [record.model_copy(update={"corpus": corpus}) for record in records]
    whole_board, variant_board = build_leaderboards(records + variants)
    assert (whole_board.label, variant_board.label) == ("cluener", expected_label)
    assert build_literature_table(whole_board)
    assert build_literature_table(variant_board) is None
    assert list(rank_systems(variants + records)[0].f1) == ["cluener"]
    assert build_standings_table(rank_systems(variants)).headings[-1] == expected_label


@pytest.mark.parametrize("is_restricted", [False, True])
def test_build_plan_marks_types_only_if_one_is_excluded(sample_corpus, is_restricted):
    types = sorted(sample_corpus.type_counts)[int(is_restricted) :]
    (run,) = build_plan([Stage(systems=["bilstm-crf"])], {}, LabelFilter(types=types)).runs
    assert [caveat.kind for caveat in run.caveats] == (["types"] if is_restricted else [])


def test_leaderboard_with_one_truncated_count_file_has_no_ties(tmp_path):
    results = shutil.copytree(next(get_published_directory().glob("cluener-*")), tmp_path / "results")
    path = next(results.glob("bert-softmax-*/*/counts.npz"))
    path.write_bytes(path.read_bytes()[:100])
    (board,) = build_leaderboards_with_intervals(read_records(results))
    assert {entry.is_tied for entry in board.entries} == {None}
    assert [entry.name for entry in board.entries if not entry.interval] == ["bert-softmax"]


def test_score_marks_restricted_types(run_cli, tmp_path):
    run_cli("convert", "sample", "--split", "test", "--output", tmp_path / "test.jsonl")
    assert "Restricted to the types PER" in run_cli("score", "sample", tmp_path / "test.jsonl", "--types", "PER")[0]


def test_run_that_fell_back_from_cuda_graphs_has_a_caveat(trained_runs):
    record = read_record(trained_runs[0])
    assert "eager_fallback" not in [caveat.kind for caveat in collect_caveats([record], None)]
    record.cost = record.cost.model_copy(update={"cuda_graphs_fallback": "the capture failed"})
    assert "eager_fallback" in [caveat.kind for caveat in collect_caveats([record], None)]


def test_caveat_notes_name_a_system_once():
    kinds = ("overlap_removed", "teacher_cost", "labelling_cost")
    shared, first, second = (Caveat(kind=kind, count=2) for kind in kinds)
    notes = build_caveat_notes([("student", [shared, first, second]), ("teacher", [shared])])
    assert notes == [shared.message, f"student: {first.message} {second.message}"]
