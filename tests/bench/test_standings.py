"""Rankings across corpora, and across F1 and throughput."""

from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata

from zhner.bench.reporting.leaderboard import build_leaderboards, compute_pareto_front
from zhner.bench.reporting.standings import compute_mean_ranks, compute_standings, rank_systems
from zhner.bench.store.records import get_published_directory, read_record
from zhner.bench.tables.standings import build_standings_table
from zhner.corpora.errors import InputError

TEMPLATE = read_record(next(get_published_directory().glob("cluener-*/bilstm-crf-*/seed-*")))
# a is better than b on both corpora.
COMPLETE_SCORES = {"cluener": {"a": 0.7, "b": 0.6}, "msra": {"a": 0.9, "b": 0.8}}


def build_records(scores_by_corpus):
    records = []
    for corpus_name, scores in scores_by_corpus.items():
        for name, f1 in scores.items():
            record = TEMPLATE.model_copy(update={"name": name}, deep=True)
            record.corpus.name = record.corpus.origin = record.corpus.test_digest = corpus_name
            record.scores.micro.f1 = f1
            records.append(record)
    return records


def summarize_standings(scores_by_corpus):
    standings = compute_standings(build_leaderboards(build_records(scores_by_corpus)))
    return [(standing.name, standing.rank, standing.mean_rank, standing.mean_f1) for standing in standings]


@given(st.lists(st.lists(st.sampled_from([0.1, 0.2, 0.7, 0.9]), min_size=4, max_size=4), min_size=1, max_size=4))
def test_compute_mean_ranks_equals_the_ordinary_mean_rank_under_full_coverage(f1_rows):
    expected = [fmean(ranks) for ranks in zip(*(rankdata([-f1 for f1 in row], "min") for row in f1_rows), strict=True)]
    mean_ranks = compute_mean_ranks([dict(zip("abcd", row, strict=True)) for row in f1_rows])
    assert list(mean_ranks.values()) == pytest.approx(expected)


def test_compute_mean_ranks_gives_no_advantage_for_running_only_the_easy_corpus():
    assert compute_mean_ranks([{"a": 0.6, "b": 0.5}, {"a": 0.95, "b": 0.9, "c": 0.85}]) == {"a": 1, "b": 2, "c": 3}


def test_compute_mean_ranks_compares_systems_without_a_common_corpus_through_a_third():
    mean_ranks = compute_mean_ranks([{"a": 0.6, "baseline": 0.5}, {"b": 0.92, "baseline": 0.9}])
    assert mean_ranks == {"a": 1, "b": 2, "baseline": 3}


@pytest.mark.parametrize("corpus_name", ["sample", "peoples-daily", "msra-46k"])
def test_compute_standings_does_not_count_a_dependent_corpus(corpus_name):
    scores = COMPLETE_SCORES | {corpus_name: {"a": 0, "b": 1}}
    assert summarize_standings(scores) == [("a", 1, 1, 0.8), ("b", 2, 2, 0.7)]


def test_compute_standings_is_unchanged_by_one_run_on_another_corpus():
    assert summarize_standings(COMPLETE_SCORES | {"notes": {"b": 1}}) == [("a", 1, 1, 0.8), ("b", 2, 2, 0.7)]


def test_compute_standings_leaves_disconnected_systems_unranked():
    scores = {"msra": {"a": 0.9, "b": 0.8, "c": 0.7}, "notes": {"x": 1, "y": 0.5}}
    ranks = [(name, rank) for name, rank, _, _ in summarize_standings(scores)]
    assert ranks == [("a", 1), ("b", 2), ("c", 3), ("x", None), ("y", None)]


def test_compute_standings_has_no_mean_f1_under_partial_coverage():
    scores = COMPLETE_SCORES | {"msra": {"a": 0.9, "b": 0.8, "c": 0.85}}
    assert summarize_standings(scores) == [("a", 1, 1, 0.8), ("c", 2, 2, None), ("b", 3, 3, 0.7)]


def test_rank_systems_rejects_results_with_no_rankable_corpus():
    with pytest.raises(InputError, match="no overall rank"):
        rank_systems(build_records({"sample": {"a": 1, "b": 0}}))


def test_standings_table_links_each_score_to_its_leaderboard():
    table = build_standings_table(rank_systems(build_records(COMPLETE_SCORES | {"notes": {"b": 1}})))
    assert table.headings == ("system", "rank", "mean rank", "mean F1", "cluener", "msra", "notes")
    assert [(cell.text, cell.selection) for cell in table.columns[-1]] == [
        ("-", None),
        ("100.00", {"corpus": "notes", "system": "b"}),
    ]
    assert "Not counted in the rank: notes." in table.notes[-1]


def test_compute_pareto_front_drops_dominated_entries():
    records = build_records({"msra": {"a": 0.9, "b": 0.8, "c": 0.7}})
    for record, throughput in zip(records, (1, 9, 5), strict=True):
        record.cost.predict_chars_per_second = throughput
    (board,) = build_leaderboards(records)
    assert [entry.name for entry in compute_pareto_front(board.entries, "predict_chars_per_second")] == ["a", "b"]


def test_standings_table_translates_a_qualifier_but_not_the_corpus_name():
    records = build_records({"notes": {"a": 1}})
    standings = compute_standings(build_leaderboards(records, "mentions"))
    table = build_standings_table(standings, lambda phrase: {"mentions": "提及", "notes": "笔记"}.get(phrase, phrase))
    assert table.headings == ("system", "notes (提及)")
