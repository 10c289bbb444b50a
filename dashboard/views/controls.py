"""The controls that pages share: select boxes, pagination, table downloads and the caveats of the selection."""

from collections.abc import Callable, Iterable, Sequence

from ...bench.reporting.caveats import collect_caveats
from ...bench.reporting.leaderboard import Entry, Leaderboard
from ...bench.store.records import Record
from ...bench.tables.cells import Table, Translator
from ...bench.tables.formats import FORMATS, format_csv
from ...bench.tables.leaderboards import build_entry_caveat_notes, format_board_label, format_entry_label
from ...corpora.catalog import CORPORA, CorpusSource
from ..renderer import PAGE_NUMBER_KEY, Downloads, Renderer


def build_options(values: Iterable[str]) -> dict[str, str]:
    """Return options for `Renderer.select_option` whose display names equal their values."""
    return {value: value for value in values}


def build_table_downloads(file_stem: str, build_table: Callable[[], Table], translate: Translator) -> Downloads:
    """Return the downloads of a table as LaTeX, Markdown and CSV. `build_table` is called only on a click."""
    return {
        f"{file_stem}.tex": lambda: FORMATS["latex"]([build_table()]),
        f"{file_stem}.md": lambda: FORMATS["markdown"]([build_table()]),
        f"{file_stem}.csv": lambda: format_csv([build_table()], translate),
    }


def render_caveats(renderer: Renderer, entries: Sequence[Entry]) -> None:
    """Render the caveats of `entries` as one warning, for the tiles and figures that have no notes of their own."""
    if notes := build_entry_caveat_notes(entries, renderer.translate):
        renderer.render_text(" ".join(notes), "warning")


def select_board(renderer: Renderer, *, requires_spans: bool = False) -> Leaderboard | None:
    """Return the selected leaderboard.

    With `requires_spans`, a board that is scored by mentions, which have no offsets, gives a warning and None.
    """
    boards = renderer.cache.get_boards()
    options = {label: format_corpus_name(board, renderer.translate) for label, board in boards.items()}
    board = boards[renderer.select_option("corpus", "Corpus", options, is_route=True)]
    if requires_spans and board.match != "spans":
        renderer.render_text(renderer.translate("These results have no offsets, which this page needs."), "warning")
        return None
    return board


def get_corpus_source(board: Leaderboard) -> CorpusSource | None:
    """Return the catalog entry of the corpus of `board`, or None for a custom corpus."""
    return CORPORA.get(board.runs[0].corpus.origin)


def format_corpus_name(board: Leaderboard, translate: Translator) -> str:
    """Return the label of `board` with its corpus's Chinese name, so that typing either one finds it."""
    label, source = format_board_label(board.label, translate), get_corpus_source(board)
    return f"{label} · {source.chinese_name}" if source and source.chinese_name else label


def select_entry(
    renderer: Renderer, entries: Sequence[Entry], key: str = "system", label: str = "System", *, is_route: bool = True
) -> Entry:
    """Return the selected one of `entries`. The other parameters are those of `Renderer.select_option`."""
    entries_by_label = {entry.label: entry for entry in entries}
    options = {entry.label: format_entry_label(entry, renderer.translate) for entry in entries}
    return entries_by_label[renderer.select_option(key, label, options, is_route=is_route)]


def select_seed(renderer: Renderer, entry: Entry) -> Record:
    """Return the run of `entry` with the selected seed."""
    runs_by_seed = {"-" if run.seed is None else str(run.seed): run for run in entry.runs}
    return runs_by_seed[renderer.select_option("seed", "Seed", build_options(runs_by_seed))]


def select_page_number(renderer: Renderer, page_count: int, anchor: str) -> int:
    """Render a page selector with Previous and Next, which scroll to the heading `anchor`. Pages start at 1."""
    translate = renderer.translate
    select_column, button_column, *_ = renderer.create_columns(4)
    with select_column:
        options = build_options(map(str, range(1, page_count + 1)))
        page_number = int(renderer.select_option(PAGE_NUMBER_KEY, "Page", options))

    def build_url(target: int) -> str | None:
        selection = {PAGE_NUMBER_KEY: str(target)}
        return renderer.build_current_url(anchor=anchor, **selection) if 1 <= target <= page_count else None

    with button_column:
        previous_text, next_text = f"← {translate('Previous')}", f"{translate('Next')} →"
        renderer.render_buttons({previous_text: build_url(page_number - 1), next_text: build_url(page_number + 1)})
    return page_number


def select_run(renderer: Renderer, *, requires_spans: bool = False) -> tuple[Leaderboard, Record] | None:
    """Render a row of corpus, system and seed select boxes, and return the selected run with its leaderboard.

    The run's caveats follow the row. `requires_spans` and a result of None are as in `select_board`.
    """
    corpus_column, system_column, seed_column = renderer.create_columns(3)
    with corpus_column:
        board = select_board(renderer, requires_spans=requires_spans)
    if board is None:
        return None
    with system_column:
        entry = select_entry(renderer, board.entries)
    with seed_column:
        run = select_seed(renderer, entry)
    for caveat in collect_caveats([run], run.f1_without_leaks.get(run.match)):
        renderer.render_text(caveat.format_message(renderer.translate), "warning")
    return board, run
