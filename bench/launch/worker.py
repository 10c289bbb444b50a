"""One rank's part of a run: train, then on the main rank test the saved checkpoint and measure its cost."""

import gc
import logging
import os
from functools import partial
from statistics import median
from threading import RLock
from time import monotonic

import torch
from accelerate import Accelerator
from accelerate.utils import check_cuda_p2p_ib_support
from tqdm import tqdm

from ...models.tagger import Tagger
from ..measurement import get_peak_device_memory, get_peak_process_memory, measure_latencies, time_call
from ..store.records import Cost
from ..training.job import OUT_OF_MEMORY_HINT, Job, JobResult, LabellingJob, RunError, WorkerJob, WorkerResult
from ..training.labelling import label_chunks
from ..training.trainer import FitResult, Trainer
from . import signals

log = logging.getLogger(__name__)

_LATENCY_SENTENCES = 30


def run_job(job: WorkerJob, start_time: float | None = None) -> WorkerResult | None:
    """Return the result on the main rank, and None on the others. The start-up phase began at `start_time`."""
    start_time = start_time or monotonic()
    # tqdm's default lock is a system semaphore, which leaks if the worker is killed.
    tqdm.set_lock(RLock())
    accelerator = create_accelerator(job)
    if isinstance(job, LabellingJob):
        chunks = label_chunks(accelerator, job)
        accelerator.end_training()
        return chunks
    try:
        fit = _fit_model(Trainer(accelerator, job), start_time)
    except FloatingPointError as error:
        values = job.recipe.get_applicable_values()
        rates = ", ".join(f"{key}={value}" for key, value in values.items() if key.endswith("lr"))
        precision_hint = "" if job.setup.precision == "fp32" else ", or use --precision fp32"
        raise RunError(f"training diverged: {error}. Lower the learning rates ({rates}){precision_hint}.") from None
    except torch.OutOfMemoryError:
        raise RunError(f"the GPU ran out of memory. {OUT_OF_MEMORY_HINT}") from None
    test_start_time = monotonic()
    accelerator.end_training()
    if not accelerator.is_main_process:
        return None
    accelerator.free_memory()
    gc.collect()
    return _test_checkpoint(job, fit, accelerator.device, test_start_time)


def create_accelerator(job: WorkerJob) -> Accelerator:
    setup = job.setup
    if setup.device == "cuda" and not check_cuda_p2p_ib_support():
        # `accelerate launch` sets these for GPUs without peer-to-peer support, and `Accelerator` requires them.
        os.environ.update(NCCL_P2P_DISABLE="1", NCCL_IB_DISABLE="1")
    accelerator = Accelerator(
        # Without this, CPU processes form no process group, and each acts as the main process.
        cpu=setup.device == "cpu",
        mixed_precision=setup.precision.replace("fp32", "no"),
        log_with="tensorboard" if job.tensorboard else None,
        project_dir=job.directory,
    )
    if accelerator.num_processes != setup.processes:
        raise RunError(f"{setup.processes} processes started, but Accelerate joined {accelerator.num_processes}")
    accelerator.init_trackers("tensorboard")
    return accelerator


def _fit_model(trainer: Trainer, start_time: float) -> FitResult:
    startup_seconds = monotonic() - start_time
    return trainer.fit(lambda: signals.is_stop_requested, signals.defer_stop_requests, startup_seconds=startup_seconds)


def _test_checkpoint(job: Job, fit: FitResult, device: torch.device, start_time: float) -> JobResult:
    corpus = job.corpus
    tagger = Tagger.load(job.directory, device, job.setup.precision, model=job.recipe.model)
    latency_texts = [sentence.text for sentence in corpus.dev[:_LATENCY_SENTENCES]]
    tagger.predict(latency_texts)  # Warm-up.
    latency = median(measure_latencies(tagger, latency_texts, device))
    test, test_seconds = time_call(device, partial(tagger.predict, [sentence.text for sentence in corpus.test]))
    if not any(prediction.entities for prediction in fit.dev):
        log.warning(
            "the model predicts only O. The likely reasons: too few updates (raise epochs, or lower batch_size), "
            "a learning rate far too high or too low, or a corpus that is nearly all O (try --set miss_cost=2)."
        )
    train_seconds = sum(epoch.seconds for epoch in fit.history)
    process_peaks = [peak.process_bytes for peak in fit.memory_peaks]
    process_peaks[0] = max(process_peaks[0], get_peak_process_memory())
    device_peaks = None
    if device.type == "cuda":
        device_peaks = [peak.device_bytes for peak in fit.memory_peaks]
        device_peaks[0] = max(device_peaks[0], get_peak_device_memory(device))
    cost = Cost(
        train_seconds=train_seconds,
        warmup_seconds=fit.phase_seconds["warmup"],
        train_chars_per_second=len(fit.history)
        * sum(len(sentence.text) for sentence in job.train_sentences)
        / train_seconds,
        predict_chars_per_second=sum(len(sentence.text) for sentence in corpus.test) / test_seconds,
        latency_ms=1000 * latency,
        peak_memory_bytes=max(device_peaks or process_peaks),
        peak_process_memory_bytes=process_peaks,
        peak_device_memory_bytes=device_peaks,
        parameters=sum(parameter.numel() for parameter in tagger.networks[0].parameters()),
        phase_seconds=fit.phase_seconds | {"testing": monotonic() - start_time},
        communication_seconds=fit.communication_seconds,
        cuda_graphs_fallback=fit.cuda_graphs_fallback,
    )
    return JobResult(fit.history, fit.best, fit.dev, test, cost)
