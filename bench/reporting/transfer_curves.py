"""The F1 of a student against the number of characters that its teacher labelled."""

from collections.abc import Sequence

from pydantic import BaseModel

from ...corpora.errors import InputError
from ...models.recipes import DISTILLATION_PATH_KEYS
from ..metrics.seed_statistics import MeanAndStd
from ..store.digests import compute_digest
from ..store.distillation import Distillation
from ..store.records import Record
from .caveats import Caveat
from .leaderboard import Entry, build_leaderboards, group_by


class TransferPoint(BaseModel):
    """One budget. `characters` is the size of the transfer text, which is smaller if the text ran out."""

    budget: int
    characters: int
    seeds: list[int | None]
    dev_f1: MeanAndStd | None
    f1: MeanAndStd
    labelling_seconds: float
    train_seconds: float | None


class TransferCurve(BaseModel):
    """The runs on one corpus that differ only in `transfer_characters` and seed. `label` is unique on that corpus.

    `caveats` are those that apply to every point.
    """

    corpus: str
    label: str
    teacher: str
    points: list[TransferPoint]
    caveats: list[Caveat]


def build_transfer_curves(records: Sequence[Record]) -> list[TransferCurve]:
    """Return the curves of the students among `records`. Raises `InputError` if there is none."""
    students = [record for record in records if record.distillation]
    if not students:
        raise InputError("no run has a teacher. Train one with --set teacher=RUN --set transfer_characters=N,M.")
    curves = []
    for board in build_leaderboards(students, all_settings=True):
        groups = group_by(board.entries, _compute_curve_digest)
        names = [entries[0].name for entries in groups]
        for name, entries in zip(names, groups, strict=True):
            shared_caveats = [item for item in entries[0].caveats if all(item in entry.caveats for entry in entries)]
            curves.append(
                TransferCurve(
                    corpus=board.label,
                    label=name if names.count(name) == 1 else f"{name} ({_compute_curve_digest(entries[0])[:8]})",
                    teacher=_get_distillation(entries[0]).teacher.name,
                    points=sorted(map(_build_point, entries), key=lambda point: point.budget),
                    caveats=shared_caveats,
                )
            )
    return curves


def _compute_curve_digest(entry: Entry) -> str:
    ignored_keys = ("transfer_characters", *DISTILLATION_PATH_KEYS)
    recipe = {key: value for key, value in (entry.runs[0].recipe or {}).items() if key not in ignored_keys}
    return compute_digest([entry.name, entry.data_digest, recipe])


def _get_distillation(entry: Entry) -> Distillation:
    distillation = entry.runs[0].distillation
    assert distillation
    return distillation


def _build_point(entry: Entry) -> TransferPoint:
    distillation = _get_distillation(entry)
    return TransferPoint(
        budget=int((entry.runs[0].recipe or {})["transfer_characters"]),
        characters=distillation.character_count,
        seeds=entry.seeds,
        dev_f1=entry.dev_f1,
        f1=entry.f1,
        labelling_seconds=distillation.labelling_seconds,
        train_seconds=entry.cost.get("train_seconds"),
    )
