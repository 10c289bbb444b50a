"""Extract the texts from formats that interleave text and labels, where the corpus readers define the sentences.

Removing labels from plain text would drop part of it, so these formats need more evidence here than in a corpus.
"""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from statistics import mean

from ...corpora import formats
from ...corpora.decoding import read_text
from ...corpora.errors import InputError
from ...corpora.formats import parallel
from ...corpora.formats.defects import DefectCollector
from ...corpora.formats.parse_options import ParseOptions
from ...corpora.formats.tagging import is_tag, match_entity_tag
from ...corpora.spans import Sentence
from .input_records import InputText

log = logging.getLogger(__name__)

_SAMPLE_LINES = 1000
# Mean token lengths: of characters, with a few numbers and Latin words among them, and of words.
_MAX_CHARACTER_LENGTH, _MAX_WORD_LENGTH = 1.5, 3
# Labels that are common in inline files, and that are not units of measurement.
_COMMON_INLINE_LABELS = {"o", "O", "n", "v", "w", "u", "r", "nr", "ns", "nt"}
_CELL_SEPARATOR = re.compile(r'"?[\t,;]"?')
# Replacing each match with O leaves a file that has the same texts and no entities.
_LABEL_PATTERNS = {
    "columns": re.compile(r"(?<=[ \t\u3000])\S+[ \t]*$", re.MULTILINE),
    "inline": re.compile(r"(?<=/)[^/\s]+(?!\S)"),
    "csv": re.compile(r"(?<=[\t,;])[A-Z](?:[-_][^\t,;\r\n]*)?(?=\r?$)", re.MULTILINE),
}


def has_interleaved_labels(sample: str, input_format: str | None) -> bool:
    """Return whether `sample`, which the corpus readers detect as `input_format`, has labels among its tokens."""
    lines = [line for line in sample.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES] if line.strip()]
    match input_format:
        case "columns":
            return _has_token_rows([line.split() for line in lines])
        case "csv":
            return _has_token_rows([_CELL_SEPARATOR.split(line.strip('"\r')) for line in lines])
        case "inline":
            labels = [token.rpartition("/")[2] for line in lines for token in line.split()]
            common_count = sum(1 for label in labels if label in _COMMON_INLINE_LABELS or match_entity_tag(label))
            return len(labels) > len(lines) and 4 * common_count > len(labels)
        case _:
            return input_format in ("sequences", "offsets")


def parse_labelled_text(
    content: str, source_name: str, input_format: str, columns: Mapping[str, str]
) -> Iterator[InputText]:
    """Return the texts of `content`, as a corpus reader gives them. Invalid labels are not an error."""
    options = ParseOptions(columns=dict(columns))
    try:
        sentences = formats.parse_text(content, source_name, DefectCollector(), input_format, options)
    except InputError:
        if input_format not in _LABEL_PATTERNS:
            raise
        masked_content = _LABEL_PATTERNS[input_format].sub("O", content)
        sentences = formats.parse_text(masked_content, source_name, DefectCollector(), input_format, options)
    return convert_sentences(sentences)


def read_file_pair(path: Path) -> Iterator[InputText]:
    """Return the texts of `path`, which is a text file or its label file. With invalid labels, each line is one."""
    try:
        return convert_sentences(formats.read_file(path, DefectCollector()))
    except InputError as error:
        pair = parallel.find_file_pair(path)
        if not (pair or path.with_suffix(".ann").exists()):
            raise
        log.warning("ignored the labels, and read each line as a text: %s", error)
        lines = read_text(pair.text_path if pair else path.with_suffix(".txt")).split("\n")
        return (InputText("", line) for line in lines if line.strip())


def convert_sentences(sentences: Iterable[Sentence]) -> Iterator[InputText]:
    return (InputText(sentence.id, sentence.text) for sentence in sentences)


def _has_token_rows(rows: list[list[str]]) -> bool:
    """Return whether most `rows` have a token and a tag. Text can end with a word such as O or B-12 too."""
    tagged_rows = [row for row in rows if any(map(is_tag, row[1:]))]
    if 2 * len(tagged_rows) <= len(rows):
        return False
    tags = {field for row in tagged_rows for field in row[1:] if is_tag(field)}
    entity_tags = set(filter(match_entity_tag, tags))
    token_length = mean(
        sum(len(field) for field in row if not (field.isascii() or field in tags)) or len(row[0]) for row in tagged_rows
    )
    has_outside_tag = tags != entity_tags
    return token_length <= _MAX_CHARACTER_LENGTH or (
        has_outside_tag and (token_length <= _MAX_WORD_LENGTH or bool(entity_tags))
    )
