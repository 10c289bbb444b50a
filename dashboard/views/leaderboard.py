"""The Leaderboard page: systems ranked by F1, the significance of the best one's lead, and their costs."""

from functools import partial

from ...bench.reporting.leaderboard import THROUGHPUT_KEY, Leaderboard, select_speed_comparable_entries
from ...bench.tables import leaderboards
from ...bench.tables.cells import Translator
from ...bench.tables.scaling import build_scaling_table
from .. import figures, pareto_figure
from ..markup import Tile
from ..renderer import Renderer
from .controls import build_table_downloads, render_caveats, select_board
from .systems import has_description, render_description

_COST_HEADINGS = ("train ch/s", "predict ch/s", "peak MB", "params M")
_MAX_PLOTTED_INTERVALS = 25
_MAX_LISTED_TIES = 3


def render_page(renderer: Renderer) -> None:
    translate = renderer.translate
    corpus_column, search_column, kind_column, settings_column = renderer.create_columns(4)
    with corpus_column:
        selected_board = select_board(renderer)
    if selected_board is None:
        return
    with search_column:
        query = renderer.read_text_input("name", "Name contains").casefold()
    with kind_column:
        kind_options = {kind: translate(kind) for kind in ("trained", "ensemble", "external")}
        selected_kind = renderer.select_option("kind", "Kind", {"": translate("all")} | kind_options)
    with settings_column:
        settings_options = {"": translate("the best by dev F1"), "all": translate("all")}
        all_settings = renderer.select_option("settings", "Settings of a grid", settings_options) == "all"

    full_board = renderer.cache.get_board_with_intervals(selected_board.label, all_settings)
    entries = [
        entry for entry in full_board.entries if query in entry.label.casefold() and selected_kind in ("", entry.kind)
    ]
    if not entries:
        renderer.render_text(translate("No system fits these filters."), "warning")
        return
    board = full_board.model_copy(update={"entries": entries})

    render_caveats(renderer, full_board.entries)
    _render_summary(renderer, full_board)
    _render_table(renderer, board)
    _render_downloads(renderer, board)
    _render_descriptions(renderer, board)
    interval_column, pareto_column = renderer.create_columns(2)
    with interval_column:
        _render_intervals(renderer, board)
    with pareto_column:
        _render_pareto_front(renderer, board)
    if literature_table := leaderboards.build_literature_table(board, translate):
        renderer.render_table(literature_table)
    _render_scaling(renderer, board)


def _render_summary(renderer: Renderer, board: Leaderboard) -> None:
    translate = renderer.translate
    best = board.entries[0]
    caption = f"F1 {100 * best.f1.mean:.2f}"
    if best.interval:
        low, high = best.interval
        caption += f" · {translate('95% interval')} {100 * low:.2f}–{100 * high:.2f}"
    tiles = [Tile(translate("Highest F1"), leaderboards.format_entry_label(best, translate), caption)]
    if len(board.entries) > 1:
        tiles.append(_build_significance_tile(board, translate))
    if timed_entries := select_speed_comparable_entries(board):
        fastest = max(timed_entries, key=lambda entry: entry.cost[THROUGHPUT_KEY])
        throughput = fastest.cost[THROUGHPUT_KEY]
        caption = f"F1 {100 * fastest.f1.mean:.2f} · {throughput:,.0f} {translate('characters a second')}"
        tiles.append(
            Tile(translate("Quickest to predict"), leaderboards.format_entry_label(fastest, translate), caption)
        )
    renderer.render_tiles(tiles)


def _build_significance_tile(board: Leaderboard, translate: Translator) -> Tile:
    best, *others = board.entries
    if best.is_tied is None:
        return Tile(translate("Is its lead real?"), translate("Unknown"), translate(leaderboards.NO_VERDICT_NOTE))
    if tied_labels := [entry.label for entry in others if entry.is_tied]:
        names = ", ".join(tied_labels[:_MAX_LISTED_TIES])
        if len(tied_labels) > _MAX_LISTED_TIES:
            names += f" (+{len(tied_labels) - _MAX_LISTED_TIES})"
        verdict = translate("Not proven")
        caption = translate("Not distinguishable from {names}.").format(names=names)
    else:
        verdict = translate("Yes")
        caption = translate("Every other system is distinguishably worse.")
    if not best.has_enough_seeds:
        caption += " " + translate("For these checkpoints only.")
    return Tile(translate("Is its lead real?"), verdict, caption)


def _render_table(renderer: Renderer, board: Leaderboard) -> None:
    """Link each system to its Run page, which has only the best setting of a grid."""
    linked_labels = {entry.label for entry in renderer.cache.get_boards()[board.label].entries}
    urls = {
        (row_index, 0): renderer.build_page_url("run", system=entry.label)
        for row_index, entry in enumerate(board.entries)
        if entry.label in linked_labels
    }
    table = leaderboards.build_overall_table(board, renderer.translate, _COST_HEADINGS, is_brief=True)
    renderer.render_table(table, urls)


def _render_descriptions(renderer: Renderer, board: Leaderboard) -> None:
    if entries := [entry for entry in board.entries if has_description(entry.runs[0])]:
        renderer.render_heading(renderer.translate("Systems trained elsewhere"))
        for entry in entries:
            render_description(renderer, entry.label, entry.runs[0])


def _render_downloads(renderer: Renderer, board: Leaderboard) -> None:
    """The CSV file has every column, and the document formats only those that fit a page."""
    build_table = partial(leaderboards.build_overall_table, board, renderer.translate)
    brief_files = build_table_downloads("leaderboard", partial(build_table, is_brief=True), renderer.translate)
    full_files = build_table_downloads("leaderboard", partial(build_table, _COST_HEADINGS), renderer.translate)
    renderer.render_downloads({**brief_files, "leaderboard.csv": full_files["leaderboard.csv"]})


def _render_intervals(renderer: Renderer, board: Leaderboard) -> None:
    rows = []
    for entry in board.entries[:_MAX_PLOTTED_INTERVALS]:
        low, high = entry.interval or (entry.f1.mean, entry.f1.mean)
        label = leaderboards.format_entry_label(entry, renderer.translate)
        rows.append(figures.IntervalRow(label, entry.f1.mean, low, high, is_highlighted=bool(entry.is_tied)))
    renderer.render_heading(renderer.translate("F1 with its 95% interval"))
    renderer.render_figure(figures.plot_intervals(rows, "F1"), file_stem="intervals")
    note = "Blue is the best, or not distinguishable from it. Ties come from paired tests, not from overlap."
    renderer.render_text(renderer.translate(note), "note")


def _render_pareto_front(renderer: Renderer, board: Leaderboard) -> None:
    translate = renderer.translate
    if figure := pareto_figure.plot_pareto_front(board, translate):
        renderer.render_heading(translate("Accuracy against speed"))
        renderer.render_figure(figure, file_stem="pareto")
        renderer.render_text(pareto_figure.format_pareto_note(board, translate), "note")


def _render_scaling(renderer: Renderer, board: Leaderboard) -> None:
    displayed_series = figures.select_scaling_series(renderer.cache.records, board)
    if not displayed_series:
        return
    renderer.render_heading(renderer.translate("Scaling by device count"))
    renderer.render_figure(figures.plot_scaling(displayed_series, renderer.translate), file_stem="scaling")
    for series in displayed_series:
        renderer.render_table(build_scaling_table(series, renderer.translate))
