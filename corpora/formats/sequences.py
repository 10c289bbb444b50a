"""A sentence and its tag sequence, either on one line or with the tags on the next line."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from ..errors import LineError
from .defects import DefectCollector
from .raw_sentence import RawSentence
from .special_tokens import is_special_tag
from .tagging import TaggedSentence, build_tagged_sentence, decode_sentences, is_tag

_CELL_SEPARATOR = re.compile(r'\t| ?\|\|\| ?|[,;](?="?(?:O|[BS][-_][^\s,;]+)(?: [^,;\t]*)?"?$)')
# As a spreadsheet writes it. A text of spaced characters that starts with a quotation mark does not match.
_QUOTED_CELL = re.compile(r'"(?! )(?:[^"]|"")+"')
_SAMPLE_LINES = 200
# A column file has at most this many tag columns: one for each level of nesting.
_MAX_TAG_COLUMNS = 5


def matches_lines(lines: Sequence[str]) -> bool:
    """Return whether text lines alternate with tag lines, or most lines hold both a sentence and its tags."""
    sample = [line for line in lines[:_SAMPLE_LINES] if line.strip()]
    return _has_tag_lines(sample) or 2 * sum(map(_is_tagged_sentence, sample)) > len(sample)


def parse_sentences(text: str, defects: DefectCollector) -> Iterator[RawSentence]:
    return decode_sentences(_iterate_tagged_sentences(number_lines(text), defects), defects)


def number_lines(text: str) -> list[tuple[int, str]]:
    """Return the non-blank lines of `text` with their line numbers."""
    return [(line_number, line) for line_number, line in enumerate(text.split("\n"), 1) if line.strip()]


def align_tags(text: str, tags_text: str, line: int, defects: DefectCollector) -> TaggedSentence:
    """Tokenize `text` so that it has one token for each tag in `tags_text`, which is on `line`."""
    tags = tags_text.split()
    return build_tagged_sentence(_split_tokens(text, len(tags)), tags, line, defects)


def _iterate_tagged_sentences(lines: Sequence[tuple[int, str]], defects: DefectCollector) -> Iterator[TaggedSentence]:
    if not _has_tag_lines([line for _, line in lines[:_SAMPLE_LINES]]):
        for line_number, line in lines:
            yield align_tags(*_split_line(line), line_number, defects)
        return
    for (_, text), (line_number, tags_text) in zip(lines[::2], lines[1::2], strict=False):
        yield align_tags(text, tags_text, line_number, defects)
    if len(lines) % 2:
        raise LineError(lines[-1][0], "the last sentence has no line of tags")


def _is_label(field: str) -> bool:
    return is_tag(field) or is_special_tag(field)


def _is_tag_sequence(text: str) -> bool:
    """Allow a minority of unknown tags, so that the parser can report them."""
    fields = text.split()
    return bool(fields) and _is_label(fields[0]) and 2 * sum(map(_is_label, fields)) > len(fields)


def _has_tags(line: str) -> bool:
    """Return whether `line` is a tag sequence, a tagged sentence or a row of a column file."""
    fields = line.split()
    is_column_row = len(fields) > 1 and all(map(is_tag, fields[1:]))
    return is_column_row or _is_tag_sequence(line) or _is_tagged_sentence(line)


def _has_tag_lines(lines: Sequence[str]) -> bool:
    """Return whether the second of `lines` is a tag sequence, and text and tags mostly alternate from there."""
    pairs = zip(lines[::2], lines[1::2], strict=False)
    matches = [_is_tag_sequence(tags) and not _has_tags(text) for text, tags in pairs]
    return bool(matches) and matches[0] and 2 * sum(matches) >= len(matches)


def _is_tagged_sentence(line: str) -> bool:
    """Return whether `line` cannot be a row of a column file, which may also end with several tags."""
    text, tags_text = _split_line(line)
    tag_count = len(tags_text.split())
    if len(_split_tokens(text, tag_count)) != tag_count:
        return tag_count > _MAX_TAG_COLUMNS or (tag_count > 2 and text.count(" ") > 2 and "\t" in line)
    return tag_count > 2 or (tag_count == 2 and " " in tags_text and _CELL_SEPARATOR.search(line) is not None)


def _split_line(line: str) -> tuple[str, str]:
    """Return the text and the tags of `line`. Other cells, such as an ID or parts of speech, are ignored."""
    cells = _CELL_SEPARATOR.split(line.replace("\x02", " ").rstrip())
    if _QUOTED_CELL.fullmatch(cells[-1]):
        cells = [cell[1:-1].replace('""', '"') if _QUOTED_CELL.fullmatch(cell) else cell for cell in cells]
    tag_indices = [index for index, cell in enumerate(cells) if _is_tag_sequence(cell)]
    if len(cells) > 1 and tag_indices and (len(tag_indices) == 1 or " " in cells[tag_indices[-1]]):
        tags_index = tag_indices[-1]
        candidates = [*reversed(cells[:tags_index]), *cells[tags_index + 1 :]]
        texts = (cell for cell in candidates if not (cell.isascii() or _is_tag_sequence(cell)))
        return next(texts, candidates[0]), cells[tags_index]
    fields = line.split()
    tag_count = sum(1 for _ in takewhile(_is_label, reversed(fields[1:])))
    if 2 * tag_count > len(fields) and len(fields) - tag_count > 1 and len(fields) % 2 == 0:
        tag_count = len(fields) // 2  # The text ends with the letter O.
    return line.rsplit(maxsplit=tag_count)[0], "\t".join(fields[len(fields) - tag_count :])


def _split_tokens(line: str, tag_count: int) -> list[str]:
    """Return the tokenization of `line` that has `tag_count` tokens, or else the most likely one."""
    words, characters = re.findall(r"[^ \t]+", line), list(line)
    # Characters with one space between each two, where a character may itself be a space.
    spaced_characters = [] if line[1::2].strip() else list(line[::2])
    # Single characters between spaces are never read together with the spaces.
    candidates = [words, spaced_characters] + ([] if spaced_characters else [characters, list(line.strip())])
    return next((tokens for tokens in candidates if len(tokens) == tag_count > 0), words if words[1:] else characters)
