"""Evaluate one external system on one corpus: as a stored run, or as a trial on a few sentences."""

import logging
from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING

from ...corpora.errors import InputError
from ...corpora.label_filter import LabelFilter
from ..metrics.scoring import Match, Scores, score
from ..reporting.caveats import Caveat, build_caveats, generate_evaluation_caveats
from ..store.evaluation_details import EvaluationDetails
from ..store.leaks import Leak
from ..store.predictions import read_predictions
from ..store.record_writer import RunMetadata, write_run
from ..store.records import Cost, Environment, Record
from ..store.run_store import RunKey, RunStore
from .systems.base import ExternalSystem, SystemOutput
from .type_matching import convert_prediction, find_ignored_types, list_corpus_types, widen_types

if TYPE_CHECKING:
    from ..experiments.environment import HardwareOptions

log = logging.getLogger(__name__)


class TrialScores(Scores):
    """The scores of the system `name` on the first `sentences` of a test split. They are never stored."""

    name: str
    corpus: str
    match: Match
    sentences: int
    cost: Cost
    evaluation: EvaluationDetails
    caveats: list[Caveat]


class PlannedEvaluation:
    """`label_filter` applies to the predictions. Raises `InputError` if the system's types do not suit the corpus."""

    def __init__(self, system: ExternalSystem, label_filter: LabelFilter) -> None:
        self.system, self.corpus, self._label_filter = system, system.corpus, widen_types(label_filter)
        self.name = system.spec.name or system.name
        self._details = system.details.model_copy(update={"types": label_filter.types, "rename": label_filter.rename})
        self._ignored_types = self._find_ignored_types(system.types) if system.types else None

    def __str__(self) -> str:
        return f"{self.name} on {self.corpus.name}" + ("" if self.system.seed is None else f", seed {self.system.seed}")

    def build_key(self, hardware: "HardwareOptions") -> RunKey:
        environment = self.system.detect_environment(hardware)
        digest = self._details.compute_recipe_digest(self.name, self.system.match)
        setup_digest = environment.setup_digest if environment else "external"
        return RunKey(self.corpus, self.name, digest, self.system.seed, setup_digest)

    def store_run(self, store: RunStore, hardware: "HardwareOptions") -> Record:
        """Return the run's record, and create it unless `store` has it. A failed prediction stores nothing."""
        system, key = self.system, self.build_key(hardware)
        metadata = RunMetadata(
            kind="external",
            match=system.match,
            description=system.spec.description or system.description,
            url=system.spec.url or system.url,
            extra_data=list(dict.fromkeys([*system.extra_data, *system.spec.extra_data])),
            leaks=system.leaks,
            environment=system.detect_environment(hardware),
        )
        record = store.find_record(key)
        if record and (record.description, record.url, record.extra_data) != (
            metadata.description,
            metadata.url,
            metadata.extra_data,
        ):
            raise _build_conflict_error(record, "another description, URL or extra data")
        if record and system.is_versioned:
            log.info("%s: already finished in %s", self, record.directory)
            return record
        output, details = self._predict(len(self.corpus.test), metadata.environment)
        if details.source == "checkpoint":
            details = details.model_copy(update={"system": store.format_stored_path(details.system)})
        metadata = replace(metadata, cost=output.cost, evaluation=details, max_span_width=system.max_span_width)
        record, is_new = store.get_or_create(key, lambda path: write_run(path, key, metadata, None, output.predictions))
        if not is_new:
            stored_spans = [
                [entity[:3] for entity in row.entities] for row in read_predictions(record.directory, "test")
            ]
            if stored_spans != [[span.key for span in prediction.entities] for prediction in output.predictions]:
                raise _build_conflict_error(record, "other predictions")
        status = "saved" if is_new else "already finished"
        log.info("test F1 %.2f, %s in %s", 100 * record.scores.micro.f1, status, record.directory)
        return record

    def run_trial(self, limit: int, hardware: "HardwareOptions") -> TrialScores:
        corpus, match, gold = self.corpus, self.system.match, self.corpus.test[:limit]
        output, details = self._predict(limit, self.system.detect_environment(hardware))
        leaks = [
            Leak.from_indices(leak.source, (index for index in leak.test_indices if index < limit), leak.is_complete)
            for leak in self.system.leaks
        ]
        return TrialScores(
            **dict(score(gold, output.predictions, match)),
            name=self.name,
            corpus=corpus.name,
            match=match,
            sentences=len(gold),
            cost=output.cost,
            evaluation=details,
            caveats=[
                *build_caveats(corpus.label_filter, 0, leaks, len(gold)),
                *generate_evaluation_caveats(details, len(gold)),
            ],
        )

    def _predict(self, limit: int, environment: Environment | None) -> tuple[SystemOutput, EvaluationDetails]:
        """Return the output for the first `limit` test sentences, with the corpus's type names."""
        log.info("evaluating %s", self)
        texts = [sentence.text for sentence in self.corpus.test[:limit]]
        output, ignored_types = self.system.predict_and_measure(texts, environment), self._ignored_types
        if ignored_types is None:
            predicted_types = {span.type for prediction in output.predictions for span in prediction.entities}
            ignored_types = self._find_ignored_types(predicted_types) if predicted_types else []
        predictions = [convert_prediction(item, self._label_filter, ignored_types) for item in output.predictions]
        details = self._details.model_copy(update={"ignored_types": ignored_types, "usage": output.usage})
        return replace(output, predictions=predictions), details

    def _find_ignored_types(self, system_types: Collection[str]) -> list[str]:
        return find_ignored_types(self.name, system_types, list_corpus_types(self.corpus), self._label_filter)


def _build_conflict_error(record: Record, difference: str) -> InputError:
    return InputError(f"{record.directory} holds {record.name} with {difference}. Use another --name, or delete it.")
