"""General matrix multiplication (GEMM) inside kernels, at peak throughput and without the call overhead of a BLAS.

A tile of six output rows stays in registers while a panel of the right operand is streamed. Every width is a multiple
of the lane count. A floating-point left operand may have any strides, so it may be a transposed view. A bfloat16 left
operand requires bfloat16 panels. Shapes are (M, K) for the left operand, (K, N) for the right and (M, N) for `out`.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from .compiler import inline, kernel, subroutine
from .packing import (
    Matrix,
    allocate_panels,
    allocate_scratch,
    are_bf16_panels,
    copy_matrix,
    count_row_words,
    fill_panels,
)
from .simd import (
    FLOAT_LANES,
    REGISTER_WORDS,
    Vector,
    allocate_aligned,
    broadcast,
    load,
    multiply_add,
    round_up,
    store,
    transpose_block,
)
from .threads import choose_task_count, parallel_map, split_evenly

# The scratch buffers of `sum_outer_products`: the packed right operand, and a block of the left, packed and transposed.
Workspace = tuple[np.ndarray, np.ndarray, Matrix]
# Rows of the right operand that `accumulate_product` packs at a time, so that a panel stays in the L1 cache.
PANEL_DEPTH = 128
# Rows of the left operand per block. Blocks are multiples of the tile height, and transposed blocks of the lane count.
_BLOCK_ROWS, _TRANSPOSED_BLOCK_ROWS = 48, 96
# Below this, waking a thread costs more than it saves.
_MIN_MULTIPLICATIONS_PER_TASK = 2**18


@inline
def _store_result(out: Matrix, row: int, column: int, value: Vector, accumulate: bool) -> None:
    store(out, row, column, value + load(out, row, column) if accumulate else value)


@inline
def _multiply_tile(
    out: Matrix, row0: int, column: int, left: Matrix, panel: Matrix, accumulate: bool, tile_rows: int
) -> None:
    """The microkernel: compute `tile_rows` rows of `left @ panel` from `row0`, into one vector of `out` at `column`.

    `tile_rows` is a constant (1, 2, 4 or 6), so the compiler eliminates the accumulators that are not stored.
    """
    last_row = row0 + tile_rows - 1
    row1, row2 = min(row0 + 1, last_row), min(row0 + 2, last_row)
    row3, row4 = min(row0 + 3, last_row), min(row0 + 4, last_row)
    right = load(panel, 0, 0)
    sum0 = multiply_add(-0.0, broadcast(left, row0, 0), right)
    sum1 = multiply_add(-0.0, broadcast(left, row1, 0), right)
    sum2 = multiply_add(-0.0, broadcast(left, row2, 0), right)
    sum3 = multiply_add(-0.0, broadcast(left, row3, 0), right)
    sum4 = multiply_add(-0.0, broadcast(left, row4, 0), right)
    sum5 = multiply_add(-0.0, broadcast(left, last_row, 0), right)
    for k in range(1, count_row_words(left)):
        right = load(panel, k, 0)
        sum0 = multiply_add(sum0, broadcast(left, row0, k), right)
        sum1 = multiply_add(sum1, broadcast(left, row1, k), right)
        sum2 = multiply_add(sum2, broadcast(left, row2, k), right)
        sum3 = multiply_add(sum3, broadcast(left, row3, k), right)
        sum4 = multiply_add(sum4, broadcast(left, row4, k), right)
        sum5 = multiply_add(sum5, broadcast(left, last_row, k), right)
    _store_result(out, row0, column, sum0, accumulate)
    if tile_rows > 1:
        _store_result(out, row1, column, sum1, accumulate)
    if tile_rows > 2:
        _store_result(out, row2, column, sum2, accumulate)
        _store_result(out, row3, column, sum3, accumulate)
    if tile_rows > 4:
        _store_result(out, row4, column, sum4, accumulate)
        _store_result(out, last_row, column, sum5, accumulate)


@subroutine
def _multiply_panel(out: Matrix, column: int, left: Matrix, panel: Matrix, accumulate: bool) -> None:
    """Compute `left @ panel` tile by tile, into the one-vector-wide strip of `out` that starts at `column`."""
    row, row_count = np.intp(0), len(left)
    # Two tiles of four rows are faster than one of six and one of two.
    while row_count - row >= 6 and row_count - row != 8:
        _multiply_tile(out, row, column, left, panel, accumulate, np.intp(6))
        row += 6
    while row_count - row >= 4:
        _multiply_tile(out, row, column, left, panel, accumulate, np.intp(4))
        row += 4
    if row_count - row >= 2:
        _multiply_tile(out, row, column, left, panel, accumulate, np.intp(2))
        row += 2
    if row < row_count:
        _multiply_tile(out, row, column, left, panel, accumulate, np.intp(1))


@inline
def multiply_packed(out: Matrix, left: Matrix, panels: np.ndarray, accumulate: bool = False) -> None:
    """Compute `out = left @ right`, or `+=` with `accumulate`, where `panels` is `pack_matrix(right)`."""
    for index in range(len(panels)):
        _multiply_panel(out[:, 0:], index * panels.shape[2], left[:, 0:], panels[index], np.bool_(accumulate))


@inline
def accumulate_product(out: Matrix, left: Matrix, right: Matrix, panel: Matrix) -> None:
    """Compute `out += left @ right` in float32 or float64. `panel` is a scratch buffer of `PANEL_DEPTH` vectors."""
    for start in range(0, len(right), PANEL_DEPTH):
        depth = min(PANEL_DEPTH, len(right) - start)
        for column in range(0, right.shape[1], panel.shape[1]):
            for row in range(depth):
                store(panel, row, 0, load(right, start + row, column))
            _multiply_panel(out[:, 0:], column, left[:, start : start + depth], panel, np.bool_(True))


def allocate_workspace(max_depth: int, max_width: int, use_bf16: bool) -> Workspace:
    """Return the scratch buffers for `sum_outer_products` with a `right` of at most (max_depth, max_width)."""
    depth = round_up(max_depth, FLOAT_LANES)
    return (
        allocate_panels(depth, max_width, use_bf16),
        allocate_panels(depth, _TRANSPOSED_BLOCK_ROWS, use_bf16),
        allocate_scratch(_TRANSPOSED_BLOCK_ROWS, depth, use_bf16),
    )


@subroutine
def sum_outer_products(out: Matrix, left: Matrix, right: Matrix, accumulate: bool, workspace: Workspace) -> None:
    """Compute `out = left.T @ right`, or `+=` with `accumulate`: the GEMM of a weight gradient.

    `left` is (K, M) and `right` is (K, N). `out` is (M, N), or has fewer rows if the last ones are not needed.
    """
    right_panels, left_panels, transposed = workspace
    fill_panels(right, right_panels)
    depth = len(left) + len(left) % 2
    for start in range(0, len(out), _TRANSPOSED_BLOCK_ROWS):
        row_count = min(_TRANSPOSED_BLOCK_ROWS, len(out) - start)
        fill_panels(left[:, start : start + _TRANSPOSED_BLOCK_ROWS], left_panels)
        for row in range(0, row_count, REGISTER_WORDS):
            lane = row % FLOAT_LANES
            for word in range(0, count_row_words(transposed[:, :depth]), REGISTER_WORDS):
                transpose_block(left_panels[row // FLOAT_LANES], word, lane, transposed[row - lane :])
        panel_count = right.shape[1] // FLOAT_LANES
        multiply_packed(out[start:], transposed[:row_count, :depth], right_panels[:panel_count], accumulate)


def compute_affine(inputs: Matrix, panels: np.ndarray, bias: Matrix, out: Matrix) -> None:
    """Compute `out = inputs @ right + bias` in parallel, where `panels` is `pack_matrix(right)` and `bias` is (1, N).

    The result for a row does not depend on the other rows.
    """
    tasks = build_affine_tasks(inputs, panels, bias, out)
    parallel_map(lambda task_index: tasks[task_index](), len(tasks))


def build_affine_tasks(inputs: Matrix, panels: np.ndarray, bias: Matrix, out: Matrix) -> list[Callable[[], None]]:
    """Return one task per thread that together perform `compute_affine`.

    Each task is a bare kernel call, because a thread that waits for the GIL is slow to wake.
    """
    tasks = []
    for rows, panel_range in _partition_gemm(len(inputs), len(panels), panels[0].size):
        input_block = allocate_scratch(_BLOCK_ROWS, inputs.shape[1], are_bf16_panels(panels))
        product_block = allocate_aligned((_BLOCK_ROWS, FLOAT_LANES))
        start_column = panel_range.start * FLOAT_LANES
        tasks.append(
            partial(
                _compute_affine_partition,
                inputs[rows],
                panels[panel_range],
                start_column,
                bias,
                input_block,
                product_block,
                out[rows],
            )
        )
    return tasks


def _partition_gemm(row_count: int, panel_count: int, panel_size: int) -> list[tuple[slice, slice]]:
    """Return the rows and the panels of each task. With few rows, loading the panels dominates, so they are split."""
    task_count = choose_task_count(row_count * panel_count * panel_size, _MIN_MULTIPLICATIONS_PER_TASK)
    if row_count >= _BLOCK_ROWS * task_count:
        return [(rows, slice(0, panel_count)) for rows in split_evenly(row_count, task_count)]
    return [(slice(0, row_count), panels) for panels in split_evenly(panel_count, min(task_count, panel_count))]


@kernel
def _compute_affine_partition(
    inputs: Matrix,
    panels: np.ndarray,
    start_column: int,
    bias: Matrix,
    input_block: Matrix,
    product_block: Matrix,
    out: Matrix,
) -> None:
    """Compute the columns of `out = inputs @ right + bias` that `panels` covers, from `start_column`.

    `input_block` (_BLOCK_ROWS, K) and `product_block` (_BLOCK_ROWS, FLOAT_LANES) are scratch buffers.
    """
    for start in range(0, len(inputs), _BLOCK_ROWS):
        row_count = min(_BLOCK_ROWS, len(inputs) - start)
        copy_matrix(inputs[start : start + row_count], input_block)
        for index in range(len(panels)):
            multiply_packed(product_block, input_block[:row_count, : inputs.shape[1]], panels[index : index + 1])
            column = start_column + index * FLOAT_LANES
            for row in range(row_count):
                store(out, start + row, column, load(product_block, row, 0) + load(bias, 0, column))
