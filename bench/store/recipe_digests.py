"""The digest of a recipe, in which the content of each file that it names replaces the path."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from hashlib import file_digest, sha256
from pathlib import Path

from ...corpora.errors import InputError
from ...models.checkpoint_paths import CONFIG_FILE, WEIGHTS_FILE, find_checkpoint
from ...models.recipes import (
    DISTILLATION_PATH_KEYS,
    HUB_KEYS,
    PATH_KEYS,
    PRETRAINED_KEYS,
    Value,
    accepts_path,
    is_custom_key,
    omit_off_values,
)
from .digests import compute_digest


def compute_recipe_digest(values: Mapping[str, Value], content_digests: Mapping[str, str]) -> str:
    """Return the digest of a recipe's applicable `values`. `content_digests` replace the paths of their keys."""
    if values.get("teacher_digest"):
        values = {key: value for key, value in values.items() if key not in DISTILLATION_PATH_KEYS}
    return compute_digest({**omit_off_values(_clear_unread_paths(values)), **content_digests})


def list_path_values(values: Mapping[str, Value]) -> dict[str, str]:
    """Return the recipe `values` whose content is digested: built-in path keys, and `own.` paths that exist now."""
    return {
        key: str(value)
        for key, value in _clear_unread_paths(values).items()
        if (value and key in PATH_KEYS and key not in DISTILLATION_PATH_KEYS)
        or (is_custom_key(key) and is_existing_path(key, value))
    }


def is_existing_path(key: str, value: Value) -> bool:
    """Return whether `key` accepts a path, and `value` names a file or a directory.

    A value of only dots, slashes and tildes, as in `own.separator=/`, is not a path.
    """
    if not (isinstance(value, str) and value.strip("./\\~") and accepts_path(key)):
        return False
    # An arbitrary string may be too long for a path, or start with the `~name` of no user.
    with suppress(OSError, RuntimeError):
        path = Path(value).expanduser()
        return path.is_file() or path.is_dir()
    return False


def list_content_files(key: str, path: Path) -> list[Path]:
    """Return the files that are digested if the recipe `key` names the local `path`, in digest order."""
    if key == "init_from":
        return [find_checkpoint(path) / name for name in (CONFIG_FILE, WEIGHTS_FILE)]
    if key in HUB_KEYS:
        from ...models.hub import list_encoder_files  # Only pretrained encoders pay for importing huggingface_hub.

        return list_encoder_files(path)
    return list(_iterate_files(path, ()))


def compute_content_digest(key: str, path: Path) -> str:
    """Return the digest that replaces the local `path` of the recipe `key`. Raises `InputError` if it is unreadable."""
    try:
        files = list_content_files(key, path)
        digest = _compute_files_digest(files)
    except OSError as error:
        raise InputError(f"cannot read {error.filename}, which {key} names: {error.strerror}") from error
    if is_custom_key(key) and path.is_dir():
        return compute_digest([[file.relative_to(path).as_posix() for file in files], digest])
    return digest


def _clear_unread_paths(values: Mapping[str, Value]) -> dict[str, Value]:
    """An initial checkpoint contains everything that it took from its encoder or vectors."""
    return {key: "" if key in PRETRAINED_KEYS and values.get("init_from") else value for key, value in values.items()}


def _iterate_files(path: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
    """Yield the regular files at or under `path`, by name. Links are followed, unless they lead to `ancestors`."""
    if path.is_file():
        yield path
    elif path.is_dir() and path.name != "__pycache__" and path.resolve() not in ancestors:
        for child in sorted(path.iterdir()):
            yield from _iterate_files(child, (*ancestors, path.resolve()))


def _compute_files_digest(paths: Iterable[Path]) -> str:
    digest = sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(file_digest(file, "sha256").digest())
    return digest.hexdigest()
