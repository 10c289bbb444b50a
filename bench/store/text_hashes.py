"""`text_hashes.npz`: the hashes of the text that a checkpoint trained on, including through `init_from`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Self

import numpy as np

from ...corpora.corpus import Corpus
from ...corpora.segmentation import split_into_segments
from ...corpora.spans import Sentence
from .counts import read_arrays

TEXT_HASHES_FILE = "text_hashes.npz"


@dataclass(frozen=True, slots=True)
class TextHashes:
    """The 64-bit hashes of text segments. Unless `is_complete`, the model also trained on unknown text."""

    hashes: frozenset[int] = frozenset()
    is_complete: bool = True

    @classmethod
    def read(cls, checkpoint_directory: Path) -> Self:
        """Return a checkpoint's hashes, which are incomplete if it has no file. Raises `InputError` if damaged."""
        path = checkpoint_directory / TEXT_HASHES_FILE
        if not path.exists():
            return cls(is_complete=False)
        hashes, is_complete = read_arrays(path, "hashes", "is_complete")
        return cls(frozenset(hashes.tolist()), bool(is_complete))

    def write(self, checkpoint_directory: Path) -> None:
        hashes = np.array(sorted(self.hashes), np.uint64)
        np.savez(checkpoint_directory / TEXT_HASHES_FILE, hashes=hashes, is_complete=self.is_complete)

    def with_sentences(self, sentences: Iterable[Sentence]) -> "TextHashes":
        """Return a copy that also has the hashes of `sentences`."""
        new_hashes = (value for sentence in sentences for value in _hash_segments(sentence.text))
        return TextHashes(self.hashes.union(new_hashes), self.is_complete)

    def contains(self, sentence: Sentence) -> bool:
        """Return whether `sentence` has segments, and all of them are hashed here."""
        segment_hashes = _hash_segments(sentence.text)
        return bool(segment_hashes) and self.hashes.issuperset(segment_hashes)

    def overlaps(self, sentence: Sentence) -> bool:
        """Return whether any segment of `sentence` is hashed here."""
        return not self.hashes.isdisjoint(_hash_segments(sentence.text))


def filter_outside_train(corpus: Corpus, test_indices: Sequence[int]) -> list[int]:
    """Return the `test_indices` of the sentences that the train split of `corpus` does not contain."""
    train_hashes = TextHashes().with_sentences(corpus.train if test_indices else ())
    return [index for index in test_indices if not train_hashes.contains(corpus.test[index])]


def _hash_segments(text: str) -> list[int]:
    """Hash each segment of `text`, ignoring width, case, spaces and punctuation. Stored files depend on this."""
    return [int.from_bytes(blake2b(segment.encode(), digest_size=8).digest()) for segment in split_into_segments(text)]
