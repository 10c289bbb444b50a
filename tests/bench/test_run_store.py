"""The lock, write and commit sequence of `RunStore`."""

import shutil

import pytest

from zhner.bench.store.records import find_record_files, get_published_directory
from zhner.bench.store.run_store import RunKey, RunLockedError, RunStatus, RunStore
from zhner.corpora import InputError


@pytest.fixture
def store(tmp_path):
    return RunStore(tmp_path)


@pytest.fixture
def key(sample_corpus):
    return RunKey(sample_corpus, "system", recipe_digest="a" * 64, seed=1, setup_digest="b" * 64)


def write_record(staging_directory):
    shutil.copy(find_record_files(get_published_directory())[0], staging_directory)


def fail_if_called(staging_directory):
    pytest.fail(f"write_files was called for {staging_directory}")


def test_get_or_create_writes_a_run_once_and_leaves_no_temporary_files(store, key):
    assert store.get_status(key) is RunStatus.NEW
    assert store.find_record(key) is None
    record, is_new = store.get_or_create(key, write_record)
    assert is_new
    assert store.get_or_create(key, fail_if_called) == (record, False)
    assert store.get_status(key) is RunStatus.FINISHED
    assert record.directory.parts[-2:] == ("system-aaaaaaaa", "seed-1-bbbbbbbb")
    assert list(record.directory.parent.iterdir()) == [record.directory]


def test_get_or_create_keeps_the_resume_state_until_it_commits(store, key):
    def write_state_and_fail(staging_directory):
        (staging_directory / "resume").mkdir()
        raise OSError("the disk is full")

    def resume(staging_directory):
        assert [path.name for path in staging_directory.iterdir()] == ["resume"]
        write_record(staging_directory)

    with pytest.raises(OSError, match="the disk is full"):
        store.get_or_create(key, write_state_and_fail)
    assert store.get_status(key) is RunStatus.STARTED
    store.write_failure(key, "the disk is full")
    assert store.get_status(key) is RunStatus.FAILED
    record, _ = store.get_or_create(key, resume)
    assert [path.name for path in record.directory.iterdir()] == ["result.json"]


def test_get_or_create_raises_for_a_locked_run_if_wait_is_false(store, key):
    def write_while_contended(staging_directory):
        with pytest.raises(RunLockedError):
            store.get_or_create(key, fail_if_called, wait=False)
        write_record(staging_directory)

    assert store.get_or_create(key, write_while_contended).is_new


def test_get_or_create_refuses_a_run_directory_without_a_record(store, key):
    store.get_directory(key).mkdir(parents=True)
    with pytest.raises(InputError, match="exists but has no result"):
        store.get_or_create(key, fail_if_called)
