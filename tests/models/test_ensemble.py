from itertools import product
from math import prod

import numpy as np
import pytest
import torch

from zhner.models import Tagger
from zhner.models.checkpoints import load_checkpoint
from zhner.models.factory import create_network


def test_ensemble_decodes_the_best_legal_path_of_the_mean_marginals(make_network, make_batch):
    networks, text = [make_network("bert-crf", scheme="BIO"), make_network("idcnn-softmax")], "林岚去沪"
    tagset, mean = networks[0].head.tagset, np.zeros((4, 7))
    for network, weight in zip(networks, [0.7, 0.3], strict=True):
        batch = make_batch(network, [text])
        with torch.no_grad():
            marginals = network.head.build_distribution(network(batch), batch.layout).compute_marginals()
        for tag, column in zip(network.head.tagset.tags, marginals.T.numpy(), strict=True):
            mean[:, tagset.index[tag.replace("S-", "B-").replace("E-", "I-")]] += weight * column
    legal_paths = [
        [tagset.index[tag] for tag in tags]
        for tags in product(tagset.tags, repeat=4)
        if all(map(tagset.allows_transition, ["O", *tags], tags))
    ]
    best_path = max(legal_paths, key=lambda path: prod(mean[range(4), path]))
    (prediction,) = Tagger(networks, "fp32", [7, 3]).predict([text])
    assert [entity.key for entity in prediction.entities] == [span.key for span in tagset.decode(best_path)] != []


def test_ensemble_confidence_is_the_weighted_mean_of_its_members(trained_runs, sample_corpus):
    def predict_confidences(path, **options):
        predictions = Tagger.load(path, **options).predict(sentence.text for sentence in sample_corpus.test)
        return {
            (index, entity.key): entity.confidence
            for index, prediction in enumerate(predictions)
            for entity in prediction.entities
        }

    first, second = map(predict_confidences, trained_runs)
    ensemble = predict_confidences(trained_runs, weights=[3, 1])
    common = first.keys() & second.keys() & ensemble.keys()
    assert common
    assert [ensemble[key] for key in common] == pytest.approx(
        [0.75 * first[key] + 0.25 * second[key] for key in common]
    )


def test_member_has_no_vote_on_a_type_that_it_lacks(trained_runs, make_recipe, sample_corpus):
    texts = [sentence.text for sentence in sample_corpus.test]
    # It has only the type TIME and always predicts O, with three times the weight.
    abstainer = create_network(make_recipe("bilstm-softmax"), texts, ["TIME"])
    abstainer.head.output.weight.data.zero_()
    abstainer.head.output.bias.data[abstainer.head.tagset.outside] = 30
    expert = load_checkpoint(trained_runs[0])

    def predict_confidences(networks, weights):
        predictions = Tagger(networks, "fp32", weights).predict(texts)
        return {
            (index, entity.key): entity.confidence
            for index, prediction in enumerate(predictions)
            for entity in prediction.entities
        }

    expected = predict_confidences([expert, expert], [1, 1])
    assert len(expected) > 50
    assert predict_confidences([expert, abstainer], [1, 3]) == pytest.approx(expected)
