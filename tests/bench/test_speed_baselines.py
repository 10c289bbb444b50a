"""The speed baselines compute the same function as zhner's networks, so that the comparison is fair."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from zhner.bench.speed.baselines import BaselineTagger, BaselineTrainer
from zhner.models import Tagger, checkpoints
from zhner.models.recipes import ARCHITECTURES

pytestmark = pytest.mark.parametrize("is_tuned", [False, True])


@pytest.fixture(params=[*(f"{architecture}-crf" for architecture in ARCHITECTURES), "idcnn-softmax"])
def network(request, make_network):
    return make_network(request.param, bigrams=True, lstm_layers=2, decoding="argmax", batch_size=5)


@pytest.fixture
def job(network, small_corpus, make_job, tmp_path):
    checkpoints.save_checkpoint(network, tmp_path)
    return make_job(network.config.recipe, small_corpus, tmp_path)


def test_baseline_tagger_matches_zhner_in_entities_and_emissions(network, job, make_batch, is_tuned):
    texts = [sentence.text for sentence in job.corpus.dev]
    expected = [[entity.key for entity in prediction.entities] for prediction in Tagger(network, "fp32").predict(texts)]
    baseline = BaselineTagger(job, is_tuned)
    assert [[span.key for span in spans] for spans in baseline.predict(texts)] == expected
    emissions, mask = baseline.compute_emissions(baseline.encode_texts(texts).split([len(text) for text in texts]))
    assert_close(emissions[mask], network(make_batch(network, texts)), atol=1e-4, rtol=1e-4)


def test_baseline_trainer_has_as_many_parameters_as_zhner_and_trains_them_all(network, job, is_tuned):
    trainer = BaselineTrainer(job, is_tuned)
    parameters = list(trainer.network.parameters())
    assert sum(map(torch.numel, parameters)) == sum(map(torch.numel, network.parameters()))
    initial_value, has_gradient = parameters[0].clone(), []
    trainer.optimizer.register_step_pre_hook(
        lambda *_: has_gradient.extend(parameter.grad is not None for parameter in parameters)
    )
    trainer.train_batches([np.arange(5)])
    assert has_gradient == [True] * len(parameters) and not torch.equal(initial_value, parameters[0])
