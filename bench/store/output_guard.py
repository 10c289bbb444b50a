"""Stop a command whose output would replace one of its inputs, or a file of a stored run.

Commands do not declare their inputs. An audit hook sees each file that the process opens, and compares it with the
output by device and inode, so every spelling of a path is covered. `protect_input` covers what only a worker reads.
"""

import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from ...models.checkpoint_paths import ENSEMBLE_FILE, WEIGHTS_FILE
from ..console import get_descriptor, is_same_file

# Native libraries open these formats without an audit event. No command writes them as its output.
_NATIVE_SUFFIXES = (".parquet", ".arrow", ".safetensors", ".onnx")
_RUN_DIRECTORY_NAME = re.compile(r"(\.\w+-)?seed-\w+-[0-9a-f]{8}")
# The paths, relative to a run directory or a checkpoint, that zhner writes. A user may keep reports beside them.
_RUN_FILE_PATH = re.compile(
    r"(model|resume|tensorboard|fold-\d+)/.+|.+\.(np[yz]|gz)|(result|analysis|transitions|model|ensemble)\.json"
    r"|failure\.txt"
)

# The path or the file descriptor of the output, while `guard_output` protects the inputs from it.
_guarded_output: Path | int | None = None


class OverwriteError(BaseException):
    """The output is an input. Not an `Exception`, so that code which skips an unreadable file cannot suppress it."""


@contextmanager
def guard_output(output_path: Path | None) -> Iterator[None]:
    """Raise `OverwriteError` as soon as the block opens `output_path`, or the file behind stdout if that is None."""
    global _guarded_output
    output = output_path or get_descriptor(sys.stdout)
    try:
        if output is not None and _has_content(output):
            _guarded_output = output
            _install_audit_hook()
            _check_input(get_descriptor(sys.stdin), "stdin")
            if output_path:
                _check_replaceable(output_path)
        yield
    finally:
        _guarded_output = None


def protect_input(path: str | Path) -> None:
    """Raise `OverwriteError` if the output is the file `path`, or any file under the directory `path`."""
    if _guarded_output is None:
        return
    path = os.path.expanduser(path)  # noqa: PTH111
    _check_input(path, path)
    for directory, _, file_names in os.walk(path):
        for file_name in file_names:
            _check_input(Path(directory, file_name), Path(directory, file_name))


def _has_content(output: Path | int) -> bool:
    with suppress(OSError):
        status = os.stat(output)  # noqa: PTH116
        return stat.S_ISREG(status.st_mode) and status.st_size > 0
    return False


@cache
def _install_audit_hook() -> None:
    """Install the hook once, because Python cannot remove one."""
    sys.addaudithook(_handle_audit_event)


def _handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and not isinstance(arguments[0], int):
        _check_input(arguments[0], arguments[0])
    elif event == "exec":  # A module that has cached bytecode is imported without opening its source.
        source_path = getattr(arguments[0], "co_filename", None)
        _check_input(source_path, source_path)


def _check_input(file: str | Path | int | None, name: object) -> None:
    if _guarded_output is not None and is_same_file(file, _guarded_output):
        output = f"--output {_guarded_output} would replace" if isinstance(_guarded_output, Path) else "stdout is"
        raise OverwriteError(f"{output} the input, {name}. Choose another file.")


def _check_replaceable(output_path: Path) -> None:
    for path in (output_path.resolve(), output_path.parent.resolve() / output_path.name):
        if path.suffix.lower() in _NATIVE_SUFFIXES:
            raise OverwriteError(f"--output {output_path} would replace a {path.suffix} file. Choose another file.")
        for directory in path.parents:
            if _RUN_FILE_PATH.fullmatch(path.relative_to(directory).as_posix()) and _is_run_directory(directory):
                raise OverwriteError(
                    f"--output {output_path} would replace a file of the run {directory}. Choose another file."
                )


def _is_run_directory(directory: Path) -> bool:
    """Also true for a checkpoint and a renamed run. A result.json alone may be a user's earlier report."""
    has_weights = (directory / WEIGHTS_FILE).exists() or (directory / ENSEMBLE_FILE).exists()
    has_results = (directory / "result.json").exists() and (directory / "counts.npz").exists()
    return has_weights or has_results or bool(_RUN_DIRECTORY_NAME.fullmatch(directory.name))
