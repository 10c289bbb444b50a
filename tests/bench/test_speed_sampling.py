"""The batches that `zhner speed` times."""

import numpy as np
import pytest

from zhner.bench.speed.sampling import sample_batches, shuffle_across_batches

LENGTHS = np.random.default_rng(0).integers(1, 200, 5000)


@pytest.fixture
def batches():
    return sample_batches(LENGTHS, 32, 16, np.random.default_rng(0))


def compute_padding_ratio(batches):
    return sum(len(batch) * LENGTHS[batch].max() for batch in batches) / LENGTHS[np.concatenate(batches)].sum()


def test_sample_batches_represents_the_corpus_with_little_padding(batches):
    assert len(set(np.concatenate(batches))) == 512 and {len(batch) for batch in batches} == {32}
    assert LENGTHS[np.concatenate(batches)].mean() == pytest.approx(LENGTHS.mean(), rel=0.02)
    assert compute_padding_ratio(batches) < 1.1


def test_shuffle_across_batches_keeps_the_sentences_and_ignores_length(batches):
    shuffled_batches = shuffle_across_batches(batches, np.random.default_rng(0))
    assert sorted(np.concatenate(shuffled_batches)) == sorted(np.concatenate(batches))
    assert {len(batch) for batch in shuffled_batches} == {32}
    assert compute_padding_ratio(shuffled_batches) > 1.7
