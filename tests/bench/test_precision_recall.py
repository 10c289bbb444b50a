from random import Random

import pytest

from zhner.bench.metrics.precision_recall import THRESHOLDS, compute_curves, get_counts_at, select_point
from zhner.bench.metrics.scoring import Counts, count_matches
from zhner.bench.serving.filters import EntityFilter
from zhner.corpora.spans import Entity, ExternalPrediction, Prediction, Sentence, Span


def build_curve(outcomes, gold_count):
    """Return the curve of predictions with the (confidence, is correct) pairs in `outcomes`."""
    gold = Sentence("", tuple(Span(i, i + 1, "A") for i in range(gold_count)))
    entities = [Entity(i, i + 2 - is_correct, "A", "", value) for i, (value, is_correct) in enumerate(outcomes)]
    return compute_curves([gold], [Prediction("", tuple(entities))])["A"]


def test_compute_curves_equals_scoring_the_filtered_predictions():
    random = Random(0)
    keys = [(start, end, name) for start in range(3) for end in range(start + 1, 4) for name in "AB"]
    gold = [Sentence("甲乙丙", tuple(Span(*key) for key in random.sample(keys, 4))) for _ in range(10)]
    predicted = [
        Prediction("甲乙丙", tuple(Entity(*key, "", random.choice(THRESHOLDS)) for key in random.sample(keys, 5)))
        for _ in gold
    ]
    curves = compute_curves(gold, predicted)
    for threshold in THRESHOLDS:
        filtered = list(map(EntityFilter.from_options("AB", None, threshold).apply, predicted))
        assert {name: get_counts_at(curve, threshold) for name, curve in curves.items()} == count_matches(
            gold, filtered
        )


def test_compute_curves_needs_confidences():
    assert compute_curves([Sentence("甲")], [ExternalPrediction("甲", (Span(0, 1, "A"),))]) == {}


@pytest.mark.parametrize(
    ("outcomes", "target_precision", "expected"),
    [
        ([(0.9, True), (0.7, False), (0.6, True), (0.3, False)], None, (0.31, Counts(2, 3, 4))),
        ([(0.9, True), (0.7, False), (0.6, True), (0.3, False)], 0.5, (0.31, Counts(2, 3, 4))),
        ([(0.9, True), (0.7, False), (0.6, True), (0.3, False)], 0.9, (0.71, Counts(1, 1, 4))),
        ([(0.9995, True), (0.9992, False)], 1, (0.9993, Counts(1, 1, 4))),
        ([(0.9, False), (0.7, True), (0.2, False)], 0.9, (0.21, Counts(1, 2, 4))),
        ([], 0.9, (0, Counts(0, 0, 4))),
    ],
)
def test_select_point_returns_the_lowest_threshold_of_the_best_counts(outcomes, target_precision, expected):
    point = select_point(build_curve(outcomes, gold_count=4), target_precision)
    assert (point.threshold, point.counts) == expected
