"""Sentences, entity spans and predictions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise


@dataclass(frozen=True, slots=True, order=True)
class Span:
    """An entity at `text[start:end]`. Offsets are half-open and count code points."""

    start: int
    end: int
    type: str

    def __post_init__(self) -> None:
        if not 0 <= self.start < self.end:
            raise ValueError(f"a span requires 0 <= start < end, got start={self.start} and end={self.end}")

    @property
    def key(self) -> tuple[int, int, str]:
        """The fields that must equal a gold span's for a prediction to be correct."""
        return self.start, self.end, self.type


@dataclass(frozen=True, slots=True, order=True)
class Entity(Span):
    """A predicted span, with its mention and the model's probability of exactly this span and type."""

    text: str
    confidence: float


@dataclass(frozen=True, slots=True)
class Sentence:
    """A text and its gold entities. `document` is the source document's ID, or empty if the corpus has none."""

    text: str
    entities: tuple[Span, ...] = ()
    id: str = ""
    document: str = ""


@dataclass(frozen=True, slots=True)
class Prediction:
    """A text and the entities that a model predicted for it."""

    text: str
    entities: tuple[Entity, ...]


@dataclass(frozen=True, slots=True)
class ExternalPrediction:
    """An external system's prediction for one text.

    `unmatchable_types` has the type of each predicted entity that cannot match any gold span.
    """

    text: str
    entities: tuple[Span, ...]
    unmatchable_types: tuple[str, ...] = ()


def is_flat(spans: Iterable[Span]) -> bool:
    """Return whether no two `spans` overlap, so that one tag per character can encode them."""
    return all(left.end <= right.start for left, right in pairwise(sorted(spans)))


def flatten_spans(spans: Iterable[Span], type_counts: Mapping[str, int]) -> list[Span]:
    """Return a sorted subset of `spans` with no overlaps, preferring longer spans, then lower `type_counts`."""
    selected_spans: list[Span] = []
    covered_indices: set[int] = set()
    for span in sorted(spans, key=lambda span: (span.start - span.end, type_counts.get(span.type, 0), span.key)):
        indices = range(span.start, span.end)
        if covered_indices.isdisjoint(indices):
            covered_indices.update(indices)
            selected_spans.append(span)
    return sorted(selected_spans)
