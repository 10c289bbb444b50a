"""HTML for tables and links. All input text is escaped."""

from collections.abc import Mapping, Sequence
from html import escape

from ..bench.tables.cells import TIE_MARKER, Cell, Table
from ..corpora.characters import get_display_width

# Maps (row index, column index) to the URL that the cell links to. The headings are row `HEADING_ROW`.
CellUrls = Mapping[tuple[int, int], str]
HEADING_ROW = -1
# A text column wraps if a cell is wider than this many terminal columns.
_MAX_UNWRAPPED_WIDTH = 32


def format_link(html: str, url: str | None, *, is_current: bool = False) -> str:
    """Return an `a` element around `html`, which the caller has escaped. Without `url`, it is disabled."""
    attributes = f' href="{escape(url)}"' if url else ' aria-disabled="true"'
    return f"<a{attributes}{' aria-current=page' if is_current else ''}>{html}</a>"


def format_table(table: Table, cell_urls: CellUrls) -> str:
    """Return the HTML of `table` and its notes, without its title."""
    column_attributes = list(map(_format_column_attributes, table.columns, table.is_numeric))

    def format_row(row_index: int, tag: str, contents: Sequence[str]) -> str:
        cells = []
        for column_index, (attributes, content) in enumerate(zip(column_attributes, contents, strict=True)):
            url = cell_urls.get((row_index, column_index))
            html = format_link(content, url) if url else content
            cells.append(f"<{tag}{attributes}>{html if column_index else f'<div>{html}</div>'}</{tag}>")
        return f"<tr>{''.join(cells)}</tr>"

    header = format_row(HEADING_ROW, "th", [escape(heading) for heading in table.headings])
    body = "".join(format_row(index, "td", list(map(_format_cell, row))) for index, row in enumerate(table.rows))
    notes = f'<p class="note">{escape(" ".join(table.notes))}</p>' if table.notes else ""
    return f'<div class="scroll"><table><thead>{header}</thead><tbody>{body}</tbody></table></div>{notes}'


def _format_column_attributes(cells: Sequence[Cell], is_numeric: bool) -> str:
    if is_numeric:
        return ' class="number"'
    return ' class="long"' if any(get_display_width(cell.text) > _MAX_UNWRAPPED_WIDTH for cell in cells) else ""


def _format_cell(cell: Cell) -> str:
    text = escape(cell.text)
    if cell.is_best:
        return f"<b>{text}</b>"
    return f"{text}<sup>{TIE_MARKER}</sup>" if cell.is_tied else text
