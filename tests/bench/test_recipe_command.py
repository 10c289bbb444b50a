"""`zhner recipe`."""

import argparse
import json
import subprocess
import sys

import pytest

from zhner.bench.commands.recipes import add_commands
from zhner.corpora import InputError
from zhner.models.recipes import KEYS


@pytest.fixture
def run_recipe(capsys):
    def run(*flags):
        parser = argparse.ArgumentParser()
        add_commands(parser.add_subparsers())
        arguments = parser.parse_args(["recipe", *flags])
        arguments.command(arguments)
        return capsys.readouterr().out

    return run


def test_recipe_command_lists_every_key_with_its_defaults_by_model(run_recipe):
    keys = {row["key"]: row for row in json.loads(run_recipe("--json"))}
    assert list(keys) == KEYS and all(row["description"] for row in keys.values())
    assert keys["iterations"]["defaults"] == {
        f"{name}-{head}": count for name, count in (("idcnn", 3), ("idcnn5", 2)) for head in ("crf", "softmax", "span")
    }


def test_recipe_command_summarizes_defaults_and_models_in_text(run_recipe):
    text = " ".join(run_recipe().split())
    assert "iterations 3; 2 for idcnn5 idcnn, idcnn5 the" in text
    assert "crf_lr 0.01 *-crf the" in text and "window 500 all the" in text


def test_recipe_command_shows_only_the_keys_of_a_model(run_recipe):
    keys = {row["key"]: row for row in json.loads(run_recipe("bert-crf", "--set", "epochs=7", "--json"))}
    assert (keys["epochs"]["value"], keys["epochs"]["default"]) == (7, 3)
    assert "encoder_lr" in keys and not keys.keys() & {"hidden_size", "decoding", "model"}


def test_recipe_command_does_not_import_a_custom_encoder(run_recipe):
    rows = json.loads(run_recipe("no.such.module:Encoder", "--set", "own.layers=2", "--json"))
    assert (rows[-1]["key"], rows[-1]["value"], rows[-1]["default"]) == ("own.layers", 2, None)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["bilstm_crf"], "Did you mean 'bilstm-crf'"),
        (["bilstm-crf", "--set", "encoder_lr=1"], "encoder_lr has no effect"),
        (["bilstm-crf", "--set", "dropout=2"], "dropout=2"),
        (["--set", "lr=1"], "needs a MODEL"),
    ],
)
def test_recipe_command_rejects_invalid_input(run_recipe, flags, message):
    with pytest.raises(InputError, match=message):
        run_recipe(*flags)


def test_recipe_command_does_not_import_torch():
    script = (
        "import argparse, sys; from zhner.bench.commands.recipes import show_recipe;"
        "show_recipe(argparse.Namespace(model='bert-crf', set=[], format='text', output=None));"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0
