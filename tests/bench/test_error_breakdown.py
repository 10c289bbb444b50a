import csv
import json

import pytest

from zhner.bench.metrics.error_classification import find_nested_keys
from zhner.bench.reporting.error_breakdown import build_breakdown, load_breakdown
from zhner.bench.reporting.error_cases import (
    CaseFilter,
    build_error_case,
    count_selected,
    find_differences,
    format_cell,
    read_error_cases,
)
from zhner.bench.reporting.verification import verify_all
from zhner.bench.store.analysis import read_analysis
from zhner.bench.store.records import read_record
from zhner.bench.tables.error_csv import format_errors_csv
from zhner.corpora import Sentence, Span
from zhner.corpora.loading import load_corpus

from .error_examples import LONG_TEXT, PREDICTED, store_run, write_corpus


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("errors")
    return store_run(root / "results", write_corpus(root / "toy"))


@pytest.fixture(scope="module")
def corpus(run):
    return load_corpus(run.corpus.origin)


@pytest.fixture(scope="module")
def cases(run, corpus):
    return read_error_cases(run, corpus.test)


def test_breakdown_gives_boundary_errors_their_own_margin(run):
    cells = {(cell.gold, cell.predicted): (cell.entities, cell.sentences) for cell in load_breakdown([run]).confusion}
    assert cells == {
        ("ORG", "ORG"): (3, 3),
        ("LOC", "LOC"): (1, 1),
        ("LOC", "ORG"): (1, 1),
        ("LOC", "(missed)"): (3, 2),
        ("(spurious)", "LOC"): (1, 1),
        **dict.fromkeys([("LOC", "(boundary)"), ("(boundary)", "LOC")], (1, 1)),
        **dict.fromkeys([("PER", "(boundary)"), ("(boundary)", "PER")], (1, 1)),
    }


def test_breakdown_restricts_kinds_and_buckets_to_one_type(run, corpus, cases):
    breakdown = build_breakdown([run], corpus, cases, "LOC")
    assert {kind: tuple(dict(tally).values()) for kind, tally in breakdown.kinds.items() if tally.sentences} == {
        "correct": (1, 1, 1),
        "wrong_type": (1, 0, 1),
        "too_long": (1, 1, 1),
        "missed": (3, 0, 2),
        "spurious": (0, 1, 1),
        "all": (6, 3, 6),
    }
    assert [bucket.counts for bucket in breakdown.buckets["nesting"]] == [(0, 1, 4), (1, 2, 2)]
    assert [bucket.counts for bucket in breakdown.buckets["entity_length"][:3]] == [(0, 0, 0), (1, 2, 6), (0, 1, 0)]


def test_breakdown_ranks_missed_and_spurious_mentions(run):
    mentions = load_breakdown([run]).mentions
    assert [(item.text, item.entities, item.sentences) for item in mentions["missed"]] == [
        ("广州", 2, 1),
        ("上海", 1, 1),
    ]
    assert [(item.text, item.type) for item in mentions["spurious"]] == [("华山", "LOC")]


def test_breakdown_counts_equal_the_stored_analysis_and_the_filtered_lists(trained_runs, sample_corpus):
    run = read_record(trained_runs[0])
    cases, analysis = read_error_cases(run, sample_corpus.test), read_analysis(run.directory)
    breakdown = build_breakdown([run], sample_corpus, cases)
    assert {kind: breakdown.kinds[kind].gold for kind in analysis.gold_kinds} == analysis.gold_kinds
    assert {name: breakdown.buckets[name] for name in analysis.buckets} == analysis.buckets
    for kind in analysis.gold_kinds | analysis.predicted_kinds:
        assert count_selected(CaseFilter(error_kind=kind).apply(cases)) == breakdown.kinds[kind]
    for cell in breakdown.confusion:
        tally = count_selected(CaseFilter(cell=format_cell((cell.gold, cell.predicted))).apply(cases))
        assert (max(tally.gold, tally.predicted), tally.sentences) == (cell.entities, cell.sentences)


def test_breakdown_without_the_corpus_does_not_call_boundary_errors_missed(run):
    moved_run = run.model_copy(update={"corpus": run.corpus.model_copy(update={"origin": "/moved"})})
    cells = {(cell.gold, cell.predicted): cell.entities for cell in load_breakdown([moved_run]).confusion}
    assert cells["LOC", "(unpaired)"] == 4


@pytest.mark.parametrize(("changed_kinds", "is_valid"), [({"missed": 2, "wrong_both": 1}, True), ({}, False)])
def test_verify_recomputes_an_analysis_without_resolves_nesting_by_plain_overlap(tmp_path, changed_kinds, is_valid):
    predicted = PREDICTED | {"上海银行": [(0, 3, "ORG", 0.9)]}
    run = store_run(tmp_path / "results", write_corpus(tmp_path / "toy"), predicted=predicted)
    path = run.directory / "analysis.json"
    analysis = json.loads(path.read_bytes())
    assert (analysis.pop("resolves_nesting"), analysis["gold_kinds"]["missed"]) == (True, 3)
    analysis["gold_kinds"] |= changed_kinds
    path.write_text(json.dumps(analysis))
    (report,) = verify_all([run.directory], [])
    assert any(problem.startswith("analysis") for problem in report.problems) != is_valid


def test_find_nested_keys_counts_a_false_positive_on_nested_gold_but_not_on_flat_gold():
    gold = [Span(0, 4, "A"), Span(0, 2, "B"), Span(5, 8, "A")]
    assert find_nested_keys(gold, [Span(0, 3, "A"), Span(5, 7, "A")]) == {(0, 4, "A"), (0, 2, "B"), (0, 3, "A")}


def test_build_error_case_pairs_one_of_several_types_at_equal_offsets():
    case = build_error_case(Sentence("华山", (Span(0, 2, "A"),)), [Span(0, 2, "B"), Span(0, 2, "C")])
    assert [entity.cell for entity in (*case.gold, *case.predicted)] == [("A", "B"), ("A", "B"), ("(spurious)", "C")]


def test_build_error_case_counts_an_entity_without_offsets_as_spurious():
    case = build_error_case(Sentence("华山"), [], ["LOC"])
    assert count_selected(CaseFilter(cell="(spurious)>LOC").apply([case])).predicted == 1


@pytest.mark.parametrize(
    ("conditions", "expected_mentions"),
    [
        ({"entity_type": "LOC", "cell": "LOC>ORG"}, ["深圳"]),
        ({"entity_type": "PER", "cell": "LOC>ORG"}, []),
        ({"error_kind": "too_short", "cell": "LOC>ORG"}, []),
        ({"cell": "LOC>LOC"}, ["北京", "北京"]),
        ({"mention": "上海"}, ["上海"]),
        ({"search_text": "1997年ibm"}, ["广州", "广州"]),
    ],
)
def test_case_filter_applies_every_condition_to_the_same_entity(cases, conditions, expected_mentions):
    matches = CaseFilter(**conditions).apply(cases)
    assert [entity.text for match in matches for entity in match.entities] == expected_mentions


def test_find_differences_omits_the_errors_that_both_runs_make():
    sentence = Sentence("北京上海", (Span(0, 2, "LOC"), Span(2, 4, "LOC")))
    first, second = build_error_case(sentence, []), build_error_case(sentence, [Span(0, 2, "LOC")])
    ((first_match, second_match),) = find_differences([first, first], [first, second])
    assert [(entity.text, entity.kind) for entity in first_match.entities] == [("北京", "missed")]
    assert [(entity.text, entity.kind) for entity in second_match.entities] == [("北京", "correct")] * 2


def test_errors_csv_has_only_the_context_of_an_error_in_a_long_sentence(cases):
    rows = list(csv.DictReader(format_errors_csv(CaseFilter(error_kind="too_long").apply(cases)).splitlines()))
    assert [(row["text"], row["text_start"]) for row in rows] == [(LONG_TEXT[1975:end], "1975") for end in (2027, 2028)]


def test_errors_restricts_its_tables_to_a_type_and_cuts_long_sentences(run_cli, run):
    stdout, _ = run_cli("errors", run.directory, "--results", run.directory, "--type", "LOC", "--limit", "5")
    assert "Entities: 5 gold and 2 predicted. Sentences: 5." in stdout
    assert f"…{LONG_TEXT[1975:2028]}…" in stdout
    assert ["missed", "3", "50.00", "0", "0.00", "2"] in map(str.split, stdout.splitlines())


def test_errors_filters_sentences_by_confusion_cell(run_cli, run):
    flags = ["--results", run.directory, "--confusion", "LOC>(missed)", "--json"]
    report = json.loads(run_cli("errors", run.directory, *flags)[0])
    assert report["selected"] == {"gold": 3, "predicted": 0, "sentences": 2}


@pytest.mark.parametrize(
    ("flag", "value", "hint"), [("--type", "loc", "LOC"), ("--confusion", "LOC>missed", "LOC>(missed)")]
)
def test_errors_rejects_an_unknown_type_or_cell(run_cli, run, flag, value, hint):
    _, stderr = run_cli("errors", run.directory, "--results", run.directory, flag, value, status=2)
    assert f"Did you mean '{hint}'?" in stderr
