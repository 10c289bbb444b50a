"""The layers' operations in standard torch operators. They define what the CPU kernels must compute.

N is the number of rows in the batch. None of these functions reads a value back from the device.
"""

from contextlib import nullcontext
from threading import Lock
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from ..batch import Layout

if TYPE_CHECKING:
    from ..encoders.idcnn import IDCNN

# The logit of a span that passes the end of its sentence. It is finite, since exp is slow on large negative values.
MASKED_SCORE = -30.0
# cuDNN's backend is excluded: it compiles a kernel for each shape, and nearly every batch has a new one.
_ATTENTION_BACKENDS = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
# `sdpa_kernel` saves and restores a process-wide setting, so two threads must not interleave it.
_attention_backend_lock = Lock()


def compute_linear(layer: nn.Linear, inputs: Tensor) -> Tensor:
    return nn.functional.linear(inputs, layer.weight, layer.bias)


def apply_dropout(inputs: Tensor, rate: float) -> Tensor:
    return nn.functional.dropout(inputs, rate)


def compute_attention(projected: Tensor, layout: Layout, dropout_rate: float) -> Tensor:
    """Attend within each sentence: queries, keys and values (N, 3, heads, head_width) to (N, heads, head_width)."""
    query, key, value = layout.pad(projected).permute(2, 0, 3, 1, 4)
    with _attention_backend_lock, sdpa_kernel(_ATTENTION_BACKENDS):
        attended = scaled_dot_product_attention(query, key, value, layout.mask[:, None, None], dropout_rate)
    return layout.unpad(attended.transpose(1, 2))


def compute_bilstm(inputs: Tensor, layout: Layout, forward_lstm: nn.LSTM, reverse_lstm: nn.LSTM) -> Tensor:
    """Return the states (N, 2 * hidden_size) of two one-layer LSTMs, the second reading each sentence in reverse."""
    # Shape (T, B). In both directions the padding follows the sentence, so no real state depends on it.
    forward_rows = layout.source_rows.view(layout.sentence_count, -1).T
    reverse_rows = forward_rows[0] + forward_rows[-1] - forward_rows
    directions = (
        (forward_lstm, forward_rows, layout.positions),
        (reverse_lstm, reverse_rows, layout.last_positions - layout.positions),
    )
    outputs = []
    # Under bf16 autocast, cuDNN's LSTM would switch to fp16 with no gradient scaler, and oneDNN's can raise.
    device_type = inputs.device.type
    is_bf16 = device_type != "meta" and torch.is_autocast_enabled(device_type)
    is_bf16 = is_bf16 and torch.get_autocast_dtype(device_type) == torch.bfloat16
    with torch.autocast(device_type, enabled=False) if is_bf16 else nullcontext():
        for lstm, rows, time_steps in directions:
            states, _ = lstm(inputs.index_select(0, rows.ravel()).unflatten(0, rows.shape))
            indices = time_steps * layout.sentence_count + layout.sentence_indices
            outputs.append(states.flatten(0, 1).index_select(0, indices))
    return torch.cat(outputs, dim=1)


def compute_idcnn(idcnn: "IDCNN", state: Tensor, layout: Layout) -> Tensor:
    """Apply every iteration of the block to `state` (N, width), and return the normalized final state.

    Each convolution is one matrix product over the concatenation of a row and its two neighbours.
    """
    neighbours = {dilation: _find_neighbour_rows(layout, dilation) for dilation in set(idcnn.dilations)}
    kernels, biases = idcnn.stack_parameters()
    convolutions = list(zip(kernels.flatten(1, 2), biases, idcnn.dilations, strict=True))
    for _ in range(idcnn.iterations):
        hidden = idcnn.norm(state)
        for kernel, bias, dilation in convolutions:
            gathered = nn.functional.pad(hidden, (0, 0, 0, 1)).index_select(0, neighbours[dilation])
            hidden = torch.addmm(bias, gathered.view(layout.row_count, -1), kernel).relu_()
        state = state + idcnn.dropout(hidden)
    return idcnn.norm(state)


def compute_span_scores(queries: Tensor, keys: Tensor, bias: Tensor, layout: Layout) -> Tensor:
    """Return float32 `scores[n, k, w] = queries[n, k] @ keys[n + w] + bias[k, w]`, or `MASKED_SCORE` past the sentence.

    The shapes are (N, K, D), (N, D) and (K, W). Each block of W queries is multiplied by the 2W keys that it can
    reach, so time and memory are linear in N.
    """
    type_count, band_width = bias.shape
    offsets = torch.arange(band_width, device=keys.device)
    # One more block than necessary, since `torch.export` rejects a dynamic size that can be 1.
    block_starts = torch.arange(layout.row_count // band_width + 2, device=keys.device)[:, None] * band_width
    rows = block_starts + torch.cat([offsets, offsets + band_width])
    rows = rows.clamp(max=layout.row_count - 1)
    block_queries = queries.index_select(0, rows[:, :band_width].ravel()).view(
        -1, band_width * type_count, keys.shape[1]
    )
    block_keys = keys.index_select(0, rows.ravel()).view(-1, 2 * band_width, keys.shape[1])
    products = (block_queries @ block_keys.mT).view(-1, type_count, 2 * band_width).index_select(0, layout.row_indices)
    columns = (layout.row_indices[:, None] % band_width + offsets)[:, None].expand(-1, type_count, -1)
    is_outside = offsets > (layout.last_positions - layout.positions)[:, None]
    return (products.gather(2, columns) + bias).masked_fill(is_outside[:, None], MASKED_SCORE)


def _find_neighbour_rows(layout: Layout, dilation: int) -> Tensor:
    """Return each row's left neighbour, itself and its right neighbour, shape (3N,). N is outside the sentence."""
    offsets = torch.arange(-dilation, dilation + 1, dilation, device=layout.lengths.device)
    positions = layout.positions[:, None] + offsets
    is_inside = (positions >= 0) & (positions <= layout.last_positions[:, None])
    return (layout.row_indices[:, None] + offsets).masked_fill_(~is_inside, layout.row_count).ravel()
