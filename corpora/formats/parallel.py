"""Two line-aligned files of text and tags, such as sentences.txt and tags.txt."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from ..decoding import read_text
from ..errors import InputError, LineError
from .defects import DefectCollector
from .raw_sentence import RawSentence
from .sequences import align_tags, number_lines
from .tagging import TaggedSentence, decode_sentences

_TEXT_NAME_PATTERN = re.compile(r"sentences?|words?|tokens?|texts?|source|(?<=seq\.)in$", re.IGNORECASE)
_TAGS_NAME_PATTERN = re.compile(r"tags?|labels?|target|(?<=seq\.)out$", re.IGNORECASE)
_TEXT_NAMES = ("sentences", "sentence", "words", "word", "tokens", "texts", "text", "source", "in")
_TAGS_NAMES = ("tags", "tag", "labels", "label", "target", "out")


@dataclass(frozen=True, slots=True)
class FilePair:
    text_path: Path
    tags_path: Path


def find_file_pair(path: Path) -> FilePair | None:
    """Return the pair whose text file or tags file is `path`, or None if it has no such sibling."""
    if tags_path := _find_sibling(path, _TEXT_NAME_PATTERN, _TAGS_NAMES):
        return FilePair(path, tags_path)
    if text_path := _find_sibling(path, _TAGS_NAME_PATTERN, _TEXT_NAMES):
        return FilePair(text_path, path)
    return None


def read_file_pair(pair: FilePair, defects: DefectCollector) -> list[RawSentence]:
    """Return one sentence for each non-blank line of `pair`. Line numbers refer to the tags file."""
    defects.source = str(pair.tags_path)
    try:
        return list(decode_sentences(_iterate_tagged_sentences(pair, defects), defects))
    except LineError as error:
        raise InputError(f"{pair.tags_path}, paired with {pair.text_path.name}: {error}") from None


def _find_sibling(path: Path, pattern: re.Pattern[str], replacements: Sequence[str]) -> Path | None:
    """Return the first existing file named as `path` with `pattern` replaced by one of `replacements`."""
    if not pattern.search(path.name):
        return None
    candidates = (path.with_name(pattern.sub(replacement, path.name, count=1)) for replacement in replacements)
    return next(filter(Path.is_file, candidates), None)


def _iterate_tagged_sentences(pair: FilePair, defects: DefectCollector) -> Iterator[TaggedSentence]:
    text_lines, tag_lines = number_lines(read_text(pair.text_path)), number_lines(read_text(pair.tags_path))
    for text_entry, tags_entry in zip_longest(text_lines, tag_lines):
        if not (text_entry and tags_entry):
            line_number, _ = text_entry or tags_entry
            shorter_path = pair.tags_path if text_entry else pair.text_path
            raise LineError(line_number, f"{shorter_path.name} has fewer lines")
        (_, text_line), (line_number, tags_line) = text_entry, tags_entry
        yield align_tags(text_line, tags_line, line_number, defects)
