"""The kinds of system that `zhner evaluate` scores without training."""

from collections.abc import Sequence
from pathlib import Path

from ....corpora.corpus import Corpus
from ....models.checkpoint_paths import is_export
from ...experiments.evaluation_specs import EvaluationSpec
from ...store.records import Record
from ..classifier_names import is_classifier_name
from .base import ExternalSystem
from .checkpoint import CheckpointSystem, ExportSystem, find_checkpoints
from .classifier import ClassifierSystem
from .endpoint import EndpointSystem
from .python_code import PythonSystem, is_python_name


def build_systems(spec: EvaluationSpec, corpus: Corpus, records: Sequence[Record]) -> list[ExternalSystem]:
    """Return what `spec.system` names: one system, or one for each seed of a system among `records`."""
    if spec.base_url is not None:
        return [EndpointSystem(spec, corpus)]
    if is_export(spec.system):
        return [ExportSystem(spec, corpus, Path(spec.system))]
    runs = [record for record in records if record.kind != "external"]
    if all(run.name != spec.system for run in runs):
        if is_python_name(spec.system):
            return [PythonSystem(spec, corpus)]
        if is_classifier_name(spec.system):
            return [ClassifierSystem(spec, corpus)]
    return [CheckpointSystem(spec, corpus, path) for path in find_checkpoints(spec.system, corpus, runs)]
