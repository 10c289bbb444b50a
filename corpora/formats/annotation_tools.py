"""Write the import files of Label Studio and doccano, with suggested corrections beside the gold.

Each record states its offset convention in a field that the tool exports again, so that reading needs no option.
"""

import json
import logging
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple
from xml.sax.saxutils import quoteattr

from ..errors import InputError
from ..spans import Entity, Sentence, Span, is_flat
from .dialects import OFFSETS_KEY
from .label_studio import DATA_KEYS
from .offsets import convert_spans

log = logging.getLogger(__name__)

_LABEL_STUDIO_OFFSETS = ("code-points", "crlf-as-2")
_DOCCANO_OFFSETS = ("utf-16", "crlf-as-1")


class Task(NamedTuple):
    """A sentence to annotate. `suggestions` is the complete suggested labelling, or None if there is no suggestion.

    In it, an `Entity` is a model's prediction, and any other `Span` is a gold entity that stays.
    """

    sentence: Sentence
    suggestions: Sequence[Span] | None = None
    is_labelled: bool = True


def format_label_studio(tasks: Sequence[Task]) -> str:
    """Return a JSON array of tasks, with the gold under `annotations` and the suggestions under `predictions`."""
    types = {span.type for task in tasks for span in (*task.sentence.entities, *(task.suggestions or ()))}
    log.info("Set the project's labeling interface to: %s", _format_labeling_config(sorted(types)))
    return "[\n" + ",\n".join(_encode_json(_build_label_studio_task(task)) for task in tasks) + "\n]\n"


def _format_labeling_config(entity_types: Iterable[str]) -> str:
    """Return the Label Studio labeling interface that the tasks of `format_label_studio` refer to."""
    labels = "".join(f"<Label value={quoteattr(entity_type)}/>" for entity_type in entity_types)
    return f'<View><Labels name="label" toName="text">{labels}</Labels><Text name="text" value="$text"/></View>'


def format_doccano(tasks: Sequence[Task]) -> str:
    """Return JSON Lines for a sequence labeling project, which shows the suggestions as metadata."""
    if nested_count := sum(task.is_labelled and not is_flat(task.sentence.entities) for task in tasks):
        log.warning(
            "%d sentences have overlapping entities. Allow them in the project, or doccano drops them.", nested_count
        )
    if empty_count := sum(not task.sentence.text for task in tasks):
        log.warning("%d sentences have no text, and doccano does not import them", empty_count)
    # doccano imports through a data frame, where a key that only some records have becomes NaN in the others.
    has_documents = any(task.sentence.document for task in tasks)
    has_suggestions = any(task.suggestions is not None for task in tasks)
    lines = []
    for sentence, suggestions, is_labelled in tasks:
        record: dict[str, Any] = {"id": sentence.id, "text": sentence.text}
        if is_labelled:
            record["label"] = _build_doccano_labels(sentence)
        if has_documents:
            record["document"] = sentence.document
        if has_suggestions:
            record["suggestions"] = "" if suggestions is None else _describe_changes(sentence, suggestions)
        lines.append(_encode_json(record | {OFFSETS_KEY: ",".join(_DOCCANO_OFFSETS)}) + "\n")
    return "".join(lines)


def _encode_json(record: dict[str, Any]) -> str:
    return json.dumps(record, ensure_ascii=False)


def _build_label_studio_task(task: Task) -> dict[str, Any]:
    sentence, suggestions, is_labelled = task
    fields = {"id": sentence.id, "document": sentence.document, OFFSETS_KEY: ",".join(_LABEL_STUDIO_OFFSETS)}
    record: dict[str, Any] = {"data": {"text": sentence.text} | {DATA_KEYS[key]: fields[key] for key in fields}}
    if is_labelled:
        record["annotations"] = [{"result": _build_regions(sentence.text, sentence.entities)}]
    if suggestions is not None:
        prediction = {"model_version": "zhner", "result": _build_regions(sentence.text, suggestions)}
        gold_keys = {span.key for span in sentence.entities}
        confidences = [s.confidence for s in suggestions if isinstance(s, Entity) and s.key not in gold_keys]
        record["predictions"] = [prediction | {"score": max(confidences)} if confidences else prediction]
    return record


def _build_regions(text: str, spans: Iterable[Span]) -> list[dict[str, Any]]:
    return [
        {
            "id": f"r{index}",
            "from_name": "label",
            "to_name": "text",
            "type": "labels",
            "value": {"start": span.start, "end": span.end, "text": text[span.start : span.end], "labels": [span.type]},
        }
        | ({"score": span.confidence} if isinstance(span, Entity) else {})
        for index, span in enumerate(spans)
    ]


def _build_doccano_labels(sentence: Sentence) -> list[tuple[int, int, str]]:
    try:
        return convert_spans(sentence.text, sentence.entities, _DOCCANO_OFFSETS)
    except ValueError as error:
        raise InputError(f"doccano cannot represent sentence {sentence.id}: {error}") from None


def _describe_changes(sentence: Sentence, suggestions: Sequence[Span]) -> str:
    """Return text such as `+ 苏州 LOC @1 (0.97); - 苏 PER @1`, in which @ precedes the start in code points."""

    def list_changes(sign: str, spans: Sequence[Span], other_spans: Sequence[Span]) -> list[str]:
        other_keys = {span.key for span in other_spans}
        return [
            f"{sign} {sentence.text[span.start : span.end]} {span.type} @{span.start}"
            + (f" ({span.confidence:.2f})" if isinstance(span, Entity) else "")
            for span in spans
            if span.key not in other_keys
        ]

    gold = sentence.entities
    return "; ".join(list_changes("+", suggestions, gold) + list_changes("-", gold, suggestions))


TASK_WRITERS: dict[str, Callable[[Sequence[Task]], str]] = {
    "label-studio": format_label_studio,
    "doccano": format_doccano,
}
