"""The CHIP 2020 format: `text|||start end type|||start end type|||` on each line, with inclusive ends."""

import re
from collections.abc import Iterator, Sequence

from ..decoding import normalize_newlines
from ..errors import LineError
from .defects import EMPTY_SPAN, DefectCollector
from .offsets import RawEntity, resolve_spans
from .parse_options import ParseOptions
from .raw_sentence import RawSentence
from .sequences import number_lines

_SEPARATOR = "|||"
_ENTITY = re.compile(r"\s*(?P<start>\d{1,12})\s+(?P<end>\d{1,12})\s+(?P<type>\S+)(?:\s+(?P<mention>\S.*?))?\s*")


def matches_lines(lines: Sequence[str]) -> bool:
    return any(_ENTITY.fullmatch(field) for line in lines for field in line.split(_SEPARATOR)[1:2])


def parse_sentences(text: str, defects: DefectCollector, options: ParseOptions) -> Iterator[RawSentence]:
    """Yield a sentence for each line. A line with no separator is unlabelled."""
    is_half_open = "half-open" in options.offsets
    for line_number, line in number_lines(normalize_newlines(text)):
        sentence_text, *fields = line.split(_SEPARATOR)
        entities = list(_parse_entities(fields, line_number, is_half_open, defects))
        if not is_half_open and any(entity.end == len(sentence_text) + 1 for entity in entities):
            raise LineError(
                line_number, "an inclusive end is past the text. If ends are exclusive, pass --offsets half-open."
            )
        spans = resolve_spans(entities, sentence_text, line_number, defects)
        yield RawSentence(sentence_text, spans, source=defects.source, line=line_number, is_labelled=bool(fields))


def _parse_entities(
    fields: Sequence[str], line: int, is_half_open: bool, defects: DefectCollector
) -> Iterator[RawEntity]:
    for field in filter(str.strip, fields):
        match = _ENTITY.fullmatch(field)
        if not match:
            raise LineError(line, f"expected a start, an inclusive end and a type, got {field[:40]!r}")
        start, end, mention = int(match["start"]), int(match["end"]), match["mention"]
        if len(mention) != end - start if mention else not is_half_open:
            end += 1
        if start == end:
            defects.record_defect(EMPTY_SPAN, line)
        else:
            yield RawEntity(start, end, match["type"], mention)
