"""The systems that a suite lists under `exports`: each is exported to ONNX and evaluated as a row of its own."""

import logging
from collections.abc import Sequence

from ...corpora.corpus import Corpus
from ...corpora.errors import InputError
from ...corpora.loading import NO_FILTER
from ...models.checkpoint_paths import is_export
from ..experiments.environment import HardwareOptions
from ..experiments.evaluation_specs import EvaluationSpec
from ..experiments.exports import export_run
from ..experiments.suites import ExportSpec
from ..experiments.teachers import compute_teacher_digest
from ..reporting.checkpoint_lookup import find_best_checkpoint, list_ranked_runs
from ..store.records import Record, read_records
from ..store.run_store import RunStore
from .evaluations import PlannedEvaluation
from .systems.checkpoint import ExportSystem, compute_export_version

log = logging.getLogger(__name__)

_EXPORTS_DIRECTORY = "exports"


def store_suite_export(
    spec: ExportSpec, corpus: Corpus, records: Sequence[Record], store: RunStore, hardware: HardwareOptions
) -> Record:
    """Return the record of the export of the best run by dev F1, among those of `records` that have weights.

    A stored export of the same recipe is returned if no run has weights, or if `store` reuses any set-up.
    """
    runs = list_ranked_runs([run for run in records if (run.name, run.corpus.digest) == (spec.system, corpus.digest)])
    source = find_best_checkpoint(runs)
    precision = "int8" if spec.int8 else "fp32"
    if store.reuses_any_setup or not source:
        versions = {compute_export_version(run.recipe_digest, corpus.digest, precision) for run in runs}
        for record in read_records(store.results_directory):
            if record.evaluation and record.evaluation.version in versions and record.corpus.digest == corpus.digest:
                log.info("%s on %s: already finished in %s", record.name, corpus.name, record.directory)
                return record
    if not source:
        raise InputError(f"no finished run of {spec.system} has weights")
    name = f"{source.parent.name}-{precision}-{compute_teacher_digest(source)[:8]}"
    if not is_export(directory := store.results_directory / _EXPORTS_DIRECTORY / name):
        export_run(
            source, directory, use_int8=spec.int8, tolerance=spec.tolerance, corpus=corpus, threads=hardware.threads
        )
    system = ExportSystem(EvaluationSpec(system=str(directory)), corpus, directory)
    return PlannedEvaluation(system, NO_FILTER).store_run(store, hardware.adapt_to_cpu())
