"""The People's Daily format: one paragraph of `word/pos` tokens per line, with `[…]pos` around compounds."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from ..errors import LineError
from ..spans import Span
from .defects import DefectCollector
from .raw_sentence import RawSentence

ENTITY_TYPES_BY_POS = {"nr": "PER", "ns": "LOC", "nt": "ORG"}
_TOKEN = re.compile(r"(\[?)(.+?)/([A-Za-z]+\d?)(?:\]/?([A-Za-z]+))?")
_COMPOUND_END = re.compile(r"/[A-Za-z]+\]/?[A-Za-z]")
# The date, page and article identify the document, and the last field is the paragraph.
_PARAGRAPH_ID = re.compile(r"((\d{8}-\d{2}-\d{3})-\d{3})/m")
_COMPOUND_SURNAMES = re.compile(
    "欧阳|司马|司徒|司空|诸葛|上官|南宫|令狐|皇甫|东方|西门|夏侯|尉迟|公孙|慕容|长孙|宇文|端木|申屠|淳于"
    "|闻人|呼延|独孤|轩辕|澹台|濮阳|钟离|万俟|赫连|宗政"
)


class _Word(NamedTuple):
    start: int
    end: int
    pos: str


def has_markers(text: str) -> bool:
    """Return whether `text` has a paragraph ID or a bracketed compound, which only this format has."""
    return bool(_PARAGRAPH_ID.search(text) or _COMPOUND_END.search(text))


def parse_paragraphs(content: str, defects: DefectCollector) -> Iterator[RawSentence]:
    """Yield each non-blank line of `content`, with PER, LOC and ORG spans derived from its parts of speech."""
    for line_number, line in enumerate(content.split("\n"), 1):
        tokens = line.split()
        if not tokens:
            continue
        id_match = _PARAGRAPH_ID.fullmatch(tokens[0])
        paragraph_id, document = id_match.groups() if id_match else ("", "")
        text, words = _parse_words(tokens[1:] if id_match else tokens, line_number)
        yield RawSentence(text, tuple(_find_entities(text, words)), paragraph_id, document, defects.source, line_number)


def _parse_words(tokens: Sequence[str], line: int) -> tuple[str, list[_Word]]:
    """Return the text and the words of a paragraph, with each bracketed entity merged into one word."""
    text = ""
    words: list[_Word] = []
    open_bracket_indices: list[int] = []
    for token in tokens:
        match = _TOKEN.fullmatch(token)
        if not match:
            raise LineError(line, f"expected word/pos, got {token[:40]!r}")
        opening_bracket, word, pos, compound_pos = match.groups()
        if opening_bracket:
            open_bracket_indices.append(len(words))
        # Only the first two letters of a part of speech matter: `nrf` is a subtype of `nr`.
        words.append(_Word(len(text), len(text) + len(word), pos[:2].lower()))
        text += word
        if compound_pos:
            if not open_bracket_indices:
                raise LineError(line, f"{token!r} closes a bracket that was never opened")
            first_index, compound_pos = open_bracket_indices.pop(), compound_pos[:2].lower()
            if compound_pos in ENTITY_TYPES_BY_POS:
                words[first_index:] = [_Word(words[first_index].start, len(text), compound_pos)]
    if open_bracket_indices:
        raise LineError(line, "a bracket is never closed")
    return text, words


def _find_entities(text: str, words: Sequence[_Word]) -> Iterator[Span]:
    for pos, consecutive_words in groupby(words, key=lambda word: word.pos):
        if pos == "nr":
            yield from _merge_person_names(text, list(consecutive_words))
        elif pos in ENTITY_TYPES_BY_POS:
            yield from (Span(word.start, word.end, ENTITY_TYPES_BY_POS[pos]) for word in consecutive_words)


def _merge_person_names(text: str, words: Sequence[_Word]) -> Iterator[Span]:
    """Merge each surname in the consecutive `nr` `words` with the next word. Any other word is a complete name."""
    if [word.end - word.start for word in words] == [1, 1, 2]:
        # A married name with the husband's surname before the wife's, as is common in Hong Kong.
        yield Span(words[0].start, words[-1].end, "PER")
        return
    remaining_words = iter(words)
    for word in remaining_words:
        is_surname = word.end - word.start == 1 or _COMPOUND_SURNAMES.fullmatch(text, word.start, word.end)
        last_word = next(remaining_words, word) if is_surname else word
        yield Span(word.start, last_word.end, "PER")
