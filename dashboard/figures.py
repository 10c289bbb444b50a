"""The Plotly figures. System and type names are user input, and are escaped here."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from plotly.graph_objects import Figure

from ..bench.metrics.error_analysis import CalibrationBin
from ..bench.reporting.leaderboard import Leaderboard
from ..bench.reporting.scaling import ScalingSeries, build_scaling_series
from ..bench.reporting.transfer_curves import TransferCurve
from ..bench.store.records import Record
from ..bench.tables.cells import Translator, format_share
from ..bench.tables.leaderboards import format_entry_label
from .figure_style import (
    AMBER,
    BLUE,
    FONT_SIZE,
    GRAY,
    TEXT_COLOR,
    build_category_axis,
    build_figure,
    compute_label_pitch,
    escape_label,
    estimate_label_width,
    format_label,
)

DIVERGING_COLOR_SCALE = [[0, AMBER], [0.5, "#f3f5f8"], [1, BLUE]]
_SEQUENTIAL_COLOR_SCALE = [[0, "#ffffff"], [1, "#7aa5f8"]]
MAX_PLOTTED_SYSTEMS = 30
_MAX_SCALING_SERIES = 6
# A heatmap with more columns than this does not print the values in its cells.
_MAX_ANNOTATED_COLUMNS = 25
# In pixels. `_HEATMAP_MARGINS` is the sum of two opposite margins, without the labels.
_ANNOTATED_ROW_HEIGHT, _CELL_PADDING, _HEATMAP_MARGINS, _AXIS_TITLE_SIZE, _COLOR_BAR_WIDTH = 28, 8, 55, 25, 70


@dataclass(frozen=True, slots=True)
class IntervalRow:
    """A point estimate and the bounds of its confidence interval, as fractions of 1."""

    label: str
    value: float
    low: float
    high: float
    is_highlighted: bool


def plot_intervals(rows: Sequence[IntervalRow], x_title: str, *, show_zero_line: bool = False) -> Figure:
    """Plot each of `rows` as a marker with an error bar, in percentage points, from top to bottom."""
    trace = {
        "x": [100 * row.value for row in rows],
        "y": list(range(len(rows))),
        "mode": "markers",
        "marker": {"size": 10, "color": [BLUE if row.is_highlighted else GRAY for row in rows]},
        "error_x": {
            "array": [100 * (row.high - row.value) for row in rows],
            "arrayminus": [100 * (row.value - row.low) for row in rows],
            "color": "#b6bdc8",
            "thickness": 2,
            "width": 0,
        },
        "hovertext": [escape_label(row.label) for row in rows],
        "hovertemplate": "%{hovertext}: %{x:.2f}<extra></extra>",
    }
    x_axis: dict[str, Any] = {"title": x_title}
    if show_zero_line:
        x_axis |= {"zeroline": True, "zerolinecolor": "#5b6675", "rangemode": "tozero"}
    labels = [row.label for row in rows]
    y_axis = build_category_axis(labels, top_to_bottom=True)
    row_height = max(compute_label_pitch(labels), _ANNOTATED_ROW_HEIGHT)
    return build_figure([trace], x_axis, y_axis, height=max(200, 90 + row_height * len(rows)))


def plot_heatmap(
    row_labels: Sequence[str],
    column_labels: Sequence[str],
    values: Sequence[Sequence[float | None]],
    value_format: str,
    axis_titles: tuple[str, str] | None = None,
    **trace_overrides: Any,
) -> Figure:
    """Plot `values[row][column]`, with a blank cell for None. `value_format` is a specifier such as ",d" or ".1f".

    `axis_titles` are those of the columns and of the rows. The figure's minimum width is that at which no label or
    value overprints another.
    """
    texts = _format_heatmap_values(values, value_format)
    trace = {
        "type": "heatmap",
        "z": values,
        "text": [list(map(escape_label, row)) for row in texts],
        "colorscale": _SEQUENTIAL_COLOR_SCALE,
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
        "hovertemplate": "%{y}, %{x}: %{text}<extra></extra>",
        "hoverongaps": False,
    } | trace_overrides
    column_width, row_height = (compute_label_pitch(labels) for labels in (column_labels, row_labels))
    if len(column_labels) <= _MAX_ANNOTATED_COLUMNS:
        trace = {"texttemplate": "%{text}", "textfont": {"color": TEXT_COLOR, "size": FONT_SIZE}} | trace
        column_width = max(column_width, estimate_label_width(text for row in texts for text in row) + _CELL_PADDING)
        row_height = max(row_height, _ANNOTATED_ROW_HEIGHT)
    heading_width = estimate_label_width(column_labels)
    x_title, y_title = axis_titles or (None, None)
    margins = _HEATMAP_MARGINS + (_AXIS_TITLE_SIZE if axis_titles else 0)
    grid_width = column_width * len(column_labels) + (_COLOR_BAR_WIDTH if trace["showscale"] else 0)
    return build_figure(
        [trace],
        x_axis={**build_category_axis(column_labels), "title": x_title, "side": "top", "autotickangles": [0, -90]},
        y_axis={**build_category_axis(row_labels, top_to_bottom=True), "title": y_title},
        # Plotly turns the headings upright when they are wider than a column.
        height=margins + (heading_width if heading_width > column_width else 0) + row_height * len(row_labels),
        meta={"min_width": margins + estimate_label_width(row_labels) + grid_width},
    )


def _format_heatmap_values(values: Sequence[Sequence[float | None]], value_format: str) -> list[list[str]]:
    """Format fixed-point values that all lie in [0, 100] as shares, so that none is rounded to 0 or 100."""
    fixed_point = re.fullmatch(r"\.(\d)f", value_format)
    are_shares = all(0 <= value <= 100 for row in values for value in row if value is not None)

    def format_value(value: float) -> str:
        return format_share(value, int(fixed_point[1])) if fixed_point and are_shares else format(value, value_format)

    return [["" if value is None else format_value(value) for value in row] for row in values]


def plot_type_f1(board: Leaderboard, translate: Translator) -> Figure:
    """Plot the F1 of the best `MAX_PLOTTED_SYSTEMS` entries of `board` for each gold type, as a heatmap."""
    entries = board.entries[:MAX_PLOTTED_SYSTEMS]
    f1_scores = [[100 * entry.per_type[entity_type].f1.mean for entity_type in board.types] for entry in entries]
    return plot_heatmap([format_entry_label(entry, translate) for entry in entries], board.types, f1_scores, ".1f")


def plot_grouped_bars(categories: Sequence[str], series: Mapping[str, Sequence[float]], y_title: str) -> Figure:
    """Plot `series`, which maps a legend name to one value for each of `categories`."""
    traces = [{"type": "bar", "y": values, "name": name} for name, values in series.items()]
    return build_figure(traces, build_category_axis(categories), {"title": y_title}, height=320)


def plot_learning_curves(run: Record, metric: str, translate: Translator) -> Figure | None:
    """Plot `metric`, "f1" or "loss", on dev and train by epoch, and mark the kept epoch.

    A cross-validated run shows its first fold. Return None if `run` has no history.
    """
    training = run.folds[0] if run.folds else run
    history, best_epoch = training.history, training.best_epoch
    if not (history and best_epoch):
        return None
    if metric == "f1":
        y_title, points = "F1", [(100 * epoch.dev.f1, 100 * epoch.train_f1) for epoch in history]
    else:
        y_title, points = translate("loss per sentence"), [(epoch.dev_loss, epoch.train_loss) for epoch in history]
    series = dict(zip((translate("dev"), translate("train")), zip(*points, strict=True), strict=True))
    traces = [
        {"x": list(range(1, len(values) + 1)), "y": values, "name": name, "mode": "lines+markers"}
        for name, values in series.items()
    ]
    best_epoch_line = {
        "type": "line",
        "x0": best_epoch,
        "x1": best_epoch,
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "line": {"dash": "dot", "color": GRAY},
        "label": {"text": translate("kept"), "textposition": "end", "font": {"size": 11, "color": GRAY}},
    }
    x_axis = {"title": translate("epoch"), "dtick": 1 + len(history) // 13}
    return build_figure(traces, x_axis, {"title": y_title}, height=300, shapes=[best_epoch_line])


def plot_reliability_diagram(bins: Sequence[CalibrationBin], translate: Translator) -> Figure:
    """Plot each bin's accuracy against its mean confidence, in percent. Marker size shows the entity count."""
    entity_counts = [calibration_bin.predicted for calibration_bin in bins]
    max_count = max(entity_counts)
    observed = {
        "x": [100 * calibration_bin.confidence for calibration_bin in bins],
        "y": [100 * calibration_bin.correct / calibration_bin.predicted for calibration_bin in bins],
        "name": translate("this run"),
        "mode": "lines+markers",
        "marker": {"size": [6 + 16 * (count / max_count) ** 0.5 for count in entity_counts], "color": BLUE},
        "customdata": entity_counts,
        "hovertemplate": "%{x:.1f}, %{y:.1f} (n = %{customdata:,})<extra></extra>",
    }
    diagonal = {
        "x": [0, 100],
        "y": [0, 100],
        "mode": "lines",
        "name": translate("ideal"),
        "line": {"dash": "dot", "color": GRAY},
    }
    x_axis, y_axis = {"title": translate("mean confidence")}, {"title": translate("accuracy")}
    return build_figure([observed, diagonal], x_axis, y_axis, height=360)


def select_scaling_series(records: Sequence[Record], board: Leaderboard) -> list[ScalingSeries]:
    """Return the first `_MAX_SCALING_SERIES` series on the test set of `board` that have several device counts."""
    runs = [run for run in records if run.corpus.test_digest == board.test_digest]
    all_series = [series for series in build_scaling_series(runs) if series.split_into_curves()]
    return all_series[:_MAX_SCALING_SERIES]


def plot_scaling(scaling_series: Sequence[ScalingSeries], translate: Translator) -> Figure:
    """Plot training throughput against device count, with one line for each series and parallelism mode."""
    curves = [(series.name, mode, steps) for series in scaling_series for mode, steps in series.split_into_curves()]
    has_several_device_names = len({steps[0].setup.device_name for _, _, steps in curves}) > 1
    traces = [
        {
            "x": [step.devices for step in steps],
            "y": [step.chars_per_second for step in steps],
            "name": f"{format_label(name)}, {translate(mode)}"
            + (f"<br>{escape_label(steps[0].setup.device_name)}" if has_several_device_names else ""),
            "mode": "lines+markers",
        }
        for name, mode, steps in curves
    ]
    x_axis = {"title": translate("devices"), "dtick": 1}
    y_axis = {"title": translate("train ch/s"), "rangemode": "tozero"}
    return build_figure(traces, x_axis, y_axis, height=320, showlegend=True)


def plot_transfer_curves(curves: Sequence[TransferCurve], translate: Translator) -> Figure:
    """Plot test F1 against transfer characters. An error bar is the standard deviation over seeds."""
    traces = [
        {
            "x": [point.characters for point in curve.points],
            "y": [100 * point.f1.mean for point in curve.points],
            "error_y": {"array": [point.f1.deviation and 100 * point.f1.deviation for point in curve.points]},
            "name": escape_label(curve.label),
            "mode": "lines+markers",
        }
        for curve in curves
    ]
    return build_figure(
        traces, {"title": translate("transfer characters")}, {"title": "F1"}, height=320, showlegend=True
    )
