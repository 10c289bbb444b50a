import json
import shutil

import pytest
import torch
import transformers
from torch.testing import assert_close

from zhner.corpora import InputError
from zhner.models import Tagger
from zhner.models.factory import create_network
from zhner.models.hub import locate_encoder
from zhner.models.inference import optimize_for_inference


def save_encoder(family, tiny_bert, directory):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_bert)
    tokenizer.save_pretrained(directory)
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "max_position_embeddings": 34}
    config = getattr(transformers, f"{family}Config")(
        vocab_size=len(tokenizer), pad_token_id=0, intermediate_size=16, initializer_range=0.5, **sizes
    )
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(config)
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(parameter, std=0.1)
    model.half().save_pretrained(directory)
    return tokenizer


@pytest.mark.parametrize("family", ["Bert", "Electra", "Ernie", "Roberta", "XLMRoberta", "RoFormer"])
def test_encoder_states_and_gradients_equal_hugging_face(make_recipe, make_batch, tiny_bert, tmp_path, family):
    tokenizer = save_encoder(family, tiny_bert, tmp_path)
    network = create_network(make_recipe("bert-crf", encoder=str(tmp_path)), [], ["PER"]).eval()
    assert network.base.is_packed == (family != "RoFormer")
    texts = ["北京", "从成都到北京", "京"]
    actual = network.base(make_batch(network, texts))
    peer = transformers.AutoModel.from_pretrained(tmp_path, dtype=torch.float32)
    expected = torch.cat([peer(**tokenizer(text, return_tensors="pt")).last_hidden_state[0, 1:-1] for text in texts])
    assert_close(actual, expected)
    grad_outputs = torch.randn_like(actual)
    actual.backward(grad_outputs)
    expected.backward(grad_outputs)
    for name, parameter in network.base.model.named_parameters():
        if "embed_positions" in name:
            assert not parameter.requires_grad
        else:
            assert_close(parameter.grad, peer.get_parameter(name).grad, atol=1e-4, rtol=1e-4)
    optimize_for_inference(network, torch.float32)
    with torch.inference_mode():
        for copies in (1, 20):
            assert_close(network.base(make_batch(network, texts * copies)), expected.repeat(copies, 1))


@pytest.mark.parametrize(
    ("model_class", "model_type"),
    [
        ("AlbertForMaskedLM", "albert"),
        ("RobertaForMaskedLM", "roberta"),
        ("BertForMaskedLM", "roberta"),
        ("RoFormerForMaskedLM", "roformer"),
    ],
)
def test_checkpoint_with_only_a_bert_vocabulary_trains_as_its_weights_class(
    make_recipe, make_batch, tiny_bert, tmp_path, model_class, model_type
):
    tokenizer, peer_class = transformers.AutoTokenizer.from_pretrained(tiny_bert), getattr(transformers, model_class)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    peer = peer_class(peer_class.config_class(vocab_size=len(tokenizer), initializer_range=0.5, **sizes)).eval()
    peer.save_pretrained(tmp_path)
    shutil.copy(tiny_bert / "vocab.txt", tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"model_type": model_type}))
    network = create_network(make_recipe("bert-crf", encoder=str(tmp_path)), [], ["PER"]).eval()
    actual = network.base(make_batch(network, ["从成都到北京"]))
    assert_close(actual, peer.base_model(**tokenizer("从成都到北京", return_tensors="pt")).last_hidden_state[0, 1:-1])
    actual.sum().backward()
    # DDP fails on a trainable parameter that gets no gradient.
    trainable = {name: parameter for name, parameter in network.base.named_parameters() if parameter.requires_grad}
    assert [name for name, parameter in trainable.items() if parameter.grad is None] == []


def test_vocabulary_has_one_id_per_code_point_and_substitutes_missing_forms(make_network):
    vocabulary = make_network("bert-crf").config.vocabulary
    ascii_ids = vocabulary.encode_characters(['ab"']).tolist()
    assert vocabulary.encode_characters(["AＢ“"]).tolist() == ascii_ids
    assert vocabulary.unknown not in ascii_ids
    text = "İ… \u3000\u200b한2024[SEP]🎉\ud800"
    assert len(vocabulary.encode_characters([text])) == len(text)


def test_frozen_encoder_has_neither_gradients_nor_dropout(make_network):
    network = make_network("bert-bilstm-crf", freeze_encoder=True).train()
    assert not network.base.model.training and network.layers.training
    assert not any(parameter.requires_grad for parameter in network.base.parameters())
    assert all(
        parameter.requires_grad for module in (network.layers, network.head) for parameter in module.parameters()
    )


@pytest.mark.parametrize("family", ["Electra", "Roberta"])
def test_encoder_scores_text_longer_than_its_position_table(make_recipe, tiny_bert, tmp_path, family):
    save_encoder(family, tiny_bert, tmp_path)
    tagger = Tagger(create_network(make_recipe("bert-crf", encoder=str(tmp_path)), [], ["PER"]))
    assert tagger.map_batches(lambda output: output.scores[0].shape, ["从成都到北京" * 20]) == [(120, 5)]


def test_incomplete_encoder_directory_is_rejected(make_recipe, tiny_bert, tmp_path):
    directory = shutil.copytree(tiny_bert, tmp_path / "bert")
    recipe = make_recipe("bert-crf", encoder=str(directory))
    config = json.loads((directory / "config.json").read_text())
    (directory / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 3}))
    with pytest.raises(InputError, match="lacks 16 of its weights"):
        create_network(recipe, [], ["PER"])
    (directory / "vocab.txt").unlink()
    with pytest.raises(InputError, match=r"vocab\.txt or tokenizer\.json is missing"):
        create_network(recipe, [], ["PER"])
    (directory / "model.safetensors").rename(directory / "bert_model.ckpt.index")
    with pytest.raises(InputError, match="TensorFlow"):
        locate_encoder(str(directory))
