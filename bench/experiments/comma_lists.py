"""Comma-separated lists in suites and in `--set` values."""

import re


def split_comma_list(text: str) -> list[str]:
    """Split `text` at ASCII and full-width commas, and strip each item. Empty and repeated items are kept."""
    return [item.strip() for item in re.split("[,，]", text)]
