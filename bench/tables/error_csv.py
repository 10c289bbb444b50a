"""Errors and likely label errors as CSV: a row for each entity, with only its context from a long sentence."""

from collections.abc import Iterator, Sequence

from ..reporting.error_cases import CaseMatch, format_cell
from ..reporting.label_errors import LabelErrorCandidate
from .cells import Translator
from .excerpts import select_excerpts
from .formats import BOM, format_csv_lines

# `start` and `end` are offsets in the sentence, and so is `text_start`, at which `text` begins.
_HEADINGS = (
    *("sentence_id", "text", "side", "mention", "type", "start", "end", "kind"),
    *("confusion", "confidence", "text_start"),
)


def format_errors_csv(matches: Sequence[CaseMatch], translate: Translator = str) -> str:
    rows = [row for match in matches for row in _generate_rows(match)]
    return BOM + format_csv_lines([list(map(translate, _HEADINGS)), *rows])


def format_label_errors_csv(candidates: Sequence[LabelErrorCandidate], translate: Translator = str) -> str:
    rows = [
        (*row, candidate.split)
        for candidate in candidates
        for row in _generate_rows(CaseMatch.from_case(candidate.case))
    ]
    return BOM + format_csv_lines([list(map(translate, (*_HEADINGS, "corpus_split"))), *rows])


def _generate_rows(match: CaseMatch) -> Iterator[tuple[object, ...]]:
    case = match.case
    for side, entities in (("gold", match.gold), ("predicted", match.predicted)):
        for entity in entities:
            ((start, end),) = select_excerpts(len(case.text), [(entity.start, entity.end)])
            yield (
                *(case.id, case.text[start:end], side, entity.text, entity.type, entity.start, entity.end, entity.kind),
                *(format_cell(entity.cell), entity.confidence, start),
            )
