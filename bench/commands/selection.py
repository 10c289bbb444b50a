"""The arguments that select systems and corpora among the stored results."""

from collections.abc import Iterable
from pathlib import Path

from .argument_types import parse_list, parse_path
from .options import Arguments, Parser

SYSTEM_HELP = "a system's name, a run's directory, or the directory of a system's seeds"


def add_match_option(parser: Parser) -> None:
    parser.add_argument("--match", choices=["spans", "mentions"], help="score by offsets, or by mention strings")


def add_corpus_filter_option(parser: Parser) -> None:
    parser.add_argument("--on", type=parse_list, metavar="CORPUS", help="select a corpus, if a system ran on several")


def add_systems_option(parser: Parser) -> None:
    parser.add_argument("--systems", type=parse_list, metavar="A,B", help="show only the systems with these names")


def add_checkpoint_lookup_options(parser: Parser) -> None:
    """Add the flags that `resolve_checkpoints` reads."""
    results_help = "a directory to look up systems' names in; repeatable (default: results)"
    parser.add_argument("--results", type=parse_path, action="append", metavar="DIR", help=results_help)
    add_corpus_filter_option(parser)


def resolve_checkpoints(systems: Iterable[str | Path], arguments: Arguments) -> list[Path]:
    """Return the run or checkpoint directory of each of `systems`, which may be names. Does not import torch."""
    from ..reporting.checkpoint_lookup import resolve_checkpoint

    return [resolve_checkpoint(system, arguments.results or [Path("results")], arguments.on) for system in systems]
