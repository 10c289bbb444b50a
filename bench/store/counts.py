"""`counts.npz`: the test predictions' counts again as arrays, so that the bootstrap loads hundreds of runs quickly."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import get_args
from zipfile import BadZipFile

import numpy as np

from ...corpora.errors import InputError
from ...corpora.splits import MIN_DOCUMENTS
from ..metrics.scoring import Match
from .predictions import PredictionRow
from .records import Record

COUNTS_FILE = "counts.npz"
_UNITS_KEY = "units"
# The columns of a count table.
_COLUMN_COUNT = 5
_SENTENCE, _TYPE, _CORRECT, _PREDICTED, _GOLD = range(_COLUMN_COUNT)


def build_count_arrays(rows: Sequence[PredictionRow]) -> dict[str, np.ndarray]:
    """Return the int32 arrays of `counts.npz`, by name.

    Each match mode has a table of (sentence index, type index, correct, predicted, gold), where types are indexed in
    sorted order. `units` has each sentence's resampling unit index: that of its document, or of the sentence itself.
    """
    entity_types = sorted({entity_type for row in rows for entity_type in row.counts})
    type_indices = {entity_type: index for index, entity_type in enumerate(entity_types)}
    arrays = {}
    for match in get_args(Match):
        table = [
            (sentence_index, type_indices[entity_type], *counts)
            for sentence_index, row in enumerate(rows)
            for entity_type, counts in row.get_counts(match).items()
        ]
        arrays[match] = np.array(table, np.int32).reshape(-1, _COLUMN_COUNT)
    arrays[_UNITS_KEY] = np.array(_assign_unit_indices(rows), np.int32)
    return arrays


def write_counts(run_directory: Path, rows: Sequence[PredictionRow]) -> None:
    np.savez_compressed(run_directory / COUNTS_FILE, allow_pickle=False, **build_count_arrays(rows))


def read_counts(run_directory: Path, *array_names: str) -> list[np.ndarray]:
    """Return the named arrays of a run. Raises `InputError` if the file is missing or damaged."""
    return read_arrays(run_directory / COUNTS_FILE, *array_names)


def read_arrays(path: Path, *array_names: str) -> list[np.ndarray]:
    """Return the named arrays of the .npz file `path`. Raises `InputError` if it is missing or damaged."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            return [archive[name] for name in array_names]
    except (OSError, EOFError, KeyError, TypeError, ValueError, BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is missing or damaged: {error}") from None


def read_unit_indices(run_directory: Path) -> np.ndarray:
    """Return each test sentence's resampling unit index, shape (sentence_count,)."""
    return read_counts(run_directory, _UNITS_KEY)[0]


def read_f1_terms(
    runs: Sequence[Record], match: Match, unit_indices: np.ndarray, entity_types: Sequence[str | None]
) -> np.ndarray:
    """Return each unit's terms in the numerator and denominator of F1, shape (type_count, run_count, 2, unit_count).

    None in `entity_types` selects all types together. A type that a run lacks has zeros.
    """
    unit_count = unit_indices.max() + 1
    terms = np.zeros((len(entity_types), len(runs), 2, unit_count), np.float32)
    for run_index, run in enumerate(runs):
        table = _read_count_table(run.directory, match, len(unit_indices))
        stored_types = sorted(run.scores.per_type)
        for type_index, entity_type in enumerate(entity_types):
            if entity_type is None:
                rows = table
            elif entity_type in stored_types:
                rows = table[table[:, _TYPE] == stored_types.index(entity_type)]
            else:
                continue
            row_units = unit_indices[rows[:, _SENTENCE]]
            numerators, denominators = terms[type_index, run_index]
            numerators[:] = np.bincount(row_units, 2 * rows[:, _CORRECT], unit_count)
            denominators[:] = np.bincount(row_units, rows[:, _PREDICTED] + rows[:, _GOLD], unit_count)
    return terms


def _read_count_table(run_directory: Path, match: Match, sentence_count: int) -> np.ndarray:
    (table,) = read_counts(run_directory, match)
    prefix = f"{run_directory / COUNTS_FILE} is damaged: array {match!r}"
    if table.shape[1:] != (_COLUMN_COUNT,):
        raise InputError(f"{prefix} must have shape (row_count, {_COLUMN_COUNT}), got {table.shape}")
    if len(table) and not 0 <= table[:, _SENTENCE].min() <= table[:, _SENTENCE].max() < sentence_count:
        raise InputError(f"{prefix} has a sentence index outside the test split's {sentence_count} sentences")
    return table


def _assign_unit_indices(rows: Sequence[PredictionRow]) -> list[int]:
    has_documents = len({row.document for row in rows}) >= MIN_DOCUMENTS
    units = [row.document if has_documents and row.document else index for index, row in enumerate(rows)]
    unit_indices = {unit: index for index, unit in enumerate(dict.fromkeys(units))}
    return [unit_indices[unit] for unit in units]
