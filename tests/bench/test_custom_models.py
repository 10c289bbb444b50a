"""The examples of docs/experiments.md that see the text, extend an encoder, add a loss or define a head."""

import json
import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from zhner.bench.experiments.systems import build_system
from zhner.bench.store.records import read_records
from zhner.bench.training.dataset import TrainingDataset
from zhner.bench.training.objectives import SupervisedObjective
from zhner.corpora import InputError
from zhner.corpora.formats.writers import format_conll
from zhner.models import Tagger
from zhner.models import network as network_module
from zhner.models.averaging import WeightAverage
from zhner.models.checkpoints import save_checkpoint
from zhner.models.factory import create_network

PAGE = (Path(__file__).parents[2] / "docs" / "experiments.md").read_text(encoding="utf-8")
SOURCES = dict(re.findall(r"```python\n# (\w+)\.py\n(.*?)```", PAGE, re.DOTALL))
COMMANDS = {
    name: shlex.split(command) for name, command in re.findall(r"# (\w+)\.py\n.*?```sh\nzhner (.*?)\n", PAGE, re.DOTALL)
}
SIZES = {"embedding_size": 16, "hidden_size": 16}
MATCHER, ADAPTER = "matcher:WordMatcher", "bert+adapter:Bottleneck"
BOUNDARIES, POINTER = "bilstm+boundaries:BoundaryTask", "bilstm-pointer:Pointer"


@pytest.fixture(autouse=True)
def example_files(tmp_path, monkeypatch):
    """The documented modules and a word list, in a new working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for name, source in SOURCES.items():
        Path(f"{name}.py").write_text(source, encoding="utf-8")
    Path("drugs.txt").write_text("鑫磊\n北京\n", encoding="utf-8")
    yield
    for name in SOURCES:
        sys.modules.pop(name, None)


@pytest.fixture
def make_custom_network(small_corpus):
    def build_network(model, types=small_corpus.type_counts, **settings):
        recipe = build_system(model, SIZES | settings).recipe
        return create_network(recipe, [sentence.text for sentence in small_corpus.train], types).eval()

    return build_network


@pytest.mark.parametrize("name", ["matcher", "adapter", "boundaries", "pointer"])
def test_documented_command_trains_a_run_that_verifies(run_cli, sample_corpus, tiny_bert, name):
    Path("corpus.txt").write_text("".join(format_conll("", item) for item in sample_corpus.train[:80]), "utf-8")
    command = [argument.replace("=0,", "=") for argument in COMMANDS[name]]
    command[command.index("--corpus") + 1] = "corpus.txt"
    model = command[command.index("--model") + 1]
    settings = {"epochs": 8, "batch_size": 8, "lr": 0.02, "dropout": 0, "fgm_epsilon": 0.1 * (name == "boundaries")}
    settings |= {"encoder": tiny_bert, "encoder_lr": 0.005} if name == "adapter" else {"embedding_size": 32}
    run_cli(*command, *(f"--set={key}={value}" for key, value in settings.items()), "--precision", "fp32")
    (record,) = read_records(Path("results"))
    assert record.history[-1].train_f1 > 0.1
    assert record.extra_data == (["own.words=drugs.txt"] if name == "matcher" else [])
    run_cli("verify")
    del sys.modules[name]
    assert f"--model {name}:" in run_cli("predict", record.directory, "--text", "沪", status=2)[1]
    assert name not in sys.modules
    assert json.loads(run_cli("predict", record.directory, "--text", "沪", "--model", model)[0])["text"] == "沪"


def test_encoder_gets_the_augmented_text_of_each_window(make_custom_network, small_corpus):
    network, texts = make_custom_network(MATCHER, window=8, swap_rate=0.9, **{"own.words": "drugs.txt"}), []
    network.layers[0].encoder.register_forward_pre_hook(
        lambda _, __, keywords: texts.extend(keywords["texts"]), with_kwargs=True
    )
    Tagger(network).predict(["鑫磊𠮷 Ａb一二三四五六", "沪"])
    assert texts == ["鑫磊𠮷 Ａb一二", "Ａb一二三四五六", "沪"]
    vocabulary, network.window = network.config.vocabulary, 500
    dataset = TrainingDataset.from_sentences(small_corpus.train, vocabulary, network.head, {})
    augmented, _ = dataset.prepare_epoch(1, 1, network.config.recipe.model_copy(update={"unknown_rate": 0}))
    texts.clear()
    network(augmented.get_batch(np.arange(len(small_corpus.train))))
    assert texts != [sentence.text for sentence in small_corpus.train]
    assert vocabulary.encode_characters(texts).tolist() == augmented.features["characters"].tolist()


@pytest.mark.parametrize(("window", "max_stored_length"), [(500, 500), (8, 500), (8, 8)])
def test_auxiliary_loss_counts_each_character_once(
    make_custom_network, make_batch, small_corpus, monkeypatch, window, max_stored_length
):
    monkeypatch.setattr(network_module, "_MAX_STORED_LENGTH", max_stored_length)
    network = make_custom_network(BOUNDARIES, window=window)
    classifier = network.layers[1].encoder.classifier
    torch.nn.init.zeros_(classifier.weight), torch.nn.init.zeros_(classifier.bias)
    batch = make_batch(network, small_corpus.train[:3])
    row_count, outside_count = len(batch.targets), (batch.targets == network.head.tagset.outside).sum().item()
    loss = SupervisedObjective(network)(batch)
    loss.backward()
    head_loss = network.head.compute_loss(network(batch), batch.layout, batch.targets)
    # The classifier is uniform over five positions, and the task's weight is 0.5.
    assert (loss - head_loss).item() == pytest.approx(0.5 * row_count * np.log(5), rel=1e-4)
    assert classifier.bias.grad[0].item() == pytest.approx(0.5 * (row_count / 5 - outside_count), rel=1e-4)


def test_weight_average_takes_the_current_buffers_of_a_custom_encoder(make_custom_network):
    source = SOURCES["boundaries"].replace(", persistent=False", "")
    Path("boundaries.py").write_text(source, encoding="utf-8")
    network = make_custom_network(BOUNDARIES, averaging=0.5)
    average = WeightAverage(network)
    network.layers[1].encoder.positions = torch.full_like(network.layers[1].encoder.positions, 9)
    assert average.get_network().layers[1].encoder.positions.eq(9).all()


def test_digest_covers_the_source_and_arguments_of_both_classes():
    model = "gated:GatedCNN-pointer:Pointer"
    digests = [
        build_system(model, settings).digest for settings in ({}, {"own.layers": 2}, {"own.head.threshold": 0.1})
    ]
    for name in ("gated", "pointer"):
        Path(f"{name}.py").write_text(SOURCES[name] + "# Changed.\n", encoding="utf-8")
        digests.append(build_system(model, {}).digest)
    assert len(set(digests)) == 5


def test_checkpoint_runs_no_code_unless_both_classes_are_named(make_custom_network):
    save_checkpoint(make_custom_network("gated:GatedCNN-pointer:Pointer"), Path("model"))
    del sys.modules["gated"], sys.modules["pointer"]
    with pytest.raises(InputError, match="--model gated:GatedCNN-pointer:Pointer"):
        Tagger.load("model", model="gated:GatedCNN")
    assert not {"gated", "pointer"} & sys.modules.keys()
    assert Tagger.load("model", model=["pointer:Pointer", "gated:GatedCNN"]).predict(["沪"])


def test_init_from_copies_a_custom_head_only_for_the_same_types(make_custom_network):
    source = make_custom_network(POINTER, ["A", "B"])
    save_checkpoint(source, Path("model"))
    same, other = (make_custom_network(POINTER, types, init_from="model") for types in (["A", "B"], ["A", "C"]))
    assert_close(same.state_dict(), source.state_dict())
    assert not torch.equal(other.head.custom.output.weight, source.head.custom.output.weight)


def test_custom_head_ignores_gold_entities_of_an_unknown_type(make_custom_network, small_corpus):
    sentence = next(sentence for sentence in small_corpus.train if sentence.entities)
    head = make_custom_network(POINTER, ["A"]).head
    assert not head.build_targets([sentence, replace(sentence, text="", entities=())], {}).any()


@pytest.mark.parametrize(
    ("model", "old", "new", "message"),
    [
        (MATCHER, "marks[index, start, 0]", "marks[-1, start, 0]", "depends on the padding or on the batch"),
        (ADAPTER, "nn.Linear(input_size, size)", "nn.Linear(768, size)", "failed: RuntimeError"),
        (BOUNDARIES, '"none"', '"mean"', "auxiliary loss of shape"),
        (BOUNDARIES, "        positions =", "        states = states + targets[..., None]; positions =", "on targets"),
        (POINTER, " * mask)", ")", r"compute_loss depends on the padding"),
        (POINTER, ".sum(1)", ".sum()", r"compute_loss must return \(batch,\)"),
        (POINTER, ", dtype=torch.long", "", "must return integers"),
        (POINTER, "return entities", "return [(0, 2, 0, 0.5)]", r"decode returned \(0, 2, 0, 0.5\)"),
        (POINTER, "def decode", "def predict", "must define decode"),
        (POINTER, "self.output(states).unflatten(2, (self.label_count, 2))", "states @ states.mT", "on the length"),
    ],
)
def test_build_system_rejects_a_class_that_violates_its_contract(tiny_bert, model, old, new, message):
    (name,) = re.findall(r"(\w+):", model)
    assert old in SOURCES[name]
    Path(f"{name}.py").write_text(SOURCES[name].replace(old, new), encoding="utf-8")
    with pytest.raises(InputError, match=message):
        build_system(model, {"encoder": str(tiny_bert)} | ({"own.words": "drugs.txt"} if model == MATCHER else {}))
