"""The table of F1 by transfer characters."""

from ..reporting.transfer_curves import TransferCurve
from .cells import Cell, Table, build_mean_cell, build_number_cell, build_table_from_columns


def build_transfer_table(curve: TransferCurve) -> Table:
    points = curve.points
    columns: dict[str, list[Cell]] = {
        "budget": [build_number_cell(point.budget) for point in points],
        "transfer characters": [build_number_cell(point.characters) for point in points],
        "seeds": [build_number_cell(len(point.seeds)) for point in points],
        "dev F1": [build_mean_cell(point.dev_f1) for point in points],
        "F1": [build_mean_cell(point.f1) for point in points],
        "labelling s": [build_number_cell(point.labelling_seconds) for point in points],
        "train s": [build_number_cell(point.train_seconds) for point in points],
    }
    title = f"{curve.corpus}: {curve.label}, distilled from {curve.teacher}"
    notes = [caveat.message for caveat in curve.caveats]
    return build_table_from_columns(title, columns, notes, corpus=curve.corpus, system=curve.label)
