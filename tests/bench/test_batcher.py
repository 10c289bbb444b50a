from threading import Event

import pytest

from zhner.bench.serving.batcher import RequestBatcher
from zhner.corpora.errors import InputError
from zhner.corpora.spans import Prediction


class BlockedModel:
    """Its first call blocks until `release`, so the requests that a test submits meanwhile are concurrent."""

    def __init__(self):
        self.calls, self._started, self._released = [], Event(), Event()
        self.batcher = RequestBatcher(self.predict)
        self.submit(["first"])
        assert self._started.wait(60)

    def predict(self, texts):
        self._started.set()
        assert self._released.wait(60)
        self.calls.append(texts)
        if "bad" in texts:
            raise InputError("a bad text")
        return [Prediction(text, ()) for text in texts]

    def submit(self, texts):
        return self.batcher.submit(texts, lambda predictions: [prediction.text for prediction in predictions])

    def release(self):
        self._released.set()


def test_batcher_predicts_waiting_requests_in_one_call_and_returns_each_its_own():
    model, requests = BlockedModel(), [["a", "b"], [], ["c"], ["", "a"]]
    futures = list(map(model.submit, requests))
    model.release()
    assert [future.result(60) for future in futures] == requests
    assert model.calls == [["first"], ["a", "b", "c", "", "a"]]


def test_batcher_fails_only_the_request_that_caused_an_error():
    model = BlockedModel()
    before, bad, after = map(model.submit, [["a"], ["bad"], ["b"]])
    model.release()
    assert (before.result(60), after.result(60)) == (["a"], ["b"])
    with pytest.raises(InputError, match="a bad text"):
        bad.result(60)


def test_batcher_does_not_delay_a_small_request_by_a_later_large_one():
    model, requests = BlockedModel(), [["a"], ["b" * 5000], ["c"]]
    futures = list(map(model.submit, requests))
    model.release()
    futures[-1].result(60)
    assert model.calls[1:] == requests


def test_batcher_skips_a_cancelled_request():
    model = BlockedModel()
    cancelled, kept = map(model.submit, [["a"], ["b"]])
    assert cancelled.cancel()
    model.release()
    assert kept.result(60) == ["b"]
    assert model.calls[1:] == [["b"]]
