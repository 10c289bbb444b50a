"""Entity-level precision, recall and F1. A prediction is correct if its start, end and type equal a gold entity's."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from statistics import fmean
from typing import Literal, NamedTuple

from pydantic import BaseModel

from ...corpora.errors import InputError
from ...corpora.spans import ExternalPrediction, Prediction, Sentence

LabelledText = Sentence | Prediction | ExternalPrediction
# "spans" matches by offsets and type; "mentions" matches each sentence's set of mention strings and types.
Match = Literal["spans", "mentions"]
# The outcomes of `error_classification.classify_errors`, in display order. docs/error-analysis.md defines each.
ERROR_KINDS = (
    "correct",
    "wrong_type",
    "too_long",
    "too_short",
    "shifted",
    "split",
    "merged",
    "wrong_both",
    "missed",
    "spurious",
)
# An entity's type, and what identifies the entity within a list of sentences.
_MatchKey = tuple[str, Hashable]


class Counts(NamedTuple):
    """Entity counts: true positives, all predicted entities and all gold entities."""

    correct: int
    predicted: int
    gold: int


class Score(BaseModel):
    """Fractions in [0, 1], which are 0 where the denominator is 0. `support` is the gold entity count."""

    precision: float
    recall: float
    f1: float
    support: int


class Scores(BaseModel):
    """The scores of one set of predictions. `macro` is the unweighted mean over all gold or predicted types.

    `clue_f1` is CLUE's metric: it compares each sentence's sets of mention strings, not their offsets, and
    averages the F1 of the gold types.
    """

    micro: Score
    macro: Score
    per_type: dict[str, Score]
    clue_f1: float


class SeqevalScore(BaseModel):
    """Strict seqeval's micro-averaged scores. `sentences` counts those that it scored, whose entities are flat."""

    sentences: int
    precision: float
    recall: float
    f1: float


def score(gold: Sequence[LabelledText], predicted: Sequence[LabelledText], match: Match = "spans") -> Scores:
    """Score `predicted` against `gold`. Raises `InputError` unless both have the same texts in the same order."""
    if len(gold) != len(predicted):
        raise InputError(
            f"there are {len(gold)} gold sentences, but {len(predicted)} predicted. "
            "Pass one prediction for each gold sentence."
        )
    for sentence_number, (sentence, prediction) in enumerate(zip(gold, predicted, strict=True), 1):
        if sentence.text != prediction.text:
            raise InputError(
                f"sentence {sentence_number} has text {sentence.text[:30]!r} in gold, but {prediction.text[:30]!r} "
                "in predicted. Pass the same texts in the same order."
            )
    return compute_scores(count_matches(gold, predicted, match), count_matches(gold, predicted, "mentions"))


def compute_scores(type_counts: Mapping[str, Counts], mention_type_counts: Mapping[str, Counts]) -> Scores:
    """Return all scores from counts by entity type. Only `clue_f1` uses `mention_type_counts`."""
    per_type = {entity_type: compute_score([counts]) for entity_type, counts in type_counts.items()}
    type_scores = per_type.values()
    return Scores(
        micro=compute_score(type_counts.values()),
        macro=Score(
            precision=_compute_mean([type_score.precision for type_score in type_scores]),
            recall=_compute_mean([type_score.recall for type_score in type_scores]),
            f1=_compute_mean([type_score.f1 for type_score in type_scores]),
            support=sum(type_score.support for type_score in type_scores),
        ),
        per_type=per_type,
        clue_f1=_compute_mean([compute_score([counts]).f1 for counts in mention_type_counts.values() if counts.gold]),
    )


def count_matches(
    gold: Sequence[LabelledText], predicted: Sequence[LabelledText], match: Match = "spans"
) -> dict[str, Counts]:
    """Return the counts of each gold or predicted entity type, sorted by type."""
    collect_keys = {"spans": _collect_span_keys, "mentions": _collect_mention_keys}[match]
    gold_keys = collect_keys(gold)
    predicted_keys = collect_keys(predicted) | _collect_unmatchable_keys(predicted)
    correct_counts = _count_types(gold_keys & predicted_keys)
    predicted_counts, gold_counts = _count_types(predicted_keys), _count_types(gold_keys)
    return {
        entity_type: Counts(correct_counts[entity_type], predicted_counts[entity_type], gold_counts[entity_type])
        for entity_type in sorted(predicted_counts | gold_counts)
    }


def get_unmatchable_types(prediction: LabelledText) -> tuple[str, ...]:
    """Return the type of each predicted entity that has no valid span, and so is always a false positive."""
    return prediction.unmatchable_types if isinstance(prediction, ExternalPrediction) else ()


def sum_counts(counts: Iterable[Counts]) -> Counts:
    return Counts(*map(sum, zip(Counts(0, 0, 0), *counts, strict=True)))


def compute_score(counts: Iterable[Counts]) -> Score:
    """Return the score of the sum of `counts`, which is their micro average."""
    correct, predicted, gold = sum_counts(counts)
    return Score(
        precision=correct / (predicted or 1),
        recall=correct / (gold or 1),
        f1=2 * correct / (predicted + gold or 1),
        support=gold,
    )


def _collect_span_keys(sentences: Sequence[LabelledText]) -> set[_MatchKey]:
    return {
        (span.type, (index, span.start, span.end))
        for index, sentence in enumerate(sentences)
        for span in sentence.entities
    }


def _collect_mention_keys(sentences: Sequence[LabelledText]) -> set[_MatchKey]:
    return {
        (span.type, (index, sentence.text[span.start : span.end]))
        for index, sentence in enumerate(sentences)
        for span in sentence.entities
    }


def _collect_unmatchable_keys(predictions: Sequence[LabelledText]) -> set[_MatchKey]:
    """Return a distinct key for each unmatchable entity. The None keeps it from equalling any gold key."""
    return {
        (entity_type, (sentence_index, entity_index, None))
        for sentence_index, prediction in enumerate(predictions)
        for entity_index, entity_type in enumerate(get_unmatchable_types(prediction))
    }


def _count_types(keys: Iterable[_MatchKey]) -> Counter[str]:
    return Counter(entity_type for entity_type, _ in keys)


def _compute_mean(values: Sequence[float]) -> float:
    return fmean(values) if values else 0.0
