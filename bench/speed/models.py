"""Time one model's training and prediction on one corpus, against the two baselines in interleaved rounds."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from ...corpora.corpus import Corpus
from ...corpora.errors import InputError
from ...models.recipes import Recipe
from ...models.vocabulary import Ids
from ..store.records import Setup
from ..training.batching import batch_by_length
from ..training.job import Job
from .report import BASELINES, IMPLEMENTATIONS, USUAL, ZHNER, ModelSpeed, Throughput
from .sampling import get_prediction_batch_size, is_pretrained_on_cpu, sample_batches, shuffle_across_batches
from .workers import EntityKeys, PredictionWorker, TrainingWorker, Worker, WorkerProcess

_Trainers = Mapping[str, WorkerProcess[TrainingWorker]]
_Taggers = Mapping[str, WorkerProcess[PredictionWorker]]

_BATCHES_PER_ROUND = 16
_SLOW_BATCHES_PER_ROUND = 3
# A fast model gets this many more updates before prediction is timed, so that it predicts some entities.
_EXTRA_TRAINING_BATCHES = 400


def time_model(recipe: Recipe, corpus: Corpus, setup: Setup, rounds: int) -> ModelSpeed:
    """Measure each implementation's throughput and memory on the training split of `corpus`."""
    # The baselines have no windows and no learning-rate schedule.
    corpus = replace(corpus, train=[sentence for sentence in corpus.train if 0 < len(sentence.text) <= recipe.window])
    if not corpus.train:
        raise InputError(f"every sentence of {corpus.name} is longer than window={recipe.window}")
    recipe = recipe.model_copy(update={"warmup": 0.0, "schedule": "plateau"})
    with TemporaryDirectory() as directory:
        job = Job(recipe, corpus, seed=1, setup=setup, directory=Path(directory))
        benchmark = _ModelBenchmark(job, rounds)
        with _start_processes(TrainingWorker, job) as trainers:
            # zhner goes first, because it saves the checkpoint that the baselines load.
            trainers[ZHNER].create_worker()
            _create_workers([trainers[name] for name in BASELINES])
            start_memory = benchmark.measure_start_memory(trainers)
            training = benchmark.measure_training(trainers)
            peak_memory = benchmark.measure_peak_memory(trainers)
            matmul_flops = trainers[ZHNER].call(TrainingWorker.measure_matmul_flops)
            benchmark.prepare_prediction_checkpoint(trainers[ZHNER])
            flops_per_character = trainers[ZHNER].call(TrainingWorker.count_flops_per_character)
        with _start_processes(PredictionWorker, job) as taggers:
            _create_workers(list(taggers.values()))
            prediction, entities = benchmark.measure_prediction(taggers)
    return ModelSpeed(
        model=recipe.model,
        corpus=corpus.name,
        batch_size=recipe.batch_size,
        training=training,
        prediction=prediction,
        peak_memory_bytes=peak_memory,
        start_memory_bytes=start_memory,
        operations_per_character=flops_per_character,
        matrix_operations_per_second=matmul_flops,
        entities=len(entities[ZHNER]),
        differing_entities={name: len(entities[name] ^ entities[ZHNER]) for name in BASELINES},
    )


@contextmanager
def _start_processes[WorkerType: Worker](
    worker_class: type[WorkerType], job: Job
) -> Iterator[dict[str, WorkerProcess[WorkerType]]]:
    with ExitStack() as stack:
        yield {name: stack.enter_context(WorkerProcess(worker_class, name, job)) for name in IMPLEMENTATIONS}


def _create_workers[WorkerType: Worker](processes: Sequence[WorkerProcess[WorkerType]]) -> None:
    """Create the workers concurrently, since that is mostly imports and is not timed."""
    with ThreadPoolExecutor() as executor:
        list(executor.map(WorkerProcess.create_worker, processes))


class _ModelBenchmark:
    """Chooses the sentences of each measurement, and gives the same ones to every implementation."""

    def __init__(self, job: Job, rounds: int) -> None:
        self.job, self.rounds, self.batch_size = job, rounds, job.recipe.batch_size
        self.lengths = np.array([len(sentence.text) for sentence in job.corpus.train])
        self.random = np.random.default_rng(0)

    def measure_training(self, trainers: _Trainers) -> Throughput:
        rates = defaultdict(list)
        for batches, order in self._generate_rounds(self.batch_size):
            character_count = self.lengths[np.concatenate(batches)].sum()
            for name in order:
                inputs = shuffle_across_batches(batches, self.random) if name == USUAL else batches
                rates[name].append(character_count / trainers[name].call(TrainingWorker.train, inputs))
        return _summarize_rates(rates)

    def measure_prediction(self, taggers: _Taggers) -> tuple[Throughput, dict[str, EntityKeys]]:
        """Return the throughput, and each implementation's entities in the last round."""
        rates, entities = defaultdict(list), {}
        for batches, order in self._generate_rounds(get_prediction_batch_size(self.job)):
            texts = [self.job.corpus.train[index].text for index in self.random.permutation(np.concatenate(batches))]
            for name in order:
                entities[name], seconds = taggers[name].call(PredictionWorker.predict, texts)
                rates[name].append(sum(map(len, texts)) / seconds)
        return _summarize_rates(rates), entities

    def measure_start_memory(self, trainers: _Trainers) -> dict[str, int]:
        """Return each implementation's peak bytes after one update on the shortest sentence."""
        for trainer in trainers.values():
            trainer.call(TrainingWorker.train, [self.lengths.argsort()[:1]])
        return _get_peak_memory(trainers)

    def measure_peak_memory(self, trainers: _Trainers) -> dict[str, int]:
        """Return each implementation's peak bytes after it trains on the longest sentences, as an epoch would.

        A pretrained encoder skips those sentences: the usual baseline would need tens of gigabytes for them.
        """
        if not self.job.recipe.is_pretrained:
            random_indices = self.random.choice(len(self.lengths), self.batch_size - 1)
            ungrouped_batches = [np.append(random_indices, self.lengths.argmax())]
            grouped_batches = batch_by_length(self.lengths, self.batch_size, self.random)[-2:]
            for name, trainer in trainers.items():
                trainer.call(TrainingWorker.train, ungrouped_batches if name == USUAL else grouped_batches)
        return _get_peak_memory(trainers)

    def prepare_prediction_checkpoint(self, trainer: WorkerProcess[TrainingWorker]) -> None:
        if not is_pretrained_on_cpu(self.job):
            batches = sample_batches(self.lengths, self.batch_size, _EXTRA_TRAINING_BATCHES, self.random)
            trainer.call(TrainingWorker.train, batches)
        trainer.call(TrainingWorker.save_checkpoint)

    def _generate_rounds(self, batch_size: int) -> Iterator[tuple[list[Ids], list[str]]]:
        """Yield new batches and a rotated order of implementations, for one warm-up round and then each timed one."""
        order: list[str] = list(IMPLEMENTATIONS)
        for round_index in range(self.rounds + 1):
            batch_count = _BATCHES_PER_ROUND
            if is_pretrained_on_cpu(self.job):
                batch_count = 1 if round_index == 0 else _SLOW_BATCHES_PER_ROUND
            yield sample_batches(self.lengths, batch_size, batch_count, self.random), order
            order = [*order[1:], order[0]]


def _get_peak_memory(trainers: _Trainers) -> dict[str, int]:
    return {name: trainer.call(TrainingWorker.get_peak_memory) for name, trainer in trainers.items()}


def _summarize_rates(rates_by_name: Mapping[str, list[float]]) -> Throughput:
    """Drop the warm-up round, and take the median of the others."""
    timed_rates = {name: rates[1:] for name, rates in rates_by_name.items()}
    return Throughput(chars_per_second={name: median(rates) for name, rates in timed_rates.items()}, rounds=timed_rates)
