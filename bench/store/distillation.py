"""The part of a record that describes a student's teacher, its transfer text and their cost."""

from pydantic import BaseModel

from ...corpora.transfer_selection import TransferSource


class TeacherMetadata(BaseModel, frozen=True):
    """`name` is the teacher's system name, or its directory's name if it has no record. The others are then None.

    `dev_f1` is on the teacher's own corpus. `train_seconds` includes the cost of any teacher of its own.
    """

    name: str
    recipe_digest: str | None = None
    seed: int | None = None
    dev_f1: float | None = None
    train_seconds: float | None = None


class Distillation(BaseModel, frozen=True):
    """The counts are by source, and summed over folds. `removed_sentences` overlapped dev or test.

    `labels_digest` covers the transfer sentences and the teacher's entities. `labelling_seconds` is summed over
    devices, and is the same whether the run computed the labels or read them from the cache.
    """

    teacher: TeacherMetadata
    sentences: dict[TransferSource, int]
    characters: dict[TransferSource, int]
    removed_sentences: dict[TransferSource, int]
    labels_digest: str
    labelling_seconds: float

    @property
    def character_count(self) -> int:
        return sum(self.characters.values())

    @property
    def extra_seconds(self) -> float:
        """The time of labelling and, if it is known, of the teacher's training."""
        return self.labelling_seconds + (self.teacher.train_seconds or 0)
