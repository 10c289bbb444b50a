"""Leaks: the test sentences that a system saw before it was tested, and its F1 on the others."""

from collections.abc import Iterable, Sequence
from typing import Literal, Self

from pydantic import BaseModel

from ...corpora.corpus import Corpus
from ..metrics.scoring import LabelledText, Match, score

LeakSource = Literal["train", "dev", "init_from", "teacher", "checkpoint", "prompt", "extra_data"]
CORPUS_SOURCES = ("train", "dev")


class Leak(BaseModel, frozen=True):
    """The test sentences that occur in `source`. Unless `is_complete`, there may be others.

    `test_indices` index the test split, and are empty if a record stored only `sentence_count`.
    """

    source: LeakSource
    sentence_count: int = 0
    test_indices: tuple[int, ...] = ()
    is_complete: bool = True

    @classmethod
    def from_indices(cls, source: LeakSource, test_indices: Iterable[int], is_complete: bool = True) -> Self:
        indices = tuple(sorted(set(test_indices)))
        return cls(source=source, sentence_count=len(indices), test_indices=indices, is_complete=is_complete)


def collect_leaks(corpus: Corpus, system_leaks: Iterable[Leak] = (), uses_corpus: bool = True) -> list[Leak]:
    """Return `system_leaks`, and those within `corpus` if the system `uses_corpus` to learn, merged by source.

    A source known to be clean is omitted.
    """
    splits = CORPUS_SOURCES if uses_corpus else ()
    leaks = [*(Leak.from_indices(split, corpus.find_test_overlap(split)) for split in splits), *system_leaks]
    leaks_by_source: dict[LeakSource, list[Leak]] = {}
    for leak in leaks:
        if leak.test_indices or not leak.is_complete:
            leaks_by_source.setdefault(leak.source, []).append(leak)
    return [
        Leak.from_indices(source, _collect_indices(group), all(leak.is_complete for leak in group))
        for source, group in leaks_by_source.items()
    ]


def compute_f1_without_leaks(
    leaks: Iterable[Leak], gold: Sequence[LabelledText], predicted: Sequence[LabelledText], match: Match
) -> float | None:
    """Return the micro F1 on the sentences outside `leaks`, or None if none leaked or the others have no entity."""
    leaked_indices = _collect_indices(leaks)
    if not leaked_indices:
        return None
    indices = [index for index in range(len(gold)) if index not in leaked_indices]
    micro = score([gold[index] for index in indices], [predicted[index] for index in indices], match).micro
    return micro.f1 if micro.support else None


def _collect_indices(leaks: Iterable[Leak]) -> set[int]:
    return {index for leak in leaks for index in leak.test_indices}
