"""The commands that read stored results: `table`, `dashboard` and `compare`."""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ...corpora.characters import escape_control_characters
from ...corpora.errors import InputError
from ..metrics.scoring import Match
from . import errors, options, plots, selection
from .argument_types import parse_list, parse_path, parse_port, parse_setting
from .dashboard_process import run_dashboard_module
from .options import Arguments, Command, Parser
from .output import write_report
from .scaling import show_scaling

if TYPE_CHECKING:
    from ..store.records import Record


def show_table(arguments: Arguments) -> None:
    from ..reporting.lookup import filter_records_by_corpus, filter_records_by_system

    _check_paper_options(arguments)
    records = filter_records_by_corpus(options.load_records(arguments), arguments.corpus)
    records = filter_records_by_system(records, arguments.systems)
    if arguments.view == "paper":
        _show_paper_table(arguments, records)
    elif arguments.scaling:
        show_scaling(arguments, records)
    elif arguments.distillation:
        _show_transfer_curves(arguments, records)
    elif arguments.view == "rank":
        _show_standings(arguments, records)
    elif arguments.baseline:
        _show_ablations(arguments, records)
    else:
        show_leaderboards(arguments, records, arguments.view, arguments.match, arguments.all_settings)


def show_leaderboards(
    arguments: Arguments,
    records: Sequence["Record"],
    view: str = "overall",
    match: Match | None = None,
    all_settings: bool = False,
) -> None:
    """Print the leaderboards of `records`. Only the format and output options of `arguments` are used."""
    from ..reporting.significance import build_leaderboards_with_intervals
    from ..tables.leaderboards import build_view_table

    boards = build_leaderboards_with_intervals(records, match, all_settings)
    write_report(arguments, boards, lambda: [build_view_table(board, view, arguments.format) for board in boards])


def _show_transfer_curves(arguments: Arguments, records: Sequence["Record"]) -> None:
    from ..reporting.transfer_curves import build_transfer_curves
    from ..tables.transfer_curves import build_transfer_table

    curves = build_transfer_curves(records)
    write_report(arguments, curves, lambda: [build_transfer_table(curve) for curve in curves])


def _check_paper_options(arguments: Arguments) -> None:
    if arguments.view == "paper" and (arguments.scaling or arguments.distillation or arguments.baseline):
        raise InputError(
            "--distillation, --scaling and --baseline print tables of their own, so omit them or --view paper"
        )
    if arguments.view != "paper" and (arguments.literature or arguments.groups is not None):
        raise InputError("--literature and --groups are options of --view paper. Add --view paper.")


def _show_paper_table(arguments: Arguments, records: Sequence["Record"]) -> None:
    from ..reporting.paper import build_paper_sections
    from ..reporting.significance import build_leaderboards_with_intervals
    from ..tables.paper import build_paper_table

    boards = build_leaderboards_with_intervals(records, arguments.match, arguments.all_settings)
    if arguments.corpus:
        boards.sort(key=lambda board: arguments.corpus.index(board.corpus))
    sections = build_paper_sections(boards, arguments.groups, arguments.literature)
    write_report(arguments, sections, lambda: [build_paper_table(sections)])


def _show_standings(arguments: Arguments, records: Sequence["Record"]) -> None:
    from ..reporting.standings import rank_systems
    from ..tables.standings import build_standings_table

    standings = rank_systems(records, arguments.match, arguments.all_settings)
    write_report(arguments, standings, lambda: [build_standings_table(standings)])


def _show_ablations(arguments: Arguments, records: Sequence["Record"]) -> None:
    from ..reporting.significance import build_ablations
    from ..tables.reports import build_ablation_table

    ablations = build_ablations(records, arguments.baseline, arguments.match, arguments.all_settings)
    write_report(arguments, ablations, lambda: [build_ablation_table(ablation) for ablation in ablations])


def start_dashboard(arguments: Arguments) -> int:
    """Run the dashboard in a child process, and return its exit status."""
    flags = [f"--{name}={value}" for name in ("results", "corpus") for value in getattr(arguments, name) or ()]
    flags += [f"--{name}={value}" for name in ("export", "host", "port") if (value := getattr(arguments, name))]
    if arguments.published:
        flags.append("--published")
    try:
        # An interrupt kills it: it has no state to save, and Streamlit cannot shut down once its output is closed.
        return run_dashboard_module("zhner.dashboard", flags)
    except KeyboardInterrupt:
        return 0


def show_comparisons(arguments: Arguments) -> None:
    from ..reporting.lookup import filter_records_by_corpus
    from ..reporting.significance import compare_systems
    from ..store.records import read_records
    from ..tables.reports import build_comparison_table, format_verdict

    records = filter_records_by_corpus(read_records(*options.get_results_directories(arguments)), arguments.on)
    comparisons = compare_systems(arguments.first_system, arguments.second_system, records, arguments.match)
    verdicts = "\n".join(
        escape_control_characters(f"{comparison.corpus}: {format_verdict(comparison)}") for comparison in comparisons
    )
    write_report(arguments, comparisons, lambda: list(map(build_comparison_table, comparisons)), verdicts)


def add_commands(commands: Any) -> None:
    """Register this module's subcommands with the argparse subparsers `commands`."""
    options.add_command(
        commands,
        Command("table", "print the leaderboard, as text or for a paper", show_table),
        options.add_results_input_options,
        selection.add_match_option,
        options.add_format_options,
        _add_table_options,
    )
    options.add_command(
        commands, Command("dashboard", "serve or export the leaderboard site", start_dashboard), add_dashboard_options
    )
    plots.add_commands(commands)
    errors.add_commands(commands)
    options.add_command(
        commands,
        Command("compare", "test whether two systems differ significantly in F1", show_comparisons),
        options.add_results_input_options,
        selection.add_match_option,
        selection.add_corpus_filter_option,
        options.add_format_options,
        _add_compare_options,
    )


def add_dashboard_options(parser: Parser) -> None:
    add = parser.add_argument
    results_help = "a results directory; repeatable (default: results, and the published results)"
    add("--results", type=parse_path, action="append", metavar="DIR", help=results_help)
    add("--published", action="store_true", help="show the published results in addition to --results")
    add("--corpus", type=parse_list, action="extend", default=[], metavar="X,Y", help="new locations of moved corpora")
    add("--export", type=parse_path, metavar="DIR", help="write a static site to DIR instead of serving")
    add("--host", default="127.0.0.1", help="the address to bind (default: 127.0.0.1, reachable only locally)")
    add("--port", type=parse_port, help="the port to bind (default: the first free port from 8501)")


def _add_table_options(parser: Parser) -> None:
    add = parser.add_argument
    add("--corpus", type=parse_list, metavar="X,Y", help="show only these corpora, by their names in the table")
    add("--view", choices=["overall", "per-type", "cost", "rank", "paper"], default="overall", help="default: overall")
    add("--baseline", metavar="NAME", help="show an ablation: each system's F1 difference from system NAME")
    add("--all-settings", action="store_true", help="show every setting of a grid, not only the best by dev F1")
    add("--scaling", action="store_true", help="show throughput, efficiency and memory by device count")
    add(
        "--distillation", action="store_true", help="show each student's F1 by the characters that its teacher labelled"
    )
    selection.add_systems_option(parser)
    add("--literature", action="store_true", help="for --view paper: add the figures that others have published")
    groups_help = "for --view paper: add the F1 of groups of types, such as 'NAM=*.NAM' (default: the corpus's own)"
    add("--groups", type=_parse_type_groups, nargs="?", const={}, metavar="NAME=A+B,…", help=groups_help)


def _parse_type_groups(text: str) -> dict[str, list[str]]:
    """Parse `NAME=A+B,…` into each group's type patterns."""
    settings = list(map(parse_setting, parse_list(text)))
    groups = {name: [pattern.strip() for pattern in value.split("+")] for name, value in settings}
    if len(groups) < len(settings) or not all(all(patterns) for patterns in groups.values()):
        raise argparse.ArgumentTypeError(f"expected NAME=A+B,… with distinct names and no empty type, but got {text!r}")
    return groups


def _add_compare_options(parser: Parser) -> None:
    parser.add_argument("first_system", metavar="A", help=selection.SYSTEM_HELP)
    parser.add_argument("second_system", metavar="B", help="the system to compare with, specified like A")
