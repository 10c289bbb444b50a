"""Console output: progress and warnings go to stderr, and data goes to stdout or a file, always as UTF-8."""

import errno
import io
import logging
import os
import sys
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from ..corpora.characters import escape_control_characters
from ..corpora.errors import InputError
from ..corpora.storage import write_atomically


class _ConsoleFormatter(logging.Formatter):
    """Prefixes warnings and errors with their level, and escapes control characters other than newlines."""

    def format(self, record: logging.LogRecord) -> str:
        prefix = "" if record.levelno <= logging.INFO else f"{record.levelname.lower()}: "
        return prefix + "\n".join(map(escape_control_characters, super().format(record).split("\n")))


def configure_logging() -> None:
    """Send zhner's log messages of level INFO and above to stderr."""
    if not (sys.stderr and sys.stderr.isatty()):
        # Like zhner's progress bars, those of the Hugging Face libraries would only clutter a log file.
        os.environ.setdefault("HF_DATASETS_DISABLE_PROGRESS_BARS", "1")
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    handler = logging.StreamHandler()
    handler.setFormatter(_ConsoleFormatter())
    logger = logging.getLogger("zhner")
    logger.handlers = [handler]
    logger.setLevel(logging.INFO)
    logger.propagate = False


def reopen_closed_streams() -> None:
    """Connect each closed standard stream to the null device, so that no other file gets its descriptor.

    `sys.stdin` stays None, so that a command can tell a closed input from an empty one.
    """
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)  # The lowest free descriptor, which is this stream's.
            os.set_inheritable(descriptor, True)
            if name != "stdin":
                setattr(sys, name, os.fdopen(descriptor, "w", encoding="utf-8", errors="backslashreplace"))


def get_descriptor(stream: Any) -> int | None:
    """Return the file descriptor of `stream`, or None if it is closed or in memory."""
    with suppress(AttributeError, OSError, ValueError):
        return stream.fileno()
    return None


def is_same_file(first: Any, second: Any) -> bool:
    """Return whether `first` and `second`, each a path, a file descriptor or None, are one existing file."""
    with suppress(OSError, TypeError, ValueError):
        return os.path.samefile(first, second)  # noqa: PTH121
    return False


def check_output_writable(path: Path | None) -> None:
    """Raise `InputError` unless `path`, or stdout for None, can be written, so that a command fails before its work."""
    if path is None:
        if sys.stdout is None:
            raise InputError("cannot write the output: stdout is closed")
        return
    try:
        is_writable = not path.is_dir() and path.parent.is_dir()
        is_writable = is_writable and os.access(path if path.exists() else path.parent, os.W_OK)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    if not is_writable:
        raise InputError(f"cannot write {path}: it is a directory or is read-only, or its directory is missing")


def check_directory_writable(directory: Path) -> None:
    """Raise `InputError` unless `directory` is writable or can be created."""
    absolute_path = directory.absolute()
    existing_path = next(path for path in (absolute_path, *absolute_path.parents) if os.path.lexists(path))
    if not (existing_path.is_dir() and os.access(existing_path, os.W_OK | os.X_OK)):
        raise InputError(f"cannot write results to {directory}: {existing_path} is read-only, or is not a directory")


def write_output(text: str | Iterable[str], output_path: Path | None) -> None:
    """Write `text`, a string or an iterable of chunks, to `output_path`, or to stdout if that is None.

    stdout receives each chunk at once. A regular file is replaced atomically, after the last chunk.
    """
    chunks = [text] if isinstance(text, str) else text
    try:
        # Replacing the target of /dev/stdout would discard what the shell appends to.
        if output_path is None or is_same_file(output_path, get_descriptor(sys.stdout)):
            _write_stdout(chunks)
        else:
            _write_file(chunks, output_path)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {output_path or 'the output'}: {error.strerror}") from error


def _write_stdout(chunks: Iterable[str]) -> None:
    """Write below the text layer, which ignores a short write, and the buffer, which would fail again at exit."""
    check_output_writable(None)
    if not isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.writelines(chunks)
        return
    sys.stdout.flush()
    stream = getattr(sys.stdout.buffer, "raw", sys.stdout.buffer)
    for chunk in chunks:
        data = memoryview(chunk.encode(errors="backslashreplace"))
        while data:
            if not (byte_count := stream.write(data)):
                raise BlockingIOError(errno.EAGAIN, os.strerror(errno.EAGAIN))
            data = data[byte_count:]


def _write_file(chunks: Iterable[str], output_path: Path) -> None:
    is_replaceable = output_path.is_file() or not output_path.exists()  # A device or a pipe is not.
    with (
        write_atomically(output_path.resolve()) if is_replaceable else nullcontext(output_path) as path,
        path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        file.writelines(chunks)
