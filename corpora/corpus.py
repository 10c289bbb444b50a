"""An in-memory corpus, and the digests that identify its content."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from typing import Literal

from .audit import Audit, compute_audit, compute_overlap
from .errors import InputError
from .formats.defects import Defect
from .label_filter import LabelFilter
from .spans import Sentence
from .splits import SPLITS


@dataclass(frozen=True)
class Corpus:
    """The train, dev and test splits of a corpus.

    `caveat` must be shown with its scores. `origin` and `label_filter` are the arguments that reload it. Under
    cross-validation, a run trains on each of `folds`, and `dev` and `test` concatenate the folds' splits.
    `removed_overlap` counts the sentences that `remove_test_overlap` removed.
    """

    name: str
    train: list[Sentence]
    dev: list[Sentence]
    test: list[Sentence]
    caveat: str = ""
    origin: str = ""
    label_filter: LabelFilter = field(default_factory=LabelFilter)
    defects: list[Defect] = field(default_factory=list)
    folds: tuple["Corpus", ...] = ()
    removed_overlap: int = 0

    @property
    def parts(self) -> tuple["Corpus", ...]:
        """The corpora that one run trains on in sequence: the folds, or else this corpus alone."""
        return self.folds or (self,)

    @property
    def splits(self) -> dict[str, list[Sentence]]:
        """The sentences by split name. Under cross-validation, only the pooled test split."""
        return {"test": self.test} if self.folds else {split: getattr(self, split) for split in SPLITS}

    def check_splits(self) -> None:
        """Raise `InputError` if a split has no entity, since training would fail or every score would be 0."""
        for fold_number, part in enumerate(self.parts, 1):
            for split, sentences in part.splits.items():
                is_pooled = bool(self.folds) and split == "test"
                if is_pooled or any(sentence.entities for sentence in sentences):
                    continue
                description = f"fold {fold_number} of {self.name}" if self.folds else self.name
                split_advice = "" if self.folds else f", provide a separate {split} file"
                raise InputError(
                    f"the {split} split of {description} has {len(sentences)} sentences and no entity. "
                    f"Label more sentences{split_advice}, or keep more types."
                )

    def find_test_overlap(self, split: Literal["train", "dev"]) -> list[int]:
        """Return the indices of the test sentences whose text is in `split`: under cross-validation, their fold's."""
        is_shared = []
        for part in self.parts:
            texts = {sentence.text for sentence in part.splits[split]}
            is_shared += [sentence.text in texts for sentence in part.test]
        return [index for index, value in enumerate(is_shared) if value]

    @cached_property
    def audit(self) -> Audit:
        """The corpus statistics, with the train/test overlap summed over the folds."""
        overlap = compute_overlap([(part.train, part.test) for part in self.parts])
        return compute_audit(self.splits, self.defects).model_copy(update={"overlap": overlap})

    @cached_property
    def type_counts(self) -> Counter[str]:
        """The number of training entities of each type."""
        return Counter(span.type for sentence in self.train for span in sentence.entities)

    @cached_property
    def test_digest(self) -> str:
        return compute_split_digest(self.test)

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the digests of every part's train and dev splits, and of the test split."""
        part_digests = [compute_split_digest(part.train) + compute_split_digest(part.dev) for part in self.parts]
        return sha256("".join([*part_digests, self.test_digest]).encode()).hexdigest()


def remove_test_overlap(corpus: Corpus) -> Corpus:
    """Return `corpus` without the train and dev sentences whose text is in test. Folds never have any.

    A dev split that would lose every entity, as a copy of test does, is kept whole, since it must select the epoch.
    """
    if corpus.folds:
        return corpus
    test_texts = {sentence.text for sentence in corpus.test}
    train, dev = ([item for item in split if item.text not in test_texts] for split in (corpus.train, corpus.dev))
    if not any(sentence.entities for sentence in dev):
        dev = corpus.dev
    removed_count = len(corpus.train) - len(train) + len(corpus.dev) - len(dev)
    return replace(corpus, train=train, dev=dev, removed_overlap=removed_count) if removed_count else corpus


def compute_split_digest(sentences: Iterable[Sentence]) -> str:
    """Return the hexadecimal SHA-256 of the texts and spans of `sentences`, in order. IDs do not affect it."""
    content = [(sentence.text, sorted(span.key for span in sentence.entities)) for sentence in sentences]
    return sha256(json.dumps(content).encode()).hexdigest()
