"""Pack matrices into the memory layout that `gemm` reads.

The right operand of a GEMM is split into panels, each contiguous and one vector wide, so a packed (depth, width)
matrix has shape (width / FLOAT_LANES, depth, FLOAT_LANES). With `use_bf16` the panels are uint32 and half as deep:
each panel row interleaves two matrix rows as bfloat16 pairs.
"""

from typing import TYPE_CHECKING

import numpy as np

from .compiler import VECTOR_BYTES, inline, kernel, subroutine
from .simd import (
    FLOAT_LANES,
    REGISTER_WORDS,
    allocate_aligned,
    broadcast,
    is_bf16,
    load,
    store,
    store_row_pair,
    transpose_block,
)
from .threads import choose_task_count, parallel_map, split_evenly

if TYPE_CHECKING:
    from torch import Tensor

Matrix = np.ndarray
# `broadcast(ZERO, 0, 0)` is a float32 vector of zeros.
ZERO = np.zeros((1, 1), np.float32)
# Below this, waking a thread costs more than it saves.
_MIN_ELEMENTS_PER_TASK = 2**17


def view_as_array(tensor: "Tensor") -> np.ndarray:
    """Return a numpy view of `tensor` for the kernels, with bfloat16 reinterpreted as uint16."""
    import torch  # An exported model uses this module without torch.

    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor.detach()).numpy()


def allocate_scratch(row_count: int, width: int, use_bf16: bool = False) -> Matrix:
    """Return an uninitialized scratch buffer of shape (row_count, width + FLOAT_LANES).

    The extra vector in the row stride prevents cache conflicts between the entries of a column.
    """
    return allocate_aligned((row_count, width + FLOAT_LANES), np.uint16 if use_bf16 else np.float32)


def allocate_panels(depth: int, width: int, use_bf16: bool) -> np.ndarray:
    """Return uninitialized panels for a (depth, width) matrix."""
    if use_bf16:
        return allocate_aligned((width // FLOAT_LANES, depth // 2, FLOAT_LANES), np.uint32)
    return allocate_aligned((width // FLOAT_LANES, depth, FLOAT_LANES), np.float32)


def are_bf16_panels(panels: np.ndarray) -> bool:
    return panels.dtype == np.uint32


def pack_matrix(matrix: Matrix, use_bf16: bool, transposed: bool = False) -> np.ndarray:
    """Return the panels of a contiguous `matrix`, or of its transpose. Both dimensions are multiples of FLOAT_LANES."""
    depth, width = matrix.shape[::-1] if transposed else matrix.shape
    panels = allocate_panels(depth, width, use_bf16)
    task_count = max(1, min(len(panels), choose_task_count(matrix.size, _MIN_ELEMENTS_PER_TASK)))
    partitions = split_evenly(len(panels), task_count)

    def pack_partition(task_index: int) -> None:
        partition = partitions[task_index]
        start = partition.start * FLOAT_LANES
        if transposed:
            _pack_transposed(matrix[start:], allocate_scratch(FLOAT_LANES, depth, use_bf16), panels[partition])
        else:
            _pack_columns(matrix, start, panels[partition])

    parallel_map(pack_partition, task_count)
    return panels


@inline
def count_row_words(matrix: Matrix) -> int:
    """Return the length of a row in elements, or in pairs of elements for bfloat16."""
    return matrix.shape[1] // 2 if is_bf16(matrix) else matrix.shape[1]


@inline
def fill_zeros(matrix: Matrix) -> None:
    for row in range(len(matrix)):
        for column in range(0, matrix.shape[1], VECTOR_BYTES // max(matrix.itemsize, 4)):
            store(matrix, row, column, 0.0)


@inline
def copy_matrix(source: Matrix, target: Matrix) -> None:
    """Copy `source` into the top left corner of `target`, converting to the dtype of `target`."""
    for row in range(len(source)):
        for column in range(0, source.shape[1], FLOAT_LANES):
            store(target, row, column, load(source, row, column))


@subroutine
def fill_panels(matrix: Matrix, panels: np.ndarray) -> None:
    """Pack `matrix` (depth, width) into `panels`. An odd depth is padded with one row of zeros."""
    for start in range(0, len(matrix), REGISTER_WORDS):
        for column in range(0, matrix.shape[1], FLOAT_LANES):
            for row in range(start, min(start + REGISTER_WORDS, len(matrix)), 2):
                odd_row = load(matrix, row + 1, column) if row + 1 < len(matrix) else broadcast(ZERO, 0, 0)
                store_row_pair(panels[column // FLOAT_LANES], row, load(matrix, row, column), odd_row)


@subroutine
def fill_transposed_panels(matrix: Matrix, scratch: Matrix, panels: np.ndarray) -> None:
    """Pack the transpose of `matrix` (width, depth) into `panels`, padding the last panel with zeros.

    `scratch` is at least `allocate_scratch(FLOAT_LANES, depth, use_bf16)`.
    """
    for start in range(0, len(matrix), FLOAT_LANES):
        copy_matrix(matrix[start : start + FLOAT_LANES], scratch)
        fill_zeros(scratch[len(matrix) - start : FLOAT_LANES, : matrix.shape[1]])
        for word in range(0, count_row_words(scratch[:, : matrix.shape[1]]), REGISTER_WORDS):
            for row in range(0, FLOAT_LANES, REGISTER_WORDS):
                transpose_block(scratch, row, word, panels[start // FLOAT_LANES])


@kernel
def _pack_columns(matrix: Matrix, start_column: int, panels: np.ndarray) -> None:
    """Pack as many columns of `matrix` (depth, width) as `panels` holds, from `start_column`."""
    fill_panels(matrix[:, start_column : start_column + len(panels) * FLOAT_LANES], panels)


@kernel
def _pack_transposed(matrix: Matrix, scratch: Matrix, panels: np.ndarray) -> None:
    """Pack the transpose of as many leading rows of `matrix` (width, depth) as `panels` holds."""
    fill_transposed_panels(matrix[: len(panels) * FLOAT_LANES], scratch, panels)
