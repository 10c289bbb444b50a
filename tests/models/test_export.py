"""An exported model predicts what its network does. Each model is traced once, which takes seconds."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import cache
from itertools import product

import numpy as np
import pytest

from zhner.corpora.errors import InputError
from zhner.models import Tagger
from zhner.models.export import quantization, writer
from zhner.models.export.graph import trace_network

# Together they have every encoder layer, input feature and head.
SETTINGS = {
    "bilstm-attn-crf": {"bigrams": True, "bigram_min_count": 1, "lstm_layers": 2},
    "idcnn5-span": {"iterations": 1, "max_span_width": 6},
    "bert-softmax": {"decoding": "argmax"},
}
WINDOW = 24


@pytest.fixture(scope="module")
def texts(small_corpus):
    sentences = [sentence.text for sentence in small_corpus.train]
    return [*sentences[:12], "", "沪", "北京", "Ａb\U0001f600“é”\ud800 ", "".join(sentences) * 2]


@pytest.fixture(scope="module")
def export_model(make_network, small_corpus, tmp_path_factory):
    """Return a model's network and the directory of its export."""
    lexicon_path = tmp_path_factory.mktemp("lexicon") / "words.txt"
    words = {sentence.text[span.start : span.end] for sentence in small_corpus.train for span in sentence.entities}
    lexicon_path.write_text("".join(f"{word}\t\n" for word in sorted(words)), encoding="utf-8")

    @cache
    def trace_model(model):
        lexicon = {"lexicon": str(lexicon_path)} if model == "bilstm-attn-crf" else {}
        network = make_network(model, window=WINDOW, **SETTINGS[model], **lexicon)
        return network, trace_network(deepcopy(network))

    @cache
    def write_model(model, use_int8=False):
        (network, graph), directory = trace_model(model), tmp_path_factory.mktemp("export")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(writer, "trace_network", lambda _: deepcopy(graph))
            patch.setattr(quantization, "_MIN_WEIGHT_COUNT", 256)
            writer.write_export(network, directory, use_int8)
        return network, directory

    return write_model


def compute_scores(tagger, texts):
    return np.concatenate(tagger.map_batches(lambda output: np.asarray(output.scores[0]), texts))


@pytest.mark.parametrize("model", SETTINGS)
def test_export_predicts_the_entities_and_confidences_of_its_network(export_model, texts, model):
    network, directory = export_model(model)
    expected, actual = Tagger(network, "fp32").predict(texts), Tagger.load(directory, threads=2).predict(texts)
    assert sum(len(prediction.entities) for prediction in expected[:12]) > 3
    for first, second in zip(expected, actual, strict=True):
        assert [entity.key for entity in second.entities] == [entity.key for entity in first.entities]
        confidences = [entity.confidence for entity in first.entities]
        assert [entity.confidence for entity in second.entities] == pytest.approx(confidences, abs=1e-4)


@pytest.mark.parametrize("model", SETTINGS)
def test_export_scores_a_batch_of_one_character(export_model, model):
    network, directory = export_model(model)
    expected = compute_scores(Tagger(network, "fp32"), ["沪"])
    np.testing.assert_allclose(compute_scores(Tagger.load(directory), ["沪"]), expected, atol=1e-3)


@pytest.mark.parametrize("model", SETTINGS)
def test_int8_scores_are_near_but_not_equal_to_fp32_scores(export_model, texts, model):
    expected, actual = (compute_scores(Tagger.load(export_model(model, flag)[1]), texts) for flag in (False, True))
    assert 0 < np.abs(actual - expected).mean() < 0.05 * expected.std()


@pytest.mark.parametrize("model", SETTINGS)
def test_int8_scores_do_not_depend_on_the_batch(export_model, texts, model):
    tagger, by_length = Tagger.load(export_model(model, True)[1]), sorted(texts[:12], key=len, reverse=True)
    separate = np.concatenate([compute_scores(tagger, [text]) for text in by_length])
    np.testing.assert_allclose(compute_scores(tagger, by_length), separate, atol=1e-4)


def test_export_is_shared_by_threads(export_model, texts):
    tagger = Tagger.load(export_model("bilstm-attn-crf")[1], threads=2)
    with ThreadPoolExecutor(3) as executor:
        assert list(executor.map(tagger.predict, [texts] * 3)) == [tagger.predict(texts)] * 3


@pytest.mark.parametrize("model", ["bert-softmax", "idcnn5-span"])
def test_character_ids_file_needs_no_normalization(export_model, model):
    network, directory = export_model(model)
    vocabulary, ids = network.config.vocabulary, json.loads((directory / "character_ids.json").read_bytes())
    characters = list(map(chr, range(0x10000)))
    actual = [ids.get(character, vocabulary.unknown) for character in characters]
    assert actual == vocabulary.encode_characters(characters).tolist()


def test_documented_decoding_data_gives_the_predicted_entities(export_model):
    network, directory = export_model("bilstm-attn-crf")
    decoding, tagger = json.loads((directory / "export.json").read_bytes())["decoding"], Tagger.load(directory)
    tags, scores = decoding["tags"], compute_scores(tagger, ["北京市"])

    def score_path(path):
        names = ["O", *(tags[tag] for tag in path), "O"]
        if not all(map(network.head.tagset.allows_transition, names, names[1:])):
            return -np.inf
        transitions = sum(decoding["transitions"][path[t]][path[t + 1]] for t in range(2))
        return decoding["start"][path[0]] + transitions + decoding["end"][path[2]] + scores[range(3), path].sum()

    expected = network.head.tagset.decode(max(product(range(len(tags)), repeat=3), key=score_path))
    assert expected
    assert [entity.key for entity in tagger.predict(["北京市"])[0].entities] == [span.key for span in expected]


def test_graph_file_has_no_source_paths(export_model):
    assert b".py" not in (export_model("bert-softmax")[1] / "model.onnx").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"device": "cuda"}, "runs on the CPU"), ({"precision": "bf16"}, "was exported in fp32")],
)
def test_load_rejects_settings_that_an_export_lacks(export_model, arguments, message):
    with pytest.raises(InputError, match=message):
        Tagger.load(export_model("bert-softmax")[1], **arguments)


def test_load_rejects_an_export_in_an_ensemble(export_model):
    with pytest.raises(InputError, match="cannot be a member of an ensemble"):
        Tagger.load([export_model("bert-softmax")[1]] * 2)


@pytest.mark.parametrize("damage", ["truncated", "missing", "of another model"])
def test_load_rejects_a_damaged_graph(export_model, tmp_path, damage):
    graph_path = shutil.copytree(export_model("bert-softmax")[1], tmp_path / "copy") / "model.onnx"
    if damage == "missing":
        graph_path.unlink()
    elif damage == "truncated":
        graph_path.write_bytes(graph_path.read_bytes()[:1000])
    else:
        shutil.copy(export_model("bert-softmax", True)[1] / "model.onnx", graph_path)
    with pytest.raises(InputError, match=r"model\.onnx"):
        Tagger.load(graph_path.parent)
