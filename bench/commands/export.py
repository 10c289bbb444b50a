"""The `export` command."""

from functools import partial
from typing import Any

from . import options, selection
from .argument_types import parse_nonnegative_number, parse_path, parse_positive_integer
from .options import Arguments, Command, Parser
from .output import write_report


def export_model(arguments: Arguments) -> None:
    from ..experiments.exports import export_run

    (path,) = selection.resolve_checkpoints([arguments.run], arguments)
    directory = arguments.output_directory
    settings = {name: value for name in ("tolerance", "corpus") if (value := getattr(arguments, name)) is not None}
    config = export_run(path, directory, use_int8=arguments.int8, threads=arguments.threads, **settings)
    check = config.check
    assert check
    byte_count = sum(file.stat().st_size for file in directory.expanduser().resolve().iterdir())
    summary = (
        f"{config.model.recipe.model} in {config.precision}, {byte_count / 1e6:,.1f} MB: {directory}\n"
        f"dev F1 on {check.corpus}: run {check.run_f1:.2f}, export {check.export_f1:.2f}, "
        f"difference {check.export_f1 - check.run_f1:+.2f}, tolerance {check.tolerance:g}\n"
        f"{check.changed_sentences:,} of {check.sentences:,} sentences have other entities"
    )
    report = {"directory": directory, "precision": config.precision, "bytes": byte_count, **dict(check)}
    write_report(arguments, report, list, before=summary)


def add_commands(commands: Any) -> None:
    command = Command("export", "write a run as ONNX, which predicts without torch", export_model)
    options.add_command(commands, command, _add_export_options, selection.add_checkpoint_lookup_options)


def _add_export_options(parser: Parser) -> None:
    add_argument = parser.add_argument
    add_argument("run", type=parse_path, metavar="RUN", help=selection.SYSTEM_HELP)
    add_argument(
        "--output", dest="output_directory", type=parse_path, required=True, metavar="DIR", help="a new directory"
    )
    add_argument("--int8", action="store_true", help="quantize the embeddings and the large matrices")
    add_argument(
        "--tolerance",
        type=partial(parse_nonnegative_number, maximum=100),
        metavar="POINTS",
        help="write nothing if dev F1 falls by more than this (default: 0.3)",
    )
    add_argument("--corpus", metavar="X", help="the run's corpus, if it has moved or must be downloaded")
    add_argument("--threads", type=parse_positive_integer, metavar="N", help="CPU threads (default: the cores)")
    add_argument("--json", dest="format", action="store_const", const="json", help="print the report as JSON")
    parser.set_defaults(format="text", output=None)
