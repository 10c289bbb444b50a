"""Detect the delimiter and the header of a table, and split it into rows."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from ..errors import LineError
from ..limits import MAX_BYTES
from .dialects import has_role
from .tagging import is_tag

# A row's first line number, and its cells.
NumberedRow = tuple[int, list[str]]
# A column's role is the first whose pattern matches its heading, unless the heading is a key of `start` or `end`.
_ROLE_PATTERNS = {
    role: re.compile(pattern, re.IGNORECASE)
    for role, pattern in {
        "sentence_id": r"sent(ence)?[ _-]?(#|id|no\.?|num(ber)?|idx|index)|句子?(编号|序号|号|id)",
        "id": "id|编号",
        "mention": "mention|entity([ _-]?(text|name))?|实体(名称?)?",
        "text": r"(char(acter)?|token|word|sentence|text)s?(_a)?|originalText|content|context"
        "|字符?|汉字|单?词语?|句子|文本|(文本)?内容|正文|原文",
        "label": r"(\w+[ _-])?(tag|label|type|ner|bio|bioes|bmes|iob2?|entities)s?([ _-]\w+)?"
        r"|\w*(标签|标注|类型|类别)\w*",
    }.items()
}
_DETECTION_LINES = 200
# Title rows may precede the header.
_HEADER_SEARCH_ROWS = 10
_MAX_HEADER_LENGTH = 2000
# On Windows, Python's `csv` ends a row with CR CR LF unless the file was opened with `newline=""`.
_LINE_END = r"(?:\r{0,2}\n|\r|\Z)"
_LINE = re.compile(rf"(?!\Z)[^\r\n]*+{_LINE_END}")
_QUOTED_CELL = re.compile(r'"(?:[^"\t]|"")*+"')
# Scripts write quotation marks unescaped, so one starts a multi-line cell only if it is closed before the next tab.
_TSV_CELL = rf"(?:{_QUOTED_CELL.pattern}(?![^\t\r\n])|[^\t\r\n]*+)"
_TSV_ROW = re.compile(rf"(?!\Z)({_TSV_CELL}(?:\t{_TSV_CELL})*+){_LINE_END}")


@dataclass(frozen=True, slots=True)
class TableLayout:
    """`header_line` is 1-based, and 0 if there is no header. `columns` maps each role to its column indices.

    `has_padding` is whether a space follows each delimiter of the header, and so is not part of a cell.
    """

    delimiter: str
    header_line: int
    headings: list[str]
    columns: dict[str, list[int]]
    has_padding: bool = False


def split_lines(text: str) -> list[str]:
    """Return the lines of `text` with their line endings, which count as characters inside a quoted cell."""
    return _LINE.findall(text)


def detect_layout(lines: Sequence[str], named_headings: Mapping[str, str]) -> TableLayout | None:
    """Return the layout of the table in `lines`, or None. `named_headings` is the `--columns` option."""
    numbered_lines = enumerate(islice(lines, _DETECTION_LINES), 1)
    sample = [(line_number, line.rstrip("\r\n")) for line_number, line in numbered_lines if line.strip()]
    layouts = list(_iterate_header_layouts(sample, named_headings))
    if layout := next((layout for layout in layouts if "text" in layout.columns), None):
        return layout
    return (None if named_headings else _detect_token_tag_layout(sample)) or next(iter(layouts), None)


def iterate_rows(lines: Sequence[str], layout: TableLayout) -> Iterator[NumberedRow]:
    """Yield the rows after the header, padded to one cell per heading. `lines` are from `split_lines`."""
    split_rows, column_count = _split_tsv_rows if layout.delimiter == "\t" else _split_csv_rows, len(layout.headings)
    for line, row in split_rows(lines[layout.header_line :], layout):
        if "".join(row[column_count:]).strip():
            cause = f"there are {len(row)} cells under {column_count} headings."
            raise LineError(line, f"{cause} Quote any cell that contains the delimiter.")
        yield line, row + [""] * (column_count - len(row))


def _iterate_header_layouts(
    sample: Sequence[tuple[int, str]], named_headings: Mapping[str, str]
) -> Iterator[TableLayout]:
    for line_number, line in sample[:_HEADER_SEARCH_ROWS]:
        for delimiter in "\t,;":
            headings = [cell.strip().strip(' "') for cell in line[:_MAX_HEADER_LENGTH].split(delimiter)]
            if any(map(is_tag, set(headings) - set(named_headings.values()))):
                continue
            columns = _assign_roles(headings, named_headings)
            if named_headings:
                is_header = set(named_headings.values()) <= set(headings)
            else:
                is_header = len(columns) > 1 and ("text" in columns or "label" in columns)
            if is_header:
                has_padding = line.count(f"{delimiter} ") == line.count(delimiter) > 0
                yield TableLayout(delimiter, line_number, headings, columns, has_padding)


def _assign_roles(headings: Sequence[str], named_headings: Mapping[str, str]) -> dict[str, list[int]]:
    # In a table, the type of an entity is its row's label.
    named_roles = {heading: "label" if role == "type" else role for role, heading in named_headings.items()}
    columns: dict[str, list[int]] = {}
    for column, heading in enumerate(headings):
        roles = [role for role in ("start", "end") if has_role(heading, role)]
        roles += [role for role, pattern in _ROLE_PATTERNS.items() if pattern.fullmatch(heading)]
        if heading in named_roles:
            columns.setdefault(named_roles[heading], []).append(column)
        elif roles and roles[0] not in named_roles.values():
            columns.setdefault(roles[0], []).append(column)
    return columns


def _detect_token_tag_layout(sample: Sequence[tuple[int, str]]) -> TableLayout | None:
    """Detect two columns, a token and its tag, with no header or with unknown headings."""
    for delimiter in ",;":
        rows = [line.rsplit(delimiter, 1) for _, line in sample if line.strip(delimiter)]
        has_tag = [len(row) == 2 and " " not in row[0].strip() and is_tag(row[1].strip(' "')) for row in rows]
        if 2 * sum(has_tag) > len(rows):
            first_line_number, first_line = sample[0]
            if first_line.count(delimiter) == 1:
                header_line = 0 if has_tag[0] else first_line_number
                return TableLayout(delimiter, header_line, ["token", "tag"], {"text": [0], "label": [1]})
    return None


def _split_tsv_rows(lines: Sequence[str], layout: TableLayout) -> Iterator[NumberedRow]:
    line = layout.header_line + 1
    for row in _TSV_ROW.findall("".join(lines)):
        cells = row.split("\t")
        yield line, [cell[1:-1].replace('""', '"') if _QUOTED_CELL.fullmatch(cell) else cell for cell in cells]
        line += 1 + row.count("\n")


def _split_csv_rows(lines: Sequence[str], layout: TableLayout) -> Iterator[NumberedRow]:
    csv.field_size_limit(MAX_BYTES)
    reader = csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=layout.has_padding, strict=True)
    line = layout.header_line + 1
    try:
        for row in reader:
            yield line, row
            line = layout.header_line + reader.line_num + 1
    except csv.Error as error:
        raise LineError(line, f'a cell has invalid quoting ({error}). Write a lone quotation mark as """".') from None
