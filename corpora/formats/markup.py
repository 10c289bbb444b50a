"""One text per line, with markup around each entity. Entities may nest."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..errors import InputError, LineError
from ..spans import Span
from . import columns
from .defects import DefectCollector
from .raw_sentence import RawSentence
from .sequences import number_lines

_TYPE = r"[^\W\d][\w.-]{0,63}"
# Plain brackets also occur in text and around word/pos compounds, so their type must be in upper case.
_UPPERCASE_TYPE = r"[A-Z][A-Z_]{1,63}(?:\.[A-Z]+)?"
# Formatting that stays in the text, and structure that is removed from it.
_HTML_TAG = r"(?:su[bp]|[abiu]|br|em|strong|span|font|div|img)\b"
_STRUCTURE_TAG = r"(?i:s|p|sent|sentence|doc|document|text)\b"
_SAMPLE_CHARACTERS = 2**20


class _Dialect(NamedTuple):
    """The patterns before and after a mention, and of ignored markup. One of the first two captures the type."""

    opening: str
    closing: str
    ignored: str = "(?!)"

    def compile_pattern(self) -> re.Pattern[str]:
        return re.compile(f"(?P<ignored>{self.ignored})|(?P<opening>{self.opening})|(?P<closing>{self.closing})")


_DIALECTS = {
    "{{type:mention}}": _Dialect(rf"\{{\{{(?P<type>{_TYPE})[:：]", r"\}\}"),
    "[@mention#type*]": _Dialect(r"\[[@$]", r"#(?P<end_type>[^#*\[\]]{1,64})\*\]"),
    "<START:type> mention <END>": _Dialect(rf" ?<START:(?P<type>{_TYPE})> ?", " ?<END> ?"),
    '<ENAMEX TYPE="type">mention</ENAMEX>': _Dialect(
        rf"""<\w+ (?:[^<>]{{0,200}} )?(?i:type|label)=["'](?P<type>{_TYPE})["'][^<>]{{0,200}}>""",
        rf"</(?!{_HTML_TAG})\w+>",
        rf"</?{_STRUCTURE_TAG}[^<>]*>",
    ),
    "<type>mention</type>": _Dialect(
        rf"<(?!{_HTML_TAG})(?P<type>{_TYPE})>",
        rf"</(?!{_HTML_TAG})(?P<end_type>{_TYPE})>",
        rf"</?{_STRUCTURE_TAG}[^<>]*>",
    ),
    "[mention](type)": _Dialect(r"\[(?=[^\[\]]+\]\([^\W\d][\w-]*\))", r"\]\((?P<end_type>[^\W\d][\w-]*)\)"),
    "[mention/TYPE]": _Dialect(rf"\[(?=[^\[\]/|]+[/|]{_UPPERCASE_TYPE}\])", rf"[/|](?P<end_type>{_UPPERCASE_TYPE})\]"),
    "[mention]TYPE": _Dialect(rf"\[(?=[^\[\]/]+\]/?{_UPPERCASE_TYPE})", rf"\]/?(?P<end_type>{_UPPERCASE_TYPE})"),
    "[TYPE mention]": _Dialect(rf"\[(?P<type>{_UPPERCASE_TYPE})[ :]", r"\]"),
}
_PATTERNS = {name: dialect.compile_pattern() for name, dialect in _DIALECTS.items()}


def matches_lines(lines: Sequence[str]) -> bool:
    return not columns.matches_lines(lines) and _detect_pattern("\n".join(lines)) is not None


def parse_sentences(text: str, defects: DefectCollector) -> Iterator[RawSentence]:
    pattern = _detect_pattern(text[:_SAMPLE_CHARACTERS])
    if pattern is None:
        raise InputError(f"no entity is marked up as any of: {', '.join(_DIALECTS)}")
    for line_number, line in number_lines(text):
        plain_text, spans = _parse_line(line, line_number, pattern)
        if plain_text.strip():
            yield RawSentence(plain_text, spans, source=defects.source, line=line_number)


def _detect_pattern(sample: str) -> re.Pattern[str] | None:
    """Return the pattern of the dialect that delimits the most entities in `sample`, or None if none has any."""

    def count_entities(pattern: re.Pattern[str]) -> int:
        counts = Counter(match.lastgroup for match in pattern.finditer(sample))
        return min(counts["opening"], counts["closing"])

    pattern = max(_PATTERNS.values(), key=count_entities)
    return pattern if count_entities(pattern) else None


def _parse_line(line: str, line_number: int, pattern: re.Pattern[str]) -> tuple[str, tuple[Span, ...]]:
    """Return `line` without its markup, and its spans."""
    open_entities: list[tuple[int, re.Match[str]]] = []
    segments, entities, text_length, segment_start = [], [], 0, 0
    for match in pattern.finditer(line):
        end_type = match.groupdict().get("end_type")
        if match["closing"] and not (open_entities or end_type):
            continue  # A bracket that belongs to the text.
        segments.append(line[segment_start : match.start()])
        text_length, segment_start = text_length + len(segments[-1]), match.end()
        if match["opening"]:
            open_entities.append((text_length, match))
        elif match["closing"]:
            start, opening = open_entities.pop() if open_entities else (0, None)
            entity_type = opening and (opening.groupdict().get("type") or end_type)
            if not entity_type or end_type not in (None, entity_type):
                raise LineError(line_number, f"{match[0]!r} closes an entity that was never opened")
            entities.append((start, text_length, entity_type))
    if open_entities:
        raise LineError(line_number, f"the entity at {line[open_entities[-1][1].start() :][:20]!r} is never closed")
    text = "".join(segments) + line[segment_start:]
    return text, tuple(sorted({_build_span(text, start, end, name, line_number) for start, end, name in entities}))


def _build_span(text: str, start: int, end: int, entity_type: str, line: int) -> Span:
    """Return the span of `text[start:end]` without surrounding whitespace."""
    mention = text[start:end]
    if not mention.strip():
        raise LineError(line, f"an entity of type {entity_type!r} is empty")
    return Span(end - len(mention.lstrip()), start + len(mention.rstrip()), entity_type)
