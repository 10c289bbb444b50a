"""The `predict` and `serve` commands."""

import sys
from collections.abc import Iterable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ...corpora.errors import InputError
from .. import console
from . import options, selection
from .argument_types import (
    parse_fraction,
    parse_list,
    parse_names,
    parse_path,
    parse_port,
    parse_positive_integer,
    parse_weights,
)
from .options import Arguments, Command, Parser
from .thresholds import add_min_confidence_option

if TYPE_CHECKING:
    from ...models.predictor import ServedModel
    from ..serving.filters import EntityFilter
    from ..serving.input_records import InputText
    from ..serving.outputs import PredictionChunks


def predict_entities(arguments: Arguments) -> None:
    from ..serving import inputs, outputs
    from ..serving.filters import EntityFilter

    output_format = _resolve_output_format(arguments)
    _validate_predict_options(arguments, output_format)
    input_chunks = inputs.read_input_chunks(
        arguments.text, arguments.input, arguments.split, arguments.lines, options.get_parse_options(arguments)
    )
    tagger = _load_tagger(arguments)
    entity_filter = EntityFilter.from_options(tagger.types, arguments.types, arguments.min_confidence)
    prediction_chunks = _predict_chunks(tagger, input_chunks, entity_filter)
    if arguments.merge:
        from ..serving.entity_merging import MergeOptions

        merge_options = MergeOptions(arguments.suffixes, arguments.similarity, arguments.overlap)
        output = outputs.format_merged_entities(prediction_chunks, output_format, merge_options)
    else:
        use_color = not arguments.output and sys.stdout.isatty()
        output = outputs.format_predictions(prediction_chunks, output_format, use_color=use_color)
    console.write_output(output, arguments.output)


def _resolve_output_format(arguments: Arguments) -> str:
    """Return `--format`, except that an `--output` ending in `.csv` replaces `jsonl` and `mentions` with `csv`."""
    has_csv_suffix = arguments.output and arguments.output.suffix.lower() == ".csv"
    return "csv" if has_csv_suffix and arguments.format in ("jsonl", "mentions") else arguments.format


def _validate_predict_options(arguments: Arguments, output_format: str) -> None:
    if not arguments.merge and (arguments.suffixes or arguments.similarity is not None):
        raise InputError("--suffixes and --similarity are options of --merge. Add --merge.")
    if arguments.merge and output_format not in ("jsonl", "csv"):
        raise InputError(
            f"--merge writes one row for each entity, so --format must be jsonl or csv, not {output_format}"
        )


def _predict_chunks(
    tagger: "ServedModel", input_chunks: Iterable[list["InputText"]], entity_filter: "EntityFilter"
) -> "PredictionChunks":
    for chunk in input_chunks:
        predictions = map(entity_filter.apply, tagger.predict([item.text for item in chunk]))
        yield list(zip(chunk, predictions, strict=True))


def serve_model(arguments: Arguments) -> None:
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise InputError(
            'serve needs zhner\'s `serve` extra: pip install ".[serve]" in a clone, or pip install fastapi uvicorn'
        )
    from ..networking import open_listener
    from ..serving import service

    limits = service.RequestLimits(
        body_bytes=arguments.max_body, text_characters=arguments.max_text, texts=arguments.max_texts
    )
    with open_listener(arguments.host, arguments.port) as listener:
        app = service.create_app(_load_tagger(arguments), limits, arguments.host, arguments.min_confidence)
        service.serve_app(app, listener)


def _load_tagger(arguments: Arguments) -> "ServedModel":
    from ..external.classifier_names import is_classifier_name

    # An invalid path is reported before the slow import of torch.
    classifier = next(filter(is_classifier_name, map(str, arguments.checkpoints)), None)
    if classifier and (len(arguments.checkpoints) > 1 or arguments.weights):
        raise InputError(f"{classifier} is a Hugging Face model, and cannot be a member of an ensemble")
    checkpoints = [] if classifier else selection.resolve_checkpoints(arguments.checkpoints, arguments)
    device, precision, threads = arguments.device, arguments.precision, arguments.threads
    if classifier:
        import torch

        from ...models.token_classifier import TokenClassifier

        if threads:
            torch.set_num_threads(threads)
        return TokenClassifier(classifier, device, precision, arguments.aggregation)
    from ...models.tagger import Tagger

    return Tagger.load(
        checkpoints, device, precision, weights=arguments.weights, model=arguments.model, threads=threads
    )


def add_commands(commands: Any) -> None:
    options.add_command(
        commands,
        Command("predict", "find the entities in a text, a file or stdin", predict_entities),
        _add_checkpoint_options,
        options.add_output_option,
        _add_predict_options,
        add_min_confidence_option,
        options.add_parse_options,
        _add_merge_options,
    )
    options.add_command(
        commands,
        Command("serve", "serve a model's predictions over HTTP", serve_model),
        _add_checkpoint_options,
        _add_serve_options,
        add_min_confidence_option,
    )


def _add_checkpoint_options(parser: Parser) -> None:
    add_argument = parser.add_argument
    add_argument(
        "checkpoints",
        type=parse_path,
        nargs="+",
        metavar="CHECKPOINT",
        help="a system's name or a run directory, of which several form an ensemble; an exported model; "
        "or a Hugging Face classifier",
    )
    add_argument("--weights", type=parse_weights, metavar="W,W", help="one weight per checkpoint (default: equal)")
    add_argument("--device", default="auto", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    add_argument("--precision", choices=["auto", "fp32", "bf16", "fp16"], default="auto", help="default: auto")
    add_argument("--threads", type=parse_positive_integer, metavar="N", help="CPU threads (default: the cores)")
    options.add_custom_encoder_option(parser)
    selection.add_checkpoint_lookup_options(parser)
    add_aggregation_option(parser)


def add_aggregation_option(parser: Parser) -> None:
    parser.add_argument(
        "--aggregation",
        choices=["simple", "first"],
        default="simple",
        help="for a Hugging Face classifier: label each token, or each word by its first token (default: simple)",
    )


def _add_predict_options(parser: Parser) -> None:
    input_group = parser.add_mutually_exclusive_group()
    input_group.add_argument("--text", action="append", metavar="T", help="one text; repeatable")
    input_group.add_argument("--input", metavar="FILE", help="lines, records, a directory or a corpus (default: stdin)")
    add_argument = parser.add_argument
    add_argument(
        "--split",
        choices=["train", "dev", "test", "hidden"],
        help="the split of an --input corpus (default: test); cluener has `hidden`",
    )
    add_argument("--lines", action="store_true", help="read each line as a text, without format detection")
    add_argument("--types", type=parse_list, metavar="A,B", help="keep only these entity types")
    add_argument(
        "--format",
        choices=["jsonl", "mentions", "csv", "conll", "text", "clue"],
        default="jsonl",
        help="`mentions` and `csv` have one flat row per entity",
    )


def _add_merge_options(parser: Parser) -> None:
    add_argument = parser.add_argument
    add_argument("--merge", action="store_true", help="group the mentions into entities, with counts")
    add_argument("--suffixes", type=parse_names, default=[], metavar="病,症", help="for --merge: suffixes to ignore")
    add_argument(
        "--similarity",
        type=parse_fraction,
        metavar="S",
        help="for --merge: also merge forms whose edit similarity is at least S",
    )
    add_argument(
        "--overlap",
        type=parse_fraction,
        default=0.7,
        metavar="S",
        help="for --similarity: the minimum fraction of characters in common (default: 0.7)",
    )


def _add_serve_options(parser: Parser) -> None:
    add_argument = parser.add_argument
    add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1, which only this machine can reach")
    add_argument("--port", type=parse_port, default=8000, help="default: 8000")
    for flag, default, metavar, help_text in (
        ("--max-body", 2**22, "BYTES", "maximum size of a request body (default: 4 MiB)"),
        ("--max-text", 100_000, "N", "maximum characters in a text (default: 100000)"),
        ("--max-texts", 10_000, "N", "maximum texts in a request (default: 10000)"),
    ):
        add_argument(flag, type=parse_positive_integer, default=default, metavar=metavar, help=help_text)
