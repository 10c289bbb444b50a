"""The command line's entry point. Each command imports its heavy dependencies only when it runs."""

import argparse
import atexit
import gc
import logging
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

from ..corpora.errors import InputError
from . import console
from .commands import (
    corpora,
    evaluation,
    export,
    prediction,
    recipes,
    results,
    speed,
    submissions,
    thresholds,
    training,
)
from .experiments.comma_lists import split_comma_list
from .store.output_guard import OverwriteError, guard_output, protect_input

log = logging.getLogger(__name__)


class _ExitStatus(IntEnum):
    """A status above 128 is 128 plus the signal's number, as in a shell."""

    SUCCESS = 0
    INPUT_ERROR = 2
    SIGINT = 130
    SIGPIPE = 141
    SIGTERM = 143


class _Terminated(KeyboardInterrupt):
    """Raised on SIGTERM, so that it is handled like Ctrl-C."""


class _Parser(argparse.ArgumentParser):
    def print_help(self, file: Any = None) -> None:
        """Write the help as a command writes its output, because argparse ignores a failed write."""
        console.write_output(self.format_help(), None)


class _VersionAction(argparse.Action):
    """Like argparse's "version" action, but reads the package metadata only if the flag is passed."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        console.write_output(f"{parser.prog} {version('zhner')}\n", None)
        parser.exit()


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, which defaults to the process's arguments, and return the exit status."""
    if argv is None:
        atexit.register(_skip_final_garbage_collection)
    console.configure_logging()
    try:
        return _run_command(build_parser().parse_args(argv))
    except (InputError, OverwriteError) as error:
        log.error("%s", error)
        return _ExitStatus.INPUT_ERROR
    except BrokenPipeError:  # The reader, such as `head`, has exited.
        return _ExitStatus.SIGPIPE


def _skip_final_garbage_collection() -> None:
    """Keep the exiting interpreter from scanning every object of torch for cycles, which takes about a second."""
    # An extension built with nanobind, such as Triton's or ONNX's, would print its uncollected objects as leaks.
    if not any(metaclass.__module__ == "nanobind" for metaclass in type.__subclasses__(type)):
        gc.freeze()


def _run_command(arguments: argparse.Namespace) -> int:
    if _is_follower_rank() and not arguments.runs_on_every_rank:
        return _ExitStatus.SUCCESS
    output_path = getattr(arguments, "output", None)
    if "output" in arguments:
        console.check_output_writable(output_path)
    console.reopen_closed_streams()
    with _raise_on_sigterm(), guard_output(output_path):
        try:
            for _, value in getattr(arguments, "set", ()):  # Only a worker process may open these files.
                for path in (value, *split_comma_list(value)):
                    protect_input(path)
            return arguments.command(arguments) or _ExitStatus.SUCCESS
        except KeyboardInterrupt as error:
            log.error("%s", f"interrupted. {arguments.interrupt_hint}".rstrip())
            return _ExitStatus.SIGTERM if isinstance(error, _Terminated) else _ExitStatus.SIGINT


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="zhner", description="A benchmark for Chinese named-entity recognition.")
    parser.suggest_on_error = True
    parser.add_argument(
        "--version", action=_VersionAction, nargs=0, default=argparse.SUPPRESS, help="print the version and exit"
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (training, evaluation, speed, recipes, results, thresholds, submissions, corpora, prediction, export):
        module.add_commands(commands)
    return parser


def _is_follower_rank() -> bool:
    """Return whether a launcher started this process with a nonzero rank. It passes every rank the same command."""
    return os.environ.get("RANK", "0") != "0" and "LOCAL_RANK" in os.environ


@contextmanager
def _raise_on_sigterm() -> Iterator[None]:
    """Raise `_Terminated` on the first SIGTERM. Has no effect outside the main thread, which alone handles signals."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    previous_handler = signal.signal(signal.SIGTERM, _handle_sigterm) if is_main_thread else None
    try:
        yield
    finally:
        if previous_handler is not None:
            signal.signal(signal.SIGTERM, previous_handler)


def _handle_sigterm(*_: object) -> None:
    # A scheduler and a launcher may each send SIGTERM, and the second must not interrupt saving the state.
    signal.signal(signal.SIGTERM, lambda *_: None)
    raise _Terminated
