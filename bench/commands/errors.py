"""The `errors` command."""

import logging
from typing import Any

from ...corpora.characters import escape_control_characters
from ...corpora.errors import InputError
from .. import console
from ..metrics.scoring import ERROR_KINDS
from . import options, selection
from .argument_types import parse_positive_integer
from .options import Arguments, Command, Parser
from .output import write_report

log = logging.getLogger(__name__)


def show_errors(arguments: Arguments) -> None:
    from ..reporting.error_cases import CaseFilter
    from ..reporting.error_report import ErrorQuery, build_error_report, list_label_errors
    from ..reporting.label_errors import format_suggestions
    from ..store.records import read_records
    from ..tables.error_report import build_error_tables, format_error_examples, format_error_title

    case_filter = CaseFilter(
        entity_type=arguments.type or "",
        error_kind=arguments.kind or "",
        cell=arguments.confusion,
        mention=arguments.mention.strip(),
        search_text=arguments.search,
    )
    if arguments.suggestions and case_filter != CaseFilter():
        raise InputError("--suggestions writes every likely label error. Of the filters, only --split applies to it.")
    query = ErrorQuery(
        system=arguments.run,
        corpus_names=arguments.on,
        corpus_locations=arguments.corpus,
        case_filter=case_filter,
        split=arguments.split,
        limit=arguments.limit,
    )
    records = read_records(*options.get_results_directories(arguments))
    if arguments.suggestions:
        candidates = list_label_errors(records, query)
        console.write_output(format_suggestions(candidates), arguments.output)
        hint = "" if candidates else ". Finding any takes two trained runs, or one with --folds"
        log.info("sentences with likely label errors: %d%s", len(candidates), hint)
        return
    report = build_error_report(records, query)
    caveats = [escape_control_characters(caveat.message) for caveat in report.caveats]
    title, examples = "\n".join([format_error_title(report), *caveats]), format_error_examples(report)
    write_report(arguments, report, lambda: build_error_tables(report), title, examples)


def add_commands(commands: Any) -> None:
    options.add_command(
        commands,
        Command(
            "errors", "analyze a run's errors: kinds, confusion, buckets, calibration, likely label errors", show_errors
        ),
        options.add_results_input_options,
        options.add_corpus_location_option,
        selection.add_corpus_filter_option,
        options.add_text_or_json_options,
        _add_errors_options,
    )


def _add_errors_options(parser: Parser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help=selection.SYSTEM_HELP)
    add("--type", help="count and show only the entities of this type")
    kind_help = f"show only sentences with this error kind: {', '.join(ERROR_KINDS)}"
    add("--kind", choices=ERROR_KINDS, metavar="KIND", help=kind_help)
    confusion_help = "show only sentences with this cell of the confusion matrix, as in 'LOC>ORG' or 'LOC>(boundary)'"
    add("--confusion", default="", metavar="GOLD>PREDICTED", help=confusion_help)
    add("--mention", default="", metavar="TEXT", help="show only sentences with an error on exactly this mention")
    add("--search", default="", metavar="TEXT", help="show only sentences that contain TEXT, in any width and case")
    limit_help = "show at most N sentences, mentions and label errors (default: 10)"
    add("--limit", type=parse_positive_integer, default=10, metavar="N", help=limit_help)
    add("--split", choices=["train", "dev", "test"], help="show only the likely label errors of this split")
    suggestions_help = "write only the sentences with likely label errors, relabelled, for `convert --suggestions`"
    add("--suggestions", action="store_true", help=suggestions_help)
