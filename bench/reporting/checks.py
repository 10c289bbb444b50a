"""The outcomes of verification: a comparison to make, or the reason why one cannot be made."""

from collections.abc import Iterator
from math import isclose
from typing import NamedTuple

from pydantic import BaseModel

_MAX_VALUE_LENGTH = 80


class Check(NamedTuple):
    """The `stored` value called `name` must equal `expected`. In a message, `evidence` precedes `expected`."""

    name: str
    stored: object
    expected: object
    evidence: str = "recomputes as"

    def describe_differences(self) -> Iterator[str]:
        """Yield a message for each differing leaf of the two nested values. Floats may differ by rounding."""
        stored, expected = (
            value.model_dump() if isinstance(value, BaseModel) else value for value in (self.stored, self.expected)
        )
        if stored == expected:
            return
        if isinstance(stored, dict) and isinstance(expected, dict):
            for key in stored | expected:
                check = Check(f"{self.name}.{key}", stored.get(key), expected.get(key), self.evidence)
                yield from check.describe_differences()
        elif isinstance(stored, list | tuple) and isinstance(expected, list | tuple) and len(stored) == len(expected):
            for index, (stored_item, expected_item) in enumerate(zip(stored, expected, strict=True)):
                yield from Check(
                    f"{self.name}[{index}]", stored_item, expected_item, self.evidence
                ).describe_differences()
        elif not (isinstance(stored, float) and isinstance(expected, float) and isclose(stored, expected)):
            stored_text, expected_text = str(stored)[:_MAX_VALUE_LENGTH], str(expected)[:_MAX_VALUE_LENGTH]
            yield f"{self.name} is {stored_text}, but {self.evidence} {expected_text}"


class SkippedCheck(NamedTuple):
    """`subject` could not be checked, because of `cause`."""

    subject: str
    cause: str


Checks = Iterator[Check | SkippedCheck]
