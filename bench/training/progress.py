"""How far a run has trained. The field names are stored in the resume state."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from pydantic import BaseModel

from ...corpora.spans import Entity, Prediction, Sentence
from ..store.records import Epoch


class MemoryPeak(NamedTuple):
    process_bytes: int
    device_bytes: int


class Progress(BaseModel, ser_json_inf_nan="constants"):
    """`updates` and `seconds` count within the current epoch. `peaks` has one entry for each rank.

    `best_entities` holds the best epoch's dev predictions, as (start, end, type, confidence) for each sentence.
    `communication_seconds` is the mean over ranks. It and the other times include earlier attempts at the run.
    """

    history: list[Epoch] = []
    best_epoch: int = 0
    best_entities: list[list[tuple[int, int, str, float]]] = []
    is_finished: bool = False
    updates: int = 0
    seconds: float = 0.0
    warmup_seconds: float = 0.0
    startup_seconds: float = 0.0
    evaluation_seconds: float = 0.0
    saving_seconds: float = 0.0
    communication_seconds: float = 0.0
    cuda_graphs_fallback: str | None = None
    peaks: list[MemoryPeak] = []

    @property
    def best(self) -> Epoch | None:
        return self.history[self.best_epoch - 1] if self.best_epoch else None

    def take_snapshot(self) -> Self:
        """Return a copy that further training does not change. Only `history` is modified in place."""
        return self.model_copy(update={"history": list(self.history)})

    def is_improvement(self, epoch: Epoch) -> bool:
        """The loss breaks ties, so that early stopping spares a model that is learning while its F1 is still 0."""
        return self.best is None or (epoch.dev.f1, -epoch.dev_loss) > (self.best.dev.f1, -self.best.dev_loss)

    def mark_last_epoch_best(self, dev_predictions: Sequence[Prediction]) -> None:
        self.best_epoch = len(self.history)
        self.best_entities = [
            [(*entity.key, entity.confidence) for entity in prediction.entities] for prediction in dev_predictions
        ]

    def get_best_predictions(self, dev: Sequence[Sentence]) -> list[Prediction]:
        predictions = []
        for sentence, rows in zip(dev, self.best_entities, strict=True):
            entities = (Entity(start, end, name, sentence.text[start:end], score) for start, end, name, score in rows)
            predictions.append(Prediction(sentence.text, tuple(entities)))
        return predictions

    def update_peaks(self, peaks: Sequence[MemoryPeak]) -> None:
        """Keep each rank's maximum over all the processes that have worked on this run."""
        self.peaks = [
            MemoryPeak(*map(max, earlier, current)) for earlier, current in zip(self.peaks or peaks, peaks, strict=True)
        ]
