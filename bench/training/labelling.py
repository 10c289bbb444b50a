"""Label chunks of text with a teacher, one chunk on each rank at a time, and store each as soon as it is done.

Only rank 0 uses the cache. It locks the chunks that it assigns, so concurrent runs divide the work too.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache, partial
from itertools import islice

import torch
from accelerate import Accelerator
from filelock import Timeout

from ...models.checkpoint_paths import is_export
from ...models.tagger import Tagger
from ..measurement import time_call
from ..store.label_cache import LabelledChunk
from .job import LabellingJob
from .progress_bar import ProgressBar
from .rank_group import RankGroup


def label_chunks(accelerator: Accelerator, job: LabellingJob) -> list[LabelledChunk] | None:
    """Return the labels of each of `job.chunks` on the main rank, and None on the others."""
    ranks, rank = RankGroup(accelerator.num_processes), accelerator.process_index
    load_teacher = cache(partial(_load_teacher, job, accelerator.device))
    pending = deque(range(len(job.chunks)) if accelerator.is_main_process else ())
    labelled: dict[int, LabelledChunk] = {}
    with ProgressBar(job.label, "labelling", 0, len(job.chunks), accelerator.is_main_process) as bar:
        while True:
            done_count = len(labelled)
            with ExitStack() as locks:
                claimed = islice(_claim_chunks(job, pending, labelled, locks), accelerator.num_processes)
                if not (indices := ranks.broadcast(list(claimed))):
                    break
                has_chunk = rank < len(indices)
                own = _label_chunk(load_teacher, job.chunks[indices[rank]], accelerator.device) if has_chunk else None
                for index, chunk in zip(indices, ranks.gather(own), strict=False):
                    if chunk and accelerator.is_main_process:
                        job.cache.write_chunk(job.chunks[index], chunk)
                        labelled[index] = chunk
            for _ in range(len(labelled) - done_count):
                bar.advance()
            bar.log_if_due("chunk")
    return [labelled[index] for index in range(len(job.chunks))] if accelerator.is_main_process else None


def _claim_chunks(
    job: LabellingJob, pending: deque[int], labelled: dict[int, LabelledChunk], locks: ExitStack
) -> Iterator[int]:
    """Remove indices from `pending`. Add a cached chunk to `labelled`, and yield any other with its lock in `locks`.

    A chunk that another process has locked is postponed. It is awaited only when no other remains and no lock is held,
    which rules out a deadlock.
    """
    postponed_count, holds_lock = 0, False
    while pending and not (holds_lock and postponed_count >= len(pending)):
        index = pending[0]
        lock = job.cache.create_lock(job.chunks[index])
        try:
            lock.acquire(timeout=-1 if postponed_count >= len(pending) else 0)
        except Timeout:
            pending.rotate(-1)
            postponed_count += 1
            continue
        locks.callback(lock.release)
        pending.popleft()
        if chunk := job.cache.read_chunk(job.chunks[index]):
            labelled[index] = chunk
            lock.release()
        else:
            holds_lock = True
            yield index


def _load_teacher(job: LabellingJob, device: torch.device) -> Tagger:
    if is_export(job.teacher):  # It runs on the CPU, in the precision that it was exported in.
        return Tagger.load(job.teacher, threads=job.setup.threads)
    return Tagger.load(job.teacher, device, job.setup.precision, model=job.trusted_models)


def _label_chunk(load_teacher: Callable[[], Tagger], texts: Sequence[str], device: torch.device) -> LabelledChunk:
    predictions, seconds = time_call(device, partial(load_teacher().predict, texts))
    entities = [[entity.key for entity in prediction.entities] for prediction in predictions]
    return LabelledChunk(entities=entities, seconds=seconds)
