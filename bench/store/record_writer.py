"""Score a run's predictions and write its files, for every kind of system."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from time import perf_counter
from typing import Literal

from pydantic import BaseModel

from ...corpora.corpus import Corpus
from ...corpora.storage import sync_to_disk, write_atomically
from ...models.recipes import Value
from ..metrics.error_analysis import analyze_errors
from ..metrics.scoring import LabelledText, Match, score
from .analysis import ANALYSIS_FILE
from .counts import write_counts
from .distillation import Distillation
from .evaluation_details import EvaluationDetails, may_have_learned_corpus
from .leaks import Leak, collect_leaks, compute_f1_without_leaks
from .predictions import build_prediction_rows, restore_predictions, write_predictions
from .records import RECORD_FILE, CorpusMetadata, Cost, Environment, Epoch, Fold, Member, Record
from .run_store import RunKey
from .span_width import count_too_wide_by_split


@dataclass(frozen=True, slots=True)
class RunMetadata:
    """The fields of a `Record` that follow neither from the run's key nor from its predictions.

    `leaks` are the system's own. Those within the corpus are added to them.
    """

    kind: Literal["trained", "ensemble", "external"]
    match: Match = "spans"
    model: str | None = None
    description: str = ""
    url: str = ""
    extra_data: Sequence[str] = ()
    recipe: dict[str, Value] | None = None
    grid: Sequence[str] = ()
    history: list[Epoch] | None = None
    best_epoch: int | None = None
    folds: list[Fold] | None = None
    members: list[Member] | None = None
    evaluation: EvaluationDetails | None = None
    distillation: Distillation | None = None
    leaks: Sequence[Leak] = ()
    missing_rows: int = 0
    invalid_offsets: int = 0
    max_span_width: int | None = None
    cost: Cost = field(default_factory=Cost)
    environment: Environment | None = None


def write_run(
    directory: Path,
    key: RunKey,
    metadata: RunMetadata,
    dev_predictions: Sequence[LabelledText] | None,
    test_predictions: Sequence[LabelledText],
) -> None:
    """Write the predictions, counts, error analysis and, last, the record into the existing `directory`.

    There is one prediction for each sentence of the split in `key.corpus`. `dev_predictions` may be None.
    """
    start_time, corpus = perf_counter(), key.corpus
    record = _build_record(directory, key, metadata, dev_predictions, test_predictions)
    if dev_predictions is not None:
        write_predictions(directory, "dev", build_prediction_rows(corpus.dev, dev_predictions))
    test_rows = build_prediction_rows(corpus.test, test_predictions, metadata.match)
    write_predictions(directory, "test", test_rows)
    write_counts(directory, test_rows)
    if metadata.match == "spans":
        _write_json(directory / ANALYSIS_FILE, analyze_errors(corpus, restore_predictions(test_rows, corpus.test)))
    sync_to_disk(directory)
    if record.cost.phase_seconds:
        phase_seconds = record.cost.phase_seconds | {"scoring": perf_counter() - start_time}
        record.cost = record.cost.model_copy(update={"phase_seconds": phase_seconds})
    _write_json(directory / RECORD_FILE, record)


def build_corpus_metadata(corpus: Corpus) -> CorpusMetadata:
    assert corpus.audit.overlap
    return CorpusMetadata(
        name=corpus.name,
        digest=corpus.digest,
        test_digest=corpus.test_digest,
        caveat=corpus.caveat,
        sentences={split: len(sentences) for split, sentences in corpus.splits.items()},
        overlap=corpus.audit.overlap,
        origin=corpus.origin,
        selection=corpus.label_filter,
        folds=len(corpus.folds) or None,
        removed_overlap=corpus.removed_overlap,
    )


def _build_record(
    directory: Path,
    key: RunKey,
    metadata: RunMetadata,
    dev_predictions: Sequence[LabelledText] | None,
    test_predictions: Sequence[LabelledText],
) -> Record:
    from ..metrics.seqeval_check import check_against_seqeval  # Importing evaluate takes seconds.

    corpus, match = key.corpus, metadata.match
    leaks = collect_leaks(corpus, metadata.leaks, may_have_learned_corpus(metadata.evaluation))
    match_modes: set[Match] = {match, "mentions"}
    return Record(
        kind=metadata.kind,
        name=key.name,
        model=metadata.model,
        description=metadata.description,
        url=metadata.url,
        extra_data=list(metadata.extra_data),
        seed=key.seed,
        finished=datetime.now(UTC),
        corpus=build_corpus_metadata(corpus),
        recipe=metadata.recipe,
        recipe_digest=key.recipe_digest,
        grid=list(metadata.grid),
        history=metadata.history,
        best_epoch=metadata.best_epoch,
        folds=metadata.folds,
        members=metadata.members,
        evaluation=metadata.evaluation,
        distillation=metadata.distillation,
        dev_f1=None if dev_predictions is None else score(corpus.dev, dev_predictions).micro.f1,
        match=match,
        scores=score(corpus.test, test_predictions, match),
        mention_scores=score(corpus.test, test_predictions, "mentions"),
        seqeval=check_against_seqeval(corpus.test, test_predictions) if match == "spans" else None,
        leaks=leaks,
        f1_without_leaks={
            mode: f1
            for mode in sorted(match_modes)
            if (f1 := compute_f1_without_leaks(leaks, corpus.test, test_predictions, mode)) is not None
        },
        missing_rows=metadata.missing_rows,
        invalid_offsets=metadata.invalid_offsets,
        max_span_width=metadata.max_span_width,
        too_wide_entities=count_too_wide_by_split(corpus, metadata.max_span_width),
        cost=metadata.cost,
        environment=metadata.environment,
        directory=directory,
    )


def _write_json(path: Path, content: BaseModel) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(content.model_dump_json(indent=1, by_alias=True) + "\n", encoding="utf-8")
