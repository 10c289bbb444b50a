"""A batch of sentences, concatenated without padding.

N is the number of rows (one for each character), B the number of sentences and T the maximum sentence length.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from .devices import CPU, upload
from .host_layout import HostLayout
from .vocabulary import Ids

# The target of a row that contributes nothing to the loss.
IGNORE_INDEX = -1


class Layout(HostLayout):
    """The sentence boundaries of a batch. No sentence is empty or longer than `max_length`.

    Position t of sentence b is row `starts[b] + t * row_stride`. Every tensor is derived from `lengths` on its device,
    so a CUDA graph or an exported program stays valid for other lengths. Rows after the last sentence are padding:
    they report the position of that sentence's last character, and no sentence reads them.
    """

    def __init__(self, lengths: Tensor, row_count: int, max_length: int) -> None:
        self.lengths = lengths
        self.sentence_count = lengths.shape[0]
        self.row_count = row_count
        self.max_length = max_length

    @staticmethod
    def from_lengths(lengths: Ids, device: torch.device = CPU) -> "Layout":
        layout = Layout(upload(lengths, device), int(lengths.sum()), int(lengths.max()))
        layout.host_lengths = lengths
        return layout

    @cached_property
    def host_lengths(self) -> Ids:  # pyright: ignore[reportIncompatibleVariableOverride]
        """`lengths` as an array. On a GPU this synchronizes, unless the layout was built from host lengths."""
        return self.lengths.numpy(force=True)

    @cached_property
    def starts(self) -> Tensor:
        """The first row of each sentence, shape (B,)."""
        return self.lengths.cumsum(0) - self.lengths

    @cached_property
    def row_indices(self) -> Tensor:
        """The integers from 0 to N - 1."""
        return torch.arange(self.row_count, device=self.lengths.device)

    @cached_property
    def sentence_indices(self) -> Tensor:
        """The sentence of each row, shape (N,)."""
        return torch.searchsorted(self.starts, self.row_indices, right=True) - 1

    @cached_property
    def last_positions(self) -> Tensor:
        """The length of each row's sentence minus 1, shape (N,)."""
        return self.lengths[self.sentence_indices] - 1

    @cached_property
    def positions(self) -> Tensor:
        """The index of each row within its sentence, shape (N,)."""
        return (self.row_indices - self.starts[self.sentence_indices]).minimum(self.last_positions)

    @cached_property
    def mask(self) -> Tensor:
        """True at the characters of a padded (B, T) tensor, and false at its padding."""
        return torch.arange(self.max_length, device=self.lengths.device) < self.lengths[:, None]

    @cached_property
    def padded_indices(self) -> Tensor:
        """The index of each row in a flattened (B, T) tensor, shape (N,)."""
        return self.sentence_indices * self.max_length + self.positions

    @cached_property
    def source_rows(self) -> Tensor:
        """The row for each index of a flattened (B, T) tensor. Padding repeats the sentence's last row."""
        return (self.starts[:, None] + self.mask.cumsum(1) - 1).ravel()

    def pad(self, rows: Tensor) -> Tensor:
        """Gather `rows` (N, ...) into (B, T, ...). Padding repeats the sentence's last row."""
        return rows.index_select(0, self.source_rows).unflatten(0, self.mask.shape)

    def unpad(self, padded: Tensor) -> Tensor:
        """Gather `padded` (B, T, ...) into (N, ...)."""
        return padded.flatten(0, 1).index_select(0, self.padded_indices)


@dataclass(frozen=True, slots=True)
class Batch:
    """The input of a network. All tensors are int64, and have one row for each character.

    `features` holds ids of shape (N,), by the names of `Vocabulary.encode`. `targets` (N, ...) comes from
    `Head.build_targets`, and is None in prediction.
    """

    features: Mapping[str, Tensor]
    layout: Layout
    targets: Tensor | None = None

    @classmethod
    def from_arrays(cls, features: Mapping[str, Ids], lengths: Ids, targets: Ids | None = None) -> Self:
        """Return a batch on the CPU that shares the arrays' memory."""
        return cls(
            {name: torch.from_numpy(ids) for name, ids in features.items()},
            Layout.from_lengths(lengths),
            None if targets is None else torch.from_numpy(targets),
        )

    def to(self, device: torch.device) -> "Batch":
        """Copy a batch from the CPU to `device` in one transfer, without synchronizing."""
        if self.layout.lengths.device.type == device.type:
            return self
        tensors = [self.layout.lengths, *self.features.values(), *([] if self.targets is None else [self.targets])]
        buffer = upload(torch.cat([tensor.ravel() for tensor in tensors]), device)
        chunks = buffer.split([tensor.numel() for tensor in tensors])
        lengths, *views = (chunk.view(tensor.shape) for chunk, tensor in zip(chunks, tensors, strict=True))
        targets = None if self.targets is None else views.pop()
        layout = Layout(lengths, self.layout.row_count, self.layout.max_length)
        layout.host_lengths = self.layout.host_lengths
        return Batch(dict(zip(self.features, views, strict=True)), layout, targets)
