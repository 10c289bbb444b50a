"""The resume state's file format: named tensors in safetensors, with JSON in the header."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from ...corpora.storage import write_atomically
from ...models.checkpoints import prepare_for_safetensors
from .progress import Progress

STATE_FILE = "state.safetensors"
_HEADER_KEY = "progress"


@dataclass(frozen=True, slots=True)
class ResumeState:
    """`metadata` holds JSON values by name, stored beside the fields of `progress`. A tensor's key is a path."""

    progress: Progress
    metadata: dict[str, Any]
    tensors: dict[str, Tensor]


def write_resume_state(path: Path, state: ResumeState) -> None:
    # Format version 1 writes `optimizer/3/exp_avg` as `optimizer 3/exp_avg`, and likewise `rank 0/loss`.
    tensors = {re.sub(r"^(optimizer|rank)/", r"\1 ", key): tensor for key, tensor in state.tensors.items()}
    header = json.dumps(state.progress.model_dump() | state.metadata)
    with write_atomically(path) as temporary_path:
        save_file(prepare_for_safetensors(tensors), temporary_path, {_HEADER_KEY: header})


def read_resume_state(path: Path) -> ResumeState:
    """Raises `SafetensorError`, `KeyError`, `OSError` or `ValueError` if the file is damaged."""
    with safe_open(path, "pt") as file:
        header = json.loads((file.metadata() or {})[_HEADER_KEY])
        # Cloned, since the file is mapped and will be replaced.
        tensors = {re.sub(r"^(optimizer|rank) ", r"\1/", key): file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
    progress = Progress.model_validate(header)
    return ResumeState(progress, {key: header[key] for key in header.keys() - Progress.model_fields.keys()}, tensors)
