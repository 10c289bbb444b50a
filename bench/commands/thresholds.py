"""The `thresholds` command, and the `--min-confidence` option that takes its result."""

import argparse
import shlex
from typing import Any

from ...corpora.characters import escape_control_characters
from ..experiments.comma_lists import split_comma_list
from ..serving.filters import OTHER_TYPES, MinConfidence
from . import options, selection
from .argument_types import parse_fraction
from .options import Arguments, Command, Parser
from .output import write_report


def show_thresholds(arguments: Arguments) -> None:
    from ..reporting.gold import require_gold
    from ..reporting.leaderboard import select_best_run
    from ..reporting.lookup import filter_records_by_corpus, resolve_system, select_only_entry
    from ..reporting.thresholds import choose_thresholds
    from ..store.records import read_records
    from ..tables.thresholds import build_thresholds_table

    records = filter_records_by_corpus(read_records(*options.get_results_directories(arguments)), arguments.on)
    _, entry = select_only_entry(arguments.run, resolve_system(arguments.run, records, None))
    run = select_best_run(entry.runs)
    report = choose_thresholds(run, require_gold(run, arguments.corpus), arguments.target_precision)
    before = [f"The run is {run.directory}", *(caveat.message for caveat in entry.caveats)]
    write_report(
        arguments,
        report,
        lambda: [build_thresholds_table(report)],
        "\n".join(map(escape_control_characters, before)),
        escape_control_characters(f"For predict and serve: --min-confidence {shlex.quote(report.min_confidence)}"),
    )


def add_commands(commands: Any) -> None:
    parser = options.add_command(
        commands,
        Command("thresholds", "choose a confidence threshold for each entity type on dev", show_thresholds),
        options.add_results_input_options,
        options.add_corpus_location_option,
        selection.add_corpus_filter_option,
        options.add_format_options,
    )
    parser.add_argument("run", metavar="RUN", help=f"{selection.SYSTEM_HELP}; of several seeds, the best on dev")
    parser.add_argument(
        "--target-precision",
        type=parse_fraction,
        metavar="P",
        help="maximize recall at a dev precision of at least P, such as 0.9 (default: maximize dev F1)",
    )


def parse_min_confidence(text: str) -> MinConfidence:
    """Parse `P`, or `TYPE=P,…`, in which an item without a type is the threshold of the other types."""
    thresholds = {}
    for item in split_comma_list(text):
        entity_type, separator, value = item.replace("＝", "=").rpartition("=")
        key = entity_type.strip() if separator else OTHER_TYPES
        if not key or key in thresholds:
            raise argparse.ArgumentTypeError(f"expected P or TYPE=P,… with each type once, but got {text!r}")
        thresholds[key] = parse_fraction(value)
    return thresholds[OTHER_TYPES] if thresholds.keys() == {OTHER_TYPES} else thresholds


def add_min_confidence_option(parser: Parser) -> None:
    parser.add_argument(
        "--min-confidence",
        type=parse_min_confidence,
        default=0.0,
        metavar="P|TYPE=P,…",
        help="keep only entities with a confidence of at least P, for all types or by type, as in 0.5,dis=0.8",
    )
