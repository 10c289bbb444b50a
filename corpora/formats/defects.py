"""Input defects that have one accepted interpretation. They are counted, so that none is repaired silently."""

from collections import defaultdict

from pydantic import BaseModel

# Run records store these messages and the dashboard's translations are keyed on them, so they must not change.
EMPTY_TAG = "an empty tag is read as O"
ORPHAN_INSIDE_TAG = "an inside tag that follows nothing starts an entity"
UNCLOSED_ENTITY = "an entity with no closing tag ends at its last tag"
REPEATED_SPAN = "a repeated span counts once"
TYPE_CASE_MISMATCH = "a type in another letter case takes its first spelling"
SPECIAL_LABEL = "a special tag such as [SEP] or X is read as O, and a special token is dropped"
DELIMITER_LINE = "a delimiter line ends a sentence and is not text"
MISSING_BOUNDARIES = "blank lines are missing, so sentences end at sentence-final punctuation"
EMPTY_SPAN = "an empty span is dropped"
ANNOTATOR_COPY = "annotators' copies of a text count once"

_MAX_REPORTED_LINES = 3


class Defect(BaseModel):
    """One kind of defect in a corpus. `reading` is the message that states how it was interpreted.

    `count` covers all files. `source` is the first file with the defect, and `lines` are the first few lines there.
    """

    reading: str
    count: int
    source: str
    lines: list[int]

    def __str__(self) -> str:
        lines = ", ".join(map(str, self.lines))
        return f"{self.source}: {self.reading} ({self.count:,} in all, first at line {lines})"


class DefectCollector:
    """Accumulates defects across files. A reader sets `source` to the name of the file that it is parsing."""

    def __init__(self, source: str = "") -> None:
        self.source = source
        self._locations_by_message: dict[str, list[tuple[str, int]]] = defaultdict(list)

    def record_defect(self, message: str, line: int) -> None:
        self._locations_by_message[message].append((self.source, line))

    def merge_defect(self, other: "DefectCollector", message: str) -> None:
        """Record each location of `message` that only `other` has."""
        known_locations = set(self._locations_by_message.get(message, ()))
        for location in other._locations_by_message.get(message, ()):
            if location not in known_locations:
                self._locations_by_message[message].append(location)

    def get_defects(self) -> list[Defect]:
        """Return one `Defect` per message, in order of first occurrence."""
        defects = []
        for message, locations in self._locations_by_message.items():
            first_source, _ = locations[0]
            lines = sorted({line for source, line in locations if source == first_source})[:_MAX_REPORTED_LINES]
            defects.append(Defect(reading=message, count=len(locations), source=first_source, lines=lines))
        return defects
