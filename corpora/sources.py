"""Resolve a corpus name to a built-in corpus, a file, a directory or a Hugging Face dataset, and read it."""

import logging
import re
from dataclasses import dataclass, field
from io import BytesIO
from os import PathLike
from pathlib import Path
from zipfile import ZipFile

from . import formats
from .annotator_copies import merge_annotator_copies
from .catalog import CORPORA, CorpusSource, SourceFile
from .decoding import decode_text
from .downloads import fetch_file
from .errors import InputError, build_unknown_name_error
from .formats import huggingface
from .formats.defects import Defect, DefectCollector
from .formats.parse_options import NO_OPTIONS, ParseOptions
from .formats.raw_sentence import RawSentence
from .split_discovery import discover_split_files, match_split_names
from .splits import SPLITS, UNSPLIT

log = logging.getLogger(__name__)

CorpusName = str | PathLike[str]
_HUB_ID = re.compile(r"(?P<owner>[A-Za-z0-9][\w.-]*)/[\w.-]+(:[\w.-]+)?", re.ASCII)
_DATA_SUFFIX = re.compile(r"\.(txt|jsonl?|[ct]sv|conll|bio|bmes|ann|parquet|xlsx|gz|train|dev|test)$")


@dataclass(frozen=True, slots=True)
class RawCorpus:
    """A corpus as read, before labels are filtered and missing splits are created.

    Sentences that belong to no split are under the key `UNSPLIT`. `origin` locates the corpus again: a built-in name,
    a Hugging Face Hub ID or an absolute path. `built_in` is its catalog entry, if it has one.
    """

    name: str
    origin: str
    splits: dict[str, list[RawSentence]]
    defects: list[Defect] = field(default_factory=list)
    built_in: CorpusSource | None = None


def locate_corpus(name: CorpusName) -> CorpusSource | Path | str:
    """Return the catalog entry, the local path or the Hugging Face Hub ID (a string) that `name` refers to.

    A built-in name takes precedence over a directory of the same name, which is reachable as `./msra`.
    """
    if isinstance(name, str) and name in CORPORA:
        return CORPORA[name]
    name_text, path = str(name), Path(name).expanduser()
    if name_text and path.exists():
        return path
    if isinstance(name, str) and is_hub_id(name):
        return name
    if len(path.parts) > 1 or path.suffix:
        raise InputError(f"there is no file or directory {name_text}")
    raise InputError(f"{build_unknown_name_error('corpus', name_text, CORPORA)} No file or directory has that name.")


def read_raw_corpus(
    name: CorpusName, format: str | None = None, may_download: bool = True, options: ParseOptions = NO_OPTIONS
) -> RawCorpus:
    """Read the corpus `name`. `format` overrides format detection for local text files.

    `options`, usually the corpus's `LabelFilter`, applies to records and tables, and never to a built-in corpus.
    """
    source, defects = locate_corpus(name), DefectCollector()
    if isinstance(source, CorpusSource):
        splits = {split: read_built_in(source, file, defects, may_download) for split, file in source.files.items()}
        return RawCorpus(source.name, source.name, splits, defects.get_defects(), source)
    if isinstance(source, str) and not may_download:
        raise InputError(f"{source} is on the Hugging Face Hub. Pass it to --corpus to fetch it.")
    if isinstance(source, str) or huggingface.is_saved_dataset(source):
        splits = _read_dataset_splits(source, defects, options)
    else:
        splits = _read_file_splits(source, defects, format, options)
    for split, sentences in splits.items():
        if not sentences:
            description = source if split == UNSPLIT else f"the {split} split of {source}"
            raise InputError(f"{description} contains no sentences")
    splits = {split: splits[split] for split in (UNSPLIT, *SPLITS) if split in splits}
    if isinstance(source, str):
        return RawCorpus(source, source, splits, defects.get_defects())
    absolute_path = source.resolve()
    corpus_name = Path(absolute_path.name.removesuffix(".gz")).stem if source.is_file() else absolute_path.name
    return RawCorpus(corpus_name, str(absolute_path), splits, defects.get_defects())


def read_built_in(
    source: CorpusSource, file: SourceFile, defects: DefectCollector, may_download: bool = True
) -> list[RawSentence]:
    """Fetch and parse one `file` of the built-in corpus `source`."""
    data, display_name = fetch_file(source, file, may_download), f"{source.name}/{file.name}"
    if file.member:
        data = ZipFile(BytesIO(data)).read(file.member)
    text = decode_text(data, display_name)
    for original, replacement in source.substitutions.items():
        text = text.replace(original, replacement)
    return formats.parse_text(text, display_name, defects)


def is_hub_id(name: str) -> bool:
    """Return whether `name` has the form `owner/name`, and does not look like a mistyped local path."""
    match = _HUB_ID.fullmatch(name)
    return match is not None and not Path(match["owner"]).exists() and not _DATA_SUFFIX.search(name)


def _read_file_splits(
    source: Path, defects: DefectCollector, format: str | None, options: ParseOptions
) -> dict[str, list[RawSentence]]:
    paths_by_split = discover_split_files(source) if source.is_dir() else {UNSPLIT: [source]}
    return {
        split: merge_annotator_copies([formats.read_file(path, defects, format, options) for path in paths], defects)
        for split, paths in paths_by_split.items()
    }


def _read_dataset_splits(
    source: Path | str, defects: DefectCollector, options: ParseOptions
) -> dict[str, list[RawSentence]]:
    splits: dict[str, list[RawSentence]] = {}
    for name, dataset in huggingface.open_splits(source).items():
        matching_splits = match_split_names(name)
        if len(matching_splits) == 1 and matching_splits[0] not in splits:
            splits[matching_splits[0]] = huggingface.read_split(dataset, f"{source} ({name})", defects, options)
        else:
            log.warning("%s: skipped the split %r, which is not a distinct train, dev or test split", source, name)
    if not splits:
        raise InputError(f"{source} has no train, dev or test split")
    return splits
