import argparse
import json

import pytest
from fastapi.testclient import TestClient

from zhner.bench.commands.thresholds import parse_min_confidence
from zhner.bench.serving import service
from zhner.bench.serving.filters import EntityFilter
from zhner.corpora.errors import InputError
from zhner.corpora.spans import Entity, Prediction
from zhner.models import Tagger

TYPES = ["dis", "sym", "bod"]
PREDICTION = Prediction("甲乙丙", tuple(Entity(i, i + 1, name, "甲乙丙"[i], 0.6) for i, name in enumerate(TYPES)))


@pytest.mark.parametrize(
    ("option", "requested_types", "expected_types"),
    [
        ("0.6", None, TYPES),
        ("0.7", None, []),
        ("dis=0.8,sym=0.5", None, ["sym", "bod"]),
        ("0.7， sym ＝ 0.6", None, ["sym"]),
        ("dis=0.8,sym=0.5", ["dis", "bod"], ["bod"]),
    ],
)
def test_entity_filter_applies_the_threshold_of_each_type(option, requested_types, expected_types):
    entity_filter = EntityFilter.from_options(TYPES, requested_types, parse_min_confidence(option))
    assert [entity.type for entity in entity_filter.apply(PREDICTION).entities] == expected_types


def test_entity_filter_rejects_a_threshold_for_an_unknown_type():
    with pytest.raises(InputError, match="Did you mean 'dis'"):
        EntityFilter.from_options(TYPES, None, {"DIS": 0.5})


@pytest.mark.parametrize("option", ["", "dis", "dis=", "=0.5", "dis=80", "dis=nan", "dis=0.1,dis=0.2", "0,5"])
def test_parse_min_confidence_rejects_malformed_values(option):
    with pytest.raises(argparse.ArgumentTypeError):
        parse_min_confidence(option)


def test_predict_applies_a_threshold_to_its_type_only(run_cli, trained_runs):
    def list_types(*flags):
        stdout, _ = run_cli("predict", trained_runs[0], "--input", "sample", "--format", "mentions", *flags)
        return [json.loads(line)["type"] for line in stdout.splitlines()]

    all_types = list_types()
    assert "PER" in all_types
    assert list_types("--min-confidence", "PER=1") == [name for name in all_types if name != "PER"]


def test_service_applies_its_thresholds_unless_a_request_has_its_own(trained_runs, sample_corpus):
    limits = service.RequestLimits(body_bytes=10**6, text_characters=1000, texts=1000)
    app = service.create_app(Tagger.load(trained_runs[0]), limits, min_confidence={"PER": 1})
    client = TestClient(app, base_url="http://127.0.0.1")

    def collect_types(**fields):
        response = client.post("/predict", json={"texts": [item.text for item in sample_corpus.test], **fields})
        return {entity["type"] for sentence in response.json()["sentences"] for entity in sentence["entities"]}

    assert collect_types() == collect_types(min_confidence=0) - {"PER"}
    assert collect_types(min_confidence={"*": 1, "PER": 0}) == {"PER"}
    response = client.post("/predict", json={"texts": [], "min_confidence": {"PER": 80}})
    assert (response.status_code, "PER" in response.json()["detail"]) == (422, True)
