"""jieba's part-of-speech tagger as a baseline for person, place and organization names."""

import logging
from collections.abc import Iterator
from importlib import metadata
from importlib.util import find_spec
from typing import Any
from warnings import catch_warnings

from ...corpora.errors import InputError

# ICTCLAS tags, with the two that jieba's dictionary adds for person names.
_TYPES_BY_TAG = {"nr": "PER", "nrfg": "PER", "nrt": "PER", "ns": "LOC", "nt": "ORG"}


class JiebaTagger:
    """Returns each word that `jieba.posseg` tags as a name, with the default dictionary and HMM."""

    types = ("LOC", "ORG", "PER")
    url = "https://github.com/fxsjy/jieba"
    # jieba's author names these corpora among the sources of its dictionary and HMM.
    extra_data = ("jieba (People's Daily 1998, MSR)",)
    may_have_seen_test = True

    def __init__(self) -> None:
        if not find_spec("jieba"):
            raise InputError("this baseline needs the jieba package: pip install jieba")
        self.version = metadata.version("jieba")
        self.description = f"the words that jieba.posseg {self.version} tags as {', '.join(_TYPES_BY_TAG)}"
        with catch_warnings(action="ignore"):  # Its source has invalid escape sequences.
            import jieba.posseg
        jieba.setLogLevel(logging.WARNING)
        self._tokenizer: Any = jieba.posseg.dt

    def __call__(self, text: str) -> Iterator[tuple[int, int, str]]:
        start = 0
        for word, tag in self._tokenizer.cut(text):
            if tag in _TYPES_BY_TAG:
                yield start, start + len(word), _TYPES_BY_TAG[tag]
            start += len(word)
