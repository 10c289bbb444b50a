"""Group sentence indices into batches, and split a batch among ranks and micro-batches. Imports no torch."""

from collections.abc import Iterator
from math import ceil

import numpy as np

from ...models.vocabulary import Ids

# Lengths are perturbed by this fraction before sorting, so that the batches differ between epochs.
_LENGTH_JITTER = 0.05


def batch_by_length(lengths: Ids, batch_size: int, generator: np.random.Generator) -> list[Ids]:
    """Return each sentence index once, in batches ordered from the shortest to the longest."""
    jitter = generator.uniform(1 - _LENGTH_JITTER, 1 + _LENGTH_JITTER, len(lengths))
    order = np.argsort(lengths * jitter, kind="stable")
    return np.split(order, range(batch_size, len(order), batch_size))


def shard_batch(
    indices: Ids, lengths: Ids, rank: int, world_size: int, accumulation: int, max_characters: int
) -> Iterator[tuple[Ids, float]]:
    """Yield the sentence indices and the loss weight of each micro-batch of `rank`, for the batch `indices`.

    The weights make DDP's mean over ranks equal the mean over the batch. No micro-batch exceeds
    `max_characters / accumulation` by more than one sentence. `lengths` covers the whole dataset.
    """
    shard = indices[rank::world_size]
    if not len(shard):
        # DDP needs a backward pass from every rank, so an empty shard repeats a sentence with zero weight.
        yield indices[:1], 0.0
        return
    ends = np.cumsum(lengths[shard])
    micro_batch_count = accumulation * ceil(ends[-1] / max_characters)
    assignments = (ends - 1) * micro_batch_count // ends[-1]
    for micro_batch in np.split(shard, np.flatnonzero(np.diff(assignments)) + 1):
        yield micro_batch, world_size / len(indices)
