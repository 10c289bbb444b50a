"""Split long text into overlapping windows."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .host_layout import HostLayout, concatenate_ranges
from .vocabulary import Ids


@dataclass(frozen=True, slots=True)
class Window:
    """`text[start:end]` is encoded, and only the scores of `text[keep_start:keep_end]` are kept."""

    start: int
    end: int
    keep_start: int
    keep_end: int


class WindowGroup(NamedTuple):
    """Windows of `lengths` that are encoded together. They read the batch's `rows`, and keep their own `kept_rows`."""

    lengths: Ids
    rows: Ids
    kept_rows: Ids


def group_windows(layout: HostLayout, window_size: int, lookahead: int, max_characters: int) -> list[WindowGroup]:
    """Split each sentence into windows, in groups of about `max_characters`. The kept rows are in the batch's order."""
    bounds = [
        (offset + window.start, offset + window.end, offset + window.keep_start, offset + window.keep_end)
        for offset, length in zip(layout.host_starts.tolist(), layout.host_lengths.tolist(), strict=True)
        for window in split_into_windows(length, window_size, lookahead)
    ]
    groups, group_size = [], max(1, max_characters // window_size)
    for first in range(0, len(bounds), group_size):
        starts, ends, keep_starts, keep_ends = np.array(bounds[first : first + group_size], np.int64).T
        lengths = ends - starts
        kept_rows = concatenate_ranges(HostLayout(lengths).host_starts + keep_starts - starts, keep_ends - keep_starts)
        groups.append(WindowGroup(lengths, concatenate_ranges(starts, lengths), kept_rows))
    return groups


def split_into_windows(text_length: int, window_size: int, lookahead: int = 0) -> list[Window]:
    """Return windows that cover `text_length` characters, each index kept by exactly one.

    The window that keeps a character also contains the next `lookahead`. Around those, it has an eighth of
    `window_size` as context on each side, or less if `lookahead` exceeds half of `window_size`.
    """
    if text_length <= window_size:
        return [Window(0, text_length, 0, text_length)]
    if lookahead >= window_size:
        raise ValueError(f"lookahead={lookahead} must be less than window_size={window_size}")
    keepable_size, last_start = window_size - lookahead, text_length - window_size
    starts = [*range(0, last_start, keepable_size - min(window_size // 4, keepable_size // 2)), last_start]
    midpoints = ((start + keepable_size + next_start) // 2 for start, next_start in pairwise(starts))
    kept_ranges = pairwise([0, *midpoints, text_length])
    return [Window(start, start + window_size, *kept) for start, kept in zip(starts, kept_ranges, strict=True)]
