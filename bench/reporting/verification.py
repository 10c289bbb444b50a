"""Recompute a record from its predictions, and check it against its directory, digests, checkpoints and corpus."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field

from ...corpora.corpus import Corpus
from ...corpora.errors import InputError
from ..metrics.error_analysis import ErrorAnalysis, analyze_errors
from ..metrics.scoring import Counts, Match, compute_score, compute_scores, sum_counts
from ..store.analysis import read_analysis
from ..store.counts import build_count_arrays, read_counts
from ..store.evaluation_details import may_have_learned_corpus
from ..store.leaks import CORPUS_SOURCES, collect_leaks
from ..store.predictions import PredictionRow, build_prediction_rows, read_predictions, restore_predictions
from ..store.recipe_digests import compute_content_digest
from ..store.record_writer import build_corpus_metadata
from ..store.records import Record, find_record_files, read_record
from ..store.span_width import count_too_wide_by_split
from .checkpoint_checks import generate_checkpoint_checks
from .checks import Check, Checks, SkippedCheck
from .gold import find_gold_corpora
from .identity_checks import generate_directory_checks, generate_recipe_checks


class VerificationReport(BaseModel, serialize_by_alias=True):
    """The outcome for the run in `run_directory`. `has_corpus` is whether it was also checked against the gold.

    `unchecked` names each thing that could not be checked, with the cause.
    """

    run_directory: Path = Field(serialization_alias="folder")
    has_corpus: bool
    problems: list[str]
    unchecked: list[str] = []


def verify_all(results_directories: Sequence[Path], corpus_locations: Sequence[str]) -> list[VerificationReport]:
    """Return a report for each run under `results_directories`.

    A corpus is read from `corpus_locations`, or else from its origin. Raises `InputError` for a location that holds
    the corpus of no run.
    """
    reports, records, digest_content = [], [], cache(compute_content_digest)
    for record_path in find_record_files(*results_directories):
        try:
            records.append(read_record(record_path.parent))
        except InputError as error:
            reports.append(
                VerificationReport(run_directory=record_path.parent, has_corpus=False, problems=[str(error)])
            )
    test_digest_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for record in records:
        test_digest_counts[record.corpus.digest][record.corpus.test_digest] += 1
    for record, gold in zip(records, find_gold_corpora(records, corpus_locations), strict=True):
        corpus = gold if isinstance(gold, Corpus) else None
        check_groups = [
            generate_directory_checks(record),
            generate_recipe_checks(record, digest_content),
            generate_checkpoint_checks(record, digest_content),
            _generate_corpus_identity_checks(record, gold, test_digest_counts[record.corpus.digest]),
            _generate_prediction_checks(record, corpus),
        ]
        reports.append(_run_checks(record.directory, check_groups, has_corpus=corpus is not None))
    return reports


def _run_checks(run_directory: Path, check_groups: Sequence[Checks], has_corpus: bool) -> VerificationReport:
    """An unreadable file is a problem that ends only its own group of checks."""
    report = VerificationReport(run_directory=run_directory, has_corpus=has_corpus, problems=[])
    for checks in check_groups:
        try:
            for check in checks:
                if isinstance(check, SkippedCheck):
                    report.unchecked.append(f"{check.subject}: {check.cause}")
                else:
                    report.problems += check.describe_differences()
        except InputError as error:
            report.problems.append(str(error))
    return report


def _generate_corpus_identity_checks(
    record: Record, gold: Corpus | InputError, test_digest_counts: Counter[str]
) -> Checks:
    """`test_digest_counts` counts the test digests of all records with this record's corpus digest."""
    metadata = record.corpus
    if isinstance(gold, InputError):
        yield SkippedCheck(f"the gold of {metadata.name}", str(gold).rstrip("."))
        for test_digest, count in test_digest_counts.items():
            if count >= test_digest_counts[metadata.test_digest]:
                yield Check("corpus.test_digest", metadata.test_digest, test_digest, "other runs on this corpus have")
        return
    yield Check("corpus.test_digest", metadata.test_digest, gold.test_digest)
    if gold.origin == metadata.origin:  # A copy of the corpus may have another name.
        yield Check("corpus.name", metadata.name, gold.name, "its origin gives")
    if gold.digest != metadata.digest:
        cause = f"the train or dev split of {gold.origin} does not match corpus.digest"
        yield SkippedCheck("corpus.digest, and the dev predictions and error analysis against the gold", cause)


def _generate_prediction_checks(record: Record, corpus: Corpus | None) -> Checks:
    test_rows = read_predictions(record.directory, "test")
    dev_rows = None if record.kind == "external" else read_predictions(record.directory, "dev")
    type_counts, mention_type_counts = _sum_by_type(test_rows, "spans"), _sum_by_type(test_rows, "mentions")
    dev_f1 = None if dev_rows is None else compute_score(_sum_by_type(dev_rows, "spans").values()).f1
    yield Check("scores", record.scores, compute_scores(type_counts, mention_type_counts))
    yield Check("mention_scores", record.mention_scores, compute_scores(mention_type_counts, mention_type_counts))
    yield Check("dev_f1", record.dev_f1, dev_f1)
    yield Check("corpus.sentences.test", record.corpus.sentences.get("test"), len(test_rows))
    yield Check("counts.npz's agreement", _has_matching_count_arrays(record.directory, test_rows), True)
    yield from _generate_training_checks(record)
    yield from _generate_leak_checks(record, test_rows)
    analysis = read_analysis(record.directory) if record.match == "spans" else None
    if analysis:
        yield from _generate_analysis_checks(analysis, test_rows, type_counts)
    # seqeval's scores are comparable only if it saw every sentence and every predicted entity.
    seqeval = record.seqeval
    if seqeval and seqeval.sentences == len(test_rows) and not any(row.unmatchable_types for row in test_rows):
        micro = compute_score(type_counts.values())
        yield Check("seqeval", seqeval.model_dump(exclude={"sentences"}), micro.model_dump(exclude={"support"}))
    if corpus:
        yield from _generate_corpus_checks(record, corpus, test_rows, dev_rows, analysis)


def _generate_training_checks(record: Record) -> Checks:
    history, cost = record.history, record.cost
    yield Check("distillation's presence", bool(record.distillation), bool((record.recipe or {}).get("teacher")))
    if history:
        best_epoch = max(history, key=lambda epoch: (epoch.dev.f1, -epoch.dev_loss))
        yield Check("best_epoch", record.best_epoch, best_epoch.epoch)
        yield Check("the best epoch's dev F1", best_epoch.dev.f1, record.dev_f1)
    if record.folds or history:
        epochs = [epoch for fold in record.folds for epoch in fold.history] if record.folds else history or []
        yield Check("cost.train_seconds", cost.train_seconds, sum(epoch.seconds for epoch in epochs))
    if not history:
        return
    if memory_peaks := cost.peak_device_memory_bytes or cost.peak_process_memory_bytes:
        yield Check("cost.peak_memory_bytes", cost.peak_memory_bytes, max(memory_peaks))
    if cost.train_seconds and (train_audit := read_analysis(record.directory).audit.splits.get("train")):
        epoch_characters = train_audit.characters * int((record.recipe or {}).get("gold_repeats", 1))
        epoch_characters += record.distillation.character_count if record.distillation else 0
        throughput = len(history) * epoch_characters / cost.train_seconds
        yield Check("cost.train_chars_per_second", cost.train_chars_per_second, throughput)


def _generate_leak_checks(record: Record, rows: Sequence[PredictionRow]) -> Checks:
    leaks = record.leaks or []
    for leak in leaks:
        yield Check(f"leaks.{leak.source}.sentence_count", leak.sentence_count, len(leak.test_indices))
    if record.leaks is not None and may_have_learned_corpus(record.evaluation):
        train_count = sum(leak.sentence_count for leak in leaks if leak.source == "train")
        overlap_count = record.corpus.overlap.test_sentences_in_train
        yield Check("leaks.train.sentence_count", train_count, overlap_count, "corpus.overlap has")
    if record.recipe and record.recipe.get("init_from"):
        yield SkippedCheck("leaks.init_from", "they depend on the initial checkpoint's training text")
    if record.evaluation and record.evaluation.source == "checkpoint":
        yield SkippedCheck("leaks.checkpoint", "they depend on the evaluated checkpoint's training text")
    leaked_indices = {index for leak in leaks for index in leak.test_indices}
    clean_rows = [row for index, row in enumerate(rows) if index not in leaked_indices] if leaked_indices else []
    match_modes: set[Match] = {record.match, "mentions"}
    scores = {match: compute_score(_sum_by_type(clean_rows, match).values()) for match in match_modes}
    expected = {match: score.f1 for match, score in scores.items() if score.support}
    yield Check("f1_without_leaks", record.f1_without_leaks, expected)


def _generate_analysis_checks(
    analysis: ErrorAnalysis, rows: Sequence[PredictionRow], type_counts: Mapping[str, Counts]
) -> Checks:
    """Check that the stored entities, the error kinds and the confusion matrix all add up to `type_counts`."""
    entity_counts: Counter[str] = Counter()
    for row in rows:
        entity_counts.update(entity_type for _, _, entity_type, _ in row.entities)
        entity_counts.update(row.unmatchable_types)
    predicted_counts = {name: counts.predicted for name, counts in type_counts.items() if counts.predicted}
    yield Check("the predicted counts", predicted_counts, dict(entity_counts))

    totals = sum_counts(type_counts.values())
    for name, kinds, total in (
        ("analysis.gold_kinds", analysis.gold_kinds, totals.gold),
        ("analysis.predicted_kinds", analysis.predicted_kinds, totals.predicted),
    ):
        yield Check(name, (kinds.get("correct", 0), sum(kinds.values())), (totals.correct, total))
    confusion_totals = Counts(
        correct=sum(cell.count for cell in analysis.confusion if cell.gold == cell.predicted),
        predicted=sum(cell.count for cell in analysis.confusion if cell.predicted is not None),
        gold=sum(cell.count for cell in analysis.confusion if cell.gold is not None),
    )
    yield Check("analysis.confusion", confusion_totals, totals)


def _generate_corpus_checks(
    record: Record,
    corpus: Corpus,
    test_rows: Sequence[PredictionRow],
    dev_rows: Sequence[PredictionRow] | None,
    analysis: ErrorAnalysis | None,
) -> Checks:
    test_predictions = restore_predictions(test_rows, corpus.test)
    expected_test_rows = build_prediction_rows(corpus.test, test_predictions, record.match)
    yield Check("test predictions", _get_row_counts(test_rows), _get_row_counts(expected_test_rows))
    # The remaining checks also need the same train and dev splits.
    if corpus.digest != record.corpus.digest:
        return
    metadata = build_corpus_metadata(corpus)
    yield Check("corpus", (record.corpus.sentences, record.corpus.overlap), (metadata.sentences, metadata.overlap))
    yield Check("too_wide_entities", record.too_wide_entities, count_too_wide_by_split(corpus, record.max_span_width))
    if record.leaks is not None:
        system_leaks = [leak for leak in record.leaks if leak.source not in CORPUS_SOURCES]
        expected_leaks = collect_leaks(corpus, system_leaks, may_have_learned_corpus(record.evaluation))
        yield Check("leaks", record.leaks, expected_leaks)
    if record.folds:
        remaining_rows = iter(test_rows)
        fold_counts = (_sum_by_type(list(islice(remaining_rows, len(fold.test))), "spans") for fold in corpus.folds)
        expected_f1 = [compute_score(counts.values()).f1 for counts in fold_counts]
        yield Check("folds.f1", [fold.f1 for fold in record.folds], expected_f1)
    if dev_rows:
        expected_dev_rows = build_prediction_rows(corpus.dev, restore_predictions(dev_rows, corpus.dev))
        yield Check("dev predictions", _get_row_counts(dev_rows), _get_row_counts(expected_dev_rows))
    if analysis:
        expected = analyze_errors(corpus, test_predictions, resolves_nesting=analysis.resolves_nesting)
        yield Check("analysis", analysis.model_dump(exclude={"audit"}), expected.model_dump(exclude={"audit"}))


def _has_matching_count_arrays(run_directory: Path, rows: Sequence[PredictionRow]) -> bool:
    expected_arrays = build_count_arrays(rows)
    return all(map(np.array_equal, read_counts(run_directory, *expected_arrays), expected_arrays.values()))


def _sum_by_type(rows: Sequence[PredictionRow], match: Match) -> dict[str, Counts]:
    row_counts = defaultdict(list)
    for row in rows:
        for entity_type, counts in row.get_counts(match).items():
            row_counts[entity_type].append(counts)
    return {entity_type: sum_counts(row_counts[entity_type]) for entity_type in sorted(row_counts)}


def _get_row_counts(rows: Sequence[PredictionRow]) -> list[object]:
    return [(row.length, row.counts, row.mention_counts) for row in rows]
