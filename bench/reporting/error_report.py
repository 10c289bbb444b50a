"""The report of `zhner errors`: one system's error analysis, example sentences and likely label errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from pydantic import Field

from ...corpora.audit import Audit
from ...corpora.corpus import Corpus
from ...corpora.errors import InputError, build_unknown_name_error
from ..metrics.error_analysis import ErrorAnalysis, analyze_errors, pool_analyses
from ..store.analysis import read_analysis
from ..store.predictions import read_predictions, restore_predictions
from ..store.records import Record
from .caveats import Caveat, collect_caveats
from .error_breakdown import Breakdown, build_breakdown, convert_stored_analysis
from .error_cases import MARGINS, CaseFilter, CaseMatch, ErrorCase, Tally, count_selected, format_cell, read_error_cases
from .gold import require_gold, select_gold
from .label_errors import LabelErrorCandidate, collect_label_errors
from .leaderboard import Entry, Leaderboard
from .lookup import filter_records_by_corpus, resolve_system, select_only_entry


@dataclass(frozen=True, kw_only=True)
class ErrorQuery:
    """What to report. `system` is as for `resolve_system`, and `corpus_locations` as for `select_gold`.

    `corpus_names` selects among the corpora that the system ran on. `case_filter` selects the example sentences, and
    its type also restricts the breakdown. `split` restricts the label errors. `limit` is the length of each list.
    """

    system: str
    corpus_names: Sequence[str] | None
    corpus_locations: Sequence[str]
    case_filter: CaseFilter
    split: str | None
    limit: int


class ErrorReport(ErrorAnalysis):
    """An analysis of all types and a `breakdown`, both summed over a system's runs. `sentences` are from its first run.

    `selected` and `label_error_count` count the two lists before the query's limit. `matches` has the entities that
    selected each of `sentences`. `gold_origin` is the corpus whose labels replace those that the runs were scored on,
    or None if none does.
    """

    audit: Audit = Field(exclude=True)  # pyright: ignore[reportGeneralTypeIssues]
    gold_origin: str | None = None
    caveats: list[Caveat]
    breakdown: Breakdown
    selected: Tally
    sentences: list[ErrorCase]
    label_error_count: int
    label_errors: list[LabelErrorCandidate]
    matches: list[CaseMatch] = Field(exclude=True)
    system_label: str = Field(exclude=True)
    corpus_label: str = Field(exclude=True)
    run_count: int = Field(exclude=True)


def build_error_report(records: Sequence[Record], query: ErrorQuery) -> ErrorReport:
    """Return the report for `query`. If the corpus's text is unavailable, warn and report only the stored counts."""
    board, entry = _resolve_span_entry(records, query)
    corpus = select_gold(entry.runs[0], query.corpus_locations)
    new_gold = corpus if corpus and corpus.test_digest != board.test_digest else None
    analysis = pool_analyses([_analyze_run(run, new_gold) for run in entry.runs])
    breakdown, matches, label_errors = convert_stored_analysis(analysis), [], []
    if corpus:
        run_cases = [read_error_cases(run, corpus.test) for run in entry.runs]
        cases = [case for cases in run_cases for case in cases]
        _check_filter(query.case_filter, cases)
        breakdown = build_breakdown(entry.runs, corpus, cases, query.case_filter.entity_type, query.limit)
        matches = query.case_filter.apply(run_cases[0])
        label_errors = _collect_label_errors(records, query, entry, corpus)
    return ErrorReport(
        **dict(analysis),
        gold_origin=new_gold.origin if new_gold else None,
        # The stored F1 without leaks holds only for the gold that the runs were scored on.
        caveats=collect_caveats(entry.runs, None) if new_gold else entry.caveats,
        breakdown=breakdown,
        selected=count_selected(matches),
        sentences=[match.case for match in matches[: query.limit]],
        label_error_count=len(label_errors),
        label_errors=label_errors[: query.limit],
        matches=matches[: query.limit],
        system_label=entry.label,
        corpus_label=f"{board.label}, against the changed labels of {new_gold.origin}" if new_gold else board.label,
        run_count=len(entry.runs),
    )


def list_label_errors(records: Sequence[Record], query: ErrorQuery) -> list[LabelErrorCandidate]:
    """Return every likely label error of the corpus of `query.system`. Raises `InputError` without its text."""
    _, entry = _resolve_span_entry(records, query)
    return _collect_label_errors(records, query, entry, require_gold(entry.runs[0], query.corpus_locations))


def _collect_label_errors(
    records: Sequence[Record], query: ErrorQuery, entry: Entry, corpus: Corpus
) -> list[LabelErrorCandidate]:
    # The entry's runs may be outside the results directories, or be among `records` under another path.
    runs = list({run.directory.resolve(): run for run in (*entry.runs, *records)}.values())
    candidates = collect_label_errors(runs, entry.runs[0].corpus, corpus, query.corpus_locations)
    return [candidate for candidate in candidates if query.split in (None, candidate.split)]


def _check_filter(case_filter: CaseFilter, cases: Sequence[ErrorCase]) -> None:
    """Raise `InputError` if the filter names a type or a confusion cell that cannot occur in `cases`."""
    entity_types = sorted({entity.type for case in cases for entity in (*case.gold, *case.predicted)})
    if case_filter.entity_type and case_filter.entity_type not in entity_types:
        raise build_unknown_name_error("entity type", case_filter.entity_type, entity_types)
    labels = [*entity_types, *MARGINS.values()]
    cells = list(map(format_cell, product(labels, labels)))
    if case_filter.cell and case_filter.cell not in cells:
        raise build_unknown_name_error("confusion cell", case_filter.cell, cells)


def _analyze_run(run: Record, new_gold: Corpus | None) -> ErrorAnalysis:
    """Return the run's stored analysis, or one against the labels of `new_gold`."""
    if new_gold is None:
        return read_analysis(run.directory)
    return analyze_errors(new_gold, restore_predictions(read_predictions(run.directory, "test"), new_gold.test))


def _resolve_span_entry(records: Sequence[Record], query: ErrorQuery) -> tuple[Leaderboard, Entry]:
    pairs = resolve_system(query.system, filter_records_by_corpus(records, query.corpus_names), None)
    if not any(board.match == "spans" for board, _ in pairs):
        raise InputError(f"{query.system} has no entity offsets, which error analysis needs")
    return select_only_entry(query.system, pairs)
