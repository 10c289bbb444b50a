"""Hugging Face datasets: a Hub ID, a directory written by `save_to_disk`, or a Parquet file."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..errors import InputError, LineError
from ..hub_mirror import route_downloads_to_mirror
from ..limits import check_length, check_size
from .defects import DefectCollector
from .json_records import NumberedRecord, parse_records
from .parse_options import NO_OPTIONS, ParseOptions
from .raw_sentence import RawSentence

_BATCH_ROWS = 1000
# Every tag of a hidden test set has this ID.
_HIDDEN_TAG_ID = -1


def is_saved_dataset(directory: Path) -> bool:
    """Return whether `directory` was written by `save_to_disk`."""
    return (directory / "dataset_dict.json").is_file() or (directory / "state.json").is_file()


def open_splits(source: Path | str) -> dict[str, Any]:
    """Return the `Dataset` of each split of a saved directory, or of `owner/name[:configuration]` on the Hub."""
    import datasets  # This import takes seconds.

    try:
        if isinstance(source, Path):
            dataset = datasets.load_from_disk(source)
        else:
            route_downloads_to_mirror()
            name, _, configuration = source.partition(":")
            dataset = datasets.load_dataset(name, configuration or None)
    # The Hub client raises Hub errors, OS errors, and the errors of whichever HTTP library it uses.
    except Exception as error:
        cause = " ".join(str(error).split())[:300]
        if isinstance(source, Path):
            raise InputError(f"cannot read the dataset in {source}: {cause}") from error
        raise InputError(
            f"{source} is not a file or directory, and cannot be fetched from the Hugging Face Hub ({cause}). "
            "Check the name, set HF_ENDPOINT to a mirror of the Hub, or download it manually and pass its directory."
        ) from error
    if isinstance(dataset, Mapping):
        return {str(name): split for name, split in dataset.items()}
    return {"train": dataset}


def read_split(
    dataset: Any, source: str, defects: DefectCollector, options: ParseOptions = NO_OPTIONS
) -> list[RawSentence]:
    """Return the sentences of one `Dataset`. `source` names it in messages."""
    return _parse_table(dataset.with_format("arrow")[:], dataset.features, source, defects, options)


def read_parquet(path: Path, defects: DefectCollector, options: ParseOptions = NO_OPTIONS) -> list[RawSentence]:
    """Return the sentences of a Parquet file. The size limit applies to its uncompressed content."""
    import datasets
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(path)
        check_size(path, sum(file.metadata.row_group(index).total_byte_size for index in range(file.num_row_groups)))
        table = file.read()
    except (OSError, pyarrow.ArrowException) as error:
        raise InputError(f"cannot read {path} as Parquet: {error}") from error
    return _parse_table(table, datasets.Features.from_arrow_schema(table.schema), str(path), defects, options)


def _parse_table(
    table: Any, features: Mapping[str, Any], source: str, defects: DefectCollector, options: ParseOptions
) -> list[RawSentence]:
    check_size(source, table.nbytes)
    defects.source = source
    try:
        sentences = list(parse_records(_iterate_records(table, features), defects, options))
    except LineError as error:
        raise InputError(f"{source}: row {error.line}: {error.cause}") from None
    for sentence in sentences:
        check_length(f"{source}: row {sentence.line}", sentence.text)
    return sentences


def _iterate_records(table: Any, features: Mapping[str, Any]) -> Iterator[NumberedRecord]:
    """Yield the rows of the Arrow `table`, with `ClassLabel` IDs replaced by their names."""
    decode = _build_decoder(features)
    rows = (row for batch in table.to_batches(_BATCH_ROWS) for row in batch.to_pylist())
    return enumerate(map(decode, rows) if decode else rows, 1)


def _build_decoder(feature: Any) -> Callable[[Any], Any] | None:
    """Return a function that replaces the `ClassLabel` IDs at any depth of a value, or None if `feature` has none."""
    if isinstance(feature, Mapping):
        decoders = {key: decode for key, field in feature.items() if (decode := _build_decoder(field))}
        if decoders:
            return lambda value: value and value | {key: decode(value[key]) for key, decode in decoders.items()}
    elif names := getattr(feature, "names", None):
        names_by_id = dict(enumerate(names))
        return lambda value: names_by_id.get(value, value)
    elif hasattr(feature, "feature") and (decode_item := _build_decoder(feature.feature)):
        return lambda items: items and (None if _is_hidden(items) else list(map(decode_item, items)))
    return None


def _is_hidden(tag_ids: list[Any]) -> bool:
    return tag_ids.count(_HIDDEN_TAG_ID) == len(tag_ids)
