"""A teacher's labelling: its cache, its locks and its division over ranks."""

from collections import deque
from contextlib import ExitStack
from dataclasses import replace

import pytest

from zhner.bench.launch.coordinator import Executor
from zhner.bench.launch.links import Device
from zhner.bench.launch.worker import run_job
from zhner.bench.store.label_cache import LabelCache, LabelledChunk
from zhner.bench.store.records import Setup
from zhner.bench.training import labelling
from zhner.bench.training.job import LabellingJob
from zhner.models.tagger import Tagger

SETUP = Setup(device="cpu", device_name="", processes=1, threads=1, precision="fp32", accumulation=1)


@pytest.fixture
def job(trained_runs, sample_corpus, tmp_path):
    chunks = [[sentence.text for sentence in sample_corpus.train[start : start + 20]] for start in (0, 20, 40)]
    return LabellingJob(trained_runs[0], (), chunks, SETUP, LabelCache(tmp_path / "labels"))


def predict_entities(job):
    tagger = Tagger.load(job.teacher, "cpu", "fp32")
    entities = [[[entity.key for entity in item.entities] for item in tagger.predict(texts)] for texts in job.chunks]
    assert all(map(any, entities))
    return entities


def test_labelling_stores_the_teachers_predictions(job):
    run_job(job)
    assert [job.cache.read_chunk(texts).entities for texts in job.chunks] == predict_entities(job)


def test_labelling_on_two_ranks_returns_the_teachers_predictions(job):
    executor = Executor([Device(0, 0), Device(0, 1)], is_spread=False)
    chunks = executor.train(replace(job, setup=SETUP.model_copy(update={"processes": 2})))
    assert [chunk.entities for chunk in chunks] == predict_entities(job)


def test_labelling_resumes_after_the_last_stored_chunk(job, monkeypatch):
    label_chunk, calls = labelling._label_chunk, []

    def fail_on_second_call(load_teacher, texts, device):
        calls.append(job.chunks.index(texts))
        if len(calls) == 2:
            raise KeyboardInterrupt
        return label_chunk(load_teacher, texts, device)

    monkeypatch.setattr(labelling, "_label_chunk", fail_on_second_call)
    with pytest.raises(KeyboardInterrupt):
        run_job(job)
    assert [chunk.entities for chunk in run_job(job)] == predict_entities(job)
    assert calls == [0, 1, 1, 2]


def test_labelling_postpones_a_chunk_that_another_process_holds(job):
    pending = deque(range(3))
    with job.cache.create_lock(job.chunks[0]), ExitStack() as locks:
        assert list(labelling._claim_chunks(job, pending, {}, locks)) == [1, 2]
    assert list(pending) == [0]


@pytest.mark.parametrize(
    "content", [b"", b"\xff", b'{"entities": [], "seconds": 1}', b'{"entities": [[[0, 9, "PER"]]], "seconds": 1}']
)
def test_label_cache_treats_a_damaged_file_as_missing(tmp_path, content):
    cache = LabelCache(tmp_path)
    cache.write_chunk(["张三"], LabelledChunk(entities=[[(0, 2, "PER")]], seconds=1))
    assert cache.read_chunk(["张三"])
    next(tmp_path.glob("*.json")).write_bytes(content)
    assert cache.read_chunk(["张三"]) is None


def test_label_cache_separates_teachers_and_precisions_but_not_device_counts(tmp_path):
    cache = LabelCache.locate(tmp_path, "a", SETUP)
    assert LabelCache.locate(tmp_path, "a", SETUP.model_copy(update={"processes": 2, "threads": 4})) == cache
    assert LabelCache.locate(tmp_path, "a", SETUP.model_copy(update={"precision": "bf16"})) != cache
    assert LabelCache.locate(tmp_path, "b", SETUP) != cache
