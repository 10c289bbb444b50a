"""A dilated width-3 convolution followed by a ReLU, as subroutines of CPU kernels.

N is rows and C is channels, a multiple of FLOAT_LANES. Winograd's F(4, 3) (Lavin and Gray 2016) computes four adjacent
outputs from six inputs with six products by a (C, C) matrix, where direct convolution needs twelve:

    outputs (4, C) = OUTPUT_TRANSFORM @ [(INPUT_TRANSFORM @ inputs)[m] @ (FILTER_TRANSFORM @ filter)[m] for each m]

Its sums cancel too much for bfloat16, which uses F(2, 3): two outputs from four inputs. A tile is the row indices of
its inputs, with -1 beyond either end of the sentence. No tile spans two sentences. The tile size P is 6 or 4, and m
indexes the P components of a transformed tile, which are stored side by side in one row of P * C columns.
"""

from typing import Any

import numpy as np

from .compiler import inline, kernel, subroutine
from .gemm import Workspace, allocate_workspace, multiply_packed, sum_outer_products
from .packing import ZERO, Matrix, allocate_scratch, fill_zeros, pack_matrix
from .simd import FLOAT_LANES, Vector, allocate_aligned, broadcast, is_bf16, load, maximum, select_where_positive, store


def _stack_variants(fp32_matrix: list[list[int]], bf16_matrix: list[list[int]]) -> np.ndarray:
    """Return the matrices of F(4, 3) and F(2, 3) in one array, the second padded with zeros."""
    stacked = np.zeros((2, *np.shape(fp32_matrix)), np.float32)
    stacked[0] = fp32_matrix
    stacked[1, : len(bf16_matrix), : len(bf16_matrix[0])] = bf16_matrix
    return stacked


_INPUT_TRANSFORM = _stack_variants(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ],
    [[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]],
)
_OUTPUT_TRANSFORM = _stack_variants(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]],
    [[1, 1, 1, 0], [0, 1, -1, -1]],
)
_INPUT_TRANSPOSE, _OUTPUT_TRANSPOSE = _INPUT_TRANSFORM.swapaxes(1, 2).copy(), _OUTPUT_TRANSFORM.swapaxes(1, 2).copy()
_FP32_FILTER_TRANSFORM = (
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]], np.float32) / 24
)
_BF16_FILTER_TRANSFORM = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]], np.float32) / 2
# Output rows per block: enough to amortize loading the filters, and few enough to stay in the L2 cache.
_BLOCK_ROWS = 192

# The tiles (N, 6), and two buffers with a row per tile of a block: the transformed inputs, and the GEMM results.
Scratch = tuple[np.ndarray, Matrix, Matrix]
# The gradient of a block's GEMM results, and the workspace for the filter gradient.
BackwardScratch = tuple[Matrix, Workspace]


def allocate_convolution_scratch(row_count: int, width: int, use_bf16: bool) -> Scratch:
    """Return the scratch buffers that both passes need, for inputs of shape (row_count, width)."""
    tile_count, block_width = _get_block_shape(width, use_bf16)
    tiles = np.empty((row_count, 6), np.int64)
    return tiles, allocate_scratch(tile_count, block_width, use_bf16), allocate_scratch(tile_count, block_width)


def allocate_backward_scratch(width: int, use_bf16: bool) -> BackwardScratch:
    """Return the additional scratch buffers of `convolve_backward`, for `width` channels."""
    tile_count, block_width = _get_block_shape(width, use_bf16)
    return allocate_scratch(tile_count, block_width, use_bf16), allocate_workspace(tile_count, width, use_bf16)


def _get_filter_transform(use_bf16: bool) -> Matrix:
    return _BF16_FILTER_TRANSFORM if use_bf16 else _FP32_FILTER_TRANSFORM


def _get_block_shape(width: int, use_bf16: bool) -> tuple[int, int]:
    tile_size = len(_get_filter_transform(use_bf16))
    return _BLOCK_ROWS // (tile_size - 2), tile_size * width


def pack_filters(filters: np.ndarray, use_bf16: bool, transposed: bool) -> np.ndarray:
    """Return the panels (L, P, ...) of `FILTER_TRANSFORM @ filter`, or of its transpose, for `filters` (L, 3, C, C)."""
    layer_count, _, width, _ = filters.shape
    transform = _get_filter_transform(use_bf16)
    tile_size, panel_count = len(transform), width // FLOAT_LANES
    panels = pack_matrix(_transform_layers(transform, filters).reshape(-1, width), use_bf16, transposed)
    if transposed:
        return panels.reshape(layer_count, tile_size, panel_count, -1, FLOAT_LANES)
    panels = np.moveaxis(panels.reshape(panel_count, layer_count, tile_size, -1, FLOAT_LANES), 0, 2)
    contiguous_panels = allocate_aligned(panels.shape, panels.dtype.type)
    np.copyto(contiguous_panels, panels)
    return contiguous_panels


def compute_filter_gradients(d_transformed_filters: np.ndarray, use_bf16: bool) -> np.ndarray:
    """Return the gradient of the filters (L, 3, C, C), from that of `FILTER_TRANSFORM @ filter` (L, P, C, C)."""
    return _transform_layers(_get_filter_transform(use_bf16).T.copy(), d_transformed_filters)


def _transform_layers(transform: Matrix, layers: np.ndarray) -> np.ndarray:
    out = allocate_aligned((len(layers), len(transform), *layers.shape[2:]))
    _transform_rows(transform, layers.reshape(*layers.shape[:2], -1), out.reshape(*out.shape[:2], -1))
    return out


@kernel
def _transform_rows(transform: Matrix, layers: np.ndarray, out: np.ndarray) -> None:
    """Compute `out` (L, M, width) = `transform` (M, K) @ `layers` (L, K, width), for small M and K."""
    for layer in range(len(layers)):
        rows = layers[layer]
        for j in range(0, rows.shape[1], FLOAT_LANES):
            for m in range(len(transform)):
                value = broadcast(transform, m, 0) * load(rows, 0, j)
                for k in range(1, len(rows)):
                    value += broadcast(transform, m, k) * load(rows, k, j)
                store(out[layer], m, j, value)


@inline
def _get_variant(transformed: Matrix) -> tuple[int, int]:
    """Return the index into the stacked transforms, and the tile size. Both are compile-time constants."""
    return (1, 4) if is_bf16(transformed) else (0, 6)


@subroutine
def _fill_tiles(lengths: np.ndarray, dilation: int, tile_size: int, tiles: np.ndarray) -> int:
    """Fill `tiles` (N, 6) for sentences of `lengths`, and return the tile count.

    A dilated convolution is an undilated one over each phase of a sentence: the positions equal modulo `dilation`.
    """
    tile_count = sentence_start = np.intp(0)
    for length in lengths:
        for phase in range(dilation):
            for first_output in range(phase, length, (tile_size - 2) * dilation):
                for m in range(6):
                    position = first_output + (m - 1) * dilation
                    tiles[tile_count, m] = sentence_start + position if 0 <= position < length else -1
                tile_count += 1
        sentence_start += length
    return int(tile_count)


@inline
def _apply_transform(transform: np.ndarray, variant: int, m: int, vectors: tuple[Vector, ...]) -> Vector:
    """Return `transform[variant, m] @ vectors`. The enclosing loops unroll, so zero coefficients are eliminated."""
    value = broadcast(ZERO, 0, 0) * -1.0
    for k in range(len(vectors)):
        if transform[variant, m, k]:
            value += vectors[k] * transform[variant, m, k]
    return value


@inline
def _load_or_zero(inputs: Matrix, row: Any, j: int) -> Vector:
    return load(inputs, row, j) if row >= 0 else broadcast(ZERO, 0, 0)


@inline
def _load_components(block: Matrix, t: int, j: int, width: int, tile_size: int) -> tuple[Vector, ...]:
    """Return the vector at channel `j` of each component of tile `t`. With a tile size of 4, the last two repeat."""
    return (
        load(block, t, j),
        load(block, t, width + j),
        load(block, t, 2 * width + j),
        load(block, t, 3 * width + j),
        load(block, t, (tile_size - 2) * width + j),
        load(block, t, (tile_size - 1) * width + j),
    )


@inline
def _transform_inputs(inputs: Matrix, tiles: np.ndarray, transformed: Matrix) -> None:
    """Set row t of `transformed` to `INPUT_TRANSFORM @ inputs[tiles[t]]`."""
    width = inputs.shape[1]
    variant, tile_size = _get_variant(transformed)
    for t in range(len(tiles)):
        row0, row1, row2 = tiles[t, 0], tiles[t, 1], tiles[t, 2]
        row3, row4, row5 = tiles[t, 3], tiles[t, 4], tiles[t, 5]
        for j in range(0, width, FLOAT_LANES):
            vectors = (
                _load_or_zero(inputs, row0, j),
                _load_or_zero(inputs, row1, j),
                _load_or_zero(inputs, row2, j),
                _load_or_zero(inputs, row3, j),
                _load_or_zero(inputs, row4, j),
                _load_or_zero(inputs, row5, j),
            )
            for m in range(tile_size):
                store(transformed, t, m * width + j, _apply_transform(_INPUT_TRANSFORM, variant, m, vectors))


@subroutine
def convolve(
    inputs: Matrix,
    lengths: np.ndarray,
    dilation: int,
    panels: np.ndarray,
    bias: Matrix,
    scratch: Scratch,
    outputs: Matrix,
) -> None:
    """Compute `outputs = relu(convolution(inputs) + bias[0])`, both (N, C), for consecutive sentences of `lengths`.

    `panels` is one layer of `pack_filters`.
    """
    tiles, transformed, products = scratch
    width = inputs.shape[1]
    variant, tile_size = _get_variant(transformed)
    tiles = tiles[: _fill_tiles(lengths, dilation, tile_size, tiles)]
    for start in range(0, len(tiles), len(transformed)):
        block = tiles[start : start + len(transformed)]
        _transform_inputs(inputs, block, transformed)
        for m in range(tile_size):
            component = transformed[: len(block), m * width : (m + 1) * width]
            multiply_packed(products[: len(block), m * width :], component, panels[m])
        for t in range(len(block)):
            for j in range(0, width, FLOAT_LANES):
                vectors = _load_components(products, t, j, width, tile_size)
                for m in range(tile_size - 2):
                    if block[t, m + 1] >= 0:
                        value = _apply_transform(_OUTPUT_TRANSFORM, variant, m, vectors) + load(bias, 0, j)
                        store(outputs, block[t, m + 1], j, maximum(0.0, value))


@inline
def _load_relu_gradient(d_outputs: Matrix, outputs: Matrix, row: Any, j: int) -> Vector:
    """Return the gradient of the ReLU's input, or zeros where `row` is -1."""
    return select_where_positive(load(outputs, row, j), load(d_outputs, row, j)) if row >= 0 else broadcast(ZERO, 0, 0)


@subroutine
def convolve_backward(
    d_outputs: Matrix,
    inputs: Matrix,
    outputs: Matrix,
    lengths: np.ndarray,
    dilation: int,
    panels: np.ndarray,
    scratch: Scratch,
    backward_scratch: BackwardScratch,
    d_inputs: Matrix,
    d_transformed_filter: np.ndarray,
    d_bias: Matrix,
) -> None:
    """The backward pass of `convolve`, which applies the transpose of each step. `panels` is packed `transposed`.

    It overwrites `d_inputs` (N, C), and adds to `d_transformed_filter` (P, C, C) and `d_bias[0]`.
    """
    tiles, transformed, d_transformed = scratch
    d_products, workspace = backward_scratch
    width = inputs.shape[1]
    variant, tile_size = _get_variant(transformed)
    tiles = tiles[: _fill_tiles(lengths, dilation, tile_size, tiles)]
    fill_zeros(d_inputs)
    for start in range(0, len(tiles), len(transformed)):
        block = tiles[start : start + len(transformed)]
        _transform_inputs(inputs, block, transformed)
        for t in range(len(block)):
            for j in range(0, width, FLOAT_LANES):
                d0 = _load_relu_gradient(d_outputs, outputs, block[t, 1], j)
                d1 = _load_relu_gradient(d_outputs, outputs, block[t, 2], j)
                d2 = _load_relu_gradient(d_outputs, outputs, block[t, 3], j)
                d3 = _load_relu_gradient(d_outputs, outputs, block[t, 4], j)
                store(d_bias, 0, j, load(d_bias, 0, j) + (d0 + d1 if tile_size == 4 else d0 + d1 + d2 + d3))
                for m in range(tile_size):
                    d_product = _apply_transform(_OUTPUT_TRANSPOSE, variant, m, (d0, d1, d2, d3))
                    store(d_products, t, m * width + j, d_product)
        for m in range(tile_size):
            start_column, stop_column = m * width, (m + 1) * width
            component = transformed[: len(block), start_column:stop_column]
            d_component = d_products[: len(block), start_column:stop_column]
            sum_outer_products(d_transformed_filter[m, :, 0:], component, d_component, np.bool_(True), workspace)
            multiply_packed(d_transformed[: len(block), start_column:], d_component, panels[m])
        for t in range(len(block)):
            for j in range(0, width, FLOAT_LANES):
                vectors = _load_components(d_transformed, t, j, width, tile_size)
                for m in range(tile_size):
                    row = block[t, m]
                    if row >= 0:
                        d_input = load(d_inputs, row, j) + _apply_transform(_INPUT_TRANSPOSE, variant, m, vectors)
                        store(d_inputs, row, j, d_input)
