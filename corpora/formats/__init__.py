"""File formats. A parser converts a file's text to raw sentences, and records each defect that it recovers from."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Protocol

from ..decoding import decode_bytes, normalize_newlines, read_bytes
from ..errors import InputError, build_unknown_name_error
from ..limits import check_length
from . import (
    columns,
    csv_table,
    huggingface,
    inline,
    json_stream,
    markup,
    offset_lines,
    parallel,
    sequences,
    standoff,
    workbook,
)
from .defects import DefectCollector
from .parse_options import NO_OPTIONS, ParseOptions
from .raw_sentence import RawSentence


class TextFormat(Protocol):
    """The interface of a module that detects a format from a file's first lines, and parses it."""

    matches_lines: Callable[[Sequence[str]], bool]
    parse_sentences: Callable[[str, DefectCollector], Iterable[RawSentence]]


class RecordFormat(Protocol):
    """Like `TextFormat`, but the parser gets the line endings as written, since offsets may count them, and options."""

    matches_lines: Callable[[Sequence[str]], bool]
    parse_sentences: Callable[[str, DefectCollector, ParseOptions], Iterable[RawSentence]]


RECORD_FORMATS: dict[str, RecordFormat] = {"json": json_stream, "offsets": offset_lines, "csv": csv_table}  # pyright: ignore[reportAssignmentType]
TEXT_FORMATS: dict[str, TextFormat] = {"sequences": sequences, "markup": markup, "inline": inline, "columns": columns}  # pyright: ignore[reportAssignmentType]
# In detection order: the first format that matches is used.
FORMATS = RECORD_FORMATS | TEXT_FORMATS
_DETECTION_CHARACTERS = 2**16
_DETECTION_LINES = 2000
_BINARY_SUFFIXES = (".xls", ".zip", ".docx", ".tgz", ".tar.gz", ".parquet.gz", ".xlsx.gz")
_CODE_FENCE = re.compile(r"(?P<padding>\s*+)```\w*[ \t]*(?P<content>[\r\n].*)[\r\n]```\s*", re.DOTALL)


def detect_format(text: str) -> str | None:
    """Return the key in `FORMATS` that matches the start of `text`, or None for plain text."""
    sample = normalize_newlines(_strip_code_fence(text).lstrip()[:_DETECTION_CHARACTERS])
    lines = sample.split("\n")[:_DETECTION_LINES]
    return next((name for name, text_format in FORMATS.items() if text_format.matches_lines(lines)), None)


def has_path_based_format(path: Path) -> bool:
    """Return whether the format of `path` is determined by its name or by a sibling file."""
    is_binary = path.suffix == ".parquet" or workbook.matches_path(path)
    return is_binary or standoff.matches_path(path) or parallel.find_file_pair(path) is not None


def read_file(
    path: Path, defects: DefectCollector, format: str | None = None, options: ParseOptions = NO_OPTIONS
) -> list[RawSentence]:
    """Return the sentences in `path`. `format` is a key in `FORMATS`, and is detected if None."""
    if path.name.endswith(_BINARY_SUFFIXES):
        raise InputError(f"{path} is not a text file. Extract it, or save it as CSV or plain text.")
    if path.suffix == ".parquet":
        return _collect_sentences(huggingface.read_parquet(path, defects, options))
    if workbook.matches_path(path):
        return parse_text(workbook.read_as_csv(path), str(path), defects, "csv", options)
    if not format and standoff.matches_path(path):
        return _collect_sentences(standoff.read_document(path, defects))
    text, pair = str(decode_bytes(read_bytes(path), path)), parallel.find_file_pair(path)
    if not format and pair and (path == pair.tags_path or not detect_format(text)):
        return _collect_sentences(parallel.read_file_pair(pair, defects))
    return parse_text(text, str(path), defects, format, options)


def parse_text(
    text: str, source: str, defects: DefectCollector, format: str | None = None, options: ParseOptions = NO_OPTIONS
) -> list[RawSentence]:
    """Return the sentences in `text`. `source` names it in messages, and `format` is as for `read_file`."""
    format = format or detect_format(text) or ("csv" if options.columns else "columns")
    if format not in FORMATS:
        raise build_unknown_name_error("format", format, FORMATS)
    text, defects.source = _strip_code_fence(text), source
    try:
        if format in RECORD_FORMATS:
            sentences = list(RECORD_FORMATS[format].parse_sentences(text, defects, options))
        else:
            sentences = list(TEXT_FORMATS[format].parse_sentences(normalize_newlines(text), defects))
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    return _collect_sentences(sentences)


def _strip_code_fence(text: str) -> str:
    """Remove a Markdown code fence that encloses all of `text`, preserving line numbers."""
    match = _CODE_FENCE.fullmatch(text)
    return match["padding"] + match["content"] if match else text


def _collect_sentences(sentences: Iterable[RawSentence]) -> list[RawSentence]:
    """Return `sentences` as a list. Raise `InputError` if one exceeds the length limit."""
    sentences = list(sentences)
    if sentences:
        longest_sentence = max(sentences, key=lambda sentence: len(sentence.text))
        check_length(longest_sentence.location, longest_sentence.text)
    return sentences
