"""Read a table that has one text to predict in each row."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from ...corpora.errors import InputError
from ...corpora.formats.dialects import FieldFinder, has_role
from ...corpora.formats.table_layout import TableLayout, detect_layout, iterate_rows, split_lines
from .input_records import InputText, convert_record

_DELIMITERS = "\t,;"
_HEADING = re.compile(r"(?!\d)[\w #.()（）/-]{0,24}")
_TOKEN_HEADING = re.compile("char(acter)?|token|word|字符?|汉字|单?词语?", re.IGNORECASE)
_SAMPLE_ROWS = 10
_SAMPLE_CHARACTERS = 2**16


def has_header(sample: str) -> bool:
    """Return whether `sample` starts with a row of headings, followed by rows that have as many cells."""
    for delimiter in _DELIMITERS:
        header, *rows = _sample_rows(sample, delimiter) or [[]]
        if len(header) > 1 and rows and all(len(row) == len(header) for row in rows):
            # Short clauses also look like headings, so one must be a known heading, or stand above numbers.
            has_known_column = any(
                has_role(heading, "id") or has_role(heading, "text") or all(map(str.isdecimal, cells))
                for heading, *cells in zip(header, *rows, strict=True)
            )
            if has_known_column and all(map(_HEADING.fullmatch, header)):
                return True
    return False


def has_partial_rows(content: str, columns: Mapping[str, str]) -> bool:
    """Return whether the headings suggest a row for each entity or each token, and not for each text."""
    layout = detect_layout(split_lines(content[:_SAMPLE_CHARACTERS]), columns)
    if not (layout and "label" in layout.columns):
        return False
    return bool(layout.columns.keys() & {"start", "mention"}) or any(map(_TOKEN_HEADING.fullmatch, layout.headings))


def read_table(content: str, columns: Mapping[str, str]) -> Iterator[InputText]:
    """Yield the text of each row of `content`. `columns` is the `--columns` option.

    Raise `InputError` unless exactly one column can hold the text.
    """
    lines = split_lines(content)
    layout = _detect_layout(content, lines, columns)
    # A column with an empty or repeated heading is named by its number.
    keys = [
        heading if heading and layout.headings.index(heading) == index else f"column_{index + 1}"
        for index, heading in enumerate(layout.headings)
    ]
    text_keys = [keys[index] for index in layout.columns["text"]]
    # A list of tokens takes precedence over the same text as a string, as it does in a corpus.
    text_keys = [key for key in text_keys if key.lower() == "tokens"] or text_keys
    if len(text_keys) > 1 and "text" not in columns:
        raise _build_text_column_error(text_keys)
    id_indices = layout.columns.get("sentence_id") or layout.columns.get("id")
    finder = FieldFinder({"text": text_keys[0], "id": keys[id_indices[0]] if id_indices else "id"})
    for line, row in iterate_rows(lines, layout):
        # Concatenated tables repeat their header, and a Markdown code fence may close the table.
        if "".join(row).strip() not in ("", "```") and row != layout.headings:
            cells = zip(keys, layout.headings, row, strict=False)
            yield convert_record({key: cell for key, heading, cell in cells if heading or cell}, line, finder)


def _detect_layout(content: str, lines: Sequence[str], columns: Mapping[str, str]) -> TableLayout:
    layout = detect_layout(lines, columns)
    if layout and layout.header_line and "text" in layout.columns:
        return layout
    rows = [row for delimiter in _DELIMITERS for row in _sample_rows(content, delimiter)]
    if "text" not in columns:
        # A corpus has two known headings at least, but here that of the text is enough.
        for row in rows:
            headings = [cell for cell in row if has_role(cell, "text")]
            if len(headings) > 1:
                raise _build_text_column_error(headings)
            if headings and (layout := detect_layout(lines, {**columns, "text": headings[0]})):
                return layout
    widest_row = max(rows, key=len, default=[])
    if len(widest_row) > 1 or columns:
        raise _build_text_column_error(widest_row)
    return TableLayout(",", header_line=0, headings=["text"], columns={"text": [0]})


def _build_text_column_error(headings: Sequence[str]) -> InputError:
    names = ", ".join(headings)[:200]
    return InputError(f"cannot tell which column holds the text. Pass --columns text=HEADING, with one of: {names}")


def _sample_rows(content: str, delimiter: str) -> list[list[str]]:
    """Return the stripped cells of the first non-blank rows."""
    reader = csv.reader(split_lines(content[:_SAMPLE_CHARACTERS]), delimiter=delimiter)
    with suppress(csv.Error):
        return list(islice(filter(any, ([cell.strip() for cell in row] for row in reader)), _SAMPLE_ROWS))
    return []
