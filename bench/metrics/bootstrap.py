"""Bootstrap confidence intervals and significance tests for a mean F1, over both test units and seeds.

A unit is a test sentence, or a document. All systems share the same resamples of the units. Each system resamples its
n seeds independently, n - 1 at a time, which makes the variance of their mean unbiased (Rao and Wu 1988). A few seeds
estimate that variance poorly, so an interval is the bootstrap standard error times the quantile of Student's t, with
Satterthwaite's degrees of freedom.
"""

from collections.abc import Sequence
from enum import StrEnum
from zlib import crc32

import numpy as np
from pydantic import BaseModel, computed_field
from scipy.special import stdtr, stdtrit

from .seed_statistics import MIN_SEEDS

SIGNIFICANCE_LEVEL = 0.05
DEFAULT_RESAMPLE_COUNT = 10_000
# Units are drawn in chunks of about this many, and the chunks are multiplied in blocks, to bound memory.
_DRAWS_PER_CHUNK = 2**17
_CHUNKS_PER_BLOCK = 16


class Verdict(StrEnum):
    """The outcome of a two-sided test of the first system against the second."""

    BETTER = "better"
    WORSE = "worse"
    NOT_DISTINGUISHABLE = "not distinguishable"


class Interval(BaseModel):
    """An estimate with the bounds of its 95% confidence interval, as fractions."""

    value: float
    low: float
    high: float


class Difference(Interval):
    """The first system's F1 minus the second's, with the two-sided p-value `p`."""

    p: float

    @computed_field
    @property
    def verdict(self) -> Verdict:
        if self.p >= SIGNIFICANCE_LEVEL:
            return Verdict.NOT_DISTINGUISHABLE
        return Verdict.BETTER if self.value > 0 else Verdict.WORSE


class Bootstrap:
    """A paired bootstrap of several systems on one test set. Methods take indices into `system_terms`.

    Each array of `system_terms` has shape (seed_count, 2, unit_count): every unit's terms in the numerator and the
    denominator of F1. Each string of `random_keys` seeds the generator that resamples that system's seeds.
    """

    def __init__(
        self,
        system_terms: Sequence[np.ndarray],
        random_keys: Sequence[str],
        resample_count: int = DEFAULT_RESAMPLE_COUNT,
    ) -> None:
        self._unit_count = system_terms[0].shape[2]
        terms = np.concatenate(system_terms).astype(np.float32)
        sums = _resample_unit_sums(terms.reshape(-1, self._unit_count), resample_count).reshape(resample_count, -1, 2)
        system_boundaries = np.cumsum([len(system) for system in system_terms])[:-1]
        observed_f1 = np.split(_compute_f1(terms.sum(2, np.float64)), system_boundaries)
        resampled_f1 = np.split(_compute_f1(sums), system_boundaries, axis=1)
        resampled_means = [_resample_seed_means(f1, key) for f1, key in zip(resampled_f1, random_keys, strict=True)]

        self.mean_f1 = np.array([f1.mean() for f1 in observed_f1])
        self._covariance = np.atleast_2d(np.cov(resampled_means))
        # The seeds' component of each system's variance, and its term in the denominator of Satterthwaite's formula.
        self._seed_variances = np.array([f1.var(ddof=1) / len(f1) if len(f1) >= MIN_SEEDS else 0 for f1 in observed_f1])
        self._satterthwaite_terms = self._seed_variances**2 / [max(len(f1) - 1, 1) for f1 in observed_f1]

    def compute_interval(self, index: int) -> Interval:
        """Return one system's mean F1 with its confidence interval, clipped to [0, 1]."""
        variance, value = self._covariance[index, index], self.mean_f1[index]
        degrees_of_freedom = self._compute_degrees_of_freedom(
            variance, self._seed_variances[index], self._satterthwaite_terms[index]
        )
        margin = _compute_margin_of_error(variance, degrees_of_freedom)
        return Interval(value=value, low=max(value - margin, 0), high=min(value + margin, 1))

    def compute_difference(self, first_index: int, second_index: int) -> Difference:
        """Return the first system's mean F1 minus the second's, with an unadjusted p-value."""
        difference, variance, degrees_of_freedom = self._compare_pairs(np.array(first_index), np.array(second_index))
        margin = _compute_margin_of_error(variance, degrees_of_freedom)
        return Difference(
            value=float(difference),
            low=float(difference - margin),
            high=float(difference + margin),
            p=float(_compute_p_values(difference, variance, degrees_of_freedom)),
        )

    def find_ties(self, best_index: int) -> list[bool]:
        """Return, for each system, whether it is not significantly different from the system at `best_index`.

        The best system was selected by these same scores, so Holm's correction covers all pairs of systems.
        """
        system_count = len(self.mean_f1)
        first_indices, second_indices = np.triu_indices(system_count, 1)
        p_values = apply_holm_correction(_compute_p_values(*self._compare_pairs(first_indices, second_indices)))
        p_matrix = np.ones((system_count, system_count))
        p_matrix[first_indices, second_indices] = p_matrix[second_indices, first_indices] = p_values
        return (p_matrix[best_index] >= SIGNIFICANCE_LEVEL).tolist()

    def _compare_pairs(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the F1 difference, its variance and its degrees of freedom, for each pair of system indices."""
        covariance = self._covariance
        variance = np.maximum(covariance[first, first] + covariance[second, second] - 2 * covariance[first, second], 0)
        degrees_of_freedom = self._compute_degrees_of_freedom(
            variance,
            self._seed_variances[first] + self._seed_variances[second],
            self._satterthwaite_terms[first] + self._satterthwaite_terms[second],
        )
        return self.mean_f1[first] - self.mean_f1[second], variance, degrees_of_freedom

    def _compute_degrees_of_freedom(
        self, variance: np.ndarray, seed_variance: np.ndarray, seed_term: np.ndarray
    ) -> np.ndarray:
        unit_variance = np.maximum(variance - seed_variance, 0)
        unit_term = unit_variance**2 / max(self._unit_count - 1, 1)
        return np.maximum(variance**2 / (seed_term + unit_term + 1e-300), 1)


def apply_holm_correction(p_values: Sequence[float] | np.ndarray) -> np.ndarray:
    """Return `p_values` in the same order, adjusted for multiple comparisons by Holm's step-down method."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    multipliers = np.arange(len(p_values), 0, -1)
    adjusted[order] = np.minimum(np.maximum.accumulate(np.asarray(p_values)[order] * multipliers), 1)
    return adjusted


def _resample_unit_sums(terms: np.ndarray, resample_count: int) -> np.ndarray:
    """Sum each row of `terms`, shape (row_count, unit_count), over resampled units: (resample_count, row_count)."""
    generator, unit_count = np.random.default_rng(0), terms.shape[1]
    chunk_size = max(1, _DRAWS_PER_CHUNK // unit_count)
    block_size = _CHUNKS_PER_BLOCK * chunk_size
    sums = np.empty((resample_count, len(terms)), np.float32)
    draw_counts = np.empty((block_size, unit_count), np.float32)
    # An offset for each resample lets one bincount serve the chunk.
    offsets = unit_count * np.arange(chunk_size)[:, None]
    for block_start in range(0, resample_count, block_size):
        block_length = min(block_size, resample_count - block_start)
        for chunk_start in range(0, block_length, chunk_size):
            draws = generator.integers(unit_count, size=(chunk_size, unit_count)) + offsets
            chunk_counts = np.bincount(draws.ravel(), minlength=draws.size)
            draw_counts[chunk_start : chunk_start + chunk_size] = chunk_counts.reshape(chunk_size, unit_count)
        sums[block_start : block_start + block_length] = draw_counts[:block_length] @ terms.T
    return sums


def _resample_seed_means(f1: np.ndarray, random_key: str) -> np.ndarray:
    """Average `f1`, shape (resample_count, seed_count), over resampled seeds, or over all if there are too few."""
    resample_count, seed_count = f1.shape
    if seed_count >= MIN_SEEDS:
        generator = np.random.default_rng(crc32(random_key.encode()))
        f1 = np.take_along_axis(f1, generator.integers(seed_count, size=(resample_count, seed_count - 1)), 1)
    return f1.mean(1)


def _compute_f1(sums: np.ndarray) -> np.ndarray:
    return sums[..., 0].astype(np.float64) / np.maximum(sums[..., 1], 1)


def _compute_margin_of_error(variance: np.ndarray, degrees_of_freedom: np.ndarray) -> np.ndarray:
    return stdtrit(degrees_of_freedom, 1 - SIGNIFICANCE_LEVEL / 2) * np.sqrt(variance)


def _compute_p_values(difference: np.ndarray, variance: np.ndarray, degrees_of_freedom: np.ndarray) -> np.ndarray:
    return 2 * stdtr(degrees_of_freedom, -np.abs(difference) / (np.sqrt(variance) + 1e-12))
