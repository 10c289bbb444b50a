"""Resolve the systems and corpora that a user names, and reload the corpus that a record was scored on."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from ...corpora.corpus import Corpus
from ...corpora.errors import InputError, build_unknown_name_error, format_name_hint
from ...corpora.sources import locate_corpus
from ..metrics.scoring import Match
from ..store.records import CorpusMetadata, Record, read_records
from .gold import reload_corpus
from .leaderboard import Entry, Leaderboard, build_leaderboards

log = logging.getLogger(__name__)


def filter_records_by_corpus(records: Sequence[Record], corpus_names: Sequence[str] | None) -> list[Record]:
    """Return the records on `corpus_names`, or all without names. Raises `InputError` for a name that has none."""
    return _filter_records(records, "corpus", corpus_names, lambda record: record.corpus.name)


def filter_records_by_system(records: Sequence[Record], system_names: Sequence[str] | None) -> list[Record]:
    """Return the records of `system_names`, or all without names. Raises `InputError` for a name that has none."""
    return _filter_records(records, "system", system_names, lambda record: record.name)


def resolve_system(system: str, records: Sequence[Record], match: Match | None) -> list[tuple[Leaderboard, Entry]]:
    """Return each leaderboard that `system` is on, with its entry there. Raises `InputError` if there is none.

    `system` is a name or label among `records`, a run directory, or the directory of one system's seeds.
    """
    path = Path(system).expanduser()
    if path.is_dir() and (directory_records := read_records(path, on_error=_raise_input_error)):
        pairs = list_entries(directory_records, match)
        if len(pairs) > 1:
            raise _build_ambiguity_error(system, pairs)
        return pairs
    if pairs := find_system(system, records, match):
        return pairs
    if labels := [entry.label for _, entry in list_entries(records, match)]:
        raise InputError(f"{build_unknown_name_error('system', system, labels)} It is not a run directory either.")
    raise InputError(f"there are no results with a system {system!r}, and it is not a run directory.")


def find_system(name: str, records: Sequence[Record], match: Match | None) -> list[tuple[Leaderboard, Entry]]:
    """Return each leaderboard that has the system with the name or label `name`, and its entry there."""
    # A grid's name means its best setting. The other settings are only on the leaderboards with all settings.
    best_pairs = find_entries(name, build_leaderboards(records, match))
    return best_pairs or find_entries(name, build_leaderboards(records, match, all_settings=True))


def list_entries(records: Sequence[Record], match: Match | None) -> list[tuple[Leaderboard, Entry]]:
    """Return the entry of every setting of every system in `records`, with its leaderboard."""
    boards = build_leaderboards(records, match, all_settings=True)
    return [(board, entry) for board in boards for entry in board.entries]


def select_only_entry(system: str, pairs: Sequence[tuple[Leaderboard, Entry]]) -> tuple[Leaderboard, Entry]:
    """Return the only one of the nonempty `pairs` that `system` resolved to. Raises `InputError` for several.

    A leaderboard by spans takes precedence over one by mentions.
    """
    pairs = [pair for pair in pairs if pair[0].match == "spans"] or pairs
    if len(pairs) > 1:
        raise _build_ambiguity_error(system, pairs)
    return pairs[0]


def find_entries(name: str, boards: Sequence[Leaderboard]) -> list[tuple[Leaderboard, Entry]]:
    """Return each of `boards` that has an entry with the label `name`, or else with that name, and the entry."""
    pairs = []
    for board in boards:
        entries = [entry for entry in board.entries if entry.label == name]
        entries = entries or [entry for entry in board.entries if entry.name == name]
        if len(entries) > 1:
            labels = "; ".join(entry.label for entry in entries)
            raise InputError(f"{name} has several rows on {board.label}. Pass one of these labels: {labels}")
        if entries:
            pairs.append((board, entries[0]))
    return pairs


def find_corpus(metadata: CorpusMetadata, locations: Sequence[str] = ()) -> Corpus | None:
    """Return the first corpus with `metadata.test_digest` at `locations` or at `metadata.origin`, or None.

    Only `locations` are ever downloaded. One that does not exist raises `InputError`.
    """
    for location in locations:
        locate_corpus(location)
    for location in [*locations, None]:
        corpus = reload_corpus(metadata, location)
        if isinstance(corpus, InputError):
            log.debug("%s", corpus)
        elif corpus.test_digest == metadata.test_digest:
            return corpus
    return None


def _filter_records(
    records: Sequence[Record], kind: str, names: Sequence[str] | None, get_name: Callable[[Record], str]
) -> list[Record]:
    known_names = set(map(get_name, records))
    for name in names or ():
        if name not in known_names:
            hint = format_name_hint(name, sorted(known_names)) if known_names else "There are no runs at all."
            raise InputError(f"no run has the {kind} {name!r}. {hint}")
    return [record for record in records if not names or get_name(record) in names]


def _build_ambiguity_error(system: str, pairs: Sequence[tuple[Leaderboard, Entry]]) -> InputError:
    has_distinct_corpora = len({board.corpus for board, _ in pairs}) == len(pairs)
    remedy = "Select a corpus with --on, or pass" if has_distinct_corpora else "Pass"
    choices = "".join(
        f"\n  {entry.runs[0].directory.parent}  ({entry.label} on {board.label})" for board, entry in pairs
    )
    return InputError(f"{system} matches {len(pairs)} systems. {remedy} one of these directories:{choices}")


def _raise_input_error(message: str) -> NoReturn:
    raise InputError(message)
