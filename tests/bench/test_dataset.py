from itertools import pairwise

import numpy as np
import pytest

from zhner.bench.training.dataset import TrainingDataset
from zhner.models.factory import create_network
from zhner.models.recipes import resolve_recipe


@pytest.fixture(scope="module")
def network(sample_corpus):
    recipe = resolve_recipe("bilstm-crf", {"bigrams": True, "bigram_min_count": 1})
    return create_network(recipe, [sentence.text for sentence in sample_corpus.train], sample_corpus.type_counts)


@pytest.fixture(scope="module")
def dataset(network, sample_corpus):
    return TrainingDataset.from_sentences(sample_corpus.train, network.config.vocabulary, network.head, {})


def prepare_epoch(dataset, epoch=1, **settings):
    return dataset.prepare_epoch(1, epoch, resolve_recipe("bilstm-crf", settings))


def test_epoch_has_each_sentence_once_in_shuffled_batches_of_similar_lengths(dataset):
    batches, repeated, next_epoch = (prepare_epoch(dataset, epoch)[1] for epoch in (1, 1, 2))
    assert sorted(np.concatenate(batches)) == list(range(len(dataset.lengths)))
    assert np.concatenate(batches).tolist() == np.concatenate(repeated).tolist() != np.concatenate(next_epoch).tolist()
    max_lengths = [dataset.lengths[batch].max() for batch in batches]
    assert np.dot(max_lengths, list(map(len, batches))) < 1.12 * dataset.lengths.sum()
    assert any(length > next_length for length, next_length in pairwise(max_lengths))


def test_masking_hides_characters_and_the_bigrams_that_contain_them(dataset):
    augmented, _ = prepare_epoch(dataset, unknown_rate=0.1, swap_rate=0)
    is_masked = augmented.features["characters"] == 0
    assert is_masked.mean() == pytest.approx(0.1, abs=0.01) and dataset.features["characters"].all()
    expected = np.where(is_masked | np.roll(is_masked, -1), 0, dataset.features["bigrams"])
    assert augmented.features["bigrams"].tolist() == expected.tolist()


def test_swap_replaces_mentions_by_others_of_their_type_and_changes_nothing_else(dataset, network):
    augmented, _ = prepare_epoch(dataset, unknown_rate=0, swap_rate=0.5)
    tagset = network.head.tagset
    spans = tagset.decode(dataset.targets.tolist())
    before, after = (
        [(span.type, *version.features["characters"][span.start : span.end]) for span in spans]
        for version in (dataset, augmented)
    )
    assert set(after) <= set(before)
    swapped = [span for span, old, new in zip(spans, before, after, strict=True) if old != new]
    assert 0.35 < len(swapped) / len(spans) <= 0.53
    is_unchanged = augmented.features["characters"] == dataset.features["characters"]
    assert is_unchanged[dataset.targets == tagset.outside].all()
    assert not augmented.features["bigrams"][[row - 1 for span in swapped for row in (span.start, span.end)]].any()
