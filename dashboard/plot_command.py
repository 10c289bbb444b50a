"""The entry point of the process that `zhner plot` starts. Its argument is a `PlotRequest` as JSON."""

import logging
import sys
from collections.abc import Callable, Sequence
from html import unescape

from plotly.graph_objects import Figure

from ..bench import console
from ..bench.commands.plots import PlotRequest
from ..bench.reporting import lookup
from ..bench.reporting.error_breakdown import Breakdown, load_breakdown
from ..bench.reporting.leaderboard import Entry, Leaderboard, build_leaderboards, select_best_run
from ..bench.reporting.transfer_curves import build_transfer_curves
from ..bench.store.records import Record, read_records
from ..bench.tables.caveats import build_caveat_notes
from ..bench.tables.cells import Translator
from ..bench.tables.leaderboards import build_entry_caveat_notes
from ..corpora.errors import InputError, build_unknown_name_error
from ..corpora.storage import write_atomically
from . import error_figures, figures, pareto_figure
from .figure_export import export_figure
from .i18n import get_translator

log = logging.getLogger("zhner")

# Returns the figure of a request, from the records under its results directories.
_FigureBuilder = Callable[[PlotRequest, Sequence[Record], Translator], Figure]


def main(request_json: str) -> int:
    """Write the requested figure, and return the exit status."""
    console.reopen_closed_streams()
    console.configure_logging()
    try:
        write_figure(PlotRequest.model_validate_json(request_json))
    except InputError as error:
        log.error("%s", error)
        return 2
    except KeyboardInterrupt:  # The parent process reports it.
        return 130
    return 0


def write_figure(request: PlotRequest) -> None:
    """Write the figure to `request.output`. A file that exists there is replaced only on success."""
    file_format = request.output.suffix.lower().removeprefix(".")
    content = export_figure(build_requested_figure(request), file_format, request.width, request.height)
    try:
        with write_atomically(request.output.resolve()) as path:
            path.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write {request.output}: {error.strerror}") from error


def build_requested_figure(request: PlotRequest) -> Figure:
    """Return the figure, and log what its caption must say: the run, the set-up, omissions and caveats."""
    records = lookup.filter_records_by_system(read_records(*request.results_directories), request.systems)
    return _FIGURE_BUILDERS[request.figure](request, records, get_translator(request.language))


def _build_pareto_figure(request: PlotRequest, records: Sequence[Record], translate: Translator) -> Figure:
    board = _select_board(request, records)
    figure = pareto_figure.plot_pareto_front(board, translate)
    if figure is None:
        raise InputError(f"no system on {board.label} has a measured prediction throughput")
    log.info("%s", pareto_figure.format_pareto_note(board, translate))
    traces = figure.to_dict()["data"]
    points = [point for trace in traces for point in zip(trace["hovertext"], trace["text"], strict=True)]
    if names := [unescape(name) for name, label in points if not label]:  # A page shows these on hover.
        log.warning("there is no room to label %s. Plot fewer systems with --systems.", ", ".join(names))
    _log_caveats(board.entries, translate)
    return figure


def _build_types_figure(request: PlotRequest, records: Sequence[Record], translate: Translator) -> Figure:
    board = _select_board(request, records)
    if len(board.entries) > figures.MAX_PLOTTED_SYSTEMS:
        log.warning("only the best %d systems are shown. Choose others with --systems.", figures.MAX_PLOTTED_SYSTEMS)
    _log_caveats(board.entries, translate)
    return figures.plot_type_f1(board, translate)


def _build_scaling_figure(request: PlotRequest, records: Sequence[Record], translate: Translator) -> Figure:
    boards = _filter_boards(_require_boards(request, records), request.board_name)
    boards = [board for board in boards if figures.select_scaling_series(records, board)]
    if not boards:
        raise InputError("no system was trained on several device counts. Repeat a run with --devices N.")
    return figures.plot_scaling(figures.select_scaling_series(records, _select_only_board(boards)), translate)


def _build_distillation_figure(request: PlotRequest, records: Sequence[Record], translate: Translator) -> Figure:
    board = _select_board(request, [run for run in records if run.distillation] or records)
    curves = build_transfer_curves([run for run in records if run.corpus.test_digest == board.test_digest])
    for note in build_caveat_notes([(curve.label, curve.caveats) for curve in curves], translate):
        log.info("%s", note)
    return figures.plot_transfer_curves(curves, translate)


def _build_confusion_figure(request: PlotRequest, records: Sequence[Record], translate: Translator) -> Figure:
    breakdown = _load_breakdown(request, records, translate)
    return error_figures.plot_confusion(breakdown, translate, as_percentages=request.as_percentages)


def _build_precision_recall_figure(request: PlotRequest, records: Sequence[Record], translate: Translator) -> Figure:
    curves = _load_breakdown(request, records, translate).curves
    if not curves:
        raise InputError("precision-recall curves need confidences and the corpus. If it has moved, pass --location.")
    return error_figures.plot_precision_recall(curves, translate)


def _build_curves_figure(request: PlotRequest, records: Sequence[Record], translate: Translator) -> Figure:
    run = _select_run(request, records, translate)
    figure = figures.plot_learning_curves(run, request.metric, translate)
    if figure is None:
        raise InputError(f"{run.name} has no learning curves, because its kind is {run.kind!r}, not 'trained'")
    if run.folds:
        log.info("the curves are those of the first fold")
    return figure


def _load_breakdown(request: PlotRequest, records: Sequence[Record], translate: Translator) -> Breakdown:
    run = _select_run(request, records, translate)
    if run.match != "spans":
        raise InputError(f"{run.name} has no entity offsets, which this figure needs")
    return load_breakdown([run], request.corpus_locations)


def _select_run(request: PlotRequest, records: Sequence[Record], translate: Translator) -> Record:
    entry = _select_entry(request, records)
    run = select_best_run(entry.runs)
    log.info("the run is %s%s", run.directory, ", the best seed by dev F1" if len(entry.runs) > 1 else "")
    _log_caveats([entry], translate)
    return run


def _select_board(request: PlotRequest, records: Sequence[Record]) -> Leaderboard:
    return _select_only_board(_filter_boards(_require_boards(request, records), request.board_name))


def _select_entry(request: PlotRequest, records: Sequence[Record]) -> Entry:
    """Return the entry of `request.system`, which may be omitted if the leaderboard has only one."""
    if request.system is None:
        board = _select_board(request, records)
        if len(board.entries) > 1:
            labels = "; ".join(entry.label for entry in board.entries)
            raise InputError(f"name one of the systems on {board.label}: {labels}")
        return board.entries[0]
    pairs = lookup.resolve_system(request.system, records, None)
    labels = {board.label for board in _filter_boards([board for board, _ in pairs], request.board_name)}
    return lookup.select_only_entry(request.system, [pair for pair in pairs if pair[0].label in labels])[1]


def _require_boards(request: PlotRequest, records: Sequence[Record]) -> list[Leaderboard]:
    if not records:
        locations = " or ".join(map(str, request.results_directories))
        raise InputError(f"there are no results to plot in {locations}. Pass --results DIR or --published.")
    return build_leaderboards(records)


def _filter_boards(boards: list[Leaderboard], name: str | None) -> list[Leaderboard]:
    """Return the leaderboard with the label `name`, or else those of the corpus `name`, or all for None."""
    matches = [board for board in boards if board.label == name]
    matches = matches or [board for board in boards if name in (board.corpus, None)]
    if not matches:
        raise build_unknown_name_error("corpus", name or "", [board.label for board in boards])
    return matches


def _select_only_board(boards: Sequence[Leaderboard]) -> Leaderboard:
    if len(boards) > 1:
        raise InputError(f"select one corpus with --corpus: {'; '.join(board.label for board in boards)}")
    return boards[0]


def _log_caveats(entries: Sequence[Entry], translate: Translator) -> None:
    for note in build_entry_caveat_notes(entries, translate):
        log.warning("%s", note)


_FIGURE_BUILDERS: dict[str, _FigureBuilder] = {
    "pareto": _build_pareto_figure,
    "confusion": _build_confusion_figure,
    "precision-recall": _build_precision_recall_figure,
    "types": _build_types_figure,
    "curves": _build_curves_figure,
    "scaling": _build_scaling_figure,
    "distillation": _build_distillation_figure,
}

if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
