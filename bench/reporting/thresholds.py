"""Choose a confidence threshold for each entity type on a run's dev predictions, and report its effect on test."""

from collections.abc import Mapping
from itertools import compress
from pathlib import Path

from pydantic import BaseModel, computed_field

from ...corpora.corpus import Corpus
from ...corpora.errors import InputError
from ..metrics.precision_recall import Curve, compute_curves, get_counts_at, select_point
from ..metrics.scoring import Score, compute_score
from ..store.predictions import read_predictions, restore_predictions
from ..store.records import Record


class ThresholdScores(BaseModel):
    """The scores with the thresholds on `dev` and `test`, and on test without them.

    The test scores are None under cross-validation, where each dev sentence is also some fold's test sentence.
    """

    dev: Score
    test: Score | None
    unfiltered_test: Score | None


class TypeThreshold(ThresholdScores):
    """`reaches_target` is False if no threshold gives the target precision on dev. `dev_kept` counts predictions."""

    threshold: float
    reaches_target: bool
    dev_kept: int


class ThresholdReport(BaseModel):
    """The thresholds of the run in `directory`. `target_precision=None` means that each gives the best dev F1."""

    directory: Path
    target_precision: float | None
    types: dict[str, TypeThreshold]
    micro: ThresholdScores

    @computed_field
    @property
    def min_confidence(self) -> str:
        """The value of `--min-confidence` that applies the thresholds."""
        return ",".join(f"{name}={item.threshold:g}" for name, item in self.types.items() if item.threshold) or "0"


def choose_thresholds(run: Record, corpus: Corpus, target_precision: float | None = None) -> ThresholdReport:
    """Return the thresholds that `select_point` chooses on dev. Raises `InputError` if the run has no usable dev."""
    dev_curves = _compute_dev_curves(run, corpus)
    test_curves = None
    if not corpus.folds:
        test_curves = compute_curves(
            corpus.test, restore_predictions(read_predictions(run.directory, "test"), corpus.test)
        )
    points = {name: select_point(curve, target_precision) for name, curve in dev_curves.items()}
    thresholds = {name: point.threshold for name, point in points.items()}

    def compute_scores(entity_type: str | None) -> ThresholdScores:
        return ThresholdScores(
            dev=_score_curves(dev_curves, thresholds, entity_type),
            test=_score_curves(test_curves, thresholds, entity_type) if test_curves else None,
            unfiltered_test=_score_curves(test_curves, {}, entity_type) if test_curves else None,
        )

    types = {
        name: TypeThreshold(
            **dict(compute_scores(name)),
            threshold=point.threshold,
            reaches_target=point.score.precision >= (target_precision or 0),
            dev_kept=point.counts.predicted,
        )
        for name, point in points.items()
    }
    return ThresholdReport(
        directory=run.directory, target_precision=target_precision, types=types, micro=compute_scores(None)
    )


def _compute_dev_curves(run: Record, corpus: Corpus) -> dict[str, Curve]:
    """Return the curves of the dev sentences that do not occur in the test split of their fold."""
    if run.dev_f1 is None:
        raise InputError(f"{run.name} has no dev predictions, and thresholds are never chosen on test")
    if corpus.digest != run.corpus.digest:
        raise InputError(f"{corpus.name} has changed since the run, so its dev split may not be the one predicted")
    is_held_out = []
    for part in corpus.parts:
        test_texts = {sentence.text for sentence in part.test}
        is_held_out += [sentence.text not in test_texts for sentence in part.dev]
    predictions = restore_predictions(read_predictions(run.directory, "dev"), corpus.dev)
    curves = compute_curves(list(compress(corpus.dev, is_held_out)), list(compress(predictions, is_held_out)))
    if not curves:
        raise InputError(
            f"the dev split of {corpus.name} has no entity with a confidence outside the test sentences, "
            "and thresholds are never chosen on test"
        )
    return curves


def _score_curves(curves: Mapping[str, Curve], thresholds: Mapping[str, float], entity_type: str | None) -> Score:
    """Return the score of `entity_type`, or the micro average if that is None. A missing threshold is 0."""
    return compute_score(
        get_counts_at(curve, thresholds.get(name, 0)) for name, curve in curves.items() if entity_type in (None, name)
    )
