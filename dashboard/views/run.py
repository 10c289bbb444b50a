"""The Run page: one run's scores, reproduce command, learning curves, calibration, recipe and CRF transitions."""

import shlex
from collections.abc import Mapping, Sequence

from ...bench.reporting.leaderboard import format_recipe_value
from ...bench.reporting.pooling import flatten_cost
from ...bench.reporting.reproduction import build_reproduce_command
from ...bench.store.records import Record
from ...bench.store.transitions import read_transitions
from ...bench.tables import reports
from ...bench.tables.cells import Cell, Table, build_number_cell
from ...bench.tables.costs import COST_COLUMNS, PHASE_COLUMNS, CostColumn
from .. import figures
from ..markup import Tile
from ..renderer import Renderer
from .controls import select_run
from .systems import format_evaluation, has_description, render_description

_TIME_COLUMNS = (
    COST_COLUMNS[0],
    CostColumn("of which communication s", "communication_seconds", 1, 1),
    *PHASE_COLUMNS,
)


def render_page(renderer: Renderer) -> None:
    selection = select_run(renderer)
    if selection is None:
        return
    _, run = selection
    if has_description(run):
        render_description(renderer, run.name, run)
    _render_summary(renderer, run)
    _render_command(renderer, run)
    _render_learning_curves(renderer, run)
    left_column, right_column = renderer.create_columns(2)
    with left_column:
        with renderer.isolate_errors():
            _render_calibration(renderer, run)
        _render_hardware_and_cost(renderer, run)
    with right_column:
        _render_phases(renderer, run)
        _render_configuration(renderer, run)
    with renderer.isolate_errors():
        _render_transitions(renderer, run)


def _render_summary(renderer: Renderer, run: Record) -> None:
    translate = renderer.translate
    micro = run.scores.micro
    caption = f"P {100 * micro.precision:.2f} · R {100 * micro.recall:.2f}"
    tiles = [Tile(translate("Test F1"), f"{100 * micro.f1:.2f}", caption)]
    if run.dev_f1 is not None:
        caption = ""
        if run.history:
            caption = translate("epoch {best} of {count}").format(best=run.best_epoch, count=len(run.history))
        tiles.append(Tile(translate("dev F1"), f"{100 * run.dev_f1:.2f}", caption))
    if run.cost.train_seconds:
        caption = f"{run.cost.train_chars_per_second or 0:,.0f} {translate('characters a second')}"
        tiles.append(Tile(translate("train s"), f"{run.cost.train_seconds:,.0f}", caption))
    renderer.render_tiles(tiles)


def _render_command(renderer: Renderer, run: Record) -> None:
    translate = renderer.translate
    renderer.render_heading(translate("To make it again"))
    if command := build_reproduce_command(run, renderer.is_live, renderer.cache.records):
        renderer.render_text(command, "command")
    elif run.members:
        renderer.render_text(translate("The command needs the records of all members, and one is missing."), "note")
    else:
        message = translate("The predictions of {system} were submitted, so no zhner command makes them.")
        renderer.render_text(message.format(system=run.name), "note")
        if renderer.is_live:
            renderer.render_text(translate("This command scores the stored predictions again:"), "note")
            renderer.render_text(shlex.join(["zhner", "verify", "--results", str(run.directory)]), "command")


def _render_learning_curves(renderer: Renderer, run: Record) -> None:
    translate = renderer.translate
    curves = {
        metric: figure for metric in ("f1", "loss") if (figure := figures.plot_learning_curves(run, metric, translate))
    }
    if not curves:
        return
    renderer.render_heading(translate("Learning curves of the first fold" if run.folds else "Learning curves"))
    for column, (metric, figure) in zip(renderer.create_columns(2), curves.items(), strict=True):
        with column:
            renderer.render_figure(figure, file_stem=f"curves-{metric}")


def _render_calibration(renderer: Renderer, run: Record) -> None:
    if run.match != "spans":
        return
    analysis = renderer.cache.get_analysis(run)
    if analysis.calibration:
        renderer.render_heading(renderer.translate("Reliability of the confidences"))
        renderer.render_figure(
            figures.plot_reliability_diagram(analysis.calibration, renderer.translate), file_stem="calibration"
        )
        renderer.render_text(" ".join(reports.build_calibration_table(analysis, renderer.translate).notes), "note")


def _render_hardware_and_cost(renderer: Renderer, run: Record) -> None:
    translate = renderer.translate
    properties = {translate("finished"): f"{run.finished:%Y-%m-%d}"}
    properties |= _format_costs(renderer, run, COST_COLUMNS)
    if run.cost.cuda_graphs_fallback and renderer.is_live:
        properties[translate("trained without CUDA graphs")] = run.cost.cuda_graphs_fallback
    if environment := run.environment:
        properties |= {
            translate("set-up"): environment.format_description(translate),
            translate("platform"): environment.platform,
            translate("commit"): environment.commit or "-",
            **environment.versions,
        }
    _render_properties(renderer, translate("Hardware and cost"), properties)


def _render_phases(renderer: Renderer, run: Record) -> None:
    if run.cost.phase_seconds:
        _render_properties(renderer, renderer.translate("Time by phase"), _format_costs(renderer, run, _TIME_COLUMNS))


def _format_costs(renderer: Renderer, run: Record, columns: Sequence[CostColumn]) -> dict[str, str]:
    """Return the values of `columns` that `run` has, by translated heading."""
    costs = flatten_cost(run.cost)
    return {
        renderer.translate(heading): f"{costs[key] / unit:,.{decimals}f}"
        for heading, key, unit, decimals in columns
        if costs.get(key)
    }


def _render_configuration(renderer: Renderer, run: Record) -> None:
    """Render a trained run's recipe, an ensemble's member weights, or how an external system was run."""
    recipe = {key: format_recipe_value(key, value) for key, value in (run.recipe or {}).items() if value != ""}
    if recipe:
        _render_properties(renderer, renderer.translate("Recipe"), recipe)
    elif run.members:
        rows = [
            [Cell(member.name), Cell(str(member.seed)), build_number_cell(member.weight, 3)] for member in run.members
        ]
        headings = [renderer.translate(heading) for heading in ("system", "Seed", "weight")]
        renderer.render_table(Table(renderer.translate("Members' weights"), headings, rows))
    elif run.evaluation:
        _render_properties(renderer, renderer.translate("Evaluation"), format_evaluation(renderer, run.evaluation))


def _render_transitions(renderer: Renderer, run: Record) -> None:
    transitions = read_transitions(run.directory)
    if not transitions:
        return
    figure = figures.plot_heatmap(
        transitions.tags,
        transitions.tags,
        transitions.scores,
        ".1f",
        colorscale=figures.DIVERGING_COLOR_SCALE,
        zmid=0,
        showscale=True,
    )
    renderer.render_heading(renderer.translate("The CRF's transition scores"))
    renderer.render_figure(figure, file_stem="transitions")
    note = "From the row's tag to the column's. A blank is a step that the tag scheme forbids."
    renderer.render_text(renderer.translate(note), "note")


def _render_properties(renderer: Renderer, title: str, properties: Mapping[str, str]) -> None:
    rows = [[Cell(name), Cell(value)] for name, value in properties.items()]
    renderer.render_table(Table(title, ["", renderer.translate("value")], rows))
