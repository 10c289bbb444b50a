"""The CoNLL column format: a token and its tag on each line, with a blank line between sentences."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress, count, pairwise
from operator import not_

from ..errors import InputError, LineError
from .column_lines import find_clause_id, find_delimiter_ids, is_token_line, lacks_separator, strip_token_affixes
from .defects import DELIMITER_LINE, EMPTY_TAG, SPECIAL_LABEL, DefectCollector
from .raw_sentence import RawSentence
from .special_tokens import WORD_PIECE_PREFIX, WORD_PIECE_TAG, is_special_tag
from .tagging import Tag, TaggedSentence, decode_sentences, is_tag, match_entity_tag, parse_tag, split_token_rows

# An ideographic or no-break space after a token is also a separator, because input methods type them.
_SEPARATOR = re.compile(r"[ \t]+|(?<=\S)[\u3000\xa0]+[ \t]*")
_BLOCK_CHARACTERS = 2**20
_LAST_COLUMN = -1
_CONLLEVAL_GOLD_COLUMN = -2


def matches_lines(lines: Sequence[str]) -> bool:
    """Return whether most token lines have a tag in one of their last three columns."""
    rows = [line.split() for line in lines if is_token_line(line)]
    tagged_row_count = sum(any(map(is_tag, row[1:][-3:])) for row in rows)
    return 2 * tagged_row_count > len(rows)


def parse_sentences(text: str, defects: DefectCollector) -> Iterator[RawSentence]:
    table = _ColumnTable(text)
    return decode_sentences(table.iterate_sentences(table.find_tag_column(), defects), defects)


def parse_gold_and_predicted(text: str, defects: DefectCollector) -> list[list[RawSentence]]:
    """Return `[gold, predicted]` from conlleval input, whose last two columns are the gold and predicted tags.

    Of the predicted column's defects, only special tags are recorded in `defects`.
    """
    table = _ColumnTable(text)
    if table.column_count < 3:
        raise InputError("a single file must have the token, the gold tag and the predicted tag on each line")
    predicted_defects = DefectCollector(defects.source)
    gold_runs = list(table.iterate_sentences(_CONLLEVAL_GOLD_COLUMN, defects))
    predicted_runs = list(table.iterate_sentences(table.find_tag_column(), predicted_defects))
    gold_sentences, predicted_sentences = split_token_rows([gold_runs, predicted_runs], defects)
    gold = list(decode_sentences(gold_sentences, defects, may_split=False))
    predicted = list(decode_sentences(predicted_sentences, predicted_defects, may_split=False))
    defects.merge_defect(predicted_defects, SPECIAL_LABEL)
    return [gold, predicted]


class _ColumnTable:
    """A column file with its lines interned: millions of lines have only thousands of distinct values.

    `line_ids` has the ID of each line's value. `rows` maps the ID of each token line to its fields, so that each
    distinct line is parsed once. Tag columns are negative indices.
    """

    def __init__(self, text: str) -> None:
        self.line_ids, distinct_lines = _intern_lines(text)
        self.distinct_count = len(distinct_lines)
        lines = {line_id: line for line_id, line in enumerate(distinct_lines) if is_token_line(line)}
        is_tab_separated = _is_tab_separated(list(lines.values()))
        self.rows = {line_id: _split_fields(line, is_tab_separated) for line_id, line in lines.items()}
        self.delimiter_ids = find_delimiter_ids(self.rows, self.line_ids)
        for line_id in self.delimiter_ids:
            del self.rows[line_id]
        row_lengths = Counter(map(_count_columns, self.rows.values()))
        self.column_count = max(2, max(row_lengths, key=row_lengths.__getitem__, default=2))
        for line_id, row in self.rows.items():
            if not row[0].strip() and len(row) > self.column_count:
                del row[0]  # This is indentation. In a shorter row, the leading whitespace is the token.
            if len(row) > self.column_count:
                cause = f"{lines[line_id][:40]!r} has {len(row)} columns, and most lines have {self.column_count}"
                raise LineError(self._find_line_number(line_id), cause)
        self._check_has_tags()
        if (clause_id := find_clause_id(self.rows)) is not None:
            raise LineError(
                self._find_line_number(clause_id),
                f"the token {self.rows[clause_id][0][:40]!r} is a whole clause, so the offsets of its entity are lost. "
                "Label Studio's CoNLL export splits text only at spaces: export as JSON instead.",
            )

    def find_tag_column(self) -> int:
        """Return the last column that holds tags, so that a column of notes may follow it."""
        full_rows = [row for row in self.rows.values() if len(row) == self.column_count]
        for column in range(_LAST_COLUMN, -self.column_count, -1):
            fields = [row[column] for row in full_rows]
            if all(map(is_tag, fields)) or any(map(match_entity_tag, fields)):
                return column
        return _LAST_COLUMN

    def iterate_sentences(self, tag_column: int, defects: DefectCollector) -> Iterator[TaggedSentence]:
        """Yield each run of token lines as a sentence, with the tags in `tag_column`."""
        tokens_by_id = [""] * self.distinct_count
        tags_by_id: list[Tag | None] = [None] * self.distinct_count
        untagged_ids = set()
        token_column = self._find_token_column()
        for line_id, row in self.rows.items():
            tokens_by_id[line_id] = row[min(token_column, len(row) - 1)]
            if len(row) > -tag_column:
                # A word piece that has no gold tag is not scored, whatever was predicted for it.
                is_word_piece = row[0].startswith(WORD_PIECE_PREFIX) and row[-2] == WORD_PIECE_TAG
                field = WORD_PIECE_TAG if is_word_piece else row[tag_column]
                # Finding a line number scans the file, so do it only for a field that is an error.
                is_valid = is_tag(field) or is_special_tag(field)
                tags_by_id[line_id] = parse_tag(field, 0 if is_valid else self._find_line_number(line_id))
            elif len(row) > 1 or lacks_separator(row[0]):
                cause = f"expected a token and its tags, got {' '.join(row)[:40]!r}"
                raise LineError(self._find_line_number(line_id), cause)
            else:
                untagged_ids.add(line_id)
        # `map` and `compress` keep these passes over every line out of the interpreter loop.
        for defect, defect_ids in ((EMPTY_TAG, untagged_ids), (DELIMITER_LINE, self.delimiter_ids)):
            if defect_ids:
                for line_number in compress(count(1), map(defect_ids.__contains__, self.line_ids)):
                    defects.record_defect(defect, line_number)
        tokens = list(map(strip_token_affixes(tokens_by_id).__getitem__, self.line_ids))
        tags = list(map(tags_by_id.__getitem__, self.line_ids))
        separator_indices = compress(count(), map(not_, tokens))
        for previous_end, end in pairwise([-1, *separator_indices, len(tokens)]):
            start = previous_end + 1
            if start < end:
                yield TaggedSentence(start + 1, tokens[start:end], tags[start:end], lines_per_token=1)

    def _check_has_tags(self) -> None:
        if not self.rows or any(is_tag(field) for row in self.rows.values() for field in row[1:]):
            return
        for line_id, row in self.rows.items():
            if len(row) == 2:
                parse_tag(row[1], self._find_line_number(line_id))  # Raises a more specific error.
        raise InputError("no line has a tag. This command reads labelled files; use `zhner predict` for plain text.")

    def _find_line_number(self, line_id: int) -> int:
        return self.line_ids.index(line_id) + 1

    def _find_token_column(self) -> int:
        """Return 1 if the first column only numbers the tokens, and otherwise 0."""
        if self.column_count > 2 and len(self.rows) > 1 and all(row[0].isdecimal() for row in self.rows.values()):
            return 1
        return 0


def _intern_lines(text: str) -> tuple[list[int], list[str]]:
    """Return each line's ID, and the distinct lines in ID order. Splitting `text` in blocks bounds the memory use."""
    ids_by_line = defaultdict(count().__next__)
    line_ids: list[int] = []
    start = 0
    while start <= len(text):
        end = text.find("\n", start + _BLOCK_CHARACTERS)
        if end == -1:
            end = len(text)
        line_ids += map(ids_by_line.__getitem__, text[start:end].split("\n"))
        start = end + 1
    return line_ids, list(ids_by_line)


def _is_tab_separated(lines: Sequence[str]) -> bool:
    """Return whether only tabs separate fields, so that a token or a type may contain a space.

    If every token would contain a space, spaces are separators too.
    """
    has_tabs = all("\t" in line.strip(" ") or len(line.split()) == 1 for line in lines)
    return has_tabs and not all(" " in line.partition("\t")[0].strip() for line in lines)


def _split_fields(line: str, is_tab_separated: bool) -> list[str]:
    """Return the fields of `line`. Leading whitespace becomes a first field, because it may be the token."""
    line = line.rstrip()
    if line[0] in " \t":
        token = "\t" if line.startswith("\t\t") else " "
        return [token, *_split_fields(line.lstrip(" \t"), is_tab_separated)]
    if is_tab_separated:
        return [field.strip() or field for field in line.split("\t") if field]
    return _SEPARATOR.split(line)


def _count_columns(row: Sequence[str]) -> int:
    is_indented = not row[0].strip() and len(row) > 2
    return len(row) - 1 if is_indented else len(row)
