import numpy as np
import torch

from zhner.models.batch import Batch, Layout


def test_layout_indexes_rows_and_assigns_trailing_rows_to_the_last_character():
    layout = Layout(torch.tensor([2, 3, 1]), row_count=8, max_length=4)
    assert layout.starts.tolist() == layout.host_starts.tolist() == [0, 2, 5]
    assert layout.sentence_indices.tolist() == [0, 0, 1, 1, 1, 2, 2, 2]
    assert layout.positions.tolist() == [0, 1, 0, 1, 2, 0, 0, 0]
    padded = layout.pad(torch.arange(8))
    assert padded.tolist() == [[0, 1, 1, 1], [2, 3, 4, 4], [5, 5, 5, 5]]
    assert layout.unpad(padded).tolist() == [0, 1, 2, 3, 4, 5, 5, 5]


def test_batch_moves_through_one_buffer_with_two_dimensional_targets(monkeypatch):
    monkeypatch.setattr("zhner.models.batch.upload", lambda array, device: torch.as_tensor(array))
    features = {"characters": np.array([7, 8, 9]), "bigrams": np.array([1, 0, 0])}
    moved = Batch.from_arrays(features, np.array([2, 1]), np.arange(6).reshape(3, 2)).to(torch.device("cuda"))
    assert {name: ids.tolist() for name, ids in moved.features.items()} == {
        "characters": [7, 8, 9],
        "bigrams": [1, 0, 0],
    }
    assert moved.layout.lengths.tolist() == [2, 1]
    assert moved.targets.tolist() == [[0, 1], [2, 3], [4, 5]]
    assert moved.targets.untyped_storage().data_ptr() == moved.layout.lengths.untyped_storage().data_ptr()
