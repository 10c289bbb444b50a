"""Sample the batches for a round of timing. Imports no torch."""

import numpy as np

from ...models.vocabulary import Ids
from ..training.batching import batch_by_length
from ..training.job import Job


def is_pretrained_on_cpu(job: Job) -> bool:
    """Return whether a batch of `job` takes seconds, nearly all of them in matrix multiplications."""
    return job.recipe.is_pretrained and job.setup.device == "cpu"


def get_prediction_batch_size(job: Job) -> int:
    """Return the tuned baseline's batch size. A fast model needs larger batches to amortize pytorch-crf's overhead."""
    return job.recipe.batch_size * (1 if is_pretrained_on_cpu(job) else 4)


def sample_batches(lengths: Ids, batch_size: int, batch_count: int, random: np.random.Generator) -> list[Ids]:
    """Return up to `batch_count` of an epoch's length-grouped batches, evenly spaced by length, in random order.

    A batch holds indices into `lengths`. Grouping a small sample instead would pad far more than an epoch does.
    """
    batches = batch_by_length(lengths, batch_size, random)
    batch_count = min(batch_count, len(batches))
    return [batches[int((index + 0.5) * len(batches) / batch_count)] for index in random.permutation(batch_count)]


def shuffle_across_batches(batches: list[Ids], random: np.random.Generator) -> list[Ids]:
    """Return the same sentences in batches of the same sizes, no longer grouped by length."""
    boundaries = np.cumsum([len(batch) for batch in batches[:-1]], dtype=int)
    return np.split(random.permutation(np.concatenate(batches)), boundaries)
