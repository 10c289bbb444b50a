"""Select the transfer text, which a teacher labels for a student, up to a budget in characters.

The sentences have one order, which depends on neither the seed nor the budget, and the chunks have fixed boundaries in
it. A larger budget therefore only appends chunks, and the labels of the earlier ones are reused.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import blake2b
from itertools import accumulate, chain
from typing import Literal, NamedTuple

from .corpus import Corpus
from .generation import generate_variants
from .held_out_text import HeldOutText

# The unit of labelling and of caching: about 20 seconds of BERT on a CPU.
CHUNK_CHARACTERS = 2**14

type TransferSource = Literal["train", "raw", "generated"]


class TransferText(NamedTuple):
    text: str
    source: TransferSource


@dataclass(frozen=True, slots=True)
class TransferSelection:
    """`sentences` fit the budget, and are a prefix of the concatenated `chunks`, whose last may extend beyond it.

    `removed_counts` has the number of sentences of each source that overlapped dev or test.
    """

    sentences: list[TransferText]
    chunks: list[list[str]]
    removed_counts: Counter[TransferSource]


def select_transfer_text(
    corpus: Corpus, raw_sentences: Iterable[str], max_characters: int, generated_share: float
) -> TransferSelection:
    """Return distinct sentences from the training split of `corpus`, `raw_sentences` and generated variants.

    The variants make up `generated_share` of the characters and, unless that is 0, the rest once the other text is
    exhausted. Memory grows with `max_characters`, not with `raw_sentences`.
    """
    held_out_text = HeldOutText(sentence.text for sentence in chain(corpus.dev, corpus.test))
    removed_counts: Counter[TransferSource] = Counter()

    def remove_overlap(texts: Iterable[str], source: TransferSource) -> Iterator[TransferText]:
        for text in filter(None, texts):
            if held_out_text.overlaps(text):
                removed_counts[source] += 1
            else:
                yield TransferText(text, source)

    train_texts = {sentence.text: None for sentence in corpus.train}
    raw_texts = (text for text in raw_sentences if text not in train_texts)
    natural = chain(remove_overlap(train_texts, "train"), remove_overlap(raw_texts, "raw"))
    variants = (text for text in generate_variants(corpus.train if generated_share else ()) if text not in train_texts)
    ordered = _interleave(
        _sample_by_hash(natural, max_characters + CHUNK_CHARACTERS),
        remove_overlap(variants, "generated"),
        generated_share,
    )
    chunks = _take_chunks(ordered, max_characters)
    sentences = list(chain.from_iterable(chunks))
    sentence_count = sum(end <= max_characters for end in accumulate(len(item.text) for item in sentences))
    chunk_texts = [[item.text for item in chunk] for chunk in chunks]
    return TransferSelection(sentences[:sentence_count], chunk_texts, removed_counts)


def _sample_by_hash(items: Iterable[TransferText], min_characters: int) -> Iterator[TransferText]:
    """Return the distinct `items` in the order of their hashes, as far as needed to reach `min_characters`."""
    pool: dict[bytes, TransferText] = {}
    added_characters = 0

    def truncate_pool() -> dict[bytes, TransferText]:
        keys = sorted(pool)
        starts = accumulate((len(pool[key].text) for key in keys), initial=0)
        return {key: pool[key] for key, start in zip(keys, starts, strict=False) if start < min_characters}

    for item in items:
        pool[blake2b(item.text.encode(errors="surrogatepass"), digest_size=16).digest()] = item
        added_characters += len(item.text)
        if added_characters > 2 * min_characters:
            pool, added_characters = truncate_pool(), 0
    return iter(truncate_pool().values())


def _interleave(
    natural: Iterator[TransferText], generated: Iterator[TransferText], generated_share: float
) -> Iterator[TransferText]:
    """Yield distinct texts from whichever iterator is behind its share of the characters, until both are exhausted."""
    seen_texts = set()
    total_characters = generated_characters = 0
    while True:
        is_behind = generated_characters < generated_share * total_characters
        item = next(chain(generated, natural) if is_behind else chain(natural, generated), None)
        if item is None:
            return
        if item.text not in seen_texts:
            seen_texts.add(item.text)
            total_characters += len(item.text)
            generated_characters += len(item.text) if item.source == "generated" else 0
            yield item


def _take_chunks(items: Iterator[TransferText], min_characters: int) -> list[list[TransferText]]:
    """Return whole chunks of `items`, until they have `min_characters` in total or `items` is exhausted."""
    chunks, total_characters = [], 0
    while total_characters < min_characters:
        chunk, chunk_characters = [], 0
        while chunk_characters < CHUNK_CHARACTERS and (item := next(items, None)):
            chunk.append(item)
            chunk_characters += len(item.text)
        if not chunk:
            break
        chunks.append(chunk)
        total_characters += chunk_characters
    return chunks
