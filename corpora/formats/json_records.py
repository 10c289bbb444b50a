"""Records from JSON, a table or a dataset: a text and its labels, under any of the commonly used keys."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..errors import LineError
from . import label_studio
from .defects import DefectCollector
from .dialects import DEFAULT_FINDER, OFFSETS_KEY, FieldFinder, get_first_value
from .entities import EntityParser, check_visible
from .offsets import WORD_INDICES
from .parse_options import NO_OPTIONS, ParseOptions, check_parse_options
from .raw_sentence import RawSentence
from .span_records import SpanRecord, build_sentences, check_agreement, merge_records
from .tagging import TaggedSentence, build_tagged_sentence, decode_sentences, is_tag

# A record's line number, and its value before validation.
NumberedRecord = tuple[int, Any]
_Record = Mapping[str, Any]

# UIE and MRC write one record for each text and type, even if it has no entity.
_PER_TYPE_KEYS = frozenset({"result_list", "span_position"})
_SURROGATE = re.compile("[\ud800-\udfff]")


def parse_records(
    records: Iterable[NumberedRecord],
    defects: DefectCollector,
    options: ParseOptions = NO_OPTIONS,
    is_table: bool = False,
) -> Iterator[RawSentence]:
    """Return the sentences of `records`, which are all those of one file. A record may have either tags or entities.

    `is_table` means that the caller has applied `options.columns`, and that no browser counted the line breaks.
    """
    gold_texts = options.get_gold_texts()
    parser = _RecordParser(DEFAULT_FINDER if is_table else FieldFinder(options.columns, gold_texts), defects)
    parsed_records = merge_records([parser.parse_record(record, line) for line, record in records], gold_texts or {})
    span_records = [record for record in parsed_records if isinstance(record, SpanRecord)]
    for record in span_records:
        record.is_labelled |= parser.unlisted_label_key in record.empty_keys
    # Each kind is converted together, because its tag scheme or its offset convention is inferred from all of them.
    offsets = options.offsets or parser.stated_offsets
    span_sentences = build_sentences(span_records, defects, offsets, is_table, is_strict=gold_texts is None)
    tagged_sentences = decode_sentences((r for r in parsed_records if isinstance(r, TaggedSentence)), defects)
    return (next(span_sentences if isinstance(record, SpanRecord) else tagged_sentences) for record in parsed_records)


def get_text_and_id(record: Any, line: int, finder: FieldFinder = DEFAULT_FINDER) -> tuple[str, str]:
    """Return the text and the ID of `record`, ignoring its labels. The ID is empty if it has none."""
    record = label_studio.restore_fields(record)
    return "".join(_get_text(record, line, finder)), _get_id(record, line, finder)


def find_text(record: _Record, finder: FieldFinder) -> str | list[str] | None:
    """Return the text of `record`, as a string or as a list of tokens, or None if it has none."""
    text = finder.get_value(record, "text")
    if text is None and "text" in finder.columns and isinstance(record.get("data"), dict):
        text = record["data"].get(finder.columns["text"])
    elif isinstance(text, dict):  # A Label Studio task, in which each project chooses the key of the text.
        strings = [value for value in text.values() if isinstance(value, str)]
        text = text.get("text", strings[0] if len(strings) == 1 else None)
    if isinstance(text, str) or _is_string_list(text):
        return text
    return finder.gold_texts.get(str(finder.get_value(record, "id"))) if finder.gold_texts else None


def build_unknown_id_error(record_id: str, line: int) -> LineError:
    return LineError(
        line,
        f"the record has no text, and its id {record_id[:40]!r} is not that of exactly one gold sentence. "
        "Keep the IDs that `zhner convert CORPUS --split test --no-labels` writes.",
    )


class _RecordParser:
    """Parses the records of one file. `unlisted_label_key` is the key whose content showed that it holds labels.

    `stated_offsets` is the offset convention that a record states under `OFFSETS_KEY`.
    """

    def __init__(self, finder: FieldFinder, defects: DefectCollector) -> None:
        self.finder, self.defects = finder, defects
        self.unlisted_label_key: str | None = None
        self.stated_offsets: tuple[str, ...] = ()

    def parse_record(self, record: Any, line: int) -> SpanRecord | TaggedSentence:
        record = label_studio.restore_fields(record)
        tokens, record_id = _get_text(record, line, self.finder), _get_id(record, line, self.finder)
        if not self.stated_offsets and isinstance(record.get(OFFSETS_KEY), str):
            self.stated_offsets = tuple(record[OFFSETS_KEY].split(","))
            check_parse_options(self.stated_offsets, {})
        keys = self.finder.find_keys(record)
        annotations = None if "label" in self.finder.columns else label_studio.get_annotations(record, line)
        is_partial = False
        if annotations is None:
            labels, is_partial = self._find_labels(record, keys, line)
            if tags := _get_tags(labels, record, line):
                tokens = _get_tokens(record, keys, tokens, tags, line)
                return build_tagged_sentence(tokens, tags, line, self.defects, record_id)
            if (
                tokens
                and labels == []
                and isinstance(tokens, list)
                and [] in (record.get("ner_tags"), record.get("tags"))
            ):
                raise LineError(line, f"there are {len(tokens)} tokens, but 0 tags")
            if labels is None and record.get("annotation_id") not in (None, ""):
                labels = []  # Label Studio's JSON-MIN export omits an empty list.
            annotations = [] if labels is None else [labels or []]
        is_mrc = "span_position" in record or isinstance(record.get("start_position"), list)
        if is_mrc and isinstance(tokens, str):
            tokens = _split_mrc_context(tokens)
        text = tokens if isinstance(tokens, str) else "".join(tokens)
        parser = EntityParser(text, line, self.finder, get_first_value(record, keys["record_type"], str))
        entity_lists = [parser.parse_entities(labels) for labels in annotations]
        check_agreement(entity_lists, line)
        entities = entity_lists[0] if entity_lists else []
        has_words = isinstance(tokens, list) and any(len(token) != 1 for token in tokens)
        if has_words and entities and "" in tokens:
            raise LineError(line, f"token {tokens.index('') + 1} is empty")
        return SpanRecord(
            line=line,
            text=text,
            words=tokens if has_words else (),
            entities=[entity._replace(conventions=WORD_INDICES) for entity in entities] if is_mrc else entities,
            id=record_id,
            document=str(record.get("document") or ""),
            is_labelled=bool(annotations),
            is_partial=is_partial or parser.has_untyped_entity,
            is_annotation="annotation_id" in record,
            empty_keys=() if annotations else [key for key, value in record.items() if value in ([], {})],
        )

    def _find_labels(self, record: _Record, keys: Mapping[str, list[str]], line: int) -> tuple[Any, bool]:
        """Return the tags or entities of `record`, or None, and whether other records may hold more of its text's."""
        # Prefer collections: a record may also have a sentence class, such as `"label": 1`.
        if label_keys := [key for key in keys["label"] if isinstance(record[key], list | dict)]:
            label_key = next((key for key in label_keys if record[key]), label_keys[0])
            return record[label_key], label_key in _PER_TYPE_KEYS
        if self._has_labels(labels := get_first_value(record, keys["label"])):
            return labels, False
        if keys["start"] and keys["end"] and (keys["type"] or keys["record_type"]):
            # The record is itself one entity, or has parallel lists of offsets.
            fields = {key: value for key, value in record.items() if key not in keys["text"][:1]}
            is_empty = all(record[key] is None for role in ("start", "end", "type") for key in keys[role])
            return [] if is_empty else fields, True
        if "label" in self.finder.columns:
            return labels, False
        for key, value in record.items():
            if key not in keys["text"] and key not in keys["tokens"] and self._has_labels(value):
                if self.unlisted_label_key not in (None, key):
                    raise LineError(
                        line,
                        f"both {self.unlisted_label_key!r} and {key!r} could hold the labels. "
                        f"Pass --columns label={self.unlisted_label_key} or --columns label={key}.",
                    )
                self.unlisted_label_key, labels = key, value
        return labels, False

    def _has_labels(self, value: Any) -> bool:
        """Return whether `value` is a sequence of tags, or a list of entities that have types."""
        if isinstance(value, str):
            return len(tags := value.split()) > 1 and all(map(is_tag, tags))
        if not (isinstance(value, list) and value):
            return False
        if isinstance(value[0], dict):
            keys = self.finder.find_keys(value[0])
            return bool(keys["type"] and (keys["start"] or keys["offsets"]))
        if isinstance(value[0], list):
            return sorted(type(field).__name__ for field in value[0])[:3] == ["int", "int", "str"]
        return 2 * sum(isinstance(tag, str) and is_tag(tag) for tag in value) > len(value)


def _get_tags(labels: Any, record: _Record, line: int) -> list[str]:
    """Return `labels` as a list of tags, which is empty if they are entities."""
    if isinstance(labels, str):
        labels = labels.split()
    if not (isinstance(labels, list) and labels) or isinstance(labels[0], dict | list | tuple):
        return []
    if labels is record.get("span_position"):
        return []
    if not _is_string_list(labels):
        raise LineError(line, "the tags are not names such as B-PER. Tag IDs need a dataset with ClassLabel names.")
    for tag in dict.fromkeys(labels):
        check_visible(tag.strip(), line)
    return labels


def _is_string_list(value: Any) -> bool:
    return isinstance(value, list) and set(map(type, value)) <= {str}


def _get_id(record: _Record, line: int, finder: FieldFinder) -> str:
    record_id = finder.get_value(record, "id")
    record_id = "" if record_id is None else str(record_id)
    _check_no_surrogates(record_id, line)
    return record_id


def _check_no_surrogates(text: str, line: int) -> None:
    if _SURROGATE.search(text):
        raise LineError(line, f"{text[:40]!a} contains an unpaired surrogate, such as a truncated emoji")


def _get_text(record: Any, line: int, finder: FieldFinder) -> str | list[str]:
    if not isinstance(record, dict):
        raise LineError(line, f"expected an object with a text and its labels, got {str(record)[:40]!r}")
    if (text := find_text(record, finder)) is None:
        if finder.gold_texts is not None and (record_id := _get_id(record, line, finder)):
            raise build_unknown_id_error(record_id, line)
        id_advice = "" if finder.gold_texts is None else ", or the key of its gold ID with --columns id=KEY"
        raise LineError(
            line,
            f"the record has no text. Expected a string under `{finder.columns.get('text', 'text')}`, "
            f"got keys {list(record)[:8]}. Name its key with --columns text=KEY{id_advice}.",
        )
    _check_no_surrogates(text if isinstance(text, str) else "".join(text), line)
    if isinstance(text, str) and label_studio.is_record(record) and OFFSETS_KEY not in record:
        label_studio.check_text(text, line)
    return text


def _get_tokens(
    record: _Record, keys: Mapping[str, list[str]], text: str | list[str], tags: Sequence[str], line: int
) -> Sequence[str]:
    """Return the record's token list, or else `text` split into words or characters, whichever has a token per tag."""
    if isinstance(text, list) and len(text) == len(tags):
        return text
    if token_lists := [record[key] for key in keys["tokens"] if _is_string_list(record[key])]:
        tokens = next((tokens for tokens in token_lists if len(tokens) == len(tags)), token_lists[0])
        _check_no_surrogates("".join(tokens), line)
        return tokens
    if isinstance(text, str) and len(text) != len(tags) and len(text.split()) == len(tags):
        return text.split()
    return list(text)


def _split_mrc_context(context: str) -> str | list[str]:
    """Return the tokens of `context` if spaces separate them, as they do when most are single characters."""
    tokens = context.split()
    return tokens if 2 * sum(len(token) == 1 for token in tokens) > len(tokens) else context
