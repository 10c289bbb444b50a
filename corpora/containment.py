"""Measure how much of one corpus's text occurs in another corpus."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from pydantic import BaseModel

from .characters import fold_text
from .spans import Sentence
from .string_search import StringMatcher

_SpanKey = tuple[int, int, str]


class Containment(BaseModel):
    """How many of one split's `sentences` occur in the reference corpus, ignoring character width and case.

    `found` counts those in any reference split, and `found_in` those in each. `with_same_entities` counts those with
    an occurrence that has identical entities.
    """

    sentences: int
    found: int
    found_in: dict[str, int]
    with_same_entities: int


def compute_containment(
    query_splits: Mapping[str, Sequence[Sentence]], reference_splits: Mapping[str, Sequence[Sentence]]
) -> dict[str, Containment]:
    """Return, for each of `query_splits`, how many of its sentences occur in the text of `reference_splits`."""
    query_texts = {
        split: [fold_text(sentence.text) for sentence in sentences] for split, sentences in query_splits.items()
    }
    matcher = StringMatcher(text for texts in query_texts.values() for text in texts)
    splits_by_text, labellings_by_text = defaultdict(set), defaultdict(set)
    for split, sentences in reference_splits.items():
        for text, labelling in _find_occurrences(matcher, sentences):
            splits_by_text[text].add(split)
            labellings_by_text[text].add(labelling)
    return {
        split: Containment(
            sentences=len(texts),
            found=sum(text in splits_by_text for text in texts),
            found_in={name: sum(name in splits_by_text.get(text, ()) for text in texts) for name in reference_splits},
            with_same_entities=sum(
                frozenset(span.key for span in sentence.entities) in labellings_by_text.get(text, ())
                for sentence, text in zip(query_splits[split], texts, strict=True)
            ),
        )
        for split, texts in query_texts.items()
    }


def _find_occurrences(
    matcher: StringMatcher, sentences: Sequence[Sentence]
) -> Iterator[tuple[str, frozenset[_SpanKey]]]:
    """Yield each matched text with the spans that start inside it, as offsets from the start of the match.

    `sentences` are concatenated first, because two corpora may segment the same text differently.
    """
    span_keys, offset = [], 0
    for sentence in sentences:
        span_keys += [(offset + span.start, offset + span.end, span.type) for span in sentence.entities]
        offset += len(sentence.text)
    span_keys.sort()
    full_text = fold_text("".join(sentence.text for sentence in sentences))
    for offset, text in matcher.find_matches(full_text):
        inner_keys = span_keys[bisect_left(span_keys, (offset,)) : bisect_left(span_keys, (offset + len(text),))]
        yield text, frozenset((start - offset, end - offset, entity_type) for start, end, entity_type in inner_keys)
