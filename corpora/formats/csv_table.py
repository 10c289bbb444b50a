"""CSV and TSV files, as spreadsheets save them. A row is a token, a sentence or an entity."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..decoding import normalize_newlines
from ..errors import InputError, LineError
from . import json_stream
from .defects import EMPTY_TAG, DefectCollector
from .dialects import has_role
from .entities import check_visible
from .json_records import NumberedRecord, build_unknown_id_error, parse_records
from .parse_options import NO_OPTIONS, ParseOptions
from .raw_sentence import RawSentence
from .special_tokens import is_special_tag
from .table_layout import NumberedRow, TableLayout, detect_layout, iterate_rows, split_lines
from .tagging import OUTSIDE_TAGS, TaggedSentence, decode_sentences, is_tag, parse_tag

_SAMPLE_ROWS = 1000
# Some TSV corpora separate the tokens or the tags inside a cell with this control character.
_TOKEN_SEPARATOR = "\x02"
_FORMULA_ERRORS = {"#NAME?", "#VALUE!", "#ERROR!", "#REF!"}
_ENTITY_HEADING = re.compile(r"(?<![a-z])ner|entit|实体", re.IGNORECASE)
# NumPy writes no commas between strings, which Python would concatenate. Group 1 is the space before the next string.
_STRING_LITERAL = re.compile(r"""(?:'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?)(\s++(?=['"]))?""")


def matches_lines(lines: Sequence[str]) -> bool:
    return detect_layout(lines, {}) is not None


def parse_sentences(text: str, defects: DefectCollector, options: ParseOptions = NO_OPTIONS) -> Iterator[RawSentence]:
    lines = split_lines(text)
    layout = detect_layout(lines, options.columns)
    if layout is None and options.columns:
        raise InputError(f"no header has the headings that --columns names: {', '.join(options.columns.values())}")
    gold_texts = options.get_gold_texts()
    if layout and "text" in layout.columns:
        rows = list(iterate_rows(lines, layout))
    elif layout and gold_texts is not None and layout.columns.keys() & {"id", "sentence_id"}:
        rows, layout = _append_text_column(list(iterate_rows(lines, layout)), layout, gold_texts)
    else:
        raise InputError("no header names a text column, such as `text` or `char`. Pass --columns text=HEADING.")
    label_columns = _find_label_columns(rows, layout, is_named="label" in options.columns)
    if _has_entity_rows(rows, layout, label_columns):
        records = _parse_entity_rows(rows, layout)
    elif "annotation_id" in layout.headings and "label" not in options.columns:
        records = _parse_sentence_rows(rows, layout, label_columns)  # Label Studio has a column for each control.
    elif label_columns := label_columns or layout.columns.get("label"):
        label_column = _select_column("label", label_columns, rows, layout)
        if _has_token_rows(rows, layout, label_column):
            return decode_sentences(_parse_token_rows(rows, layout, label_column, defects), defects)
        records = _parse_sentence_rows(rows, layout, [label_column])
    elif _has_offsets(layout):
        raise InputError("no header names a column of entity types, such as `type`. Pass --columns type=HEADING.")
    else:
        records = _parse_sentence_rows(rows, layout, [])
    return parse_records(records, defects, options, is_table=True)


def _append_text_column(
    rows: list[NumberedRow], layout: TableLayout, gold_texts: Mapping[str, str]
) -> tuple[list[NumberedRow], TableLayout]:
    """Return `rows` and `layout` with a last column that has the gold text of each row's ID."""
    rows = _drop_blank_rows(rows)
    for line, row in rows:
        if (row_id := _get_id_field(row, layout)["id"]) not in gold_texts:
            raise build_unknown_id_error(row_id, line)
        row.append(gold_texts[row_id])
    columns = layout.columns | {"text": [len(layout.headings)]}
    return rows, replace(layout, headings=[*layout.headings, "text"], columns=columns)


def _is_label_list(cell: str) -> bool:
    """Return whether `cell` holds the labels of an entire sentence: a list, a dict or a sequence of tags."""
    if is_special_tag(cell.strip()):
        return False
    words = cell.replace(_TOKEN_SEPARATOR, " ").split(maxsplit=2)
    return cell.lstrip().startswith(("[", "{")) or (len(words) > 1 and is_tag(words[0]) and is_tag(words[1]))


def _find_label_columns(rows: list[NumberedRow], layout: TableLayout, is_named: bool) -> list[int]:
    """Return the columns that hold tags or entity lists. Those with a heading such as `label` take precedence."""

    def has_labels(column: int) -> bool:
        cells = [cell for _, row in rows[:_SAMPLE_ROWS] if (cell := row[column].strip())]
        return 2 * sum(is_tag(cell) or _is_label_list(cell) for cell in cells) > len(cells)

    columns = list(filter(has_labels, layout.columns.get("label", [])))
    if is_named or ("start" in layout.columns and "label" in layout.columns):
        return columns
    if columns and "annotation_id" not in layout.headings:
        return columns
    return [c for c in range(len(layout.headings)) if c not in layout.columns["text"] and has_labels(c)]


def _select_column(role: str, columns: list[int], rows: list[NumberedRow], layout: TableLayout) -> int:
    """Return the one of `columns` that has `role`. Raise `LineError` if several with different content could."""
    columns = [column for column in columns if any(row[column].strip() for _, row in rows)] or columns
    columns = [column for column in columns if _ENTITY_HEADING.search(layout.headings[column])] or columns
    if any(row[column] != row[columns[0]] for column in columns[1:] for _, row in rows):
        headings = [layout.headings[column] for column in columns]
        flags = " or ".join(f"--columns {role}={heading}" for heading in headings)
        cause = f"the columns {' and '.join(map(repr, headings))} could each be the {role}. Pass {flags}."
        raise LineError(layout.header_line, cause)
    return columns[0]


def _has_offsets(layout: TableLayout) -> bool:
    return "start" in layout.columns and "end" in layout.columns


def _has_entity_rows(rows: list[NumberedRow], layout: TableLayout, label_columns: list[int]) -> bool:
    if "label" not in layout.columns or not label_columns:
        return "label" in layout.columns and (_has_offsets(layout) or "mention" in layout.columns)
    # Rows of tokens or sentences may have offsets too, and a type such as `S_PER` looks like a tag.
    return _has_offsets(layout) and not any(
        row[label_columns[0]].strip() in OUTSIDE_TAGS or _is_label_list(row[label_columns[0]]) for _, row in rows
    )


def _has_token_rows(rows: list[NumberedRow], layout: TableLayout, label_column: int) -> bool:
    labels = {row[label_column].strip() for _, row in rows}
    if any(labels):
        return not any(map(_is_label_list, labels))
    return all(len(row[layout.columns["text"][-1]]) <= 1 for _, row in rows)


def _get_id_field(row: list[str], layout: TableLayout) -> dict[str, Any]:
    id_columns = layout.columns.get("sentence_id") or layout.columns.get("id")
    return {"id": row[id_columns[0]]} if id_columns else {}


def _find_grouping_column(rows: list[NumberedRow], layout: TableLayout) -> int | None:
    """Return the column that identifies each token's sentence, if there is one."""
    if candidates := layout.columns.get("sentence_id", []) + layout.columns["text"][:-1]:
        return candidates[0]
    # An `id` column identifies sentences, and not tokens, only if its values repeat.
    id_columns = layout.columns.get("id")
    if id_columns and 2 * len({row[id_columns[0]] for _, row in rows}) <= len(rows):
        return id_columns[0]
    return None


def _parse_token_rows(
    rows: list[NumberedRow], layout: TableLayout, label_column: int, defects: DefectCollector
) -> Iterator[TaggedSentence]:
    """Parse one token per row. A blank row, or a new value in the grouping column, ends a sentence."""
    token_column, grouping_column = layout.columns["text"][-1], _find_grouping_column(rows, layout)
    tokens, tags, first_line, current_group = [], [], 0, ""
    for line, row in rows:
        token, tag = row[token_column].strip() or normalize_newlines(row[token_column]), row[label_column].strip()
        group = "" if grouping_column is None else row[grouping_column]
        is_blank = not (token.strip() or tag)
        if tokens and (is_blank or group not in ("", current_group)):
            yield TaggedSentence(first_line, tokens, tags, lines_per_token=1)
            tokens, tags = [], []
        if is_blank:
            continue
        if token in _FORMULA_ERRORS or (len(token) > 1 and ("\n" in token or "\r" in token)):
            raise LineError(
                line, f"the token {token[:40]!r} is corrupt: it was evaluated as a formula, or has invalid quoting"
            )
        if not tag:
            defects.record_defect(EMPTY_TAG, line)
        check_visible(tag, line)
        if not tokens:
            first_line = line
        current_group = group or current_group
        tokens.append(token or " ")
        tags.append(parse_tag(tag, line))
    if tokens:
        yield TaggedSentence(first_line, tokens, tags, lines_per_token=1)


def _parse_sentence_rows(
    rows: list[NumberedRow], layout: TableLayout, label_columns: list[int]
) -> Iterator[NumberedRecord]:
    rows = _drop_blank_rows(rows)
    # A list of tokens takes precedence over the same text as a string, because tags refer to the tokens.
    text_columns = [c for c in layout.columns["text"] if rows and rows[0][1][c].startswith(("['", '["'))]
    text_column = _select_column("text", text_columns or layout.columns["text"], rows, layout)
    for line, row in rows:
        text = row[text_column]
        if _TOKEN_SEPARATOR in text:
            text = text.split(_TOKEN_SEPARATOR)
        elif text.startswith(("['", '["')):
            text = _parse_literal(text, line)
        record = _get_id_field(row, layout) | {"text": text}
        if "annotation_id" in layout.headings:
            record["annotation_id"] = row[layout.headings.index("annotation_id")] or None
        for column in label_columns:
            if labels := row[column].replace(_TOKEN_SEPARATOR, " ").strip():
                key = "label" if len(label_columns) == 1 else layout.headings[column]
                record[key] = _parse_literal(labels, line) if labels.startswith(("[", "{")) else labels
        yield line, record


def _parse_literal(cell: str, line: int) -> Any:
    """Parse `cell` as JSON, or as a Python literal, which pandas writes."""
    try:
        return json_stream.parse_value(cell, line)
    except LineError:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(_STRING_LITERAL.sub(lambda match: match[0] + "," * bool(match[1]), cell))
        raise


def _parse_entity_rows(rows: list[NumberedRow], layout: TableLayout) -> Iterator[NumberedRecord]:
    """Parse one entity per row. A row with no text, as under a merged cell, continues the previous row's."""
    rows = _drop_blank_rows(rows)
    columns_by_key, text_column = _find_entity_columns(rows, layout)
    record = {"text": ""}
    for line, row in rows:
        if row[text_column]:
            record = _get_id_field(row, layout) | {"text": row[text_column]}
        entity = {key: row[column].strip() or None for key, column in columns_by_key.items()}
        has_entity = any(value for key, value in entity.items() if not key.startswith("column"))
        # `result_list` marks a record that holds only some of its text's entities.
        yield line, record | {"result_list": [entity] if has_entity else []}


def _find_entity_columns(rows: list[NumberedRow], layout: TableLayout) -> tuple[dict[str, int], int]:
    """Return the column of each key of an entity, and the text column."""

    def is_inside(column: int, outer_column: int) -> bool:
        pairs = [(row[column].strip(), row[outer_column]) for _, row in rows[:_SAMPLE_ROWS] if row[outer_column]]
        return 2 * sum(cell in outer_cell and cell != outer_cell for cell, outer_cell in pairs) > len(pairs)

    # Of two headings such as `sentence` and `text`, one may be the mention.
    text_columns = layout.columns["text"]
    inner_columns = [column for column in text_columns if any(is_inside(column, other) for other in text_columns)]
    text_column = _select_column(
        "text", [c for c in text_columns if c not in inner_columns] or text_columns, rows, layout
    )
    type_columns = [column for column in layout.columns["label"] if has_role(layout.headings[column], "type")]
    columns = {"type": _select_column("type", type_columns or layout.columns["label"], rows, layout)}
    if mention_columns := layout.columns.get("mention") or inner_columns:
        columns["mention"] = mention_columns[0]
    if _has_offsets(layout):
        end_heading = layout.headings[layout.columns["end"][0]]  # It determines the possible conventions.
        columns["start"] = layout.columns["start"][0]
        columns[end_heading if has_role(end_heading, "end") else "end"] = layout.columns["end"][0]
    # A column with an unknown heading may hold the mention.
    known_columns = {column for role_columns in layout.columns.values() for column in role_columns}
    return columns | {f"column{c}": c for c in range(len(layout.headings)) if c not in known_columns}, text_column


def _drop_blank_rows(rows: list[NumberedRow]) -> list[NumberedRow]:
    return [(line, row) for line, row in rows if "".join(row).strip()]
