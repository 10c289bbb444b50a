"""The `run` and `ensemble` commands."""

import logging
import os
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ...corpora.catalog import CORPORA
from ...corpora.errors import InputError
from .. import console
from ..launch.launcher import read_launcher_flag
from . import options, selection
from .argument_types import (
    parse_list,
    parse_names,
    parse_nonnegative_number,
    parse_path,
    parse_positive_integer,
    parse_seeds,
    parse_weights,
)
from .options import Arguments, Command, Parser
from .output import write_report
from .results import show_leaderboards
from .scaling import show_scaling

if TYPE_CHECKING:
    from ..experiments.plan import Plan
    from ..experiments.runner import PlanRow, RunOptions
    from ..launch.coordinator import Executor
    from ..tables.cells import Table

log = logging.getLogger(__name__)

_RESUME_HINT = "The same command skips the finished runs and resumes the others."


def run_benchmark(arguments: Arguments) -> int:
    from ..launch.coordinator import Coordinator
    from ..launch.links import HostLostError

    device_count = max(arguments.devices, default=None)
    try:
        with Coordinator(device_count, arguments.spread, partial(_count_devices, arguments.device)) as executor:
            return _lead_launch(arguments, executor) if executor else 0
    except HostLostError as error:
        log.error("%s. %s", error, _RESUME_HINT)
        return 1


def _count_devices(requested_device: str) -> int:
    from ..experiments.environment import count_devices

    return count_devices(requested_device)


def _lead_launch(arguments: Arguments, executor: "Executor") -> int:
    from ..launch.processes import prepare_worker_context

    if arguments.tensorboard and not find_spec("tensorboard"):
        raise InputError("--tensorboard needs the tensorboard package: pip install tensorboard")
    console.check_directory_writable(arguments.results)
    plan = _build_plan(arguments)
    _log_caveats(plan)
    if not arguments.dry_run:
        prepare_worker_context()  # The workers' imports then overlap this process's.
    # Imported after planning, so that invalid input is reported without waiting for torch.
    from ..experiments.device_series import prepare_device_series
    from ..experiments.runner import describe_plan, execute_plan

    steps = prepare_device_series(executor, arguments.devices, _build_run_options(arguments))
    if arguments.dry_run:
        rows = [row for step in steps for row in describe_plan(plan, step.executor.placement, step.options)]
        write_report(arguments, rows, lambda: [_build_plan_table(rows)])
        return 0
    results = [execute_plan(plan, step.executor, step.options) for step in steps]
    if records := [record for result in results for record in result.records]:
        show_results = show_scaling if len(steps) > 1 else show_leaderboards
        show_results(arguments, records)
    return 1 if any(result.failure_count for result in results) else 0


def create_ensemble(arguments: Arguments) -> None:
    from ..experiments.ensembles import store_ensemble
    from ..reporting.checkpoint_lookup import resolve_checkpoint
    from ..reporting.lookup import find_corpus
    from ..store.records import read_record
    from ..store.run_store import RunStore

    console.check_directory_writable(arguments.results)
    members = [read_record(resolve_checkpoint(run, [arguments.results], arguments.on)) for run in arguments.runs]
    corpus = find_corpus(members[0].corpus, arguments.corpus)
    if not corpus:
        raise InputError(f"{members[0].corpus.name} has moved or changed. Pass its location with --corpus.")
    store = RunStore(arguments.results)
    record = store_ensemble(arguments.name, members, arguments.weights, corpus, store, arguments.model)
    log.info("the ensemble is in %s", record.directory)
    show_leaderboards(arguments, [*members, record])


def _build_plan(arguments: Arguments) -> "Plan":
    from ..experiments.board_suite import BOARD_SUITE, select_corpus_stages
    from ..experiments.plan import build_plan
    from ..experiments.suites import Stage, SystemSpec, read_suite

    if arguments.suite and arguments.model:
        raise InputError("a suite names its models, so pass --suite or --model, not both")
    if arguments.suite:
        stages = read_suite(arguments.suite)
    else:
        stages = [Stage(systems=[SystemSpec(model=model) for model in arguments.model or options.DEFAULT_MODELS])]
    if arguments.corpus and arguments.suite == BOARD_SUITE:
        stages = [stage for corpus in arguments.corpus for stage in select_corpus_stages(stages, corpus)]
    elif arguments.corpus:
        stages = [stage.model_copy(update={"corpora": arguments.corpus}) for stage in stages]
    if arguments.seeds:
        stages = [stage.model_copy(update={"seeds": arguments.seeds}) for stage in stages]
    recipe_overrides = dict(arguments.set)
    if arguments.epochs:
        recipe_overrides["epochs"] = arguments.epochs
    return build_plan(
        stages,
        recipe_overrides,
        options.get_label_filter(arguments),
        arguments.folds,
        keep_overlap=arguments.keep_overlap,
        allow_leaks=arguments.allow_leaks,
        results_directories=[arguments.results],
    )


def _log_caveats(plan: "Plan") -> None:
    from ..reporting.leaderboard import group_by
    from ..tables.caveats import build_caveat_notes

    for runs in group_by(plan.runs, lambda run: run.corpus.digest):
        systems = dict.fromkeys((run.system.name, tuple(run.caveats)) for run in runs)
        for note in build_caveat_notes(list(systems)):
            log.warning("%s: %s", runs[0].corpus.name, note)


def _build_run_options(arguments: Arguments) -> "RunOptions":
    from ..experiments.board_suite import BOARD_SUITE
    from ..experiments.environment import HardwareOptions
    from ..experiments.pruning import KeepPolicy
    from ..experiments.runner import RunOptions
    from ..store.run_store import RunStore

    defaults_to_any_setup = arguments.suite == BOARD_SUITE and len(arguments.devices) < 2
    reuses_any_setup = arguments.reuse == "any-setup" if arguments.reuse else defaults_to_any_setup
    return RunOptions(
        store=RunStore(arguments.results, reuses_any_setup),
        hardware=HardwareOptions(
            arguments.threads, arguments.precision, arguments.accumulate, arguments.cuda_graphs, arguments.device
        ),
        tensorboard=arguments.tensorboard,
        save_seconds=arguments.save_every,
        keep_policy=KeepPolicy(arguments.keep),
    )


def _build_plan_table(rows: Sequence["PlanRow"]) -> "Table":
    from ..experiments.runner import PlanRow
    from ..tables.cells import Cell, Table

    headings = [field.serialization_alias or name for name, field in PlanRow.model_fields.items()]
    cells = [[Cell("-" if value is None else str(value)) for value in row.model_dump().values()] for row in rows]
    return Table(f"{len(rows)} runs, fetched and checked. Nothing was trained.", headings, cells)


def add_commands(commands: Any) -> None:
    _add_run_command(commands)
    _add_ensemble_command(commands)


def _add_run_command(commands: Any) -> None:
    command = Command(
        "run",
        "train, select on dev, test, record and rank",
        run_benchmark,
        runs_on_every_rank=True,
        interrupt_hint=_RESUME_HINT,
    )
    parser = options.add_command(
        commands,
        command,
        options.add_recipe_options,
        _add_device_options,
        options.add_hardware_options,
        options.add_label_options,
        options.add_results_output_option,
        options.add_format_options,
    )
    parser.add_argument(
        "--corpus",
        type=parse_list,
        metavar="X,Y",
        help=f"{', '.join(CORPORA)}, or a file, a directory or a Hub dataset "
        f"(default: sample, {CORPORA['sample'].caveat})",
    )
    parser.add_argument("--seeds", type=parse_seeds, metavar="1,2,3", help="one run for each seed (default: 1)")
    parser.add_argument("--epochs", metavar="N", help="same as --set epochs=N")
    parser.add_argument(
        "--suite",
        metavar="NAME_OR_YAML",
        help="read corpora, seeds and systems from a file, or from the built-in `full`, `defaults` or `distillation`",
    )
    parser.add_argument(
        "--reuse",
        choices=["same-setup", "any-setup"],
        help="the finished runs to skip: only those of this hardware and its options, which measures their timings, "
        "or all (default: any-setup for --suite full, and otherwise same-setup)",
    )
    parser.add_argument(
        "--folds", type=parse_positive_integer, metavar="K", help="cross-validate, and score the pooled predictions"
    )
    parser.add_argument(
        "--keep-overlap",
        action="store_true",
        help="keep the train and dev sentences of your corpus that are also in test, and mark the score",
    )
    parser.add_argument(
        "--allow-leaks",
        action="store_true",
        help="accept an init_from checkpoint or a teacher that trained on test sentences, and mark the score",
    )
    parser.add_argument("--dry-run", action="store_true", help="download and validate the inputs, and list the runs")
    parser.add_argument(
        "--keep",
        choices=["all", "best", "none"],
        default="all",
        help="the weights to keep; `best` is each system's best run by dev F1 (default: all)",
    )
    parser.add_argument(
        "--save-every",
        type=parse_nonnegative_number,
        default=180,
        metavar="SECONDS",
        help="the interval at which the resume state is saved within an epoch (default: 180)",
    )
    parser.add_argument(
        "--tensorboard", action="store_true", help="also log each epoch for TensorBoard, in the run directory"
    )


def _add_device_options(parser: Parser) -> None:
    parser.add_argument(
        "--device",
        choices=["auto", "cpu", "cuda"],
        default="auto",
        help="the kind of device (default: auto, which is cuda on a machine that has an NVIDIA GPU)",
    )
    parser.add_argument(
        "--devices",
        type=_parse_device_counts,
        default=[],
        metavar="N",
        help="train under DDP on N GPUs, or in N CPU processes. Several counts, as in 1,2,4, measure the scaling",
    )
    parser.add_argument(
        "--spread", action="store_true", help="train separate runs on each device instead of DDP; best for small models"
    )
    parser.add_argument(
        "--accumulate",
        type=parse_positive_integer,
        default=read_launcher_flag("gradient_accumulation_steps")
        or os.environ.get("ACCELERATE_GRADIENT_ACCUMULATION_STEPS", "1"),
        metavar="N",
        help="split each update into N times as many micro-batches",
    )


def _parse_device_counts(text: str) -> list[int]:
    return sorted(set(map(parse_positive_integer, parse_names(text))))


def _add_ensemble_command(commands: Any) -> None:
    parser = options.add_command(
        commands,
        Command("ensemble", "add an ensemble of finished runs to the leaderboard", create_ensemble),
        options.add_results_output_option,
        options.add_corpus_location_option,
        selection.add_corpus_filter_option,
        options.add_custom_encoder_option,
        options.add_format_options,
    )
    parser.add_argument(
        "runs",
        type=parse_path,
        nargs="+",
        metavar="RUN",
        help="the members: systems' names, each for its best seed by dev F1, or run directories",
    )
    parser.add_argument(
        "--weights", type=parse_weights, metavar="W,W", help="one weight for each member (default: fitted on dev)"
    )
    parser.add_argument("--name", default="ensemble", help="the name on the leaderboard (default: ensemble)")
