"""The width limit of a run's span head, and the gold entities that exceed it."""

from collections.abc import Iterable
from pathlib import Path

from ...corpora.audit import count_too_wide_entities
from ...corpora.corpus import Corpus
from ...models.config import ModelConfig


def read_max_span_width(checkpoints: Iterable[Path]) -> int | None:
    """Return the widest entity that all `checkpoints`, one for each fold, can predict, or None if there is no limit."""
    widths = [ModelConfig.read(checkpoint).head_options.get("max_width") for checkpoint in checkpoints]
    return min((width for width in widths if isinstance(width, int)), default=None)


def count_too_wide_by_split(corpus: Corpus, max_width: int | None) -> dict[str, int] | None:
    """Return the number of entities wider than `max_width` in each split, or None if there is no limit."""
    if max_width is None:
        return None
    return {split: count_too_wide_entities(sentences, max_width) for split, sentences in corpus.splits.items()}
