"""Label Studio's exports: JSON, with one record per task, and JSON-MIN or CSV, with one record per annotation."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ..errors import LineError
from .dialects import OFFSETS_KEY

# Label Studio renumbers tasks and exports only their `data` unchanged, so zhner writes each of these fields there.
DATA_KEYS = {"id": "zhner_id", "document": "zhner_document", OFFSETS_KEY: OFFSETS_KEY}
# The keys under which the Labels, HyperTextLabels and Taxonomy controls store a region's types.
_TYPE_KEYS = ("labels", "hypertextlabels", "taxonomy")
_FILE_REFERENCE = re.compile(r"/data/(upload|local-files)/.+|(upload/\d+/|(https?|s3|gs|azure-blob)://)\S+")


def is_record(record: Mapping[str, Any]) -> bool:
    return "annotation_id" in record or isinstance(record.get("data"), dict)


def restore_fields(record: Any) -> Any:
    """Return `record` with the fields that zhner wrote under `DATA_KEYS`, which JSON-MIN exports at the top level."""
    if not isinstance(record, dict):
        return record
    data = record["data"] if isinstance(record.get("data"), dict) else record
    if DATA_KEYS["id"] not in data:
        return record
    return record | {field: data[key] for field, key in DATA_KEYS.items() if key in data}


def check_text(text: str, line: int) -> None:
    """Raise `LineError` if `text` refers to a file, as in a project with `valueType="url"`."""
    if _FILE_REFERENCE.fullmatch(text):
        raise LineError(
            line, f"the text {text[:60]!r} is a file reference, and not the text. Replace it with the file's content."
        )


def get_annotations(record: Mapping[str, Any], line: int) -> list[list[Any]] | None:
    """Return the entity list of each valid annotation of `record`, or None if it is not a Label Studio export."""
    annotations = record.get("annotations", record.get("completions"))
    if isinstance(record.get("data"), dict) and isinstance(annotations, list):
        try:
            annotations = [annotation for annotation in annotations if not annotation.get("was_cancelled")]
            annotations = [annotation for annotation in annotations if annotation.get("ground_truth")] or annotations
            return [
                _select_entities([result.get("value") for result in annotation["result"]], line)
                for annotation in annotations
            ]
        except (AttributeError, KeyError, TypeError):
            raise LineError(line, "expected Label Studio annotations, each with a list under `result`") from None
    # JSON-MIN has one key per control, which the project names, and omits a control that has no regions.
    regions = [
        region
        for values in record.values()
        if isinstance(values, list) and values and _is_typed_region(values[0])
        for region in values
    ]
    return [_select_entities(regions, line)] if regions else None


def _is_region(value: Any) -> bool:
    return isinstance(value, dict) and "start" in value


def _is_typed_region(value: Any) -> bool:
    return _is_region(value) and not value.keys().isdisjoint(_TYPE_KEYS)


def _select_entities(values: Iterable[Any], line: int) -> list[Any]:
    """Return the typed regions among the result `values`. Other results describe the whole text, or such a region."""
    values_by_region: dict[str, list[Any]] = {}
    for value in filter(_is_region, values):
        if "startOffset" in value:  # In hypertext, `start` and `end` are XPaths.
            value = value | value.get("globalOffsets", {"start": value["startOffset"], "end": value.get("endOffset")})
        values_by_region.setdefault(f"[{value['start']}, {value.get('end')})", []).append(value)
    entities = []
    for region, region_values in values_by_region.items():
        # A taxonomy is a region's type only if it has no label.
        type_key = next((key for key in _TYPE_KEYS if any(key in value for value in region_values)), None)
        if type_key is None:
            raise LineError(line, f"the region {region:.40} has no type under {', '.join(_TYPE_KEYS)}")
        entities += [value for value in region_values if type_key in value]
    return entities
