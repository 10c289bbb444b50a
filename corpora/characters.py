"""Character normalization, and safe display in a terminal."""

import unicodedata

# Control characters, surrogates, and line and paragraph separators.
_ESCAPED_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")


def fold_character(character: str) -> str:
    """Return the NFKC form of `character` (half-width for full-width), unless that has several characters."""
    normalized = unicodedata.normalize("NFKC", character)
    return normalized if len(normalized) == 1 else character


class _FoldingTable(dict[int, str]):
    """A lazy `str.translate` table that folds width and case one character to one, which preserves offsets."""

    def __missing__(self, code_point: int) -> str:
        character = fold_character(chr(code_point))
        self[code_point] = character.lower() if len(character.lower()) == 1 else character
        return self[code_point]


_FOLDING_TABLE = _FoldingTable()


def fold_text(text: str) -> str:
    """Return `text` with width and case folded, one character to one, so that offsets are preserved."""
    return text.translate(_FOLDING_TABLE)


def escape_control_characters(text: str) -> str:
    """Return `text` with control characters escaped, so that it cannot break a line or control a terminal."""
    return "".join(
        ascii(character)[1:-1] if unicodedata.category(character) in _ESCAPED_CATEGORIES else character
        for character in text
    )


def get_display_width(text: str) -> int:
    """Return the width of `text` in terminal columns."""
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
