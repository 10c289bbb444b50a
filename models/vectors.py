"""Read pretrained character vectors from a word2vec text file, one line at a time."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..corpora.characters import fold_character
from ..corpora.errors import InputError

_REPLACEMENT_CHARACTER = "\ufffd"


def read_vectors(path: str) -> dict[str, NDArray[np.float32]]:
    """Return the vectors of single characters, keyed by their folded form. Longer tokens are skipped."""
    vectors: dict[str, NDArray[np.float32]] = {}
    dimension = 0
    for line_number, token, values in _read_entries(path):
        if len(token) != 1:
            continue
        try:
            vector = np.array(values.split(), np.float32)
        except ValueError as error:
            raise InputError(f"{path}: line {line_number}: {error}") from None
        dimension = dimension or len(vector)
        if not dimension or len(vector) != dimension or not np.isfinite(vector).all():
            expected = dimension or "one or more"
            raise InputError(f"{path}: line {line_number}: expected {expected} finite numbers after {token!r}")
        folded = fold_character(token)
        if folded == token or folded not in vectors:
            vectors[folded] = vector
    if not vectors:
        raise InputError(f"{path} has no vector for a single character")
    return vectors


def _read_entries(path: str) -> Iterator[tuple[int, str, str]]:
    """Yield the line number, the token and the unparsed values of each line after the optional header.

    word2vec truncates a long word in the middle of a character, so a few undecodable tokens are skipped.
    """
    encoding_error = InputError(f"{path} is not UTF-8 text. Vectors must be in word2vec's text format.")
    undecodable_count = non_ascii_count = 0
    try:
        with Path(path).expanduser().open(encoding="utf-8-sig", errors="replace") as file:
            lines = ((line_number, line) for line_number, line in enumerate(file, 1) if line.strip())
            first_line = next(lines, (0, ""))
            fields = first_line[1].split()
            is_header = len(fields) == 2 and all(field.isdigit() for field in fields)
            for line_number, line in lines if is_header else chain([first_line], lines):
                token, _, values = line.replace("\t", " ").partition(" ")
                if _REPLACEMENT_CHARACTER in values or "\0" in line:
                    raise encoding_error
                non_ascii_count += not token.isascii()
                if _REPLACEMENT_CHARACTER in token:
                    undecodable_count += 1
                else:
                    yield line_number, token, values
    except OSError as error:
        raise InputError(f"cannot read the vectors {path}: {error.strerror}") from error
    # In another encoding, such as GBK, most Chinese tokens are undecodable.
    if 2 * undecodable_count > non_ascii_count:
        raise encoding_error
