"""Decide the offset convention of a file from its mentions, and convert its entities to spans."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate, product
from typing import NamedTuple

from ..errors import LineError
from ..spans import Span
from .defects import REPEATED_SPAN, DefectCollector
from .parse_options import OFFSET_AXES
from .raw_sentence import InvalidEntity

# One value from each of `OFFSET_AXES`.
_Convention = tuple[str, ...]

# The values of `OFFSET_AXES` that a dialect may use when no mention shows otherwise.
NATIVE_OFFSETS = frozenset(axis[0] for axis in OFFSET_AXES)
# Annotation tools that run in a browser count UTF-16 code units, and doccano also counts CRLF as one character.
BROWSER_OFFSETS = NATIVE_OFFSETS | {"utf-16", "crlf-as-1"}
INCLUSIVE_OFFSETS = NATIVE_OFFSETS - {"half-open"} | {"inclusive"}
WORD_INDICES = INCLUSIVE_OFFSETS - {"code-points"} | {"words"}

_AMBIGUITIES = {
    "inclusive": "have half-open or inclusive ends",
    "utf-16": "count code points or UTF-16 code units",
    "words": "count words or characters",
    "crlf-as-1": "count CRLF as 2 characters or as 1",
}
# The characters that a convention does not count as 1, and what it counts them as.
_AFFECTED_CHARACTERS = {"utf-16": re.compile("[\U00010000-\U0010ffff]"), "crlf-as-1": re.compile("\r(?=\n)")}
_AFFECTED_WIDTHS = {"utf-16": 2, "crlf-as-1": 0}
# Label Studio collapses the spaces in a mention, and writes a line break as a backslash and `n`.
_WHITESPACE = re.compile(r"\s|\\[nrt]")


class RawEntity(NamedTuple):
    """An entity as a file states it. `conventions` are the values of `OFFSET_AXES` that its dialect may use.

    `unlisted_mention` is the value of an unknown key that equals the text at the offsets, with either kind of end.
    """

    start: int | None
    end: int | None
    type: str
    mention: str | None
    conventions: frozenset[str] = NATIVE_OFFSETS
    unlisted_mention: str | None = None


class AnnotatedText(NamedTuple):
    """A text with entities that all have offsets. `words` is set if the file gives the text as a list of words."""

    line: int
    text: str
    entities: Sequence[RawEntity]
    words: Sequence[str] = ()


class ResolvedEntities(NamedTuple):
    """The sorted, distinct spans of one text, and the distinct entities whose offsets are wrong."""

    spans: tuple[Span, ...] = ()
    invalid_entities: tuple[InvalidEntity, ...] = ()


class _Reading(NamedTuple):
    """The entities of each text under `convention`. `inexact_count` mentions match only if whitespace is ignored."""

    convention: _Convention
    spans: list[list[Span | InvalidEntity]]
    invalid_count: int
    inexact_count: int


def resolve_offsets(
    texts: Sequence[AnnotatedText],
    defects: DefectCollector,
    stated_values: Collection[str] = (),
    excluded_values: Collection[str] = (),
    is_strict: bool = True,
) -> list[ResolvedEntities]:
    """Return the entities of each of `texts`, which are all the texts of one file.

    All texts of one dialect get one convention, which includes `stated_values`, the `--offsets` option, unless the
    mention of every entity shows another. It has one of `excluded_values` only if that is stated or a mention shows
    it. Raise `LineError` if several conventions fit equally well and give different spans. If none fits, raise it too
    if `is_strict`, and otherwise use the convention with the fewest invalid entities.
    """
    indices_by_dialect: dict[frozenset[str], list[int]] = {}
    for index, text in enumerate(texts):
        if dialects := {entity.conventions for entity in text.entities}:
            indices_by_dialect.setdefault(frozenset.union(*dialects), []).append(index)
    resolved_entities = [ResolvedEntities()] * len(texts)
    for dialect, indices in indices_by_dialect.items():
        dialect_texts, expected_values = [texts[index] for index in indices], dialect.difference(excluded_values)
        # The option may be meant for another file of the command, such as the gold beside these predictions.
        is_overridable = stated_values and all(entity.mention for text in dialect_texts for entity in text.entities)
        try:
            reading = _select_reading(dialect_texts, expected_values, stated_values, is_strict=True)
        except LineError:
            if is_strict and not is_overridable:
                raise
            reading = _select_reading(
                dialect_texts, expected_values, () if is_overridable else stated_values, is_strict
            )
        for index, entities in zip(indices, reading.spans, strict=True):
            resolved_entities[index] = _collect_entities(entities, texts[index].line, defects)
    return resolved_entities


def resolve_spans(entities: Sequence[RawEntity], text: str, line: int, defects: DefectCollector) -> tuple[Span, ...]:
    """Return the spans of one `text`, whose offsets are half-open and count code points."""
    reading = _build_reading([AnnotatedText(line, text, entities)], tuple(NATIVE_OFFSETS), is_strict=True)
    return _collect_entities(reading.spans[0], line, defects).spans


def convert_spans(text: str, spans: Iterable[Span], convention: _Convention) -> list[tuple[int, int, str]]:
    """Return the start, the half-open end and the type of each of `spans` under `convention`.

    Raise `ValueError` if an offset would be read back as another index.
    """
    offsets, triples = _compute_offsets(text, (), convention) or range(len(text) + 1), []
    for span in spans:
        if any(_find_index(offsets, offsets[index]) != index for index in (span.start, span.end)):
            raise ValueError(f"the entity at [{span.start}, {span.end}) starts or ends inside a CRLF")
        triples.append((offsets[span.start], offsets[span.end], span.type))
    return triples


def _collect_entities(entities: list[Span | InvalidEntity], line: int, defects: DefectCollector) -> ResolvedEntities:
    distinct_entities = dict.fromkeys(entities) if len(entities) > 1 else entities
    for _ in range(len(entities) - len(distinct_entities)):
        defects.record_defect(REPEATED_SPAN, line)
    return ResolvedEntities(
        tuple(sorted([entity for entity in distinct_entities if isinstance(entity, Span)])),
        tuple([entity for entity in distinct_entities if isinstance(entity, InvalidEntity)]),
    )


def _select_reading(
    texts: Sequence[AnnotatedText], expected_values: frozenset[str], stated_values: Collection[str], is_strict: bool
) -> _Reading:
    if any(text.words for text in texts):
        expected_values |= {"words"}
    readings, errors = [], []
    for convention in _iterate_conventions(texts, expected_values, stated_values):
        try:
            readings.append(_build_reading(texts, convention, is_strict))
        except LineError as error:
            errors.append(error)
    if not readings:
        # The convention that fits the most texts is the file's, so its first mismatch is the one to correct.
        raise max(errors, key=lambda error: error.line)
    costs = [(r.invalid_count, r.inexact_count, len(set(r.convention) - expected_values)) for r in readings]
    first, *others = (reading for reading, cost in zip(readings, costs, strict=True) if cost == min(costs))
    for other in reversed(others):
        if other.spans != first.spans:
            raise _build_ambiguity_error(texts, first, other, stated_values)
    return first


def _iterate_conventions(
    texts: Sequence[AnnotatedText], expected_values: frozenset[str], stated_values: Collection[str]
) -> Iterator[_Convention]:
    """Yield the conventions to try, the expected ones first. Only a mention can select an unexpected value."""
    has_mention = any(entity.mention for text in texts for entity in text.entities)

    def is_possible(value: str) -> bool:
        if pattern := _AFFECTED_CHARACTERS.get(value):
            return (has_mention or value in expected_values) and any(pattern.search(text.text) for text in texts)
        return value in expected_values or (has_mention and value != "words")

    axes = [
        [value for value in axis if value in stated_values]
        or sorted(filter(is_possible, axis), key=lambda value: value not in expected_values)
        for axis in OFFSET_AXES
    ]
    return product(*axes)


def _build_reading(texts: Sequence[AnnotatedText], convention: _Convention, is_strict: bool) -> _Reading:
    """If `is_strict`, raise `LineError` at the first entity that is out of range, or does not match its mention."""
    all_spans, invalid_count, inexact_count, end_shift = [], 0, 0, "inclusive" in convention
    for line, text, entities, words in texts:
        spans, offsets = [], _compute_offsets(text, words, convention)
        for stated_start, stated_end, entity_type, mention, _, _ in entities:
            start, end = stated_start or 0, (stated_end or 0) + end_shift
            if offsets:
                start, end = _find_index(offsets, start), _find_index(offsets, end)
            is_exact = not mention or mention == text[start:end]
            if not 0 <= start < end <= len(text):
                interval = f"[{stated_start}, {stated_end}{']' if end_shift else ')'}"
                hint = ". If ends are inclusive, pass --offsets inclusive" if start == end and not mention else ""
                cause = f"{interval} is not a valid span in a text of {len(text)} characters{hint}"
            elif mention and not is_exact and _WHITESPACE.sub("", mention) != _WHITESPACE.sub("", text[start:end]):
                cause = f"the offsets of {mention[:40]!r} point at {text[start:end][:40]!r}"
            else:
                inexact_count += not is_exact
                spans.append(Span(start, end, entity_type))
                continue
            if is_strict:
                raise LineError(line, cause)
            invalid_count += 1
            spans.append(InvalidEntity(stated_start, stated_end, entity_type, mention, cause))
        all_spans.append(spans)
    return _Reading(convention, all_spans, invalid_count, inexact_count)


def _compute_offsets(text: str, words: Sequence[str], convention: _Convention) -> list[int] | None:
    """Return the offset under `convention` of each index of `text` and of its end, or None if they are equal."""
    if "words" in convention and words:
        # A word's offset advances after its last character.
        widths = [width for word in words for width in (*[0] * (len(word) - 1), 1)]
    elif values := [v for v in convention if v in _AFFECTED_CHARACTERS and _AFFECTED_CHARACTERS[v].search(text)]:
        widths = [1] * len(text)
        for value in values:
            for match in _AFFECTED_CHARACTERS[value].finditer(text):
                widths[match.start()] = _AFFECTED_WIDTHS[value]
    else:
        return None
    return list(accumulate(widths, initial=0))


def _find_index(offsets: Sequence[int], offset: int) -> int:
    """Return the first index that has `offset`, or -1 if it is out of range or inside a surrogate pair."""
    index = bisect_left(offsets, offset)
    return index if index < len(offsets) and offsets[index] == offset else -1


def _build_ambiguity_error(
    texts: Sequence[AnnotatedText], first: _Reading, second: _Reading, stated_values: Collection[str]
) -> LineError:
    text, spans = next(
        (text, spans)
        for text, *span_lists in zip(texts, first.spans, second.spans, strict=True)
        for spans in zip(*span_lists, strict=True)
        if spans[0] != spans[1]
    )
    differing_values = set(first.convention) ^ set(second.convention)
    ambiguities = ", and ".join(phrase for value, phrase in _AMBIGUITIES.items() if value in differing_values)
    flag_values = {*differing_values, *stated_values}
    choices = [
        f"--offsets {','.join(value for value in reading.convention if value in flag_values)} "
        f"if this {span.type} entity is "
        + (repr(text.text[span.start : span.end][:40]) if isinstance(span, Span) else "wrong")
        for reading, span in zip((first, second), spans, strict=True)
    ]
    return LineError(
        text.line, f"the offsets could {ambiguities}, and no mention shows which. Pass {', or '.join(choices)}."
    )
