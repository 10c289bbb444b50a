"""HTML for summary tiles. All input text is escaped."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape


@dataclass(frozen=True, slots=True)
class Tile:
    """A summary card: `value` in large type, between `label` and `caption`."""

    label: str
    value: str
    caption: str


def format_tiles(tiles: Sequence[Tile]) -> str:
    content = "".join(
        f"<div><span>{escape(tile.label)}</span><strong>{escape(tile.value)}</strong>"
        f"<span>{escape(tile.caption)}</span></div>"
        for tile in tiles
    )
    return f'<div class="tiles">{content}</div>'
