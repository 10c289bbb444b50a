"""The Plotly figures of a `Breakdown`: error kinds, confusion and precision-recall curves."""

from collections.abc import Mapping

from plotly.colors import qualitative
from plotly.graph_objects import Figure

from ..bench.metrics.precision_recall import Curve
from ..bench.metrics.scoring import ERROR_KINDS
from ..bench.reporting.error_breakdown import Breakdown, ConfusionCount
from ..bench.tables.cells import Translator
from ..bench.tables.error_tables import (
    build_confusion_matrix,
    format_confusion,
    format_confusion_label,
    format_error_kind,
)
from . import figures
from .figure_style import build_figure, escape_label, format_label

# With more types than colors, the line style tells them apart.
_CURVE_COLORS, _CURVE_DASHES = qualitative.D3, ("solid", "dash", "dot")


def plot_error_kinds(breakdown: Breakdown, translate: Translator) -> Figure:
    tallies = {kind: breakdown.kinds[kind] for kind in ERROR_KINDS if kind != "correct"}
    series = {
        translate("gold"): [tally.gold for tally in tallies.values()],
        translate("predicted"): [tally.predicted for tally in tallies.values()],
    }
    labels = [format_error_kind(kind, translate) for kind in tallies]
    return figures.plot_grouped_bars(labels, series, translate("entities"))


def plot_confusion(breakdown: Breakdown, translate: Translator, *, as_percentages: bool = False) -> Figure:
    """Plot the cells of `build_confusion_matrix` as entity counts, or as percentages of their rows."""

    def format_hover_text(cell: ConfusionCount) -> str:
        counts = {"entities": cell.entities, "sentences": cell.sentences}
        lines = [f"{translate(name)}: {count:,}" for name, count in counts.items() if count is not None]
        return "<br>".join([escape_label(format_confusion(cell, translate)), *lines])

    gold_labels, predicted_labels, matrix = build_confusion_matrix(breakdown)
    counts = [[cell.entities for cell in row] for row in matrix]
    if as_percentages:
        values = [[100 * count / sum(row) if count else None for count in row] for row in counts]
        value_format, color_limit = ".0f", 100
    else:
        values, value_format = [[count or None for count in row] for row in counts], ",d"
        # The color scale follows the off-diagonal counts, which the much larger diagonal would make invisible.
        color_limit = 1.5 * max(
            (cell.entities for cell in breakdown.confusion if cell.gold != cell.predicted), default=1
        )
    return figures.plot_heatmap(
        [format_confusion_label(label, translate) for label in gold_labels],
        [format_confusion_label(label, translate) for label in predicted_labels],
        values,
        value_format,
        axis_titles=(translate("predicted"), translate("gold")),
        zmin=0,
        zmax=color_limit,
        hovertext=[list(map(format_hover_text, row)) for row in matrix],
        hovertemplate="%{hovertext}<extra></extra>",
    )


def plot_precision_recall(curves: Mapping[str, Curve], translate: Translator) -> Figure:
    """Plot each type's precision against its recall, in percent. A marker shows the scores without a threshold."""
    traces = []
    for index, (entity_type, curve) in enumerate(curves.items()):
        points = [point for point in curve if point.counts.predicted]
        dash_index, color_index = divmod(index, len(_CURVE_COLORS))
        trace = {
            "x": [100 * point.score.recall for point in points],
            "y": [100 * point.score.precision for point in points],
            "customdata": [point.threshold for point in points],
            "name": format_label(entity_type),
            "mode": "lines+markers",
            "line": {"color": _CURVE_COLORS[color_index], "dash": _CURVE_DASHES[dash_index % len(_CURVE_DASHES)]},
            "marker": {"size": [0 if point.threshold else 9 for point in points], "opacity": 1},
            "hovertemplate": f"{translate('threshold')} %{{customdata}}: P %{{y:.1f}}, R %{{x:.1f}}",
        }
        traces.append(trace)
    x_axis = {"title": translate("recall"), "range": [0, 101]}
    return build_figure(traces, x_axis, {"title": translate("precision")}, height=460, showlegend=True)
