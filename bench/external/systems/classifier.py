"""A Hugging Face token classifier, by Hub name or directory."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ....corpora.corpus import Corpus
from ....models.hub import locate_classifier
from ....models.predictor import Predictor
from ...experiments.evaluation_specs import EvaluationSpec
from ...store.evaluation_details import EvaluationDetails
from ...store.recipe_digests import compute_content_digest
from ...store.records import Environment
from .base import LocalSystem

if TYPE_CHECKING:
    from ...experiments.environment import HardwareOptions


class ClassifierSystem(LocalSystem):
    """It is identified by the content of its files, so a new revision is a new system."""

    def __init__(self, spec: EvaluationSpec, corpus: Corpus) -> None:
        super().__init__(spec, corpus)
        self._directory = locate_classifier(spec.system)
        from ....models.token_classifier import read_classifier_config  # Importing transformers takes seconds.

        self.types = read_classifier_config(self._directory, spec.aggregation)[1].types
        if Path(spec.system).expanduser().is_dir():
            self.name, system = self._directory.resolve().name, str(self._directory.absolute())
        else:
            self.name = system = spec.system
            self.url = f"https://huggingface.co/{spec.system}"
        version = compute_content_digest("encoder", self._directory)
        self.details = EvaluationDetails(
            source="classifier", system=system, version=version, aggregation=spec.aggregation
        )

    def detect_environment(self, hardware: "HardwareOptions") -> Environment:
        import torch

        from ....models.token_classifier import select_classifier_precision

        environment = super().detect_environment(replace(hardware, precision="fp32"))
        precision = select_classifier_precision(hardware.precision, torch.device(environment.device))
        return environment.model_copy(update={"precision": precision})

    def load_predictor(self, environment: Environment) -> Predictor:
        from ....models.token_classifier import TokenClassifier

        classifier = TokenClassifier(self._directory, environment.device, environment.precision, self.spec.aggregation)
        self.parameter_count = classifier.model.num_parameters()
        return classifier
