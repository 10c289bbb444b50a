from threading import Event

import pytest
import torch
from accelerate import Accelerator

from zhner.bench.training import checkpointer
from zhner.bench.training.checkpointer import Checkpointer, Scope, StateProvider
from zhner.bench.training.job import RunError

SCOPES = {"average": Scope.REPLICATED, "counter": Scope.PER_RANK, "settings": Scope.METADATA}


@pytest.fixture
def make_checkpointer(make_recipe, make_job, small_corpus, tmp_path):
    """Build a checkpointer whose providers read and write the entries of `states`."""

    def build_checkpointer(states):
        providers = {
            name: StateProvider(
                SCOPES[name], lambda name=name: states[name], lambda value, name=name: states.update({name: value})
            )
            for name in states
        }
        job = make_job(make_recipe("bilstm-crf"), small_corpus, tmp_path)
        return Checkpointer(Accelerator(cpu=True), job, providers)

    return build_checkpointer


def test_checkpointer_restores_providers_of_every_scope(make_checkpointer):
    saved = {"average": {"layer/weight": torch.ones(2)}, "counter": torch.tensor(7), "settings": {"decay": 0.5}}
    with make_checkpointer(saved) as writer:
        writer.progress.updates = 3
        writer.save()
    restored = dict.fromkeys(saved)
    reader = make_checkpointer(restored)
    reader.restore()
    torch.testing.assert_close(restored, saved)
    assert reader.progress == writer.progress


def test_checkpointer_names_a_missing_state_and_keeps_the_file(make_checkpointer, tmp_path):
    with make_checkpointer({"counter": torch.tensor(7)}) as writer:
        writer.save()
    with pytest.raises(RunError, match=r"the settings state in .* does not match this run"):
        make_checkpointer({"counter": None, "settings": None}).restore()
    assert (tmp_path / "resume" / "state.safetensors").is_file()


def test_save_returns_before_the_write_and_stores_the_values_at_the_call(make_checkpointer, monkeypatch):
    has_returned, write_resume_state = Event(), checkpointer.write_resume_state

    def write_after_return(*arguments):
        assert has_returned.wait(10)
        write_resume_state(*arguments)

    monkeypatch.setattr(checkpointer, "write_resume_state", write_after_return)
    weight, restored = torch.ones(2), {"average": None}
    with make_checkpointer({"average": {"weight": weight}}) as writer:
        writer.save()
        weight += 1
        writer.progress.updates = 5
        has_returned.set()
    reader = make_checkpointer(restored)
    reader.restore()
    assert restored["average"]["weight"].tolist() == [1, 1] and reader.progress.updates == 0


def test_failed_background_write_raises_on_exit(make_checkpointer, tmp_path):
    (tmp_path / "resume").touch()
    with pytest.raises(FileExistsError), make_checkpointer({"counter": torch.tensor(7)}) as writer:
        writer.save()
