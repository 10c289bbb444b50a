"""The workers that train or predict with one implementation, and the process that holds each.

Each implementation has a separate process, so that none shares memory, caches or settings with another.
Importing this module imports no torch.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import TYPE_CHECKING, Any, Concatenate, Self

from ...models.checkpoint_paths import MODEL_DIRECTORY
from ...models.vocabulary import Ids
from ..launch import processes
from ..training.job import Job, RunError
from .report import TUNED, USUAL, ZHNER

if TYPE_CHECKING:
    from ..training.trainer import Trainer
    from .baselines import BaselineTrainer

# Each is (text index, start, end, type).
EntityKeys = set[tuple[int, int, int, str]]

_MATMUL_TRIALS = 30


class Worker:
    """Runs `job` with one implementation: `ZHNER`, `TUNED` or `USUAL`."""

    def __init__(self, implementation: str, job: Job) -> None:
        import torch

        self.implementation, self.job, self.device = implementation, job, torch.device(job.setup.device)

    def _time_call[Result](self, function: Callable[[], Result]) -> tuple[Result, float]:
        from ..measurement import time_call

        return time_call(self.device, function)


class TrainingWorker(Worker):
    """zhner uses the trainer of `zhner run`, and saves the initial checkpoint that the baselines then load."""

    trainer: "Trainer | BaselineTrainer"

    def __init__(self, implementation: str, job: Job) -> None:
        super().__init__(implementation, job)
        if implementation != USUAL:
            processes.configure_training_process()
        if implementation == ZHNER:
            from ..launch.worker import create_accelerator
            from ..training.trainer import Trainer

            self.trainer = Trainer(create_accelerator(job), job)
            self.save_checkpoint()
        else:
            from .baselines import BaselineTrainer

            self.trainer = BaselineTrainer(job, is_tuned=implementation == TUNED)

    def train(self, batches: Sequence[Ids]) -> float:
        """Make one update for each batch of sentence indices, and return the seconds taken."""
        _, seconds = self._time_call(partial(self.trainer.train_batches, batches))
        return seconds

    def save_checkpoint(self) -> None:
        from ...models import checkpoints
        from ...models.network import Network

        assert isinstance(self.trainer.network, Network), "a baseline has no checkpoint format"
        checkpoints.save_checkpoint(self.trainer.network, self.job.directory / MODEL_DIRECTORY)

    def get_peak_memory(self) -> int:
        """Return the peak bytes on the GPU, or of this process on a CPU."""
        from ..measurement import get_peak_device_memory, get_peak_process_memory

        return get_peak_device_memory(self.device) or get_peak_process_memory()

    def count_flops_per_character(self) -> int:
        """Return the multiplications and additions in one forward pass of zhner's network, with naive matmuls."""
        flop_count = 0
        for name, parameter in self.trainer.network.named_parameters():
            is_lookup_table = name.startswith(("head.crf.", "base.tables.")) or "embeddings." in name
            if parameter.dim() > 1 and not is_lookup_table:
                use_count = self.job.recipe.iterations if ".kernels." in name else 1
                flop_count += 2 * parameter.numel() * use_count
        return flop_count

    def measure_matmul_flops(self) -> float:
        """Return the best FLOP/s of a BERT-base layer's feed-forward matmul, at the job's precision."""
        import torch

        from ...models.devices import DTYPES

        row_count = 1200 if self.device.type == "cpu" else 16384
        left, right, output = (
            torch.randn(shape, device=self.device, dtype=DTYPES[self.job.setup.precision])
            for shape in ((row_count, 768), (768, 3072), (row_count, 3072))
        )
        multiply = partial(torch.mm, left, right, out=output)
        best_seconds = min(self._time_call(multiply)[1] for _ in range(_MATMUL_TRIALS))
        return 2 * row_count * right.numel() / best_seconds


class PredictionWorker(Worker):
    """Loads the checkpoint in `job.directory`. It changes no process setting, like a user's program."""

    def __init__(self, implementation: str, job: Job) -> None:
        super().__init__(implementation, job)
        if implementation == ZHNER:
            from ...models.tagger import Tagger

            self.tagger = Tagger.load(job.directory, job.setup.device, job.setup.precision)
        else:
            from .baselines import BaselineTagger

            self.tagger = BaselineTagger(job, is_tuned=implementation == TUNED)

    def predict(self, texts: Sequence[str]) -> tuple[EntityKeys, float]:
        """Return the entities of `texts`, and the seconds that predicting them took."""
        outputs, seconds = self._time_call(lambda: self.tagger.predict(texts))
        spans_by_text = [output if isinstance(output, list) else output.entities for output in outputs]
        return {(index, *span.key) for index, spans in enumerate(spans_by_text) for span in spans}, seconds


class WorkerProcess[WorkerType: Worker]:
    """The parent's handle on a child process that holds one worker. `create_worker` must precede `call`."""

    def __init__(self, worker_class: type[WorkerType], implementation: str, job: Job) -> None:
        self._worker_class, self.implementation, self._job = worker_class, implementation, job
        self._executor = ProcessPoolExecutor(
            1, processes.get_spawn_context(), processes.initialize_process, (job.setup.threads, {})
        )
        self._executor.submit(int)  # Starts the process now, so that all processes import torch concurrently.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._executor.shutdown(cancel_futures=True)

    def create_worker(self) -> None:
        self._run_in_child(partial(_create_worker, self._worker_class, self.implementation, self._job))

    def call[**Parameters, Result](
        self,
        method: Callable[Concatenate[WorkerType, Parameters], Result],
        *args: Parameters.args,
        **kwargs: Parameters.kwargs,
    ) -> Result:
        """Call `method` on the child's worker, and return its result."""
        return self._run_in_child(partial(_call_worker, method, *args, **kwargs))

    def _run_in_child[Result](self, function: Callable[[], Result]) -> Result:
        try:
            return self._executor.submit(function).result()
        except FloatingPointError as error:
            raise RunError(f"the {self.implementation} implementation diverged: {error}") from None
        except BrokenProcessPool:
            raise RunError(
                f"the process of the {self.implementation} implementation died; it may have run out of memory"
            ) from None


# Set in a child process only: an executor keeps no other state between tasks.
_worker: Worker | None = None


def _create_worker(worker_class: type[Worker], implementation: str, job: Job) -> None:
    global _worker
    _worker = worker_class(implementation, job)


def _call_worker(method: Callable[..., Any], *args: object, **kwargs: object) -> Any:
    return method(_worker, *args, **kwargs)
