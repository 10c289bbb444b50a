"""One of zhner's own runs, tested on another corpus or on a corrected copy of its own, or an export of a run."""

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from itertools import compress, count
from multiprocessing import get_context
from pathlib import Path
from typing import TYPE_CHECKING

from ....corpora.corpus import Corpus
from ....corpora.errors import InputError
from ....models.checkpoint_paths import MODEL_DIRECTORY
from ....models.config import find_member_checkpoints, has_weights
from ....models.export.config import ExportConfig
from ....models.predictor import Predictor
from ....models.tagger import Tagger
from ...experiments.evaluation_specs import EvaluationSpec
from ...reporting.caveats import list_extra_data
from ...reporting.lookup import find_system, list_entries
from ...store.digests import compute_digest
from ...store.evaluation_details import EvaluationDetails
from ...store.leaks import Leak
from ...store.recipe_digests import compute_content_digest
from ...store.records import Environment, Record, read_record, read_records
from ...store.run_store import has_record
from ...store.text_hashes import TextHashes, filter_outside_train
from ..measured_prediction import MeasuredPredictions, predict_with_cost
from .base import LocalSystem

if TYPE_CHECKING:
    from ...experiments.environment import HardwareOptions


class CheckpointSystem(LocalSystem):
    """A run is identified by its recipe and training data, so that its seeds are pooled on the new corpus too."""

    def __init__(self, spec: EvaluationSpec, corpus: Corpus, path: Path) -> None:
        super().__init__(spec, corpus)
        self._path = path = path.resolve()
        tagger = Tagger.load(path, "cpu", "fp32", model=spec.model)
        self.types, self.max_span_width = tagger.types, tagger.max_span_width
        self.parameter_count = tagger.runtime.parameter_count
        members = [(directory, weight) for directory, weight in find_member_checkpoints(path) if weight]
        self.leaks = [_find_leak([directory for directory, _ in members], corpus)]
        run_directory = path.parent if path.name == MODEL_DIRECTORY else path
        if has_record(run_directory):
            run = read_record(run_directory)
            self.name, self.is_versioned = f"{run.name}@{run.corpus.name}", False
            self.seed = run.seed if spec.seed is None else spec.seed
            self.extra_data = list_extra_data(run)
            identity, trained_on = [run.recipe_digest, run.corpus.digest], run.corpus.name
        else:
            self.name, trained_on = run_directory.name, ""
            identity = [[compute_content_digest("init_from", directory), weight] for directory, weight in members]
        self.details = EvaluationDetails(
            source="checkpoint", system=str(path), version=compute_digest(identity), trained_on=trained_on
        )

    def load_predictor(self, environment: Environment) -> Predictor:
        return Tagger.load(self._path, environment.device, environment.precision, model=self.spec.model)


class ExportSystem(LocalSystem):
    """An exported model. Its precision is part of the system, so it shares a set-up with the CPU's other runs."""

    def __init__(self, spec: EvaluationSpec, corpus: Corpus, path: Path) -> None:
        super().__init__(spec, corpus)
        self._path = path = path.expanduser().resolve()
        tagger, export = Tagger.load(path), ExportConfig.read(path)
        self.types, self.max_span_width = tagger.types, tagger.max_span_width
        self.parameter_count, self.leaks = export.parameter_count, [_find_leak([path], corpus)]
        self.description, self.is_versioned = f"Exported to ONNX in {export.precision}, and run on the CPU.", False
        self.name, export_version, trained_on = path.name, compute_digest([export.graph_sha256]), ""
        if run := export.run:
            trained_on = "" if run.corpus_digest == corpus.digest else run.corpus
            if not trained_on:
                self.leaks = [_omit_inexact_overlap(self.leaks[0], corpus)]
            self.name = f"{run.name}-onnx-{export.precision}" + (trained_on and f"@{trained_on}")
            self.seed, self.extra_data = run.seed if spec.seed is None else spec.seed, run.extra_data
            export_version = compute_export_version(run.recipe_digest, run.corpus_digest, export.precision)
        self.details = EvaluationDetails(
            source="checkpoint", system=str(path), version=export_version, trained_on=trained_on
        )

    def detect_environment(self, hardware: "HardwareOptions") -> Environment:
        if hardware.device == "cuda":
            raise InputError(f"{self._path} is an exported model, which runs on the CPU. Omit --device cuda.")
        environment = super().detect_environment(replace(hardware, device="cpu"))
        return environment.model_copy(
            update={"versions": environment.versions | {"onnxruntime": version("onnxruntime")}}
        )

    def measure_prediction(
        self, texts: Sequence[str], latency_texts: Sequence[str], environment: Environment
    ) -> MeasuredPredictions:
        """Measure in a new process, whose memory does not include torch's."""
        # A bound method would copy the whole corpus to that process.
        load_tagger = partial(Tagger.load, self._path, threads=environment.threads)
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            return executor.submit(predict_with_cost, load_tagger, texts, latency_texts, "cpu").result()


def compute_export_version(recipe_digest: str, corpus_digest: str, precision: str) -> str:
    """Return the digest that the exports of all seeds of a recipe share."""
    return compute_digest([recipe_digest, corpus_digest, "onnx", precision])


def find_checkpoints(system: str, corpus: Corpus, runs: Sequence[Record]) -> list[Path]:
    """Return the checkpoint `system`, the runs under that directory, or those of `runs` that have that name.

    A name omits the runs that were already tested on the test split of `corpus`.
    """
    path = Path(system).expanduser()
    if has_weights(path):
        return [path]
    if path.is_dir() and (directory_runs := read_records(path)):
        entries = [entry for _, entry in list_entries(directory_runs, "spans")]
    elif pairs := find_system(system, runs, "spans"):
        entries = [entry for board, entry in pairs if board.test_digest != corpus.test_digest]
        if not entries:
            return []
    else:
        names = ", ".join(sorted({run.name for run in runs})) or "none"
        raise InputError(
            f"{system} is not a run's directory, a Hugging Face model (owner/name, or a directory with config.json), "
            f"a Python module:name or a trained system (--results has: {names}). "
            "For a model behind an endpoint, pass --base-url."
        )
    if directories := [run.directory for entry in entries for run in entry.runs if has_weights(run.directory)]:
        return directories
    raise InputError(f"no run of {system} has weights. Published, external and cross-validated runs have none.")


def _find_leak(checkpoints: Sequence[Path], corpus: Corpus) -> Leak:
    all_hashes = [TextHashes.read(checkpoint) for checkpoint in checkpoints]
    is_leaked = (any(hashes.contains(sentence) for hashes in all_hashes) for sentence in corpus.test)
    return Leak.from_indices("checkpoint", compress(count(), is_leaked), all(item.is_complete for item in all_hashes))


def _omit_inexact_overlap(leak: Leak, corpus: Corpus) -> Leak:
    """Within a corpus only identical sentences count as overlap, so an export has the same mark as its run."""
    indices = [*filter_outside_train(corpus, leak.test_indices), *corpus.find_test_overlap("train")]
    return Leak.from_indices(leak.source, indices, leak.is_complete)
