"""Evaluate a system that needs no training, such as an ensemble or an external system, and store its run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...corpora.spans import ExternalPrediction, Prediction
from ...models.checkpoint_paths import MODEL_DIRECTORY
from ...models.predictor import Predictor
from ..store.record_writer import RunMetadata, write_run
from ..store.records import Record
from ..store.run_store import RunKey, RunStore


@dataclass(frozen=True, slots=True)
class Evaluation:
    """If `is_new` is False, `record` is that of an earlier run, and `test_predictions` were not stored."""

    record: Record
    is_new: bool
    test_predictions: Sequence[Prediction | ExternalPrediction]


def evaluate_predictor(
    predictor: Predictor,
    store: RunStore,
    key: RunKey,
    metadata: RunMetadata,
    *,
    include_dev: bool = False,
    save_model: Callable[[Path], None] | None = None,
) -> Evaluation:
    """Predict the test split of `key.corpus`, and store the scored run unless `store` already has it.

    With `include_dev`, the dev split is predicted too. `save_model` is called with the run's model directory.

    Prediction comes first, so a predictor that fails leaves nothing in `store`. To skip an expensive predictor when
    the run is finished, call `store.find_record(key)` before this.
    """
    corpus = key.corpus
    dev_predictions = predictor.predict(sentence.text for sentence in corpus.dev) if include_dev else None
    test_predictions = predictor.predict(sentence.text for sentence in corpus.test)

    def write_files(staging_directory: Path) -> None:
        if save_model:
            save_model(staging_directory / MODEL_DIRECTORY)
        write_run(staging_directory, key, metadata, dev_predictions, test_predictions)

    record, is_new = store.get_or_create(key, write_files)
    return Evaluation(record, is_new, test_predictions)
