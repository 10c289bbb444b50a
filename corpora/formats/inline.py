"""Inline labels: one sentence per line, with a slash after each token: `字/B_ns`, `北京/ns 的/o` or `word/pos`."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from ..errors import LineError
from ..spans import Span
from . import wordpos
from .defects import DefectCollector
from .raw_sentence import RawSentence
from .tagging import OUTSIDE_TAGS, build_tagged_sentence, decode_sentences, match_entity_tag
from .wordpos import ENTITY_TYPES_BY_POS

_LABELLED_TOKEN = re.compile(r".*/(?:[A-Za-z][^/]*|[^\W\d]+)|.+\]/?[A-Za-z]+")
_TOKEN = re.compile(r"[^ \t]+")
_SAMPLE_CHARACTERS = 200_000
_COMMON_POS_TAGS = {"n", "v", "w", "u", "p", "d", "a", "m", "r", "c"}


def matches_lines(lines: Sequence[str]) -> bool:
    """Return whether more than three quarters of the tokens end with a slash and a label. URLs do not count."""
    tokens = [token for line in lines for token in line.split()]
    labelled_count = sum(1 for token in tokens if _LABELLED_TOKEN.fullmatch(token) and "://" not in token)
    return 4 * labelled_count > 3 * len(tokens)


def parse_sentences(text: str, defects: DefectCollector) -> Iterator[RawSentence]:
    """Parse `text`, deciding from a sample whether its labels are tags, parts of speech or entity types."""
    sample = text[:_SAMPLE_CHARACTERS]
    label_counts = Counter(token.rpartition("/")[2] for token in sample.split())
    majority_label = max(label_counts, key=label_counts.__getitem__, default="o")
    if any(map(match_entity_tag, label_counts)) or (majority_label == "O" and max(label_counts, key=len) == "O"):
        sentences = (build_tagged_sentence(tokens, tags, line, defects) for line, tokens, tags in _split_lines(text))
        return decode_sentences(sentences, defects)
    if majority_label not in OUTSIDE_TAGS and (label_counts.keys() & _COMMON_POS_TAGS or wordpos.has_markers(sample)):
        return wordpos.parse_paragraphs(text, defects)
    is_msra = any(label.lower() in ENTITY_TYPES_BY_POS for label in label_counts)
    return _parse_typed_words(text, defects, is_msra)


def _parse_typed_words(text: str, defects: DefectCollector, is_msra: bool) -> Iterator[RawSentence]:
    """Parse lines in which each word is either a complete entity, labelled with its type, or labelled `o`."""
    for line, words, labels in _split_lines(text):
        spans, start = [], 0
        for word, label in zip(words, labels, strict=True):
            if label not in OUTSIDE_TAGS:
                entity_type = ENTITY_TYPES_BY_POS.get(label.lower()) if is_msra else label
                if not entity_type or match_entity_tag(label):
                    raise LineError(line, f"unknown tag {label[:40]!r} after {word[:40]!r}; expected a type or o")
                spans.append(Span(start, start + len(word), entity_type))
            start += len(word)
        yield RawSentence("".join(words), tuple(spans), source=defects.source, line=line)


def _split_lines(text: str) -> Iterator[tuple[int, list[str], list[str]]]:
    """Yield the line number, the tokens and the labels of each non-blank line."""
    for line_number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        tokens, labels = [], []
        for labelled_token in _TOKEN.findall(line.rstrip()):
            token, slash, label = labelled_token.rpartition("/")
            if not slash:
                raise LineError(line_number, f"expected a token, a slash and a tag, got {labelled_token[:40]!r}")
            tokens.append(token or " ")  # A space token leaves nothing before its slash.
            labels.append(label)
        yield line_number, tokens, labels
