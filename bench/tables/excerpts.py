"""The parts of a long sentence that a report shows: those around the entities in question."""

from collections.abc import Iterable

# The half-open (start, end) offsets of a part of a text.
Offsets = tuple[int, int]
ELLIPSIS = "…"
# A list shows the context of at most this many entities of one sentence.
MAX_FOCUS_COUNT = 10
_MAX_UNCUT_LENGTH = 120
_CONTEXT_LENGTH = 25


def select_excerpts(text_length: int, focus: Iterable[Offsets]) -> list[Offsets]:
    """Return the whole of a short text, or else the disjoint parts that hold `focus` with its context, in order."""
    if text_length <= _MAX_UNCUT_LENGTH:
        return [(0, text_length)]
    return merge_offsets(
        (max(start - _CONTEXT_LENGTH, 0), min(end + _CONTEXT_LENGTH, text_length)) for start, end in focus
    )


def merge_offsets(offsets: Iterable[Offsets]) -> list[Offsets]:
    """Return the disjoint parts that `offsets` cover, in order. Parts that only touch stay separate."""
    merged: list[Offsets] = []
    for start, end in sorted(offsets):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


def join_excerpts(parts: Iterable[str], excerpts: list[Offsets], text_length: int) -> str:
    """Join `parts`, the formatted `excerpts` of a text, with an ellipsis wherever text is omitted."""
    prefix, suffix = ELLIPSIS * (excerpts[0][0] > 0), ELLIPSIS * (excerpts[-1][1] < text_length)
    return prefix + f" {ELLIPSIS} ".join(parts) + suffix
