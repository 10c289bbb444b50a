"""Generate unlabelled sentences by replacing the entities of labelled ones."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from random import Random

from .spans import Sentence, flatten_spans

_REPLACEMENT_RATE = 0.7
# The fraction of the replacements that join the halves of two mentions, and so are mostly new names.
_SPLICE_RATE = 0.4
# The number of variants of each sentence. It keeps a small corpus from filling a large budget with near copies.
MAX_VARIANTS = 20


def generate_variants(sentences: Sequence[Sentence]) -> Iterator[str]:
    """Yield copies of `sentences` in which most entities are replaced by others of their type, in a fixed order.

    Each of `MAX_VARIANTS` passes visits every sentence that has an entity. A variant may equal an earlier one.
    """
    templates = [(sentence.text, flatten_spans(sentence.entities, {})) for sentence in sentences if sentence.entities]
    mentions_by_type = defaultdict(list)
    for text, spans in templates:
        for span in spans:
            mentions_by_type[span.type].append(text[span.start : span.end])
    # Drawing from the distinct mentions favours the rare ones, which a student has seen least.
    mentions_by_type = {entity_type: sorted(set(mentions)) for entity_type, mentions in mentions_by_type.items()}
    generator = Random(0)
    for _ in range(MAX_VARIANTS):
        generator.shuffle(templates)
        for text, spans in templates:
            parts, offset = [], 0
            for span in spans:
                if generator.random() < _REPLACEMENT_RATE:
                    parts += [text[offset : span.start], _draw_mention(mentions_by_type[span.type], generator)]
                    offset = span.end
            yield "".join(parts) + text[offset:]


def _draw_mention(mentions: Sequence[str], generator: Random) -> str:
    first, second = generator.choices(mentions, k=2)
    if generator.random() < _SPLICE_RATE:
        return first[: len(first) // 2] + second[len(second) // 2 :]
    return first
