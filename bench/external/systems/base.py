"""The interface of an evaluated system, and the measurement of one that runs in this process."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from ....corpora.corpus import Corpus
from ....corpora.spans import ExternalPrediction, Prediction
from ....models.predictor import Predictor
from ...experiments.evaluation_specs import EvaluationSpec
from ...metrics.scoring import Match
from ...store.evaluation_details import EndpointUsage, EvaluationDetails
from ...store.leaks import Leak
from ...store.records import Cost, Environment
from ..measured_prediction import MeasuredPredictions, predict_with_cost

if TYPE_CHECKING:
    from ...experiments.environment import HardwareOptions

_LATENCY_SENTENCES = 30


@dataclass(frozen=True, slots=True)
class SystemOutput:
    """A system's predictions, with its own type names, and what they cost."""

    predictions: Sequence[Prediction | ExternalPrediction]
    cost: Cost
    usage: EndpointUsage | None = None


class ExternalSystem(ABC):
    """A system that is to be tested on `corpus`. Its constructor validates it, and predicts nothing.

    `name`, `description`, `url` and `extra_data` are the defaults of the record's fields. `types` is None if only the
    predictions show them. `leaks` are the test sentences that it is known to have seen. If `is_versioned` is false,
    its predictions may change while `details` do not.
    """

    name: str
    details: EvaluationDetails
    types: Collection[str] | None = None
    match: Match = "spans"
    description = ""
    url = ""
    extra_data: Sequence[str] = ()
    leaks: Sequence[Leak] = ()
    max_span_width: int | None = None
    is_versioned = True

    def __init__(self, spec: EvaluationSpec, corpus: Corpus) -> None:
        self.spec, self.corpus, self.seed = spec, corpus, spec.seed

    @abstractmethod
    def detect_environment(self, hardware: "HardwareOptions") -> Environment | None:
        """Return the environment that it runs in, or None if it runs elsewhere."""

    @abstractmethod
    def predict_and_measure(self, texts: Sequence[str], environment: Environment | None) -> SystemOutput:
        """Return one prediction for each of `texts`."""


class LocalSystem(ExternalSystem):
    """A `Predictor` in this process, which is measured as a trained run's checkpoint is."""

    parameter_count: int | None = None

    def load_predictor(self, environment: Environment) -> Predictor:
        """Load the weights, for the device and precision of `environment`. Only `measure_prediction` calls it."""
        raise NotImplementedError

    def detect_environment(self, hardware: "HardwareOptions") -> Environment:
        from ...experiments.environment import detect_environment
        from ...launch.coordinator import Placement

        return detect_environment(Placement(), hardware)

    def predict_and_measure(self, texts: Sequence[str], environment: Environment | None) -> SystemOutput:
        assert environment
        dev_texts = [sentence.text for sentence in self.corpus.dev]
        latency_texts = (dev_texts or texts)[: min(_LATENCY_SENTENCES, len(texts))]
        predictions, cost = self.measure_prediction(texts, latency_texts, environment)
        return SystemOutput(predictions, cost.model_copy(update={"parameters": self.parameter_count}))

    def measure_prediction(
        self, texts: Sequence[str], latency_texts: Sequence[str], environment: Environment
    ) -> MeasuredPredictions:
        """Load the predictor, and return the result of `predict_with_cost`."""
        import torch

        torch.set_num_threads(environment.threads)
        if environment.device == "cuda":
            torch.cuda.reset_peak_memory_stats()
        return predict_with_cost(partial(self.load_predictor, environment), texts, latency_texts, environment.device)
