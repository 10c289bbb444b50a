"""Score an external system's prediction file, and store it as a run on the leaderboard."""

import logging
from dataclasses import dataclass, field

from ...corpora.errors import InputError
from ...corpora.label_filter import LabelFilter
from ...corpora.loading import build_corpus
from ...corpora.sources import read_raw_corpus
from ...corpora.spans import ExternalPrediction
from ..experiments.evaluation import evaluate_predictor
from ..experiments.plan import restrict_label_filter
from ..metrics.scoring import Match
from ..store.digests import compute_digest
from ..store.predictions import build_prediction_rows, read_predictions
from ..store.record_writer import RunMetadata
from ..store.records import Record
from ..store.run_store import RunKey, RunStore
from .prediction_file import PredictionFile, check_label_filter, read_predicted_sentences

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Submission:
    """The file `predictions_source`, as the test predictions of the system `name` on the corpus `corpus_name`.

    If `match` is None, it is "mentions" if any entity has no offsets. `count_as_wrong` is as for `PredictionFile`.
    `description`, `url` and `extra_data` are as in `Record`.
    """

    predictions_source: str
    corpus_name: str
    name: str
    seed: int | None
    label_filter: LabelFilter
    match: Match | None = None
    count_as_wrong: bool = False
    description: str = ""
    url: str = ""
    extra_data: list[str] = field(default_factory=list)


def store_submission(submission: Submission, store: RunStore) -> Record:
    """Score and store `submission`, and return its record. A score by mentions is ranked on a separate leaderboard.

    Submitting it again changes nothing. Another submission under the same name and seed raises `InputError`.
    """
    label_filter, name = submission.label_filter, submission.name
    raw_corpus = read_raw_corpus(submission.corpus_name, options=label_filter)
    corpus = build_corpus(raw_corpus, restrict_label_filter(label_filter, raw_corpus), needs_train=False)
    rows = read_predicted_sentences(submission.predictions_source, label_filter, corpus.test)
    check_label_filter(label_filter, raw_corpus, rows)
    if not any(sentence.entities for sentence in corpus.test):
        raise InputError(f"the test split of {corpus.name} has no entity")
    match = submission.match or ("mentions" if any(row.mentions for row in rows) else "spans")
    file = PredictionFile(rows, corpus.test, label_filter, match, submission.count_as_wrong)
    key = RunKey(corpus, name, compute_digest(["external", name, match]), submission.seed, setup_digest="external")
    metadata = RunMetadata(
        kind="external",
        match=match,
        description=submission.description,
        url=submission.url,
        extra_data=submission.extra_data,
        missing_rows=file.missing_rows,
        invalid_offsets=file.invalid_offsets,
    )
    evaluation = evaluate_predictor(file, store, key, metadata)
    record, predictions = evaluation.record, evaluation.test_predictions

    file.warn_about_unknown_types()
    unmatchable_count = sum(
        len(prediction.unmatchable_types) for prediction in predictions if isinstance(prediction, ExternalPrediction)
    )
    if unmatchable_count:
        log.warning(
            "%d entities have ill-formed tags or wrong offsets, or are not in their text, and count as wrong",
            unmatchable_count,
        )
    if not evaluation.is_new:
        if read_predictions(record.directory, "test") != build_prediction_rows(corpus.test, predictions, match):
            raise InputError(
                f"{record.directory} holds other predictions of {name}. Use another --name or --seed, or delete it."
            )
        _check_same_description(record, submission)
    return record


def _check_same_description(record: Record, submission: Submission) -> None:
    """Raise `InputError` if `submission` declares something that the stored `record` does not have."""
    for field_name in ("description", "url", "extra_data"):
        if (value := getattr(submission, field_name)) and value != getattr(record, field_name):
            raise InputError(
                f"{record.directory} holds these predictions with another --{field_name.replace('_', '-')}. "
                "Delete it, and submit again."
            )
