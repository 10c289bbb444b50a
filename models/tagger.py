"""Predict entities from text. Evaluation and users share this code path, with or without torch."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..corpora.errors import InputError
from ..corpora.limits import check_length
from ..corpora.spans import Entity, Prediction
from .checkpoint_paths import is_export
from .config import find_member_checkpoints, normalize_weights
from .cpu.threads import fork_safe
from .export.config import require_packages
from .runtime import Runtime

if TYPE_CHECKING:
    import torch

    from .network import Network


@dataclass(frozen=True, slots=True)
class BatchOutput:
    """A result of `Runtime.compute_scores`. `indices` are the positions of `texts` in the caller's input."""

    indices: list[int]
    texts: list[str]
    layout: Any
    scores: list[Any]


class Tagger:
    """A `Predictor` over one network or an ensemble, which it puts in evaluation mode. Threads may share it.

    `types` are the entity types that it can predict. `max_span_width` is the number of characters in the widest entity
    that it can predict, or None if there is no limit.
    """

    def __init__(
        self,
        network: "Network | Sequence[Network] | Runtime",
        precision: str = "auto",
        weights: Sequence[float] | None = None,
    ) -> None:
        if not isinstance(network, Runtime):
            from .torch_runtime import TorchRuntime

            network = TorchRuntime(network, precision, weights)
        self.runtime = runtime = network
        self.networks, self.ensemble = runtime.networks, runtime.ensemble
        self.device, self.precision = runtime.device, runtime.precision
        self.types, self.max_span_width = runtime.types, runtime.max_span_width

    @classmethod
    @fork_safe
    def load(
        cls,
        path: str | Path | Sequence[str | Path],
        device: "str | torch.device" = "cpu",
        precision: str = "auto",
        *,
        weights: Sequence[float] | None = None,
        model: str | type | Sequence[str | type] = (),
        threads: int | None = None,
    ) -> Self:
        """Load a run directory or the `model` directory inside it, several of those as an ensemble, or one export.

        `weights` has one weight for each path. `model` is the class, or its `package.module:Class`, of each custom
        encoder that the checkpoints need. `threads` is the CPU thread count, which torch applies to the whole process.
        """
        paths = [path] if isinstance(path, str | Path) else path
        if not paths:
            raise InputError("path is empty: expected at least one checkpoint")
        path_weights = normalize_weights(weights, len(paths))
        if export := next(filter(is_export, paths), None):
            if len(paths) > 1:
                raise InputError(f"{export} is an exported model, and cannot be a member of an ensemble")
            return cls(_load_export(Path(export).expanduser(), str(device), precision, threads))
        members = [
            (directory, path_weight * member_weight)
            for member_path, path_weight in zip(paths, path_weights, strict=True)
            if path_weight
            for directory, member_weight in find_member_checkpoints(member_path)
            if member_weight
        ]
        if not find_spec("torch"):
            raise InputError(f"{paths[0]} needs torch. Install zhner in full, or pass the result of `zhner export`.")
        from .torch_runtime import TorchRuntime

        trusted = [model] if isinstance(model, str | type) else model
        return cls(TorchRuntime.load(members, device, precision, trusted, threads))

    @property
    def model_names(self) -> list[str]:
        return [config.recipe.model for config in self.runtime.configs]

    def predict(self, texts: Iterable[str]) -> list[Prediction]:
        """Return one prediction for each of `texts`, in the same order."""
        if isinstance(texts, str):
            raise TypeError("predict takes a list of texts: call predict([text]) for one")
        texts = list(texts)
        check_length("predict", max(texts, key=len, default=""))
        return order_predictions(self.map_batches(self.decode_batch, texts), len(texts))

    @fork_safe
    def map_batches[Result](self, function: Callable[[BatchOutput], Result], texts: Sequence[str]) -> list[Result]:
        """Score the nonempty `texts` in batches, and return `function` of each output, in a deterministic order.

        `function` runs in inference mode, possibly on several threads at once.
        """
        batches = list(batch_by_length(texts, self.runtime.max_batch_characters))
        results: dict[int, Result] = {}

        def process_batch(batch_index: int) -> None:
            results[batch_index] = function(self._score_batch(batches[batch_index], texts))

        self.runtime.run_batches(process_batch, len(batches))
        return [results[batch_index] for batch_index in range(len(batches))]

    def decode_batch(self, output: BatchOutput) -> dict[int, Prediction]:
        """Return the batch's predictions, keyed by `output.indices`."""
        decoded = self.runtime.decode_spans(output.scores, output.layout)
        predictions = {}
        for index, text, scored_spans in zip(output.indices, output.texts, decoded, strict=True):
            entities = [
                Entity(span.start, span.end, span.type, text[span.start : span.end], confidence)
                for span, confidence in scored_spans
            ]
            predictions[index] = Prediction(text, tuple(entities))
        return predictions

    def _score_batch(self, indices: list[int], all_texts: Sequence[str]) -> BatchOutput:
        texts = [all_texts[index] for index in indices]
        lengths = np.array([len(text) for text in texts], np.int64)
        features = [config.vocabulary.encode(texts) for config in self.runtime.configs]
        return BatchOutput(indices, texts, *self.runtime.compute_scores(features, lengths))


def _load_export(directory: Path, device: str, precision: str, threads: int | None) -> Runtime:
    if device not in ("auto", "cpu"):
        raise InputError(f"{directory} is an exported model, which runs on the CPU. For device={device}, pass its run.")
    require_packages("an exported model", "onnxruntime")
    from .export.runtime import OnnxRuntime

    runtime = OnnxRuntime(directory, threads)
    if precision not in ("auto", runtime.precision):
        raise InputError(f"{directory} was exported in {runtime.precision}, and cannot run in precision={precision}")
    return runtime


def order_predictions(batches: Iterable[dict[int, Prediction]], text_count: int) -> list[Prediction]:
    """Merge results of `Tagger.decode_batch` into input order. An index that is in no batch was an empty text."""
    predictions = [Prediction("", ())] * text_count
    for batch in batches:
        for index, prediction in batch.items():
            predictions[index] = prediction
    return predictions


def batch_by_length(texts: Sequence[Sized], max_characters: int) -> Iterator[list[int]]:
    """Yield the indices of the nonempty `texts`, longest first, in batches of at most `max_characters` when padded."""
    order = sorted((index for index, text in enumerate(texts) if text), key=lambda index: -len(texts[index]))
    start = 0
    while start < len(order):
        batch_size = max(1, max_characters // len(texts[order[start]]))
        yield order[start : start + batch_size]
        start += batch_size
