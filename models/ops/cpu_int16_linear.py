"""A linear layer for inference in 16-bit integers, for CPUs with AVX2 that have no faster type than float32.

One instruction multiplies twice as many int16 as float32. Each row of the inputs and of the weight is scaled to a
Euclidean norm of 32,767 and rounded. By the Cauchy-Schwarz inequality, no sum of products can then overflow int32. The
relative error of a product is about sqrt(I) / 80,000, or 0.0003 for a width of 768.

N is rows, I is the input width and O is the output width.
"""

from copy import deepcopy
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic
from torch import Tensor, nn

from ..cpu.compiler import VECTOR_BYTES, kernel
from ..cpu.simd import allocate_aligned, round_up
from ..cpu.threads import get_thread_count, parallel_map, split_evenly

HAS_AVX2 = "+avx2" in get_host_cpu_features()
# With AVX-512, float32 has the wider registers, and is as fast.
IS_INT16_FASTER = HAS_AVX2 and VECTOR_BYTES == 64

_NORM = 32767
# A tile's sums fill 8 of the 16 registers, beyond which LLVM spills.
# A block of rows stays in the L2 cache while the weight is streamed.
_TILE_ROWS, _TILE_COLUMNS, _BLOCK_ROWS = 4, 16, 48
_INT32 = ir.IntType(32)
_SUMS, _PAIRS = ir.VectorType(_INT32, 8), ir.VectorType(ir.IntType(16), 16)
_FLOATS = ir.VectorType(ir.FloatType(), 8)


class _Operands(NamedTuple):
    """`out` is (N, O), `rows` (N, I / 2) and `panels` (O / 16, I / 2, 16). An int32 of the last two is two int16."""

    out: np.ndarray
    rows: np.ndarray
    row_scales: np.ndarray
    panels: np.ndarray
    column_scales: np.ndarray
    bias: np.ndarray


class Int16Linear(nn.Module):
    """Computes `linear` on float32 inputs and outputs, without gradients."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        # Some models read these directly.
        self.weight, self.bias, self.out_features = linear.weight, linear.bias, linear.out_features
        rows, self._scales = _quantize_rows(linear.weight.detach(), _TILE_COLUMNS)
        # For each pair of inputs, a panel has that pair of weights of its 16 outputs.
        panels = rows.view(np.int32).reshape(-1, _TILE_COLUMNS, rows.shape[1] // 2).transpose(0, 2, 1)
        self._panels = allocate_aligned(panels.shape, np.int32)
        self._panels[:] = panels
        self._bias = np.zeros_like(self._scales)
        if linear.bias is not None:
            self._bias[: self.out_features] = linear.bias.detach().numpy()

    def forward(self, inputs: Tensor) -> Tensor:
        rows, scales = _quantize_rows(inputs.reshape(-1, inputs.shape[-1]), _TILE_ROWS)
        out = torch.empty(len(rows), len(self._bias))
        operands = _Operands(out.numpy(), rows.view(np.int32), scales, self._panels, self._scales, self._bias)
        slices = split_evenly(len(self._panels), get_thread_count())
        parallel_map(lambda index: _multiply(operands, slices[index].start, slices[index].stop), len(slices))
        return out[: inputs.shape[:-1].numel(), : self.out_features].reshape(*inputs.shape[:-1], -1)


def copy_with_int16_layers[Module: nn.Module](model: Module) -> Module:
    """Return a copy of `model` that shares its parameters, and in which each linear layer is an `Int16Linear`."""
    model = deepcopy(model, {id(parameter): parameter for parameter in model.parameters()})
    for module in list(model.modules()):
        for name, child in module.named_children():
            if type(child) is nn.Linear:
                setattr(module, name, Int16Linear(child))
    return model


def _quantize_rows(matrix: Tensor, row_multiple: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the int16 rows, zero-padded to an even width and to `row_multiple`, and the scale that restores each."""
    row_count, width = matrix.shape
    scales = np.zeros(round_up(row_count, row_multiple), np.float32)
    scales[:row_count] = (torch.linalg.vector_norm(matrix, dim=1) / _NORM).clamp_min_(1e-30).numpy()
    rows = np.zeros((len(scales), round_up(width, 2)), np.int16)
    _round_rows(rows, matrix.contiguous().numpy(), scales)
    return rows, scales


@kernel
def _round_rows(rows: np.ndarray, matrix: np.ndarray, scales: np.ndarray) -> None:
    for row in range(len(matrix)):
        factor = np.float32(1) / scales[row]
        for column in range(matrix.shape[1]):
            rows[row, column] = np.int32(np.rint(matrix[row, column] * factor))


@cast(Any, intrinsic)
def _multiply_tile(_: Any, operands: Any, start_row: Any, panel_index: Any) -> Any:
    """The microkernel: compute the tile of `out` at `start_row`, in the columns of one panel."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, rows, row_scales, panels, column_scales, bias = (
            context.make_array(array_type)(context, builder, value)
            for array_type, value in zip(operands, cgutils.unpack_tuple(builder, arguments[0]), strict=True)
        )
        pair_count, out_width = (builder.extract_value(array.shape, 1) for array in (rows, out))
        constant = pair_count.type
        row_indices = [builder.add(arguments[1], constant(row)) for row in range(_TILE_ROWS)]

        def locate(array: Any, row: Any, width: Any, column: Any) -> Any:
            return builder.gep(array.data, [builder.add(builder.mul(row, width), column)])

        def locate_halves(array: Any, row: Any, width: Any, column: Any, vector_type: Any) -> list[Any]:
            """Return pointers to the two vectors that hold a tile's columns."""
            pointer = builder.bitcast(locate(array, row, width, column), vector_type.as_pointer())
            return [pointer, builder.gep(pointer, [constant(1)])]

        def load_halves(*location: Any) -> list[Any]:
            return [builder.load(pointer, align=1) for pointer in locate_halves(*location)]

        def broadcast(pointer: Any, vector_type: Any) -> Any:
            lanes = builder.insert_element(vector_type(ir.Undefined), builder.load(pointer), _INT32(0))
            return builder.shuffle_vector(lanes, lanes, _SUMS(None))

        function_type = ir.FunctionType(_SUMS, [_PAIRS, _PAIRS])
        multiply_pairs = cgutils.get_or_insert_function(builder.module, function_type, "llvm.x86.avx2.pmadd.wd")
        sums = [[cgutils.alloca_once_value(builder, _SUMS(None)) for _ in range(2)] for _ in row_indices]
        with cgutils.for_range(builder, pair_count) as loop:
            panel_row = builder.add(builder.mul(arguments[2], pair_count), loop.index)
            weights = load_halves(panels, panel_row, constant(_TILE_COLUMNS), constant(0), _PAIRS)
            for row, row_sums in zip(row_indices, sums, strict=True):
                inputs = builder.bitcast(broadcast(locate(rows, row, pair_count, loop.index), _SUMS), _PAIRS)
                for total, weight in zip(row_sums, weights, strict=True):
                    products = builder.call(multiply_pairs, [inputs, weight])
                    builder.store(builder.add(builder.load(total), products), total)
        column = builder.mul(arguments[2], constant(_TILE_COLUMNS))
        scales, offsets = (
            load_halves(array, constant(0), out_width, column, _FLOATS) for array in (column_scales, bias)
        )
        for row, row_sums in zip(row_indices, sums, strict=True):
            row_scale = broadcast(builder.gep(row_scales.data, [row]), _FLOATS)
            pointers = locate_halves(out, row, out_width, column, _FLOATS)
            for total, scale, offset, pointer in zip(row_sums, scales, offsets, pointers, strict=True):
                value = builder.fmul(builder.sitofp(builder.load(total), _FLOATS), builder.fmul(row_scale, scale))
                builder.store(builder.fadd(value, offset), pointer, align=1)

    return types.none(operands, types.intp, types.intp), emit


@kernel
def _multiply(operands: _Operands, start_panel: int, stop_panel: int) -> None:
    """Compute the columns of `operands.out` that belong to these panels."""
    row_count = len(operands.rows)
    for block_start in range(0, row_count, _BLOCK_ROWS):
        for panel_index in range(start_panel, stop_panel):
            for start_row in range(block_start, min(block_start + _BLOCK_ROWS, row_count), _TILE_ROWS):
                _multiply_tile(operands, start_row, panel_index)
