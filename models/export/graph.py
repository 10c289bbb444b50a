"""Trace a network to an ONNX graph, from feature ids and sentence lengths to the head's scores."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import onnx
import torch
from onnx import helper
from onnxscript import optimizer
from torch import Tensor, nn

from ...corpora.errors import InputError
from ..batch import Batch, Layout
from ..devices import CPU
from ..network import Network
from ..vocabulary import CHARACTERS
from .config import LENGTHS_INPUT, SCORES_OUTPUT
from .operators import ATTENTION_FUNCTION, ONNX_BACKEND, OPSET_VERSION, translate_searchsorted

# Distinct sizes above 1, so that tracing neither equates two dimensions nor fixes one.
_EXAMPLE_LENGTHS = (37, 2, 4)
# A temporary input, whose size is the maximum sentence length. A size that is computed from data cannot be traced.
_PADDING_INPUT = "padding"


class _TensorInterface(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, features: dict[str, Tensor], lengths: Tensor, padding: Tensor) -> Tensor:
        return self.network(Batch(features, Layout(lengths, features[CHARACTERS].shape[0], padding.shape[0])))


def trace_network(network: Network) -> onnx.ModelProto:
    """Return the graph for sentences that fit in one window. `network` cannot predict afterwards."""
    network.move_to(CPU, ONNX_BACKEND).eval().window = sys.maxsize
    ids = network.config.vocabulary.encode(["例" * length for length in _EXAMPLE_LENGTHS])
    features = {name: torch.from_numpy(values) for name, values in ids.items()}
    try:
        with _suppress_exporter_messages():
            program = torch.onnx.export(
                _TensorInterface(network).eval(),
                (features, torch.tensor(_EXAMPLE_LENGTHS), torch.zeros(max(_EXAMPLE_LENGTHS))),
                dynamic_shapes=({name: {0: "rows"} for name in features}, {0: "sentences"}, {0: "max_length"}),
                input_names=[*features, LENGTHS_INPUT, _PADDING_INPUT],
                output_names=[SCORES_OUTPUT],
                opset_version=OPSET_VERSION,
                custom_translation_table={torch.ops.aten.searchsorted.Tensor: translate_searchsorted},
                optimize=False,
                verbose=False,
            )
            assert program
            # Without limits, every transposed weight becomes one constant, which quantization can find.
            optimizer.optimize(program.model, input_size_limit=sys.maxsize, output_size_limit=sys.maxsize)
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"cannot trace {network.config.recipe.model} to ONNX: {cause}") from error
    model = program.model_proto
    _derive_padding_input(model.graph)
    add_functions(model, ATTENTION_FUNCTION)
    # The metadata has stack traces, with this machine's paths.
    for item in (model.graph, *model.graph.node, *model.graph.initializer, *model.graph.value_info):
        del item.metadata_props[:]
    return model


def add_functions(model: onnx.ModelProto, *sources: str) -> None:
    """Define each function of `sources`, in ONNX's text syntax, that a node of `model` calls."""
    called_names = {node.op_type for node in model.graph.node}
    for function in map(onnx.parser.parse_function, sources):
        if function.name in called_names:
            model.functions.append(function)
            for opset in (helper.make_opsetid(function.domain, 1), *function.opset_import):
                if all(opset.domain != imported.domain for imported in model.opset_import):
                    model.opset_import.append(opset)


def _derive_padding_input(graph: onnx.GraphProto) -> None:
    """Replace the last input with a tensor of the same size, which the graph computes from the lengths."""
    del graph.input[-1]
    graph.node.insert(0, helper.make_node("ConstantOfShape", ["padding_shape"], [_PADDING_INPUT]))
    graph.node.insert(0, helper.make_node("ReduceMax", [LENGTHS_INPUT], ["padding_shape"]))


@contextmanager
def _suppress_exporter_messages() -> Iterator[None]:
    """They concern torch's internals, and optional packages such as torchvision."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
