"""The `score`, `submit` and `verify` commands."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ...corpora.characters import escape_control_characters
from ...corpora.errors import InputError
from .. import console
from . import options
from .argument_types import parse_seed
from .options import Arguments, Command
from .output import write_report
from .results import show_leaderboards

if TYPE_CHECKING:
    from ..external.file_scoring import ExternalScores
    from ..reporting.verification import VerificationReport
    from ..tables.cells import Table

log = logging.getLogger(__name__)


def score_predictions(arguments: Arguments) -> None:
    from ..external.file_scoring import score_files

    label_filter = options.get_label_filter(arguments)
    scores = score_files(
        arguments.gold, arguments.predictions, arguments.split, label_filter, arguments.match, arguments.count_as_wrong
    )
    write_report(arguments, scores, lambda: [_build_external_scores_table(scores)])


def submit_predictions(arguments: Arguments) -> None:
    from ..external.submission import Submission, store_submission
    from ..store.records import read_records
    from ..store.run_store import RunStore

    console.check_directory_writable(arguments.results)
    submission = Submission(
        predictions_source=arguments.predictions,
        corpus_name=arguments.corpus,
        name=arguments.name,
        seed=arguments.seed,
        label_filter=options.get_label_filter(arguments),
        match=arguments.match,
        count_as_wrong=arguments.count_as_wrong,
        description=arguments.description,
        url=arguments.url,
        extra_data=arguments.extra_data,
    )
    record = store_submission(submission, RunStore(arguments.results))
    log.info("%s is in %s", record.name, record.directory)
    corpus_directory = record.directory.parents[1]
    show_leaderboards(arguments, read_records(corpus_directory))


def verify_results(arguments: Arguments) -> int:
    from ..reporting.verification import verify_all

    directories = options.get_results_directories(arguments)
    reports = verify_all(directories, arguments.corpus)
    if not reports:
        raise InputError(f"there are no results in {' or '.join(map(str, directories))}")
    write_report(arguments, reports, list, before=_format_verification(reports))
    return 1 if any(report.problems for report in reports) else 0


def _build_external_scores_table(scores: "ExternalScores") -> "Table":
    from ..tables.reports import build_scores_table

    notes = [caveat.message for caveat in scores.caveats]
    if scores.ill_formed:
        notes.append(
            f"Entities with ill-formed tags, which count as wrong: {scores.ill_formed:,}. "
            f"conlleval's lenient reading gives F1 {100 * scores.lenient.f1:.2f}; "
            f"leaving them out, as strict seqeval does, gives {100 * scores.strict.f1:.2f}."
        )
    if scores.not_in_text:
        notes.append(f"Mentions that are not in their sentence, which count as wrong: {scores.not_in_text:,}.")
    return build_scores_table(f"{scores.sentences:,} sentences, by {scores.match}", scores, notes)


def _format_verification(reports: Sequence["VerificationReport"]) -> str:
    """Return one line for each problem and for each distinct thing that was not checked, followed by a summary."""
    lines = [
        escape_control_characters(f"{report.run_directory}: {problem}")
        for report in reports
        for problem in report.problems
    ]
    unchecked_counts = Counter(description for report in reports for description in report.unchecked)
    lines += (
        escape_control_characters(f"Not checked in {count} of {len(reports)} records: {description}.")
        for description, count in unchecked_counts.items()
    )
    if not all(report.has_corpus or report.problems for report in reports):
        lines.append("To check the gold, pass the corpus's name or current path to --corpus.")
    failure_count = sum(1 for report in reports if report.problems)
    with_corpus_count = sum(1 for report in reports if report.has_corpus)
    summary = f"{len(reports)} records were recomputed, {with_corpus_count} of them against their corpus"
    return "\n".join([*lines, f"{summary}: {failure_count} failed."])


def add_commands(commands: Any) -> None:
    _add_score_command(commands)
    _add_submit_command(commands)
    options.add_command(
        commands,
        Command("verify", "check every record against its files and digests, and fail on any mismatch", verify_results),
        options.add_results_input_options,
        options.add_corpus_location_option,
        options.add_text_or_json_options,
    )


def _add_score_command(commands: Any) -> None:
    parser = options.add_command(
        commands,
        Command("score", "score any system's predictions", score_predictions),
        _add_count_as_wrong_option,
        options.add_label_options,
        options.add_format_options,
    )
    parser.add_argument(
        "gold",
        metavar="GOLD",
        help=f"{options.CORPUS_HELP}; or, without PREDICTIONS, a conlleval file with both tag columns",
    )
    parser.add_argument(
        "predictions", nargs="?", metavar="PREDICTIONS", help="a file in any format, with the IDs or the texts of GOLD"
    )
    parser.add_argument(
        "--split", choices=["train", "dev", "test"], help="the split of GOLD (default: test, or all of a single file)"
    )
    parser.add_argument(
        "--match",
        choices=["spans", "mentions"],
        default="spans",
        help="how entities are matched; `mentions` needs no offsets (default: spans)",
    )


def _add_submit_command(commands: Any) -> None:
    parser = options.add_command(
        commands,
        Command("submit", "add an external system's predictions to the leaderboard", submit_predictions),
        _add_count_as_wrong_option,
        options.add_system_description_options,
        options.add_label_options,
        options.add_results_output_option,
        options.add_format_options,
    )
    parser.add_argument(
        "predictions",
        metavar="PREDICTIONS",
        help="predictions for `zhner convert X --split test --no-labels`, in any order",
    )
    parser.add_argument("--corpus", required=True, metavar="X", help=options.CORPUS_HELP)
    parser.add_argument("--name", required=True, help="the system's name on the leaderboard")
    parser.add_argument("--seed", type=parse_seed, metavar="N", help="distinguishes runs of one system, to pool them")
    parser.add_argument(
        "--match",
        choices=["spans", "mentions"],
        help="how entities are matched; `mentions` ignores offsets (default: spans, unless an entity has no offsets)",
    )


def _add_count_as_wrong_option(parser: options.Parser) -> None:
    parser.add_argument(
        "--count-as-wrong",
        action="store_true",
        help="score missing rows and wrong offsets as errors and mark the result, instead of refusing the file",
    )
