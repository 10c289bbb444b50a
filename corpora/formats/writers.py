"""Serialize a gold or predicted sentence. Every format in `WRITERS` can also be read back."""

import json
from collections.abc import Callable

from ..errors import InputError
from ..schemes import TagSet
from ..spans import Entity, Prediction, Sentence, Span, is_flat

_encode_json = json.JSONEncoder(ensure_ascii=False).encode


def serialize_entity(span: Span) -> dict[str, object]:
    """Return the JSON fields of `span`. A predicted `Entity` also has `text` and `confidence`."""
    fields: dict[str, object] = {"start": span.start, "end": span.end, "type": span.type}
    return fields | {"text": span.text, "confidence": round(span.confidence, 6)} if isinstance(span, Entity) else fields


def format_jsonl(sentence_id: str, sentence: Sentence | Prediction) -> str:
    """Return one line of zhner's JSON Lines format."""
    entities = [serialize_entity(span) for span in sentence.entities]
    record = {"id": sentence_id, "text": sentence.text, "entities": entities}
    if isinstance(sentence, Sentence) and sentence.document:
        record["document"] = sentence.document
    return _encode_json(record) + "\n"


def format_text_only(sentence_id: str, sentence: Sentence) -> str:
    """Return one line of JSON Lines with the ID and the text, and no labels."""
    return _encode_json({"id": sentence_id, "text": sentence.text}) + "\n"


def format_conll(sentence_id: str, sentence: Sentence | Prediction) -> str:
    """Return one line per character, with a tab and its BIO tag, and then a blank line."""
    text, types = sentence.text, {span.type for span in sentence.entities}
    if not is_flat(sentence.entities):
        raise InputError(f"sentence {sentence_id} has overlapping entities, which one tag per character cannot encode")
    if "\n" in text or "\r" in text or any(set(entity_type) & set("\t\r\n") for entity_type in types):
        raise InputError(f"sentence {sentence_id} has a line break, which the CoNLL format cannot encode")
    tagset = TagSet.from_types(types, "BIO")
    tag_ids = tagset.encode(sentence.entities, len(text))
    lines = [f"{character}\t{tagset.tags[tag_id]}\n" for character, tag_id in zip(text, tag_ids, strict=True)]
    return "".join(lines) + "\n"


def format_cluener(sentence_id: str, sentence: Sentence | Prediction) -> str:
    """Return one line of the CLUENER training format, which has no ID."""
    return _encode_json({"text": sentence.text, "label": _build_cluener_label(sentence)}) + "\n"


def format_submission(sentence_id: str, sentence: Sentence | Prediction) -> str:
    """Return one line of a submission to the CLUE leaderboard, for the hidden test set."""
    record_id = int(sentence_id) if sentence_id.isdecimal() else sentence_id
    return _encode_json({"id": record_id, "label": _build_cluener_label(sentence)}) + "\n"


def _build_cluener_label(sentence: Sentence | Prediction) -> dict[str, dict[str, list[list[int]]]]:
    """Return `{type: {mention: [[first, last]]}}`, with inclusive offsets."""
    label: dict[str, dict[str, list[list[int]]]] = {}
    for span in sentence.entities:
        mentions = label.setdefault(span.type, {})
        mentions.setdefault(sentence.text[span.start : span.end], []).append([span.start, span.end - 1])
    return label


WRITERS: dict[str, Callable[[str, Sentence | Prediction], str]] = {
    "jsonl": format_jsonl,
    "conll": format_conll,
    "cluener": format_cluener,
}
