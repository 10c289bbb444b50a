"""The documented Python names keep their parameters, and what they return keeps its attributes."""

import inspect
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import torchcrf

from zhner.bench import score
from zhner.corpora import InputError, Sentence, Span, load, read
from zhner.models import CRF, Tagger

RELEASED = Path(__file__).parents[1] / "fixtures" / "released"
IDCNN_RUN = RELEASED / "results/sample-2c095bca/idcnn-d75c72c9/seed-1-5250c190"
REQUIRED = inspect.Parameter.empty
# The callable, its positional parameters in order with their defaults, and its keyword-only parameters.
SIGNATURES = {
    "Tagger.load": (Tagger.load, {"path": REQUIRED, "device": "cpu", "precision": "auto"}, ["weights", "model"]),
    "Tagger.predict": (Tagger.predict, {"texts": REQUIRED}, []),
    "CRF": (CRF, {"num_tags": REQUIRED, "batch_first": False}, ["tags"]),
    "CRF.forward": (CRF.forward, {"emissions": REQUIRED, "tags": REQUIRED, "mask": None, "reduction": "sum"}, []),
    "CRF.decode": (CRF.decode, {"emissions": REQUIRED, "mask": None}, []),
    "CRF.marginals": (CRF.marginals, {"emissions": REQUIRED, "mask": None}, []),
    "CRF.span_probabilities": (CRF.span_probabilities, {"emissions": REQUIRED, "spans": REQUIRED, "mask": None}, []),
    "CRF.reset_parameters": (CRF.reset_parameters, {}, []),
    "read": (read, {"name": REQUIRED, "format": None}, ["split"]),
    "load": (load, {"name": REQUIRED}, []),
    "score": (score, {"gold": REQUIRED, "predicted": REQUIRED, "match": "spans"}, []),
    "Span": (Span, {"start": REQUIRED, "end": REQUIRED, "type": REQUIRED}, []),
    "Sentence": (Sentence, {"text": REQUIRED, "entities": (), "id": "", "document": ""}, []),
}


@pytest.mark.parametrize("name", SIGNATURES)
def test_signature_keeps_the_released_parameters(name):
    function, positional, keywords = SIGNATURES[name]
    signature = inspect.signature(function)
    parameters = [parameter for parameter in signature.parameters.values() if parameter.name != "self"]
    assert [(p.name, p.default) for p in parameters[: len(positional)]] == list(positional.items())
    instance = [None] if "self" in signature.parameters else []
    signature.bind(*instance, *positional, **dict.fromkeys(keywords))
    signature.bind(*instance, **dict.fromkeys([*positional, *keywords]))


def test_tagger_lists_its_entity_types():
    assert list(Tagger.load(IDCNN_RUN, device="cpu").types) == ["LOC", "ORG", "PER"]


def test_tagger_prediction_holds_its_text():
    assert Tagger.load(str(IDCNN_RUN)).predict(["李雷在北京"])[0].text == "李雷在北京"


def test_crf_loads_the_state_dict_of_pytorch_crf():
    assert isinstance(CRF(3), torchcrf.CRF)
    CRF(3, tags=["O", "B-PER", "I-PER"]).load_state_dict(torchcrf.CRF(3).state_dict())


def test_crf_methods_return_the_documented_values():
    crf = CRF(3, batch_first=True, tags=["O", "B-PER", "I-PER"])
    crf.load_state_dict({name: torch.zeros_like(tensor) for name, tensor in crf.state_dict().items()})
    # The five legal sequences have weights: O O 1, O B 1, B O 1, B B 1 and B I 4.
    emissions, mask = torch.tensor([[[1.0, 1, 1], [1, 1, 4], [1, 1, 1]]]).log(), torch.tensor([[True, True, False]])
    assert crf(emissions, torch.tensor([[1, 2, -100]]), mask).exp().item() == pytest.approx(4 / 8)
    assert crf.decode(emissions, mask) == [[1, 2]]
    assert crf.marginals(emissions, mask)[0, 0].tolist() == pytest.approx([2 / 8, 6 / 8, 0])
    assert crf.span_probabilities(emissions, [[(0, 2, "PER")]], mask) == [[pytest.approx(4 / 8)]]


def test_read_returns_sentences_with_the_selected_labels():
    sentence = read("sample", types=["GPE"], rename={"LOC": "GPE"}, unlabelled="keep", split="test")[0]
    assert (sentence.id, sentence.document, len(sentence.text)) == ("22", "", 19)
    assert [(entity.start, entity.end, entity.type) for entity in sentence.entities] == [(0, 3, "GPE")]


def test_read_raises_input_error_for_a_missing_file(tmp_path):
    with pytest.raises(InputError):
        read(tmp_path / "missing.jsonl")


def test_load_returns_a_dataset_dict_with_the_released_columns():
    from datasets import DatasetDict

    splits = load("sample", types=["GPE"], rename={"LOC": "GPE"}, unlabelled="keep")
    assert isinstance(splits, DatasetDict)
    assert [len(splits[name]) for name in ("train", "dev", "test")] == [968, 122, 122]
    assert {"id", "document", "text", "entities"} <= set(splits["test"][0])
    assert {"start", "end", "type"} <= set(splits["test"][0]["entities"][0])


def test_score_accepts_any_objects_with_text_and_entities():
    gold = SimpleNamespace(text="李雷在北京", entities=[Span(0, 2, "PER"), Span(3, 5, "LOC")])
    predicted = SimpleNamespace(text="李雷在北京", entities=[SimpleNamespace(start=0, end=2, type="PER")])
    scores = score([gold], [predicted])
    micro = scores.micro
    assert (micro.precision, micro.recall, micro.f1, micro.support) == pytest.approx((1, 1 / 2, 2 / 3, 2))
    assert (scores.macro.f1, scores.per_type["PER"].f1, scores.clue_f1) == pytest.approx((1 / 2, 1, 1 / 2))
