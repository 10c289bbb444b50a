"""The file names of a checkpoint, and how to find one from a user's path. Imports no torch."""

from pathlib import Path

from ..corpora.errors import InputError

CONFIG_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
ENSEMBLE_FILE = "ensemble.json"
EXPORT_FILE = "export.json"
# The checkpoint's directory inside a run directory.
MODEL_DIRECTORY = "model"


def is_export(path: str | Path) -> bool:
    """Return whether `path` is a directory that `zhner export` wrote."""
    return (Path(path).expanduser() / EXPORT_FILE).is_file()


def find_checkpoint(path: str | Path) -> Path:
    """Return the checkpoint directory, for a `path` that is that directory or its run's."""
    path = Path(path).expanduser()
    for directory in (path, path / MODEL_DIRECTORY):
        if (directory / CONFIG_FILE).is_file() and (directory / WEIGHTS_FILE).is_file():
            return directory
    if is_export(path):
        raise InputError(f"{path} is an exported model, and this needs a checkpoint. Pass the run that it came from.")
    nested = next(path.glob(f"*/{MODEL_DIRECTORY}/{WEIGHTS_FILE}"), None)
    hint = f"Did you mean {nested.parents[1]}?" if nested else "A run directory is named seed-<n>-<setup>."
    raise InputError(
        f"{path} is not a checkpoint: neither it nor its {MODEL_DIRECTORY}/ contains {CONFIG_FILE} and {WEIGHTS_FILE}. "
        + hint
    )
