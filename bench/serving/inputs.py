"""Find the texts to predict in a file, a directory, a corpus or stdin, and divide them into chunks."""

import gzip
import io
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ...corpora import formats
from ...corpora.catalog import CorpusSource
from ...corpora.decoding import read_text
from ...corpora.errors import InputError, LineError
from ...corpora.formats import huggingface, parallel, workbook
from ...corpora.formats.defects import DefectCollector
from ...corpora.formats.dialects import DEFAULT_FINDER, FieldFinder
from ...corpora.formats.parse_options import NO_OPTIONS, ParseOptions
from ...corpora.loading import NO_FILTER, get_sentences
from ...corpora.sources import locate_corpus, read_built_in, read_raw_corpus
from ...corpora.split_discovery import discover_split_files, match_split_names
from ...corpora.splits import UNSPLIT
from ..store.output_guard import protect_input
from .input_records import InputText, convert_record
from .input_streams import FORMATS_BY_SUFFIX, STDIN_NAME, detect_input_format, get_format_suffix, read_stream
from .labelled_inputs import convert_sentences, read_file_pair

log = logging.getLogger(__name__)

# Large enough for a tagger to batch texts by length and to keep every thread busy.
_CHUNK_CHARACTERS = 2**18
# Added to each text's length, so that a chunk of empty texts is bounded too.
_TEXT_OVERHEAD_CHARACTERS = 8


def read_input_chunks(
    texts: Sequence[str] | None,
    source: str | None,
    split: str | None,
    as_lines: bool,
    options: ParseOptions = NO_OPTIONS,
    default_split: str = "test",
) -> Iterator[list[InputText]]:
    """Return an iterator over chunks of the input, in order. A text without an ID gets its zero-based index.

    The input is `texts` if set, or else `source`: a file, a corpus with its `split`, or stdin for None and `-`.
    `as_lines` disables format detection, so that each line is a text. An invalid `source` raises InputError from this
    call, before the first chunk is requested. `default_split` applies if `source` has splits and `split` is None.
    """
    if texts is not None:
        return _split_into_chunks(InputText("", text) for text in texts)
    if source is None or source == "-":
        if sys.stdin is None:
            raise InputError("cannot read stdin: it is closed. Pass --input FILE or --text.")
        if sys.stdin.isatty():
            # One chunk per line, so that an interactive user gets each result at once.
            return ([InputText(str(index), line.rstrip("\n"))] for index, line in enumerate(sys.stdin))
        return _split_into_chunks(read_stream(sys.stdin.buffer, STDIN_NAME, as_lines, FieldFinder(options.columns)))
    items = _read_source(source, split, as_lines, options, default_split)
    return _split_into_chunks(chain(list(islice(items, 1)), items))


def _read_source(
    source: str, split: str | None, as_lines: bool, options: ParseOptions, default_split: str
) -> Iterator[InputText]:
    location, finder = locate_corpus(source), FieldFinder(options.columns)
    if split == "hidden":
        if not (isinstance(location, CorpusSource) and location.hidden_test_file):
            raise InputError(
                f"--split hidden: {source} has no hidden test set. "
                "For the unlabelled test file of a directory, use --split test."
            )
        return convert_sentences(read_built_in(location, location.hidden_test_file, DefectCollector()))
    if isinstance(location, str) or (isinstance(location, Path) and huggingface.is_saved_dataset(location)):
        for name, dataset in huggingface.open_splits(location).items():
            if match_split_names(name) == [split or default_split]:
                return _read_arrow_table(dataset.with_format("arrow")[:], f"{source} ({name})", finder)
    elif isinstance(location, Path) and location.is_dir():
        if paths := _select_files(location, split, default_split):
            return _read_directory(location, paths, as_lines, finder)
    elif isinstance(location, Path) and not split:
        return _read_file(location, as_lines, finder)
    # A built-in split, or one that a run derives from the labelled sentences.
    return convert_sentences(get_sentences(read_raw_corpus(source, options=options), NO_FILTER, split or default_split))


def _select_files(directory: Path, split: str | None, default_split: str) -> list[Path]:
    """Return the files of `split`. It defaults to every file, or to `default_split` if `directory` has splits."""
    if not split and (paths := _find_documents_with_split_names(directory)):
        return paths
    paths_by_split = discover_split_files(directory)
    for path in chain.from_iterable(paths_by_split.values()):
        _protect_file_pair(path)
    if not split and UNSPLIT not in paths_by_split:
        hint = " --split selects another." if default_split == "test" else ""
        log.info("%s has splits, so only its %s split is read.%s", directory, default_split, hint)
    return paths_by_split.get(split or default_split) or ([] if split else paths_by_split.get(UNSPLIT, []))


def _find_documents_with_split_names(directory: Path) -> list[Path]:
    """Return all files, if some name a split only by chance, as the plain text 血糖测试.txt does among other notes."""
    paths = [
        path
        for path in directory.rglob("*")
        if get_format_suffix(path.name) in (".txt", *FORMATS_BY_SUFFIX) and path.is_file()
        if not any(part.startswith(".") for part in path.relative_to(directory).parts)
    ]
    split_paths = [path for path in paths if match_split_names(str(path.relative_to(directory)))]
    if not split_paths or (len(split_paths) == len(paths) > 1):
        return []
    for path in split_paths:
        if formats.has_path_based_format(path) or detect_input_format(read_text(path), path.name, DEFAULT_FINDER):
            return []
    return sorted(paths, key=lambda path: (path.parent, len(path.name), path.name))


def _protect_file_pair(path: Path) -> None:
    """Keep the output from replacing `path` or its sibling, even if they are read late or never."""
    pair = parallel.find_file_pair(path)
    protect_input(path)
    if pair or path.suffix == ".ann":
        protect_input(pair.tags_path if pair else path.with_suffix(".txt"))


def _read_directory(directory: Path, paths: list[Path], as_lines: bool, finder: FieldFinder) -> Iterator[InputText]:
    """Yield the texts of `paths`. If there are several, a text without an ID gets its file's name as `document`."""
    # An empty file may be the output, which the shell has just created.
    paths = [path for path in paths if not (path.is_file() and path.stat().st_size == 0)]
    for path in paths:
        protect_input(path)
    for path in paths:
        fields = {"document": path.relative_to(directory).as_posix()}
        for item in _read_file(path, as_lines, finder):
            yield item if item.id or len(paths) == 1 else item._replace(fields=fields | dict(item.fields))


def _read_file(path: Path, as_lines: bool, finder: FieldFinder) -> Iterator[InputText]:
    suffix = get_format_suffix(path.name)
    if suffix == ".parquet":
        yield from _read_parquet(path, finder)
    elif workbook.matches_path(path):
        yield from read_stream(io.BytesIO(workbook.read_as_csv(path).encode("utf-8-sig")), str(path), False, finder)
    elif not as_lines and suffix not in FORMATS_BY_SUFFIX and formats.has_path_based_format(path):
        yield from read_file_pair(path)
    else:
        try:
            stream = gzip.open(path) if path.suffix == ".gz" else path.open("rb")  # noqa: SIM115
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
        with stream:
            yield from read_stream(stream, str(path), as_lines, finder)


def _read_parquet(path: Path, finder: FieldFinder) -> Iterator[InputText]:
    import pyarrow.parquet

    try:
        for batch in pyarrow.parquet.ParquetFile(path).iter_batches():
            yield from _read_arrow_table(batch, str(path), finder)
    except (OSError, pyarrow.ArrowException) as error:
        raise InputError(f"cannot read {path} as Parquet: {error}") from error


def _read_arrow_table(table: Any, source_name: str, finder: FieldFinder) -> Iterator[InputText]:
    try:
        for row_number, row in enumerate(table.to_pylist(), 1):
            yield convert_record(row, row_number, finder)
    except LineError as error:
        raise InputError(f"{source_name}: {error.cause}") from None


def _split_into_chunks(items: Iterable[InputText]) -> Iterator[list[InputText]]:
    chunk, chunk_size = [], 0
    for index, (sentence_id, text, fields) in enumerate(items):
        chunk.append(InputText(sentence_id or str(index), text, fields))
        chunk_size += len(text) + _TEXT_OVERHEAD_CHARACTERS + (len(str(fields)) if fields else 0)
        if chunk_size >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, chunk_size = [], 0
    if chunk:
        yield chunk
