"""Match a word list against text, for SoftLexicon features (Ma et al. 2020). Imports no torch."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self

import ahocorasick
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from ..corpora.characters import fold_character
from ..corpora.decoding import read_text
from ..corpora.errors import InputError

_Ids = NDArray[np.int64]

# A character has four sets of words: those that it begins, is in the middle of, ends, and is by itself.
SET_COUNT = 4
# Each set keeps this many words, the longest ones.
SET_SIZE = 2
# A word's class is its types and its length, up to this one.
_MAX_CLASS_LENGTH = 5
# A word with fewer matches in the training text has only the embedding of its class.
_MIN_WORD_COUNT = 3
_MAX_WORD_LENGTH = 200
_NUMBER_PATTERN = re.compile(r"\d+(\.\d*)?")
_TAB_HINT = "If words contain spaces, or only some have other fields, put a tab after each word."


class _FoldingTable(dict[int, str]):
    """A table for `str.translate` that folds width and case, and keeps the length."""

    def __missing__(self, code_point: int) -> str:
        self[code_point] = folded = fold_character(chr(code_point)).lower()[0]
        return folded


_FOLDING_TABLE = _FoldingTable()


class Lexicon(BaseModel):
    """`words` maps each combination of types to its folded words. `name` is that of the file that they came from.

    `embedded_words[i]` has row `i + 1` of the word embeddings. The order of `words` gives the rows of the classes.
    """

    model_config = ConfigDict(frozen=True)

    name: str = ""
    words: dict[str, list[str]] = {}
    embedded_words: list[str] = []

    @property
    def class_count(self) -> int:
        """The number of classes, including class 0 for an empty slot."""
        return len(self.words) * _MAX_CLASS_LENGTH + 1

    def replace_words(self, other: "Lexicon") -> Self:
        """Return a copy with the words of `other`. Existing rows keep their meaning."""
        words = {types: [] for types in self.words} | other.words
        return type(self)(name=other.name, words=words, embedded_words=self.embedded_words)

    def add_embedded_words(self, text: str, lengths: _Ids) -> Self:
        """Return a copy that embeds the frequent words of `text`, which concatenates sentences of `lengths`."""
        counts = np.bincount(self._find_matches(text, lengths)[0])
        frequent = [self._sorted_words[index] for index in np.flatnonzero(counts >= _MIN_WORD_COUNT)]
        embedded_words = list(dict.fromkeys(self.embedded_words + frequent))
        return type(self)(name=self.name, words=self.words, embedded_words=embedded_words)

    def has_match(self, text: str) -> bool:
        return any(self._automaton.iter(text.translate(_FOLDING_TABLE)))

    def encode(self, text: str, lengths: _Ids) -> _Ids:
        """Return the words at each character of `text`, which concatenates sentences of `lengths`.

        The shape is (len(text), SET_COUNT, SET_SIZE). A slot holds `word_row * class_count + class`, or 0 if empty.
        """
        indices, starts, ends = self._find_matches(text, lengths)
        word_lengths = ends - starts
        indices = indices.repeat(word_lengths)
        offsets = np.arange(len(indices)) - (word_lengths.cumsum() - word_lengths).repeat(word_lengths)
        is_first, is_last = offsets == 0, offsets == (word_lengths - 1).repeat(word_lengths)
        cells = (starts.repeat(word_lengths) + offsets) * SET_COUNT + np.where(is_first, 3 * is_last, 1 + is_last)
        slots = np.zeros((len(text) * SET_COUNT, SET_SIZE), np.int64)
        for slot in slots.T:
            np.maximum.at(slot, cells, indices)
            is_remaining = slot[cells] != indices
            cells, indices = cells[is_remaining], indices[is_remaining]
            slot[:] = self._feature_ids[slot]
        return slots.reshape(len(text), SET_COUNT, SET_SIZE)

    def _find_matches(self, text: str, lengths: _Ids) -> tuple[_Ids, _Ids, _Ids]:
        """Return the index in `_sorted_words`, the start and the end of each match within one sentence."""
        matches = self._automaton.iter(text.translate(_FOLDING_TABLE))
        last_rows, indices = np.fromiter(chain.from_iterable(matches), np.int64).reshape(-1, 2).T
        starts = last_rows + 1 - self._word_lengths[indices]
        is_inside = starts >= (lengths.cumsum() - lengths).repeat(lengths)[last_rows]
        return indices[is_inside], starts[is_inside], last_rows[is_inside] + 1

    @cached_property
    def _sorted_words(self) -> list[str]:
        """Shortest first, after an empty word for an empty slot."""
        return ["", *sorted(chain.from_iterable(self.words.values()), key=len)]

    @cached_property
    def _word_lengths(self) -> _Ids:
        return np.fromiter(map(len, self._sorted_words), np.int64)

    @cached_property
    def _feature_ids(self) -> _Ids:
        """The value of a slot for each of `_sorted_words`."""
        ids = {
            word: index * _MAX_CLASS_LENGTH + min(len(word), _MAX_CLASS_LENGTH)
            for index, words in enumerate(self.words.values())
            for word in words
        }
        for row, word in enumerate(self.embedded_words, 1):
            if word in ids:
                ids[word] += row * self.class_count
        return np.array([0, *(ids[word] for word in self._sorted_words[1:])], np.int64)

    @cached_property
    def _automaton(self) -> Any:
        automaton = ahocorasick.Automaton(ahocorasick.STORE_INTS)
        for index, word in enumerate(self._sorted_words[1:], 1):
            automaton.add_word(word, index)
        automaton.make_automaton()
        return automaton


def read_lexicon(path: str) -> Lexicon:
    """Read a file with one word on each line, optionally followed by a frequency, which is ignored, and a type."""
    types_by_word: dict[str, set[str]] = defaultdict(set)
    for line_number, (word, *fields) in _read_rows(path):
        types = [field for field in fields if not _NUMBER_PATTERN.fullmatch(field)]
        if len(types) > 1 or len(word) > _MAX_WORD_LENGTH:
            raise InputError(
                f"{path}: line {line_number}: expected one word of up to {_MAX_WORD_LENGTH} characters, and at most "
                f"one type. {_TAB_HINT}"
            )
        types_by_word[word.translate(_FOLDING_TABLE)].update(types)
    if not types_by_word:
        raise InputError(f"the lexicon {path} has no words")
    if len(set[str]().union(*types_by_word.values())) > len(types_by_word):
        raise InputError(f"the lexicon {path} has more types than words: the word must be the first field of a line")
    words = defaultdict(list)
    for word, word_types in types_by_word.items():
        words["\t".join(sorted(word_types))].append(word)
    return Lexicon(name=Path(path).name, words=words)


def _read_rows(path: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the nonempty fields of each line that has any.

    The delimiter is a tab if the file has one, a comma or semicolon if every line has one, and otherwise a space.
    """
    text = read_text(Path(path).expanduser()).removeprefix("\ufeff")
    lines = {line_number: line for line_number, line in enumerate(text.split("\n"), 1) if line.strip()}
    common_delimiters = (delimiter for delimiter in ",;" if all(delimiter in line for line in lines.values()))
    delimiter = "\t" if "\t" in text else next(common_delimiters, None)
    has_bare_word = not delimiter and any(len(line.split()) == 1 for line in lines.values())
    for line_number, line in lines.items():
        try:
            fields = next(csv.reader([line], delimiter=delimiter)) if delimiter else line.split()
        except csv.Error as error:
            raise InputError(f"{path}: line {line_number}: {error}") from None
        if has_bare_word and len(fields) > 1:
            raise InputError(f"{path}: line {line_number} may be one word, or a word and its type. {_TAB_HINT}")
        if fields := [field.strip() for field in fields if field.strip()]:
            yield line_number, fields
