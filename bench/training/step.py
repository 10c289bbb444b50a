"""One update: forward and backward passes, gradient synchronization, clipping and the optimizer step."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, cast

import torch
from accelerate import Accelerator, DistributedType
from torch import Tensor, nn

from ...models.batch import Batch
from ...models.vocabulary import Ids
from ..measurement import Stopwatch
from .dataset import TrainingDataset
from .objectives import Objective
from .optimization import Schedule, apply_gradients, create_optimizer, scale_learning_rates

log = logging.getLogger(__name__)


class MicroBatch(NamedTuple):
    """Sentences of `dataset`, and the factor of their summed loss in the update."""

    dataset: TrainingDataset
    sentence_indices: Ids
    weight: float


class TrainStep:
    """Runs an update eagerly, under DDP if there are several ranks. Every rank must make the same calls.

    `communication` times the wait for the gradients' all-reduce, after this rank has computed its own.
    `fallback_reason` says why this rank runs eagerly although CUDA graphs were requested.
    """

    def __init__(self, accelerator: Accelerator, objective: Objective, schedule: Schedule) -> None:
        self.accelerator = accelerator
        # Accelerate's optimizer wrapper would search the import path for other optimizers on every update.
        self.optimizer = create_optimizer(objective.network)
        self.schedule = schedule
        self.communication = Stopwatch(accelerator.device)
        self.fallback_reason: str | None = None
        self._objective = objective
        self._recipe = objective.network.config.recipe
        # `prepare_model` imports torch's distributed tensors and sympy, 45 MB that a single process does not need.
        self.is_distributed = accelerator.distributed_type != DistributedType.NO
        self.model = self._distribute_model(objective) if self.is_distributed else objective

    def warm_up(self, micro_batches: Sequence[MicroBatch], upcoming: Iterable[MicroBatch]) -> None:
        """Compile the kernels on `micro_batches`, without changing a weight. `upcoming` is the first epoch's input."""
        self.accumulate_gradients(micro_batches)
        self.zero_gradients()
        self.communication.take_seconds()

    def run(self, micro_batches: Sequence[MicroBatch]) -> Tensor:
        """Update the weights once, and return this rank's summed loss."""
        loss = self.accumulate_gradients(micro_batches)
        self._update_weights(self.schedule.advance())
        return loss

    def accumulate_gradients(self, micro_batches: Sequence[MicroBatch]) -> Tensor:
        """Leave the synchronized gradients on every rank, and return this rank's summed loss."""
        total_loss = torch.zeros((), device=self.accelerator.device)
        for count, micro_batch in enumerate(micro_batches, 1):
            with self._defer_synchronization(count < len(micro_batches)):
                loss = self._run_micro_batch(micro_batch)
            if micro_batch.weight:
                total_loss += loss
        self.communication.stop()
        return total_loss

    def zero_gradients(self) -> None:
        self.optimizer.zero_grad()

    def record_fallback(self, reason: str) -> None:
        self.fallback_reason = reason
        log.warning("%s trains without CUDA graphs: %s", self._recipe.model, reason)

    def _distribute_model(self, objective: Objective) -> nn.Module:
        from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

        # DDP checks these annotations.
        def reduce_bucket(group: Any, bucket: torch.distributed.GradBucket) -> torch.futures.Future[Tensor]:  # pyright: ignore[reportPrivateImportUsage]
            if bucket.is_last():
                self.communication.start()
            return allreduce_hook(group, bucket)

        model = cast(nn.parallel.DistributedDataParallel, self.accelerator.prepare_model(objective))
        model.register_comm_hook(None, reduce_bucket)
        return model

    def _run_micro_batch(self, micro_batch: MicroBatch) -> Tensor:
        batch = micro_batch.dataset.get_batch(micro_batch.sentence_indices)
        return self._run_forward_backward(batch.to(self.accelerator.device), micro_batch.weight)

    def _run_forward_backward(self, batch: Batch, weight: float | Tensor) -> Tensor:
        def run_pass(batch: Batch, is_last: bool = True) -> Tensor:
            with self._defer_synchronization(not is_last):
                with self.accelerator.autocast():
                    loss = self.model(batch)
                self.accelerator.backward(loss * weight)
            # A live autograd graph would bind a later capture to this stream.
            return loss.detach()

        return self._objective.accumulate_gradients(batch, run_pass)

    def _defer_synchronization(self, is_deferred: bool) -> AbstractContextManager[None]:
        return self.accelerator.no_sync(self.model) if is_deferred else nullcontext()

    def _update_weights(self, rate_factor: float | Tensor) -> None:
        scale_learning_rates(self.optimizer, rate_factor)
        apply_gradients(self.optimizer, self._recipe.clip, self.accelerator.scaler)
        self.zero_gradients()
