"""A Hugging Face encoder, with one token for each character."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from transformers.configuration_utils import PreTrainedConfig
from transformers.initialization import no_init_weights
from transformers.modeling_utils import AttentionInterface, load_state_dict
from transformers.models.auto import AutoConfig, AutoModel
from transformers.models.bert import BertConfig
from transformers.utils import logging as transformers_logging

from ...corpora.characters import fold_character
from ...corpora.errors import InputError
from ..batch import Batch, Layout
from ..config import TransformerConfig
from ..hub import list_weight_files
from ..ops.backend import Backend, BackendModule
from ..ops.dropout import Dropout
from ..ops.linear import WideLinear
from ..vocabulary import CHARACTERS, Vocabulary
from .embeddings import PERTURBATION

# [CLS] and [SEP], and the two positions that RoBERTa's family reserves.
_RESERVED_POSITIONS = 4
_MIN_CHINESE_TOKENS = 100
# These use absolute positions and mix tokens only in attention, so a batch can be packed into one sequence.
_PACKABLE_MODEL_TYPES = {"bert", "electra", "ernie", "roberta", "xlm-roberta"}
_PACKED_ATTENTION = "zhner_packed"
_LAYER_NAME_PATTERN = re.compile(r".*?\.\d+\.")
# Configuration keys that can name code, in a directory or on the Hub. Loading a checkpoint must never run any.
CODE_KEY_PATTERN = re.compile("auto_map|custom_|implementation|kernel(s|_config)|quantization")


class PretrainedEncoder(BackendModule):
    """Built from its configuration alone. The weights come from `load_weights` or from a checkpoint."""

    def __init__(self, transformer: TransformerConfig, is_frozen: bool) -> None:
        super().__init__()
        settings = {key: value for key, value in transformer.config.items() if not CODE_KEY_PATTERN.search(key)}
        config = AutoConfig.for_model(**settings)
        self.is_packed = config.model_type in _PACKABLE_MODEL_TYPES and not getattr(config, "is_decoder", False)
        attention = {"attn_implementation": _PACKED_ATTENTION} if self.is_packed else {}
        with no_init_weights():
            self.model = AutoModel.from_config(config, dtype=torch.float32, trust_remote_code=False, **attention)
        # The loss does not depend on the pooler, and DDP fails on a parameter that receives no gradient.
        if getattr(self.model, "pooler", None) is not None:
            self.model.pooler = None
        substitute_layers(self.model)
        # Not `requires_grad_(True)` otherwise: RoFormer's position table is fixed.
        if is_frozen:
            self.model.requires_grad_(False)
        self.special_ids = transformer
        self.is_frozen = is_frozen
        self.width: int = config.hidden_size
        self.embedding_width: int = self.model.get_input_embeddings().weight.shape[1]
        self.max_length: int = getattr(config, "max_position_embeddings", 512) - _RESERVED_POSITIONS

    @property
    def supports_capture(self) -> bool:
        """transformers reads an attention mask on the host, and only the packed path passes none."""
        return self.is_packed

    def load_weights(self, directory: Path) -> None:
        with load_quietly(directory):
            loaded, report = AutoModel.from_pretrained(
                directory, config=_load_config(directory), output_loading_info=True
            )
        if missing := set(report["missing_keys"]) & self.model.state_dict().keys():
            raise InputError(f"the encoder in {directory} lacks {len(missing)} of its weights, such as {min(missing)}")
        self.model.load_state_dict(loaded.state_dict(), strict=False)

    def copy_weights(self, state_dict: Mapping[str, Tensor]) -> None:
        self.load_state_dict(state_dict)

    def group_by_depth(self) -> list[list[nn.Parameter]]:
        """Return the parameters in module order: those of the embeddings, and then those of each layer."""
        groups: dict[str, list[nn.Parameter]] = {}
        layer_name = ""
        for name, parameter in self.model.named_parameters():
            # A parameter outside the numbered layers joins the group before it.
            layer_name = match[0] if (match := _LAYER_NAME_PATTERN.match(name)) else layer_name
            groups.setdefault(layer_name, []).append(parameter)
        return list(groups.values())

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.is_frozen)

    def forward(self, batch: Batch) -> Tensor:
        """Return the last hidden state of each character, shape (N, width)."""
        layout, special_ids = batch.layout, self.special_ids
        token_layout = self._build_token_layout(layout)
        character_rows = layout.row_indices + 2 * layout.sentence_indices + 1
        tokens = torch.full_like(token_layout.positions, special_ids.sep_id)
        tokens.masked_fill_(token_layout.positions == 0, special_ids.cls_id)
        tokens.index_copy_(0, character_rows, batch.features[CHARACTERS])
        embeddings = self.model.get_input_embeddings()(tokens)
        if PERTURBATION in batch.features:
            embeddings = embeddings.index_add(0, character_rows, batch.features[PERTURBATION])
        encode = self._encode_packed if self.is_packed else self._encode_padded
        return encode(embeddings, token_layout).index_select(0, character_rows)

    def _build_token_layout(self, layout: Layout) -> Layout:
        """Add [CLS] and [SEP] to each sentence, and a dummy sentence if the backend needs a multiple of rows."""
        row_count = layout.row_count + 2 * layout.sentence_count
        padding = -row_count % self.backend.row_multiple if self.is_packed else 0
        if padding:
            return Layout.from_lengths(np.append(layout.host_lengths + 2, padding), layout.lengths.device)
        return Layout(layout.lengths + 2, row_count, layout.max_length + 2)

    def _encode_packed(self, embeddings: Tensor, layout: Layout) -> Tensor:
        # RoBERTa's family counts positions from its padding id plus 1.
        first_position = getattr(self.model.embeddings, "padding_idx", -1) + 1
        position_ids = (layout.positions + first_position)[None]
        outputs = self.model(
            inputs_embeds=embeddings[None],
            position_ids=position_ids,
            token_type_ids=torch.zeros_like(position_ids),
            layout=layout,
            zhner_backend=self.backend,
        )
        return outputs.last_hidden_state.squeeze(0)

    def _encode_padded(self, embeddings: Tensor, layout: Layout) -> Tensor:
        padding = self.model.get_input_embeddings().weight[self.special_ids.pad_id].detach()
        padded = layout.pad(embeddings).where(layout.mask[:, :, None], padding)
        return layout.unpad(self.model(inputs_embeds=padded, attention_mask=layout.mask.long()).last_hidden_state)


def substitute_layers(model: nn.Module) -> None:
    """Replace torch's dropout and linear layers with those that compute through a backend."""
    for module in list(model.modules()):
        for name, child in module.named_children():
            if type(child) is nn.Dropout:
                setattr(module, name, Dropout(child.p))
            elif type(child) is nn.Linear:
                setattr(module, name, WideLinear.from_linear(child))


def _compute_packed_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *_: Any,
    layout: Layout,
    zhner_backend: Backend,
    dropout: float,
    **__: Any,
) -> tuple[Tensor, None]:
    """transformers' attention function for one sequence (1, heads, N, head_width) of concatenated sentences."""
    projected = torch.stack([tensor.squeeze(0).transpose(0, 1) for tensor in (query, key, value)], 1)
    return zhner_backend.compute_attention(projected, layout, dropout)[None], None


AttentionInterface.register(_PACKED_ATTENTION, _compute_packed_attention)


def read_encoder_config(directory: Path) -> tuple[TransformerConfig, Vocabulary]:
    """Return what a checkpoint stores of the configuration and the tokenizer in `directory`."""
    with load_quietly(directory):
        config = _load_config(directory)
        tokenizer = load_tokenizer(directory, config.model_type)
    characters = {token: token_id for token, token_id in sorted(tokenizer.get_vocab().items()) if len(token) == 1}
    chinese_count = sum("一" <= character <= "鿿" for character in characters)
    if chinese_count < _MIN_CHINESE_TOKENS:
        raise InputError(
            f"the tokenizer in {directory} has only {chinese_count} Chinese characters as tokens: "
            "its vocab.txt or tokenizer.json is missing, or it is a byte-level tokenizer"
        )
    special_ids = (tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.pad_token_id, tokenizer.unk_token_id)
    if None in special_ids or config.is_encoder_decoder:
        raise InputError(f"{directory} is not a BERT-style encoder with [CLS], [SEP], [PAD] and [UNK] tokens")
    cls_id, sep_id, pad_id, unknown_id = special_ids
    settings = {key: value for key, value in config.to_dict().items() if key != "_name_or_path"}
    transformer = TransformerConfig(config=settings, cls_id=cls_id, sep_id=sep_id, pad_id=pad_id)
    return transformer, Vocabulary(characters=characters, unknown=unknown_id)


def read_character_embeddings(directory: Path) -> tuple[list[str], Tensor]:
    """Return the single characters among the tokens of the encoder in `directory`, and their input embeddings."""
    token_ids = read_encoder_config(directory)[1].characters
    # Characters that fold to one form share a row, that of the folded form if it is a token.
    folded_ids = {fold_character(character): token_id for character, token_id in token_ids.items()}
    ids = {character: token_ids.get(character, token_id) for character, token_id in folded_ids.items()}
    with load_quietly(directory):
        model = AutoModel.from_pretrained(directory, config=_load_config(directory))
    return list(ids), model.get_input_embeddings().weight.detach()[list(ids.values())]


def _load_config(directory: Path) -> PreTrainedConfig:
    """Many Chinese RoBERTa checkpoints declare the type `roberta` for a `BertModel`, whose positions start at 0."""
    config = AutoConfig.from_pretrained(directory, trust_remote_code=False)
    if config.model_type == "roberta" and any(name.startswith("bert.") for name in _list_weight_names(directory)):
        settings = json.loads((directory / "config.json").read_bytes())
        return BertConfig.from_dict(settings | {"model_type": "bert"})
    return config


def _list_weight_names(directory: Path) -> list[str]:
    paths = [path for path in list_weight_files(directory) if path.suffix != ".json"]
    return [name for path in paths for name in load_state_dict(str(path), map_location="meta")]


def load_tokenizer(directory: Path, model_type: str) -> Any:
    """Only its vocabulary and special tokens are used, so a WordPiece vocabulary is always read as BERT's.

    The tokenizer that the model type implies would ignore vocab.txt (ALBERT, RoBERTa) or need rjieba (RoFormer).
    """
    from transformers.models.auto import AutoTokenizer  # Prediction needs no tokenizer.
    from transformers.models.bert import BertTokenizer

    vocabulary_path = directory / "vocab.txt"
    has_bert_vocabulary = vocabulary_path.is_file() and b"[CLS]" in vocabulary_path.read_bytes().split()
    is_wordpiece = has_bert_vocabulary or model_type == "roformer"
    tokenizer_class = BertTokenizer if is_wordpiece else AutoTokenizer
    return tokenizer_class.from_pretrained(directory, trust_remote_code=False)


@contextmanager
def load_quietly(directory: Path) -> Iterator[None]:
    """Suppress transformers' report on the unused pretraining head, and name `directory` in errors."""
    verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    try:
        yield
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the encoder in {directory}: {error}") from error
    finally:
        transformers_logging.set_verbosity(verbosity)
