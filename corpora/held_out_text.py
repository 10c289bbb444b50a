"""Detect the text that repeats part of a dev or test sentence, however the two were divided into sentences."""

from collections.abc import Iterable, Iterator

from .segmentation import split_into_segments
from .string_search import StringMatcher

# Windows at this stride match every common substring of `_WINDOW_LENGTH + _WINDOW_STRIDE - 1` characters.
_WINDOW_LENGTH, _WINDOW_STRIDE = 12, 4
# A shorter sentence, such as 谢谢, occurs inside unrelated text, so it matches only a whole segment.
_MIN_CONTAINED_LENGTH = 6


class HeldOutText:
    """An index of the held-out `texts`. It ignores width, case, spaces and punctuation."""

    def __init__(self, texts: Iterable[str]) -> None:
        all_segments = [split_into_segments(text) for text in texts]
        self._segments = {segment for segments in all_segments for segment in segments}
        self._matcher = StringMatcher(
            window for segments in all_segments for window in _generate_windows("".join(segments))
        )

    def overlaps(self, text: str) -> bool:
        """Return whether `text` shares a segment or a long substring with a held-out text, or contains one."""
        segments = split_into_segments(text)
        return not self._segments.isdisjoint(segments) or any(self._matcher.find_matches("".join(segments)))


def _generate_windows(text: str) -> Iterator[str]:
    if len(text) >= _MIN_CONTAINED_LENGTH:
        for start in range(0, max(0, len(text) - _WINDOW_LENGTH) + 1, _WINDOW_STRIDE):
            yield text[start : start + _WINDOW_LENGTH]
