"""Multi-pattern string search with an Aho-Corasick automaton."""

from collections.abc import Iterable, Iterator
from typing import Any

import ahocorasick


class StringMatcher:
    """Searches a text for all `patterns` at once, in time that does not grow with their number."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._automaton: Any = ahocorasick.Automaton()
        for pattern in patterns:
            self._automaton.add_word(pattern, pattern)
        self._automaton.make_automaton()

    def find_matches(self, text: str) -> Iterator[tuple[int, str]]:
        """Yield `(start, pattern)` for every occurrence in `text`, including overlapping ones."""
        if len(self._automaton) == 0:  # An empty automaton raises an error when searched.
            return
        for last_index, pattern in self._automaton.iter(text):
            yield last_index + 1 - len(pattern), pattern
