"""The matrix of systems by corpora, with the overall rank."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ..reporting.standings import Standing
from .caveats import build_caveat_notes
from .cells import Cell, Table, Translator, build_number_cell, build_percent_cell
from .leaderboards import format_board_label, format_system_label


def build_standings_table(standings: Sequence[Standing], translate: Translator = str) -> Table:
    """Return a row for each of `standings`, with its F1 on each leaderboard. Those that count in the rank come first.

    The `selection` of an F1 cell names its leaderboard and entry.
    """
    ranked_labels = sorted({label for standing in standings for label in standing.f1})
    unranked_labels = sorted({label for standing in standings for label in standing.unranked_f1})
    board_names = {label: format_board_label(label, translate) for label in (*ranked_labels, *unranked_labels)}
    system_labels = [format_system_label(item.name, list(item.entries.values()), translate) for item in standings]
    # The columns are a list and not a mapping, because a corpus may have the name of another heading.
    columns = [(translate("system"), [Cell(label) for label in system_labels])]
    board_names_by_note = defaultdict(list)
    for label, name in board_names.items():
        caveats = [(standing.name, standing.caveats[label]) for standing in standings if label in standing.caveats]
        for note in build_caveat_notes(caveats, translate):
            board_names_by_note[note].append(name)
    notes = [f"{', '.join(names)}: {note}" for note, names in board_names_by_note.items()]
    notes.append(translate("Each corpus's column is the mean test F1 over seeds, and its best is marked."))
    if ranked_labels:
        columns += [
            (translate("rank"), [build_number_cell(standing.rank) for standing in standings]),
            (translate("mean rank"), [build_number_cell(standing.mean_rank, 2) for standing in standings]),
            (translate("mean F1"), [build_percent_cell(standing.mean_f1) for standing in standings]),
        ]
        notes.append(
            translate(
                "The mean rank compares each two systems on the corpora that both ran on, so a missing run neither "
                "helps nor hurts. The mean F1 is shown for the systems that ran on every corpus that counts."
            )
        )
    columns += [(name, _build_board_column(standings, label)) for label, name in board_names.items()]
    if unranked_labels:
        note = translate(
            "Not counted in the rank: {corpora}. A corpus counts once, by spans, if it compares ranked systems "
            "and is neither a demonstration nor another corpus's text."
        )
        notes.append(note.format(corpora=", ".join(board_names[label] for label in unranked_labels)))
    headings, cells = zip(*columns, strict=True)
    return Table(translate("Overall rank"), headings, list(zip(*cells, strict=True)), notes)


def _build_board_column(standings: Sequence[Standing], board_label: str) -> list[Cell]:
    entries = [standing.entries.get(board_label) for standing in standings]
    best_f1 = max(entry.f1.mean for entry in entries if entry)
    return [
        replace(
            build_percent_cell(entry.f1.mean),
            is_best=entry.f1.mean == best_f1,
            is_tied=bool(entry.is_tied),
            selection={"corpus": board_label, "system": entry.label},
        )
        if entry
        else build_percent_cell(None)
        for entry in entries
    ]
