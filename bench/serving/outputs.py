"""Format predictions as text, one chunk at a time."""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, cast
from zlib import crc32

from ...corpora.characters import escape_control_characters
from ...corpora.formats import writers
from ...corpora.spans import Entity, Prediction, flatten_spans
from ..tables.formats import BOM, format_csv_lines
from .input_records import InputText

if TYPE_CHECKING:
    from .entity_merging import MergeOptions

log = logging.getLogger(__name__)

PredictionChunks = Iterable[Sequence[tuple[InputText, Prediction]]]

_MENTION_COLUMNS = ("sentence_id", "mention", "type", "start_position", "end_position", "confidence")
_MERGED_COLUMNS = ("name", "type", "count", "forms")
_ANSI_COLORS = (31, 32, 33, 34, 35, 36, 91, 92, 94, 95)
_ANSI_RESET = "\x1b[0m"
# A Parquet field may be a date or bytes.
_format_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def format_predictions(chunks: PredictionChunks, output_format: str, *, use_color: bool) -> Iterator[str]:
    """Yield one string for each of `chunks`, after a header for `csv`. `use_color` applies only to `text`."""
    formatters = {
        "conll": writers.format_conll,
        "clue": writers.format_submission,
        "mentions": _format_mentions_jsonl,
        "csv": _format_mentions_csv,
        "text": partial(_format_bracketed_text, use_color=use_color),
    }
    if output_format == "csv":
        yield BOM + format_csv_lines([_MENTION_COLUMNS])
    for chunk in _keep_outermost_entities(chunks) if output_format == "conll" else chunks:
        if output_format == "jsonl":
            yield "".join([_format_record(item, prediction) for item, prediction in chunk])
        else:
            yield "".join([formatters[output_format](item.id, prediction) for item, prediction in chunk])


def format_merged_entities(chunks: PredictionChunks, output_format: str, options: "MergeOptions") -> Iterator[str]:
    """Merge the mentions of all `chunks`, and yield one row per entity. `output_format` is `csv` or `jsonl`."""
    from .entity_merging import merge_mentions

    mention_counts = Counter(
        (entity.text, entity.type) for chunk in chunks for _, prediction in chunk for entity in prediction.entities
    )
    entities = merge_mentions(mention_counts, options)
    if output_format == "csv":
        rows = [(entity.name, entity.type, entity.count, _format_json(entity.forms)) for entity in entities]
        yield BOM + format_csv_lines([_MERGED_COLUMNS, *rows])
    else:
        rows = [(entity.name, entity.type, entity.count, entity.forms) for entity in entities]
        yield _format_json_lines(_MERGED_COLUMNS, rows)


def _format_record(item: InputText, prediction: Prediction) -> str:
    """Return a line of zhner's format, followed by the other fields of the input record."""
    entities = [writers.serialize_entity(entity) for entity in prediction.entities]
    return _format_json({"id": item.id, "text": prediction.text, "entities": entities, **item.fields}) + "\n"


def _build_mention_rows(sentence_id: str, prediction: Prediction) -> list[tuple[object, ...]]:
    return [
        (sentence_id, entity.text, entity.type, entity.start, entity.end, round(entity.confidence, 6))
        for entity in prediction.entities
    ]


def _format_mentions_jsonl(sentence_id: str, prediction: Prediction) -> str:
    return _format_json_lines(_MENTION_COLUMNS, _build_mention_rows(sentence_id, prediction))


def _format_mentions_csv(sentence_id: str, prediction: Prediction) -> str:
    return format_csv_lines(_build_mention_rows(sentence_id, prediction))


def _format_bracketed_text(_sentence_id: str, prediction: Prediction, *, use_color: bool) -> str:
    """Return the text as one line, with each entity as `[mention TYPE]`. A mention has its inner entities' brackets."""
    parts, offset, open_entities = [], 0, []
    for boundary, is_start, entity in _list_boundaries(prediction.entities):
        parts.append(escape_control_characters(prediction.text[offset:boundary]))
        offset = boundary
        if is_start:
            open_entities.append(entity)
        else:
            open_entities.remove(entity)
            parts.append(escape_control_characters(f" {entity.type}]"))
        if use_color:
            parts.append(_get_color_code(open_entities[-1].type) if open_entities else _ANSI_RESET)
        if is_start:
            parts.append("[")
    return "".join([*parts, escape_control_characters(prediction.text[offset:]), "\n"])


def _list_boundaries(entities: Iterable[Entity]) -> list[tuple[int, bool, Entity]]:
    """Return (offset, is_start, entity) in text order. An outer entity opens before an inner, and closes after it."""
    outer_first = sorted(entities, key=lambda entity: (entity.start, -entity.end))
    starts = [(entity.start, True, entity) for entity in outer_first]
    ends = [(entity.end, False, entity) for entity in reversed(outer_first)]
    return sorted(ends + starts, key=lambda boundary: boundary[0])


def _get_color_code(entity_type: str) -> str:
    return f"\x1b[1;{_ANSI_COLORS[crc32(entity_type.encode()) % len(_ANSI_COLORS)]}m"


def _keep_outermost_entities(chunks: PredictionChunks) -> PredictionChunks:
    """Yield `chunks` without the entities that overlap a longer one, and finally log how many those were."""
    omitted_count = 0
    for chunk in chunks:
        flat_chunk = []
        for item, prediction in chunk:
            entities = cast(list[Entity], flatten_spans(prediction.entities, {}))
            omitted_count += len(prediction.entities) - len(entities)
            flat_chunk.append((item, Prediction(prediction.text, tuple(entities))))
        yield flat_chunk
    if omitted_count:
        log.warning(
            "conll has one tag for each character, so it omits %d nested entities. Every other format keeps them.",
            omitted_count,
        )


def _format_json_lines(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "".join(_format_json(dict(zip(columns, row, strict=True))) + "\n" for row in rows)
