"""The Errors page: a run's error kinds, buckets and most frequent mentions, and the sentences behind them."""

from itertools import batched

from ...bench.reporting.error_breakdown import Breakdown
from ...bench.reporting.error_cases import CaseMatch, count_selected
from ...bench.store.records import Record
from ...bench.tables import error_tables
from ...bench.tables.error_csv import format_errors_csv
from ...corpora.corpus import Corpus
from .. import error_cache, error_figures
from ..renderer import Renderer
from ..sentence_markup import Layer, format_sentence
from . import sentences
from .controls import select_run


def render_page(renderer: Renderer) -> None:
    selection = select_run(renderer, requires_spans=True)
    if selection is None:
        return
    board, run = selection
    corpus, entity_type = error_cache.get_run_corpus(renderer.cache, board, run), ""
    if corpus:
        type_column, *_ = renderer.create_columns(3)
        with type_column:
            entity_type = sentences.select_entity_type(renderer, run.scores.per_type)
    breakdown = sentences.load_breakdown(renderer, run, corpus, entity_type)
    _render_breakdown(renderer, breakdown)
    title = error_tables.format_type_title("The sentences", breakdown, renderer.translate)
    renderer.render_heading(title, sentences.SENTENCES_ANCHOR)
    if sentences.require_corpus(renderer, board) and corpus and breakdown.is_complete:
        _render_error_sentences(renderer, run, corpus, breakdown)


def _render_breakdown(renderer: Renderer, breakdown: Breakdown) -> None:
    translate = renderer.translate
    table_column, figure_column = renderer.create_columns(2)
    with table_column:
        kinds_table = error_tables.build_error_kinds_table(breakdown, translate)
        sentences.render_linked_table(renderer, kinds_table, breakdown.entity_type)
    with figure_column:
        renderer.render_heading(error_tables.format_type_title("Errors by kind", breakdown, translate))
        renderer.render_figure(error_figures.plot_error_kinds(breakdown, translate), file_stem="error-kinds")
    tables = [error_tables.build_buckets_table(breakdown, name, translate) for name in breakdown.buckets]
    if renderer.is_live:  # Mentions are corpus text.
        tables += error_tables.build_mention_tables(breakdown, translate)
    for row in batched(tables, 2):
        for column, table in zip(renderer.create_columns(2), row, strict=False):
            with column:
                sentences.render_linked_table(renderer, table)


def _render_error_sentences(renderer: Renderer, run: Record, corpus: Corpus, breakdown: Breakdown) -> None:
    translate = renderer.translate
    case_filter = sentences.select_case_filter(renderer, breakdown.entity_type, breakdown.confusion)
    matches = case_filter.apply(error_cache.get_error_cases(renderer.cache, run, corpus))

    def format_match(match: CaseMatch) -> str:
        case = match.case
        layers = [
            Layer(translate("gold"), case.gold, "gold"),
            Layer(translate("predicted"), case.predicted, "incorrect"),
        ]
        return format_sentence(
            case.id, case.text, layers, translate, match.entities, case_filter.find_search_hits(case.text)
        )

    renderer.render_text(error_tables.format_tally(count_selected(matches), translate))
    sentences.render_sentence_list(renderer, matches, format_match)
    renderer.render_download_button("errors.csv", lambda: format_errors_csv(matches, translate))
