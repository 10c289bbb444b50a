"""Find the sentence boundaries of a file that has one token per line, and lacks the blank lines between sentences."""

import re
from collections.abc import Sequence
from itertools import accumulate

from ..errors import LineError
from .defects import MISSING_BOUNDARIES, DefectCollector

# A file with more runs of tokens than this has its boundaries marked.
MAX_UNSPLIT_RUNS = 100
# Runs that are longer than this on average are not sentences or paragraphs.
_MAX_MEAN_RUN_TOKENS = 2000
# A file with a single run is one text unless it has at least this many boundaries.
_MIN_BOUNDARIES = 2
_SENTENCE_END = re.compile(r"[。！？!?]+[”’』」）》]*")
# For text that has ASCII or full-width periods instead of `。`. A decimal point does not match.
_PERIOD = re.compile(r"(?<![\dA-Za-z.])[.．｡]+[”’』」）》]*")


def find_missing_boundaries(runs: Sequence[tuple[int, Sequence[str]]], defects: DefectCollector) -> list[list[int]]:
    """Return, for each `(line, tokens)` in `runs`, the indices of the tokens that follow sentence-final punctuation.

    All lists are empty if `runs` are already sentences. Raise `LineError` if they are not and have no punctuation.
    """
    no_boundaries = [[] for _ in runs]
    token_count = sum(len(tokens) for _, tokens in runs)
    has_long_runs = len(runs) <= MAX_UNSPLIT_RUNS and token_count > _MAX_MEAN_RUN_TOKENS * len(runs)
    if not (has_long_runs or len(runs) == 1):
        return no_boundaries
    boundaries = [_find_sentence_starts(tokens) for _, tokens in runs]
    first_line, _ = runs[0]
    if sum(map(len, boundaries)) >= _MIN_BOUNDARIES:
        defects.record_defect(MISSING_BOUNDARIES, first_line)
        return boundaries
    if has_long_runs and len(runs) == 1:
        raise LineError(
            first_line,
            f"{token_count:,} tokens follow with no blank line and no sentence-final punctuation. "
            "Add a blank line after each sentence.",
        )
    return no_boundaries


def _find_sentence_starts(tokens: Sequence[str]) -> list[int]:
    text = "".join(tokens)
    patterns = [_SENTENCE_END] if "。" in text else [_SENTENCE_END, _PERIOD]
    end_offsets = {match.end() for pattern in patterns for match in pattern.finditer(text)}
    return [index for index, offset in enumerate(accumulate(map(len, tokens[:-1])), 1) if offset in end_offsets]
