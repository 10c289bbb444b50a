"""Filter and rename entity types, and detect records that were never labelled."""

import logging
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby
from typing import Literal

from pydantic import Field

from .errors import InputError, build_unknown_name_error
from .formats.parse_options import ParseOptions
from .formats.raw_sentence import RawSentence
from .limits import MAX_TYPES
from .spans import Span

log = logging.getLogger(__name__)

# A trailing run of sentences without entities counts as unlabelled if it has at least this many sentences, and is
# more than twice as long as every earlier run.
MIN_UNLABELLED_RUN_LENGTH = 10


class LabelFilter(ParseOptions, frozen=True, extra="forbid"):
    """The options that a corpus is read with: `--types`, `--rename`, `--unlabelled` and the `ParseOptions`.

    `types` may use names from before or after `rename`.
    """

    types: tuple[str, ...] | None = None
    rename: dict[str, str] = Field(default={})
    unlabelled: Literal["keep", "drop"] | None = None

    def map_type(self, entity_type: str) -> str | None:
        """Return the name of `entity_type` after `rename`, or None if `types` excludes it."""
        new_type = self.rename.get(entity_type, entity_type)
        return new_type if self.types is None or entity_type in self.types or new_type in self.types else None

    def filter_spans(self, spans: tuple[Span, ...]) -> tuple[Span, ...]:
        """Return `spans` with `map_type` applied. Spans that become equal are merged."""
        if self.types is None and not self.rename:
            return spans
        mapped_spans = {
            Span(span.start, span.end, new_type) for span in spans if (new_type := self.map_type(span.type))
        }
        return tuple(sorted(mapped_spans))

    def check_type_names(self, corpus_types: Collection[str]) -> None:
        """Raise `InputError` if a name matches none of `corpus_types`, or if more than `MAX_TYPES` types remain."""
        for entity_type in self.rename:
            if entity_type not in corpus_types:
                raise build_unknown_name_error("entity type", entity_type, sorted(corpus_types))
        for entity_type in self.types or ():
            if entity_type not in corpus_types and entity_type not in self.rename.values():
                raise build_unknown_name_error("entity type", entity_type, sorted(corpus_types))
        type_count = len(set(map(self.map_type, corpus_types)) - {None})
        if type_count > MAX_TYPES:
            raise InputError(f"{type_count:,} entity types exceed the limit of {MAX_TYPES}. Select some with --types.")

    def filter_sentences(self, sentences: Sequence[RawSentence]) -> list[RawSentence]:
        """Return the `sentences` to use as gold data.

        Raise `InputError` if an entity has no offsets, or if some sentences appear unlabelled and `unlabelled` is
        None: they are never treated as all O by default.
        """
        for sentence in sentences:
            if sentence.mentions:
                raise InputError(f"{sentence.location}: the entity {sentence.mentions[0][0]!r} has no offsets")
        if not any(sentence.is_labelled for sentence in sentences):
            raise InputError(f"{sentences[0].location}: no record has labels under a key such as `entities` or `label`")
        tail_length = _measure_unlabelled_tail(sentences)
        tail_start = len(sentences) - tail_length
        unlabelled_sentences = [sentence for sentence in sentences[:tail_start] if not sentence.is_labelled]
        unlabelled_sentences += sentences[tail_start:]
        if not unlabelled_sentences or self.unlabelled == "keep":
            return list(sentences)
        if tail_start == 0:
            raise InputError(
                f"{sentences[0].source} has no entity in {tail_length:,} sentences, so it appears to be unlabelled. "
                "If they contain no entities, pass --unlabelled keep."
            )
        location, unlabelled_count = unlabelled_sentences[0].location, len(unlabelled_sentences)
        if self.unlabelled is None:
            if unlabelled_count > tail_length:
                cause = f"this is the first of {unlabelled_count:,} records that have no labels"
            else:
                cause = f"the last {tail_length:,} sentences have no entity, so the labelling may be incomplete"
            raise InputError(
                f"{location}: {cause}. "
                "Pass --unlabelled drop to exclude them, or --unlabelled keep if they contain no entities."
            )
        log.warning("%s: dropped %d unlabelled sentences, starting at this line", location, unlabelled_count)
        return [sentence for sentence in sentences[:tail_start] if sentence.is_labelled]


def collect_types(sentences: Iterable[RawSentence]) -> set[str]:
    """Return the entity types of the spans, the offsetless mentions and the invalid entities in `sentences`."""
    types = set()
    for sentence in sentences:
        types.update([span.type for span in sentence.entities], [entity_type for _, entity_type in sentence.mentions])
        if sentence.invalid_entities:
            types.update(entity.type for entity in sentence.invalid_entities)
    return types


def _measure_unlabelled_tail(sentences: Sequence[RawSentence]) -> int:
    """Return the number of trailing `sentences` that appear unlabelled."""
    if sentences[-1].entities:
        return 0
    runs = groupby(not sentence.entities for sentence in sentences)
    *earlier_lengths, last_length = (len(list(run)) for is_empty, run in runs if is_empty)
    is_unlabelled = last_length >= MIN_UNLABELLED_RUN_LENGTH and last_length > 2 * max(earlier_lengths, default=0)
    return last_length if is_unlabelled else 0
