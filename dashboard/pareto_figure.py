"""The figure of F1 against prediction throughput, with its Pareto front."""

from collections.abc import Sequence
from math import log10

import numpy as np
from plotly.graph_objects import Figure

from ..bench.reporting.leaderboard import (
    THROUGHPUT_KEY,
    Entry,
    Leaderboard,
    compute_pareto_front,
    select_speed_comparable_entries,
)
from ..bench.tables.cells import Translator
from ..bench.tables.leaderboards import format_entry_label
from . import label_layout
from .figure_style import AMBER, BLUE, PlotlySpec, build_figure, escape_label, format_label

# With more points than this, only the Pareto front is labelled.
_MAX_LABELLED_POINTS = 14
# The plot's area in pixels on a small screen. A wider screen only increases the space between labels.
_PLOT_WIDTH, _PLOT_HEIGHT = 360, 300
_MAX_LISTED_OMISSIONS = 8


def plot_pareto_front(board: Leaderboard, translate: Translator) -> Figure | None:
    """Plot F1 against throughput on a log axis, for the entries timed on one set-up. Return None if there are none.

    If an entry that was not timed there has a better F1 than all of them, a named horizontal line shows it.
    """
    entries = select_speed_comparable_entries(board)
    if not entries:
        return None
    front = compute_pareto_front(entries, THROUGHPUT_KEY)
    ordered = [*front, *_exclude_entries(entries, front)]
    labels = [format_entry_label(entry, translate) for entry in ordered]
    throughputs = [entry.cost[THROUGHPUT_KEY] for entry in ordered]
    f1_scores = [100 * entry.f1.mean for entry in ordered]
    winner = max([*ordered, *board.entries], key=lambda entry: entry.f1.mean)
    omitted_winners = _exclude_entries([winner], entries)

    log_min, log_max = log10(min(throughputs)), log10(max(throughputs))
    x_range = _pad_range(log_min, log_max, 0.35)
    y_range = _pad_range(min(f1_scores), 100 * winner.f1.mean, 0.1)
    x_pixels = np.interp(np.log10(throughputs), x_range, (0, _PLOT_WIDTH))
    y_pixels = np.interp(f1_scores, y_range, (0, _PLOT_HEIGHT))
    points = list(zip(x_pixels, y_pixels, strict=True))

    label_count = len(ordered) if len(ordered) <= _MAX_LABELLED_POINTS else len(front)
    line_heights = np.interp([100 * entry.f1.mean for entry in omitted_winners], y_range, (0, _PLOT_HEIGHT)).tolist()
    positions = label_layout.assign_label_positions(
        points[:label_count], labels[:label_count], len(front), _PLOT_WIDTH, line_heights
    )
    positions += [None] * (len(ordered) - label_count)
    visible_labels = [
        format_label(label) if position else "" for label, position in zip(labels, positions, strict=True)
    ]

    def build_trace(subset: slice, name: str, color: str, mode: str) -> PlotlySpec:
        return {
            "x": throughputs[subset],
            "y": f1_scores[subset],
            "text": visible_labels[subset],
            "hovertext": [escape_label(label) for label in labels[subset]],
            "name": name,
            "mode": mode,
            "textposition": [position or "middle center" for position in positions[subset]],
            "textfont": {"size": label_layout.FONT_SIZE, "color": color},
            "cliponaxis": False,
            "marker": {"size": 9, "color": color},
            "line": {"dash": "dot", "width": 1.5, "shape": "vh"},
            "hovertemplate": "%{hovertext}: F1 %{y:.2f}, %{x:,.0f}<extra></extra>",
        }

    traces = [
        build_trace(slice(len(front)), translate("Pareto front"), BLUE, "markers+lines+text"),
        build_trace(slice(len(front), None), translate("others"), "#6b7686", "markers+text"),
    ]
    tick_step = _select_log_tick_step(log_max - log_min)
    x_title = translate("predict ch/s")
    x_axis = {"title": x_title, "type": "log", "tickformat": "~s", "range": x_range, "dtick": tick_step}
    shapes = [_build_omitted_entry_line(entry, translate) for entry in omitted_winners]
    return build_figure(traces, x_axis, {"title": "F1", "range": y_range}, height=400, shapes=shapes)


def format_pareto_note(board: Leaderboard, translate: Translator) -> str:
    """Return the set-up of the entries that `plot_pareto_front` shows, and the names of those that it omits."""
    entries = select_speed_comparable_entries(board)
    setup = entries[0].setup
    assert setup is not None
    note = translate("The systems that were timed on {setup}.").format(setup=setup.format_description(translate))
    names = [
        f"{format_entry_label(entry, translate)} (F1 {100 * entry.f1.mean:.2f})"
        for entry in _exclude_entries(board.entries, entries)
    ]
    if len(names) > _MAX_LISTED_OMISSIONS:
        names[_MAX_LISTED_OMISSIONS:] = [f"+{len(names) - _MAX_LISTED_OMISSIONS}"]
    omission_note = translate("Omitted, because they were not timed on it: {names}.").format(names=", ".join(names))
    return f"{note} {omission_note}" if names else note


def _exclude_entries(entries: Sequence[Entry], excluded: Sequence[Entry]) -> list[Entry]:
    excluded_labels = {entry.label for entry in excluded}
    return [entry for entry in entries if entry.label not in excluded_labels]


def _build_omitted_entry_line(entry: Entry, translate: Translator) -> PlotlySpec:
    f1, label = 100 * entry.f1.mean, escape_label(format_entry_label(entry, translate))
    text = translate("{system}: F1 {f1:.2f}, not timed on this set-up").format(system=label, f1=f1)
    return {
        "type": "line",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "y0": f1,
        "y1": f1,
        "line": {"dash": "dash", "width": 1, "color": AMBER},
        "label": {"text": text, "textposition": "end", "font": {"size": label_layout.FONT_SIZE, "color": AMBER}},
    }


def _pad_range(low: float, high: float, padding_fraction: float) -> tuple[float, float]:
    padding = padding_fraction * (high - low) + 0.05
    return low - padding, high + padding


def _select_log_tick_step(decades: float) -> str | int:
    """Return Plotly's `dtick` for a log axis: ticks at every digit, at 1, 2 and 5, or at powers of ten."""
    if decades < 0.6:
        return "D1"
    return "D2" if decades < 1.5 else 1
