"""Train one run, fold by fold if it is cross-validated, and write its files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...models.checkpoint_paths import MODEL_DIRECTORY
from ...models.recipes import Recipe
from ..launch.coordinator import TrainFunction
from ..metrics.scoring import score
from ..store.record_writer import RunMetadata, write_run
from ..store.records import Environment, Fold
from ..store.run_store import FOLD_PREFIX, RunKey, RunStore, has_record
from ..store.span_width import read_max_span_width
from ..store.transitions import write_transitions
from ..training.job import Job, JobResult
from .checkpoint_leaks import merge_hashes, read_checkpoint_hashes
from .costs import aggregate_fold_costs
from .planned_run import Run
from .transfer_set import build_transfer_set, describe_distillation


@dataclass(frozen=True, slots=True)
class TrainingRun:
    """A planned run with the environment that it trains in. `log_prefix` starts each of its progress lines."""

    run: Run
    environment: Environment
    tensorboard: bool
    save_seconds: float
    log_prefix: str

    @property
    def key(self) -> RunKey:
        return build_run_key(self.run, self.environment)

    def train_and_write(self, train: TrainFunction, staging_directory: Path, store: RunStore) -> None:
        """Train, resuming from any state in `staging_directory`, and write the run's files there.

        A teacher's labels are cached in `store`.
        """
        if has_record(staging_directory):  # An earlier attempt was interrupted just before its commit.
            return
        recipe, distillation = self.run.system.recipe, None
        stored_recipe = recipe.model_copy(update={"teacher": store.format_stored_path(recipe.teacher)})
        jobs = self._build_jobs(stored_recipe, staging_directory)
        if teacher := self.run.teacher:
            teacher.check_weights()
            transfer_sets = [build_transfer_set(job, teacher, store.results_directory, train) for job in jobs]
            jobs = [
                replace(job, transfer_sentences=item.sentences) for job, item in zip(jobs, transfer_sets, strict=True)
            ]
            distillation = describe_distillation(teacher, transfer_sets)
        inherited_hashes = merge_hashes([read_checkpoint_hashes(path) for path in (recipe.init_from, recipe.teacher)])
        results = [train(job) for job in jobs]
        for job in jobs:
            inherited_hashes.with_sentences(job.train_sentences).write(job.directory / MODEL_DIRECTORY)
        write_transitions(staging_directory, jobs[0].directory)
        dev_predictions = [prediction for result in results for prediction in result.dev]
        test_predictions = [prediction for result in results for prediction in result.test]
        max_span_width = read_max_span_width([job.directory for job in jobs])
        metadata = self._build_metadata(stored_recipe, results)
        metadata = replace(metadata, max_span_width=max_span_width, distillation=distillation)
        write_run(staging_directory, self.key, metadata, dev_predictions, test_predictions)

    def _build_jobs(self, recipe: Recipe, staging_directory: Path) -> list[Job]:
        """Return one job for each fold, or a single job if the corpus has no folds."""
        job = Job(
            recipe=recipe,
            corpus=self.run.corpus,
            seed=self.run.seed,
            setup=self.environment,
            directory=staging_directory,
            tensorboard=self.tensorboard,
            label=self.log_prefix,
            save_seconds=self.save_seconds,
        )
        if not self.run.corpus.folds:
            return [job]
        return [
            replace(
                job,
                corpus=fold,
                directory=staging_directory / f"{FOLD_PREFIX}{fold_index}",
                label=f"{self.log_prefix}fold {fold_index}, ",
            )
            for fold_index, fold in enumerate(self.run.corpus.folds, 1)
        ]

    def _build_metadata(self, recipe: Recipe, results: Sequence[JobResult]) -> RunMetadata:
        system = self.run.system
        metadata = RunMetadata(
            kind="trained",
            model=recipe.model,
            recipe=recipe.get_applicable_values(),
            extra_data=system.extra_data,
            grid=system.grid,
            leaks=self.run.leaks,
            environment=self.environment,
        )
        if not self.run.corpus.folds:
            (result,) = results
            return replace(metadata, history=result.history, best_epoch=result.best.epoch, cost=result.cost)
        folds = [
            Fold(history=result.history, best_epoch=result.best.epoch, f1=score(fold.test, result.test).micro.f1)
            for fold, result in zip(self.run.corpus.folds, results, strict=True)
        ]
        return replace(metadata, folds=folds, cost=aggregate_fold_costs([result.cost for result in results]))


def build_run_key(run: Run, environment: Environment) -> RunKey:
    return RunKey(run.corpus, run.system.name, run.system.digest, run.seed, environment.setup_digest)
