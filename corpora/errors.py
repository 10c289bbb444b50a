"""Exceptions for invalid input that the user can correct."""

from collections.abc import Iterable
from difflib import get_close_matches

_MAX_CHOICES_LENGTH = 500


class InputError(ValueError):
    """Invalid input. The message names the cause, and the command line prints it without a traceback."""


class LineError(InputError):
    """Invalid input at the 1-based `line` of a file. The caller that knows the file name adds it."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")
        self.line = line
        self.cause = cause


def build_unknown_name_error(kind: str, name: str, valid_names: Iterable[str]) -> InputError:
    """Return an error for an unknown `name`, with a hint from `valid_names`."""
    return InputError(f"unknown {kind} {name!r}. {format_name_hint(name, valid_names)}")


def format_name_hint(name: str, valid_names: Iterable[str]) -> str:
    """Return a sentence that suggests the closest of `valid_names` to `name`, or else lists them."""
    names_by_lowercase = {valid_name.lower(): valid_name for valid_name in valid_names}
    if close_matches := get_close_matches(name.lower(), names_by_lowercase, n=1):
        return f"Did you mean {names_by_lowercase[close_matches[0]]!r}?"
    return f"Choose from: {', '.join(names_by_lowercase.values())[:_MAX_CHOICES_LENGTH]}."
