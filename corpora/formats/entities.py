"""Read the entities of one record, in any of the shapes that annotation tools and public corpora use."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any

from ..errors import LineError
from .dialects import AMBIGUOUS_END_KEYS, FieldFinder, get_first_value, normalize_key
from .offsets import BROWSER_OFFSETS, INCLUSIVE_OFFSETS, NATIVE_OFFSETS, WORD_INDICES, RawEntity
from .pipeline_words import restore_mention
from .tagging import is_tag

_EITHER_END = BROWSER_OFFSETS | {"inclusive"}
# A start, an end and a type.
_REQUIRED_FIELD_COUNT = 3
_INTEGER = re.compile(r"\s*-?\d{1,9}(\.0)?\s*")
_BRAT_ID = re.compile(r"T\d+")
# MRC's `span_position`.
_INDEX_PAIR = re.compile(r"(\d{1,9})[;,](\d{1,9})")
_INVISIBLE_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u200b-\u200f\u2060\ufeff\ud800-\udfff]")


@dataclass(slots=True)
class EntityParser:
    """Parses the entities of the record at `line`. `default_type` is the type of an entity that has none.

    Afterwards, `has_untyped_entity` is whether any entity had none.
    """

    text: str
    line: int
    finder: FieldFinder
    default_type: Any = None
    has_untyped_entity: bool = False

    def parse_entities(self, labels: Any) -> list[RawEntity]:
        """Parse `labels`: a list of entities, one entity, a dict of parallel lists, or a dict keyed by type."""
        if isinstance(labels, list):
            return [entity for item in labels for entity in self._parse_item(item, None)]
        if not isinstance(labels, dict):
            raise LineError(self.line, f"expected a list of entities or tags, got {str(labels)[:40]!r}")
        if labels and all(isinstance(value, dict) for value in labels.values()):
            return self._parse_offsets_by_mention(labels)
        keys = self.finder.find_keys(labels)
        is_typed_mention = labels.keys() & {"type", "label"} and labels.keys() & {"text", "mention", "entity"}
        if not ((keys["start"] and keys["end"]) or is_typed_mention or "offsets" in labels):
            return [
                entity
                for entity_type, items in labels.items()
                for item in (items if isinstance(items, list) else [items])
                for entity in self._parse_item(item, entity_type)
            ]
        is_columnar = isinstance(get_first_value(labels, keys["start"] or keys["type"]), list)
        return self.parse_entities(self._transpose_columns(labels) if is_columnar else [labels])

    def _transpose_columns(self, columns: Mapping[str, Any]) -> list[dict[str, Any]]:
        columns = {key: values for key, values in columns.items() if isinstance(values, list)}
        lengths = {key: len(values) for key, values in columns.items()}
        if len(set(lengths.values())) > 1:
            raise LineError(self.line, f"the entities' lists have different lengths: {lengths}")
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _parse_offsets_by_mention(self, labels: Mapping[str, Mapping[str, Any]]) -> list[RawEntity]:
        """Parse CLUENER's `{type: {mention: [[first, last]]}}`."""
        entities = []
        for entity_type, mentions in labels.items():
            for mention, pairs in mentions.items():
                for pair in pairs if isinstance(pairs, list) else [None]:
                    if not (isinstance(pair, list | tuple) and len(pair) == 2):
                        cause = f"expected each mention of {entity_type!r} to have a list of [first, last]"
                        raise LineError(self.line, cause)
                    entities.append(self._build_entity(pair[0], pair[1], entity_type, mention, INCLUSIVE_OFFSETS))
        return entities

    def _parse_item(self, item: Any, entity_type: str | None) -> list[RawEntity]:
        """Parse one item of an entity list. `entity_type` is the key that the list is under, if any."""
        if isinstance(item, dict):
            return self._parse_object(item, entity_type)
        if isinstance(item, list | tuple):
            return [self._parse_tuple(item, entity_type)]
        if isinstance(item, str) and entity_type is not None:
            return [self._build_entity(None, None, entity_type, item)]
        if isinstance(item, str) and (match := _INDEX_PAIR.fullmatch(item)):
            return [self._build_entity(match[1], match[2], None, None, WORD_INDICES)]
        raise self._build_shape_error(item)

    def _parse_object(self, item: Mapping[str, Any], entity_type: str | None) -> list[RawEntity]:
        """Return one entity per type of `item`."""
        keys = self.finder.find_keys(item)
        start, end, conventions = self._find_offsets(item, keys)
        types, mention = get_first_value(item, keys["type"]), get_first_value(item, keys["mention"], str)
        if mention is None and (tokens := get_first_value(item, keys["mention"][:1], list)):
            mention = "".join(tokens) if all(isinstance(token, str) for token in tokens) else None
        if isinstance(word := item.get("word"), str):
            if types is None and entity_type is None and is_tag(str(item.get("entity"))):
                cause = 'the pipeline returned tokens, not entities. Run it with aggregation_strategy="simple".'
                raise LineError(self.line, cause)
            mention = restore_mention(self.text, word, start, end) if mention == word else mention
        if isinstance(types, list) and types:
            # A taxonomy's type is a path.
            types = ["/".join(map(str, path)) if isinstance(path, list) else path for path in types]
            entities = [self._build_entity(start, end, name, mention, conventions) for name in types]
        else:
            entities = [self._build_entity(start, end, entity_type if types is None else types, mention, conventions)]
        start, end = entities[0][:2]
        if mention or start is None or end is None or len(item) <= _REQUIRED_FIELD_COUNT:
            return entities
        # A mention under an unlisted key still shows whether the end is inclusive.
        candidates, listed_keys = (self.text[start:end], self.text[start : end + 1]), [*chain(*keys.values())]
        mention = next((value for key, value in item.items() if value in candidates and key not in listed_keys), None)
        return [entity._replace(unlisted_mention=mention) for entity in entities] if mention else entities

    def _find_offsets(self, item: Mapping[str, Any], keys: Mapping[str, list[str]]) -> tuple[Any, Any, frozenset[str]]:
        """Return the start and the end of `item`, which may be nested under one key, and their possible conventions."""
        start, end = get_first_value(item, keys["start"]), get_first_value(item, keys["end"])
        if start is not None or end is not None:
            return start, end, _get_conventions(tuple(keys["end"]), "type" in item)
        for value in item.values():
            if isinstance(value, dict) and (nested_keys := self.finder.find_keys(value))["start"]:
                return self._find_offsets(value, nested_keys)
        offsets = get_first_value(item, keys["offsets"], list | tuple)
        if offsets is None:
            return None, None, NATIVE_OFFSETS
        if len(offsets) == 1 and isinstance(offsets[0], list):
            offsets = offsets[0]
        if len(offsets) == 2 and keys["offsets"][0] not in ("index", "indices") and not isinstance(offsets[0], list):
            return offsets[0], offsets[1], _EITHER_END
        # W2NER lists the index of every token.
        if not (offsets and type(offsets[0]) is int and offsets == list(range(offsets[0], offsets[0] + len(offsets)))):
            raise LineError(
                self.line, f"{offsets!r:.40} are not consecutive indices, and discontinuous entities are not supported"
            )
        return offsets[0], offsets[-1], WORD_INDICES

    def _parse_tuple(self, item: Sequence[Any], entity_type: str | None) -> RawEntity:
        """Parse `[mention, type]`, or two adjacent offsets with a type and an optional ID and mention in any order."""
        match item:
            case [int(start), int(end), str(name)] if entity_type is None:
                return self._build_entity(start, end, name, None, BROWSER_OFFSETS)
            case [str(mention), str(name)]:
                return self._build_entity(None, None, name, mention)
        values = [value for part in item for value in (part if isinstance(part, list | tuple) else [part])]
        # A mention such as "2020" is an offset only if no two numbers are.
        for numbers in ([None if isinstance(v, str) else v for v in values], values):
            is_offset = [type(_coerce_offset(number)) is int for number in numbers]
            if pair_indices := [index for index in range(len(values) - 1) if is_offset[index] and is_offset[index + 1]]:
                break
        if len(pair_indices) != 1:
            raise self._build_shape_error(item)
        index = pair_indices[0]
        start, end = _coerce_offset(values[index]), _coerce_offset(values[index + 1])
        strings = [value for value in values[:index] + values[index + 2 :] if isinstance(value, str)]
        if len(strings) > 2 or (index == len(strings) == 2 and _BRAT_ID.fullmatch(strings[0])):
            del strings[0]  # An ID.
        mention = None
        if len(strings) > (entity_type is None):
            mention = max(reversed(strings), key=lambda name: (self.text.startswith(name, start), name in self.text))
            strings.remove(mention)
        if len(strings) > 1:
            raise self._build_shape_error(item)
        return self._build_entity(start, end, strings[0] if strings else entity_type, mention, BROWSER_OFFSETS)

    def _build_entity(
        self, start: Any, end: Any, entity_type: Any, mention: str | None, conventions: frozenset[str] = NATIVE_OFFSETS
    ) -> RawEntity:
        if entity_type is None:
            entity_type, self.has_untyped_entity = self.default_type, True
        if not (isinstance(entity_type, str) and (entity_type := entity_type.strip())):
            raise LineError(
                self.line,
                f"an entity's type must be a non-empty string, got {entity_type!r:.40}. "
                "If it is under another key, pass --columns type=KEY.",
            )
        check_visible(entity_type, self.line)
        # `isinstance` would accept booleans.
        if not (type(start) is int and type(end) is int):
            start, end = _coerce_offset(start), _coerce_offset(end)
            if not ((type(start) is int and type(end) is int) or (start is None and end is None and mention)):
                raise LineError(
                    self.line,
                    f"an entity of type {entity_type!r} needs two integers for its start and end; "
                    f"got start={start!r:.40}, end={end!r:.40}, mention={mention!r:.40}",
                )
        return RawEntity(start, end, entity_type, mention, conventions)

    def _build_shape_error(self, item: Any) -> LineError:
        return LineError(self.line, f"expected an entity with its start, end and type, got {str(item)[:40]!r}")


def check_visible(label: str, line: int) -> None:
    """Raise `LineError` if `label`, a tag or a type, has a character that would make it an invisibly different type."""
    if not label.isprintable() and (match := _INVISIBLE_CHARACTER.search(label)):
        raise LineError(line, f"the label {label[:40]!r} contains the invisible character U+{ord(match[0]):04X}")


@lru_cache(maxsize=64)
def _get_conventions(end_keys: tuple[str, ...], has_type_key: bool) -> frozenset[str]:
    if end_keys == ("end",) and has_type_key:  # zhner's own format.
        return NATIVE_OFFSETS
    return BROWSER_OFFSETS if AMBIGUOUS_END_KEYS.isdisjoint(map(normalize_key, end_keys)) else _EITHER_END


def _coerce_offset(offset: Any) -> Any:
    """Convert 3.0 (pandas, in a column with missing values) and "3" (spreadsheets and LLMs) to an integer."""
    if isinstance(offset, float | str) and _INTEGER.fullmatch(str(offset)):
        return int(float(offset))
    return offset
