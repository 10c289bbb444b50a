"""Every released command still has its positional arguments, flags, choices and defaults."""

import argparse
import json
from pathlib import Path

import pytest

EXPECTED_COMMANDS = json.loads((Path(__file__).parents[1] / "fixtures/released/expected/commands.json").read_bytes())


class ParserCapturedError(Exception):
    """Stops the program before it runs a command. Its argument is the root parser."""


def capture_parser(run_cli):
    def raise_parser(parser, *_, **__):
        raise ParserCapturedError(parser)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(ParserCapturedError) as captured:
        for variable in ("ACCELERATE_MIXED_PRECISION", "ACCELERATE_GRADIENT_ACCUMULATION_STEPS"):
            patch.delenv(variable, raising=False)
        patch.setattr(argparse.ArgumentParser, "parse_args", raise_parser)
        run_cli()
    return captured.value.args[0]


def describe_arguments(parser):
    """Return the properties of each flag, and of each positional argument by its index. `dest` is not public."""
    arguments, positional_count = {}, 0
    for action in parser._actions:
        if isinstance(action, argparse._HelpAction):
            continue
        positional_count += not action.option_strings
        for name in action.option_strings or [f"positional {positional_count}"]:
            is_empty = action.default is None or action.default is False or action.default in ([], (), "")
            arguments[name] = {
                "nargs": action.nargs,
                "required": action.required,
                "repeatable": isinstance(action, argparse._AppendAction),
                "default": None if is_empty else str(action.default),
                "choices": list(action.choices or []),
            }
    return arguments


def describe_commands(run_cli):
    (subparsers,) = (a for a in capture_parser(run_cli)._actions if isinstance(a, argparse._SubParsersAction))
    return {name: describe_arguments(parser) for name, parser in subparsers.choices.items()}


def is_compatible(actual, expected):
    return (
        actual["nargs"] == expected["nargs"]
        and actual["default"] == expected["default"]
        and actual["required"] <= expected["required"]
        and actual["repeatable"] >= expected["repeatable"]
        and (not actual["choices"] or set(actual["choices"]) >= set(expected["choices"]))
    )


@pytest.mark.parametrize("command", EXPECTED_COMMANDS)
def test_command_keeps_its_released_arguments(run_cli, command):
    actual = describe_commands(run_cli)[command]
    incompatible = {
        name: {"actual": actual.get(name), "expected": expected}
        for name, expected in EXPECTED_COMMANDS[command].items()
        if name not in actual or not is_compatible(actual[name], expected)
    }
    assert incompatible == {}


@pytest.mark.parametrize("command", EXPECTED_COMMANDS)
def test_command_has_no_new_required_argument(run_cli, command):
    required = {name for name, argument in describe_commands(run_cli)[command].items() if argument["required"]}
    assert required <= set(EXPECTED_COMMANDS[command])


def test_run_defaults_to_the_small_models_on_sample_with_seed_1(run_cli, tmp_path):
    rows = json.loads(run_cli("run", "--dry-run", "--json", "--results", tmp_path)[0])
    models = ["bilstm-crf", "bilstm-attn-crf", "idcnn-crf", "idcnn5-crf"]
    assert {(model, "sample", 1) for model in models} <= {(row["system"], row["corpus"], row["seed"]) for row in rows}
