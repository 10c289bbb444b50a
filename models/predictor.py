"""The interface of anything that can be evaluated. Imports no torch."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from ..corpora.spans import ExternalPrediction, Prediction


class Predictor(Protocol):
    """Maps texts to entities: a trained model, an ensemble or an external system."""

    def predict(self, texts: Iterable[str]) -> Sequence[Prediction | ExternalPrediction]:
        """Return one prediction for each of `texts`, in the same order."""
        ...


class ServedModel(Protocol):
    """What `predict` and `serve` need: a `Predictor` with confidences, whose entity types are known."""

    @property
    def types(self) -> tuple[str, ...]: ...

    @property
    def model_names(self) -> list[str]: ...

    def predict(self, texts: Iterable[str]) -> list[Prediction]: ...
