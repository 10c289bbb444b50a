"""Convert a graph's embedding tables and matrix products to int8.

Each output channel of a weight has its own scale, and so does each row of an input. ONNX Runtime's dynamic quantization
has one scale for the whole input, which would make a sentence's entities depend on the other sentences of its batch.
"""

from collections.abc import Iterator

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .graph import add_functions
from .operators import DOMAIN, OPSET_VERSION

# A CPU without VNNI adds two products in 16 bits, and 2 * 255 * 64 is the most that cannot saturate.
_MAX_WEIGHT = 64
_MAX_EMBEDDING = 127
# A smaller matrix, such as that of a tagging head, would gain no speed.
_MIN_WEIGHT_COUNT = 2**15
_HEADER = f'<domain: "{DOMAIN}", opset_import: ["": {OPSET_VERSION}, "com.microsoft": 1]>'
_FUNCTIONS = (
    """QuantizeRows (rows) => (quantized, row_scales) {
        last_axis = Constant<value = int64[1] {-1}>()
        one = Constant<value = float {1}>()
        zero_point = Constant<value = uint8 {128}>()
        max_level = Constant<value = float {127}>()
        min_magnitude = Constant<value = float {1e-20}>()
        magnitudes = Abs(rows)
        row_maxima = ReduceMax(magnitudes, last_axis)
        ranges = Max(row_maxima, min_magnitude)
        row_scales = Div(ranges, max_level)
        factors = Div(max_level, ranges)
        levels = Mul(rows, factors)
        quantized = QuantizeLinear(levels, one, zero_point)
    }""",
    """QuantizedMatMul (quantized, row_scales, weights, column_scales) => (product) {
        one = Constant<value = float {1}>()
        zero_point = Constant<value = uint8 {128}>()
        unscaled = com.microsoft.MatMulIntegerToFloat(quantized, weights, one, column_scales, zero_point)
        product = Mul(unscaled, row_scales)
    }""",
    """QuantizedGather (table, row_scales, ids) => (rows) {
        quantized = Gather(table, ids)
        scales = Gather(row_scales, ids)
        levels = Cast<to = 1>(quantized)
        rows = Mul(levels, scales)
    }""",
)


def quantize_graph(model: onnx.ModelProto) -> None:
    """Quantize `model` in place. LSTMs, attention, normalization and small matrices stay in float32."""
    graph = model.graph
    nodes = list(_Quantizer(graph).rewrite_nodes())
    used_names = {name for node in nodes for name in node.input}
    del graph.node[:]
    graph.node.extend(nodes)
    for items in (graph.initializer, graph.value_info):
        for index in reversed(range(len(items))):
            if items[index].name not in used_names:
                del items[index]
    add_functions(model, *(_HEADER + source for source in _FUNCTIONS))


class _Quantizer:
    """Each weight and each input is quantized once, however many nodes read it."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph
        self._matrices = {
            tensor.name: tensor
            for tensor in graph.initializer
            if tensor.data_type == onnx.TensorProto.FLOAT
            and len(tensor.dims) == 2
            and np.prod(tensor.dims) >= _MIN_WEIGHT_COUNT
        }
        self._defined_names: set[str] = set()

    def rewrite_nodes(self) -> Iterator[onnx.NodeProto]:
        for node in self._graph.node:
            attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
            is_plain = attributes.get("alpha", 1) == attributes.get("beta", 1) == 1 and not attributes.get("transA")
            if node.op_type == "Gather" and node.input[0] in self._matrices and not attributes.get("axis"):
                table = self._add_weights(node.input[0], "rows", is_transposed=False, is_table=True)
                yield helper.make_node("QuantizedGather", [*table, node.input[1]], node.output, domain=DOMAIN)
            elif node.op_type in ("MatMul", "Gemm") and node.input[1] in self._matrices and is_plain:
                yield from self._rewrite_product(node, bool(attributes.get("transB")))
            else:
                yield node

    def _rewrite_product(self, node: onnx.NodeProto, is_transposed: bool) -> Iterator[onnx.NodeProto]:
        rows, matrix, *bias = node.input
        quantized_rows = [f"{rows}.uint8", f"{rows}.scales"]
        if self._define_name(quantized_rows[0]):
            yield helper.make_node("QuantizeRows", [rows], quantized_rows, domain=DOMAIN)
        weights = self._add_weights(matrix, "transposed" if is_transposed else "columns", is_transposed, is_table=False)
        product = [f"{node.output[0]}.product"] if bias else node.output
        yield helper.make_node("QuantizedMatMul", [*quantized_rows, *weights], product, domain=DOMAIN)
        if bias:
            yield helper.make_node("Add", [*product, *bias], node.output)

    def _add_weights(self, name: str, suffix: str, is_transposed: bool, is_table: bool) -> list[str]:
        """Return the names of the int8 values and the scales of the matrix `name`: by row if `is_table`."""
        names = [f"{name}.{suffix}.int8", f"{name}.{suffix}.scales"]
        if self._define_name(names[0]):
            matrix = numpy_helper.to_array(self._matrices[name])
            matrix = matrix.T if is_transposed else matrix
            maxima = np.abs(matrix).max(int(is_table), keepdims=is_table).clip(min=1e-20)
            scales = maxima / (_MAX_EMBEDDING if is_table else _MAX_WEIGHT)
            arrays = np.rint(matrix / scales).astype(np.int8), scales
            self._graph.initializer.extend(map(numpy_helper.from_array, arrays, names))
        return names

    def _define_name(self, name: str) -> bool:
        """Return whether `name` is new."""
        is_new = name not in self._defined_names
        self._defined_names.add(name)
        return is_new
