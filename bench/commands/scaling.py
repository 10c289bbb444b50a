"""The report of `table --scaling`, which `run` also prints after several device counts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .options import Arguments
from .output import write_report

if TYPE_CHECKING:
    from ..store.records import Record


def show_scaling(arguments: Arguments, records: Sequence["Record"]) -> None:
    from ..reporting.scaling import build_scaling_series
    from ..tables.scaling import build_scaling_table

    all_series = build_scaling_series(records)
    write_report(arguments, all_series, lambda: [build_scaling_table(series) for series in all_series])
