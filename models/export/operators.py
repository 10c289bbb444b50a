"""The backend that a network is traced with, which uses the operators that ONNX Runtime computes fastest.

N is the number of rows, B the number of sentences and T the maximum sentence length.
"""

from dataclasses import replace
from typing import Any

import torch
from onnxscript import opset23
from torch import Tensor, nn
from torch.onnx.ops import symbolic

from ..batch import Layout
from ..encoders.idcnn import IDCNN
from ..ops.backend import REFERENCE

OPSET_VERSION = 23
# The domain of the functions that an exported model defines.
DOMAIN = "zhner"
# Padding would change the order of a sum, and quantization would amplify that rounding error. Without any, a sentence's
# scores do not depend on the rest of its batch.
ATTENTION_FUNCTION = f"""
<domain: "{DOMAIN}", opset_import: ["": {OPSET_VERSION}]>
SentenceAttention <head_count> (projected, lengths) => (attended) {{
    sentences = SplitToSequence(projected, lengths)
    results = SequenceMap<body = attend (float[?, 3, ?] sentence) => (float[1, ?, ?] result) {{
        transposed = Transpose<perm = [1, 0, 2]>(sentence)
        query, key, value = Split<axis = 0, num_outputs = 3>(transposed)
        result = Attention<q_num_heads: int = @head_count, kv_num_heads: int = @head_count>(query, key, value)
    }}>(sentences)
    attended = ConcatFromSequence<axis = 1>(results)
}}
"""
# Winograd's F(4, 3) convolution: 4 outputs are `_OUTPUT @ ((_KERNEL @ 3 taps) * (_INPUT @ 6 inputs))`.
_INPUT_TRANSFORM = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_KERNEL_TRANSFORM = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]
_KERNEL_DIVISOR = 24
_OUTPUT_TRANSFORM = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
_TILE_OUTPUTS, _TILE_INPUTS = 4, 6


def translate_searchsorted(starts: Any, row_indices: Any, right: bool = True) -> Any:
    """ONNX has no `searchsorted`. This translates its one use, in `Layout`: count the `starts` up to each row."""
    op: Any = opset23  # Its annotations describe scripts, and reject traced values.
    zeros, ones = op.Sub(row_indices, row_indices), op.Expand(op.Constant(value_int=1), op.Shape(starts))
    return op.CumSum(op.ScatterElements(zeros, starts, ones), op.Constant(value_int=0))


def _compute_attention(projected: Tensor, layout: Layout, dropout_rate: float) -> Tensor:
    row_count, _, head_count, head_width = projected.shape
    attended = symbolic(
        f"{DOMAIN}::SentenceAttention",
        [projected.flatten(2), layout.lengths],
        {"head_count": head_count},
        dtype=projected.dtype,
        shape=(1, row_count, head_count * head_width),
        version=1,
    )
    return attended.view(row_count, head_count, head_width)


def _compute_bilstm(inputs: Tensor, layout: Layout, forward_lstm: nn.LSTM, reverse_lstm: nn.LSTM) -> Tensor:
    def stack_directions(name: str) -> Tensor:
        # torch orders the gates input, forget, cell, output. ONNX orders them input, output, forget, cell.
        gates = torch.stack([getattr(forward_lstm, name), getattr(reverse_lstm, name)]).unflatten(1, (4, -1))
        return gates.index_select(1, torch.tensor([0, 3, 1, 2])).flatten(1, 2)

    hidden_size, sentence_count = forward_lstm.hidden_size, layout.sentence_count
    rows = layout.source_rows.view(sentence_count, -1).T
    biases = torch.cat([stack_directions("bias_ih_l0"), stack_directions("bias_hh_l0")], 1)
    weights = stack_directions("weight_ih_l0"), stack_directions("weight_hh_l0"), biases
    states = symbolic(
        "::LSTM",
        [nn.functional.embedding(rows, inputs), *weights, layout.lengths.int()],
        {"direction": "bidirectional", "hidden_size": hidden_size},
        dtype=inputs.dtype,
        shape=(layout.max_length, 2, sentence_count, hidden_size),
        version=OPSET_VERSION,
    )
    indices = (2 * layout.positions[:, None] + torch.arange(2)) * sentence_count + layout.sentence_indices[:, None]
    return nn.functional.embedding(indices, states.view(-1, hidden_size)).flatten(1)


def _compute_idcnn(idcnn: IDCNN, state: Tensor, layout: Layout) -> Tensor:
    """Winograd convolutions need half the multiplications, as in the CPU kernel."""
    tiles = {dilation: _find_tiles(layout, dilation) for dilation in set(idcnn.dilations)}
    kernels = [_transform_tiles(_KERNEL_TRANSFORM, kernel / _KERNEL_DIVISOR) for kernel in idcnn.kernels]
    for _ in range(idcnn.iterations):
        hidden = idcnn.norm(state)
        for kernel, bias, dilation in zip(kernels, idcnn.biases, idcnn.dilations, strict=True):
            input_rows, output_indices = tiles[dilation]
            inputs = nn.functional.embedding(input_rows, nn.functional.pad(hidden, (0, 0, 0, 1)))
            outputs = _transform_tiles(_OUTPUT_TRANSFORM, _transform_tiles(_INPUT_TRANSFORM, inputs).bmm(kernel))
            hidden = (outputs.flatten(0, 1).index_select(0, output_indices) + bias).relu()
        state = state + hidden
    return idcnn.norm(state)


def _transform_tiles(matrix: list[list[int]], tiles: Tensor) -> Tensor:
    """Multiply `matrix` with the first of the three dimensions of `tiles`."""
    return (torch.tensor(matrix, dtype=tiles.dtype) @ tiles.flatten(1)).view(len(matrix), -1, tiles.shape[2])


def _find_tiles(layout: Layout, dilation: int) -> tuple[Tensor, Tensor]:
    """Return the input rows (6, tile_count), with N outside a sentence, and each row's index in the (4, tile_count).

    A tile's positions are `dilation` apart, so `dilation` interleaved tiles cover each block of `4 * dilation`.
    """
    block_size = _TILE_OUTPUTS * dilation
    block_starts = torch.arange(0, layout.max_length, block_size)
    first_positions = (block_starts[:, None] + torch.arange(dilation)).ravel()
    positions = first_positions + dilation * torch.arange(-1, _TILE_INPUTS - 1)[:, None, None]
    is_inside = (positions >= 0) & (positions < layout.lengths[:, None])
    input_rows = (layout.starts[:, None] + positions).where(is_inside, layout.row_count).flatten(1)
    tile_indices = layout.positions // block_size * dilation + layout.positions % dilation
    tile_indices = tile_indices + layout.sentence_indices * first_positions.shape[0]
    return input_rows, layout.positions // dilation % _TILE_OUTPUTS * input_rows.shape[1] + tile_indices


ONNX_BACKEND = replace(
    REFERENCE, compute_attention=_compute_attention, compute_bilstm=_compute_bilstm, compute_idcnn=_compute_idcnn
)
