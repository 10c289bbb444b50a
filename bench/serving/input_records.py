"""Extract the text to predict from a JSON record, a table row or a dataset row, and keep its other fields."""

import ast
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from ...corpora.formats import json_records
from ...corpora.formats.dialects import FieldFinder
from ...corpora.formats.tagging import is_tag
from ...corpora.limits import check_length

_RENAMED_FIELD_PREFIX = "input_"
_OUTPUT_KEYS = ("id", "text", "entities")
# Some TSV corpora separate the tokens or the tags inside a cell with this control character.
_TOKEN_SEPARATOR = "\x02"


class InputText(NamedTuple):
    """A text to predict. `id` is empty if it has none, and `fields` are copied to its output record."""

    id: str
    text: str
    fields: Mapping[str, Any] = {}


def convert_record(record: Any, line: int, finder: FieldFinder) -> InputText:
    """Return the text of `record`, which is a string, or an object whose labels may have any shape."""
    if isinstance(record, str):
        record = {finder.columns.get("text", "text"): record}
    text, record_id = json_records.get_text_and_id(record, line, finder)
    check_length(f"line {line}", text)
    keys = finder.find_keys(record)
    text_keys = [key for key in keys["text"] if record[key] is not None][:1]
    consumed_keys = ["entities", *keys["id"][:1], *(key for key in text_keys if not isinstance(record[key], dict))]
    # A reader of the output would take a collection under one of these keys for the predicted entities.
    label_keys = (*keys["label"], *keys["start"], "completions")
    fields = {}
    for key, value in record.items():
        if key not in consumed_keys:
            is_reserved = key in _OUTPUT_KEYS or (key in label_keys and isinstance(value, list | dict))
            fields[_RENAMED_FIELD_PREFIX + key if is_reserved else key] = value
    return InputText(record_id, _join_tokens(text, fields.values()), fields)


def _join_tokens(text: str, fields: Iterable[Any]) -> str:
    """Return `text` joined if it is a serialized token list, or has one word for each tag in one of `fields`."""
    if text.startswith(("['", '["')):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return "".join(ast.literal_eval(text))
    if _TOKEN_SEPARATOR in text:
        tokens = text.split(_TOKEN_SEPARATOR)
    elif len(tokens := text.split()) < 2:
        return text
    for field in fields:
        tags = field.replace(_TOKEN_SEPARATOR, " ").split() if isinstance(field, str) else field
        if isinstance(tags, list) and len(tags) == len(tokens) and all(is_tag(str(tag)) for tag in tags):
            return "".join(tokens)
    return text
