"""A user's Python function or `Predictor`. Only a name that the user supplied is ever imported."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from inspect import isroutine
from operator import index
from typing import TYPE_CHECKING, Any

from ....corpora.corpus import Corpus
from ....corpora.errors import InputError
from ....corpora.spans import ExternalPrediction, Span
from ....models.plugins import compute_source_digest, import_attribute
from ....models.predictor import Predictor
from ...experiments.evaluation_specs import EvaluationSpec
from ...store.evaluation_details import EvaluationDetails
from ...store.leaks import Leak
from ...store.records import Environment
from .base import LocalSystem

if TYPE_CHECKING:
    from ...experiments.environment import HardwareOptions

BASELINES = {"jieba": "zhner.bench.external.jieba_tagger:JiebaTagger"}
_IMPORT_NAME = re.compile(r"[\w.]+:\w+")


def is_python_name(system: str) -> bool:
    return system in BASELINES or _IMPORT_NAME.fullmatch(system) is not None


class PythonSystem(LocalSystem):
    """A function from a text to its entities, or a `Predictor`. A class is instantiated without arguments."""

    # The code may read weights that its version does not cover.
    is_versioned = False

    def __init__(self, spec: EvaluationSpec, corpus: Corpus) -> None:
        super().__init__(spec, corpus)
        self.name = spec.system
        with self._guard_user_code():
            target = import_attribute(BASELINES.get(spec.system, spec.system))
            self._target = target = target() if isinstance(target, type) else target
            self.types = _get_strings(target, "types") or None
            self.extra_data = _get_strings(target, "extra_data")
        if not (callable(target) or hasattr(target, "predict")):
            raise InputError(f"{self.name} is not callable, and has no predict method")
        self.description, self.url = (str(getattr(target, name, "")) for name in ("description", "url"))
        self.leaks = [Leak(source="extra_data", is_complete=not getattr(target, "may_have_seen_test", False))]
        definition = target if isroutine(target) else type(target)
        version = getattr(target, "version", "") or compute_source_digest([definition])
        self.details = EvaluationDetails(source="python", system=spec.system, version=str(version))

    def detect_environment(self, hardware: "HardwareOptions") -> Environment:
        """The code chooses its own device, so a GPU is recorded only if the user names it."""
        return super().detect_environment(hardware if hardware.device == "cuda" else hardware.adapt_to_cpu())

    def load_predictor(self, environment: Environment) -> Predictor:
        return self

    def predict(self, texts: Iterable[str]) -> list[ExternalPrediction]:
        texts, target = list(texts), self._target
        with self._guard_user_code():
            results = target.predict(texts.copy()) if hasattr(target, "predict") else map(target, texts)
            entity_lists = [list(getattr(result, "entities", result)) for result in results]
        if len(entity_lists) != len(texts):
            raise InputError(f"{self.name} returned {len(entity_lists):,} predictions for {len(texts):,} texts")
        return [
            ExternalPrediction(text, tuple(self._convert_entity(entity, text) for entity in entities))
            for text, entities in zip(texts, entity_lists, strict=True)
        ]

    @contextmanager
    def _guard_user_code(self) -> Iterator[None]:
        """Keep the block's prints out of the command's output, and report its exception as an `InputError`."""
        try:
            with redirect_stdout(sys.stderr):
                yield
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"{self.name} failed: {type(error).__name__}: {error}") from error

    def _convert_entity(self, entity: Any, text: str) -> Span:
        with suppress(KeyError, TypeError, ValueError):
            if isinstance(entity, Mapping):
                start, end, entity_type = entity["start"], entity["end"], entity["type"]
            else:
                start, end, entity_type = entity.key if isinstance(entity, Span) else entity
            if index(end) <= len(text) and entity_type and isinstance(entity_type, str):
                return Span(index(start), index(end), entity_type)
        raise InputError(
            f"{self.name} returned {str(entity)[:100]} for {text[:30]!r}. "
            f"Expected (start, end, type) with 0 <= start < end <= {len(text)}."
        )


def _get_strings(target: object, name: str) -> list[str]:
    value = getattr(target, name, None) or ()
    return [value] if isinstance(value, str) else list(map(str, value))
