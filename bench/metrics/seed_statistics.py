"""Statistics of one score over the seeds of a system."""

from collections.abc import Sequence
from statistics import fmean

from pydantic import BaseModel

# With fewer seeds, the seed variance is not estimated, and a verdict holds only for the evaluated checkpoints.
MIN_SEEDS = 3


class MeanAndStd(BaseModel):
    """A mean over seeds. `deviation` is the sample standard deviation, or None for a single seed."""

    mean: float
    deviation: float | None


def compute_mean_and_std(values: Sequence[float]) -> MeanAndStd:
    mean = fmean(values)
    if len(values) == 1:
        return MeanAndStd(mean=mean, deviation=None)
    # `statistics.stdev` computes with exact fractions, which makes pooling 500 runs five times as slow.
    variance = sum((value - mean) ** 2 for value in values) / (len(values) - 1)
    return MeanAndStd(mean=mean, deviation=variance**0.5)
