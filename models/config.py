"""The JSON files of a checkpoint, which describe a model or an ensemble without its weights. Imports no torch."""

from collections.abc import Sequence
from contextlib import suppress
from math import isfinite
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, NonNegativeFloat

from ..corpora.errors import InputError
from ..corpora.storage import read_versioned_json
from .checkpoint_paths import CONFIG_FILE, ENSEMBLE_FILE, MODEL_DIRECTORY, find_checkpoint, is_export
from .recipes import StoredRecipe
from .vocabulary import Vocabulary

FORMAT_VERSION = 1


class TransformerConfig(BaseModel):
    """A Hugging Face configuration, and the ids of its special tokens."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    config: dict[str, Any]
    cls_id: int = Field(validation_alias="first", serialization_alias="first")
    sep_id: int = Field(validation_alias="last", serialization_alias="last")
    pad_id: int = Field(validation_alias="padding", serialization_alias="padding")


class ModelConfig(BaseModel):
    """`model.json`. `labels` are the head's output classes, and `transformer` is set for a pretrained encoder.

    `head_options` is the result of `Head.infer_options`.
    """

    format_version: int = FORMAT_VERSION
    recipe: StoredRecipe
    labels: list[str]
    vocabulary: Vocabulary
    transformer: TransformerConfig | None = None
    head_options: dict[str, JsonValue] = Field(default={}, exclude_if=lambda options: not options)

    @classmethod
    def read(cls, path: str | Path) -> Self:
        return read_versioned_json(cls, find_checkpoint(path) / CONFIG_FILE, FORMAT_VERSION)


class EnsembleConfig(BaseModel):
    """`ensemble.json`. Member n, counted from 1, is the checkpoint in the directory `n` beside this file."""

    format_version: int = FORMAT_VERSION
    weights: list[NonNegativeFloat] = Field(min_length=1)


def normalize_weights(weights: Sequence[float] | None, checkpoint_count: int) -> list[float]:
    """Scale the ensemble `weights` to a sum of 1. None means equal weights."""
    weights = [1.0] * checkpoint_count if weights is None else weights
    if len(weights) != checkpoint_count:
        raise InputError(f"expected one weight for each checkpoint: got {len(weights)} weights for {checkpoint_count}")
    total = sum(weights)
    if not (isfinite(total) and min(weights) >= 0 and total > 0):
        raise InputError(f"weights={list(weights)} must be finite, 0 or more, and not all 0")
    return [weight / total for weight in weights]


def find_member_checkpoints(path: str | Path) -> list[tuple[Path, float]]:
    """Return the checkpoint directories and weights of the ensemble at `path`, or its single checkpoint."""
    path = Path(path).expanduser()
    for directory in (path, path / MODEL_DIRECTORY):
        if (directory / ENSEMBLE_FILE).is_file():
            weights = read_versioned_json(EnsembleConfig, directory / ENSEMBLE_FILE, FORMAT_VERSION).weights
            return [(find_checkpoint(directory / str(index)), weight) for index, weight in enumerate(weights, 1)]
    return [(find_checkpoint(path), 1.0)]


def has_weights(path: str | Path) -> bool:
    """Return whether `path` is a checkpoint, an ensemble or an export, or a run that contains one."""
    with suppress(InputError):
        return is_export(path) or bool(find_member_checkpoints(path))
    return False
