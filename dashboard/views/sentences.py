"""What the pages that show corpus text share: loading the corpus, the filters and the paginated list."""

from collections.abc import Callable, Iterable, Sequence
from math import ceil

from ...bench.metrics.scoring import ERROR_KINDS
from ...bench.reporting.error_breakdown import Breakdown, ConfusionCount, convert_stored_analysis
from ...bench.reporting.error_cases import CaseFilter, format_cell
from ...bench.reporting.leaderboard import Leaderboard
from ...bench.store.records import Record
from ...bench.tables.cells import Table
from ...bench.tables.error_tables import format_confusion, format_error_kind
from ...corpora.catalog import CORPORA
from ...corpora.corpus import Corpus
from .. import error_cache
from ..renderer import Renderer
from ..sentence_markup import ERROR_COLOR_KEY, ColorKey, format_color_key
from .controls import build_options, select_page_number

# The heading of a page's sentence list.
SENTENCES_ANCHOR = "sentences"
_SENTENCES_PER_PAGE = 20


def require_corpus(renderer: Renderer, board: Leaderboard) -> Corpus | None:
    """Return the corpus of `board`, or render instructions for getting its text and return None."""
    if not renderer.is_live:
        message = "This site holds no corpus text. “zhner dashboard” shows the sentences."
        renderer.render_text(renderer.translate(message), "note")
        return None
    if corpus := renderer.cache.get_corpus(board):
        return corpus
    origin = board.runs[0].corpus.origin
    if origin in CORPORA:
        message = "The sentences need the corpus's text. Fetch it with this, then reload the page:"
        command = f"zhner corpus {origin}"
    else:
        message = "The sentences need the corpus's text, which has moved or changed. Specify its path:"
        command = "zhner dashboard --corpus PATH"
    renderer.render_text(renderer.translate(message), "lead")
    renderer.render_text(command, "command")
    return None


def load_breakdown(renderer: Renderer, run: Record, corpus: Corpus | None, entity_type: str = "") -> Breakdown:
    """Return the breakdown of `run`, or its stored counts without `corpus` or, after a warning, its predictions."""
    with renderer.isolate_errors():
        if corpus:
            return error_cache.get_breakdown(renderer.cache, run, corpus, entity_type)
    return convert_stored_analysis(renderer.cache.get_analysis(run))


def select_entity_type(renderer: Renderer, entity_types: Iterable[str]) -> str:
    """Return the selected one of `entity_types`, or "" for all."""
    return renderer.select_option("type", "Type", {"": renderer.translate("all")} | build_options(entity_types))


def select_case_filter(renderer: Renderer, entity_type: str, cells: Iterable[ConfusionCount]) -> CaseFilter:
    """Render a row of filters, with a choice among the confusion `cells`, and return them with `entity_type`."""
    translate = renderer.translate
    kind_column, cell_column, mention_column, search_column = renderer.create_columns(4)
    with kind_column:
        kind_options = {kind: format_error_kind(kind, translate) for kind in ERROR_KINDS}
        error_kind = renderer.select_option("error", "Kind", {"": translate("any error")} | kind_options)
    with cell_column:
        cell_options = {format_cell((cell.gold, cell.predicted)): format_confusion(cell, translate) for cell in cells}
        cell = renderer.select_option("cell", "Confusion", {"": translate("all")} | cell_options)
    with mention_column:
        mention = renderer.read_text_input("mention", "Mention is")
    with search_column:
        search_text = renderer.read_text_input("search", "Text contains")
    return CaseFilter(
        entity_type=entity_type, error_kind=error_kind, cell=cell, mention=mention, search_text=search_text
    )


def build_sentences_url(renderer: Renderer, **selections: str) -> str:
    """Return the URL of the sentence list on the Errors page for the selected run, with only these filters."""
    seed = renderer.selections.get("seed", "")
    return renderer.build_page_url("errors", anchor=SENTENCES_ANCHOR, **{"seed": seed} | selections)


def render_linked_table(renderer: Renderer, table: Table, entity_type: str = "") -> None:
    """Render `table`. A cell with a `selection` links to its sentences, among those of `entity_type`."""
    cell_urls = {
        (row_index, column_index): build_sentences_url(renderer, **{"type": entity_type, **cell.selection})
        for row_index, row in enumerate(table.rows)
        for column_index, cell in enumerate(row)
        if cell.selection and renderer.is_live
    }
    renderer.render_table(table, cell_urls)


def render_sentence_list[Item](
    renderer: Renderer, items: Sequence[Item], format_html: Callable[[Item], str], color_key: ColorKey = ERROR_COLOR_KEY
) -> None:
    """Render `color_key`, one page of `items`, and the controls that turn the page."""
    if not items:
        return
    renderer.render_html(format_color_key(color_key, renderer.translate))
    # The list appears above the page selector but depends on its value, so its column is created first.
    (list_column,) = renderer.create_columns(1)
    page_number = select_page_number(renderer, ceil(len(items) / _SENTENCES_PER_PAGE), SENTENCES_ANCHOR)
    with list_column:
        start = (page_number - 1) * _SENTENCES_PER_PAGE
        renderer.render_html("".join(map(format_html, items[start : start + _SENTENCES_PER_PAGE])))
