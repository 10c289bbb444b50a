"""The `plot` command. The figures are the dashboard's, so a child process draws them."""

import argparse
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from . import options, selection
from .argument_types import parse_list, parse_path, parse_positive_integer
from .dashboard_process import run_dashboard_module
from .options import Arguments, Command, Parser

FILE_FORMATS = ("pdf", "svg", "png")
_MIN_SIZE, _MAX_SIZE = 200, 10_000


class PlotRequest(BaseModel):
    """The parsed arguments of `zhner plot`, which the child process receives as JSON."""

    figure: str
    output: Path
    results_directories: list[Path]
    board_name: str | None
    language: str
    width: int | None
    height: int | None
    system: str | None = None
    systems: list[str] | None = None
    metric: str = "f1"
    as_percentages: bool = False
    corpus_locations: list[str] = []


def write_plot(arguments: Arguments) -> int:
    request = PlotRequest(**vars(arguments), results_directories=options.get_results_directories(arguments))
    return run_dashboard_module("zhner.dashboard.plot_command", [request.model_dump_json()])


def add_commands(commands: Any) -> None:
    description = "write one of the dashboard's figures as PDF, SVG or PNG"
    parser = commands.add_parser("plot", help=description, description=description)
    figures = parser.add_subparsers(dest="figure", required=True, metavar="FIGURE")
    board_options, breakdown_options = [selection.add_systems_option], [_add_system_argument, _add_location_option]
    for name, help_text, specific_options in (
        ("pareto", "F1 against prediction throughput, with the Pareto front", board_options),
        ("confusion", "one run's confusion of entity types", [*breakdown_options, _add_percent_option]),
        ("precision-recall", "one run's precision-recall curve for each entity type", breakdown_options),
        ("types", "F1 by system and entity type", board_options),
        ("curves", "one run's learning curves", [_add_system_argument, _add_metric_option]),
        ("scaling", "training throughput by device count", board_options),
        ("distillation", "a student's F1 against the characters that its teacher labelled", board_options),
    ):
        command = Command(name, help_text, write_plot)
        options.add_command(figures, command, _add_common_options, options.add_results_input_options, *specific_options)


def _add_common_options(parser: Parser) -> None:
    add = parser.add_argument
    add("--output", type=_parse_figure_path, required=True, metavar="FILE", help="a .pdf, .svg or .png file to write")
    add("--corpus", "--on", dest="board_name", metavar="NAME", help="the corpus, by its name in the table")
    add("--language", choices=["en", "zh"], default="en", help="the language of the axes and legend (default: en)")
    add("--width", type=_parse_size, metavar="PIXELS", help="default: 640, or more if the labels need it")
    add("--height", type=_parse_size, metavar="PIXELS", help="default: as in the dashboard")


def _add_system_argument(parser: Parser) -> None:
    parser.add_argument("system", nargs="?", metavar="SYSTEM", help=selection.SYSTEM_HELP)


def _add_location_option(parser: Parser) -> None:
    help_text = "the current location of the corpus, if it has moved or must be downloaded"
    parser.add_argument(
        "--location", dest="corpus_locations", type=parse_list, default=[], metavar="X,Y", help=help_text
    )


def _add_percent_option(parser: Parser) -> None:
    parser.add_argument("--percent", dest="as_percentages", action="store_true", help="show percentages of each row")


def _add_metric_option(parser: Parser) -> None:
    parser.add_argument("--metric", choices=["f1", "loss"], default="f1", help="default: f1")


def _parse_figure_path(text: str) -> Path:
    path = parse_path(text)
    if path.suffix.lower().removeprefix(".") not in FILE_FORMATS:
        raise argparse.ArgumentTypeError(f"expected a name that ends in .pdf, .svg or .png, but got {text!r}")
    return path


def _parse_size(text: str) -> int:
    if not _MIN_SIZE <= (size := parse_positive_integer(text)) <= _MAX_SIZE:
        raise argparse.ArgumentTypeError(f"expected {_MIN_SIZE} to {_MAX_SIZE} pixels, but got {text!r}")
    return size
