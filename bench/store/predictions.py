"""`{dev,test}.jsonl.gz`: a run's predicted offsets, confidences and per-sentence counts, without the corpus's text."""

import gzip
import zlib
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from ...corpora.errors import InputError
from ...corpora.spans import Entity, ExternalPrediction, Prediction, Sentence, Span
from ..metrics.scoring import Counts, LabelledText, Match, count_matches, get_unmatchable_types

_CONFIDENCE_DECIMALS = 6


class PredictionRow(BaseModel, validate_by_name=True, serialize_by_alias=True):
    """One sentence's predictions. An entity is (start, end, type, confidence), and the counts are keyed by type.

    `unmatchable_types` has the type of each entity of an external system that no gold entity could match.
    """

    id: str
    document: str
    length: int
    entities: list[tuple[int, int, str, float | None]]
    unmatchable_types: list[str] = Field(default=[], validation_alias="wrong", serialization_alias="wrong")
    counts: dict[str, Counts]
    mention_counts: dict[str, Counts]

    def get_counts(self, match: Match) -> dict[str, Counts]:
        return self.counts if match == "spans" else self.mention_counts

    def to_prediction(self, text: str) -> Prediction | ExternalPrediction:
        """Attach the sentence's `text`. Returns a `Prediction` if every entity has a span and a confidence."""
        scored_entities = tuple(
            Entity(start, end, entity_type, text[start:end], confidence)
            for start, end, entity_type, confidence in self.entities
            if confidence is not None
        )
        if len(scored_entities) == len(self.entities) and not self.unmatchable_types:
            return Prediction(text, scored_entities)
        spans = tuple(Span(start, end, entity_type) for start, end, entity_type, _ in self.entities)
        return ExternalPrediction(text, spans, tuple(self.unmatchable_types))


def build_prediction_rows(
    gold: Sequence[Sentence], predicted: Sequence[LabelledText], match: Match = "spans"
) -> list[PredictionRow]:
    """Return one row per sentence. `match` applies to `counts`; `mention_counts` always matches by mentions."""
    return [
        PredictionRow(
            id=sentence.id,
            document=sentence.document,
            length=len(sentence.text),
            entities=[(*span.key, _round_confidence(span)) for span in prediction.entities],
            unmatchable_types=list(get_unmatchable_types(prediction)),
            counts=count_matches([sentence], [prediction], match),
            mention_counts=count_matches([sentence], [prediction], "mentions"),
        )
        for sentence, prediction in zip(gold, predicted, strict=True)
    ]


def restore_predictions(rows: Sequence[PredictionRow], gold: Sequence[Sentence]) -> list[LabelledText]:
    """Return the predictions in `rows`, with the texts of `gold`."""
    if len(rows) != len(gold):
        raise InputError(f"there are {len(rows)} stored predictions for {len(gold)} gold sentences")
    return [row.to_prediction(sentence.text) for row, sentence in zip(rows, gold, strict=True)]


def write_predictions(run_directory: Path, split: str, rows: Sequence[PredictionRow]) -> None:
    content = "".join(f"{row.model_dump_json(exclude_defaults=True)}\n" for row in rows)
    _get_predictions_path(run_directory, split).write_bytes(gzip.compress(content.encode(), mtime=0))


def read_predictions(run_directory: Path, split: str) -> list[PredictionRow]:
    """Return the rows of `split`, "dev" or "test". Raises `InputError` if the file is missing or damaged."""
    path = _get_predictions_path(run_directory, split)
    try:
        rows = [PredictionRow.model_validate_json(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    except (OSError, EOFError, zlib.error, ValidationError) as error:
        raise InputError(f"{path} is missing or damaged: {str(error).splitlines()[0]}") from None
    for line_number, row in enumerate(rows, 1):
        for start, end, _, _ in row.entities:
            if not 0 <= start < end <= row.length:
                raise InputError(
                    f"{path} is damaged: line {line_number} has an entity with start={start} and end={end}, "
                    f"which is not a span of a sentence with length={row.length}"
                )
    return rows


def _round_confidence(span: Span) -> float | None:
    return round(span.confidence, _CONFIDENCE_DECIMALS) if isinstance(span, Entity) else None


def _get_predictions_path(run_directory: Path, split: str) -> Path:
    return run_directory / f"{split}.jsonl.gz"
