"""The Overview page: the sortable matrix of systems by corpora, with the overall rank."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ...bench.reporting.leaderboard import Leaderboard
from ...bench.reporting.paper import build_paper_sections
from ...bench.reporting.standings import compute_standings
from ...bench.tables.cells import TIE_MARKER, Cell, Table, build_number_cell
from ...bench.tables.paper import build_paper_table
from ...bench.tables.standings import build_standings_table
from ..renderer import Renderer
from ..table_markup import HEADING_ROW
from .controls import build_table_downloads, format_corpus_name, get_corpus_source

# The other columns are scores, which sort from the highest down first.
_ASCENDING_HEADINGS = ("system", "rank", "mean rank")


def render_page(renderer: Renderer) -> None:
    translate = renderer.translate
    boards = [renderer.cache.get_board_with_intervals(label) for label in sorted(renderer.cache.get_boards())]
    standings = renderer.cache.get_or_compute("standings", partial(compute_standings, boards))
    # The URL names a column by its English heading, which is the same in both languages.
    table, heading_urls = _sort_table(
        renderer, build_standings_table(standings, translate), build_standings_table(standings).headings
    )
    cell_urls = {
        (row_index, column_index): renderer.build_page_url("leaderboard", **cell.selection)
        for row_index, row in enumerate(table.rows)
        for column_index, cell in enumerate(row)
        if cell.selection
    }
    hint = translate("Select a heading to sort, or a score to open its leaderboard. {mark} ties with the best.")
    notes = [hint.format(mark=TIE_MARKER), *table.notes]
    renderer.render_table(replace(table, notes=notes), heading_urls | cell_urls)
    if renderer.is_live:
        renderer.render_text(translate("For a paper, with precision, recall and standard deviations:"), "note")
    renderer.render_downloads(
        build_table_downloads("paper", lambda: build_paper_table(build_paper_sections(boards), translate), translate)
    )
    _render_corpora(renderer, boards)


def _sort_table(
    renderer: Renderer, table: Table, column_names: Sequence[str]
) -> tuple[Table, dict[tuple[int, int], str]]:
    """Return `table` in the order that the URL selects, with an arrow on that column, and each heading's URL."""
    orders = {
        f"{name}:{'desc' if is_descending else 'asc'}": (column_index, is_descending)
        for column_index, name in enumerate(column_names)
        for is_descending in ((False, True) if name in _ASCENDING_HEADINGS else (True, False))
    }
    selected_order = renderer.select_hidden_option("sort", ["", *orders])
    urls = {}
    for order, (column_index, _) in orders.items():
        if order != selected_order and (HEADING_ROW, column_index) not in urls:
            urls[HEADING_ROW, column_index] = renderer.build_current_url(sort=order)
    if not selected_order:
        return table, urls
    column_index, is_descending = orders[selected_order]
    headings = list(table.headings)
    headings[column_index] += " ↓" if is_descending else " ↑"
    return replace(table, headings=headings, rows=_sort_rows(table.rows, column_index, is_descending)), urls


def _sort_rows(rows: Sequence[Sequence[Cell]], column_index: int, is_descending: bool) -> list[Sequence[Cell]]:
    """Sort `rows` by a column's number or text. Rows without a value come last in either direction."""

    def get_key(row: Sequence[Cell]) -> float | str | None:
        cell = row[column_index]
        return cell.csv_values[""] if cell.csv_values else cell.text.casefold()

    sorted_rows = sorted((row for row in rows if get_key(row) is not None), key=get_key, reverse=is_descending)  # pyright: ignore[reportArgumentType, reportCallIssue]
    return [*sorted_rows, *(row for row in rows if get_key(row) is None)]


def _render_corpora(renderer: Renderer, boards: Sequence[Leaderboard]) -> None:
    translate = renderer.translate
    rows = []
    for board in boards:
        counts = (len(board.entries), board.test_sentences, len(board.types))
        source = get_corpus_source(board)
        description = translate(source.description) if source else ""
        rows.append([Cell(format_corpus_name(board, translate)), *map(build_number_cell, counts), Cell(description)])
    headings = [translate(heading) for heading in ("corpus", "systems", "test sentences", "types", "kind of text")]
    urls = {
        (index, 0): renderer.build_page_url("leaderboard", corpus=board.label) for index, board in enumerate(boards)
    }
    renderer.render_table(Table(translate("Corpora"), headings, rows), urls)
