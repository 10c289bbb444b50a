"""The systems that a suite lists under `evaluate`. They are evaluated after its training runs."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...corpora.errors import InputError
from ...corpora.label_filter import LabelFilter
from ...corpora.sources import locate_corpus
from ..experiments.suites import Stage
from ..store.records import Record
from ..store.run_store import RunKey, RunStore
from .planning import plan_evaluations

if TYPE_CHECKING:
    from ..experiments.environment import HardwareOptions

log = logging.getLogger(__name__)


class SuiteEvaluations:
    """Validates each system at once, except one that the suite itself trains, whose runs do not exist yet."""

    def __init__(self, stages: Sequence[Stage], label_filter: LabelFilter, allow_leaks: bool) -> None:
        self._label_filter, self._allow_leaks = label_filter, allow_leaks
        trained_names = {spec.system_name for stage in stages for spec in stage.systems}
        trained_names |= {spec.name for stage in stages for spec in stage.ensembles}
        self.planned, self.deferred = [], []
        for stage in stages:
            deferred_specs = [spec for spec in stage.evaluate if spec.system in trained_names and not spec.base_url]
            self.deferred += [(spec, corpus_name) for spec in deferred_specs for corpus_name in stage.corpora]
            if specs := [spec for spec in stage.evaluate if spec not in deferred_specs]:
                self.planned += plan_evaluations(specs, stage.corpora, label_filter, [], allow_leaks)
        for _, corpus_name in self.deferred:
            locate_corpus(corpus_name)

    def build_keys(self, hardware: "HardwareOptions") -> list[RunKey]:
        return [evaluation.build_key(hardware.omit_training_options()) for evaluation in self.planned]

    def store_runs(self, runs: Sequence[Record], store: RunStore, hardware: "HardwareOptions") -> list[Record | None]:
        """Return each evaluation's record, or None for a failure, which is logged. `runs` are the suite's own."""
        evaluations, records = list(self.planned), []
        for spec, corpus_name in self.deferred:
            try:
                evaluations += plan_evaluations([spec], [corpus_name], self._label_filter, runs, self._allow_leaks)
            except InputError as error:
                log.error("%s on %s failed: %s", spec.system, corpus_name, error)
                records.append(None)
        for evaluation in evaluations:
            try:
                records.append(evaluation.store_run(store, hardware.omit_training_options()))
            except (InputError, OSError) as error:
                log.error("%s failed: %s", evaluation, error)
                records.append(None)
        return records
