"""The options that settle how a file of records or a table is read, where the file alone does not."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, Field, field_validator

from ..errors import InputError, build_unknown_name_error

# The independent choices of an offset convention. The first value of each is zhner's own convention.
OFFSET_AXES = (("half-open", "inclusive"), ("code-points", "utf-16", "words"), ("crlf-as-2", "crlf-as-1"))
COLUMN_ROLES = ("text", "label", "type", "mention", "start", "end", "id")


class ParseOptions(BaseModel, frozen=True, extra="forbid"):
    """The `--offsets` and `--columns` options. An unset option is not serialized, so that no digest depends on it.

    `offsets` has at most one value from each of `OFFSET_AXES`. `columns` maps a role to a heading or a JSON key.
    """

    offsets: tuple[str, ...] = Field(default=(), exclude_if=lambda value: not value)
    columns: dict[str, str] = Field(default={}, exclude_if=lambda value: not value)

    @field_validator("offsets", mode="before")
    @classmethod
    def _split_offsets(cls, value: Any) -> Any:
        return value.split(",") if isinstance(value, str) else value or ()

    def model_post_init(self, context: Any, /) -> None:
        check_parse_options(self.offsets, self.columns)

    def get_gold_texts(self) -> Mapping[str, str] | None:
        """Return the gold's text for each ID if the file holds predictions, and otherwise None."""
        return None


class PredictionOptions(ParseOptions, frozen=True):
    """The options of a prediction file, in which a record may have the ID of a gold sentence instead of a text.

    An entity with wrong offsets does not stop the parser, so that all such entities can be counted.
    """

    texts_by_id: dict[str, str]

    def get_gold_texts(self) -> Mapping[str, str]:
        return self.texts_by_id


def check_parse_options(offsets: Sequence[str], columns: Mapping[str, str]) -> None:
    """Raise `InputError` for an unknown or contradictory value in `offsets`, or an unknown role in `columns`."""
    known_values = [value for axis in OFFSET_AXES for value in axis]
    for value in offsets:
        if value not in known_values:
            raise build_unknown_name_error("offset convention", value, known_values)
    for axis in OFFSET_AXES:
        if len(set(axis) & set(offsets)) > 1:
            raise InputError(f"--offsets takes only one of {', '.join(axis)}")
    for role in columns:
        if role not in COLUMN_ROLES:
            raise build_unknown_name_error("column role", role, COLUMN_ROLES)


NO_OPTIONS = ParseOptions()
