"""JSON Lines, a JSON array, or concatenated JSON objects. Records may be wrapped in an object, or keyed by ID."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ..decoding import normalize_newlines
from ..errors import LineError
from .defects import DefectCollector
from .dialects import DEFAULT_FINDER, FieldFinder, has_role
from .json_records import NumberedRecord, find_text, parse_records
from .parse_options import NO_OPTIONS, ParseOptions
from .raw_sentence import RawSentence

# Language models put a code fence around their output.
_COMMENT_OR_FENCE = r"//[^\n]*|```\w*"
_JSON_START = re.compile(
    rf"""(\s*({_COMMENT_OR_FENCE})\n)*\s*((\[\s*)?\{{\s*["'][^\n]*?:|\[\s*\]\s*$|\{{"[^\n]{{3}})"""
)
# Concatenated files may each start with a BOM.
_RECORD_SEPARATOR = re.compile(rf"(?:[\s,\ufeff]|{_COMMENT_OR_FENCE})*+")
_MEMBER_SEPARATOR = re.compile(r"[\s,:]*+")
_MAX_WRAPPER_DEPTH = 4
# Not strict, because real files have unescaped tabs inside strings.
_DECODER = json.JSONDecoder(strict=False)


def matches_lines(lines: Sequence[str]) -> bool:
    return bool(_JSON_START.match("\n".join(lines)))


def parse_sentences(text: str, defects: DefectCollector, options: ParseOptions = NO_OPTIONS) -> Iterator[RawSentence]:
    records = iterate_values(normalize_newlines(text), finder=FieldFinder(options.columns, options.get_gold_texts()))
    return parse_records(records, defects, options)


def iterate_values(text: str, first_line: int = 1, finder: FieldFinder = DEFAULT_FINDER) -> Iterator[NumberedRecord]:
    """Yield each record with its line number. `text` starts on `first_line`, and `finder` recognizes a record."""
    line, line_offset = first_line, 0
    for top_level_line, top_level_offset, value in _iterate_top_level_values(text, first_line):
        for offset, record in _unwrap_records(text, top_level_offset, value, finder, top_level_line):
            line, line_offset = line + text.count("\n", line_offset, offset), offset
            yield line, record


def parse_value(text: str, line: int) -> Any:
    """Return the JSON array or object that is all of `text`, which starts on `line`."""
    values = [value for _, _, value in _iterate_top_level_values(text, line)]
    return values if text.startswith("[") or len(values) > 1 else values[0]


def _iterate_top_level_values(text: str, first_line: int) -> Iterator[tuple[int, int, Any]]:
    """Yield the line number, the offset and the value of each top-level value or array element."""
    line, value_start, offset = first_line, 0, 0
    is_in_array = False
    while (offset := _RECORD_SEPARATOR.match(text, offset).end()) < len(text):  # pyright: ignore[reportOptionalMemberAccess]
        line += text.count("\n", value_start, offset)
        value_start = offset
        if text[offset] == ("]" if is_in_array else "["):
            is_in_array = not is_in_array
            offset += 1
            continue
        try:
            value, offset = _DECODER.raw_decode(text, offset)
        except json.JSONDecodeError as error:
            error_line = line + text.count("\n", value_start, error.pos)
            error_location = "" if error_line == line else f" at line {error_line}"
            raise LineError(line, f"this record is not valid JSON: {error.msg}{error_location}") from None
        except (RecursionError, ValueError):
            raise LineError(line, "this record is nested too deeply, or has a number with too many digits") from None
        yield line, value_start, value
    if is_in_array:
        raise LineError(line, "the array is never closed, so the file may be truncated")


def _unwrap_records(text: str, offset: int, value: Any, finder: FieldFinder, line: int) -> Iterator[tuple[int, Any]]:
    """Yield each record in `value`, which is at `offset` of `text`, with its offset. Anything else is yielded whole."""
    if _is_keyed_by_gold_id(value, finder):
        for key, start, member in _iterate_members(text, offset):
            is_record = isinstance(member, dict) and (_is_record(member, finder) or finder.find_keys(member)["label"])
            yield start, {"id": key} | (member if is_record else {"entities": member})
        return
    if _is_record(value, finder) or not _has_records(value, finder):
        yield offset, value
        return
    members = list(_iterate_members(text, offset))
    if isinstance(value, dict):
        containers = [(key, start, member) for key, start, member in members if _has_records(member, finder, key)]
        if len(containers) == 1 and not _is_record(containers[0][2], finder):
            members = containers
        elif any(isinstance(member, list) for _, _, member in containers):
            keys = ", ".join(repr(key) for key, _, _ in containers[:5])
            raise LineError(line, f"the object has records under each of {keys}. Save each list in its own file.")
        else:
            members = [(key, start, member) for key, start, member in members if isinstance(member, dict)]
    for key, start, member in members:
        if key is not None and _is_record(member, finder):
            member = {"id": key} | member
        yield from _unwrap_records(text, start, member, finder, line)


def _is_record(value: Any, finder: FieldFinder) -> bool:
    return isinstance(value, dict) and find_text(value, finder) is not None


def _is_keyed_by_gold_id(value: Any, finder: FieldFinder) -> bool:
    if not (finder.gold_texts and isinstance(value, dict)):
        return False
    return not _is_record(value, finder) and any(key in finder.gold_texts for key in value)


def _has_records(value: Any, finder: FieldFinder, key: str | None = None, depth: int = 0) -> bool:
    """Return whether `value`, which is under `key`, is or contains a record."""
    # An entity has a text too, and is not to be mistaken for the record that it is in.
    if depth > _MAX_WRAPPER_DEPTH or (key is not None and has_role(key, "label")):
        return False
    if isinstance(value, list):
        return any(isinstance(item, dict) and _has_records(item, finder, None, depth + 1) for item in value)
    if _is_record(value, finder):
        keys = finder.find_keys(value)
        return not keys["start"] or any(isinstance(value[key], list) for key in keys["start"] + keys["label"])
    return isinstance(value, dict) and any(_has_records(item, finder, key, depth + 1) for key, item in value.items())


def _iterate_members(text: str, offset: int) -> Iterator[tuple[str | None, int, Any]]:
    """Yield the key, the offset and the value of each member of the valid object or array at `offset`.

    Unlike the decoded value, these have offsets for messages, and include every member with a repeated key.
    """
    is_object, key, end = text[offset] == "{", None, offset + 1
    while text[start := _MEMBER_SEPARATOR.match(text, end).end()] not in "]}":  # pyright: ignore[reportOptionalMemberAccess]
        value, end = _DECODER.raw_decode(text, start)
        if is_object and key is None:
            key = value
        else:
            yield key, start, value
            key = None
