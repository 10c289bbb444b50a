"""The inputs and the result of a run's worker processes. Imports no torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...corpora.corpus import Corpus
from ...corpora.spans import Prediction, Sentence
from ...models.recipes import Recipe
from ..store.label_cache import LabelCache
from ..store.records import Cost, Epoch, Setup

# In seconds.
DEFAULT_SAVE_INTERVAL = 180
OUT_OF_MEMORY_HINT = "Raise --accumulate, which does not change the experiment, or use fewer --devices on one machine."


class RunError(Exception):
    """A run could not finish. The message names the cause."""


class TrainingInterrupted(KeyboardInterrupt):
    """Training stopped on request, after saving its state."""


@dataclass(frozen=True, slots=True)
class Job:
    """The main process saves its state and best checkpoint in `directory`, and resumes from there.

    `label` prefixes its log lines, to distinguish concurrent runs. `save_seconds` is the save interval in an epoch.
    `transfer_sentences` have a teacher's entities.
    """

    recipe: Recipe
    corpus: Corpus
    seed: int
    setup: Setup
    directory: Path
    tensorboard: bool = False
    label: str = ""
    save_seconds: float = DEFAULT_SAVE_INTERVAL
    transfer_sentences: Sequence[Sentence] = ()

    @property
    def train_sentences(self) -> list[Sentence]:
        """The sentences of one epoch."""
        gold_repeats = self.recipe.gold_repeats if self.recipe.teacher else 1
        return [*self.corpus.train * gold_repeats, *self.transfer_sentences]


@dataclass(frozen=True, slots=True)
class LabellingJob:
    """The model at `teacher` labels the `chunks` that `cache` lacks. `trusted_models` are for `Tagger.load`."""

    teacher: Path
    trusted_models: Sequence[str]
    chunks: Sequence[Sequence[str]]
    setup: Setup
    cache: LabelCache
    label: str = ""
    tensorboard: bool = False

    @property
    def directory(self) -> Path:
        return self.cache.directory


type WorkerJob = Job | LabellingJob
# A `JobResult` for a `Job`, and a list of `LabelledChunk` for a `LabellingJob`.
type WorkerResult = Any


@dataclass(frozen=True, slots=True)
class JobResult:
    """`dev` and `test` are the predictions of the `best` epoch's checkpoint."""

    history: list[Epoch]
    best: Epoch
    dev: list[Prediction]
    test: list[Prediction]
    cost: Cost
