"""A Hugging Face token classifier, against transformers' pipeline and through the commands."""

import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from zhner.bench.store.records import read_records
from zhner.corpora import InputError
from zhner.models import token_classifier
from zhner.models.ops import cpu_int16_linear
from zhner.models.ops.cpu_int16_linear import HAS_AVX2
from zhner.models.token_classifier import TokenClassifier

LABELS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC", "B-MISC", "I-MISC"]


@pytest.fixture(scope="module")
def classifier_directory(tiny_bert, tmp_path_factory):
    directory = tmp_path_factory.mktemp("models") / "tiny-ner"
    torch.manual_seed(0)
    config = transformers.AutoConfig.from_pretrained(tiny_bert, id2label=dict(enumerate(LABELS)))
    transformers.BertForTokenClassification(config).save_pretrained(directory)
    shutil.copy(tiny_bert / "vocab.txt", directory)
    return directory


@pytest.fixture(scope="module")
def classifier(classifier_directory):
    return TokenClassifier(classifier_directory, precision="fp32")


@pytest.fixture
def copy_classifier(classifier_directory, tmp_path):
    def copy_with_settings(**settings):
        directory = shutil.copytree(classifier_directory, tmp_path / "copy")
        config_path = directory / "config.json"
        config_path.write_text(json.dumps(json.loads(config_path.read_bytes()) | settings))
        return directory

    return copy_with_settings


def test_token_classifier_agrees_with_the_pipeline(classifier, classifier_directory, sample_corpus):
    texts = [sentence.text[:60] for sentence in sample_corpus.test] + [" a 😀 İb\u3000北京\u200b大学 "]
    pipeline = transformers.pipeline("ner", str(classifier_directory), aggregation_strategy="simple", device="cpu")
    expected = [entity for entities in pipeline(texts) for entity in entities]
    actual = [entity for prediction in classifier.predict(texts) for entity in prediction.entities]
    assert len(expected) > 200
    assert [entity.key for entity in actual] == [
        (item["start"], item["end"], item["entity_group"]) for item in expected
    ]
    assert [entity.confidence for entity in actual] == pytest.approx([item["score"] for item in expected], abs=1e-4)


@pytest.mark.skipif(not HAS_AVX2, reason="needs AVX2")
def test_token_classifier_in_int16_recomputes_near_ties(classifier, classifier_directory, sample_corpus, monkeypatch):
    # Coarse rounding changes many labels, unless their windows are recomputed.
    monkeypatch.setattr(cpu_int16_linear, "_NORM", 2000)
    texts = [sentence.text for sentence in sample_corpus.train]

    def list_spans(model):
        return [[entity.key for entity in prediction.entities] for prediction in model.predict(texts)]

    int16_classifier, expected = TokenClassifier(classifier_directory, precision="int16"), list_spans(classifier)
    assert list_spans(int16_classifier) == expected
    monkeypatch.setattr(token_classifier, "_MIN_INT16_MARGIN", 0)
    assert list_spans(int16_classifier) != expected


def test_token_classifier_labels_a_long_text_as_its_first_and_last_windows(classifier, sample_corpus):
    all_text = "".join(sentence.text for sentence in sample_corpus.test)
    text = "".join(character for character in all_text if "一" <= character <= "鿿")[:500]
    whole, first, last = (item.entities for item in classifier.predict([text, text[:62], text[-62:]]))
    assert [entity.key for entity in whole if entity.end < 30] == [entity.key for entity in first if entity.end < 30]
    expected_tail = [(entity.start + 438, entity.end + 438, entity.type) for entity in last if entity.start > 40]
    assert expected_tail
    assert [entity.key for entity in whole if entity.start > 478] == expected_tail


def test_token_classifier_accepts_texts_without_tokens_or_with_a_surrogate(classifier):
    empty, blank, invalid = classifier.predict(["", " \n", "北京\ud800"])
    assert (empty.entities, blank.entities, invalid.text) == ((), (), "北京\ud800")


def test_token_classifier_runs_no_code_of_the_repository(copy_classifier, tmp_path):
    auto_map = {"AutoConfig": "custom.Config", "AutoModelForTokenClassification": "custom.Model"}
    directory = copy_classifier(auto_map=auto_map, attn_implementation="owner/kernel")
    (directory / "custom.py").write_text(f"open({str(tmp_path / 'marker')!r}, 'w').close()")
    assert TokenClassifier(directory).types == ("PER", "LOC", "MISC")
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"architectures": ["BertForMaskedLM"]}, "not a token classifier"),
        ({"model_type": "custom"}, "remote code is not run"),
        ({"num_hidden_layers": 3}, "lacks 16 of its weights"),
        ({"intermediate_size": 8}, "do not match config.json"),
    ],
)
def test_token_classifier_rejects_another_kind_of_model(copy_classifier, settings, message):
    with pytest.raises(InputError, match=message):
        TokenClassifier(copy_classifier(**settings))


def test_token_classifier_rejects_weights_that_it_would_skip(copy_classifier):
    path = copy_classifier() / "model.safetensors"
    save_file(load_file(path) | {"crf.transitions": torch.zeros(7, 7)}, path, {"format": "pt"})
    with pytest.raises(InputError, match=r"no layer for its weight crf\.transitions"):
        TokenClassifier(path.parent)


def test_token_classifier_rejects_a_directory_without_a_tokenizer(copy_classifier):
    directory = copy_classifier()
    (directory / "vocab.txt").unlink()
    with pytest.raises(InputError, match="tokenizer"):
        TokenClassifier(directory)


def test_predict_takes_a_classifier(run_cli, classifier, classifier_directory):
    stdout, _ = run_cli("predict", classifier_directory, "--text", "李雷在北京大学读书", "--precision", "fp32")
    expected = [entity.key for entity in classifier.predict(["李雷在北京大学读书"])[0].entities]
    assert expected
    assert [(item["start"], item["end"], item["type"]) for item in json.loads(stdout)["entities"]] == expected


def test_evaluate_stores_a_verifiable_run_of_a_classifier(run_cli, classifier, classifier_directory, tmp_path):
    stdout, _ = run_cli("evaluate", classifier_directory, "--corpus", "sample", "--results", tmp_path)
    (record,) = read_records(tmp_path)
    assert "tiny-ner [external]" in stdout
    assert "Predictions of MISC were not scored" in stdout
    assert "MISC" not in record.scores.per_type
    assert record.cost.parameters == sum(parameter.numel() for parameter in classifier.model.parameters())
    run_cli("verify", "--results", tmp_path)
