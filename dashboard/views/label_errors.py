"""The Likely label errors page: the sentences in which confident models agree on an entity that the gold lacks."""

import shlex
from collections.abc import Sequence

from ...bench.reporting.error_cases import CaseFilter, CaseMatch
from ...bench.reporting.label_errors import LabelErrorCandidate, format_suggestions
from ...bench.reporting.reproduction import build_corpus_flags
from ...bench.store.records import CorpusMetadata
from ...bench.tables.error_csv import format_label_errors_csv
from ...corpora.splits import SPLITS
from .. import error_cache
from ..renderer import Renderer
from ..sentence_markup import SUGGESTION_COLOR_KEY, Layer, format_sentence
from . import sentences
from .controls import render_caveats, select_board


def render_page(renderer: Renderer) -> None:
    translate = renderer.translate
    corpus_column, *_ = renderer.create_columns(2)
    with corpus_column:
        board = select_board(renderer, requires_spans=True)
    if board is None:
        return
    render_caveats(renderer, board.entries)
    renderer.render_heading(translate("Likely label errors"), sentences.SENTENCES_ANCHOR)
    note = (
        "Entities that the gold lacks, and that the best runs predict with a mean confidence of at least 0.9. "
        "It takes two runs, or one with --folds, which also covers the training data. Check each before you accept it."
    )
    renderer.render_text(translate(note), "note")
    corpus = sentences.require_corpus(renderer, board)
    if corpus is None:
        return
    split_column, type_column, search_column = renderer.create_columns(3)
    with split_column:
        split = renderer.select_option(
            "split", "Split", {"": translate("all")} | {name: translate(name) for name in SPLITS}
        )
    with type_column:
        entity_types = {name for run in board.runs for name in run.scores.per_type} | set(corpus.type_counts)
        entity_type = sentences.select_entity_type(renderer, sorted(entity_types))
    with search_column:
        case_filter = CaseFilter(
            entity_type=entity_type, search_text=renderer.read_text_input("search", "Text contains")
        )
    candidates = [
        candidate
        for candidate in error_cache.get_label_errors(renderer.cache, board, corpus)
        if split in ("", candidate.split) and case_filter.select(CaseMatch.from_case(candidate.case))
    ]
    _render_candidates(renderer, candidates, case_filter)
    _render_convert_command(renderer, board.runs[0].corpus.model_copy(update={"origin": corpus.origin}))


def _render_candidates(renderer: Renderer, candidates: Sequence[LabelErrorCandidate], case_filter: CaseFilter) -> None:
    translate = renderer.translate

    def format_candidate(candidate: LabelErrorCandidate) -> str:
        case = candidate.case
        layers = [
            Layer(translate("gold"), [*candidate.kept, *case.gold], "gold"),
            Layer(translate("suggestion"), [*candidate.kept, *case.predicted], "suggested"),
        ]
        heading = f"{translate(candidate.split)} {case.id} · {translate('confidence')} {candidate.confidence:.3f}"
        return format_sentence(
            heading, case.text, layers, translate, case.predicted, case_filter.find_search_hits(case.text)
        )

    entity_count = sum(len(candidate.case.predicted) for candidate in candidates)
    summary = translate("Suggested entities: {entities:,}. Sentences: {sentences:,}.")
    renderer.render_text(summary.format(entities=entity_count, sentences=len(candidates)))
    sentences.render_sentence_list(renderer, candidates, format_candidate, SUGGESTION_COLOR_KEY)
    downloads = {
        "label-errors.csv": lambda: format_label_errors_csv(candidates, translate),
        "suggestions.jsonl": lambda: format_suggestions(candidates),
    }
    renderer.render_downloads(downloads)


def _render_convert_command(renderer: Renderer, metadata: CorpusMetadata) -> None:
    _, location, *label_flags = build_corpus_flags(metadata, has_paths=True)
    flags = ["--to", "label-studio", "--suggestions", "suggestions.jsonl", "--only-suggested", "--output", "tasks.json"]
    renderer.render_text(renderer.translate("To review them in Label Studio, or with --to doccano in doccano:"), "note")
    renderer.render_text(shlex.join(["zhner", "convert", location, *label_flags, *flags]), "command")
