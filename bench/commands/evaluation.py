"""The `evaluate` command."""

import argparse
import json
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ...corpora.errors import InputError
from .. import console
from . import options, selection
from .argument_types import parse_list, parse_positive_integer, parse_seed, parse_setting
from .options import Arguments, Command, Parser
from .output import write_report
from .prediction import add_aggregation_option
from .results import show_leaderboards

if TYPE_CHECKING:
    from ..experiments.evaluation_specs import EvaluationSpec
    from ..external.evaluations import TrialScores
    from ..tables.cells import Table


def evaluate_systems(arguments: Arguments) -> None:
    from ..external.planning import plan_evaluations
    from ..reporting.lookup import filter_records_by_corpus
    from ..store.records import read_records
    from ..store.run_store import RunStore

    if not arguments.limit:
        console.check_directory_writable(arguments.results)
    records = filter_records_by_corpus(read_records(arguments.results), arguments.on)
    label_filter = options.get_label_filter(arguments)
    evaluations = plan_evaluations(
        [_build_spec(arguments)], arguments.corpus, label_filter, records, arguments.allow_leaks
    )
    if not evaluations:
        raise InputError(f"{arguments.system} was trained and tested on exactly this corpus, so it has a score already")
    # Imported after planning, so that invalid input is reported without waiting for torch.
    from ..experiments.environment import HardwareOptions

    hardware = HardwareOptions(arguments.threads, arguments.precision, device=arguments.device)
    if arguments.limit:
        trials = [evaluation.run_trial(arguments.limit, hardware) for evaluation in evaluations]
        write_report(arguments, trials, lambda: list(map(_build_trial_table, trials)))
        return
    store = RunStore(arguments.results)
    corpus_directories = {evaluation.store_run(store, hardware).directory.parents[1] for evaluation in evaluations}
    show_leaderboards(arguments, read_records(*sorted(corpus_directories)))


def _build_spec(arguments: Arguments) -> "EvaluationSpec":
    from pydantic import ValidationError

    from ...corpora.storage import format_validation_error
    from ..experiments.evaluation_specs import EvaluationSpec

    values = {name: getattr(arguments, name) for name in EvaluationSpec.model_fields}
    values |= {name: dict(values[name]) if values[name] else None for name in ("rename", "request")}
    try:
        return EvaluationSpec.model_validate({name: value for name, value in values.items() if value is not None})
    except ValidationError as error:
        raise InputError(format_validation_error(error).removeprefix("Value error, ")) from None


def _build_trial_table(trial: "TrialScores") -> "Table":
    from ..tables.reports import build_scores_table

    notes = [caveat.message for caveat in trial.caveats]
    if (usage := trial.evaluation.usage) and None not in (usage.prompt_tokens, usage.completion_tokens):
        notes.append(
            f"{usage.requests:,} requests used {usage.prompt_tokens:,} prompt tokens and "
            f"{usage.completion_tokens:,} completion tokens."
        )
    notes.append(
        f"Median latency: {trial.cost.latency_ms:,.1f} ms. This trial is not stored, and joins no leaderboard."
    )
    title = f"{trial.name} on the first {trial.sentences:,} test sentences of {trial.corpus}, by {trial.match}"
    return build_scores_table(title, trial, notes)


def _parse_request_field(text: str) -> tuple[str, Any]:
    """Parse `KEY=VALUE`, in which the value is JSON or else a string."""
    key, value = parse_setting(text)
    with suppress(ValueError):
        return key, json.loads(value)
    if value.startswith(("{", "[")):
        raise argparse.ArgumentTypeError(f"the value of {key} is not valid JSON")
    return key, value


def add_commands(commands: Any) -> None:
    command = Command(
        "evaluate",
        "test a Hugging Face model, an LLM endpoint, Python code or a finished run, and add it to the leaderboard",
        evaluate_systems,
        interrupt_hint="An endpoint's answers are cached, so the same command resumes.",
    )
    options.add_command(
        commands,
        command,
        _add_system_options,
        options.add_system_description_options,
        options.add_label_options,
        options.add_results_output_option,
        options.add_format_options,
        _add_local_options,
        _add_endpoint_options,
    )


def _add_system_options(parser: Parser) -> None:
    add_argument = parser.add_argument
    add_argument(
        "system",
        metavar="SYSTEM",
        help="a Hugging Face token classifier (owner/name or a directory), a model's name with --base-url, "
        "a run's directory or name, a Python module:name, or jieba",
    )
    add_argument("--corpus", required=True, type=parse_list, metavar="X,Y", help=options.CORPUS_HELP)
    add_argument("--name", help="the system's name on the leaderboard")
    add_argument("--seed", type=parse_seed, metavar="N", help="distinguishes runs of one system, and draws the --shots")
    add_argument(
        "--limit",
        type=parse_positive_integer,
        metavar="N",
        help="a trial on the first N sentences, which is not stored",
    )
    add_argument(
        "--allow-leaks", action="store_true", help="accept a run or prompt that has test sentences, and mark the score"
    )


def _add_local_options(parser: Parser) -> None:
    add_argument = parser.add_argument
    add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto", help="default: a GPU if there is one")
    add_argument(
        "--precision",
        choices=["auto", "fp32", "bf16", "fp16", "int16"],
        default="auto",
        help="int16 is for a Hugging Face classifier (default: auto)",
    )
    add_argument("--threads", type=parse_positive_integer, metavar="N", help="CPU threads (default: the cores)")
    add_aggregation_option(parser)
    options.add_custom_encoder_option(parser)
    selection.add_corpus_filter_option(parser)


def _add_endpoint_options(parser: Parser) -> None:
    add_argument = parser.add_argument_group("an OpenAI-compatible endpoint").add_argument
    add_argument("--base-url", metavar="URL", help="where to send the sentences, such as http://127.0.0.1:8000/v1")
    add_argument("--api-key-env", metavar="NAME", help="the variable that holds the key (default: OPENAI_API_KEY)")
    add_argument("--prompt", metavar="FILE", help="the system message, in which {types} stands for the entity types")
    add_argument("--shots", type=int, metavar="K", help="examples from the train split (default: 0)")
    add_argument(
        "--request",
        type=_parse_request_field,
        action="append",
        metavar="KEY=VALUE",
        help="a field of the request, such as max_tokens=512; null removes one; repeatable (default: temperature=0)",
    )
    add_argument("--concurrency", type=parse_positive_integer, metavar="N", help="requests at once (default: 8)")
    add_argument("--timeout", type=float, metavar="SECONDS", help="for each attempt (default: 300)")
    add_argument("--retries", type=int, metavar="N", help="after a 429, a 5xx or a timeout (default: 5)")
    add_argument("--cache", metavar="DIR", help="where answers are cached (default: zhner/answers under HF_HOME)")
