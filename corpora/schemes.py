"""Tag schemes: conversion between spans and tag IDs, and the allowed tag transitions."""

from collections.abc import Iterable, Sequence
from itertools import compress, count
from typing import Self

from .spans import Span

# Each scheme's prefix for a single-character entity, then for the first, middle and last character of a longer one.
SCHEMES = {"BIO": "BBII", "BIOES": "SBIE"}
OUTSIDE = "O"


class TagSet:
    """A model's tags, such as `["O", "B-PER", "I-PER"]`, in any order.

    A tag's ID is its index in `tags`. `index` maps each tag to its ID, and `outside` is the ID of O.
    """

    def __init__(self, tags: Sequence[str]) -> None:
        self.tags = tuple(tags)
        self.index = {tag: tag_id for tag_id, tag in enumerate(self.tags)}
        self.types = tuple(dict.fromkeys(tag[2:] for tag in self.tags if tag != OUTSIDE))
        self.scheme = "BIOES" if any(tag.startswith(("E-", "S-")) for tag in self.tags) else "BIO"
        if "" in self.types or sorted(self.tags) != sorted(_build_tag_names(self.types, self.scheme)):
            raise ValueError(
                "tags must be O and, for each type X, either B-X and I-X or B-X, I-X, E-X and S-X, "
                f"once each; got {list(self.tags)}"
            )
        self.outside = self.index[OUTSIDE]
        self._starts_entity = [tag[0] in "BS" for tag in self.tags]
        self._tag_ids_by_type = {
            entity_type: tuple(self.index[f"{prefix}-{entity_type}"] for prefix in SCHEMES[self.scheme])
            for entity_type in self.types
        }

    @classmethod
    def from_types(cls, types: Iterable[str], scheme: str) -> Self:
        """Return O followed by the tags of the sorted `types` in `scheme`, a key of `SCHEMES`."""
        return cls(_build_tag_names(sorted(types), scheme))

    def __len__(self) -> int:
        return len(self.tags)

    def allows_transition(self, previous_tag: str, next_tag: str) -> bool:
        """Return whether `next_tag` may follow `previous_tag`. Pass O for a sentence boundary."""
        is_entity_open = previous_tag[0] in "BI"
        if next_tag[0] in "IE":
            return is_entity_open and previous_tag[2:] == next_tag[2:]
        return self.scheme == "BIO" or not is_entity_open

    def get_span_tags(self, span: Span) -> tuple[int, int, int, int]:
        """Return the IDs of the first, middle and last tag of `span`, and of the tag that would extend it.

        The fourth ID is -1 in BIOES, where the last tag closes the span.
        """
        single_id, first_id, middle_id, last_id = self._tag_ids_by_type[span.type]
        extension_id = middle_id if self.scheme == "BIO" else -1
        if span.end - span.start == 1:
            return single_id, middle_id, single_id, extension_id
        return first_id, middle_id, last_id, extension_id

    def encode_span(self, span: Span) -> list[int]:
        """Return one tag ID for each character of `span`."""
        first_id, middle_id, last_id, _ = self.get_span_tags(span)
        length = span.end - span.start
        return [first_id] if length == 1 else [first_id, *[middle_id] * (length - 2), last_id]

    def encode(self, spans: Iterable[Span], length: int) -> list[int]:
        """Return the tag IDs of a sentence of `length` characters. `spans` must not overlap."""
        tag_ids = [self.outside] * length
        for span in spans:
            tag_ids[span.start : span.end] = self.encode_span(span)
        return tag_ids

    def decode(self, tag_ids: Sequence[int]) -> list[Span]:
        """Return the well-formed entities in `tag_ids`. Ill-formed tag sequences are ignored."""
        spans = []
        # This is a hot path: `compress` skips the tags that start no entity without a Python-level loop.
        for start in compress(count(), map(self._starts_entity.__getitem__, tag_ids)):
            tag_id = tag_ids[start]
            entity_type = self.tags[tag_id][2:]
            _, first_id, middle_id, last_id = self._tag_ids_by_type[entity_type]
            end = start + 1
            if tag_id == first_id:
                while end < len(tag_ids) and tag_ids[end] == middle_id:
                    end += 1
                if last_id != middle_id:
                    if end == len(tag_ids) or tag_ids[end] != last_id:
                        continue
                    end += 1
            spans.append(Span(start, end, entity_type))
        return spans


def _build_tag_names(types: Iterable[str], scheme: str) -> list[str]:
    prefixes = scheme.replace(OUTSIDE, "")
    return [OUTSIDE, *(f"{prefix}-{entity_type}" for entity_type in types for prefix in prefixes)]
