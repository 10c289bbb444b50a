"""The colors, font, axes and layout that all Plotly figures use."""

import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from plotly.graph_objects import Figure

from ..corpora.characters import get_display_width

# A trace, an axis or a shape, in Plotly's JSON schema.
PlotlySpec = Mapping[str, Any]

BLUE, GRAY, AMBER = "#2563eb", "#8a94a3", "#d97706"
TEXT_COLOR = "#1c2430"
FONT_FAMILY = '"Source Sans", system-ui, "Noto Sans CJK SC", "PingFang SC", "Microsoft YaHei", sans-serif'
PLOTLY_CONFIG = {"displaylogo": False, "responsive": True, "displayModeBar": False}
_SERIES_COLORS = [BLUE, AMBER, "#059669", "#9333ea", "#db2777", "#0891b2"]
FONT_SIZE, _LINE_HEIGHT = 12, 16
# The width is in terminal columns, where a Chinese character takes two.
_MAX_LINE_WIDTH, _MAX_LINE_COUNT = 22, 5
_LABEL_WORD_PATTERN = re.compile(r"[^ _/-]+[ _/-]?|[ _/-]")


def escape_label(label: str) -> str:
    """Escape the HTML tags and the `$` of TeX, which Plotly interprets in labels."""
    return escape(label, quote=False).replace("$", "&#36;")


def wrap_label(label: str) -> list[str]:
    """Break `label` into short lines, after a space or a separator if possible. Only a very long one loses lines."""
    lines = [""]
    for word in _LABEL_WORD_PATTERN.findall(label):
        for part in [word] if get_display_width(word) <= _MAX_LINE_WIDTH else word:
            if get_display_width(lines[-1] + part.rstrip()) > _MAX_LINE_WIDTH:
                lines.append("")
            lines[-1] += part
    if len(lines) > _MAX_LINE_COUNT:
        lines[_MAX_LINE_COUNT - 2 : -1] = ["…"]
    return [line.strip() for line in lines]


def format_label(label: str) -> str:
    """Return `label` wrapped and escaped, as Plotly text."""
    return "<br>".join(map(escape_label, wrap_label(label)))


def estimate_label_width(labels: Iterable[str]) -> int:
    """Return a generous width in pixels for the widest of `labels`, once wrapped."""
    column_count = max((get_display_width(line) for label in set(labels) for line in wrap_label(label)), default=0)
    return round(column_count * FONT_SIZE * 0.6)


def compute_label_pitch(labels: Iterable[str]) -> int:
    """Return the distance in pixels between the ticks of an axis at which none of `labels` overprints the next."""
    return _LINE_HEIGHT * max((len(wrap_label(label)) for label in labels), default=1) + 2


def build_category_axis(labels: Sequence[str], *, top_to_bottom: bool = False) -> PlotlySpec:
    """Return an axis with `labels[i]` at coordinate i, so that equal labels stay distinct."""
    axis = {
        "tickvals": list(range(len(labels))),
        "ticktext": [format_label(label) for label in labels],
        "showgrid": False,
    }
    if top_to_bottom:
        axis["range"] = [len(labels) - 0.5, -0.5]
    return axis


def build_figure(
    traces: Sequence[PlotlySpec], x_axis: PlotlySpec, y_axis: PlotlySpec, height: int, **layout: Any
) -> Figure:
    """Return a figure in the site's style, `height` pixels high. `layout` adds Plotly layout attributes.

    A `meta` of `{"min_width": pixels}` makes a narrower page scroll the figure instead of shrinking it.
    """
    axis_defaults = {"automargin": True, "gridcolor": "#edf0f4", "zeroline": False, "fixedrange": True, "ticks": ""}
    layout |= {
        "template": {},
        # With a drag mode, Plotly cancels touch events, and a swipe on the figure scrolls nothing.
        "dragmode": False,
        "height": height,
        "margin": {"l": 10, "r": 30, "t": 25, "b": 10},
        "font": {"family": FONT_FAMILY, "size": FONT_SIZE, "color": TEXT_COLOR},
        "colorway": _SERIES_COLORS,
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "legend": {"orientation": "h", "x": 0, "y": 1.03, "yanchor": "bottom"},
        "xaxis": {**axis_defaults, **x_axis},
        "yaxis": {**axis_defaults, **y_axis},
    }
    # Without a standoff, the automatic margin ends at the title's baseline, and a file crops Chinese characters.
    return Figure(list(traces), layout).update_xaxes(title_standoff=10).update_yaxes(title_standoff=10)
