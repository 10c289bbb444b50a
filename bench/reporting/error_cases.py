"""The sentences behind the error counts: each entity with its error kind and confusion cell, and filters over them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from pydantic import BaseModel

from ...corpora.characters import fold_text
from ...corpora.spans import Entity, Sentence, Span
from ..metrics.error_classification import TypePair, classify_errors, find_paired_types, pair_types_by_offsets
from ..metrics.scoring import get_unmatchable_types
from ..store.predictions import read_predictions, restore_predictions
from ..store.records import Record

# The labels of a row (gold) and of a column (predicted) of the confusion matrix. Each is a type or a margin.
ConfusionLabels = tuple[str, str]
# The margins, in display order, hold the entities that have no counterpart at the same offsets. "unpaired" stands
# for all of them where the gold is unavailable.
MARGINS = {
    "boundary": "(boundary)",
    "missed": "(missed)",
    "spurious": "(spurious)",
    "unpaired": "(unpaired)",
}


class ClassifiedEntity(BaseModel):
    """An entity with its mention `text`, error `kind` and `cell` in the confusion matrix.

    An external system's entity that has no valid offsets is empty, at offset 0.
    """

    start: int
    end: int
    type: str
    text: str
    kind: str
    cell: ConfusionLabels
    confidence: float | None = None


class ErrorCase(BaseModel):
    """A sentence with its classified entities. `cells` pairs their types by offsets, as `analysis.json` does."""

    id: str
    text: str
    gold: list[ClassifiedEntity]
    predicted: list[ClassifiedEntity]
    cells: list[TypePair]


class Tally(BaseModel):
    """The number of gold and predicted entities, and of the sentences that hold them, or None if that is unknown."""

    gold: int = 0
    predicted: int = 0
    sentences: int | None = 0


@dataclass(frozen=True, slots=True)
class CaseMatch:
    """A sentence, and those of its entities that a filter selected."""

    case: ErrorCase
    gold: Sequence[ClassifiedEntity]
    predicted: Sequence[ClassifiedEntity]

    @classmethod
    def from_case(cls, case: ErrorCase) -> Self:
        return cls(case, case.gold, case.predicted)

    @property
    def entities(self) -> list[ClassifiedEntity]:
        return [*self.gold, *self.predicted]


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseFilter:
    """Selects the entities that meet every condition, in the sentences that contain `search_text`.

    An empty condition matches anything, except that an entity must be an error unless `error_kind` or `cell` is set.
    `cell` is a result of `format_cell`. `search_text` ignores width and case, and `mention` surrounding whitespace.
    """

    entity_type: str = ""
    error_kind: str = ""
    cell: str = ""
    mention: str = ""
    search_text: str = ""

    def select(self, candidate: CaseMatch) -> CaseMatch | None:
        """Return `candidate` with only its selected entities, or None if it has none."""
        gold, predicted = (list(filter(self._matches_entity, side)) for side in (candidate.gold, candidate.predicted))
        if not (gold or predicted) or (self.search_text and not self.find_search_hits(candidate.case.text)):
            return None
        return CaseMatch(candidate.case, gold, predicted)

    def apply(self, cases: Iterable[ErrorCase]) -> list[CaseMatch]:
        return [match for case in cases if (match := self.select(CaseMatch.from_case(case)))]

    def find_search_hits(self, text: str) -> list[tuple[int, int]]:
        """Return the (start, end) offsets of the disjoint occurrences of `search_text` in `text`."""
        hits, query, folded_text, end = [], fold_text(self.search_text), fold_text(text), 0
        while query and (start := folded_text.find(query, end)) >= 0:
            end = start + len(query)
            hits.append((start, end))
        return hits

    def _matches_entity(self, entity: ClassifiedEntity) -> bool:
        return (
            (entity.kind == self.error_kind if self.error_kind else bool(self.cell) or entity.kind != "correct")
            and self.entity_type in ("", entity.type)
            and (not self.cell or self.cell == format_cell(entity.cell))
            and (not self.mention or self.mention == entity.text.strip())
        )


def format_cell(labels: ConfusionLabels) -> str:
    """Return the name of a confusion cell in a URL or an option, such as `address>(missed)`."""
    return ">".join(labels)


def count_selected(matches: Sequence[CaseMatch]) -> Tally:
    return Tally(
        gold=sum(len(match.gold) for match in matches),
        predicted=sum(len(match.predicted) for match in matches),
        sentences=len(matches),
    )


def read_error_cases(run: Record, test_sentences: Sequence[Sentence]) -> list[ErrorCase]:
    """Return a case for every test sentence, including those without errors."""
    predictions = restore_predictions(read_predictions(run.directory, "test"), test_sentences)
    return [
        build_error_case(sentence, prediction.entities, get_unmatchable_types(prediction))
        for sentence, prediction in zip(test_sentences, predictions, strict=True)
    ]


def build_error_case(sentence: Sentence, predicted: Sequence[Span], unmatchable_types: Sequence[str] = ()) -> ErrorCase:
    gold_kinds, predicted_kinds = classify_errors(sentence.entities, predicted)
    paired_types = find_paired_types(sentence.entities, predicted)
    unmatchable_entities = [
        ClassifiedEntity(start=0, end=0, type=name, text="", kind="spurious", cell=(MARGINS["spurious"], name))
        for name in unmatchable_types
    ]
    return ErrorCase(
        id=sentence.id,
        text=sentence.text,
        gold=_classify_spans(sentence.text, sentence.entities, gold_kinds, paired_types, is_gold=True),
        predicted=_classify_spans(sentence.text, predicted, predicted_kinds, paired_types, is_gold=False)
        + unmatchable_entities,
        cells=pair_types_by_offsets(sentence.entities, predicted),
    )


def find_differences(
    first_cases: Sequence[ErrorCase], second_cases: Sequence[ErrorCase]
) -> list[tuple[CaseMatch, CaseMatch]]:
    """Return both runs' cases for each sentence in which they predict different entities.

    Each has the entities that the other run lacks, or puts in another error kind or confusion cell.
    """
    return [
        (_subtract_case(first, second), _subtract_case(second, first))
        for first, second in zip(first_cases, second_cases, strict=True)
        if sorted(map(_get_outcome, first.predicted)) != sorted(map(_get_outcome, second.predicted))
    ]


def _subtract_case(case: ErrorCase, other: ErrorCase) -> CaseMatch:
    def subtract(entities: Sequence[ClassifiedEntity], others: Sequence[ClassifiedEntity]) -> list[ClassifiedEntity]:
        other_outcomes = set(map(_get_outcome, others))
        return [entity for entity in entities if _get_outcome(entity) not in other_outcomes]

    return CaseMatch(case, subtract(case.gold, other.gold), subtract(case.predicted, other.predicted))


def _get_outcome(entity: ClassifiedEntity) -> tuple[int, int, str, ConfusionLabels]:
    return entity.start, entity.end, entity.kind, entity.cell


def _classify_spans(
    text: str,
    spans: Sequence[Span],
    kinds: Sequence[str],
    paired_types: Mapping[tuple[int, int, str], str],
    *,
    is_gold: bool,
) -> list[ClassifiedEntity]:
    entities = []
    for span, kind in zip(spans, kinds, strict=True):
        other_label = paired_types.get(span.key) or MARGINS.get(kind, MARGINS["boundary"])
        entity = ClassifiedEntity(
            start=span.start,
            end=span.end,
            type=span.type,
            text=text[span.start : span.end],
            kind=kind,
            cell=(span.type, other_label) if is_gold else (other_label, span.type),
            confidence=span.confidence if isinstance(span, Entity) else None,
        )
        entities.append(entity)
    return entities
