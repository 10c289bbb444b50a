"""The `speed` command."""

import logging
from typing import Any

from ...corpora.errors import InputError
from . import options, selection
from .argument_types import parse_list, parse_names, parse_path, parse_positive_integer
from .options import Arguments, Command
from .output import write_report

log = logging.getLogger(__name__)

_DEFAULT_CORPORA = ("cluener", "msra")


def measure_speed(arguments: Arguments) -> int:
    return _time_checkpoint(arguments) if arguments.runs else _compare_with_baselines(arguments)


def _time_checkpoint(arguments: Arguments) -> int:
    for option in ("corpus", "only", "set", "random_weights", "cuda_graphs"):
        if getattr(arguments, option):
            raise InputError(f"--{option.replace('_', '-')} is for the comparison, and does not apply to a RUN")
    checkpoints = selection.resolve_checkpoints(arguments.runs, arguments)
    from ..speed.inference import time_checkpoint

    report = time_checkpoint(
        checkpoints,
        arguments.device,
        arguments.precision,
        arguments.threads,
        arguments.model or [],
        arguments.input,
        arguments.rounds,
    )
    write_report(arguments, report, list, before=report.format_text())
    return 0


def _compare_with_baselines(arguments: Arguments) -> int:
    if arguments.input or arguments.results or arguments.on:
        raise InputError("--input, --results and --on are for timing a checkpoint: zhner speed RUN --input FILE")
    from ..experiments.environment import HardwareOptions
    from ..speed.comparison import SpeedRequest, run_comparison
    from ..training.job import RunError

    request = SpeedRequest(
        parts=arguments.only,
        models=arguments.model or options.DEFAULT_MODELS,
        corpora=arguments.corpus or _DEFAULT_CORPORA,
        settings=dict(arguments.set),
        rounds=arguments.rounds,
        hardware=HardwareOptions(
            arguments.threads, arguments.precision, cuda_graphs=arguments.cuda_graphs, device=arguments.device
        ),
        random_weights=arguments.random_weights,
    )
    try:
        report = run_comparison(request)
    except RunError as error:
        log.error("%s", error)
        return 1
    write_report(arguments, report, list, before=report.format_text())
    return 0


def add_commands(commands: Any) -> None:
    parser = options.add_command(
        commands,
        Command("speed", "time zhner against the usual and the tuned baseline, or time one checkpoint", measure_speed),
        options.add_recipe_options,
        options.add_hardware_options,
        options.add_text_or_json_options,
        selection.add_checkpoint_lookup_options,
    )
    parser.add_argument(
        "runs",
        type=parse_path,
        nargs="*",
        metavar="RUN",
        help="a system or a checkpoint to time, instead of the comparison",
    )
    parser.add_argument(
        "--device", default="auto", help="cpu or cuda, or with RUN also cuda:N (default: a GPU if there is one)"
    )
    parser.add_argument(
        "--input", metavar="FILE", help="with RUN: the texts to time, as for `predict` (default: the sample corpus)"
    )
    parser.add_argument(
        "--corpus", type=parse_list, metavar="X,Y", help=f"the corpora to time (default: {','.join(_DEFAULT_CORPORA)})"
    )
    parser.add_argument(
        "--only", type=parse_names, metavar="PARTS", help="a subset of models, crf and scoring (default: all)"
    )
    parser.add_argument(
        "--rounds",
        type=parse_positive_integer,
        default=5,
        metavar="N",
        help="timed rounds for each implementation (default: 5)",
    )
    parser.add_argument(
        "--random-weights", action="store_true", help="time a random encoder of BERT-base's size, with no download"
    )
