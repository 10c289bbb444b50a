"""`result.json`: a run's scores, with the recipe, corpus, cost and environment that produced them."""

import logging
import os
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, BaseModel, Field

from ...corpora.audit import Overlap
from ...corpora.errors import InputError
from ...corpora.label_filter import LabelFilter
from ...corpora.storage import read_versioned_json
from ...models.recipes import Value
from ..metrics.scoring import Match, Score, Scores, SeqevalScore
from .distillation import Distillation
from .evaluation_details import EvaluationDetails
from .leaks import Leak

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
RECORD_FILE = "result.json"
# A run is written to a directory with this prefix, which is renamed when the run is complete.
STAGING_PREFIX = ".unfinished-"
# The resume state, inside a staging directory. It is deleted when the run is committed.
RESUME_DIRECTORY = "resume"


class CorpusMetadata(BaseModel):
    """A run's corpus. `origin`, `selection` and `folds` reload it, and `sentences` has each split's size.

    `removed_overlap` is as in `Corpus`. If it is not 0, reloading must apply `remove_test_overlap`.
    """

    name: str
    digest: str
    test_digest: str
    caveat: str
    sentences: dict[str, int]
    overlap: Overlap
    origin: str
    selection: LabelFilter
    folds: int | None
    removed_overlap: int = 0


class Epoch(BaseModel):
    """One epoch's metrics. Losses are per sentence; `train_f1` is on a fixed training sample, without dropout."""

    epoch: int
    train_loss: float
    train_f1: float
    dev_loss: float
    dev: Score
    lr: float
    seconds: float


class Cost(BaseModel):
    """A run's time, throughput, memory and size. docs/protocol.md defines each field."""

    train_seconds: float | None = None
    warmup_seconds: float | None = None
    train_chars_per_second: float | None = None
    predict_chars_per_second: float | None = None
    latency_ms: float | None = None
    peak_memory_bytes: int | None = None
    peak_process_memory_bytes: list[int] | None = None
    peak_device_memory_bytes: list[int] | None = None
    parameters: int | None = None
    phase_seconds: dict[str, float] | None = None
    communication_seconds: float | None = None
    cuda_graphs_fallback: str | None = None


class Setup(BaseModel, frozen=True):
    """The hardware settings, which change a run's speed but not its experiment.

    `threads` is per process. `spread` is the number of runs that trained concurrently, one per device.
    The names, order and defaults of the fields are inputs of `setup_digest`, which is part of a run's path.
    """

    device: str
    device_name: str
    processes: int
    threads: int
    precision: str
    accumulation: int
    spread: int = 1
    cuda_graphs: bool = False

    def __str__(self) -> str:
        return self.format_description()

    def format_description(self, translate: Callable[[str], str] = str) -> str:
        """Return the settings as one line. `translate` maps each English phrase to the reader's language."""
        counts = {"processes {count}": self.processes, "threads {count}": self.threads}
        optional_counts = {"accumulation {count}": self.accumulation, "spread {count}": self.spread}
        counts |= {phrase: count for phrase, count in optional_counts.items() if count > 1}
        parts = [self.device_name, self.precision]
        parts += [translate(phrase).format(count=count) for phrase, count in counts.items()]
        return ", ".join([*parts, "CUDA graphs"] if self.cuda_graphs else parts)

    @property
    def devices(self) -> int:
        """The number of devices in use, over all concurrent runs."""
        return self.processes * self.spread

    @property
    def setup_digest(self) -> str:
        """The SHA-256 of the `Setup` fields that differ from their defaults, without a subclass's fields."""
        return sha256(self.model_dump_json(include=set(Setup.model_fields), exclude_defaults=True).encode()).hexdigest()


class Environment(Setup, frozen=True):
    """A `Setup` with the software that ran on it. `versions` is keyed by package name."""

    platform: str
    versions: dict[str, str]
    commit: str | None


class Fold(BaseModel):
    """One fold of a cross-validated run. `f1` is on its test split."""

    history: list[Epoch]
    best_epoch: int
    f1: float


class Member(BaseModel):
    """One run of an ensemble, with its mixture weight."""

    name: str
    recipe_digest: str
    seed: int | None
    weight: float


class Record(BaseModel):
    """One finished run. `scores` uses `match`, which is "spans" unless an external system supplied no offsets.

    `grid` has the recipe digests of all settings in the same grid search. `directory` is where the record was read
    from, and is not stored. `leaks` is None if they were not recorded, so read it through `get_leaks`.
    `f1_without_leaks` has, for each match mode in which it is known, the micro F1 on the other test sentences.
    `extra_data` describes what the system learned from besides the corpus's training split, and `evaluation` how
    `zhner evaluate` ran it. `distillation` is set for a student.

    Three kinds of error are counted and scored as such: the test sentences that a submission did not answer
    (`missing_rows`), its entities with `invalid_offsets`, and each split's gold entities that exceed a span head's
    `max_span_width` (`too_wide_entities`).
    """

    format_version: int = FORMAT_VERSION
    kind: Literal["trained", "ensemble", "external"]
    name: str
    model: str | None = None
    description: str = ""
    url: str = ""
    extra_data: list[str] = []
    seed: int | None
    finished: AwareDatetime
    corpus: CorpusMetadata
    recipe: dict[str, Value] | None = None
    recipe_digest: str
    grid: list[str] = []
    history: list[Epoch] | None = None
    best_epoch: int | None = None
    folds: list[Fold] | None = None
    members: list[Member] | None = None
    evaluation: EvaluationDetails | None = None
    distillation: Distillation | None = None
    dev_f1: float | None
    match: Match = "spans"
    scores: Scores
    mention_scores: Scores
    seqeval: SeqevalScore | None
    leaks: list[Leak] | None = None
    f1_without_leaks: dict[Match, float] = {}
    missing_rows: int = 0
    invalid_offsets: int = 0
    max_span_width: int | None = None
    too_wide_entities: dict[str, int] | None = None
    cost: Cost = Cost()
    environment: Environment | None = None
    directory: Path = Field(Path(), exclude=True)

    def get_scores(self, match: Match) -> Scores:
        return self.scores if match == "spans" else self.mention_scores

    def get_leaks(self) -> list[Leak]:
        """Return `leaks` or, if they were not recorded, what the corpus's overlap count and the recipe imply."""
        if self.leaks is not None:
            return self.leaks
        overlap_count = self.corpus.overlap.test_sentences_in_train
        leaks = [Leak(source="train", sentence_count=overlap_count)] if overlap_count else []
        if self.recipe and self.recipe.get("init_from"):
            leaks.append(Leak(source="init_from", is_complete=False))
        return leaks

    def resolve_path(self, path: str) -> Path:
        """Return the location of a stored checkpoint `path`, which is absolute or relative to the results directory."""
        return self.directory.resolve().parent.parent.parent / path

    @property
    def setup(self) -> Setup | None:
        return Setup.model_validate(vars(self.environment)) if self.environment else None


def read_record(run_directory: Path) -> Record:
    """Return the run's record. Raises `InputError` if it is missing, damaged or in an unsupported format."""
    record = read_versioned_json(Record, run_directory / RECORD_FILE, FORMAT_VERSION)
    record.directory = run_directory
    return record


def find_record_files(*results_directories: Path) -> list[Path]:
    """Return the record file of each finished run at any depth, once even if several paths lead to it.

    A directory that is deleted during the search is skipped.
    """
    paths_by_real_directory = {}
    for results_directory in results_directories:
        for directory, subdirectories, file_names in os.walk(results_directory):
            if RECORD_FILE in file_names:
                paths_by_real_directory.setdefault(os.path.realpath(directory), Path(directory, RECORD_FILE))
                subdirectories.clear()
            else:
                subdirectories[:] = sorted(name for name in subdirectories if not name.startswith(STAGING_PREFIX))
    return list(paths_by_real_directory.values())


def read_records(*results_directories: Path, on_error: Callable[[str], object] = log.warning) -> list[Record]:
    """Return the records of all finished runs. An unreadable one is skipped, and its error is passed to `on_error`."""
    records = []
    for path in find_record_files(*results_directories):
        try:
            records.append(read_record(path.parent))
        except InputError as error:
            on_error(str(error))
    return records


def get_published_directory() -> Path:
    """Return the directory of the published results: inside the package in a wheel, or results/ in a checkout."""
    root = Path(__file__).parents[2]
    return root / "published" if (root / "published").is_dir() else root / "results" / "published"
