"""Checkpoints of the released version load and give the released predictions."""

import json
from pathlib import Path

import pytest

from zhner.models import Tagger

RELEASED = Path(__file__).parents[1] / "fixtures" / "released"
CUSTOM_ENCODER = "gated_encoder:GatedCNN"
SYSTEMS = ["attention", "idcnn", "idcnn5", "bigrams", "bert", "bert-bilstm", "custom", "ensemble"]
CONFIDENCE_TOLERANCE = 1e-4


@pytest.fixture(autouse=True)
def enter_fixture_directory(monkeypatch):
    monkeypatch.chdir(RELEASED)


def find_run(system):
    return next(RELEASED.glob(f"results/*/{system}-????????/seed-*"))


def read_expected_sentences(name):
    lines = (RELEASED / "predictions" / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]


def assert_released_predictions(tagger, name):
    sentences = read_expected_sentences(name)
    expected = [
        [
            (e["start"], e["end"], e["type"], e["text"], pytest.approx(e["confidence"], abs=CONFIDENCE_TOLERANCE))
            for e in sentence["entities"]
        ]
        for sentence in sentences
    ]
    predictions = tagger.predict([sentence["text"] for sentence in sentences])
    assert any(expected)
    assert [[(e.start, e.end, e.type, e.text, e.confidence) for e in p.entities] for p in predictions] == expected


@pytest.mark.parametrize("system", SYSTEMS)
def test_checkpoint_predicts_the_released_entities(system):
    assert_released_predictions(Tagger.load(find_run(system), precision="fp32", model=CUSTOM_ENCODER), system)


def test_fold_checkpoint_predicts_the_released_entities():
    assert_released_predictions(Tagger.load(find_run("bilstm-crf") / "fold-2", precision="fp32"), "fold-2")


def test_model_directory_predicts_like_its_run():
    assert_released_predictions(Tagger.load(find_run("idcnn") / "model", precision="fp32"), "idcnn")


def test_weighted_members_predict_like_the_stored_ensemble():
    tagger = Tagger.load([find_run("attention"), find_run("idcnn")], weights=[0.6, 0.4], precision="fp32")
    assert_released_predictions(tagger, "ensemble")


def test_custom_checkpoint_accepts_the_encoder_class(monkeypatch):
    monkeypatch.syspath_prepend(RELEASED)
    from gated_encoder import GatedCNN

    assert_released_predictions(Tagger.load(find_run("custom"), precision="fp32", model=GatedCNN), "custom")


def test_custom_checkpoint_is_refused_unless_its_encoder_is_named(run_cli):
    _, stderr = run_cli("predict", find_run("custom"), "--text", "李雷在北京", status=2)
    assert CUSTOM_ENCODER in stderr
