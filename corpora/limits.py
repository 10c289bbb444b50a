"""Input size limits. Each is far above the size of any public corpus."""

from .errors import InputError

MAX_BYTES = 2**30
MAX_CHARACTERS = 1_000_000
MAX_TYPES = 500


def check_size(source: object, byte_count: int) -> None:
    """Raise `InputError`, naming `source`, if `byte_count` exceeds `MAX_BYTES`."""
    if byte_count > MAX_BYTES:
        raise InputError(f"{source} is larger than the limit of {MAX_BYTES:,} bytes. Split it into smaller files.")


def check_length(location: str, text: str) -> None:
    """Raise `InputError`, naming `location`, if `text` is longer than `MAX_CHARACTERS`."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{location}: a text of {len(text):,} characters exceeds the limit of {MAX_CHARACTERS:,}")
