"""`transitions.json`: a CRF's transition scores, stored separately so that they outlive the pruning of weights."""

from pathlib import Path

from pydantic import BaseModel

from ...corpora.schemes import TagSet
from ...corpora.storage import read_versioned_json
from ...models.checkpoint_paths import WEIGHTS_FILE, find_checkpoint
from ...models.config import ModelConfig

FORMAT_VERSION = 1
TRANSITIONS_FILE = "transitions.json"
_WEIGHT_NAME = "crf.transitions"


class Transitions(BaseModel):
    """`scores[i][j]` is the score of `tags[j]` following `tags[i]`, or None if the tag scheme forbids that."""

    format_version: int = FORMAT_VERSION
    tags: list[str]
    scores: list[list[float | None]]


def write_transitions(run_directory: Path, checkpoint_directory: Path) -> None:
    """Copy the checkpoint's transition scores into `run_directory`. Writes nothing for a model without a CRF."""
    from safetensors import safe_open

    with safe_open(find_checkpoint(checkpoint_directory) / WEIGHTS_FILE, "numpy") as weights:
        if _WEIGHT_NAME not in weights.keys():  # noqa: SIM118
            return
        matrix = weights.get_tensor(_WEIGHT_NAME).tolist()
    config = ModelConfig.read(checkpoint_directory)
    tagset = TagSet(config.labels)
    scores = [
        [
            round(score, 3) if tagset.allows_transition(previous_tag, next_tag) else None
            for next_tag, score in zip(tagset.tags, row, strict=True)
        ]
        for previous_tag, row in zip(tagset.tags, matrix, strict=True)
    ]
    content = Transitions(tags=config.labels, scores=scores).model_dump_json()
    (run_directory / TRANSITIONS_FILE).write_text(content + "\n", encoding="utf-8")


def read_transitions(run_directory: Path) -> Transitions | None:
    """Return the run's transition scores, or None if it has none."""
    path = run_directory / TRANSITIONS_FILE
    return read_versioned_json(Transitions, path, FORMAT_VERSION) if path.exists() else None
