"""Read files and decode them to text."""

import gzip
import zlib
from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from .errors import InputError
from .limits import MAX_BYTES, check_size


def read_bytes(path: Path) -> bytes:
    """Return the content of `path`, decompressed if it is a `.gz` file.

    Raise `InputError` if it is unreadable, or if the content exceeds `MAX_BYTES`.
    """
    try:
        byte_count, is_compressed = path.stat().st_size, path.suffix == ".gz"
        check_size(path, byte_count)
        with gzip.open(path) if is_compressed else path.open("rb") as file:
            # A pipe reports a size of 0.
            data = file.read(byte_count if byte_count and not is_compressed else MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
    check_size(path, len(data))
    return data


def decode_bytes(data: bytes, source: object) -> CharsetMatch:
    """Return the most likely decoding of `data`. `source` names the input in the error message."""
    match = from_bytes(data, cp_isolation=["utf_8", "utf_16", "gb18030"], threshold=1.0).best()
    if match is None:
        raise InputError(f"{source} is not text in UTF-8, UTF-16 or GBK")
    return match


def decode_text(data: bytes, source: object) -> str:
    """Return `data` as text with LF line endings. `source` names the input in the error message."""
    return normalize_newlines(str(decode_bytes(data, source)))


def read_text(path: Path) -> str:
    """Return the text of `path`, in any supported encoding, with LF line endings."""
    return decode_text(read_bytes(path), path)


def normalize_newlines(text: str) -> str:
    """Return `text` with LF line endings.

    Split the result on LF: `str.splitlines` also splits on characters that can be tokens, such as U+2028.
    """
    return text.replace("\r\n", "\n").replace("\r", "\n")
