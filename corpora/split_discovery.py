"""Assign the files of a directory to splits by their names."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import formats
from .errors import InputError
from .formats import parallel, standoff
from .formats.defects import DefectCollector
from .splits import UNSPLIT

log = logging.getLogger(__name__)

_SPLIT_PATTERNS = {
    split: re.compile(rf"(?<![a-z])(?:{english})(?:set|data)?(?![a-z])|{chinese}")
    for split, english, chinese in (
        ("train", "train|training", "训练"),
        ("dev", "dev|devel|development|val|valid|validation|eval|testa", "验证|开发"),
        ("test", "test|testing|testb", "测试"),
    )
}
# Hidden files and directories, and those that tools generate.
_HIDDEN_NAME = re.compile(r"\.|~\$|__\w+$|_SUCCESS$")
# Files that are never read: code, notes, binary files, backups and archives.
_NON_DATA_NAME = re.compile(
    r"(\.(py|sh|md|ipynb|conf|ya?ml|log|pkl|npz|npy|pt|bin|bak|orig|lock|cache|png|pdf|ini|db)(\.gz)?"
    r"|\.(zip|tar|tgz|tar\.gz|rar|7z)|~)$",
    re.IGNORECASE,
)
# Names that usually belong to notes, caches and label lists. Such a file is read only if it has labelled text.
_AUXILIARY_NAME = re.compile(
    r"([_~]|cached|readme|licen[cs]e|sha256sums|(vocab|labels?|tags?|classes|dataset_infos?)\.(txt|json)(\.gz)?$)"
    r"(?!.*\.(jsonl|[ct]sv|xlsx|parquet|conll|bio|bmes|ann)(\.gz)?$)",
    re.IGNORECASE,
)
# The names of a split's shards differ only in what this matches.
_SHARD_NUMBERING = re.compile(r"\.gz$|part|[\d\W_]")
_MAX_LOGGED_PATHS = 5


def match_split_names(name: str) -> list[str]:
    """Return the splits that `name` refers to: `["dev"]` for `valid.json`, and two for `train_dev.txt`."""
    return [split for split, pattern in _SPLIT_PATTERNS.items() if pattern.search(name.lower())]


def discover_split_files(directory: Path) -> dict[str, list[Path]]:
    """Return each split's files in natural order. If no path names a split, all are under the key `UNSPLIT`."""
    paths_by_split, unassigned_paths = defaultdict(list), []
    skipped_paths = []
    for path in _iterate_files(directory, visited_directories=set()):
        if not _is_data_file(path):
            skipped_paths.append(path)
            continue
        # The outermost path component that names any split decides.
        splits = next(filter(None, map(match_split_names, path.relative_to(directory).parts)), [])
        if len(splits) == 1:
            paths_by_split[splits[0]].append(path)
        else:
            unassigned_paths.append(path)
    _log_skipped_paths(directory, skipped_paths, "are not data", logging.INFO)
    if not paths_by_split:
        if not unassigned_paths:
            raise InputError(f"{directory} contains no data files")
        return {UNSPLIT: unassigned_paths}
    for split, paths in paths_by_split.items():
        _check_shard_names(directory, split, paths)
    _log_skipped_paths(directory, unassigned_paths, "do not name exactly one split", logging.WARNING)
    return dict(paths_by_split)


def _log_skipped_paths(directory: Path, paths: Sequence[Path], reason: str, level: int) -> None:
    if paths:
        names = ", ".join(str(path.relative_to(directory)) for path in paths[:_MAX_LOGGED_PATHS])
        log.log(level, "%s: skipped %d files that %s: %s", directory, len(paths), reason, names)


def _check_shard_names(directory: Path, split: str, paths: Sequence[Path]) -> None:
    """Raise `InputError` if `paths` look like different versions of `split`, and not like its shards."""
    paths_by_base_name = {}
    for path in paths:
        relative_path = path.relative_to(directory)
        # Files in a directory that is named for the split are its shards, whatever their names.
        if not any(map(match_split_names, relative_path.parts[:-1])):
            paths_by_base_name[_SHARD_NUMBERING.sub("", str(relative_path).lower())] = relative_path
    if len(paths_by_base_name) > 1:
        first_path, second_path, *_ = paths_by_base_name.values()
        raise InputError(
            f"{directory}: {first_path} and {second_path} could each be the {split} split. "
            f"Remove one, or number them as shards ({split}1, {split}2)."
        )


def _iterate_files(directory: Path, visited_directories: set[Path]) -> Iterator[Path]:
    """Yield the visible files under `directory`, at any depth. Of two files that are read together, yield only one."""
    visited_directories.add(directory.resolve())
    try:
        paths = sorted(directory.iterdir(), key=_build_natural_sort_key)
    except OSError as error:
        raise InputError(f"cannot read {directory}: {error.strerror}") from error
    has_brat_files = any(path.suffix == ".ann" for path in paths)
    for path in paths:
        if _HIDDEN_NAME.match(path.name):
            continue
        if path.is_dir():
            if path.resolve() not in visited_directories:  # A symbolic link may form a cycle.
                yield from _iterate_files(path, visited_directories)
        elif _is_read_with_sibling(path):
            continue
        elif has_brat_files and path.suffix == ".txt" and not _AUXILIARY_NAME.match(path.name):
            yield path.with_suffix(".ann")  # An unlabelled document: its annotation file does not exist.
        else:
            yield path


def _is_read_with_sibling(path: Path) -> bool:
    """Return whether another file stands for `path`: the other half of its pair, or its decompressed copy."""
    pair = parallel.find_file_pair(path)
    return (
        (pair is not None and path == pair.tags_path)
        or standoff.find_annotation_path(path) not in (None, path)
        or (path.suffix == ".gz" and path.with_suffix("").is_file())
    )


def _is_data_file(path: Path) -> bool:
    if _NON_DATA_NAME.search(path.name):
        return False
    if not _AUXILIARY_NAME.match(path.name):
        return True
    try:
        sentences = formats.read_file(path, DefectCollector())
    except InputError:
        return False
    # A list of numbered tags also parses, as a column file whose text is digits.
    return any(sentence.entities and not sentence.text.isdecimal() for sentence in sentences)


def _build_natural_sort_key(path: Path) -> list[str]:
    return [segment.zfill(20) if segment.isdecimal() else segment for segment in re.split(r"(\d+)", path.name)]
