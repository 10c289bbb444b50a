"""A paper's main table: systems by corpora, with precision, recall and F1."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain

from ..reporting.leaderboard import Entry, Leaderboard, group_by
from ..reporting.literature import Citation
from ..reporting.paper import PaperSection
from ..reporting.standings import compute_standings
from .cells import Cell, Table, Translator, build_interval_cell, build_mean_cell, build_number_cell
from .leaderboards import (
    NO_VERDICT_NOTE,
    build_entry_caveat_notes,
    build_f1_column,
    build_seed_notes,
    format_board_label,
    format_board_title,
    format_method_note,
    format_system_label,
    format_tie_note,
)

# One system's entries, keyed by leaderboard label.
_RowEntries = Mapping[str, Entry]


def build_paper_table(sections: Sequence[PaperSection], translate: Translator = str) -> Table:
    """Return one table for `sections`: a row for each system by overall rank, then one for each published system."""
    boards = [section.leaderboard for section in sections]
    rows = [
        [
            Cell(format_system_label(label, list(entries.values()), translate)),
            _build_seed_count_cell(entries),
            *chain.from_iterable(_build_score_cells(section, entries) for section in sections),
        ]
        for label, entries in _group_entries_into_rows(boards).items()
    ]
    distinct_citations = dict.fromkeys(score.citation for section in sections for score in section.literature)
    citation_groups = group_by(distinct_citations, lambda citation: citation.protocol)
    citations = list(chain.from_iterable(citation_groups))
    heading_parts = [("", translate("system")), ("", translate("seeds"))]
    for section in sections:
        headings = ["P", "R", "F1", *(f"{name} F1" for name in section.groups)]
        heading_parts += [(format_board_label(section.leaderboard.label, translate), heading) for heading in headings]
    notes = [*dict.fromkeys(format_method_note(board, translate) for board in boards), format_tie_note(translate)]
    notes += build_seed_notes([entry for board in boards for entry in board.entries], translate)
    if citations:
        notes.append(translate("Published figures follow other protocols, so they are not ranked with ours."))
    references = [
        f"{translate(group[0].protocol)}: "
        + "; ".join(f"[{citations.index(citation) + 1}] {translate(citation.source)}" for citation in group)
        + "."
        for group in citation_groups
    ]
    return Table(
        title=translate("Test precision, recall and F1"),
        headings=[" ".join(filter(None, parts)) for parts in heading_parts],
        rows=[*rows, *_build_literature_rows(sections, citations, translate)],
        notes=notes,
        footnotes=[*(_format_footnote(section, translate) for section in sections), *references],
        heading_parts=heading_parts,
        rule_index=len(rows) if citations else None,
    )


def _group_entries_into_rows(boards: Sequence[Leaderboard]) -> dict[str, _RowEntries]:
    """Return the entries of each row by its label, which is the system's name unless a leaderboard repeats that."""
    repeated_names = {
        entries[0].name
        for board in boards
        for entries in group_by(board.entries, lambda entry: entry.name)
        if len(entries) > 1
    }
    order = {standing.name: index for index, standing in enumerate(compute_standings(boards))}
    pairs = sorted(
        ((board, entry) for board in boards for entry in board.entries), key=lambda pair: order[pair[1].name]
    )
    rows: dict[str, dict[str, Entry]] = {}
    for board, entry in pairs:
        rows.setdefault(entry.label if entry.name in repeated_names else entry.name, {})[board.label] = entry
    return dict(rows)


def _build_seed_count_cell(entries: _RowEntries) -> Cell:
    counts = [len(entry.seeds) for entry in entries.values()]
    low, high = min(counts), max(counts)
    return Cell(str(low) if low == high else f"{low}–{high}", {" low": low, " high": high})


def _build_score_cells(section: PaperSection, entries: _RowEntries) -> list[Cell]:
    entry = entries.get(section.leaderboard.label)
    if entry is None:
        return [build_mean_cell(None)] * (3 + len(section.groups))
    group_scores = [group.scores[entry.label] for group in section.groups.values()]
    return [
        build_mean_cell(entry.precision, shows_deviation=False),
        build_mean_cell(entry.recall, shows_deviation=False),
        *build_f1_column([entry]),
        *(build_mean_cell(score.f1, is_best=score.is_best, is_tied=score.is_tied) for score in group_scores),
    ]


def _build_literature_rows(
    sections: Sequence[PaperSection], citations: Sequence[Citation], translate: Translator
) -> list[list[Cell]]:
    """Return a row for each published system, and another for each further figure that it has on one corpus."""
    empty_cell = build_number_cell(None)
    f1_cells: dict[tuple[str, int], dict[int, Cell]] = {}
    for section_index, section in enumerate(sections):
        occurrences: Counter[str] = Counter()
        for system, f1, citation in section.literature:
            occurrences[system] += 1
            number = citations.index(citation) + 1
            cell = Cell(f"{f1:.2f} [{number}]", {"": f1, " reference": number})
            f1_cells.setdefault((system, occurrences[system]), {})[section_index] = cell
    rows = []
    for (system, _), cells in f1_cells.items():
        row = [Cell(f"{translate(system)} [{translate('published')}]"), build_interval_cell(None)]
        for section_index, section in enumerate(sections):
            row += [empty_cell, empty_cell, cells.get(section_index, empty_cell), *[empty_cell] * len(section.groups)]
        rows.append(row)
    return rows


def _format_footnote(section: PaperSection, translate: Translator) -> str:
    """Return the corpus's size and caveat, followed by what else qualifies its columns."""
    board = section.leaderboard
    grid_note = translate("{system} is the best of {count} settings by mean dev F1.")
    notes = [
        f"{format_board_title(board, translate)}.",
        *(f"{name}: {', '.join(group.types)}." for name, group in section.groups.items()),
        *build_entry_caveat_notes(board.entries, translate),
        *(
            grid_note.format(system=entry.label, count=entry.setting_count)
            for entry in board.entries
            if entry.setting_count > 1
        ),
    ]
    if board.entries[0].is_tied is None:
        notes.append(translate(NO_VERDICT_NOTE))
    return " ".join(notes)
