"""`Tagger.predict`: batching, threads and forked processes."""

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from zhner.models import Tagger


@pytest.fixture
def two_threads(set_thread_count):
    set_thread_count(2)


@pytest.fixture
def texts(sample_corpus):
    return [sentence.text for sentence in sample_corpus.train]


def get_global_settings():
    return torch.get_num_threads(), torch.is_grad_enabled(), torch.get_rng_state().tolist(), dict(os.environ)


def test_predict_rejects_a_single_string(make_network):
    with pytest.raises(TypeError, match="list of texts"):
        Tagger(make_network("bilstm-crf")).predict("林岚")


@pytest.mark.parametrize("model", ["bilstm-attn-crf", "idcnn-crf"])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_small_model_prediction_is_independent_of_its_batch(make_network, texts, model, precision):
    tagger = Tagger(make_network(model), precision)
    assert tagger.predict(texts[:60]) == [tagger.predict([text])[0] for text in texts[:60]]


@pytest.mark.parametrize("model", ["bilstm-crf", "idcnn-crf"])
def test_parallel_batches_return_in_input_order(make_network, texts, two_threads, model):
    tagger = Tagger(make_network(model), "fp32")
    assert len(set(tagger.map_batches(lambda output: threading.get_ident(), texts * 4))) == 2
    predictions = tagger.predict(texts)
    assert [prediction.text for prediction in predictions] == texts
    for batched in predictions[::40]:
        (single,) = tagger.predict([batched.text])
        expected = {entity.key: entity.confidence for entity in single.entities}
        assert {entity.key: entity.confidence for entity in batched.entities} == pytest.approx(expected, abs=1e-4)


def test_tagger_is_thread_safe_and_changes_no_global_setting(trained_runs, texts):
    settings = get_global_settings()
    tagger = Tagger.load(trained_runs)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda text: tagger.predict([text])[0], texts[:200])) == tagger.predict(texts[:200])
    assert get_global_settings() == settings


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_forked_process_predicts_after_its_parent_used_threads(trained_runs, texts, two_threads):
    tagger = Tagger.load(trained_runs[0])
    expected = tagger.predict(texts)

    def compare_and_exit():
        os._exit(0 if tagger.predict(texts) == Tagger.load(trained_runs[0]).predict(texts) == expected else 1)

    child = multiprocessing.get_context("fork").Process(target=compare_and_exit)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
