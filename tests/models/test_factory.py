"""What a new network takes from a pretrained encoder: its embeddings, and learning rates by depth."""

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from zhner.models.factory import create_network


def create_table(make_recipe, tiny_bert, size):
    """Return the pretrained rows of a new network's embeddings, and each character's index among them."""
    network = create_network(
        make_recipe("bilstm-crf", embeddings_from=str(tiny_bert), embedding_size=size), [], ["LOC"]
    )
    ids = network.config.vocabulary.characters
    return network.base.tables[0].data[1:], {character: row - 1 for character, row in ids.items()}


def test_embeddings_from_keeps_the_distances_at_the_encoder_width(make_recipe, tiny_bert):
    table, ids = create_table(make_recipe, tiny_bert, 16)
    tokens = (tiny_bert / "vocab.txt").read_text(encoding="utf-8").split("\n")
    source = load_file(tiny_bert / "model.safetensors")["embeddings.word_embeddings.weight"].float()
    actual = torch.pdist(table[[ids[character] for character in "北京的人a"]])
    expected = torch.pdist(source[[tokens.index(character) for character in "北京的人a"]])
    assert_close(actual / actual.sum(), expected / expected.sum())
    assert table.square().mean().sqrt().item() == pytest.approx(0.1)


def test_embeddings_from_keeps_the_principal_components(make_recipe, tiny_bert):
    (full, _), (reduced, _) = (create_table(make_recipe, tiny_bert, size) for size in (16, 4))
    expected = torch.linalg.svdvals(full)[:4]
    actual = torch.linalg.svdvals(reduced)
    assert_close(actual / actual.sum(), expected / expected.sum())


def test_layer_decay_scales_the_learning_rate_by_depth(make_network):
    network = make_network("bert-crf", layer_decay=0.5, encoder_lr=4, lr=9)
    rates = {weight: group.learning_rate for group in network.get_parameter_groups() for weight in group.parameters}
    model = network.base.model
    modules = (model.embeddings, *model.encoder.layer, network.head.output)
    assert [{rates[weight] for weight in module.parameters()} for module in modules] == [{1}, {2}, {4}, {9}]
