"""The `recipe` command."""

from typing import Any

from ...corpora.errors import InputError
from ...models.recipes import resolve_recipe
from . import options
from .options import Arguments, Command
from .output import write_report


def show_recipe(arguments: Arguments) -> None:
    if arguments.model:
        _show_model_keys(arguments)
    elif arguments.set:
        raise InputError("--set needs a MODEL, as in: zhner recipe bilstm-crf --set dropout=0.3")
    else:
        _show_all_keys(arguments)


def _show_all_keys(arguments: Arguments) -> None:
    from ..reporting.recipe_keys import list_key_defaults

    keys = list_key_defaults()
    rows = [[key.key, key.format_defaults(), key.format_models(), key.description] for key in keys]
    _write_keys(arguments, keys, "Recipe keys", ["key", "default", "models", "description"], rows)


def _show_model_keys(arguments: Arguments) -> None:
    from ..experiments.systems import check_keys_applicable
    from ..reporting.leaderboard import format_recipe_value
    from ..reporting.recipe_keys import list_key_values

    settings = dict(arguments.set)
    recipe = resolve_recipe(arguments.model, settings)
    check_keys_applicable(settings, [recipe], recipe.model)
    keys = list_key_values(recipe)
    rows = []
    for key in keys:
        default = "" if key.default is None else format_recipe_value(key.key, key.default)
        rows.append([key.key, format_recipe_value(key.key, key.value), default, key.description])
    _write_keys(arguments, keys, f"Recipe of {recipe.model}", ["key", "value", "default", "description"], rows)


def _write_keys(arguments: Arguments, keys: object, title: str, headings: list[str], rows: list[list[str]]) -> None:
    from ..tables.cells import Cell, Table

    write_report(arguments, keys, lambda: [Table(title, headings, [[Cell(text) for text in row] for row in rows])])


def add_commands(commands: Any) -> None:
    command = Command("recipe", "list the recipe keys with their defaults and descriptions", show_recipe)
    parser = options.add_command(commands, command, options.add_format_options)
    parser.add_argument("model", nargs="?", metavar="MODEL", help="list only this model's keys (default: all models)")
    options.add_settings_option(parser, "validate and show this value for MODEL; repeatable")
