"""Likely label errors: entities that the gold lacks, and that models which never trained on the sentence agree on."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from pydantic import BaseModel

from ...corpora.corpus import Corpus
from ...corpora.formats.writers import serialize_entity
from ...corpora.spans import Entity, Sentence, Span, is_flat
from ..metrics.error_classification import find_overlapping_spans
from ..store.predictions import read_predictions, restore_predictions
from ..store.records import CorpusMetadata, Record
from .error_cases import ClassifiedEntity, ErrorCase, build_error_case
from .gold import reload_corpus
from .leaderboard import build_leaderboards, group_by
from .lookup import find_corpus

log = logging.getLogger(__name__)

# Bounds on an entity's mean confidence over the reference runs: to be suggested, and to stay beside a suggestion.
MIN_SUGGESTION_CONFIDENCE = 0.9
_MIN_SUPPORTED_CONFIDENCE = 0.5
_MIN_REFERENCE_RUNS = 2
_MAX_REFERENCE_SYSTEMS = 5
_MAX_REFERENCE_SEEDS = 3


class LabelErrorCandidate(BaseModel):
    """A sentence of `split` with likely label errors. `confidence` is that of its most confident suggestion.

    `case.predicted` has the suggested entities, `case.gold` the gold entities that they replace, and `kept` the rest.
    """

    case: ErrorCase
    confidence: float
    split: str
    kept: list[ClassifiedEntity]


def collect_label_errors(
    records: Sequence[Record], metadata: CorpusMetadata, corpus: Corpus, corpus_locations: Sequence[str] = ()
) -> list[LabelErrorCandidate]:
    """Return the likely label errors of `corpus`, which a run with `metadata` predicted, by descending confidence.

    The `records` on the same test split cover that split. Those that cross-validate the corpus cover every split.
    """
    unfolded_metadata = metadata.model_copy(update={"origin": corpus.origin, "folds": None})
    unfolded_corpus = reload_corpus(unfolded_metadata, None) if corpus.folds else corpus
    splits = unfolded_corpus.splits if isinstance(unfolded_corpus, Corpus) else {}
    split_names = {sentence: name for name, sentences in splits.items() for sentence in sentences}
    own_runs = [run for run in records if run.corpus.test_digest == metadata.test_digest]
    candidates = find_label_errors(select_reference_runs(own_runs), corpus.test, split_names)
    fold_runs = [run for run in records if _is_cross_validation_of(run.corpus, metadata)]
    for runs in group_by(fold_runs, lambda run: run.corpus.test_digest):
        if folded_corpus := find_corpus(runs[0].corpus, corpus_locations):
            candidates += find_label_errors(select_reference_runs(runs), folded_corpus.test, split_names)
        else:
            log.warning("%s has changed since its runs, so they find no label errors", runs[0].corpus.name)
    unique_candidates = {}
    for candidate in candidates:
        unique_candidates.setdefault((candidate.split, candidate.case.id, candidate.case.text), candidate)
    return sorted(unique_candidates.values(), key=lambda candidate: -candidate.confidence)


def select_reference_runs(records: Sequence[Record]) -> list[Record]:
    """Return up to three seeds of each of the five best trained systems, or none if they are too few to agree.

    One cross-validated run is enough, since a second would cost a training for every fold.
    """
    entries = [entry for board in build_leaderboards(records, "spans") for entry in board.entries]
    trained_entries = [entry for entry in entries if entry.kind == "trained"][:_MAX_REFERENCE_SYSTEMS]
    runs = [run for entry in trained_entries for run in entry.runs[:_MAX_REFERENCE_SEEDS]]
    return runs if len(runs) >= _MIN_REFERENCE_RUNS or any(run.corpus.folds for run in runs) else []


def find_label_errors(
    runs: Sequence[Record], sentences: Sequence[Sentence], split_names: Mapping[Sentence, str]
) -> list[LabelErrorCandidate]:
    """Return a candidate for each of the test `sentences` of `runs` that has a suggestion, in order.

    A run that does not predict an entity contributes a confidence of 0. A sentence outside `split_names` is in train.
    """
    mean_confidences: list[dict[Span, float]] = [defaultdict(float) for _ in sentences]
    for run in runs:
        predictions = restore_predictions(read_predictions(run.directory, "test"), sentences)
        for confidences, prediction in zip(mean_confidences, predictions, strict=True):
            for entity in prediction.entities:
                if isinstance(entity, Entity):
                    confidences[Span(*entity.key)] += entity.confidence / len(runs)
    allows_nesting = not all(is_flat(sentence.entities) for sentence in sentences)
    candidates = (
        _build_candidate(sentence, confidences, split_names.get(sentence, "train"), allows_nesting)
        for sentence, confidences in zip(sentences, mean_confidences, strict=True)
    )
    return [candidate for candidate in candidates if candidate]


def format_suggestions(candidates: Iterable[LabelErrorCandidate]) -> str:
    """Return JSON Lines with each distinct text's complete suggested labelling. Only new entities have a confidence."""
    lines_by_text = {}
    for candidate in candidates:
        case = candidate.case
        spans = [Span(entity.start, entity.end, entity.type) for entity in candidate.kept]
        spans += [Entity(item.start, item.end, item.type, item.text, item.confidence or 0) for item in case.predicted]
        entities = [serialize_entity(span) for span in sorted(spans, key=lambda span: span.key)]
        record = {"id": case.id, "text": case.text, "entities": entities}
        lines_by_text.setdefault(case.text, json.dumps(record, ensure_ascii=False) + "\n")
    return "".join(lines_by_text.values())


def _is_cross_validation_of(other: CorpusMetadata, metadata: CorpusMetadata) -> bool:
    return other.name == f"{metadata.name}-{other.folds}fold" and other.selection == metadata.selection


def _build_candidate(
    sentence: Sentence, confidences: Mapping[Span, float], split: str, allows_nesting: bool
) -> LabelErrorCandidate | None:
    gold_spans = set(sentence.entities)
    suggestions = [
        Entity(*span.key, sentence.text[span.start : span.end], round(confidence, 6))
        for span, confidence in sorted(confidences.items())
        if round(confidence, 6) >= MIN_SUGGESTION_CONFIDENCE and span not in gold_spans
    ]
    if not suggestions:
        return None
    replaced_spans = {
        span
        for suggestion, spans in find_overlapping_spans(suggestions, sentence.entities).items()
        for span in spans
        if confidences.get(span, 0) < _MIN_SUPPORTED_CONFIDENCE and not (allows_nesting and _can_nest(span, suggestion))
    }
    case = build_error_case(sentence, [*(gold_spans - replaced_spans), *suggestions])
    kept = [entity for entity in case.gold if entity.kind == "correct"]
    case.gold = [entity for entity in case.gold if entity.kind != "correct"]
    case.predicted = [entity for entity in case.predicted if entity.kind != "correct"]
    case.cells = [(gold, predicted) for gold, predicted in case.cells if gold != predicted]
    confidence = max(suggestion.confidence for suggestion in suggestions)
    return LabelErrorCandidate(case=case, confidence=confidence, split=split, kept=kept)


def _can_nest(first: Span, second: Span) -> bool:
    """Return whether the types differ and one span is strictly inside the other. A flat tagger predicts only one."""
    shorter, longer = sorted((first, second), key=lambda span: span.end - span.start)
    is_inside = longer.start <= shorter.start and shorter.end <= longer.end
    return first.type != second.type and is_inside and (first.start, first.end) != (second.start, second.end)
