"""The `corpus` and `convert` commands."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ...corpora.characters import escape_control_characters
from ...corpora.errors import InputError
from .. import console
from . import options
from .argument_types import parse_path
from .options import Arguments, Command
from .output import write_report

if TYPE_CHECKING:
    from ...corpora.spans import Sentence

log = logging.getLogger(__name__)

_ANNOTATION_TOOLS = ("label-studio", "doccano")


def inspect_corpus(arguments: Arguments) -> None:
    if arguments.other_corpus is None:
        _show_audit(arguments)
    else:
        _show_containment(arguments)


def convert_corpus(arguments: Arguments) -> None:
    from ...corpora.loading import get_sentences, read_raw_corpora

    _check_conversion_options(arguments)
    label_filter = options.get_label_filter(arguments)
    (raw_corpus,) = read_raw_corpora([arguments.corpus], label_filter, arguments.input_format)
    sentences = get_sentences(raw_corpus, label_filter, arguments.split)
    format_file = _format_tasks if arguments.output_format in _ANNOTATION_TOOLS else _format_sentences
    console.write_output(format_file(sentences, arguments), arguments.output)


def _check_conversion_options(arguments: Arguments) -> None:
    is_for_tool = arguments.output_format in _ANNOTATION_TOOLS
    if arguments.suggestions and not is_for_tool:
        raise InputError("--suggestions needs --to label-studio or --to doccano")
    if arguments.only_suggested and not arguments.suggestions:
        raise InputError("--only-suggested needs --suggestions FILE")
    if arguments.no_labels and not is_for_tool and arguments.output_format != "jsonl":
        raise InputError(f"--to {arguments.output_format} always has labels. With --no-labels, use --to jsonl.")


def _format_sentences(sentences: Sequence["Sentence"], arguments: Arguments) -> str:
    from ...corpora.formats.writers import WRITERS, format_text_only

    if arguments.output_format == "conll" and (empty_count := sum(1 for sentence in sentences if not sentence.text)):
        log.warning("%d sentences have no text, and CoNLL cannot represent them", empty_count)
    format_sentence = format_text_only if arguments.no_labels else WRITERS[arguments.output_format]
    return "".join(format_sentence(sentence.id, sentence) for sentence in sentences)


def _format_tasks(sentences: Sequence["Sentence"], arguments: Arguments) -> str:
    from ...corpora.formats.annotation_tools import TASK_WRITERS, Task
    from ...corpora.suggestions import attach_suggestions

    if arguments.suggestions:
        tasks = attach_suggestions(sentences, arguments.suggestions, options.get_label_filter(arguments))
        suggested_tasks = [task for task in tasks if task.suggestions is not None]
        log.info("%d of %d sentences have a suggestion", len(suggested_tasks), len(tasks))
        tasks = suggested_tasks if arguments.only_suggested else tasks
    else:
        tasks = [Task(sentence, is_labelled=not arguments.no_labels) for sentence in sentences]
    return TASK_WRITERS[arguments.output_format](tasks)


def _show_audit(arguments: Arguments) -> None:
    from ..reporting.corpus_audit import build_corpus_report
    from ..tables.reports import build_audit_tables

    report = build_corpus_report(arguments.corpus, options.get_label_filter(arguments))
    attribution = escape_control_characters(report.attribution)
    write_report(arguments, report.audit, lambda: build_audit_tables(report.name, report.audit), after=attribution)


def _show_containment(arguments: Arguments) -> None:
    from ..reporting.corpus_audit import build_containment_reports
    from ..tables.reports import build_containment_table

    reports = build_containment_reports(arguments.corpus, arguments.other_corpus, options.get_label_filter(arguments))
    write_report(
        arguments,
        reports,
        lambda: [build_containment_table(report.corpus, report.other_corpus, report.splits) for report in reports],
    )


def add_commands(commands: Any) -> None:
    _add_corpus_command(commands)
    _add_convert_command(commands)


def _add_corpus_command(commands: Any) -> None:
    parser = options.add_command(
        commands,
        Command("corpus", "audit a corpus before training, or measure the overlap of two corpora", inspect_corpus),
        options.add_label_options,
        options.add_format_options,
    )
    parser.add_argument("corpus", metavar="X", help=options.CORPUS_HELP)
    parser.add_argument("other_corpus", nargs="?", metavar="Y", help="a second corpus, to measure their overlap")


def _add_convert_command(commands: Any) -> None:
    parser = options.add_command(
        commands,
        Command("convert", "convert any corpus to JSON Lines, CoNLL, CLUENER, Label Studio or doccano", convert_corpus),
        options.add_label_options,
        options.add_output_option,
    )
    parser.add_argument("corpus", metavar="X", help=options.CORPUS_HELP)
    parser.add_argument(
        "--split",
        choices=["train", "dev", "test"],
        help="one split, as `run` derives it (default: every sentence, in order)",
    )
    parser.add_argument(
        "--to",
        dest="output_format",
        choices=["jsonl", "conll", "cluener", *_ANNOTATION_TOOLS],
        default="jsonl",
        help="the output format (default: jsonl)",
    )
    parser.add_argument(
        "--from",
        dest="input_format",
        choices=["json", "csv", "inline", "columns"],
        help="the input format (default: detected)",
    )
    label_options = parser.add_mutually_exclusive_group()
    label_options.add_argument(
        "--no-labels", action="store_true", help="write only the IDs and the texts, for another system to label"
    )
    label_options.add_argument(
        "--suggestions",
        type=parse_path,
        metavar="FILE",
        help="for an annotation tool: corrections from `zhner errors --suggestions` or `zhner predict`",
    )
    parser.add_argument("--only-suggested", action="store_true", help="omit the sentences that have no suggestion")
