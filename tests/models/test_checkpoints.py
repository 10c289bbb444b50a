import json
import shutil
from pathlib import Path

import pytest
import torch

from zhner.bench import score
from zhner.bench.store.records import read_record
from zhner.corpora import InputError
from zhner.models import Tagger
from zhner.models.checkpoints import save_checkpoint
from zhner.models.config import ModelConfig
from zhner.models.factory import create_network
from zhner.models.recipes import MODELS

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "version-1"
TEXTS = ["林岚去苏州大学。", "", " 🎉 [SEP] Ａb\n", "从成都到北京，" * 100, "沪"]


@pytest.mark.parametrize("model", MODELS)
def test_checkpoint_is_self_contained_and_predicts_the_same(make_network, tiny_bert, tmp_path, model):
    encoder = shutil.copytree(tiny_bert, tmp_path / "bert")
    network = make_network(model, bigrams=True, encoder=str(encoder))
    save_checkpoint(network, tmp_path / "run" / "model")
    shutil.rmtree(encoder)
    rng_state = torch.get_rng_state()
    predictions = Tagger.load(tmp_path / "run").predict(TEXTS)
    assert torch.equal(rng_state, torch.get_rng_state())
    assert predictions == Tagger(network).predict(TEXTS)
    assert [prediction.text for prediction in predictions] == TEXTS
    entities = [(prediction.text, entity) for prediction in predictions for entity in prediction.entities]
    assert entities
    assert all(text[entity.start : entity.end] == entity.text for text, entity in entities)
    assert all(0 < entity.confidence <= 1 for _, entity in entities)


@pytest.mark.parametrize("model", ["bilstm-softmax", "bilstm-crf", "bert-softmax"])
def test_init_from_copies_every_applicable_weight(make_network, make_recipe, make_batch, small_corpus, tmp_path, model):
    source = make_network(model, bigrams=True, bigram_min_count=1)
    save_checkpoint(source, tmp_path)
    recipe = make_recipe(model.replace("softmax", "crf"), bigrams=True, bigram_min_count=1, init_from=str(tmp_path))
    initialized = create_network(recipe, ["鑫淼"], ["AAA", "PER"]).eval()

    def get_common_scores(network):
        tag_ids = [network.head.tagset.index[tag] for tag in ("O", "B-PER", "S-PER")]
        emissions = network(make_batch(network, [small_corpus.train[0].text]))[:, tag_ids]
        if not model.endswith("crf"):
            return emissions
        start, transitions, end = network.head.crf.potentials
        return emissions, start[tag_ids], transitions[tag_ids][:, tag_ids], end[tag_ids]

    torch.testing.assert_close(get_common_scores(initialized), get_common_scores(source))
    assert ("鑫" in initialized.config.vocabulary.characters) == model.startswith("bilstm")


def test_missing_or_damaged_checkpoint_is_reported(make_network, tmp_path):
    with pytest.raises(InputError, match="is not a checkpoint"):
        Tagger.load(tmp_path)
    save_checkpoint(make_network("bilstm-crf"), tmp_path)
    weights = tmp_path / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-9])
    with pytest.raises(InputError, match="damaged"):
        Tagger.load(tmp_path)


def test_version_1_record_and_checkpoint_load(run_cli, sample_corpus):
    predictions = Tagger.load(VERSION_1, precision="fp32").predict(sentence.text for sentence in sample_corpus.test)
    assert score(sample_corpus.test, predictions) == read_record(VERSION_1).scores
    assert "0 failed" in run_cli("verify", "--results", VERSION_1)[0]


def test_key_absent_from_a_stored_recipe_is_off():
    assert ModelConfig.read(VERSION_1).recipe.swap_rate == 0


@pytest.mark.parametrize(("filename", "read"), [("result.json", read_record), ("model/model.json", Tagger.load)])
def test_newer_format_version_is_rejected(tmp_path, filename, read):
    run_directory = shutil.copytree(VERSION_1, tmp_path / "run")
    (run_directory / filename).write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match=r"format version 2.*Upgrade zhner"):
        read(run_directory)


def test_checkpoint_cannot_execute_code(make_network, tmp_path):
    save_checkpoint(make_network("bert-crf"), tmp_path)
    (tmp_path / "custom.py").write_text("raise SystemExit('the checkpoint ran code')")
    expected = Tagger.load(tmp_path).predict(["林岚去沪"])
    config = json.loads((tmp_path / "model.json").read_bytes())
    config["transformer"]["config"] |= {"auto_map": {"AutoModel": "custom.Model"}, "name_or_path": str(tmp_path)}
    (tmp_path / "model.json").write_text(json.dumps(config))
    assert Tagger.load(tmp_path).predict(["林岚去沪"]) == expected
