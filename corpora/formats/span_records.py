"""Merge the records that describe one text, and convert records with entities to sentences."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..errors import LineError
from .defects import TYPE_CASE_MISMATCH, DefectCollector
from .offsets import AnnotatedText, RawEntity, resolve_offsets
from .raw_sentence import RawSentence


@dataclass(slots=True)
class SpanRecord:
    """A record whose entities are parsed, but whose offsets are not yet resolved.

    If `is_partial`, it holds only one entity or one type of its text. If `is_annotation`, it is one annotator's
    version of the text with its `id`. `empty_keys` are the keys with an empty list, if no labels were found.
    """

    line: int
    text: str
    words: Sequence[str]
    entities: list[RawEntity]
    id: str
    document: str
    is_labelled: bool
    is_partial: bool
    is_annotation: bool
    empty_keys: Sequence[str]


def merge_records[Other](records: list[SpanRecord | Other], gold_texts: Mapping[str, str]) -> list[SpanRecord | Other]:
    """Return `records` with the partial records of a text, or the annotations of a task, merged into the first.

    `gold_texts` is the text of each gold ID if `records` are predictions, and otherwise empty.
    """
    span_records = [record for record in records if isinstance(record, SpanRecord)]
    has_partial_records = any(record.is_partial for record in span_records)
    if not (has_partial_records or any(record.is_annotation for record in span_records)):
        return records
    # IDs identify texts, and not rows, only if they repeat or are the gold's.
    ids = [record.id for record in span_records]
    has_gold_ids = all(gold_texts.get(record.id) == record.text for record in span_records)
    has_text_ids = has_gold_ids or (all(ids) and len(set(ids)) < len(ids))
    first_records: dict[tuple[str, str], SpanRecord] = {}
    merged_records = []
    for record in records:
        if isinstance(record, SpanRecord) and (has_partial_records or (record.is_annotation and record.id)):
            key = record.text, record.id if has_text_ids or not has_partial_records else ""
            if (first_record := first_records.setdefault(key, record)) is not record:
                if has_partial_records:
                    first_record.entities += record.entities
                else:
                    check_agreement([first_record.entities, record.entities], record.line)
                continue
        merged_records.append(record)
    return merged_records


def check_agreement(entity_lists: Sequence[Sequence[RawEntity]], line: int) -> None:
    """Raise `LineError` unless the annotations of one task, `entity_lists`, have the same offsets and types."""
    if len(entity_lists) > 1 and len({frozenset(entity[:3] for entity in entities) for entities in entity_lists}) > 1:
        raise LineError(line, "the task's annotations disagree. Mark one as ground truth, or delete the others.")


def build_sentences(
    records: Sequence[SpanRecord], defects: DefectCollector, offsets: Collection[str], is_table: bool, is_strict: bool
) -> Iterator[RawSentence]:
    """Yield the sentence of each of a file's `records`. `offsets` and `is_table` are as for `parse_records`.

    `is_strict` is as for `resolve_offsets`.
    """
    _unify_type_spellings(records, defects)
    _adopt_unlisted_mentions(records)
    texts = [
        AnnotatedText(record.line, record.text, [e for e in record.entities if e.start is not None], record.words)
        for record in records
    ]
    resolved_texts = resolve_offsets(texts, defects, offsets, {"crlf-as-1"} if is_table else (), is_strict)
    for record, (spans, invalid_entities) in zip(records, resolved_texts, strict=True):
        yield RawSentence(
            text=record.text,
            entities=spans,
            id=record.id,
            document=record.document,
            source=defects.source,
            line=record.line,
            mentions=tuple([(entity.mention or "", entity.type) for entity in record.entities if entity.start is None]),
            is_labelled=record.is_labelled,
            invalid_entities=invalid_entities,
        )


def _adopt_unlisted_mentions(records: Sequence[SpanRecord]) -> None:
    """Use unlisted mentions only if most entities have one: a field such as a normalized name may match by chance."""
    has_mention = [bool(entity.unlisted_mention) for record in records for entity in record.entities]
    if 2 * sum(has_mention) > len(has_mention):
        for record in records:
            record.entities = [e._replace(mention=e.mention or e.unlisted_mention) for e in record.entities]


def _unify_type_spellings(records: Sequence[SpanRecord], defects: DefectCollector) -> None:
    """Give the types that differ only in letter case their first spelling."""
    spellings: dict[str, str] = {}
    for record in records:
        for index, entity in enumerate(record.entities):
            if (spelling := spellings.setdefault(entity.type.lower(), entity.type)) != entity.type:
                record.entities[index] = entity._replace(type=spelling)
                defects.record_defect(TYPE_CASE_MISMATCH, record.line)
