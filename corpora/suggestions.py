"""Read suggested corrections to a corpus's labels, as `zhner errors --suggestions` and `zhner predict` write them."""

import logging
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from .decoding import read_text
from .errors import InputError, LineError
from .formats.annotation_tools import Task
from .formats.json_stream import iterate_values
from .label_filter import LabelFilter
from .spans import Entity, Sentence, Span

log = logging.getLogger(__name__)


class _SuggestedEntity(BaseModel):
    start: int
    end: int
    type: str = Field(min_length=1)
    confidence: float | None = Field(default=None, ge=0, le=1)


class _Suggestion(BaseModel):
    """The complete suggested labelling of `text`."""

    id: str | int = ""
    text: str
    entities: list[_SuggestedEntity]


def attach_suggestions(sentences: Sequence[Sentence], path: Path, label_filter: LabelFilter) -> list[Task]:
    """Return a task for each of `sentences`, with the labelling that the file `path` suggests if it differs.

    A suggestion is matched by its text, since IDs repeat between splits. Its ID only selects among copies of a text.
    """
    suggestions: dict[str, dict[str, list[Span]]] = {}
    try:
        for line, record in iterate_values(read_text(path)):
            suggestion = _validate_suggestion(record, line)
            suggestions.setdefault(suggestion.text, {})[str(suggestion.id)] = _build_spans(suggestion, label_filter)
    except LineError as error:
        raise InputError(f"{path}: {error}") from None
    unknown_count = len(suggestions.keys() - {sentence.text for sentence in sentences})
    if suggestions and unknown_count == len(suggestions):
        raise InputError(f"none of the {unknown_count:,} texts of {path} is among the sentences to convert")
    if unknown_count:
        log.warning("%s: %d texts are not among the sentences to convert, and were skipped", path, unknown_count)
    tasks = []
    for sentence in sentences:
        spans_by_id = suggestions.get(sentence.text, {})
        spans = spans_by_id.get(sentence.id, next(iter(spans_by_id.values()), sentence.entities))
        is_change = {span.key for span in spans} != {span.key for span in sentence.entities}
        tasks.append(Task(sentence, spans if is_change else None))
    return tasks


def _validate_suggestion(record: object, line: int) -> _Suggestion:
    try:
        suggestion = _Suggestion.model_validate(record)
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(map(str, problem["loc"])) or "record"
        raise LineError(line, f"expected zhner's JSON Lines format, but {field} is invalid: {problem['msg']}") from None
    for entity in suggestion.entities:
        if not 0 <= entity.start < entity.end <= len(suggestion.text):
            cause = f"[{entity.start}, {entity.end}) is not a valid span in a text of {len(suggestion.text)} characters"
            raise LineError(line, cause)
    return suggestion


def _build_spans(suggestion: _Suggestion, label_filter: LabelFilter) -> list[Span]:
    return [
        Span(entity.start, entity.end, entity_type)
        if entity.confidence is None
        else Entity(
            entity.start, entity.end, entity_type, suggestion.text[entity.start : entity.end], entity.confidence
        )
        for entity in suggestion.entities
        if (entity_type := label_filter.map_type(entity.type))
    ]
