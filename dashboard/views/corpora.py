"""The Corpora page: a corpus's description, audit, terms of use and warnings, as stored with its runs."""

from contextlib import suppress

from ...bench.reporting.leaderboard import Leaderboard
from ...bench.tables import reports
from ...corpora.errors import InputError
from ..renderer import Renderer
from .controls import get_corpus_source, render_caveats, select_board


def render_page(renderer: Renderer) -> None:
    translate = renderer.translate
    corpus_column, *_ = renderer.create_columns(3)
    with corpus_column:
        board = select_board(renderer, requires_spans=True)
    if board is None:
        return
    source = get_corpus_source(board)
    if source:
        renderer.render_text(translate(source.description), "lead")
    _render_warnings(renderer, board)
    with renderer.isolate_errors():
        _render_audit(renderer, board)
    if source:
        renderer.render_heading(translate("Terms and credit"))
        renderer.render_text(f"{translate(source.citation)} {translate(source.terms)}")
    hint = "“zhner corpus X” also lists the inconsistent strings, and “zhner corpus X Y” the overlap of two corpora."
    renderer.render_text(translate(hint), "note")


def _render_audit(renderer: Renderer, board: Leaderboard) -> None:
    """Every run stores the audit, so a run whose copy is damaged is skipped unless it is the last."""
    *first_runs, last_run = board.runs
    for run in first_runs:
        with suppress(InputError):
            audit = renderer.cache.get_analysis(run).audit
            break
    else:
        audit = renderer.cache.get_analysis(last_run).audit
    tables = reports.build_audit_tables(renderer.translate("Audit"), audit, renderer.translate)
    for column, table in zip(renderer.create_columns(len(tables)), tables, strict=True):
        with column:
            renderer.render_table(table)


def _render_warnings(renderer: Renderer, board: Leaderboard) -> None:
    translate = renderer.translate
    if board.caveat:
        renderer.render_text(f"{board.corpus}: {translate(board.caveat)}", "warning")
    if board.runs[0].corpus.origin in ("msra", "peoples-daily"):
        message = (
            "27,787 of the 27,818 sentences of peoples-daily occur in msra's training file. "
            "A model trained on msra has seen that test set."
        )
        renderer.render_text(translate(message), "warning")
    render_caveats(renderer, board.entries)
