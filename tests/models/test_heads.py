from math import exp, log

import pytest
import torch

from zhner.corpora import Sentence, Span
from zhner.models import Tagger
from zhner.models.factory import create_network


def set_constant_scores(network, scores):
    head = network.head
    head.output.weight.data.zero_()
    head.output.bias.data = torch.tensor([scores.get(tag, -50.0) for tag in head.tagset.tags])
    return network


def test_tagging_head_flattens_nested_gold_and_drops_unknown_types(make_network):
    head = make_network("bilstm-crf").head
    sentence = Sentence("苏州大学三点", (Span(0, 2, "LOC"), Span(0, 4, "ORG"), Span(0, 6, "TIME")))
    tags = [head.tagset.tags[tag_id] for tag_id in head.build_targets([sentence], {})]
    assert tags == ["B-ORG", "I-ORG", "I-ORG", "E-ORG", "O", "O"]


@pytest.mark.parametrize("model", ["idcnn5-crf", "bilstm-softmax"])
def test_outside_bias_changes_only_the_initial_bias_of_o(make_recipe, model):
    def create_head(outside_bias):
        torch.manual_seed(0)
        return create_network(make_recipe(model, outside_bias=outside_bias), ["赴沪"], {"LOC": 1}).head

    plain, biased = create_head(0), create_head(2.5)
    differences = dict(zip(plain.tagset.tags, (biased.output.bias - plain.output.bias).tolist(), strict=True))
    assert differences == pytest.approx({"O": 2.5, "B-LOC": 0, "I-LOC": 0, "E-LOC": 0, "S-LOC": 0})
    assert torch.equal(biased.output.weight, plain.output.weight)


def test_entity_can_span_many_windows(make_network):
    network = set_constant_scores(make_network("bilstm-softmax", window=8), {"B-ORG": 0, "I-ORG": 9, "E-ORG": 0})
    (prediction,) = Tagger(network).predict(["京" * 99])
    assert [entity.key for entity in prediction.entities] == [(0, 99, "ORG")]


def test_softmax_head_is_constrained_unless_decoding_is_argmax(make_network):
    def predict_entities(decoding):
        network = make_network("bilstm-softmax", scheme="BIO", decoding=decoding)
        set_constant_scores(network, {"O": 0, "B-PER": 1, "I-PER": 2})
        return [(entity.key, entity.confidence) for entity in Tagger(network, "fp32").predict(["林岚"])[0].entities]

    # The legal paths are BI, BB, BO, OB and OO.
    confidence = exp(3) / (exp(3) + exp(2) + 2 * exp(1) + 1)
    assert predict_entities("constrained") == [((0, 2, "PER"), pytest.approx(confidence))]
    assert predict_entities("argmax") == []


@pytest.mark.parametrize("head_name", ["crf", "softmax"])
def test_miss_cost_applies_only_to_o_inside_entities_and_only_in_training(make_network, make_batch, head_name):
    network = make_network(f"bilstm-{head_name}", miss_cost=2)
    for parameter in network.head.parameters():
        parameter.data.zero_()
    set_constant_scores(network, {"O": 0.0, "S-LOC": 0.0})
    batch = make_batch(network, [Sentence("赴沪", (Span(1, 2, "LOC"),))])
    training_loss = network.head.compute_training_loss(network(batch), batch.layout, batch.targets)
    assert training_loss.item() == pytest.approx(log(2) + log(1 + exp(2)))
    assert network.head.compute_loss(network(batch), batch.layout, batch.targets).item() == pytest.approx(2 * log(2))
