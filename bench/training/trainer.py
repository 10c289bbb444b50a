"""The training loop. Every rank runs it, and makes the same decisions from the same gathered values."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from math import ceil, isfinite
from statistics import fmean
from typing import cast

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from torch import Tensor

from ...corpora.spans import Prediction
from ...models.averaging import WeightAverage
from ...models.factory import create_network
from ...models.network import Network
from ...models.tagger import Tagger
from ...models.vocabulary import Ids
from ..measurement import AsyncScalar, read_clock, time_call
from ..store.records import Epoch
from .batching import shard_batch
from .checkpointer import Checkpointer
from .cuda_graphs import CapturedTrainStep
from .dataset import TrainingDataset
from .evaluation import Evaluator
from .job import Job, TrainingInterrupted
from .objectives import Objective, create_objective
from .optimization import Schedule
from .progress import MemoryPeak
from .progress_bar import ProgressBar
from .state_providers import build_state_providers
from .step import MicroBatch, TrainStep

log = logging.getLogger(__name__)

# The number of training sentences on which `Epoch.train_f1` is measured.
_TRAIN_SAMPLE_SIZE = 300
# In updates. Each loss is read when the next is requested, so that no update synchronizes the device.
_LOSS_CHECK_INTERVAL = 20


@dataclass(frozen=True, slots=True)
class FitResult:
    """`dev` holds the predictions of the `best` epoch. `memory_peaks` has one entry for each rank.

    `phase_seconds` has the wall time of startup, warmup, training, evaluation and saving, over all resumed attempts.
    `communication_seconds` is the part of training spent in the gradients' all-reduce, or None for one process.
    `cuda_graphs_fallback` is the reason for training eagerly although the job asked for CUDA graphs.
    """

    history: list[Epoch]
    best: Epoch
    dev: list[Prediction]
    memory_peaks: list[MemoryPeak]
    phase_seconds: dict[str, float]
    communication_seconds: float | None
    cuda_graphs_fallback: str | None


class Trainer:
    def __init__(
        self, accelerator: Accelerator, job: Job, objective_factory: Callable[[Network], Objective] = create_objective
    ) -> None:
        self.accelerator = accelerator
        self.job = job
        corpus, recipe = job.corpus, job.recipe
        torch.manual_seed(job.seed)
        texts = [sentence.text for sentence in (*corpus.train, *job.transfer_sentences)]
        self.network = network = create_network(recipe, texts, corpus.type_counts, accelerator.device, corpus.train)
        vocabulary = network.config.vocabulary
        self.dataset = TrainingDataset.from_sentences(job.train_sentences, vocabulary, network.head, corpus.type_counts)
        self._dev_evaluator = Evaluator(accelerator, corpus.dev, corpus.type_counts)
        self._train_evaluator = Evaluator(accelerator, corpus.train[:: ceil(len(corpus.train) / _TRAIN_SAMPLE_SIZE)])
        updates_per_epoch = ceil(len(self.dataset.lengths) / recipe.batch_size)
        self._average = WeightAverage(network)
        self.step = self._create_step(objective_factory(network), Schedule(recipe, updates_per_epoch))
        # The ranks have the same initial weights, but different dropout masks.
        torch.manual_seed(int(np.random.SeedSequence([job.seed, accelerator.process_index]).generate_state(1)[0]))
        # This rank's summed loss in the current epoch.
        self._epoch_loss = torch.zeros((), device=accelerator.device)

    def fit(
        self,
        is_stop_requested: Callable[[], bool] = lambda: False,
        defer_stop_requests: Callable[[], AbstractContextManager[object]] = nullcontext,
        startup_seconds: float = 0.0,
    ) -> FitResult:
        """Train until early stopping or the last epoch, and leave the best checkpoint in the job's directory.

        Inside `defer_stop_requests`, it polls `is_stop_requested`, and saves before it raises `TrainingInterrupted`.
        `startup_seconds` is the time that this attempt took to reach the call.
        """
        _, warmup_seconds = time_call(self.accelerator.device, self._warm_up)
        providers = build_state_providers(self.network, self.step, self._average, self._epoch_loss)
        checkpointer = Checkpointer(self.accelerator, self.job, providers)
        _, restore_seconds = time_call(self.accelerator.device, checkpointer.restore)
        progress = checkpointer.progress
        progress.startup_seconds += startup_seconds + restore_seconds
        if progress.warmup_seconds:  # A resumed attempt's warm-up counts as start-up.
            progress.startup_seconds += warmup_seconds
        else:
            progress.warmup_seconds = warmup_seconds
        with defer_stop_requests(), checkpointer:
            while not progress.is_finished:
                self._run_epoch(checkpointer, is_stop_requested)
            progress.saving_seconds += time_call(self.accelerator.device, checkpointer.publish_best)[1]
        assert progress.best is not None
        return FitResult(
            history=progress.history,
            best=progress.best,
            dev=progress.get_best_predictions(self.job.corpus.dev),
            memory_peaks=progress.peaks,
            phase_seconds={
                "startup": progress.startup_seconds,
                "warmup": progress.warmup_seconds,
                "training": sum(epoch.seconds for epoch in progress.history),
                "evaluation": progress.evaluation_seconds,
                "saving": progress.saving_seconds,
            },
            communication_seconds=progress.communication_seconds if self.step.is_distributed else None,
            cuda_graphs_fallback=progress.cuda_graphs_fallback,
        )

    def train_batches(
        self,
        batches: Sequence[Ids],
        dataset: TrainingDataset | None = None,
        label: str = "training",
        start_index: int = 0,
        on_update: Callable[[int], None] | None = None,
    ) -> float:
        """Run one update for each of `batches[start_index:]`, and return the mean loss per sentence of all `batches`.

        `on_update` receives the count of completed updates, after each but the last.
        """
        accelerator = self.accelerator
        self.step.model.train()
        if not start_index:
            self._epoch_loss.zero_()
        sentence_count, mean_loss = sum(map(len, batches[:start_index])), 0.0
        pending_losses: list[tuple[int, AsyncScalar]] = []
        with ProgressBar(self.job.label, label, start_index, len(batches), accelerator.is_main_process) as bar:
            for update, batch in enumerate(batches[start_index:], start_index + 1):
                self._epoch_loss += self.step.run(self.build_micro_batches(dataset or self.dataset, batch))
                self._average.update(self.step.schedule.update_count)
                sentence_count += len(batch)
                bar.advance()
                is_last = update == len(batches)
                if is_last or update % _LOSS_CHECK_INTERVAL == 0:
                    total_loss = cast(Tensor, accelerator.reduce(self._epoch_loss, "sum"))
                    pending_losses.append((update, AsyncScalar(total_loss / sentence_count)))
                while len(pending_losses) > (0 if is_last else 1):
                    checked_update, scalar = pending_losses.pop(0)
                    if not isfinite(mean_loss := scalar.get_value()):
                        raise FloatingPointError(f"the loss is {mean_loss} by update {checked_update} of {label}")
                    bar.show_loss(mean_loss)
                if on_update and not is_last:
                    on_update(update)
        return mean_loss

    def build_micro_batches(self, dataset: TrainingDataset, sentence_indices: Ids) -> list[MicroBatch]:
        """Return this rank's micro-batches of one update."""
        shards = shard_batch(
            sentence_indices,
            dataset.lengths,
            rank=self.accelerator.process_index,
            world_size=self.accelerator.num_processes,
            accumulation=self.job.setup.accumulation,
            max_characters=self.network.max_micro_batch_characters,
        )
        return [MicroBatch(dataset, indices, weight) for indices, weight in shards]

    def _create_step(self, objective: Objective, schedule: Schedule) -> TrainStep:
        use_graphs = self.job.setup.cuda_graphs
        # The ranks must agree, since the two steps communicate differently. A CRF's kernels depend on the device.
        if use_graphs and all(gather_object([objective.supports_capture])):
            return CapturedTrainStep(self.accelerator, objective, schedule, self.dataset)
        step = TrainStep(self.accelerator, objective, schedule)
        if use_graphs:
            step.record_fallback("its encoder or its head needs the host")
        return step

    def _warm_up(self) -> None:
        """Keep kernel compilation and graph capture out of the measured training time."""

        def generate_first_epoch() -> Iterator[MicroBatch]:
            dataset, batches = self.dataset.prepare_epoch(self.job.seed, 1, self.job.recipe)
            for batch in batches:
                yield from self.build_micro_batches(dataset, batch)

        self.step.model.train()
        one_per_rank = np.arange(min(len(self.dataset.lengths), self.accelerator.num_processes))
        self.step.warm_up(self.build_micro_batches(self.dataset, one_per_rank), generate_first_epoch())

    def _run_epoch(self, checkpointer: Checkpointer, is_stop_requested: Callable[[], bool]) -> None:
        """Train the rest of the current epoch, evaluate it and save."""
        recipe, progress = self.job.recipe, checkpointer.progress
        train_loss, seconds = self._train_epoch(checkpointer, is_stop_requested)
        evaluate = partial(self._evaluate_epoch, len(progress.history) + 1, train_loss, seconds)
        (epoch, dev_predictions), evaluation_seconds = time_call(self.accelerator.device, evaluate)
        progress.evaluation_seconds += evaluation_seconds
        progress.history.append(epoch)
        if is_best := progress.is_improvement(epoch):
            progress.mark_last_epoch_best(dev_predictions)
        else:
            self.step.schedule.record_plateau()
        should_stop_early = epoch.epoch - progress.best_epoch >= recipe.patience
        progress.is_finished = should_stop_early or epoch.epoch == recipe.epochs
        self._log_epoch(epoch)
        self._save_state(checkpointer, is_stop_requested, self._average.get_network() if is_best else None)

    def _save_state(
        self, checkpointer: Checkpointer, is_stop_requested: Callable[[], bool], best_network: Network | None = None
    ) -> None:
        """Save the state, and then raise `TrainingInterrupted` if any rank has been asked to stop."""
        progress, ranks = checkpointer.progress, checkpointer.ranks
        seconds, reasons = zip(
            *ranks.gather((self.step.communication.take_seconds(), self.step.fallback_reason)), strict=True
        )
        progress.communication_seconds += fmean(seconds)
        progress.cuda_graphs_fallback = next(filter(None, reasons), progress.cuda_graphs_fallback)
        progress.saving_seconds += time_call(self.accelerator.device, partial(checkpointer.save, best_network))[1]
        if ranks.is_true_on_any_rank(is_stop_requested()):
            raise TrainingInterrupted

    def _train_epoch(self, checkpointer: Checkpointer, is_stop_requested: Callable[[], bool]) -> tuple[float, float]:
        """Train the rest of the current epoch. Return its mean loss and its seconds, which exclude saving."""
        device, recipe, progress = self.accelerator.device, self.job.recipe, checkpointer.progress
        epoch, start_time = len(progress.history) + 1, read_clock(device)

        def save_if_due(update_count: int) -> None:
            nonlocal start_time
            if checkpointer.is_save_due(is_stop_requested()):
                progress.updates = update_count
                progress.seconds += read_clock(device) - start_time
                self._save_state(checkpointer, is_stop_requested)
                start_time = read_clock(device)

        dataset, batches = self.dataset.prepare_epoch(self.job.seed, epoch, recipe)
        loss = self.train_batches(batches, dataset, f"epoch {epoch}/{recipe.epochs}", progress.updates, save_if_due)
        seconds = progress.seconds + read_clock(device) - start_time
        progress.updates, progress.seconds = 0, 0.0
        return loss, seconds

    def _evaluate_epoch(self, epoch: int, train_loss: float, seconds: float) -> tuple[Epoch, list[Prediction]]:
        """Return the epoch's history entry and its dev predictions."""
        tagger = Tagger(self._average.get_network(), self.job.setup.precision)
        dev = self._dev_evaluator.evaluate(tagger)
        entry = Epoch(
            epoch=epoch,
            train_loss=train_loss,
            train_f1=self._train_evaluator.evaluate(tagger).micro.f1,
            dev_loss=dev.loss,
            dev=dev.micro,
            lr=self.job.recipe.lr * self.step.schedule.factor,
            seconds=seconds,
        )
        return entry, dev.predictions

    def _log_epoch(self, epoch: Epoch) -> None:
        metrics = epoch.model_dump(exclude={"epoch", "dev"})
        metrics |= {f"dev_{name}": value for name, value in epoch.dev.model_dump(exclude={"support"}).items()}
        self.accelerator.log(metrics, step=epoch.epoch)
        if self.accelerator.is_main_process:
            log.info(
                f"  {self.job.label}epoch {epoch.epoch}: "
                f"loss {epoch.train_loss:.3f}, train F1 {100 * epoch.train_f1:.2f}, "
                f"dev loss {epoch.dev_loss:.3f}, dev F1 {100 * epoch.dev.f1:.2f}, {epoch.seconds:.1f} s"
            )
