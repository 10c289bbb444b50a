"""The vector-matrix products of the CPU kernels: sum-product for forward-backward, and max-plus for Viterbi.

A sparse product runs the dense product on a packed block, and then adds the entries outside the block one by one.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from ..cpu.compiler import inline, subroutine
from ..cpu.simd import DOUBLE_LANES, Vector, allocate_aligned, broadcast, load, maximum, round_up, store
from .types import Floats, Ints, SparsityPattern


class SparseMatrix(NamedTuple):
    """The fields of a `SparsityPattern`, with buffers that `pack_sparse_matrix` fills.

    `panels` (panel_count, len(rows), DOUBLE_LANES) holds the block, and `entry_values` the other entries. Block columns
    beyond the panels equal the last stored column. `vectors` is a scratch buffer for the block's operand and result.
    """

    rows: Ints
    columns: Ints
    entry_rows: Ints
    entry_columns: Ints
    entry_values: Floats
    panels: np.ndarray
    vectors: Floats


def allocate_sparse_matrix(pattern: SparsityPattern, is_constant: bool) -> SparseMatrix:
    """If `is_constant`, all values of the block are equal, so one panel represents it."""
    row_count, width = len(pattern.rows), DOUBLE_LANES if is_constant else round_up(len(pattern.columns), DOUBLE_LANES)
    panels = allocate_aligned((width // DOUBLE_LANES, row_count, DOUBLE_LANES), np.float64)
    return SparseMatrix(*pattern, np.empty(len(pattern.entry_rows)), panels, np.empty((2, max(row_count, width))))


@subroutine
def pack_sparse_matrix(dense: Floats, sparse: SparseMatrix) -> None:
    """Copy the values in the pattern of `sparse` from `dense`, which may be a transposed view."""
    rows, columns, entry_rows, entry_columns, entry_values, panels, _ = sparse
    for panel in range(len(panels)):
        for i in range(len(rows)):
            for lane in range(DOUBLE_LANES):
                panels[panel, i, lane] = dense[rows[i], columns[min(panel * DOUBLE_LANES + lane, len(columns) - 1)]]
    for index in range(len(entry_values)):
        entry_values[index] = dense[entry_rows[index], entry_columns[index]]


@inline
def compute_sum_product(vectors: Floats, t: int, matrix: Floats, j: int) -> Vector:
    """Return the vector at column `j` of `vectors[t] @ matrix`. Four independent accumulators hide the latency."""
    sum0 = sum1 = sum2 = sum3 = broadcast(vectors, t, 0) * 0.0
    unrolled_count = len(matrix) - len(matrix) % 4
    for i in range(0, unrolled_count, 4):
        sum0 += broadcast(vectors, t, i) * load(matrix, i, j)
        sum1 += broadcast(vectors, t, i + 1) * load(matrix, i + 1, j)
        sum2 += broadcast(vectors, t, i + 2) * load(matrix, i + 2, j)
        sum3 += broadcast(vectors, t, i + 3) * load(matrix, i + 3, j)
    for i in range(unrolled_count, len(matrix)):
        sum0 += broadcast(vectors, t, i) * load(matrix, i, j)
    return (sum0 + sum1) + (sum2 + sum3)


@inline
def compute_max_plus_product(vectors: Floats, t: int, matrix: Floats, j: int) -> Vector:
    """Return the vector at column `j` of the maximum over i of `vectors[t, i] + matrix[i]`."""
    max0 = max1 = broadcast(vectors, t, 0) + load(matrix, 0, j)
    for i in range(len(matrix) % 2, len(matrix), 2):
        max0 = maximum(broadcast(vectors, t, i) + load(matrix, i, j), max0)
        max1 = maximum(broadcast(vectors, t, i + 1) + load(matrix, i + 1, j), max1)
    return maximum(max0, max1)


@inline
def fill_sparse_product(out: Floats, vector: Floats, matrix: SparseMatrix, is_max_plus: bool) -> None:
    """Fill the row `out` with the sum-product, or the max-plus product, of the row `vector` and `matrix`."""
    rows, columns, entry_rows, entry_columns, entry_values, panels, vectors = matrix
    for i in range(len(rows)):
        vectors[0, i] = vector[np.uintp(rows[i])]  # An unsigned index needs no check for wraparound.
    zero = np.intp(0)
    for panel in range(len(panels)):
        if is_max_plus:
            store(vectors, 1, panel * DOUBLE_LANES, compute_max_plus_product(vectors, zero, panels[panel], zero))
        else:
            store(vectors, 1, panel * DOUBLE_LANES, compute_sum_product(vectors, zero, panels[panel], zero))
    for j in range(len(out)):
        out[j] = -inf if is_max_plus else 0.0
    for j in range(len(columns)):
        out[np.uintp(columns[j])] = vectors[1, np.uintp(min(j, len(panels) * DOUBLE_LANES - 1))]
    for index in range(len(entry_values)):
        operand, value, j = vector[np.uintp(entry_rows[index])], entry_values[index], np.uintp(entry_columns[index])
        out[j] = max(out[j], operand + value) if is_max_plus else out[j] + operand * value
