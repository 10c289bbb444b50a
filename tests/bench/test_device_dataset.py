import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from zhner.bench.training.dataset import TrainingDataset
from zhner.bench.training.device_dataset import Bucket, DeviceDataset, select_bucket
from zhner.corpora import Sentence, Span
from zhner.models.devices import CPU


def test_gathered_batch_is_the_host_batch_followed_by_ignored_rows(make_network):
    network = make_network("bilstm-crf")
    sentences = [Sentence("北京", (Span(0, 2, "LOC"),)), Sentence("在"), Sentence("去上海", (Span(1, 3, "LOC"),))]
    dataset = TrainingDataset.from_sentences(sentences, network.config.vocabulary, network.head, {})
    device_dataset, bucket, indices = DeviceDataset(dataset, CPU), Bucket(8, 4, 16), np.array([2, 0])
    batch = device_dataset.gather_batch(torch.from_numpy(device_dataset.pad_indices(indices, bucket)), bucket)
    expected = dataset.get_batch(indices)
    assert batch.layout.lengths.tolist() == [3, 2, 1, 1]
    assert batch.features["characters"].tolist() == [*expected.features["characters"].tolist(), 0, 0, 0]
    assert batch.targets.tolist() == [*expected.targets.tolist(), -1, -1, -1]


@given(st.lists(st.integers(1, 500), min_size=1, max_size=300))
def test_bucket_fits_the_batch_and_a_padding_sentence_with_bounded_overhead(lengths):
    row_count, sentence_count, max_length = select_bucket(np.array(lengths), 500)
    min_row_count = sum(lengths) + sentence_count - len(lengths)
    assert len(lengths) < sentence_count and max(lengths) <= max_length <= 500
    assert min_row_count <= row_count < max(min_row_count + 256, 1.25 * min_row_count)
