"""The error analyses that need a corpus's gold, each computed through `bench` once for a `ResultCache`."""

from ..bench.reporting import error_breakdown, error_cases, label_errors
from ..bench.reporting.leaderboard import Leaderboard
from ..bench.reporting.lookup import find_corpus
from ..bench.reporting.thresholds import ThresholdReport, choose_thresholds
from ..bench.store.records import Record
from ..corpora.corpus import Corpus
from .result_cache import ResultCache


def get_run_corpus(cache: ResultCache, board: Leaderboard, run: Record) -> Corpus | None:
    """Like `cache.get_corpus`, but with the train and dev splits of `run` if they differ and are available."""
    corpus = cache.get_corpus(board)
    if corpus is None or corpus.digest == run.corpus.digest:
        return corpus
    key = ("run_corpus", run.corpus.digest)
    return cache.get_or_compute(key, lambda: find_corpus(run.corpus, cache.sources.corpus_locations) or corpus)


def get_error_cases(cache: ResultCache, run: Record, corpus: Corpus) -> list[error_cases.ErrorCase]:
    return cache.get_or_compute(("error_cases", run.directory), lambda: error_cases.read_error_cases(run, corpus.test))


def get_breakdown(cache: ResultCache, run: Record, corpus: Corpus, entity_type: str) -> error_breakdown.Breakdown:
    return cache.get_or_compute(
        ("breakdown", run.directory, entity_type),
        lambda: error_breakdown.build_breakdown([run], corpus, get_error_cases(cache, run, corpus), entity_type),
    )


def get_thresholds(cache: ResultCache, run: Record, corpus: Corpus, target_precision: float | None) -> ThresholdReport:
    key = ("thresholds", run.directory, target_precision)
    return cache.get_or_compute(key, lambda: choose_thresholds(run, corpus, target_precision))


def get_label_errors(cache: ResultCache, board: Leaderboard, corpus: Corpus) -> list[label_errors.LabelErrorCandidate]:
    metadata, locations = board.runs[0].corpus, cache.sources.corpus_locations
    return cache.get_or_compute(
        ("label_errors", board.label),
        lambda: label_errors.collect_label_errors(cache.records, metadata, corpus, locations),
    )
