"""A training step that is replayed as CUDA graphs.

Launching an update's kernels one by one takes the host several times as long as a fast GPU takes to run them. Here an
update is one graph for each micro-batch, one all-reduce if there are several ranks, and one graph for the optimizer.
"""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple

import torch
import torch.distributed
from accelerate import Accelerator
from torch import Tensor, nn

from ...models.batch import Batch
from ...models.devices import upload
from .dataset import TrainingDataset
from .device_dataset import Bucket, DeviceDataset, select_bucket
from .flat_gradients import FlatGradients
from .graph_capture import CaptureError, GraphRecorder
from .objectives import Objective
from .optimization import Schedule
from .step import MicroBatch, TrainStep


class _PassGraph(NamedTuple):
    """The forward and backward pass of one bucket. It reads the padded `sentence_indices`."""

    graph: torch.cuda.CUDAGraph
    sentence_indices: Tensor


class CapturedTrainStep(TrainStep):
    """Keeps one graph for each bucket. A micro-batch with a sentence longer than the window runs eagerly.

    So does everything after a capture fails or gives other gradients than an eager pass. No graph communicates, so
    each rank decides that alone. Every micro-batch must come from `dataset` or an augmentation of it.
    """

    def __init__(
        self, accelerator: Accelerator, objective: Objective, schedule: Schedule, dataset: TrainingDataset
    ) -> None:
        super().__init__(accelerator, objective, schedule)
        device = accelerator.device
        self.pass_graphs: dict[Bucket, _PassGraph] = {}
        self.optimizer_graph: torch.cuda.CUDAGraph | None = None
        self._window = objective.network.window
        self._recorder = GraphRecorder(device)
        self._dataset = DeviceDataset(dataset, device)
        self._gradients = FlatGradients(objective.named_parameters())
        self._loss_weight, self._loss, self._rate_factor = (torch.zeros((), device=device) for _ in range(3))
        for group in self.optimizer.param_groups:
            group["capturable"] = True

    def warm_up(self, micro_batches: Sequence[MicroBatch], upcoming: Iterable[MicroBatch]) -> None:
        """Also capture the buckets of `upcoming`."""
        self._capture_missing_passes(upcoming)
        super().warm_up(micro_batches, ())

    def accumulate_gradients(self, micro_batches: Sequence[MicroBatch]) -> Tensor:
        self._capture_missing_passes(micro_batches)
        loss = super().accumulate_gradients(micro_batches)
        if self.is_distributed:
            self.communication.start()
            torch.distributed.all_reduce(self._gradients.buffer)
            self.communication.stop()
        return loss

    def zero_gradients(self) -> None:
        self._gradients.buffer.zero_()

    def _distribute_model(self, objective: Objective) -> nn.Module:
        """DDP's hooks run Python in the backward pass, which a graph skips. So only the initial weights are shared."""
        for tensor in objective.state_dict().values():
            torch.distributed.broadcast(tensor, 0)
        return objective

    def _run_micro_batch(self, micro_batch: MicroBatch) -> Tensor:
        """The next call overwrites the returned loss."""
        # The all-reduce sums, where DDP averages.
        weight = micro_batch.weight / self.accelerator.num_processes
        bucket = self._select_bucket(micro_batch)
        if not bucket:
            return super()._run_micro_batch(micro_batch._replace(weight=weight))
        graph, sentence_indices = self.pass_graphs[bucket]
        self._upload_inputs(micro_batch, bucket, sentence_indices, weight)
        graph.replay()
        return self._loss

    def _update_weights(self, rate_factor: float | Tensor) -> None:
        self._rate_factor.fill_(rate_factor)
        if self.optimizer_graph:
            self.optimizer_graph.replay()
            return
        update = partial(super()._update_weights, self._rate_factor)
        # The first update is eager, because it creates the optimizer's state. A restored state is in place by then.
        update()
        if not self.fallback_reason:
            try:
                self.optimizer_graph = self._recorder.capture(update)
            except CaptureError as error:
                self._discard_graphs(error)
                if scaler := self.accelerator.scaler:
                    scaler.update(scaler.get_scale())  # Ends the update that the capture began.

    def _select_bucket(self, micro_batch: MicroBatch) -> Bucket | None:
        """Return None if `micro_batch` must run eagerly."""
        lengths = micro_batch.dataset.lengths[micro_batch.sentence_indices]
        return None if self.fallback_reason or lengths.max() > self._window else select_bucket(lengths, self._window)

    def _upload_inputs(self, micro_batch: MicroBatch, bucket: Bucket, sentence_indices: Tensor, weight: float) -> None:
        self._dataset.load_features(micro_batch.dataset)
        padded_indices = self._dataset.pad_indices(micro_batch.sentence_indices, bucket)
        sentence_indices.copy_(upload(padded_indices, sentence_indices.device))
        self._loss_weight.fill_(weight)

    def _capture_missing_passes(self, micro_batches: Iterable[MicroBatch]) -> None:
        """Capture the largest first, so that the others reuse its memory. The gradients must be zero, and stay so."""
        by_bucket = {bucket: item for item in micro_batches if (bucket := self._select_bucket(item))}
        try:
            for bucket in sorted(by_bucket.keys() - self.pass_graphs.keys(), reverse=True):
                self.pass_graphs[bucket] = self._capture_pass(bucket, by_bucket[bucket])
        except CaptureError as error:
            self._discard_graphs(error)

    def _capture_pass(self, bucket: Bucket, micro_batch: MicroBatch) -> _PassGraph:
        """Raises `CaptureError` unless the graph gives the gradients of an eager pass with the same dropout masks."""
        sentence_indices = torch.zeros(bucket.sentence_count, dtype=torch.int64, device=self.accelerator.device)
        # Dividing by the scaler's scale keeps an overflow out of the comparison.
        scale = self.accelerator.scaler.get_scale() if self.accelerator.scaler else 1
        self._upload_inputs(micro_batch, bucket, sentence_indices, 1 / (scale * bucket.sentence_count))

        def run_pass() -> None:
            self._run_padded_pass(self._dataset.gather_batch(sentence_indices, bucket))

        with self._preserve_random_state():
            self._recorder.run_eagerly(run_pass)
        with self._preserve_random_state():
            graph = self._recorder.capture(run_pass)
        expected = self._gradients.buffer.clone()
        self.zero_gradients()
        with self._preserve_random_state():
            graph.replay()
        if name := self._gradients.find_mismatch(expected):
            raise CaptureError(f"a graph's gradient of {name} differs from the eager gradient")
        self.zero_gradients()
        return _PassGraph(graph, sentence_indices)

    def _run_padded_pass(self, batch: Batch) -> None:
        # Run backward on this thread; an autograd thread allocates another cuBLAS workspace of up to 32 MB.
        with torch.autograd.set_multithreading_enabled(False):
            self._loss.copy_(self._run_forward_backward(batch, self._loss_weight))

    def _preserve_random_state(self) -> AbstractContextManager[None]:
        """A resumed run captures at other updates than an uninterrupted one, and must draw the same dropout masks."""
        device = self.accelerator.device
        return torch.random.fork_rng(devices=[device] if device.type == "cuda" else [])

    def _discard_graphs(self, error: CaptureError) -> None:
        self.record_fallback(str(error))
        self.pass_graphs, self.optimizer_graph = {}, None
        self.zero_gradients()
