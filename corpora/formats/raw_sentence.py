"""The output type of every parser."""

from dataclasses import dataclass, field

from ..spans import Sentence, Span


@dataclass(frozen=True, slots=True)
class InvalidEntity:
    """A predicted entity whose `start` and `end`, as the file states them, are out of range or miss its `mention`."""

    start: int | None
    end: int | None
    type: str
    mention: str | None
    cause: str = field(compare=False)


@dataclass(frozen=True, slots=True)
class RawSentence(Sentence):
    """A sentence as parsed from `line` of the file `source`, before any label filter.

    `ill_formed` is the subset of `entities` whose tags violate the file's tag scheme. `mentions` are the
    `(mention, type)` pairs that have no offsets. If `is_labelled` is false, the record has no labels, and its empty
    `entities` does not mean that the text has none. Only a file that is read with `PredictionOptions` can have
    `invalid_entities`.
    """

    source: str = ""
    line: int = 0
    ill_formed: tuple[Span, ...] = ()
    mentions: tuple[tuple[str, str], ...] = ()
    is_labelled: bool = True
    invalid_entities: tuple[InvalidEntity, ...] = ()

    @property
    def location(self) -> str:
        return f"{self.source}: line {self.line}"
