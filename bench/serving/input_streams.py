"""Read the texts of one file or pipe. Plain lines and JSON Lines are streamed; other formats load in full."""

import io
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import Any, TextIO

from ...corpora import formats
from ...corpora.decoding import decode_bytes, normalize_newlines
from ...corpora.errors import InputError, LineError
from ...corpora.formats import json_stream
from ...corpora.formats.dialects import FieldFinder
from ...corpora.limits import MAX_BYTES, MAX_CHARACTERS, check_size
from . import input_tables
from .input_records import InputText, convert_record
from .labelled_inputs import has_interleaved_labels, parse_labelled_text

STDIN_NAME = "stdin"
FORMATS_BY_SUFFIX = {".csv": "csv", ".tsv": "csv", ".xlsx": "csv", ".json": "json", ".jsonl": "json"}
# The size of the prefix from which the encoding and the format are detected.
_DETECTION_BYTES = 2**20
# A line of JSON is longer than the text that it holds.
_MAX_JSON_LINE_LENGTH = 16 * MAX_CHARACTERS


def read_stream(stream: Any, source_name: str, as_lines: bool, finder: FieldFinder) -> Iterator[InputText]:
    """Yield the texts of the binary `stream`, whose encoding and format are detected from its first bytes."""
    is_stdin, input_format = source_name == STDIN_NAME, None
    try:
        prefix = stream.read(_DETECTION_BYTES)
        # Piped input may be only a word or two, which is too short to distinguish GBK from UTF-8.
        encoding = "utf_8_sig" if is_stdin else _detect_encoding(prefix, source_name)
        sample = normalize_newlines(prefix.decode(encoding, "ignore"))
        if not as_lines:
            input_format = detect_input_format(sample, source_name, finder)
        newline = "" if input_format == "csv" else None  # A line ending inside a cell is part of its text.
        with io.TextIOWrapper(
            io.BufferedReader(_PrefixedStream(prefix, stream)), encoding, newline=newline
        ) as text_stream:
            if input_format is None:
                yield from (InputText("", line) for _, line in _read_lines(text_stream, MAX_CHARACTERS))
            elif input_format == "json" and _is_json_lines(sample):
                for line_number, line in _read_lines(text_stream, _MAX_JSON_LINE_LENGTH):
                    yield from _parse_json(line, line_number, finder)
            else:
                content = text_stream.read(MAX_BYTES + 1)
                check_size(source_name, len(content))
                yield from _parse_content(content, source_name, input_format, finder)
    except UnicodeDecodeError as error:
        hint = "For another encoding, use --input FILE." if is_stdin else "Save the entire file as UTF-8."
        raise InputError(f"{source_name} has bytes that are not valid {error.encoding}. {hint}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {source_name}: {getattr(error, 'strerror', None) or error}") from error
    except InputError as error:
        message = str(error) if str(error).startswith(source_name) else f"{source_name}: {error}"
        hint = ". If it is plain text, add --lines." if input_format else ""
        raise InputError(message.rstrip(".") + hint if hint else message) from None


def detect_input_format(sample: str, source_name: str, finder: FieldFinder) -> str | None:
    """Return the key in `FORMATS` for the start of a file, or None to read each line as a text."""
    corpus_format = formats.detect_format(sample)
    if corpus_format in ("json", "csv") or (not finder.columns and has_interleaved_labels(sample, corpus_format)):
        return corpus_format
    suffix_format = FORMATS_BY_SUFFIX.get(get_format_suffix(source_name))
    if suffix_format == "json" and sample.lstrip().startswith(("[", "{", '"')):
        return "json"
    return "csv" if suffix_format == "csv" or finder.columns or input_tables.has_header(sample) else None


def get_format_suffix(file_name: str) -> str:
    """Return the lowercase suffix of `file_name`, ignoring `.gz`."""
    return PurePath(file_name.lower().removesuffix(".gz")).suffix


def _parse_content(content: str, source_name: str, input_format: str, finder: FieldFinder) -> Iterator[InputText]:
    if input_format == "json":
        return _parse_json(content, 1, finder)
    if input_format != "csv" or has_interleaved_labels(content, input_format):
        return parse_labelled_text(content, source_name, input_format, finder.columns)
    if input_tables.has_partial_rows(content, finder.columns):
        with suppress(InputError):  # A heading such as `start` does not prove that the rows are entities.
            return parse_labelled_text(content, source_name, input_format, finder.columns)
    return input_tables.read_table(content, finder.columns)


def _parse_json(content: str, first_line: int, finder: FieldFinder) -> Iterator[InputText]:
    for line, record in json_stream.iterate_values(content, first_line, finder):
        yield convert_record(record, line, finder)


def _detect_encoding(prefix: bytes, source_name: str) -> str:
    if len(prefix) == _DETECTION_BYTES:
        # The prefix may end inside a character, so truncate it to complete lines.
        end = prefix.rfind(b"\n") + 1
        if end % 2 and b"\0" in prefix:
            end += 1  # Include the second byte of a UTF-16 LE line feed.
        prefix = prefix[:end]
    return decode_bytes(prefix, source_name).encoding.replace("utf_8", "utf_8_sig")


def _is_json_lines(sample: str) -> bool:
    first_line = sample.lstrip().partition("\n")[0].rstrip()
    return first_line.startswith("{") and first_line.endswith("}")


def _read_lines(text_stream: TextIO, max_length: int) -> Iterator[tuple[int, str]]:
    """Yield (one-based line number, line). A line over `max_length` raises LineError without being read in full."""
    for line_number, raw_line in enumerate(iter(lambda: text_stream.readline(max_length + 2), ""), 1):
        line = raw_line.removesuffix("\n")
        if len(line) > max_length:
            raise LineError(line_number, f"the line is longer than the limit of {max_length:,} characters")
        yield line_number, line


class _PrefixedStream(io.RawIOBase):
    """Reads `prefix` and then `stream`. It replaces seeking back to the start, which a pipe does not support."""

    def __init__(self, prefix: bytes, stream: Any) -> None:
        self._prefix = io.BytesIO(prefix)
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._prefix.readinto(buffer) or self._stream.readinto(buffer)
