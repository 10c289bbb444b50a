"""Decode a token classifier's labels to entities, under the scheme that the labels use."""

import re
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from ..corpora.errors import InputError
from ..corpora.formats.special_tokens import WORD_PIECE_TAG, is_special_tag
from ..corpora.formats.tagging import OUTSIDE_TAGS, Tag, iterate_chunks, match_entity_tag
from ..corpora.spans import Entity

# What transformers calls a label that the model's author did not name.
_UNNAMED_LABEL = re.compile(r"LABEL_\d+")
# Scripts without spaces are labelled by character, even if a tokenizer takes a whole clause for one word.
_FIRST_CJK_CHARACTER = "\u2e80"


class LabelledToken(NamedTuple):
    """A token at `text[start:end]`, with its most probable label. `word_index` is the tokenizer's."""

    start: int
    end: int
    word_index: int | None
    label_id: int
    probability: float


class LabelDecoder:
    """Reads BIO, BIOES, BMES, BILOU or bare types as conlleval does: an I tag after O starts an entity.

    `aggregation` is as in transformers' pipeline. With "simple", every token has its own label. With "first", a word
    has the label of its first token.
    """

    def __init__(self, labels: Sequence[str], aggregation: str) -> None:
        if any(map(_UNNAMED_LABEL.fullmatch, labels)):
            raise InputError("its labels have no names. Set id2label in its config.json to tags such as B-PER.")
        self._tags = [_parse_label(label) for label in labels]
        self._is_word_piece = [label == WORD_PIECE_TAG for label in labels]
        self._joins_words = aggregation == "first"
        self.types = tuple(dict.fromkeys(tag.type for tag in self._tags if tag))

    def decode(self, text: str, tokens: Sequence[LabelledToken]) -> tuple[Entity, ...]:
        """Return the entities of `text`. A confidence is the mean probability of the entity's labels."""
        units: list[LabelledToken] = []
        for token in tokens:
            # A token may include the space before it, or be only a space.
            if not (content := text[token.start : token.end].lstrip()):
                continue
            if units and self._continues_unit(text, units[-1], token):
                units[-1] = units[-1]._replace(end=max(units[-1].end, token.end))
            else:
                units.append(token._replace(start=token.end - len(content)))
        entities = []
        for chunk in iterate_chunks([self._tags[unit.label_id] for unit in units]):
            entity_units = units[chunk.first_index : chunk.last_index + 1]
            start, end = entity_units[0].start, entity_units[-1].end
            confidence = fmean(unit.probability for unit in entity_units)
            entities.append(Entity(start, end, chunk.first_tag.type, text[start:end], confidence))
        return tuple(entities)

    def _continues_unit(self, text: str, unit: LabelledToken, token: LabelledToken) -> bool:
        if token.start < unit.end:  # One character became several tokens.
            return True
        is_same_word = token.word_index == unit.word_index
        if self._is_word_piece[token.label_id]:
            return is_same_word
        return self._joins_words and is_same_word and max(text[unit.end - 1], text[token.start]) < _FIRST_CJK_CHARACTER


def _parse_label(label: str) -> Tag | None:
    if label in OUTSIDE_TAGS or is_special_tag(label):
        return None
    return match_entity_tag(label) or Tag("I", label)
