"""Render tables as plain text, Markdown, LaTeX or CSV. Every format escapes user text, so it is never interpreted."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

from ...corpora.characters import escape_control_characters, get_display_width
from .cells import Cell, Table, Translator
from .latex import format_latex

# Excel reads a CSV file as UTF-8 only if it starts with a byte order mark.
BOM = "\ufeff"
# Markup characters, and the ":" and "www." that would start an autolink or an emoji.
_MARKDOWN_SPECIAL_PATTERN = re.compile(r"[\\`*_{}\[\]<>|&~#$!@]|:(?=\S)|(?<=www)\.")
_FORMULA_PREFIXES = tuple("=+-@＝＋－＠")
_COLUMN_SEPARATOR = "  "


def align_columns(rows: Sequence[Sequence[str]], is_right_aligned: Sequence[bool] | None = None) -> str:
    """Return `rows` as lines, padded by display width. By default all columns but the first are right-aligned."""
    rows = [[escape_control_characters(text) for text in row] for row in rows]
    widths = [max(map(get_display_width, column)) for column in zip(*rows, strict=True)]
    is_right_aligned = is_right_aligned or [index > 0 for index in range(len(widths))]
    return "\n".join(_COLUMN_SEPARATOR.join(map(_pad_text, row, widths, is_right_aligned)).rstrip() for row in rows)


def format_text(table: Table) -> str:
    """Return `table` as aligned plain text, where `*` marks the best cells."""
    has_markers = [any(cell.is_best or cell.is_tied for cell in column) for column in table.columns]
    heading_cells = [Cell(heading) for heading in table.own_headings]
    rows = [list(map(_format_text_cell, row, has_markers)) for row in [heading_cells, *table.rows]]
    is_right_aligned = table.is_numeric
    if shared_headings := [heading for heading, _ in table.heading_parts]:
        rows.insert(
            0, ["" if heading == previous else heading for previous, heading in pairwise(["", *shared_headings])]
        )
        is_right_aligned = [False] * len(shared_headings)
    notes = map(escape_control_characters, [*table.notes, *table.footnotes])
    return "\n".join([escape_control_characters(table.title), align_columns(rows, is_right_aligned), *notes])


def format_markdown(table: Table) -> str:
    """Return `table` as GitHub-flavored Markdown, where the best cells are bold."""

    def format_cell(cell: Cell) -> str:
        text = _escape_markdown(cell.text)
        return f"**{text}**" if cell.is_best else text + cell.tie_marker

    delimiter_row = ["--:" if is_numeric else "---" for is_numeric in table.is_numeric]
    rows = [map(_escape_markdown, table.headings), delimiter_row, *(map(format_cell, row) for row in table.rows)]
    body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    notes = _escape_markdown(" ".join([*table.notes, *table.footnotes]))
    return f"**{_escape_markdown(table.title)}**\n\n{body}\n\n{notes}".rstrip()


def format_csv(tables: Sequence[Table], translate: Translator = str) -> str:
    """Return all `tables` under one header, with one number per field. Markers and captions are the last columns."""
    data_rows = [_build_csv_data(table, row, translate) for table in tables for row in table.rows]
    annotation_rows = [_build_csv_annotations(table, row, translate) for table in tables for row in table.rows]
    headings = list(dict.fromkeys(heading for row in (*data_rows, *annotation_rows) for heading in row))
    rows = [data | annotations for data, annotations in zip(data_rows, annotation_rows, strict=True)]
    return BOM + format_csv_lines([headings, *([row.get(heading) for heading in headings] for row in rows)])


def format_csv_lines(rows: Sequence[Sequence[object]]) -> str:
    """Return `rows` as CSV, with an apostrophe before any text that a spreadsheet would evaluate as a formula."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(map(_escape_formula, row) for row in rows)
    return buffer.getvalue()


def _pad_text(text: str, width: int, is_right_aligned: bool) -> str:
    padding = " " * (width - get_display_width(text))
    return padding + text if is_right_aligned else text + padding


def _format_text_cell(cell: Cell, column_has_markers: bool) -> str:
    marker = "*" if cell.is_best else cell.tie_marker
    # A space in place of a marker keeps the digits aligned.
    return cell.text + (marker or " ") if column_has_markers else cell.text


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SPECIAL_PATTERN.sub(r"\\\g<0>", escape_control_characters(text))


def _escape_formula(value: object) -> object:
    if isinstance(value, str) and (value.startswith(("\t", "\r")) or value.lstrip().startswith(_FORMULA_PREFIXES)):
        return f"'{value}"
    return value


def _build_csv_data(table: Table, row: Sequence[Cell], translate: Translator) -> dict[str, object]:
    fields: dict[str, object] = {translate(heading): key for heading, key in table.csv_key_columns.items()}
    for heading, cell in zip(table.headings, row, strict=True):
        while heading in fields:  # An entity type may have the name of another column.
            heading += "'"
        values = cell.csv_values or {"": cell.text}
        fields |= {heading + (suffix and translate(suffix)): value for suffix, value in values.items()}
    return fields


def _build_csv_annotations(table: Table, row: Sequence[Cell], translate: Translator) -> dict[str, object]:
    cells = list(zip(table.headings, row, strict=True))
    return {
        translate("best in"): ", ".join(heading for heading, cell in cells if cell.is_best),
        translate("tied in"): ", ".join(heading for heading, cell in cells if cell.is_tied),
        translate("protocol"): " ".join([table.caption, *table.footnotes]),
    }


def _join_tables(format_table: Callable[[Table], str], tables: Sequence[Table]) -> str:
    return "\n\n".join(map(format_table, tables)) + "\n"


# Keyed by the value of --format.
FORMATS: dict[str, Callable[[Sequence[Table]], str]] = {
    "text": partial(_join_tables, format_text),
    "markdown": partial(_join_tables, format_markdown),
    "latex": partial(_join_tables, format_latex),
    "csv": format_csv,
}
