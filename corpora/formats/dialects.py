"""The keys under which annotation tools and public corpora store each field of a record or an entity."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

# The keys of each role, in order of preference. Letter case, spaces, `_` and `-` are ignored.
ROLE_KEYS = {
    # A record's fields.
    "text": "text originalText sentence content data context raw_text 文本 内容 句子 正文 "
    "tokens words chars characters",
    "tokens": "tokens words chars characters token word char character",
    "id": "id",
    "label": "entities ner_tags label labels tags ner spans entity_list annotations result_list span_position",
    # The type of all entities in a record that holds one type, as in UIE and MRC.
    "record_type": "entity_label entity_type prompt type query",
    # An entity's fields.
    "start": "start start_pos start_offset start_idx start_index start_position start_char char_start "
    "begin begin_offset 开始 开始位置 起始 起始位置",
    "end": "end end_pos end_offset end_idx end_index end_position end_char char_end 结束 结束位置",
    "offsets": "index indices offset offsets char_span span position pos entity_index",
    "type": "type label label_type labels entity_type entity_label entity_group category tag "
    "hypertextlabels taxonomy 类型 类别 标签 实体类型",
    "mention": "text mention entity word name entity_text entity_name span 实体 实体名 实体名称",
}
# CMeEE's `end_idx` is inclusive, and CMeEE-V2's is half-open.
AMBIGUOUS_END_KEYS = frozenset({"endidx", "endindex"})
# In a file for an annotation tool, each record states its `--offsets` under this key.
OFFSETS_KEY = "zhner_offsets"
_KEY_SEPARATOR = re.compile(r"[\s_-]")
_MAX_CACHED_KEY_SETS = 1024


def normalize_key(key: Any) -> str:
    return _KEY_SEPARATOR.sub("", str(key)).lower()


_RANKS = {role: {normalize_key(key): rank for rank, key in enumerate(keys.split())} for role, keys in ROLE_KEYS.items()}


def has_role(key: str, role: str) -> bool:
    """Return whether `key` is one of the `ROLE_KEYS` of `role`."""
    return normalize_key(key) in _RANKS[role]


class FieldFinder:
    """Finds fields by role. `columns`, the `--columns` option, replaces the `ROLE_KEYS` of the roles that it names.

    In a prediction file, `gold_texts` supplies the text of a record that has only an ID.
    """

    def __init__(self, columns: Mapping[str, str], gold_texts: Mapping[str, str] | None = None) -> None:
        self.columns, self.gold_texts = columns, gold_texts
        self._cache: dict[tuple[str, ...], dict[str, list[str]]] = {}

    def find_keys(self, fields: Iterable[str]) -> dict[str, list[str]]:
        """Return the keys of `fields` that have each role, in order of preference."""
        keys = tuple(fields)
        if (keys_by_role := self._cache.get(keys)) is None:
            if len(self._cache) >= _MAX_CACHED_KEY_SETS:
                self._cache.clear()
            names = [(normalize_key(key), key) for key in keys]
            keys_by_role = self._cache[keys] = {
                role: [key for _, key in sorted((ranks[name], key) for name, key in names if name in ranks)]
                for role, ranks in _RANKS.items()
            }
            for role, key in self.columns.items():
                # The option may name the ID of the gold only, and predictions have the key that `convert` writes.
                default_keys = keys_by_role[role] if role == "id" and self.gold_texts else []
                keys_by_role[role] = [key] if key in keys else default_keys
        return keys_by_role

    def get_value(self, fields: Mapping[str, Any], role: str) -> Any:
        """Return the first value of `fields` that has `role` and is not None, or else None."""
        return get_first_value(fields, self.find_keys(fields)[role])


def get_first_value(fields: Mapping[str, Any], keys: Iterable[str], value_type: Any = object) -> Any:
    """Return the first value of `keys` in `fields` that is a `value_type` and is not None, or else None."""
    for key in keys:
        if (value := fields[key]) is not None and isinstance(value, value_type):
            return value
    return None


DEFAULT_FINDER = FieldFinder({})
