"""Check what a record says it is against its directory's name and its recipe digest."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import cast

from ...corpora.corpus import Corpus
from ...corpora.errors import InputError
from ...models.recipes import HUB_KEYS, Value
from ..store.digests import compute_digest, compute_ensemble_digest
from ..store.recipe_digests import (
    compute_recipe_digest,
    is_custom_key,
    is_existing_path,
    list_content_files,
    list_path_values,
)
from ..store.records import Record
from ..store.run_store import RunKey, RunStore
from .checks import Check, Checks, SkippedCheck

# `compute_content_digest`, or a cache of it.
ContentDigester = Callable[[str, Path], str]

# For each level of a run's path: the fields that name it, and the form of that name.
_PATH_LEVELS = (
    ("corpus.name", "corpus.digest", re.compile(r"[\w.-]+-[0-9a-f]{8}")),
    ("name", "recipe_digest", re.compile(r"[\w.-]+-[0-9a-f]{8}")),
    ("seed", "environment", re.compile(r"seed-(none|-?\d+)-([0-9a-f]{8}|external)")),
)
# A string with a directory separator or a file extension.
_PATH_LIKE = re.compile(r".*(\w[/\\]|[/\\]\w|\.[A-Za-z]\w*$)")


def generate_directory_checks(record: Record) -> Checks:
    """Compare the last three levels of the run's path with those that the store gives to `record`.

    A user may copy a run anywhere, so a level counts only if the store evidently named it: it ends in the record's
    digest, or all three levels have the store's form.
    """
    names = ("", "", *record.directory.resolve().parts)[-len(_PATH_LEVELS) :]
    setup_digest = record.setup.setup_digest if record.setup else "external"
    if record.kind == "ensemble" and not record.setup:  # The digest of its members' differing set-ups is not stored.
        setup_digest = names[-1].rpartition("-")[2]
    key = RunKey(cast(Corpus, record.corpus), record.name, record.recipe_digest, record.seed, setup_digest)
    expected_names = RunStore(Path()).get_directory(key).parts
    has_form = [bool(pattern.fullmatch(name)) for (_, _, pattern), name in zip(_PATH_LEVELS, names, strict=True)]
    skipped_fields = []
    for index, (name_field, digest_field, _) in enumerate(_PATH_LEVELS):
        slug, _, digest = names[index].rpartition("-")
        expected_slug, _, expected_digest = expected_names[index].rpartition("-")
        if all(has_form) or (has_form[index] and digest == expected_digest):
            yield Check(name_field, expected_slug, slug, "the directory has")
            yield Check(digest_field, expected_digest, digest, "the directory has")
        else:
            skipped_fields.append(name_field)
    if skipped_fields:
        yield SkippedCheck(f"{', '.join(skipped_fields)} against the directory", "the run was copied or renamed")


def generate_recipe_checks(record: Record, digest_content: ContentDigester) -> Checks:
    """Recompute `record.recipe_digest` from the fields that it covers for this kind of run."""
    if record.evaluation:
        digest = record.evaluation.compute_recipe_digest(record.name, record.match)
        yield Check("recipe_digest", record.recipe_digest, digest, "name, match and evaluation give")
    elif record.kind == "external":
        digest = compute_digest(["external", record.name, record.match])
        yield Check("recipe_digest", record.recipe_digest, digest, "name and match give")
    elif record.kind == "ensemble":
        yield from _generate_ensemble_checks(record)
    else:
        values = record.recipe or {}
        yield Check("model", record.model, values.get("model"), "the recipe has")
        yield Check("corpus.folds", record.corpus.folds or 0, len(record.folds or ()), "the fold count is")
        if record.grid:
            yield Check("recipe_digest's presence in grid", record.recipe_digest in record.grid, True, "must be")
        start_time = record.finished.timestamp() - (record.cost.train_seconds or 0)
        yield from generate_digest_checks("recipe_digest", record.recipe_digest, values, start_time, digest_content)


def generate_digest_checks(
    name: str, digest: str, values: Mapping[str, Value], start_time: float, digest_content: ContentDigester
) -> Checks:
    """Check that the recipe `values` have `digest`.

    A mismatch is no evidence of an edit if a file that `values` name is missing, or has changed since the POSIX time
    `start_time`. The check is then skipped.
    """
    path_values = list_path_values(values)
    content_digests, doubtful_keys = {}, []
    for key, value in path_values.items():
        # A Hub model's age proves nothing, because the cache may hold another revision.
        is_local = is_existing_path(key, value)
        path = Path(value).expanduser() if is_local else _find_cached_encoder(key, value)
        is_unchanged = False
        with suppress(InputError, OSError):
            if path:
                content_digests[key] = digest_content(key, path)
                is_unchanged = is_local and _get_change_time(key, path) < start_time
        if not is_unchanged:
            doubtful_keys.append(key)
    # An `own.` value was digested as a string if no such file existed, or if an earlier version stored the run.
    custom_keys = [key for key in content_digests if is_custom_key(key)]
    expected_digests = [
        compute_recipe_digest(values, {key: value for key, value in content_digests.items() if key not in string_keys})
        for count in range(len(custom_keys) + 1)
        for string_keys in combinations(custom_keys, count)
    ]
    if digest in expected_digests:
        return
    doubtful_keys += [
        key
        for key, value in values.items()
        if is_custom_key(key) and key not in path_values and isinstance(value, str) and _PATH_LIKE.match(value)
    ]
    if doubtful_keys:
        settings = ", ".join(f"{key}={values[key]}" for key in doubtful_keys)
        yield SkippedCheck(name, f"it covers the content of {settings}, which is not available as the run read it")
    else:
        yield Check(name, digest, expected_digests[0], "the recipe gives")


def _generate_ensemble_checks(record: Record) -> Checks:
    members = record.members or []
    recipe_digests, seeds = [member.recipe_digest for member in members], [member.seed for member in members]
    weights = [member.weight for member in members]
    yield Check("seed", record.seed, seeds[0] if len(set(seeds)) == 1 else None, "the members have")
    # The digest of an ensemble whose weights were fitted on dev omits them.
    if record.recipe_digest != compute_ensemble_digest(recipe_digests, seeds, None):
        digest = compute_ensemble_digest(recipe_digests, seeds, weights)
        yield Check("recipe_digest", record.recipe_digest, digest, "the members give")


def _find_cached_encoder(key: str, value: str) -> Path | None:
    """Return the directory of the Hub model `value` if `key` may name one and it is cached. Never downloads."""
    if key not in HUB_KEYS:
        return None
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # It is not a valid Hub name.
        if isinstance(config_path := try_to_load_from_cache(value, "config.json"), str):
            return Path(config_path).parent
    return None


def _get_change_time(key: str, path: Path) -> float:
    """Return the POSIX time of the last change to the content at `path`."""
    files = list_content_files(key, path)
    # Deleting a file changes its directory. Replacing one changes st_ctime, even if st_mtime is preserved.
    directories = {file.parent for file in files} if path.is_dir() else set()
    statuses = [entry.stat() for entry in (path, *directories, *files)]
    return max(max(status.st_mtime, status.st_ctime) for status in statuses)
