"""The results of `zhner speed`, as JSON or text. A ratio is zhner's speedup over a baseline."""

from collections.abc import Mapping, Sequence
from statistics import geometric_mean
from typing import Literal

from pydantic import BaseModel, computed_field

from ..store.records import Environment
from ..tables.formats import align_columns

ZHNER, TUNED, USUAL = "zhner", "tuned", "usual"
BASELINES = (TUNED, USUAL)
IMPLEMENTATIONS = (ZHNER, *BASELINES)
PYTORCH_CRF, LINEAR_CRF = "pytorch-crf", "linear-crf-torch"


class Throughput(BaseModel):
    """Characters per second, not counting padding, by implementation: the median, and each round's."""

    chars_per_second: dict[str, float]
    rounds: dict[str, list[float]]

    @computed_field
    @property
    def ratios(self) -> dict[str, float]:
        return _compute_speedups({name: 1 / rate for name, rate in self.chars_per_second.items()})


class ModelSpeed(BaseModel):
    """One model on one corpus.

    `start_memory_bytes` is the peak after one update on the shortest sentence: libraries, corpus and weights.
    `differing_entities` counts the entities of the last round that only one of zhner and a baseline predicted.
    """

    model: str
    corpus: str
    batch_size: int
    training: Throughput
    prediction: Throughput
    peak_memory_bytes: dict[str, int]
    start_memory_bytes: dict[str, int]
    operations_per_character: int
    matrix_operations_per_second: float
    entities: int
    differing_entities: dict[str, int]

    @computed_field
    @property
    def matrix_shares(self) -> dict[str, float]:
        """zhner's throughput as a fraction of what its naive matmuls alone would allow."""
        max_chars_per_second = self.matrix_operations_per_second / self.operations_per_character
        return {
            # The backward pass takes two more matmuls for each one of the forward pass.
            "training": 3 * (self.training.chars_per_second[ZHNER] / max_chars_per_second),
            "prediction": self.prediction.chars_per_second[ZHNER] / max_chars_per_second,
        }


class CRFSpeed(BaseModel):
    """Seconds per call, by library, on emissions of shape (batch, length, tags)."""

    batch: int
    length: int
    tags: int
    loss_seconds: dict[str, float]
    decode_seconds: dict[str, float]

    @computed_field
    @property
    def ratios(self) -> dict[str, dict[str, float]]:
        return {"loss": _compute_speedups(self.loss_seconds), "decode": _compute_speedups(self.decode_seconds)}


class ScoringSpeed(BaseModel):
    """Seconds to score a test split, by scorer."""

    corpus: str
    sentences: int
    seconds: dict[str, float]

    @computed_field
    @property
    def ratios(self) -> dict[str, float]:
        return _compute_speedups(self.seconds)


class SpeedReport(BaseModel):
    environment: Environment
    rounds: int
    models: list[ModelSpeed] = []
    crf: list[CRFSpeed] = []
    scoring: list[ScoringSpeed] = []

    def format_text(self) -> str:
        sections = [f"{self.environment}. Medians of {self.rounds} interleaved rounds."]
        if self.models:
            sections += [
                _format_throughput(self.models, "training", "Training"),
                _format_throughput(self.models, "prediction", "Text in to entities out"),
                _format_memory(self.models),
                _format_checks(self.models),
            ]
        if self.crf:
            sections.append(_format_crf(self.crf))
            if LINEAR_CRF not in self.crf[0].loss_seconds:
                sections.append(
                    f"To time {LINEAR_CRF} too: pip install --no-deps {LINEAR_CRF}. "
                    "Without --no-deps it downgrades torch."
                )
        if self.scoring:
            sections.append(_format_scoring(self.scoring))
        return "\n\n".join(sections)


def _compute_speedups(seconds_by_name: Mapping[str, float]) -> dict[str, float]:
    return {name: seconds / seconds_by_name[ZHNER] for name, seconds in seconds_by_name.items() if name != ZHNER}


def _format_throughput(speeds: Sequence[ModelSpeed], task: Literal["training", "prediction"], title: str) -> str:
    rows = [["model", "corpus", *IMPLEMENTATIONS, *(f"vs {name}" for name in BASELINES), "of matrix rate"]]
    for speed in speeds:
        throughput: Throughput = getattr(speed, task)
        rates = [f"{throughput.chars_per_second[name]:,.0f}" for name in IMPLEMENTATIONS]
        ratios = [f"{throughput.ratios[name]:.2f}x" for name in BASELINES]
        rows.append([speed.model, speed.corpus, *rates, *ratios, f"{speed.matrix_shares[task]:.0%}"])
    return f"{title}, in characters a second\n{align_columns(rows)}"


def _format_memory(speeds: Sequence[ModelSpeed]) -> str:
    rows = [["model", "corpus", *IMPLEMENTATIONS]]
    for speed in speeds:
        row = [speed.model, speed.corpus]
        for name in IMPLEMENTATIONS:
            peak_mb, start_mb = speed.peak_memory_bytes[name] / 1e6, speed.start_memory_bytes[name] / 1e6
            row.append(f"{peak_mb:,.0f} ({peak_mb - start_mb:,.0f})")
        rows.append(row)
    title = "Peak memory in training, in MB, and in brackets its growth after a first tiny update"
    return f"{title}\n{align_columns(rows)}"


def _format_checks(speeds: Sequence[ModelSpeed]) -> str:
    rows = [["model", "corpus", "matrix GFLOP/s", "entities found", *(f"{name} differs on" for name in BASELINES)]]
    for speed in speeds:
        differing_counts = [speed.differing_entities[name] for name in BASELINES]
        values = [speed.matrix_operations_per_second / 1e9, speed.entities, *differing_counts]
        rows.append([speed.model, speed.corpus, *(f"{value:,.0f}" for value in values)])
    return f"Checks: the hardware's rate, and the three stacks' predictions from one checkpoint\n{align_columns(rows)}"


def _format_crf(speeds: Sequence[CRFSpeed]) -> str:
    columns = [(task, library) for task in ("loss", "decode") for library in speeds[0].ratios[task]]
    rows = [["batch x length x tags", "loss ms", "decode ms", *(f"{task} vs {library}" for task, library in columns)]]
    for speed in speeds:
        milliseconds = [f"{1000 * seconds[ZHNER]:.3f}" for seconds in (speed.loss_seconds, speed.decode_seconds)]
        ratios = [f"{speed.ratios[task][library]:.1f}x" for task, library in columns]
        rows.append([f"{speed.batch} x {speed.length} x {speed.tags}", *milliseconds, *ratios])
    ratio_columns = [[speed.ratios[task][library] for speed in speeds] for task, library in columns]
    for label, aggregate in (("geometric mean", geometric_mean), ("worst", min)):
        rows.append([label, "", "", *(f"{aggregate(column):.1f}x" for column in ratio_columns)])
    return f"The CRF alone: the loss with its gradient, and decoding\n{align_columns(rows)}"


def _format_scoring(speeds: Sequence[ScoringSpeed]) -> str:
    rows = [["corpus", "sentences", f"{ZHNER} ms", *(f"vs {name}" for name in speeds[0].ratios)]]
    for speed in speeds:
        ratios = [f"{ratio:.1f}x" for ratio in speed.ratios.values()]
        rows.append([speed.corpus, f"{speed.sentences:,}", f"{1000 * speed.seconds[ZHNER]:.1f}", *ratios])
    return f"Scoring the test split\n{align_columns(rows)}"
