import pytest
from hypothesis import given

from zhner.bench.metrics.error_analysis import analyze_errors
from zhner.bench.metrics.error_classification import classify_errors
from zhner.corpora import Sentence, Span
from zhner.corpora.corpus import Corpus

from .scoring_examples import GOLD, PREDICTED, generate_gold_and_predicted


@pytest.mark.parametrize(
    ("gold", "predicted", "expected_kind"),
    [
        ([(1, 4, "A")], [(1, 4, "A")], "correct"),
        ([(1, 4, "A")], [(1, 4, "B")], "wrong_type"),
        ([(1, 4, "A")], [(1, 5, "A")], "too_long"),
        ([(1, 4, "A")], [(2, 4, "A")], "too_short"),
        ([(1, 4, "A")], [(2, 5, "A")], "shifted"),
        ([(1, 4, "A")], [(1, 2, "A"), (2, 4, "A")], "split"),
        ([(1, 2, "A"), (2, 4, "A")], [(1, 4, "A")], "merged"),
        ([(1, 4, "A")], [(2, 5, "B")], "wrong_both"),
        ([(1, 4, "A")], [], "missed"),
        ([], [(1, 4, "A")], "spurious"),
    ],
)
def test_classify_errors_recognizes_each_kind(gold, predicted, expected_kind):
    kinds = classify_errors([Span(*key) for key in gold], [Span(*key) for key in predicted])
    assert kinds == ([expected_kind] * len(gold), [expected_kind] * len(predicted))


def test_analyze_errors_buckets_entities_by_training_frequency():
    analysis = analyze_errors(Corpus("c", [Sentence("小岚", (Span(0, 2, "PER"),))], [], GOLD), PREDICTED)
    assert [bucket.counts for bucket in analysis.buckets["training_frequency"][:2]] == [(0, 1, 1), (1, 1, 2)]


def test_analyze_errors_bins_confidences_by_tenths():
    bins = analyze_errors(Corpus("c", [], [], GOLD), PREDICTED).calibration
    assert [(bin_.confidence, bin_.predicted, bin_.correct) for bin_ in bins] == [(0.55, 1, 0), (0.95, 1, 1)]


@given(generate_gold_and_predicted())
def test_analyze_errors_sums_to_the_entity_counts(example):
    gold, predicted = example
    correct_count = sum(
        len({span.key for span in sentence.entities} & {span.key for span in prediction.entities})
        for sentence, prediction in zip(gold, predicted, strict=True)
    )
    predicted_count = sum(len(prediction.entities) for prediction in predicted)
    gold_count = sum(len(sentence.entities) for sentence in gold)

    analysis = analyze_errors(Corpus("c", [], [], gold), predicted)

    assert analysis.gold_kinds.get("correct", 0) == analysis.predicted_kinds.get("correct", 0) == correct_count
    assert sum(analysis.gold_kinds.values()) == gold_count
    assert sum(analysis.predicted_kinds.values()) == predicted_count
    assert sum(cell.count for cell in analysis.confusion if cell.gold == cell.predicted) == correct_count
    assert sum(cell.count for cell in analysis.confusion if cell.predicted) == predicted_count
    assert sum(cell.count for cell in analysis.confusion if cell.gold) == gold_count
    for buckets in analysis.buckets.values():
        totals = [sum(column) for column in zip(*(bucket.counts for bucket in buckets), strict=True)]
        assert totals == [correct_count, predicted_count, gold_count]
