"""zhner's architectures in stock torch, transformers and pytorch-crf, on padded batches.

They load their weights from a zhner checkpoint, so equal predictions show that the architectures are the same.
Features have shape (batch_size, max_length, size), masks (batch_size, max_length) and lengths (batch_size,).
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torchcrf
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from ...corpora.schemes import TagSet
from ...models.config import ModelConfig
from ...models.crf.types import Constraints
from ...models.devices import has_bf16
from ...models.recipes import DILATIONS, INITIAL_SCALE, Recipe

Weights = Mapping[str, Tensor]
# Finite, because pytorch-crf turns -inf into NaN.
_FORBIDDEN_TRANSITION_SCORE = -1e4


class BaselineNetwork(nn.Module):
    def __init__(self, config: ModelConfig, weights: Weights, is_tuned: bool, device: torch.device) -> None:
        super().__init__()
        recipe, base_weights = config.recipe, _select_weights("base.", weights)
        self.base = _Transformer(config, base_weights) if config.transformer else _Embeddings(base_weights)
        self.layers = nn.ModuleList()
        for index, name in enumerate(recipe.layers[1:]):
            layer_weights = _select_weights(f"layers.{index}.", weights)
            if name == "bilstm":
                lstm_class = _PaddedBiLSTM if is_tuned and device.type == "cpu" else _PackedBiLSTM
                self.layers.append(lstm_class(recipe, layer_weights))
            elif name == "attention":
                self.layers.append(_Attention(recipe, layer_weights))
            else:
                self.layers.append(_IDCNN(recipe, layer_weights, DILATIONS[name], is_tuned))
        self.dropout = nn.Dropout(recipe.dropout)
        self.output = _load_linear(_select_weights("output.", weights))
        self.crf = _load_crf(config, _select_weights("crf.", weights)) if recipe.head == "crf" else None

    def forward(self, ids: Tensor, mask: Tensor, lengths: Tensor) -> Tensor:
        """Return fp32 emissions of shape (batch_size, max_length, tag_count). `lengths` must be on the CPU."""
        features = self.dropout(self.base(ids, mask))
        for layer in self.layers:
            features = layer(features, mask, lengths)
        return self.output(self.dropout(features) if self.layers else features).float()


class _Embeddings(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.tables = nn.ModuleList(
            nn.Embedding.from_pretrained(weights[name], freeze=False) for name in sorted(weights)
        )

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        embeddings = [table(ids[..., column]) for column, table in enumerate(self.tables)]
        return torch.cat(embeddings, -1) if len(embeddings) > 1 else embeddings[0]


class _Transformer(nn.Module):
    def __init__(self, config: ModelConfig, weights: Weights) -> None:
        from transformers.initialization import no_init_weights
        from transformers.models.auto import AutoConfig, AutoModel

        super().__init__()
        assert config.transformer
        self.config = config.transformer
        with no_init_weights():
            hf_config = AutoConfig.for_model(**self.config.config)
            self.model = AutoModel.from_config(hf_config, dtype=torch.float32)
        self.model.pooler = None
        self.model.load_state_dict(_select_weights("model.", weights))
        self.model.requires_grad_(not config.recipe.freeze_encoder)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        padding_id = self.config.pad_id
        input_ids = nn.functional.pad(ids[..., 0].masked_fill(~mask, padding_id), (1, 1), value=padding_id)
        input_ids[:, 0] = self.config.cls_id
        input_ids.scatter_(1, mask.sum(1, keepdim=True) + 1, self.config.sep_id)
        attention_mask = nn.functional.pad(mask, (2, 0), value=True).long()
        return self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state[:, 1:-1]


class _PackedBiLSTM(nn.Module):
    def __init__(self, recipe: Recipe, weights: Weights) -> None:
        super().__init__()
        self.lstm = nn.LSTM(
            input_size=weights["ahead.0.weight_ih_l0"].shape[1],
            hidden_size=recipe.hidden_size,
            num_layers=recipe.lstm_layers,
            batch_first=True,
            dropout=recipe.dropout if recipe.lstm_layers > 1 else 0.0,
            bidirectional=True,
        )
        state_dict = {}
        for key, tensor in weights.items():
            # For example, back.1.weight_ih_l0 becomes weight_ih_l1_reverse.
            direction, layer_index, name = key.split(".")
            suffix = "_reverse" if direction == "back" else ""
            state_dict[f"{name.removesuffix('0')}{layer_index}{suffix}"] = tensor
        self.lstm.load_state_dict(state_dict)

    def forward(self, features: Tensor, mask: Tensor, lengths: Tensor) -> Tensor:
        packed = pack_padded_sequence(features, lengths, batch_first=True, enforce_sorted=False)
        return pad_packed_sequence(self.lstm(packed)[0], batch_first=True)[0]


class _PaddedBiLSTM(nn.Module):
    """Two unidirectional LSTMs, one on reversed sentences, because packed input disables oneDNN's fused kernel."""

    def __init__(self, recipe: Recipe, weights: Weights) -> None:
        super().__init__()
        input_sizes = [weights[f"ahead.{index}.weight_ih_l0"].shape[1] for index in range(recipe.lstm_layers)]
        # The attribute names are those of the checkpoint's weights.
        self.ahead = nn.ModuleList(nn.LSTM(size, recipe.hidden_size, batch_first=True) for size in input_sizes)
        self.back = nn.ModuleList(nn.LSTM(size, recipe.hidden_size, batch_first=True) for size in input_sizes)
        self.dropout = nn.Dropout(recipe.dropout)
        self.load_state_dict(weights)

    def forward(self, features: Tensor, mask: Tensor, lengths: Tensor) -> Tensor:
        batch_size, max_length = mask.shape
        positions = torch.arange(max_length)
        reversed_positions = torch.where(mask, lengths[:, None] - 1 - positions, positions)
        reversed_indices = (reversed_positions + max_length * torch.arange(batch_size)[:, None]).ravel()

        def reverse_sentences(padded: Tensor) -> Tensor:
            return padded.flatten(0, 1).index_select(0, reversed_indices).view(batch_size, max_length, -1)

        # Under bf16 autocast, torch's LSTM raises an error on a CPU without bf16 instructions.
        use_autocast = torch.is_autocast_enabled("cpu") and has_bf16(features.device)
        with torch.autocast("cpu", enabled=use_autocast):
            for index, (forward_lstm, backward_lstm) in enumerate(zip(self.ahead, self.back, strict=True)):
                features = features.float() if index == 0 else self.dropout(features)
                features = torch.cat(
                    [forward_lstm(features)[0], reverse_sentences(backward_lstm(reverse_sentences(features))[0])], -1
                )
        return features


class _Attention(nn.Module):
    def __init__(self, recipe: Recipe, weights: Weights) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(2 * recipe.hidden_size, recipe.attention_heads, batch_first=True)
        state_dict = {
            name.replace("project.", "in_proj_").replace("combine", "out_proj"): tensor
            for name, tensor in weights.items()
        }
        self.attention.load_state_dict(state_dict)

    def forward(self, features: Tensor, mask: Tensor, lengths: Tensor) -> Tensor:
        return features + self.attention(features, features, features, key_padding_mask=~mask, need_weights=False)[0]


class _IDCNN(nn.Module):
    def __init__(self, recipe: Recipe, weights: Weights, dilations: Sequence[int], is_tuned: bool) -> None:
        super().__init__()
        channels, self.iterations, self.is_tuned = recipe.hidden_size, recipe.iterations, is_tuned
        self.projection = _load_linear(_select_weights("project.", weights))
        self.block = nn.ModuleList()
        for index, dilation in enumerate(dilations):
            kernel, bias = weights[f"kernels.{index}"].permute(2, 1, 0), weights[f"biases.{index}"]
            # As a channels-last image of height 1, the input needs no transposing or reordering.
            convolution: Any = (
                nn.Conv2d(channels, channels, (1, 3), padding=(0, dilation), dilation=(1, dilation))
                if is_tuned
                else nn.Conv1d(channels, channels, 3, padding=dilation, dilation=dilation)
            )
            convolution.load_state_dict({"weight": kernel.reshape_as(convolution.weight), "bias": bias})
            self.block.append(convolution.to(memory_format=torch.channels_last))
        self.norm = nn.LayerNorm(channels)
        self.norm.load_state_dict(_select_weights("norm.", weights))
        self.dropout = nn.Dropout(recipe.dropout)

    def forward(self, features: Tensor, mask: Tensor, lengths: Tensor) -> Tensor:
        state = self.projection(features).float() / INITIAL_SCALE
        float_mask = (mask[:, None, None] if self.is_tuned else mask[:, None]).to(state.dtype)
        for _ in range(self.iterations):
            hidden = self.norm(state)
            hidden = (hidden[:, None] if self.is_tuned else hidden).movedim(-1, 1)
            for convolution in self.block:
                hidden = convolution(hidden * float_mask.to(hidden.dtype)).relu_()
            state = state + self.dropout(hidden.movedim(1, -1).reshape_as(state))
        return self.norm(state)


def _load_linear(weights: Weights) -> nn.Linear:
    output_size, input_size = weights["weight"].shape
    layer = nn.Linear(input_size, output_size)
    layer.load_state_dict(weights)
    return layer


def _load_crf(config: ModelConfig, weights: Weights) -> torchcrf.CRF:
    """Return a CRF whose transition scores include the tag scheme's constraints."""
    crf = torchcrf.CRF(len(config.labels), batch_first=True)
    crf.load_state_dict(weights)
    penalties = torch.from_numpy(Constraints(TagSet(config.labels)).table).clamp(min=_FORBIDDEN_TRANSITION_SCORE)
    crf.transitions.data += penalties[:-2]
    crf.start_transitions.data += penalties[-2]
    crf.end_transitions.data += penalties[-1]
    return crf


def _select_weights(prefix: str, weights: Weights) -> Weights:
    """Return the weights whose names start with `prefix`, with that prefix removed."""
    return {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}
