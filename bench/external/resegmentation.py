"""Move predicted entities to the gold's sentence boundaries, which may differ if a file does not mark them."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from ...corpora.formats.raw_sentence import RawSentence
from ...corpora.spans import Span


def resegment_sentences(sentences: Sequence[RawSentence], texts: Sequence[str]) -> Sequence[RawSentence]:
    """Return `sentences` split as `texts`, if only the boundaries differ, and otherwise unchanged.

    An entity that crosses a boundary of `texts` can match no gold entity, so it is truncated and marked ill-formed.
    """
    predicted_texts = [sentence.text for sentence in sentences]
    has_offsets = all(item.is_labelled and not (item.mentions or item.invalid_entities) for item in sentences)
    if predicted_texts == list(texts) or "".join(predicted_texts) != "".join(texts) or not (sentences and has_offsets):
        return sentences
    starts = [0, *accumulate(map(len, texts))]
    entities: list[list[Span]] = [[] for _ in texts]
    ill_formed: list[list[Span]] = [[] for _ in texts]
    for sentence, offset in zip(sentences, accumulate(map(len, predicted_texts), initial=0), strict=False):
        ill_formed_spans = set(sentence.ill_formed)
        for span in sentence.entities:
            index = bisect_right(starts, offset + span.start) - 1
            start, end = offset + span.start - starts[index], offset + span.end - starts[index]
            moved = Span(start, min(end, len(texts[index])), span.type)
            entities[index].append(moved)
            if moved.end < end or span in ill_formed_spans:
                ill_formed[index].append(moved)
    return [
        replace(sentences[0], text=text, id="", entities=tuple(spans), ill_formed=tuple(ill_formed_spans))
        for text, spans, ill_formed_spans in zip(texts, entities, ill_formed, strict=True)
    ]
