"""`export.json`, which has all that an exported model needs besides its graph. docs/export.md documents the format."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt, PositiveInt, model_validator

from ...corpora.errors import InputError
from ...corpora.storage import read_versioned_json
from ..checkpoint_paths import EXPORT_FILE
from ..config import ModelConfig

FORMAT_VERSION = 1
GRAPH_FILE = "model.onnx"
CHARACTER_IDS_FILE = "character_ids.json"
LENGTHS_INPUT = "lengths"
SCORES_OUTPUT = "scores"
EXPORT_PACKAGES = ("onnx", "onnxscript", "onnxruntime")
# The loss of dev F1, in points, that an export may have.
DEFAULT_TOLERANCE = 0.3


class TagDecoding(BaseModel):
    """Viterbi decoding of scores (N, K). `transitions[i][j]` is the score of `tags[j]` directly after `tags[i]`.

    If `is_constrained`, only the sequences that the tag scheme allows are decoded.
    """

    kind: Literal["tags"] = "tags"
    tags: list[str] = Field(min_length=1)
    start: list[FiniteFloat]
    transitions: list[list[FiniteFloat]]
    end: list[FiniteFloat]
    is_constrained: bool

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if any(len(values) != len(self.tags) for values in (self.start, self.transitions, self.end, *self.transitions)):
            raise ValueError(f"start, transitions and end must have one score for each of the {len(self.tags)} tags")
        return self


class SpanDecoding(BaseModel):
    """The selection of spans from scores (N, K, `max_width`), with the fields of `SpanDecoder`."""

    kind: Literal["spans"] = "spans"
    types: list[str] = Field(min_length=1)
    max_width: PositiveInt
    threshold: float = Field(gt=0, lt=1)
    nested_types: list[tuple[str, str]]


Decoding = Annotated[TagDecoding | SpanDecoding, Field(discriminator="kind")]


class SourceRun(BaseModel):
    """The run that was exported. `corpus` is the name of its corpus."""

    name: str
    seed: int | None
    recipe_digest: str
    corpus: str
    corpus_digest: str
    extra_data: list[str]


class DevCheck(BaseModel):
    """The checkpoint and the export on the dev split of `corpus`. F1 and `tolerance` are in points, from 0 to 100.

    `changed_sentences` counts the sentences whose entities differ.
    """

    corpus: str
    sentences: int
    changed_sentences: int
    run_f1: float
    export_f1: float
    tolerance: float


class ExportConfig(BaseModel):
    """`window` and `lookahead` are the arguments of `split_into_windows`. `graph_sha256` is that of `GRAPH_FILE`."""

    format_version: int = FORMAT_VERSION
    precision: Literal["fp32", "int8"]
    graph_sha256: str
    parameter_count: int
    window: PositiveInt
    lookahead: NonNegativeInt
    run: SourceRun | None = None
    check: DevCheck | None = None
    decoding: Decoding
    model: ModelConfig

    @model_validator(mode="after")
    def _check_lookahead(self) -> Self:
        if self.lookahead >= self.window:
            raise ValueError(f"lookahead={self.lookahead} must be less than window={self.window}")
        return self

    @classmethod
    def read(cls, directory: Path) -> Self:
        return read_versioned_json(cls, directory / EXPORT_FILE, FORMAT_VERSION)

    def write(self, directory: Path) -> None:
        (directory / EXPORT_FILE).write_text(self.model_dump_json(), encoding="utf-8")


def require_packages(purpose: str, *names: str) -> None:
    """Raise `InputError` unless the packages `names`, which the `export` extra installs, are present."""
    if missing := [name for name in names if not find_spec(name)]:
        raise InputError(f'{purpose} needs {", ".join(missing)}: pip install ".[export]" in a clone of zhner')
