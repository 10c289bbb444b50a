"""Split paragraphs into sentences."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

from .spans import Sentence, Span

_SENTENCE_END = re.compile(r"[。！？]+[”’』」）》]*")
# A segment is the text between sentence-final marks, so two corpora match even if they group sentences differently.
_SEGMENT_BOUNDARY = re.compile(r"[。!?;\n]")
_IGNORED_CHARACTERS = re.compile(r"\W+")


def split_paragraph(paragraph: Sentence) -> Iterator[Sentence]:
    """Split `paragraph` after sentence-final punctuation and its closing quotes, but never inside an entity."""
    text, spans = paragraph.text, paragraph.entities
    entity_offsets = {offset for span in spans for offset in range(span.start + 1, span.end)}
    sentence_ends = {match.end() for match in _SENTENCE_END.finditer(text)} - entity_offsets
    for sentence_number, (start, end) in enumerate(pairwise(sorted({0, len(text)} | sentence_ends)), 1):
        entities = tuple(
            Span(span.start - start, span.end - start, span.type) for span in spans if start <= span.start < end
        )
        yield Sentence(text[start:end], entities, f"{paragraph.id}.{sentence_number}", paragraph.document)


def split_into_segments(text: str) -> list[str]:
    """Return the segments of `text`, without width, case, spaces and punctuation. Stored hashes depend on this."""
    segments = _SEGMENT_BOUNDARY.split(unicodedata.normalize("NFKC", text).casefold())
    return [content for segment in segments if (content := _IGNORED_CHARACTERS.sub("", segment))]
