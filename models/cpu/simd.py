"""A SIMD vector type for kernels, since numba's auto-vectorizer cannot keep a tile of accumulators in registers.

A vector is two of the CPU's widest registers, with float32 or float64 lanes. It supports `+ - * /` with another
vector or a scalar. LLVM lowers it to the instructions that the machine has.

A uint16 matrix holds bfloat16: `load` converts them to float32 and `store` rounds to them. A word is 32 bits: one
float32 or two adjacent bfloat16. A CPU without AVX512-BF16 emulates the same arithmetic in several instructions.
"""

import operator
from collections.abc import Callable
from ctypes import addressof, c_char
from math import prod
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .compiler import HAS_BF16, VECTOR_BYTES

Vector = Any
# Takes an LLVM IR builder and two operands, emits an operation and returns its result.
_BinaryEmitter = Callable[[Any, Any, Any], Any]
# The float32 and float64 lanes of a vector.
FLOAT_LANES, DOUBLE_LANES = VECTOR_BYTES // 4, VECTOR_BYTES // 8
REGISTER_WORDS = FLOAT_LANES // 2
_CACHE_LINE_BYTES = 64
_INT32 = ir.IntType(32)
_BF16_VECTOR, _WORD_VECTOR = ir.VectorType(ir.IntType(16), FLOAT_LANES), ir.VectorType(_INT32, FLOAT_LANES)
_AVX512_FLOATS, _AVX512_WORDS = ir.VectorType(ir.FloatType(), 16), ir.VectorType(_INT32, 16)


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def allocate_aligned(shape: tuple[int, ...], dtype: type = np.float32) -> np.ndarray:
    """Return an uninitialized array aligned to a cache line, unlike numpy's. A load across two lines is slow."""
    buffer = np.empty(prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE_BYTES, np.uint8)
    offset = -addressof(c_char.from_buffer(buffer)) % _CACHE_LINE_BYTES  # pyright: ignore[reportArgumentType]
    return np.ndarray(shape, dtype, buffer, offset)


class _VectorType(types.Type):
    def __init__(self, element: Any) -> None:
        super().__init__(f"vector({element})")
        self.element = element
        self.lanes = 8 * VECTOR_BYTES // element.bitwidth


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        element_type = manager.lookup(vector_type.element).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element_type, vector_type.lanes))


def _intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    """`typer` takes the argument types, and returns a signature and the function that emits the LLVM IR."""
    return cast(Any, intrinsic)(typer)


def _emit_pointer(context: Any, builder: Any, argument_types: Any, arguments: Any, pointee_type: Any) -> Any:
    """Return the address of `matrix[row, column]`, the first three `arguments`, as a pointer to `pointee_type`."""
    array = context.make_array(argument_types[0])(context, builder, arguments[0])
    indices = [context.cast(builder, arguments[i], argument_types[i], types.intp) for i in (1, 2)]
    pointer = cgutils.get_item_pointer(context, builder, argument_types[0], array, indices)
    return builder.bitcast(pointer, pointee_type.as_pointer())


def _get_vector_type(matrix: Any) -> _VectorType:
    return _VectorType(types.float32 if matrix.dtype == types.uint16 else matrix.dtype)


def _emit_splat(context: Any, builder: Any, value: Any, value_type: Any, vector_type: _VectorType) -> Any:
    """Return the scalar `value` in every lane, or `value` itself if it is already a vector."""
    if value_type == vector_type:
        return value
    undefined = ir.Constant(context.get_value_type(vector_type), ir.Undefined)
    element = context.cast(builder, value, value_type, vector_type.element)
    zero_indices = ir.Constant(ir.VectorType(_INT32, vector_type.lanes), None)
    return builder.shuffle_vector(builder.insert_element(undefined, element, _INT32(0)), undefined, zero_indices)


@_intrinsic
def is_bf16(_: Any, matrix: Any) -> Any:
    """Return whether `matrix` holds bfloat16, as a compile-time constant."""
    return types.boolean(matrix), lambda context, *_: context.get_constant(types.boolean, matrix.dtype == types.uint16)


@_intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Return the vector that starts at `matrix[row, column]`. The row must be contiguous and long enough."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result_type = context.get_value_type(signature.return_type)
        if matrix.dtype != types.uint16:
            return builder.load(_emit_pointer(context, builder, signature.args, arguments, result_type), align=1)
        bf16_bits = builder.load(_emit_pointer(context, builder, signature.args, arguments, _BF16_VECTOR), align=1)
        return builder.bitcast(builder.shl(builder.zext(bf16_bits, _WORD_VECTOR), _WORD_VECTOR(16)), result_type)

    return _get_vector_type(matrix)(matrix, row, column), emit


@_intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    """Write `vector` starting at `matrix[row, column]`. A scalar is written to every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = _emit_splat(context, builder, arguments[3], vector, _get_vector_type(matrix))
        value = _emit_round_to_bf16(builder, value) if matrix.dtype == types.uint16 else value
        builder.store(value, _emit_pointer(context, builder, signature.args, arguments, value.type), align=1)

    return types.none(matrix, row, column, vector), emit


@_intrinsic
def broadcast(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Return `matrix[row, column]` in every lane. For bfloat16, `column` indexes words, for `multiply_add`."""
    element: Any = types.uint32 if matrix.dtype == types.uint16 else matrix.dtype

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element_column = builder.mul(arguments[2], arguments[2].type(element.bitwidth // matrix.dtype.bitwidth))
        pointer = _emit_pointer(
            context, builder, signature.args, [*arguments[:2], element_column], context.get_value_type(element)
        )
        return _emit_splat(context, builder, builder.load(pointer), element, signature.return_type)

    return _VectorType(element)(matrix, row, column), emit


@_intrinsic
def compute_power_of_two(_: Any, exponents: Any) -> Any:
    """Return 2 to the power of each lane, an integer in the exponent range. The minimum exponent minus 1 gives 0."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        float_info, float_type = np.finfo(exponents.element.name), arguments[0].type
        integer_type = ir.VectorType(ir.IntType(float_info.bits), exponents.lanes)
        # Adding 2^mantissa_bits moves the biased exponent into the lowest bits.
        offset = ir.Constant(float_type, float(2**float_info.nmant + float_info.maxexp - 1))
        bits = builder.bitcast(builder.fadd(arguments[0], offset), integer_type)
        return builder.bitcast(builder.shl(bits, ir.Constant(integer_type, float_info.nmant)), float_type)

    return exponents(exponents), emit


@_intrinsic
def round_to_nearest(_: Any, vector: Any) -> Any:
    """Return each lane rounded to the nearest integer, in the same dtype."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = f"llvm.rint.v{vector.lanes}f{vector.element.bitwidth}"
        function_type = ir.FunctionType(arguments[0].type, [arguments[0].type])
        return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)

    return vector(vector), emit


@_intrinsic
def multiply_add(_: Any, accumulator: Any, left: Any, right: Any) -> Any:
    """Return `accumulator + left * right`. A uint32 lane holds two bfloat16, and both products are added."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = _emit_splat(context, builder, arguments[0], accumulator, signature.return_type)
        factors = arguments[1:]
        if left.element != types.uint32:
            return _emit_add(builder, sums, _emit_multiply(builder, *factors))
        if not HAS_BF16:
            high_elements = [builder.and_(pairs, _WORD_VECTOR(0xFFFF0000)) for pairs in factors]
            low_elements = [builder.shl(pairs, _WORD_VECTOR(16)) for pairs in factors]
            for elements in (high_elements, low_elements):
                floats = [builder.bitcast(bits, sums.type) for bits in elements]
                sums = _emit_add(builder, sums, _emit_multiply(builder, *floats))
            return sums
        function_type = ir.FunctionType(_AVX512_FLOATS, [_AVX512_FLOATS, _AVX512_WORDS, _AVX512_WORDS])
        dot_product = cgutils.get_or_insert_function(builder.module, function_type, "llvm.x86.avx512bf16.dpbf16ps.512")
        low_register, high_register = (
            builder.call(dot_product, [_emit_slice(builder, value, value, start, 16) for value in (sums, *factors)])
            for start in (0, 16)
        )
        return _emit_slice(builder, low_register, high_register, 0, 32)

    return _VectorType(types.float32 if left.element == types.uint32 else left.element)(accumulator, left, right), emit


@_intrinsic
def store_row_pair(_: Any, panel: Any, row: Any, even_vector: Any, odd_vector: Any) -> Any:
    """Write two vectors as the even `row` of `panel` and the next. A uint32 panel interleaves them in one row."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def store_row(row_index: Any, value: Any) -> None:
            location = arguments[0], row_index, row_index.type(0)
            pointer = _emit_pointer(context, builder, (panel, types.intp, types.intp), location, value.type)
            builder.store(value, pointer, align=1)

        even_row = context.cast(builder, arguments[1], row, types.intp)
        if panel.dtype == types.uint32:
            even_bits, odd_bits = (_emit_round_to_bf16(builder, value) for value in arguments[2:])
            pairs = _emit_interleave(builder, even_bits, odd_bits, 0, FLOAT_LANES)
            store_row(builder.lshr(even_row, even_row.type(1)), pairs)
        else:
            store_row(even_row, arguments[2])
            store_row(builder.add(even_row, even_row.type(1)), arguments[3])

    return types.none(panel, row, even_vector, odd_vector), emit


@_intrinsic
def transpose_block(_: Any, source: Any, row: Any, word: Any, target: Any) -> Any:
    """Transpose the square block of `REGISTER_WORDS` words a side at `source[row, word]` into `target[word, row]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start_row, start_word = (context.cast(builder, arguments[i], signature.args[i], types.intp) for i in (1, 2))
        register_type, half = ir.VectorType(_INT32, REGISTER_WORDS), REGISTER_WORDS // 2

        def emit_row_pointers(matrix_type: Any, matrix: Any, row_index: Any, word_index: Any) -> list[Any]:
            column = builder.mul(word_index, word_index.type(32 // matrix_type.dtype.bitwidth))
            argument_types = matrix_type, types.intp, types.intp
            locations = ((matrix, builder.add(row_index, row_index.type(i)), column) for i in range(REGISTER_WORDS))
            return [_emit_pointer(context, builder, argument_types, location, register_type) for location in locations]

        source_pointers = emit_row_pointers(source, arguments[0], start_row, start_word)
        block = [builder.load(pointer, align=1) for pointer in source_pointers]
        # Each perfect shuffle rotates the bits of the index (row, column) by one.
        for _ in range(REGISTER_WORDS.bit_length() - 1):
            block = [
                _emit_interleave(builder, block[i], block[i + half], start, half)
                for i in range(half)
                for start in (0, half)
            ]
        for value, pointer in zip(block, emit_row_pointers(target, arguments[3], start_word, start_row), strict=True):
            builder.store(value, pointer, align=1)

    return types.none(source, row, word, target), emit


def _emit_round_to_bf16(builder: Any, floats: Any) -> Any:
    """Return a float32 vector rounded to bfloat16, with ties to even."""
    if not HAS_BF16:
        bits = builder.bitcast(floats, _WORD_VECTOR)
        parity = builder.and_(builder.lshr(bits, _WORD_VECTOR(16)), _WORD_VECTOR(1))
        rounding_bias = builder.add(parity, _WORD_VECTOR(0x7FFF))
        bf16_bits = builder.trunc(builder.lshr(builder.add(bits, rounding_bias), _WORD_VECTOR(16)), _BF16_VECTOR)
        return builder.select(builder.fcmp_unordered("uno", floats, floats), _BF16_VECTOR(0x7FC0), bf16_bits)
    function_type = ir.FunctionType(_BF16_VECTOR, [_AVX512_FLOATS, _AVX512_FLOATS])
    convert = cgutils.get_or_insert_function(builder.module, function_type, "llvm.x86.avx512bf16.cvtne2ps2bf16.512")
    return builder.call(convert, [_emit_slice(builder, floats, floats, start, 16) for start in (16, 0)])


def _emit_interleave(builder: Any, left: Any, right: Any, start: int, lane_count: int) -> Any:
    """Return `lane_count` lanes of each vector from `start`, alternating between `left` and `right`."""
    indices = [lane + offset for lane in range(start, start + lane_count) for offset in (0, left.type.count)]
    return builder.shuffle_vector(left, right, ir.VectorType(_INT32, len(indices))(indices))


def _emit_slice(builder: Any, left: Any, right: Any, start: int, lane_count: int) -> Any:
    """Return `lane_count` lanes from `start` of the concatenation of `left` and `right`."""
    indices = list(range(start, start + lane_count))
    return builder.shuffle_vector(left, right, ir.VectorType(_INT32, lane_count)(indices))


def _register_lanewise(emit_operation: _BinaryEmitter, *functions: Any) -> None:
    """Implement `functions` in kernels by `emit_operation`, for two vectors or for a vector and a scalar."""

    def infer_result_type(left: Any, right: Any) -> Any:
        return next((operand for operand in (left, right) if isinstance(operand, _VectorType)), None)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = (
            _emit_splat(context, builder, value, value_type, signature.return_type)
            for value, value_type in zip(arguments, signature.args, strict=True)
        )
        return emit_operation(builder, left, right)

    for function in functions:
        type_callable(function)(lambda context: infer_result_type)
        for operand_types in ((_VectorType, _VectorType), (_VectorType, types.Float), (types.Float, _VectorType)):
            lower_builtin(function, *operand_types)(emit)


def _build_reduction(emit_operation: _BinaryEmitter) -> Callable[..., Any]:
    """Return an intrinsic that reduces the lanes of a vector to one scalar, as a binary tree of `emit_operation`."""

    @_intrinsic
    def reduce_lanes(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            value = arguments[0]
            while value.type.count > 1:
                half = value.type.count // 2
                low_lanes, high_lanes = (_emit_slice(builder, value, value, start, half) for start in (0, half))
                value = emit_operation(builder, low_lanes, high_lanes)
            return builder.extract_element(value, _INT32(0))

        return vector.element(vector), emit

    return reduce_lanes


def _build_arithmetic_emitter(opcode: str) -> _BinaryEmitter:
    return lambda builder, left, right: getattr(builder, opcode)(left, right, flags=["contract"])


def _build_select_emitter(comparison: str) -> _BinaryEmitter:
    return lambda builder, left, right: builder.select(builder.fcmp_ordered(comparison, left, right), left, right)


def maximum(left: Vector, right: Vector) -> Vector:
    """Return the lane-wise maximum, or `right` where either operand is NaN."""
    return np.where(left > right, left, right)


def minimum(left: Vector, right: Vector) -> Vector:
    """Return the lane-wise minimum, or `right` where either operand is NaN."""
    return np.where(left < right, left, right)


def select_where_positive(condition: Vector, value: Vector) -> Vector:
    """Return `value` in the lanes where `condition` is positive, and 0 in the others."""
    return np.where(condition > 0, value, 0)


def _emit_select_where_positive(builder: Any, condition: Any, value: Any) -> Any:
    zero = ir.Constant(condition.type, None)
    return builder.select(builder.fcmp_ordered(">", condition, zero), value, zero)


_emit_add, _emit_multiply = _build_arithmetic_emitter("fadd"), _build_arithmetic_emitter("fmul")
_emit_maximum, _emit_minimum = _build_select_emitter(">"), _build_select_emitter("<")
_register_lanewise(_emit_select_where_positive, select_where_positive)
_register_lanewise(_emit_add, operator.add, operator.iadd)
_register_lanewise(_build_arithmetic_emitter("fsub"), operator.sub)
_register_lanewise(_emit_multiply, operator.mul)
_register_lanewise(_build_arithmetic_emitter("fdiv"), operator.truediv)
_register_lanewise(_emit_maximum, maximum)
_register_lanewise(_emit_minimum, minimum)
reduce_sum = _build_reduction(_emit_add)
reduce_max = _build_reduction(_emit_maximum)
reduce_min = _build_reduction(_emit_minimum)
