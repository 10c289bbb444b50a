"""Parsers for the values of command-line flags, passed to argparse as `type=`."""

import argparse
import re
from contextlib import suppress
from math import inf
from pathlib import Path

from ..experiments.comma_lists import split_comma_list

# `Path.exists` can raise on a longer file name.
_MAX_FILE_NAME_LENGTH = 255


def parse_names(text: str) -> list[str]:
    """Like `parse_list`, but whitespace also separates items."""
    return parse_list(",".join(text.split()))


def parse_list(text: str) -> list[str]:
    """Split `text` at ASCII and Chinese commas, dropping duplicates. An existing path is one item, commas included."""
    is_path = bool(text) and Path(text[:_MAX_FILE_NAME_LENGTH]).exists()
    items = [text] if is_path else split_comma_list(text.replace("、", ","))
    if not any(items):
        raise argparse.ArgumentTypeError(f"expected a list separated by commas, but got {text!r}")
    return list(dict.fromkeys(filter(None, items)))


def parse_seeds(text: str) -> list[int]:
    return list(dict.fromkeys(map(parse_seed, parse_names(text))))


def parse_seed(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**32):
        raise argparse.ArgumentTypeError(f"expected integers from 0 to 2^32 - 1, such as 1,2,3, but got {text!r}")
    return int(text)


def parse_positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, but got {text!r}")
    return int(text)


def parse_port(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**16:
        raise argparse.ArgumentTypeError(f"expected a port from 1 to 65535, but got {text!r}")
    return int(text)


def parse_nonnegative_number(text: str, maximum: float = inf) -> float:
    with suppress(ValueError):
        value = float(text)
        if 0 <= value <= maximum:
            return value
    raise argparse.ArgumentTypeError(f"expected a number from 0 to {maximum}, but got {text!r}")


def parse_fraction(text: str) -> float:
    return parse_nonnegative_number(text, maximum=1)


def parse_weights(text: str) -> list[float]:
    """Parse numbers that are separated by commas, slashes or whitespace."""
    return [parse_nonnegative_number(item) for item in re.findall(r"[^,，/\s]+", text)]


def parse_setting(text: str) -> tuple[str, str]:
    """Split `KEY=VALUE` at its first equals sign, which may be full-width."""
    key, separator, value = text.replace("＝", "=").partition("=")
    if not (separator and key.strip()):
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, but got {text!r}")
    return key.strip(), value.strip()


def parse_path(text: str) -> Path:
    return Path(text).expanduser()


def parse_url(text: str) -> str:
    """Accept an empty string, or an HTTP or HTTPS URL without credentials, which a record would publish."""
    if text and not (re.fullmatch(r"https?://[^\s/?#@]+([/?#]\S*)?", text) and text.isprintable()):
        raise argparse.ArgumentTypeError("expected a URL that starts with https:// or http://, with no user or spaces")
    return text


def parse_renames(text: str) -> list[tuple[str, str]]:
    """Parse `OLD=NEW,…` into pairs of entity types."""
    renames = list(map(parse_setting, parse_list(text)))
    if not all(new_type for _, new_type in renames):
        raise argparse.ArgumentTypeError(f"expected OLD=NEW, but got {text!r}. To drop a type, omit it from --types.")
    return renames
