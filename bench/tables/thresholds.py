"""The tables of precision-recall curves and of the confidence thresholds chosen on dev."""

from collections.abc import Mapping

from ..metrics.precision_recall import Curve, get_counts_at
from ..metrics.scoring import Score, compute_score
from ..reporting.thresholds import ThresholdReport
from .cells import Cell, Table, Translator, build_number_cell, build_percent_cell, build_table_from_columns

_LISTED_THRESHOLDS = (0, 0.5, 0.7, 0.9, 0.99)


def build_curves_table(curves: Mapping[str, Curve]) -> Table:
    """Return each type's precision and recall at a few thresholds."""
    columns = {"type": [Cell(entity_type) for entity_type in curves]}
    for threshold in _LISTED_THRESHOLDS:
        counts = [get_counts_at(curve, threshold) for curve in curves.values()]
        scores = [compute_score([item]) if item.predicted else None for item in counts]
        columns[f"P at {threshold}"] = [build_percent_cell(score and score.precision, 1) for score in scores]
        columns[f"R at {threshold}"] = [build_percent_cell(score.recall if score else 0, 1) for score in scores]
    note = "These are test scores. `zhner thresholds` chooses thresholds on dev."
    return build_table_from_columns("Precision and recall by minimum confidence", columns, [note])


def build_thresholds_table(report: ThresholdReport, translate: Translator = str) -> Table:
    """Return each type's threshold with its dev and test scores, and their micro averages."""
    items = report.types.values()
    rows = [*items, report.micro]
    columns = {
        translate("type"): [Cell(name) for name in (*report.types, translate("micro"))],
        translate("threshold"): [
            *(Cell(f"{item.threshold:g}", {"": item.threshold}) for item in items),
            build_number_cell(None),
        ],
        translate("kept on dev"): [
            *(build_number_cell(item.dev_kept) for item in items),
            build_number_cell(sum(item.dev_kept for item in items)),
        ],
    }
    columns |= _build_score_columns(translate("dev"), [row.dev for row in rows])
    notes = []
    if report.micro.test:
        columns |= _build_score_columns(translate("test"), [row.test for row in rows])
        columns |= _build_score_columns(translate("unfiltered test"), [row.unfiltered_test for row in rows])
    else:
        notes.append(translate("Under cross-validation, dev sentences are also test sentences, so test is not scored."))
    if unreached_types := [name for name, item in report.types.items() if not item.reaches_target]:
        note = translate("No threshold reaches the target for {types}. The most precise one is shown.")
        notes.append(note.format(types=", ".join(unreached_types)))
    if report.target_precision is None:
        title = translate("Thresholds for the best F1 on dev")
    else:
        title = translate("Thresholds for a precision of {target:g}% on dev").format(
            target=100 * report.target_precision
        )
    return build_table_from_columns(title, columns, notes)


def _build_score_columns(split_name: str, scores: list[Score | None]) -> dict[str, list[Cell]]:
    return {
        f"{split_name} {heading}": [build_percent_cell(score and getattr(score, field)) for score in scores]
        for heading, field in (("P", "precision"), ("R", "recall"), ("F1", "f1"))
    }
