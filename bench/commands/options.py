"""Subcommand registration, the flags that several commands share, and accessors for their parsed values."""

import argparse
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ...corpora.errors import InputError
from ...models.recipes import ARCHITECTURES
from .argument_types import (
    parse_list,
    parse_names,
    parse_path,
    parse_positive_integer,
    parse_renames,
    parse_setting,
    parse_url,
)

if TYPE_CHECKING:
    from ...corpora.formats.parse_options import ParseOptions
    from ...corpora.label_filter import LabelFilter
    from ..store.records import Record

Arguments = argparse.Namespace
Parser = argparse.ArgumentParser
CORPUS_HELP = "a built-in name, a file, a directory, or owner/name on the Hugging Face Hub"
TABLE_FORMATS = ("text", "markdown", "latex", "csv", "json")
DEFAULT_MODELS = ("bilstm-crf", "bilstm-attn-crf", "idcnn-crf", "idcnn5-crf")


class Command(NamedTuple):
    """A subcommand. `handler` returns the exit status, or None for 0.

    Under a launcher, only rank 0 calls `handler` unless `runs_on_every_rank` is set. `interrupt_hint` is logged after
    Ctrl-C or SIGTERM.
    """

    name: str
    help: str
    handler: Callable[[Arguments], int | None]
    runs_on_every_rank: bool = False
    interrupt_hint: str = ""


def add_command(commands: Any, command: Command, *option_groups: Callable[[Parser], None]) -> Parser:
    """Register `command` with the subparsers `commands`, call each of `option_groups` on its parser, and return it."""
    parser = commands.add_parser(command.name, help=command.help, description=command.help)
    parser.set_defaults(
        command=command.handler, runs_on_every_rank=command.runs_on_every_rank, interrupt_hint=command.interrupt_hint
    )
    for add_options in option_groups:
        add_options(parser)
    return parser


def add_output_option(parser: Parser) -> None:
    parser.add_argument("--output", type=parse_path, metavar="FILE", help="write to FILE instead of stdout")


def add_format_options(parser: Parser, formats: Iterable[str] = TABLE_FORMATS) -> None:
    parser.add_argument("--format", choices=formats, default="text", help="the output format (default: text)")
    parser.add_argument("--json", dest="format", action="store_const", const="json", help="same as --format json")
    add_output_option(parser)


def add_text_or_json_options(parser: Parser) -> None:
    add_format_options(parser, ("text", "json"))


def add_label_options(parser: Parser) -> None:
    parser.add_argument("--types", type=parse_list, metavar="A,B", help="keep only these entity types")
    parser.add_argument(
        "--rename", type=parse_renames, action="extend", default=[], metavar="OLD=NEW,…", help="rename entity types"
    )
    parser.add_argument("--unlabelled", choices=["keep", "drop"], help="how to treat records that appear unlabelled")
    add_parse_options(parser)


def add_parse_options(parser: Parser) -> None:
    parser.add_argument(
        "--offsets",
        type=parse_list,
        default=[],
        metavar="A,B",
        help="the offset convention, if no mention shows it: half-open or inclusive, code-points, utf-16 or words, "
        "crlf-as-2 or crlf-as-1",
    )
    parser.add_argument(
        "--columns",
        type=parse_renames,
        action="extend",
        default=[],
        metavar="ROLE=NAME,…",
        help="the table heading or JSON key that holds the text, label, type, mention, start, end or id",
    )


def add_results_input_options(parser: Parser) -> None:
    parser.add_argument(
        "--results",
        type=parse_path,
        action="append",
        metavar="DIR",
        help="a directory to read runs from; repeatable (default: results)",
    )
    parser.add_argument("--published", action="store_true", help="also read the results that ship with zhner")


def add_results_output_option(parser: Parser) -> None:
    parser.add_argument(
        "--results",
        type=parse_path,
        default="results/local",
        metavar="DIR",
        help="the directory to store runs in (default: results/local)",
    )


def add_system_description_options(parser: Parser) -> None:
    parser.add_argument("--description", default="", metavar="TEXT", help="what the system is, for its record")
    parser.add_argument(
        "--url", type=parse_url, default="", metavar="URL", help="the system's paper, code or model card"
    )
    parser.add_argument(
        "--extra-data",
        action="append",
        default=[],
        metavar="TEXT",
        help="data that the system learned from besides the training split, shown as a caveat; repeatable",
    )


def add_corpus_location_option(parser: Parser) -> None:
    parser.add_argument(
        "--corpus",
        type=parse_list,
        default=[],
        metavar="X,Y",
        help="the current location of a run's corpus, if it has moved or must be downloaded",
    )


def add_custom_encoder_option(parser: Parser) -> None:
    parser.add_argument(
        "--model",
        type=parse_names,
        default=[],
        metavar="MODULE:CLASS",
        help="the custom encoder that a checkpoint needs; naming it allows its code to run",
    )


def add_recipe_options(parser: Parser) -> None:
    parser.add_argument(
        "--model",
        type=parse_names,
        metavar="A,B",
        help=f"{', '.join(ARCHITECTURES)}, each with -crf, -softmax or -span, or package.module:Class "
        "(default: the small CRF models)",
    )
    add_settings_option(parser, "set a recipe key; repeatable. Several values, as in lr=1e-5,3e-5, define a grid")


def add_settings_option(parser: Parser, description: str) -> None:
    parser.add_argument("--set", type=parse_setting, action="append", default=[], metavar="KEY=VALUE", help=description)


def add_hardware_options(parser: Parser) -> None:
    parser.add_argument(
        "--threads",
        type=parse_positive_integer,
        metavar="N",
        help="threads per process (default: the cores divided by the processes)",
    )
    # `accelerate launch` passes its --mixed_precision through the environment.
    launcher_precision = os.environ.get("ACCELERATE_MIXED_PRECISION", "no")
    parser.add_argument(
        "--precision",
        choices=["auto", "fp32", "bf16", "fp16"],
        default="auto" if launcher_precision == "no" else launcher_precision,
        help="the floating-point precision (default: auto)",
    )
    parser.add_argument("--cuda-graphs", action="store_true", help="on a GPU, run each training pass as a CUDA graph")


def get_label_filter(arguments: Arguments) -> "LabelFilter":
    """Return the filter that the flags of `add_label_options` describe."""
    from ...corpora.label_filter import LabelFilter

    parse_options = dict(get_parse_options(arguments))
    return LabelFilter(
        types=arguments.types, rename=dict(arguments.rename), unlabelled=arguments.unlabelled, **parse_options
    )


def get_parse_options(arguments: Arguments) -> "ParseOptions":
    """Return the options that the flags of `add_parse_options` describe."""
    from ...corpora.formats.parse_options import ParseOptions, check_parse_options

    columns = dict(arguments.columns)
    check_parse_options(arguments.offsets, columns)  # pydantic would wrap the `InputError`.
    return ParseOptions(offsets=arguments.offsets, columns=columns)


def get_results_directories(arguments: Arguments) -> list[Path]:
    """Return the directories that the flags of `add_results_input_options` select."""
    from ..store.records import get_published_directory

    directories = list(arguments.results or [Path("results")])
    if arguments.published:
        directories.append(get_published_directory())
    return directories


def load_records(arguments: Arguments) -> list["Record"]:
    """Read the records under `get_results_directories(arguments)`. Raises `InputError` if there are none."""
    from ..store.records import read_records

    directories = get_results_directories(arguments)
    records = read_records(*directories)
    if not records:
        raise InputError(
            f"there are no results in {' or '.join(map(str, directories))}. "
            "Create some with `zhner run`, or add --published."
        )
    return records
