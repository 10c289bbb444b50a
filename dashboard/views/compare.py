"""The Compare page: two systems' F1 difference with its confidence interval, and the sentences where they differ."""

from collections.abc import Sequence

from ...bench.reporting.error_cases import CaseFilter, CaseMatch, count_selected, find_differences
from ...bench.reporting.leaderboard import Entry, Leaderboard
from ...bench.reporting.significance import Comparison
from ...bench.store.records import Record
from ...bench.tables import reports
from ...bench.tables.error_tables import format_tally
from ...corpora.corpus import Corpus
from .. import error_cache, figures
from ..renderer import Renderer
from ..sentence_markup import Layer, format_sentence
from . import sentences
from .controls import build_options, select_board, select_entry

_SYSTEM_NAMES = ("A", "B")
# The same sentence as system A and system B predicted it, each with its selected entities.
_MatchPair = tuple[CaseMatch, ...]


def render_page(renderer: Renderer) -> None:
    corpus_column, column_a, column_b = renderer.create_columns(3)
    with corpus_column:
        board = select_board(renderer)
    if board is None:
        return
    if len(board.entries) < 2:
        renderer.render_text(renderer.translate("A comparison needs two systems on this corpus."), "lead")
        return
    with column_a:
        entry_a = select_entry(renderer, board.entries, "a", "System A", is_route=False)
    with column_b:
        entry_b = select_entry(renderer, [entry for entry in board.entries if entry is not entry_a], "b", "System B")
    with renderer.isolate_errors():
        _render_comparison(renderer, renderer.cache.get_comparison(board, entry_a, entry_b))
    if board.match == "spans":
        _render_differing_sentences(renderer, board, entry_a, entry_b)


def _render_comparison(renderer: Renderer, comparison: Comparison) -> None:
    translate = renderer.translate
    renderer.render_text(reports.format_verdict(comparison, translate), "lead")
    table_column, figure_column = renderer.create_columns(2)
    with table_column:
        renderer.render_table(reports.build_comparison_table(comparison, translate))
    with figure_column:
        renderer.render_heading(translate("The difference in F1, with its 95% interval"))
        rows = [
            figures.IntervalRow(
                label,
                difference.value,
                difference.low,
                difference.high,
                is_highlighted=difference.verdict != "not distinguishable",
            )
            for label, difference in [(translate("all"), comparison.difference), *comparison.per_type.items()]
        ]
        renderer.render_figure(figures.plot_intervals(rows, "A − B", show_zero_line=True), file_stem="difference")


def _render_differing_sentences(renderer: Renderer, board: Leaderboard, entry_a: Entry, entry_b: Entry) -> None:
    translate = renderer.translate
    renderer.render_heading(translate("Where their first seeds differ"), sentences.SENTENCES_ANCHOR)
    corpus = sentences.require_corpus(renderer, board)
    if corpus is None:
        return
    runs = entry_a.runs[0], entry_b.runs[0]
    case_filter, system_names = _select_filters(renderer, runs, corpus)
    pairs = _filter_differences(renderer, runs, corpus, case_filter, system_names)

    def format_pair(pair: _MatchPair) -> str:
        case = pair[0].case
        layers = [Layer(translate("gold"), case.gold, "gold")]
        layers += [
            Layer(name, match.case.predicted, "incorrect") for name, match in zip(_SYSTEM_NAMES, pair, strict=True)
        ]
        selected = [entity for match in pair for entity in match.entities]
        return format_sentence(case.id, case.text, layers, translate, selected, case_filter.find_search_hits(case.text))

    renderer.render_text(translate("{count:,} sentences").format(count=len(pairs)))
    for index, name in enumerate(_SYSTEM_NAMES):
        if name in system_names:
            tally = count_selected([pair[index] for pair in pairs if pair[index].entities])
            renderer.render_text(
                translate("Only in {system}. ").format(system=name) + format_tally(tally, translate), "note"
            )
    sentences.render_sentence_list(renderer, pairs, format_pair)
    renderer.render_download_button("differences.jsonl", lambda: _format_jsonl(pairs))


def _select_filters(renderer: Renderer, runs: Sequence[Record], corpus: Corpus) -> tuple[CaseFilter, Sequence[str]]:
    """Render the filters, and return them with the names of the systems whose entities they select."""
    type_column, system_column, *_ = renderer.create_columns(4)
    with type_column:
        entity_type = sentences.select_entity_type(
            renderer, sorted({name for run in runs for name in run.scores.per_type})
        )
    with system_column:
        options = {"": renderer.translate("A or B")} | build_options(_SYSTEM_NAMES)
        system_name = renderer.select_option("side", "Errors of", options)
    breakdowns = [error_cache.get_breakdown(renderer.cache, run, corpus, entity_type) for run in runs]
    cells = [cell for breakdown in breakdowns for cell in breakdown.confusion]
    return sentences.select_case_filter(renderer, entity_type, cells), [system_name] if system_name else _SYSTEM_NAMES


def _filter_differences(
    renderer: Renderer, runs: Sequence[Record], corpus: Corpus, case_filter: CaseFilter, system_names: Sequence[str]
) -> list[_MatchPair]:
    """Return the sentences in which `case_filter` selects a differing entity of one of `system_names`."""
    pairs = []
    for difference in find_differences(*(error_cache.get_error_cases(renderer.cache, run, corpus) for run in runs)):
        pair = tuple(
            (name in system_names and case_filter.select(match)) or CaseMatch(match.case, (), ())
            for name, match in zip(_SYSTEM_NAMES, difference, strict=True)
        )
        if any(match.entities for match in pair):
            pairs.append(pair)
    return pairs


def _format_jsonl(pairs: Sequence[_MatchPair]) -> str:
    return "".join(f'{{"a": {a.case.model_dump_json()}, "b": {b.case.model_dump_json()}}}\n' for a, b in pairs)
