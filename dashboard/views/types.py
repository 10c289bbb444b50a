"""The Entity types page: each system's F1 by type, and one run's confusion, precision-recall curves and thresholds."""

import shlex

from ...bench.reporting.error_breakdown import Breakdown
from ...bench.reporting.leaderboard import Leaderboard
from ...bench.store.records import Record
from ...bench.tables import error_tables, leaderboards
from ...bench.tables.thresholds import build_thresholds_table
from ...corpora.corpus import Corpus
from .. import error_cache, error_figures, figures
from ..renderer import Renderer
from . import sentences
from .controls import render_caveats, select_board, select_entry, select_seed

_TARGET_PRECISIONS = (0.8, 0.85, 0.9, 0.95, 0.98, 0.99)


def render_page(renderer: Renderer) -> None:
    corpus_column, system_column = renderer.create_columns(2)
    with corpus_column:
        board = select_board(renderer)
    if board is None:
        return
    with system_column:
        entry = select_entry(renderer, board.entries)
    render_caveats(renderer, board.entries)
    _render_f1_heatmap(renderer, board)
    renderer.render_table(leaderboards.build_entry_types_table(entry, renderer.translate))
    if board.match != "spans":
        return
    # The rest is about one run, so that its counts are those of the sentences that the Errors page lists.
    seed_column, *_ = renderer.create_columns(3)
    with seed_column:
        run = select_seed(renderer, entry)
    corpus = error_cache.get_run_corpus(renderer.cache, board, run)
    breakdown = sentences.load_breakdown(renderer, run, corpus)
    _render_confusion(renderer, breakdown)
    if corpus is None:
        renderer.render_heading(renderer.translate("Precision against recall"))
        renderer.render_text(renderer.translate("The curves and thresholds need the corpus's labels."), "note")
        sentences.require_corpus(renderer, board)
    elif breakdown.curves:
        _render_curves(renderer, breakdown)
        if run.dev_f1 is not None:
            _render_thresholds(renderer, run, corpus)


def _render_f1_heatmap(renderer: Renderer, board: Leaderboard) -> None:
    cell_urls = [
        [
            sentences.build_sentences_url(renderer, system=entry.label, seed="", type=entity_type)
            for entity_type in board.types
        ]
        for entry in board.entries[: figures.MAX_PLOTTED_SYSTEMS]
        if board.match == "spans"
    ]
    renderer.render_heading(renderer.translate("F1 by system and type"))
    renderer.render_figure(figures.plot_type_f1(board, renderer.translate), cell_urls, file_stem="types")
    if cell_urls and renderer.is_live:
        renderer.render_text(renderer.translate("A cell opens its sentences."), "note")


def _render_confusion(renderer: Renderer, breakdown: Breakdown) -> None:
    translate = renderer.translate
    *_, matrix = error_tables.build_confusion_matrix(breakdown)
    cell_urls = [
        [sentences.build_sentences_url(renderer, **selection) if selection else None for selection in selections]
        for selections in (map(error_tables.build_cell_selection, row) for row in matrix)
    ]
    count_column, percentage_column = renderer.create_columns(2)
    with count_column:
        renderer.render_heading(translate("Confusion, in counts"))
        renderer.render_figure(error_figures.plot_confusion(breakdown, translate), cell_urls, file_stem="confusion")
    with percentage_column:
        renderer.render_heading(translate("Confusion, in % of each row"))
        figure = error_figures.plot_confusion(breakdown, translate, as_percentages=True)
        renderer.render_figure(figure, cell_urls, file_stem="confusion-percent")
    renderer.render_text(error_tables.format_confusion_note(breakdown, translate), "note")
    sentences.render_linked_table(renderer, error_tables.build_top_confusions_table(breakdown, translate))


def _render_curves(renderer: Renderer, breakdown: Breakdown) -> None:
    translate = renderer.translate
    renderer.render_heading(translate("Precision against recall"))
    figure = error_figures.plot_precision_recall(breakdown.curves, translate)
    renderer.render_figure(figure, file_stem="precision-recall")
    note = "On test, as the minimum confidence rises from the dot at 0. A click in the legend hides or shows a type."
    renderer.render_text(translate(note), "note")


def _render_thresholds(renderer: Renderer, run: Record, corpus: Corpus) -> None:
    translate = renderer.translate
    target_column, *_ = renderer.create_columns(3)
    with target_column:
        options = {str(target): f"{translate('precision')} ≥ {target:.0%}" for target in _TARGET_PRECISIONS}
        target = renderer.select_option("target", "Thresholds for", {"": translate("the best F1")} | options)
    report = error_cache.get_thresholds(renderer.cache, run, corpus, float(target) if target else None)
    renderer.render_table(build_thresholds_table(report, translate))
    renderer.render_text(translate("“zhner predict” and “zhner serve” apply them to this run with:"), "note")
    renderer.render_text(f"--min-confidence {shlex.quote(report.min_confidence)}", "command")
