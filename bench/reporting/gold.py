"""Reload a record's corpus for `verify` and `errors`, which must never ignore a corpus that the user names."""

import logging
from collections.abc import Sequence

from ...corpora.corpus import Corpus, remove_test_overlap
from ...corpora.errors import InputError
from ...corpora.loading import build_corpus
from ...corpora.sources import locate_corpus, read_raw_corpus
from ..store.predictions import read_predictions
from ..store.records import CorpusMetadata, Record

log = logging.getLogger(__name__)


def reload_corpus(metadata: CorpusMetadata, location: str | None) -> Corpus | InputError:
    """Return the corpus at `location`, filtered and split as `metadata` describes, or else why it is unreadable.

    None stands for `metadata.origin`, which is never downloaded.
    """
    try:
        raw_corpus = read_raw_corpus(
            location or metadata.origin, may_download=location is not None, options=metadata.selection
        )
        corpus = build_corpus(raw_corpus, metadata.selection, metadata.folds, needs_train=False)
    except InputError as error:
        return error
    return remove_test_overlap(corpus) if metadata.removed_overlap else corpus


def _describe_text_difference(run: Record, corpus: Corpus, original: Corpus | None = None) -> str | None:
    """Return how the test texts of `corpus` differ from those that `run` predicted, or None if they do not.

    A run stores no text, so without its `original` corpus only the lengths are compared.
    """
    rows = read_predictions(run.directory, "test")
    if len(corpus.test) != len(rows):
        return f"its test split has {len(corpus.test):,} sentences, and the run's has {len(rows):,}"
    for index, (sentence, row) in enumerate(zip(corpus.test, rows, strict=True)):
        if len(sentence.text) != row.length or (original and sentence.text != original.test[index].text):
            return f"its test sentence {index + 1}, {sentence.text[:30]!r}, is not the text that the run predicted"
    return None


def find_gold_corpora(records: Sequence[Record], locations: Sequence[str]) -> list[Corpus | InputError]:
    """Return each record's corpus, or why it is unavailable. Raises `InputError` if no record matches a location."""
    for location in locations:
        locate_corpus(location)
    corpora: dict[str, Corpus | InputError] = {}
    matched_locations, mismatches = set(), {}
    for record in records:
        metadata = record.corpus
        if (key := metadata.model_dump_json()) in corpora:
            continue
        matches = []
        for location in locations:
            corpus = reload_corpus(metadata, location)
            if isinstance(corpus, Corpus) and _is_corpus_of(record, corpus):
                matched_locations.add(location)
                matches.append(corpus)
            elif location not in mismatches or (isinstance(corpus, Corpus) and corpus.name == metadata.name):
                mismatches[location] = record, corpus
        matches.sort(key=lambda corpus: corpus.digest != metadata.digest)
        corpora[key] = corpus = matches[0] if matches else reload_corpus(metadata, None)
        if isinstance(corpus, Corpus) and not _is_corpus_of(record, corpus):
            corpora[key] = InputError(f"the test split of {metadata.origin} does not have the record's test_digest")
    for location, (record, corpus) in mismatches.items():
        if location not in matched_locations:
            cause = _describe_text_difference(record, corpus) if isinstance(corpus, Corpus) else corpus
            raise InputError(
                f"--corpus {location} is not the corpus of any record. Compared with {record.directory}: "
                f"{cause or 'its test labels or characters differ. `zhner errors --corpus` accepts changed labels'}"
            )
    return [corpora[record.corpus.model_dump_json()] for record in records]


def _is_corpus_of(record: Record, corpus: Corpus) -> bool:
    """Either digest suffices, so that an edit of the other one is detected."""
    return corpus.test_digest == record.corpus.test_digest or corpus.digest == record.corpus.digest


def require_gold(run: Record, locations: Sequence[str]) -> Corpus:
    """Like `select_gold`, but raises `InputError` if the run's corpus is unavailable or has changed."""
    corpus = select_gold(run, locations) if locations else reload_corpus(run.corpus, None)
    if isinstance(corpus, Corpus) and (locations or corpus.test_digest == run.corpus.test_digest):
        return corpus
    raise InputError(f"{run.corpus.name} is missing or has changed. Pass its path, or its name, to --corpus.")


def select_gold(run: Record, locations: Sequence[str]) -> Corpus | None:
    """Return the corpus against which to analyze `run`: the one that `locations` name, or else the run's own.

    A named corpus may have other labels than the run's. Raises `InputError` if it has other test texts. Returns None,
    with a warning, if there are no `locations` and the run's corpus is unavailable or has changed.
    """
    for location in locations:
        locate_corpus(location)
    metadata = run.corpus
    origin = reload_corpus(metadata, None)
    original = origin if isinstance(origin, Corpus) and origin.test_digest == metadata.test_digest else None
    if not locations:
        if isinstance(origin, InputError):
            log.warning(
                "sentences, counts by type and boundary margins need the text of %s. "
                "Pass its path, or its name, to --corpus.",
                metadata.name,
            )
        elif not original:
            log.warning(
                "%s has changed since the run, so these are the stored counts, without example sentences. "
                "Pass it to --corpus to analyze against its present labels.",
                metadata.origin,
            )
        return original
    corpora, rejections = {}, []
    for location in locations:
        corpus = reload_corpus(metadata, location)
        cause = _describe_text_difference(run, corpus, original) if isinstance(corpus, Corpus) else corpus
        if cause:
            rejections.append(f"--corpus {location} does not match {run.name} on {metadata.name}: {cause}")
        elif isinstance(corpus, Corpus):
            corpora[corpus.test_digest] = corpus
    if not corpora:
        raise InputError("; ".join(rejections))
    if len(corpora) > 1:
        origins = " and ".join(corpus.origin for corpus in corpora.values())
        raise InputError(f"{origins} label the same texts differently. Pass only one of them to --corpus.")
    for rejection in rejections:
        log.warning("%s", rejection)
    (corpus,) = corpora.values()
    if corpus.test_digest != metadata.test_digest and not original:
        log.warning(
            "the run's own corpus is unavailable, so the texts of %s were compared by length only", corpus.origin
        )
    return corpus
