"""Recover a mention from the `word` of a transformers pipeline, which is decoded from tokens and not copied from text.

Decoding puts spaces between Chinese characters, and may lower the case, drop accents, keep `##` or write `[UNK]`.
"""

import glob
import re
import unicodedata
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

_UNKNOWN_TOKEN = re.compile(r"\[UNK\]|<unk>")
# Whitespace, combining accents, and the control and format characters that tokenizers drop.
_DROPPED_CATEGORIES = ("Zs", "Zl", "Zp", "Mn", "Cc", "Cf")


def restore_mention(text: str, word: str, start: Any, end: Any) -> str:
    """Return the part of `text` that `word` was decoded from, or else `word`.

    That part is at `start` and `end`. Slow tokenizers give None for both, and then it is the first occurrence.
    """
    if start is None and end is None:
        return word if word in text else _find_first_occurrence(text, word) or word
    mention = text[start:end] if type(start) is int and type(end) is int else ""
    # A difference in whitespace alone is left for `resolve_offsets`, which uses it to rank offset conventions.
    if not mention or "".join(mention.split()) == "".join(word.split()):
        return word
    pattern = "?*".join(glob.escape(_normalize(part)) for part in _UNKNOWN_TOKEN.split(word))
    return mention if fnmatchcase(_normalize(mention), pattern) else word


def _find_first_occurrence(text: str, word: str) -> str | None:
    normalized_text, source_indices = _normalize_with_indices(text)
    normalized_word = _normalize(word)
    if not normalized_word or (index := normalized_text.find(normalized_word)) < 0:
        return None
    return text[source_indices[index] : source_indices[index + len(normalized_word) - 1] + 1]


@lru_cache(maxsize=1)
def _normalize_with_indices(text: str) -> tuple[str, list[int]]:
    """Return the normalized `text`, and the index in `text` of each of its characters."""
    parts = list(map(_normalize, text))
    return "".join(parts), [index for index, part in enumerate(parts) for _ in part]


def _normalize(text: str) -> str:
    characters = unicodedata.normalize("NFKD", text).casefold().replace("#", "")
    return "".join(character for character in characters if unicodedata.category(character) not in _DROPPED_CATEGORIES)
