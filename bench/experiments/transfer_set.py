"""Build the sentences that a student trains on besides its corpus: select them, and have the teacher label them."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from ...corpora.corpus import compute_split_digest
from ...corpora.errors import InputError
from ...corpora.spans import Sentence, Span
from ...corpora.transfer_selection import TransferSelection, TransferSource, select_transfer_text
from ..launch.coordinator import TrainFunction
from ..store.distillation import Distillation
from ..store.label_cache import LABELS_DIRECTORY, LabelCache, LabelledChunk
from ..training.job import Job, LabellingJob
from .teachers import Teacher, compute_teacher_digest
from .transfer_sources import read_verified_sentences

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class TransferSet:
    """`sentences` are those of `selection`, with the teacher's entities."""

    selection: TransferSelection
    sentences: list[Sentence]
    labelling_seconds: float


def build_transfer_set(job: Job, teacher: Teacher, results_directory: Path, run_job: TrainFunction) -> TransferSet:
    """Return the transfer set of `job`. `run_job` labels, on the run's devices, the chunks that are not cached."""
    recipe, corpus = job.recipe, job.corpus
    raw_sentences = read_verified_sentences(recipe.transfer_text, recipe.transfer_text_digest)
    selection = select_transfer_text(corpus, raw_sentences, recipe.transfer_characters, recipe.generated_share)
    if compute_teacher_digest(teacher.path) != teacher.digest:
        raise InputError(f"teacher={teacher.path} has changed since this command started. Run it again.")
    model_path, model_digest = teacher.path, teacher.digest
    if recipe.teacher_int8:
        model_path = teacher.export_to_int8(corpus, results_directory / LABELS_DIRECTORY, job.setup.threads)
        model_digest = compute_teacher_digest(model_path)
    cache = LabelCache.locate(results_directory, model_digest, job.setup)
    chunks: list[LabelledChunk] = [chunk for texts in selection.chunks if (chunk := cache.read_chunk(texts))]
    log.info(
        f"  {job.label}transfer text: {sum(len(item.text) for item in selection.sentences):,} characters, after "
        f"removing {selection.removed_counts.total():,} sentences that overlap dev or test; "
        f"{len(chunks):,} of {len(selection.chunks):,} chunks are already labelled"
    )
    if len(chunks) < len(selection.chunks):
        chunks = run_job(
            LabellingJob(model_path, teacher.trusted_models, selection.chunks, job.setup, cache, job.label)
        )
    all_entities = chain.from_iterable(chunk.entities for chunk in chunks)
    sentences = [
        Sentence(item.text, tuple(Span(start, end, name) for start, end, name in keys if name in corpus.type_counts))
        for item, keys in zip(selection.sentences, all_entities, strict=False)
    ]
    return TransferSet(selection, sentences, sum(chunk.seconds for chunk in chunks))


def describe_distillation(teacher: Teacher, transfer_sets: Sequence[TransferSet]) -> Distillation:
    """Return what a record stores about the `transfer_sets` of a run, which has one for each fold."""
    items = [item for transfer_set in transfer_sets for item in transfer_set.selection.sentences]
    characters: Counter[TransferSource] = Counter()
    for item in items:
        characters[item.source] += len(item.text)
    return Distillation(
        teacher=teacher.metadata,
        sentences=Counter(item.source for item in items),
        characters=characters,
        removed_sentences=sum((part.selection.removed_counts for part in transfer_sets), Counter()),
        labels_digest=compute_split_digest(chain.from_iterable(part.sentences for part in transfer_sets)),
        labelling_seconds=sum(part.labelling_seconds for part in transfer_sets),
    )
