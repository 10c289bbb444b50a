"""Position scatter plot labels so that none covers a label or a marker, which Plotly does not do. Units are pixels."""

from collections.abc import Sequence
from typing import NamedTuple

from ..corpora.characters import get_display_width
from .figure_style import wrap_label

Point = tuple[float, float]

FONT_SIZE = 11
_LINE_SPACING = 1.3
_MARKER_RADIUS = 4
_LABEL_OFFSET = 6
# Plotly's `textposition` values in order of preference, each with its (x, y) direction from the marker.
_DIRECTIONS = {
    "middle left": (-1, 0),
    "middle right": (1, 0),
    "top center": (0, 1),
    "bottom center": (0, -1),
    "top right": (1, 1),
    "bottom right": (1, -1),
    "top left": (-1, 1),
    "bottom left": (-1, -1),
}
# These avoid the Pareto front's step line, which enters each marker from the left and leaves it downwards.
_FRONT_POSITIONS = ("top right", "middle right", "top center", "top left", "bottom right")


class _Box(NamedTuple):
    left: float
    right: float
    bottom: float
    top: float

    def overlaps(self, other: "_Box") -> bool:
        return (
            self.left < other.right and other.left < self.right and self.bottom < other.top and other.bottom < self.top
        )


def assign_label_positions(
    points: Sequence[Point], labels: Sequence[str], front_size: int, plot_width: float, line_heights: Sequence[float]
) -> list[str | None]:
    """Return a Plotly `textposition` for each label, or None if it has no free position within `plot_width`.

    Positions are assigned greedily, in order. The first `front_size` of `points` are the Pareto front. Labels also
    avoid the horizontal lines at `line_heights`.
    """
    occupied = [_build_box(point, _MARKER_RADIUS, _MARKER_RADIUS) for point in points]
    occupied += [_Box(0, plot_width, height - 1, height + 1) for height in line_heights]
    positions: list[str | None] = []
    for index, (point, label) in enumerate(zip(points, labels, strict=True)):
        for position in _FRONT_POSITIONS if index < front_size else _DIRECTIONS:
            box = _estimate_label_box(point, label, position)
            if box.left >= 0 and box.right <= plot_width and not any(map(box.overlaps, occupied)):
                positions.append(position)
                occupied.append(box)
                break
        else:
            positions.append(None)
    return positions


def _estimate_label_box(point: Point, label: str, position: str) -> _Box:
    """Assume that a terminal column is half an em wide."""
    lines = wrap_label(label)
    half_width = FONT_SIZE * max(map(get_display_width, lines)) / 4
    half_height = FONT_SIZE * (1 + _LINE_SPACING * (len(lines) - 1)) / 2
    x, y = point
    x_direction, y_direction = _DIRECTIONS[position]
    center = x + x_direction * (_LABEL_OFFSET + half_width), y + y_direction * (_LABEL_OFFSET + half_height)
    return _build_box(center, half_width, half_height)


def _build_box(center: Point, half_width: float, half_height: float) -> _Box:
    x, y = center
    return _Box(x - half_width, x + half_width, y - half_height, y + half_height)
