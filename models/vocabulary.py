"""Map text to feature ids, with one row for each code point, so that labels stay aligned with the text."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from operator import not_
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from ..corpora.characters import fold_character
from .lexicon import Lexicon

Ids = NDArray[np.int64]

# Feature names.
CHARACTERS = "characters"
BIGRAMS = "bigrams"
WORDS = "words"
CODE_POINTS = "code_points"

# ASCII substitutes for the Chinese punctuation that BERT's vocabulary lacks.
_PUNCTUATION_SUBSTITUTES = dict(zip("“”‘’—―–…", "\"\"''---.", strict=True))
_UNRESOLVED = -1
# A bigram's key is `first_id << _ID_BITS | second_id`.
_ID_BITS = 32


class Vocabulary(BaseModel):
    """`bigrams[i]` has the id `i + 1`, and any other pair has 0. `bigrams` is None for a model without that feature.

    With `includes_text`, the features include the code points themselves.
    """

    model_config = ConfigDict(frozen=True)

    characters: dict[str, int] = {}
    unknown: int = 0
    bigrams: list[str] | None = None
    lexicon: Lexicon | None = Field(default=None, exclude_if=not_)
    includes_text: bool = Field(default=False, exclude_if=not_)

    def replace(self, **fields: Any) -> Self:
        """Return a copy with other `fields`. `model_copy` would also copy the cached lookup tables."""
        return type(self)(**{name: getattr(self, name) for name in type(self).model_fields} | fields)

    def add_characters(self, texts: Iterable[str], min_count: int = 1) -> Self:
        """Return a copy with the characters that occur at least `min_count` times. Existing ids are unchanged."""
        counts: Counter[str] = Counter()
        for character, count in Counter("".join(texts)).items():
            counts[fold_character(character)] += count
        frequent = {character for character, count in counts.items() if count >= min_count}
        added = sorted(frequent - self.characters.keys())
        ids = {character: index for index, character in enumerate(added, len(self.characters) + 1)}
        return self.replace(characters=self.characters | ids)

    def add_bigrams(self, texts: Sequence[str], min_count: int) -> Self:
        """Return a copy with the pairs of known characters that occur at least `min_count` times."""
        all_keys = self._compute_bigram_keys(self.encode_characters(texts), _find_last_rows(_count_characters(texts)))
        keys, counts = np.unique(all_keys, return_counts=True)
        by_id = {index: character for character, index in self.characters.items()}
        id_pairs = (divmod(key, 1 << _ID_BITS) for key in keys[counts >= min_count].tolist())
        added = [by_id[first] + by_id[second] for first, second in id_pairs if first in by_id and second in by_id]
        bigrams = list(dict.fromkeys((self.bigrams or []) + added))
        return self.replace(bigrams=bigrams)

    def add_lexicon(self, lexicon: Lexicon, texts: Sequence[str]) -> Self:
        """Return a copy with `lexicon`, which embeds the words that are frequent in `texts`."""
        return self.replace(lexicon=lexicon.add_embedded_words("".join(texts), _count_characters(texts)))

    def encode(self, texts: Sequence[str]) -> dict[str, Ids]:
        """Return the ids of each feature for the concatenated `texts`, shape (character_count, ...)."""
        return self.encode_code_points(to_code_points(texts), _count_characters(texts))

    def encode_characters(self, texts: Sequence[str]) -> Ids:
        """Return the character ids of the concatenated `texts`."""
        return self._look_up_code_points(to_code_points(texts))

    def encode_code_points(
        self, code_points: Ids, lengths: Ids, is_masked: NDArray[np.bool_] | None = None, boundaries: Ids | None = None
    ) -> dict[str, Ids]:
        """Return every feature of `code_points`, which concatenate sentences of `lengths`.

        For augmentation, the characters at `is_masked` are unknown, and no bigram spans an offset in `boundaries`.
        Like any unknown character, a masked one still matches the lexicon and is still in the text.
        """
        character_ids = self._look_up_code_points(code_points)
        if is_masked is not None:
            character_ids[is_masked] = self.unknown
        features = {CHARACTERS: character_ids}
        if self.bigrams is not None:
            last_rows = _find_last_rows(lengths)
            if boundaries is not None:
                last_rows = np.append(last_rows, boundaries - 1)
            known_keys, bigram_ids = self._bigram_index
            keys = self._compute_bigram_keys(character_ids, last_rows)
            indices = np.searchsorted(known_keys, keys)
            features[BIGRAMS] = np.where(known_keys[indices] == keys, bigram_ids[indices], 0)
        if self.lexicon:
            features[WORDS] = self.lexicon.encode(to_text(code_points), lengths)
        if self.includes_text:
            features[CODE_POINTS] = code_points
        return features

    def _look_up_code_points(self, code_points: Ids) -> Ids:
        # Read the attribute once: concurrent first calls each create a table, and the last replaces the others.
        table = self._ids_by_code_point
        for code_point in set(code_points[table[code_points] == _UNRESOLVED].tolist()):
            table[code_point] = self._look_up_character(chr(code_point))
        return table[code_points].astype(np.int64)

    def _look_up_character(self, character: str) -> int:
        folded = fold_character(character)
        forms = (character, folded, character.lower(), folded.lower(), _PUNCTUATION_SUBSTITUTES.get(character, ""))
        return next((self.characters[form] for form in forms if form in self.characters), self.unknown)

    def _compute_bigram_keys(self, character_ids: Ids, last_rows: Ids) -> Ids:
        next_ids = np.roll(character_ids, -1)
        next_ids[last_rows] = self.unknown
        return character_ids << _ID_BITS | next_ids

    @cached_property
    def _ids_by_code_point(self) -> NDArray[np.int32]:
        """A lookup table that `encode_characters` fills lazily."""
        return np.full(sys.maxunicode + 1, _UNRESOLVED, np.int32)

    @cached_property
    def _bigram_index(self) -> tuple[Ids, Ids]:
        """The sorted keys and their ids. A sentinel key keeps every `searchsorted` result in range."""
        keys = [self.characters[pair[0]] << _ID_BITS | self.characters[pair[1]] for pair in self.bigrams or []]
        table = np.array([*keys, np.iinfo(np.int64).max], np.int64)
        order = table.argsort()
        return table[order], order + 1


def to_code_points(texts: Sequence[str]) -> Ids:
    """Return the code points of the concatenated `texts`."""
    return np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<u4").astype(np.int64)


def to_text(code_points: Ids) -> str:
    """The inverse of `to_code_points`."""
    return code_points.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")


def _count_characters(texts: Sequence[str]) -> Ids:
    return np.array([len(text) for text in texts], np.int64)


def _find_last_rows(lengths: Ids) -> Ids:
    return np.cumsum(lengths[lengths > 0]) - 1
