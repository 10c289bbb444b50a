"""A teacher's labels, in one file for each chunk of text. The files hold offsets and types, and no text."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import BaseModel, ValidationError

from ...corpora.storage import write_atomically
from .digests import compute_digest
from .records import Setup

if TYPE_CHECKING:
    from filelock import BaseFileLock

LABELS_DIRECTORY = ".teacher-labels"


class LabelledChunk(BaseModel):
    """The `(start, end, type)` of the entities of each text of a chunk, and the time that predicting them took."""

    entities: list[list[tuple[int, int, str]]]
    seconds: float


@dataclass(frozen=True, slots=True)
class LabelCache:
    """The labels of one teacher, keyed by the content of a chunk. Several processes may use it at once."""

    directory: Path

    @classmethod
    def locate(cls, results_directory: Path, teacher_digest: str, setup: Setup) -> Self:
        """Return the cache of a teacher for the kind of device and the precision of `setup`, which affect rounding."""
        return cls(results_directory / LABELS_DIRECTORY / f"{teacher_digest[:16]}-{setup.device}-{setup.precision}")

    def read_chunk(self, texts: Sequence[str]) -> LabelledChunk | None:
        """Return the labels of `texts`, or None if their file is missing or damaged."""
        with suppress(FileNotFoundError, ValidationError):
            chunk = LabelledChunk.model_validate_json(self._get_path(texts).read_bytes())
            if len(chunk.entities) == len(texts) and all(
                0 <= start < end <= len(text)
                for text, entities in zip(texts, chunk.entities, strict=True)
                for start, end, _ in entities
            ):
                return chunk
        return None

    def write_chunk(self, texts: Sequence[str], chunk: LabelledChunk) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        with write_atomically(self._get_path(texts)) as temporary_path:
            temporary_path.write_text(chunk.model_dump_json(), encoding="utf-8")

    def create_lock(self, texts: Sequence[str]) -> "BaseFileLock":
        """Return the lock that a process holds while it labels `texts`."""
        from filelock import FileLock  # Commands that only read runs do not pay for this import.

        self.directory.mkdir(parents=True, exist_ok=True)
        return FileLock(self._get_path(texts).with_suffix(".lock"))

    def _get_path(self, texts: Sequence[str]) -> Path:
        return self.directory / f"{compute_digest(texts)[:32]}.json"
