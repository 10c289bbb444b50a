"""Read versioned JSON files, such as run records and model configs, and write files atomically."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from pydantic import BaseModel, ValidationError

from .errors import InputError

PARTIAL_PREFIX = ".partial-"


class _VersionHeader(BaseModel):
    format_version: int


def read_versioned_json[Model: BaseModel](model_class: type[Model], path: Path, max_version: int) -> Model:
    """Parse the JSON file `path` as `model_class`.

    Raise `InputError` if it is unreadable or invalid, or if its `format_version` exceeds `max_version`.
    """
    try:
        data = path.read_bytes()
        version = _VersionHeader.model_validate_json(data).format_version
        if version > max_version:
            raise InputError(
                f"{path} has format version {version}, and this zhner reads up to {max_version}. Upgrade zhner."
            )
        return model_class.model_validate_json(data)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except ValidationError as error:
        raise InputError(f"{path} is damaged: {format_validation_error(error)}") from None


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. If the block succeeds, sync that file to disk and rename it to `path`.

    If `path` exists, the new file gets its permissions, and is private until then.
    """
    temporary_path = path.with_name(f"{PARTIAL_PREFIX}{uuid4().hex[:12]}")
    try:
        if path.exists():
            temporary_path.touch(0o600)
        yield temporary_path
        sync_to_disk(temporary_path)
        if path.exists():
            _copy_permissions(path, temporary_path)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the group, the owner and the mode of `source`, as far as this user and the file system allow."""
    status = source.stat()
    if os.name == "posix":
        with suppress(OSError):
            os.chown(destination, -1, status.st_gid)
            os.chown(destination, status.st_uid, -1)
    with suppress(OSError):
        shutil.copymode(source, destination)


def sync_to_disk(path: Path) -> None:
    """Call `fsync` on the file `path`, or on every file under the directory `path`, to survive a power failure."""
    for file_path in filter(Path.is_file, [path, *path.rglob("*")]):
        with file_path.open("r+b") as file:
            os.fsync(file.fileno())


def format_validation_error(error: ValidationError) -> str:
    """Return the first failure in `error` as `field.path: message`."""
    details = error.errors()[0]
    field_path = ".".join(map(str, details["loc"]))
    return f"{field_path}: {details['msg']}" if field_path else details["msg"]
