"""Precision and recall as functions of a minimum confidence, and the choice of that threshold."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from operator import attrgetter

from pydantic import BaseModel

from ...corpora.spans import Prediction, Sentence
from .scoring import Counts, LabelledText, Score, compute_score

# The step shrinks toward 1, where most confidences lie. Unlike the observed confidences, these values are short to
# type, and do not sit exactly on an entity whose confidence changes in the last digit on other hardware.
THRESHOLDS = (
    *(step / 100 for step in range(99)),
    *(step / 1000 for step in range(990, 999)),
    *(step / 10_000 for step in range(9990, 10_000)),
)


class CurvePoint(BaseModel):
    """The counts of one entity type if only predictions with a confidence of at least `threshold` are kept."""

    threshold: float
    counts: Counts

    @property
    def score(self) -> Score:
        return compute_score([self.counts])


# Points by ascending threshold from 0. Of the thresholds that give equal counts, only the lowest has a point.
Curve = list[CurvePoint]


def compute_curves(gold: Sequence[Sentence], predicted: Sequence[LabelledText]) -> dict[str, Curve]:
    """Return the curve of each gold or predicted type, sorted by type, or none if a prediction has no confidence."""
    gold_counts = Counter(span.type for sentence in gold for span in sentence.entities)
    confidences, correct_confidences = defaultdict(list), defaultdict(list)
    for sentence, prediction in zip(gold, predicted, strict=True):
        if not isinstance(prediction, Prediction):
            return {}
        gold_keys = {span.key for span in sentence.entities}
        for entity in prediction.entities:
            confidences[entity.type].append(entity.confidence)
            if entity.key in gold_keys:
                correct_confidences[entity.type].append(entity.confidence)
    return {
        name: _build_curve(sorted(correct_confidences[name]), sorted(confidences[name]), gold_counts[name])
        for name in sorted(gold_counts.keys() | confidences.keys())
    }


def get_counts_at(curve: Curve, threshold: float) -> Counts:
    """Return the counts of `curve` at `threshold`, which is one of `THRESHOLDS`."""
    return curve[bisect_right(curve, threshold, key=attrgetter("threshold")) - 1].counts


def select_point(curve: Curve, target_precision: float | None) -> CurvePoint:
    """Return the point with the highest recall at `target_precision` or more, or with the best F1 if that is None.

    If no point reaches `target_precision`, return the most precise one. Ties go to the lowest threshold.
    """
    if target_precision is None:
        return max(curve, key=lambda point: point.score.f1)
    if precise_points := [point for point in curve if point.score.precision >= target_precision]:
        return max(precise_points, key=lambda point: (point.score.recall, point.score.precision))
    return max(curve, key=lambda point: point.score.precision)


def _build_curve(correct_confidences: Sequence[float], confidences: Sequence[float], gold_count: int) -> Curve:
    """Both sequences are sorted."""
    thresholds_by_counts: dict[Counts, float] = {}
    for threshold in THRESHOLDS:
        correct, predicted = (
            len(values) - bisect_left(values, threshold) for values in (correct_confidences, confidences)
        )
        thresholds_by_counts.setdefault(Counts(correct, predicted, gold_count), threshold)
    return [CurvePoint(threshold=threshold, counts=counts) for counts, threshold in thresholds_by_counts.items()]
