"""The time, throughput and memory columns of a leaderboard, and the set-ups that they were measured on."""

from collections.abc import Sequence
from typing import NamedTuple

from ..reporting.leaderboard import Entry
from ..store.records import Setup
from .cells import Cell, Translator, build_number_cell


class CostColumn(NamedTuple):
    """A column that shows `Entry.cost[key] / divisor`."""

    heading: str
    key: str
    divisor: float
    decimals: int


COST_COLUMNS = (
    CostColumn("train s", "train_seconds", 1, 1),
    CostColumn("train ch/s", "train_chars_per_second", 1, 0),
    CostColumn("predict ch/s", "predict_chars_per_second", 1, 0),
    CostColumn("latency ms", "latency_ms", 1, 2),
    CostColumn("peak MB", "peak_memory_bytes", 1e6, 0),
    CostColumn("params M", "parameters", 1e6, 2),
)
# With "train s", the phases add up to the wall time.
PHASE_COLUMNS = (
    CostColumn("start-up s", "startup_seconds", 1, 1),
    CostColumn("warm-up s", "warmup_seconds", 1, 1),
    CostColumn("evaluation s", "evaluation_seconds", 1, 1),
    CostColumn("saving s", "saving_seconds", 1, 1),
    CostColumn("testing s", "testing_seconds", 1, 1),
    CostColumn("scoring s", "scoring_seconds", 1, 1),
    CostColumn("wall s", "wall_seconds", 1, 1),
)


def build_cost_columns(
    entries: Sequence[Entry], headings: Sequence[str], translate: Translator
) -> dict[str, list[Cell]]:
    """Return the `COST_COLUMNS` in `headings`. All of them come with `PHASE_COLUMNS`, if some entry has phases."""
    selected_columns = tuple(column for column in COST_COLUMNS if column.heading in headings)
    if selected_columns == COST_COLUMNS and any("wall_seconds" in entry.cost for entry in entries):
        selected_columns += PHASE_COLUMNS
    columns = {
        translate(heading): [
            build_number_cell(entry.cost[key] / divisor if key in entry.cost else None, decimals) for entry in entries
        ]
        for heading, key, divisor, decimals in selected_columns
    }
    setup_ids = _assign_setup_ids(entries)
    if len(setup_ids) > 1:
        columns[translate("set-up")] = [
            build_number_cell(setup_ids[entry.setup] if entry.setup else None) for entry in entries
        ]
    return columns


def build_setup_notes(entries: Sequence[Entry], translate: Translator) -> list[str]:
    setup_ids = _assign_setup_ids(entries)
    descriptions = {setup_id: setup.format_description(translate) for setup, setup_id in setup_ids.items()}
    if len(descriptions) < 2:
        return [f"{translate('Set-up')}: {description}." for description in descriptions.values()]
    notes = [f"{translate('Set-up')} {setup_id}: {description}." for setup_id, description in descriptions.items()]
    return [*notes, translate("Speed and memory compare only within one set-up.")]


def _assign_setup_ids(entries: Sequence[Entry]) -> dict[Setup, int]:
    """Number the distinct set-ups from 1, in order of first occurrence."""
    setups = dict.fromkeys(entry.setup for entry in entries if entry.setup)
    return {setup: setup_id for setup_id, setup in enumerate(setups, 1)}
