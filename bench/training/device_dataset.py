"""The training split in device memory, so that a batch is gathered there from sentence indices alone."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...models.batch import IGNORE_INDEX, Batch, Layout
from ...models.devices import upload
from ...models.vocabulary import Ids
from .dataset import TrainingDataset


class Bucket(NamedTuple):
    """The sizes of a padded batch."""

    row_count: int
    sentence_count: int
    max_length: int


def select_bucket(lengths: Ids, window: int) -> Bucket:
    """Return the padded sizes for sentences of these `lengths`, with room for at least one padding sentence."""
    sentence_count = _round_up(len(lengths), 8) + 1
    row_count = _round_up(int(lengths.sum()) + sentence_count - len(lengths), 256)
    return Bucket(row_count, sentence_count, min(_round_up(int(lengths.max()), 16), window))


class DeviceDataset:
    """Its tensors never move, as a CUDA graph requires. They hold int32, which halves their memory.

    A padding sentence of one character follows the dataset's. Its target is `IGNORE_INDEX`, so it adds no gradient.
    """

    def __init__(self, dataset: TrainingDataset, device: torch.device) -> None:
        self._dataset = dataset
        self._device = device
        self._starts = upload(np.append(dataset.starts, len(dataset.targets)), device)
        self._lengths = upload(np.append(dataset.lengths, 1), device)
        self._features = {name: self._upload_rows(ids, 0) for name, ids in dataset.features.items()}
        self._targets = self._upload_rows(dataset.targets, IGNORE_INDEX)

    def load_features(self, dataset: TrainingDataset) -> None:
        """Overwrite the features with those of `dataset`, another augmentation of the same sentences."""
        if dataset is not self._dataset:
            self._dataset = dataset
            for name, ids in dataset.features.items():
                self._features[name].copy_(self._upload_rows(ids, 0))

    def pad_indices(self, sentence_indices: Ids, bucket: Bucket) -> Ids:
        """Return `sentence_indices`, extended to `bucket.sentence_count` with the padding sentence."""
        padded = np.full(bucket.sentence_count, len(self._dataset.lengths), np.int64)
        padded[: len(sentence_indices)] = sentence_indices
        return padded

    def gather_batch(self, padded_indices: Tensor, bucket: Bucket) -> Batch:
        """Return the batch for a result of `pad_indices` on the device. Nothing is read from the host."""
        layout = Layout(self._lengths[padded_indices], bucket.row_count, bucket.max_length)
        # The rows after the last sentence repeat it, and it is the padding sentence.
        rows = self._starts[padded_indices][layout.sentence_indices] + layout.positions
        features = {name: ids[rows].long() for name, ids in self._features.items()}
        return Batch(features, layout, self._targets[rows].long())

    def _upload_rows(self, rows: Ids, padding_value: int) -> Tensor:
        padding = np.full((1, *rows.shape[1:]), padding_value)
        return upload(np.concatenate([rows, padding], dtype=np.int32), self._device)


def _round_up(size: int, min_step: int) -> int:
    """Round up to a multiple of `min_step`, and to one of four sizes for each power of two."""
    return size + -size % max(min_step, 2 ** size.bit_length() // 8)
