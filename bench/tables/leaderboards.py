"""Tables of leaderboards. A table's notes state the protocol behind its scores."""

import re
from collections.abc import Sequence
from itertools import chain

from ..reporting.leaderboard import Entry, Leaderboard, get_published_scores
from .caveats import build_caveat_notes, format_tagged_label
from .cells import (
    TIE_MARKER,
    Cell,
    Table,
    Translator,
    build_interval_cell,
    build_mean_cell,
    build_number_cell,
    build_table_from_columns,
)
from .costs import COST_COLUMNS, build_cost_columns, build_setup_notes

FEW_SEEDS_NOTE = "With fewer than three seeds, a verdict holds for these checkpoints only."
NO_VERDICT_NOTE = "Ties were not tested, because a file of one system is missing or damaged."
_OVERALL_COST_HEADINGS = ("train s", "train ch/s", "predict ch/s", "peak MB", "params M")
_MATCH_DESCRIPTIONS = {"spans": "exact spans and types", "mentions": "each sentence's set of mentions and types"}
_MAX_ENTRIES_IN_LITERATURE_TABLE = 3
_BOARD_QUALIFIER_PATTERN = re.compile(r"(?<= \()(restricted|renamed|mentions)(?=\))")


def build_view_table(board: Leaderboard, view: str, output_format: str) -> Table:
    """Return the table of `view`: "overall", "per-type" or "cost". In a document format, "overall" is brief."""
    if view == "per-type":
        return build_per_type_table(board)
    if view == "cost":
        return build_cost_table(board)
    if output_format in ("markdown", "latex"):
        return build_overall_table(board, is_brief=True)
    return build_overall_table(board, cost_headings=_OVERALL_COST_HEADINGS)


def build_overall_table(
    board: Leaderboard, translate: Translator = str, cost_headings: Sequence[str] = (), is_brief: bool = False
) -> Table:
    """Return the main table. `cost_headings` select `COST_COLUMNS`; `is_brief` omits macro, dev and CLUE F1."""
    entries = board.entries
    columns = build_system_columns(entries, translate)
    columns["F1"] = build_f1_column(entries)
    columns[translate("95% interval")] = [build_interval_cell(entry.interval) for entry in entries]
    secondary_scores = {"P": "precision", "R": "recall"}
    if any(entry.f1_without_leaks for entry in entries):
        secondary_scores = {"F1 without leaks": "f1_without_leaks"} | secondary_scores
    if not is_brief:
        secondary_scores |= {"macro F1": "macro_f1", "dev F1": "dev_f1"}
        if board.built_in == "cluener":
            secondary_scores["CLUE F1"] = "clue_f1"
    for heading, field in secondary_scores.items():
        columns[translate(heading)] = [
            build_mean_cell(getattr(entry, field), shows_deviation=False) for entry in entries
        ]
    notes = [
        *build_protocol_notes(board, translate, omitted_kind="f1_without_leaks"),
        format_tie_note(translate) if entries[0].is_tied is not None else translate(NO_VERDICT_NOTE),
        *build_seed_notes(entries, translate),
    ]
    if cost_headings:
        columns |= build_cost_columns(entries, cost_headings, translate)
        notes += build_setup_notes(entries, translate)
    return build_table_from_columns(format_board_title(board, translate), columns, notes, corpus=board.label)


def build_per_type_table(board: Leaderboard, translate: Translator = str) -> Table:
    """Return each entry's F1 for each gold type."""
    entries = board.entries
    # The columns are a list and not a mapping, because a type may have the name of the first heading.
    columns = [[Cell(format_entry_label(entry, translate)) for entry in entries]]
    for entity_type in board.types:
        scores = [entry.per_type[entity_type].f1 for entry in entries]
        best_f1 = max(f1.mean for f1 in scores)
        marks_best = len(entries) > 1 and best_f1 > 0
        columns.append(
            [build_mean_cell(f1, shows_deviation=False, is_best=marks_best and f1.mean == best_f1) for f1 in scores]
        )
    supports = ", ".join(f"{entity_type} {entries[0].per_type[entity_type].support:,}" for entity_type in board.types)
    note = translate("Each type's {measure} is shown, and its best is marked. Gold entities: {supports}.")
    return Table(
        title=format_board_title(board, translate),
        headings=[translate("system"), *board.types],
        rows=list(zip(*columns, strict=True)),
        notes=[*build_protocol_notes(board, translate), note.format(measure=translate("F1"), supports=supports)],
        csv_key_columns={"corpus": board.label},
    )


def build_entry_types_table(entry: Entry, translate: Translator = str) -> Table:
    """Return one entry's precision, recall, F1 and support for each type."""
    rows = [
        [
            Cell(entity_type),
            *map(build_mean_cell, (scores.precision, scores.recall, scores.f1)),
            build_number_cell(scores.support),
        ]
        for entity_type, scores in entry.per_type.items()
    ]
    title = translate("{system}, by type").format(system=format_entry_label(entry, translate))
    notes = build_entry_caveat_notes([entry], translate)
    return Table(title, [translate("type"), "P", "R", "F1", translate("gold")], rows, notes)


def build_cost_table(board: Leaderboard, translate: Translator = str) -> Table:
    """Return each entry's F1 with all of `COST_COLUMNS`."""
    entries = board.entries
    columns = build_system_columns(entries, translate)
    columns["F1"] = build_f1_column(entries, shows_deviation=False)
    columns |= build_cost_columns(entries, [column.heading for column in COST_COLUMNS], translate)
    notes = [
        *build_entry_caveat_notes(entries, translate),
        translate("Rates count real characters. Prediction is from text to entities, and latency is of one sentence."),
        *build_setup_notes(entries, translate),
    ]
    return build_table_from_columns(format_board_title(board, translate), columns, notes, corpus=board.label)


def build_literature_table(board: Leaderboard, translate: Translator = str) -> Table | None:
    """Return the best entries among the corpus's published scores, or None if none of those apply to `board`."""
    published_scores = get_published_scores(board)
    if not published_scores:
        return None
    scored_rows = []
    for system, f1, citation in published_scores:
        provenance = translate("published"), translate(citation.protocol), translate(citation.source)
        scored_rows.append((f1, [Cell(translate(system)), build_number_cell(f1, 2), *map(Cell, provenance)]))
    entries = board.entries[:_MAX_ENTRIES_IN_LITERATURE_TABLE]
    for entry in entries:
        f1, label_cell = 100 * entry.f1.mean, Cell(format_entry_label(entry, translate), is_best=True)
        provenance = "zhner", translate("that of the leaderboard"), ""
        scored_rows.append((f1, [label_cell, build_number_cell(f1, 2), *map(Cell, provenance)]))
    return Table(
        title=translate("Beside published figures"),
        headings=[translate(heading) for heading in ("system", "F1", "measured by", "protocol", "source")],
        rows=[row for _, row in sorted(scored_rows, key=lambda scored_row: -scored_row[0])],
        notes=[
            *build_entry_caveat_notes(entries, translate),
            translate("Published figures follow other protocols, so they are not ranked with ours."),
        ],
    )


def format_board_label(label: str, translate: Translator) -> str:
    """Return a leaderboard's `label` with its qualifiers, such as "(restricted)", translated."""
    return _BOARD_QUALIFIER_PATTERN.sub(lambda match: translate(match[0]), label)


def format_board_title(board: Leaderboard, translate: Translator) -> str:
    title = translate("{corpus}: {count:,} test sentences").format(
        corpus=format_board_label(board.label, translate), count=board.test_sentences
    )
    return f"{title} ({translate(board.caveat)})" if board.caveat else title


def format_entry_label(entry: Entry, translate: Translator) -> str:
    return format_system_label(entry.label, [entry], translate)


def format_system_label(label: str, entries: Sequence[Entry], translate: Translator) -> str:
    """Return `label` followed by every tag that applies to one of a system's `entries`."""
    if any(entry.kind == "external" for entry in entries):
        label += f" [{translate('external')}]"
    return format_tagged_label(label, chain.from_iterable(entry.caveats for entry in entries), translate)


def build_entry_caveat_notes(entries: Sequence[Entry], translate: Translator, omitted_kind: str = "") -> list[str]:
    """Return the notes for the caveats of `entries`, except `omitted_kind`, which the table shows as a column."""
    scores = [(entry.label, [caveat for caveat in entry.caveats if caveat.kind != omitted_kind]) for entry in entries]
    return build_caveat_notes(scores, translate)


def build_system_columns(entries: Sequence[Entry], translate: Translator) -> dict[str, list[Cell]]:
    """Return the leading columns by heading: the label, the seed count and, with a grid, the settings tried."""
    columns = {
        translate("system"): [Cell(format_entry_label(entry, translate)) for entry in entries],
        translate("seeds"): [build_number_cell(len(entry.seeds)) for entry in entries],
    }
    if any(entry.setting_count > 1 for entry in entries):
        columns[translate("tried")] = [build_number_cell(entry.setting_count) for entry in entries]
    return columns


def build_f1_column(entries: Sequence[Entry], *, shows_deviation: bool = True) -> list[Cell]:
    """Return each entry's micro F1, with the best and its ties marked."""
    return [
        build_mean_cell(entry.f1, shows_deviation=shows_deviation, is_best=entry.is_best, is_tied=bool(entry.is_tied))
        for entry in entries
    ]


def build_protocol_notes(board: Leaderboard, translate: Translator, omitted_kind: str = "") -> list[str]:
    notes = [*build_entry_caveat_notes(board.entries, translate, omitted_kind), format_method_note(board, translate)]
    if any(entry.setting_count > 1 for entry in board.entries):
        notes.append(translate("A grid shows its best setting by mean dev F1, with the number tried."))
    return notes


def format_method_note(board: Leaderboard, translate: Translator) -> str:
    note = translate(
        "Micro-averaged percentages over {match}, as mean ± deviation over seeds, of the epoch that dev chose."
    )
    return note.format(match=translate(_MATCH_DESCRIPTIONS[board.match]))


def format_tie_note(translate: Translator) -> str:
    note = translate("The best is marked, and {mark} is not distinguishable from it (bootstrap, Holm-corrected, 5%).")
    return note.format(mark=TIE_MARKER)


def build_seed_notes(entries: Sequence[Entry], translate: Translator) -> list[str]:
    """Return the caveat on too few seeds if it applies to any of `entries`, or else no note."""
    return [] if all(entry.has_enough_seeds for entry in entries) else [translate(FEW_SEEDS_NOTE)]
