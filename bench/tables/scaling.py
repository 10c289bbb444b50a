"""The table of throughput by device count."""

from ..reporting.scaling import ScalingSeries, ScalingStep
from .cells import Cell, Table, Translator, build_number_cell, build_percent_cell, build_table_from_columns


def build_scaling_table(series: ScalingSeries, translate: Translator = str) -> Table:
    """Return the throughput, efficiency, share of communication and memory of each step of `series`."""
    steps = series.steps
    columns = {
        "way": [Cell(_format_parallelism(step, translate)) for step in steps],
        "devices": [build_number_cell(step.devices) for step in steps],
        "threads": [build_number_cell(step.setup.threads) for step in steps],
        "accumulate": [build_number_cell(step.setup.accumulation) for step in steps],
        "runs": [build_number_cell(step.run_count) for step in steps],
        "train ch/s": [build_number_cell(step.chars_per_second) for step in steps],
        "per device": [build_number_cell(step.chars_per_second_per_device) for step in steps],
        "efficiency %": [build_percent_cell(step.efficiency, 0) for step in steps],
    }
    if any(step.communication_share is not None for step in steps):
        columns["communication %"] = [build_percent_cell(step.communication_share, 0) for step in steps]
    columns["MB per device"] = [build_number_cell(step.peak_memory_bytes_per_device / 1e6) for step in steps]
    system, corpus = f"{series.name}-{series.recipe_digest[:8]}", f"{series.corpus}-{series.data_digest[:8]}"
    title = f"{system}, {corpus}: {steps[0].setup.device_name}, {steps[0].setup.precision}"
    translated_columns = {translate(heading): cells for heading, cells in columns.items()}
    return build_table_from_columns(title, translated_columns, corpus=corpus, system=system)


def _format_parallelism(step: ScalingStep, translate: Translator) -> str:
    multi_device_mode = "spread" if step.setup.spread > 1 else "DDP"
    mode = translate("alone" if step.devices == 1 else multi_device_mode)
    return f"{mode}, CUDA graphs" if step.setup.cuda_graphs else mode
