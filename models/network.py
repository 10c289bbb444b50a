"""An encoder and a head, which together map a batch to scores."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Self

import torch
from torch import Tensor, nn

from ..corpora.errors import InputError
from .architectures import CUSTOM
from .batch import Batch, Layout
from .config import ModelConfig
from .custom_head import CustomHead
from .devices import upload
from .encoders import LAYERS
from .encoders.custom import CustomEncoder
from .encoders.embeddings import CharacterEmbeddings, LexiconEmbeddings
from .heads import HEADS
from .heads.base import Head, ParameterGroup
from .ops.backend import Backend, select_backend, set_backend
from .ops.dropout import Dropout
from .recomputation import concatenate_outputs, concatenate_with_recomputation
from .windows import WindowGroup, group_windows

if TYPE_CHECKING:
    from .encoders.pretrained import PretrainedEncoder

# The longest sentence whose activations are all stored for the backward pass. A BiLSTM's take 14 KB per character.
_MAX_STORED_LENGTH = 8192


class Network(nn.Module):
    """`base` and any `lexicon` embed the features, `layers` transform the result, and `head` scores it.

    `classes` has the custom classes that the recipe names. `window` is the longest text encoded at once.
    """

    def __init__(self, config: ModelConfig, classes: Mapping[str, type]) -> None:
        super().__init__()
        recipe = config.recipe
        self.config = config
        self.window = recipe.window
        self.base: CharacterEmbeddings | PretrainedEncoder
        if config.transformer:
            from .encoders import pretrained  # Importing transformers takes seconds.

            self.base = pretrained.PretrainedEncoder(config.transformer, recipe.freeze_encoder)
            self.window = min(self.window, self.base.max_length)
        else:
            self.base = CharacterEmbeddings(config.vocabulary, recipe)
        self.lexicon = LexiconEmbeddings(config.vocabulary.lexicon) if config.vocabulary.lexicon else None
        width = self.base.width + (self.lexicon.width if self.lexicon else 0)
        self.layers = nn.ModuleList()
        for name in recipe.layers[1:]:
            if name == CUSTOM:
                layer = CustomEncoder(classes[recipe.encoder_class], width, recipe, config.labels)
            else:
                layer = LAYERS[name](width, recipe)
            self.layers.append(layer)
            width = layer.width
        self.dropout = Dropout(recipe.dropout)
        self.head: Head
        if recipe.head_class:
            self.head = CustomHead(width, config.labels, recipe, classes[recipe.head_class])
        else:
            self.head = HEADS[recipe.head](width, config.labels, recipe, **config.head_options)
        if self.head.lookahead >= self.window:
            raise InputError(
                f"max_span_width={self.head.lookahead + 1} must not exceed the encoder's window={self.window}"
            )

    @property
    def device(self) -> torch.device:
        return next(self.base.parameters()).device

    @property
    def max_batch_characters(self) -> int:
        """The number of characters, padding included, to encode at once when the batch size is free."""
        if self.device.type != "cpu":
            return 16384
        # With more, a pretrained encoder's activations pass malloc's mmap threshold and page-fault in every layer.
        return min(512 * max(torch.get_num_threads(), 2), 4096) if self.config.transformer else 4096

    @property
    def max_micro_batch_characters(self) -> int:
        """The number of characters in one backward pass. BERT-base's activations take over 1 MB each in fp32."""
        if not self.config.transformer:
            return 2**16
        return 2048 if self.device.type == "cpu" else 8192

    @property
    def supports_capture(self) -> bool:
        """Whether the loss of a padded batch needs nothing from the host, as a CUDA graph requires."""
        return not self.config.recipe.custom_classes and self.base.supports_capture and self.head.supports_capture

    def move_to(self, device: torch.device, backend: Backend | None = None) -> Self:
        """Move the weights to `device` and compute with `backend`, by default the fastest for that device."""
        set_backend(self, backend or select_backend(device))
        return self.to(device)

    def get_parameter_groups(self) -> list[ParameterGroup]:
        """Return the optimizer's parameters in module order, which stored optimizer states are indexed by."""
        recipe = self.config.recipe
        pretrained_groups, modules = [], [self.lexicon, self.layers]
        if isinstance(self.base, CharacterEmbeddings):
            modules.insert(0, self.base)
        elif not recipe.freeze_encoder:
            # This includes the encoder's fixed tables, which get no gradient but have an index in stored states.
            by_depth = self.base.group_by_depth()
            pretrained_groups = [
                ParameterGroup(parameters, recipe.encoder_lr * recipe.layer_decay ** (len(by_depth) - depth))
                for depth, parameters in enumerate(by_depth, 1)
            ]
        parameters = [weight for module in modules if module for weight in module.parameters() if weight.requires_grad]
        return [*pretrained_groups, ParameterGroup(parameters, recipe.lr), *self.head.get_parameter_groups()]

    def forward(self, batch: Batch) -> Tensor:
        """Return the head's scores (N, ...) for a `batch` on this device. Long sentences are encoded in windows."""
        return self.compute_outputs(batch)[0]

    def compute_outputs(self, batch: Batch) -> tuple[Tensor, ...]:
        """Return the scores, followed by any auxiliary loss (N,) of a custom encoder on a `batch` with targets."""
        if batch.layout.max_length <= self.window:
            return self._compute_direct_outputs(batch)
        return self._compute_windowed_outputs(batch)

    def _compute_direct_outputs(self, batch: Batch) -> tuple[Tensor, ...]:
        hidden = self.base(batch)
        hidden = self.dropout(torch.cat([hidden, self.lexicon(batch)], 1) if self.lexicon else hidden)
        losses = []
        for layer in self.layers:
            if isinstance(layer, CustomEncoder):
                hidden, *losses = layer(hidden, batch)
            else:
                hidden = layer(hidden, batch.layout)
        return self.head(self.dropout(hidden) if self.layers else hidden, batch.layout), *losses

    def _compute_windowed_outputs(self, batch: Batch) -> tuple[Tensor, ...]:
        layout = batch.layout
        window_groups = group_windows(layout, self.window, self.head.lookahead, self.max_batch_characters)
        groups = [partial(self._score_windows, batch, group) for group in window_groups]
        # Micro-batches cannot split a sentence, so a long one would otherwise determine the memory of training.
        if torch.is_grad_enabled() and layout.max_length > min(self.max_micro_batch_characters, _MAX_STORED_LENGTH):
            inputs = [*self.parameters(), *batch.features.values()]
            return concatenate_with_recomputation(groups, [tensor for tensor in inputs if tensor.requires_grad])
        return concatenate_outputs([score_group() for score_group in groups])

    def _score_windows(self, batch: Batch, group: WindowGroup) -> tuple[Tensor, ...]:
        """Return the kept outputs of the windows in `group`."""
        device = batch.layout.lengths.device
        layout, rows = Layout.from_lengths(group.lengths, device), upload(group.rows, device)
        features = {name: ids[rows] for name, ids in batch.features.items()}
        targets = None if batch.targets is None else batch.targets[rows]
        scores, *losses = self._compute_direct_outputs(Batch(features, layout, targets))
        kept = upload(group.kept_rows, device)
        return self.head.merge_windows(scores, kept), *(loss[kept] for loss in losses)
