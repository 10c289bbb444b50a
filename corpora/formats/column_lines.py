"""Classify the lines of a column file that are not tokens, and find what its tokens hold besides text."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from .special_tokens import SPECIAL_TOKEN, is_special_tag
from .tagging import is_tag, match_entity_tag

# Each distinct token line's fields, by line ID.
Rows = Mapping[int, Sequence[str]]

# Blank lines, document markers, and the metadata comments of CoNLL-U and MultiCoNER.
_NON_TOKEN_LINE = re.compile(r"\s*$|-DOCSTART-|-docstart-|# ?[\w. ]+ = |# id\s")
_COMMENT = re.compile(r"(#|//|%)\s*\S")
_MISSPELT_TAG = re.compile(r"[A-Z][-_]\w+")
_DELIMITER = re.compile(r"end|start|[bes]os|[-=*#_~+|$]{2,}|</?[a-z]+( [^<>]*)?/?>", re.IGNORECASE)
_NUMBER_OR_PUNCTUATION = re.compile(r"[\d.,%]+|[^\x00-\x7f\w]+|[\w!?;:()'\"]")
_TOKEN_WITH_POSITION = re.compile(r"(?P<token>.|\D+)(?P<position>\d+)")
_LANGUAGE_PREFIX = re.compile(r"[a-z]{2,3}(-[a-z]+)*:")
_CHINESE_CHARACTER = re.compile(r"[\u3400-\u9fff]")
_CLAUSE_END = re.compile(r"[\u3400-\u9fff][，。！？；,]")
_TITLE = re.compile(r"[《“「].*[》”」]")
_LABEL_STUDIO_FIELDS = ["-X-", "_"]
_MAX_MEAN_WORD_LENGTH = 4


def is_token_line(line: str) -> bool:
    """Return whether `line` is neither blank nor a comment. A token `#` differs from a comment in having a tag."""
    if _NON_TOKEN_LINE.match(line):
        return False
    if not _COMMENT.match(line):
        return True
    return any(is_tag(field) or is_special_tag(field) or _MISSPELT_TAG.fullmatch(field) for field in line.split()[1:])


def find_delimiter_ids(rows: Rows, line_ids: Sequence[int]) -> set[int]:
    """Return the IDs of the `rows` that separate sentences, such as `end` or `[SEP]`. `line_ids` is the whole file.

    A delimiter is a special token; a marker or a title that cannot be a token of this file; or any untagged line that
    recurs in a file with no other separator.
    """
    special_ids = {line_id for line_id, row in rows.items() if SPECIAL_TOKEN.fullmatch(row[0])}
    marker_ids = {line_id for line_id, row in rows.items() if _DELIMITER.fullmatch(row[0])} - special_ids
    tagged_tokens = {
        row[0] for line_id, row in rows.items() if row[1:] and line_id not in marker_ids and line_id not in special_ids
    }
    if not tagged_tokens:
        return set()
    untagged_tokens = {
        line_id: token
        for line_id, (token, *fields) in rows.items()
        if not (fields or token in tagged_tokens or lacks_separator(token) or _NUMBER_OR_PUNCTUATION.fullmatch(token))
    }
    if any(len(token) > 1 for token in tagged_tokens):
        marker_ids = {line_id for line_id in marker_ids if len(rows[line_id]) == 1}
    else:
        title_id = next(iter(rows))
        marker_ids.update(
            line_id
            for line_id, token in untagged_tokens.items()
            if token[1:] and (token.isascii() or line_id == title_id)
        )
    delimiter_ids = {line_id for line_id in special_ids | marker_ids if not any(map(match_entity_tag, rows[line_id]))}
    if untagged_tokens.keys() - delimiter_ids:
        line_counts = Counter(line_ids)
        separator_count = len(line_ids) - sum(line_counts[line_id] for line_id in rows.keys() - delimiter_ids)
        # A final line break leaves one empty line.
        delimiter_ids.update(
            line_id for line_id in untagged_tokens if line_counts[line_id] > max(1, separator_count - 1)
        )
    return delimiter_ids


def lacks_separator(field: str) -> bool:
    """Return whether `field`, the only one on its line, is an entity tag or a character that runs into its tag."""
    return match_entity_tag(field) is not None or (not field[0].isascii() and is_tag(field[1:]))


def find_clause_id(rows: Rows) -> int | None:
    """Return the ID of the first entity token that is a whole clause, if the text of `rows` was never tokenized."""
    entity_tokens = {line_id: row[0] for line_id, row in rows.items() if any(map(match_entity_tag, row[1:]))}
    clause_ids = [line_id for line_id, token in entity_tokens.items() if _CLAUSE_END.search(_TITLE.sub("", token))]
    # Label Studio splits only at spaces, so there one clause, or long tokens throughout, are enough evidence.
    if all(row[1:3] == _LABEL_STUDIO_FIELDS for row in rows.values()):
        lengths = [length for row in rows.values() if (length := len(_CHINESE_CHARACTER.findall(row[0])))]
        has_long_tokens = sum(lengths) > _MAX_MEAN_WORD_LENGTH * len(lengths)
        return next(iter(clause_ids or (entity_tokens if has_long_tokens else ())), None)
    return clause_ids[0] if 4 * len(clause_ids) > len(entity_tokens) else None


def strip_token_affixes(tokens: list[str]) -> list[str]:
    """Remove an affix that all non-empty `tokens` have: WikiANN's language prefix, or Weibo's position in the word."""
    if all(_LANGUAGE_PREFIX.match(token) for token in tokens if token):
        return [token and (token.partition(":")[2] or " ") for token in tokens]
    matches = [_TOKEN_WITH_POSITION.fullmatch(token) for token in tokens if token]
    if not (all(matches) and matches[0] and matches[0]["position"] == "0"):
        return tokens
    return [_TOKEN_WITH_POSITION.sub(r"\g<token>", token, count=1) for token in tokens]
