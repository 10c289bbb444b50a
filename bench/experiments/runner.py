"""Execute a plan: train its unfinished runs, add its ensembles and prune its weights. No failure stops another run."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from pathlib import Path

from pydantic import BaseModel, Field

from ...corpora.corpus import Corpus
from ...corpora.errors import InputError
from ..launch.coordinator import Executor, Placement, TrainFunction
from ..launch.supervisor import format_io_error
from ..store.records import Record
from ..store.run_store import RunLockedError, RunStatus, RunStore
from ..training.job import DEFAULT_SAVE_INTERVAL, RunError
from .environment import HardwareOptions, detect_environment
from .plan import Plan, Run
from .pruning import KeepPolicy, prune_weights
from .scorer_import import preload_seqeval_check
from .students import PlannedEnsemble
from .suites import ExportSpec
from .training_run import TrainingRun, build_run_key

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class RunOptions:
    """The options of `zhner run` that do not change the experiment. `save_seconds` is the resume state's interval."""

    store: RunStore
    hardware: HardwareOptions
    tensorboard: bool = False
    save_seconds: float = DEFAULT_SAVE_INTERVAL
    keep_policy: KeepPolicy = KeepPolicy.ALL


@dataclass(frozen=True, slots=True)
class PlanResult:
    """`records` are those of the plan's finished runs and ensembles, including any that finished earlier."""

    records: list[Record]
    failure_count: int


class PlanRow(BaseModel, frozen=True, serialize_by_alias=True):
    """One row of `--dry-run`. An ensemble has its members as `setting`, "-" as `status`, and an empty `directory`.

    So has a student, but for `setting`, until the plan has trained its teacher.
    """

    corpus: str
    system: str
    setting: str
    seed: int | None = None
    devices: int = 1
    status: str = "-"
    directory: str = Field(default="", serialization_alias="folder")


@dataclass(frozen=True, slots=True)
class _QueuedRun:
    """`counter` is the run's position in the queue, as in "[2/6] "."""

    run: Run
    counter: str


class _Unfinished(Enum):
    """Why an attempt returned no record."""

    LOCKED = auto()
    FAILED = auto()


def describe_plan(plan: Plan, placement: Placement, options: RunOptions) -> list[PlanRow]:
    """Return a row for each run and ensemble of `plan`, without training or writing anything."""
    environment = detect_environment(placement, options.hardware)
    rows = []
    for run in plan.runs:
        key = build_run_key(run, environment)
        rows.append(
            PlanRow(
                corpus=run.corpus.name,
                system=run.system.name,
                setting=run.system.setting,
                seed=run.seed,
                devices=placement.device_count,
                status=options.store.get_status(key).value,
                directory=str(options.store.get_directory(key)),
            )
        )
    for run in plan.teachers.waiting_runs:
        name, setting, devices = run.system.name, run.system.setting, placement.device_count
        rows.append(PlanRow(corpus=run.corpus.name, system=name, setting=setting, seed=run.seed, devices=devices))
    for spec, corpus, seed in plan.ensembles:
        rows.append(PlanRow(corpus=corpus.name, system=spec.name, setting=" + ".join(spec.members), seed=seed))
    rows += [PlanRow(corpus=corpus.name, system=spec.system, setting="export") for spec, corpus in plan.exports]
    if plan.evaluations:
        build_row = partial(PlanRow, setting="evaluate")
        for key in plan.evaluations.build_keys(options.hardware):
            status, directory = options.store.get_status(key).value, str(options.store.get_directory(key))
            rows.append(
                build_row(corpus=key.corpus.name, system=key.name, seed=key.seed, status=status, directory=directory)
            )
        rows += [build_row(corpus=name, system=spec.system) for spec, name in plan.evaluations.deferred]
    return rows


def execute_plan(plan: Plan, executor: Executor, options: RunOptions) -> PlanResult:
    """Finish every run and ensemble of `plan`. Failures are logged and counted, not raised."""
    records = _execute_runs(plan.runs, executor, options)
    for ensembles, students in plan.teachers.rounds:
        records += _store_ensembles(ensembles, records, options.store)
        if runs := plan.teachers.bind_students(students, records):
            records += _execute_runs(runs, executor, options)
    outcomes = plan.evaluations.store_runs(records, options.store, options.hardware) if plan.evaluations else []
    outcomes += [_store_export(spec, corpus, records, options) for spec, corpus in plan.exports]
    evaluated_records = [record for record in outcomes if record]
    planned_count = len(plan.runs) + len(plan.teachers.waiting_runs) + len(plan.ensembles) + len(outcomes)
    failure_count = planned_count - len(records) - len(evaluated_records)
    if failure_count:
        log.error(
            "%d of %d runs failed. The same command retries them, after any others.", failure_count, planned_count
        )
    # Retrying a failed ensemble, student, export or evaluation needs the weights of the runs that it names.
    if records and not (failure_count and (plan.teachers.rounds or outcomes)):
        prune_weights(records, options.keep_policy)
    return PlanResult([*records, *evaluated_records], failure_count)


def _store_ensembles(ensembles: Sequence[PlannedEnsemble], records: Sequence[Record], store: RunStore) -> list[Record]:
    """Return the records of the `ensembles` that did not fail. Their members are among `records`."""
    ensemble_records = []
    for spec, corpus, seed in ensembles:
        from .ensembles import store_suite_ensemble  # This imports the models, which only workers need otherwise.

        try:
            ensemble_records.append(store_suite_ensemble(spec, corpus, seed, records, store))
        except (InputError, OSError) as error:
            log.error("%s on %s, seed %d failed: %s", spec.name, corpus.name, seed, error)
    return ensemble_records


def _store_export(spec: ExportSpec, corpus: Corpus, records: Sequence[Record], options: RunOptions) -> Record | None:
    """Return the record of the export, or None if it failed. Its system is among `records`."""
    from ..external.suite_exports import store_suite_export  # This imports the models.

    try:
        return store_suite_export(spec, corpus, records, options.store, options.hardware)
    except (InputError, OSError) as error:
        log.error("the export of %s on %s failed: %s", spec.system, corpus.name, error)
        return None


def _execute_runs(runs: Sequence[Run], executor: Executor, options: RunOptions) -> list[Record]:
    """Return the records of the `runs` that are finished afterwards. Runs that failed earlier are attempted last."""
    environment = detect_environment(executor.placement, options.hardware)
    log.info("training on %s: %s", "GPU" if environment.device == "cuda" else "CPU", environment)
    idle_device_count = executor.placement.spread - len(runs)
    if idle_device_count > 0:
        log.warning("%d of the devices will have no run: add seeds, or omit --spread", idle_device_count)
    if any(options.store.get_status(build_run_key(run, environment)) is not RunStatus.FINISHED for run in runs):
        preload_seqeval_check()
    ordered_runs = sorted(runs, key=lambda run: options.store.get_failure_time(build_run_key(run, environment)) or 0)
    queue = [_QueuedRun(run, f"[{index}/{len(runs)}] ") for index, run in enumerate(ordered_runs, 1)]
    records = []
    # The first pass skips the runs that another launch has locked, and the second pass waits for them.
    for wait in (False, True):
        if not queue:
            break
        outcomes = executor.map(partial(_attempt_run, options=options, wait=wait), queue)
        records += [outcome for outcome in outcomes if isinstance(outcome, Record)]
        queue = [queued for queued, outcome in zip(queue, outcomes, strict=True) if outcome is _Unfinished.LOCKED]
    return records


def _attempt_run(
    queued: _QueuedRun, placement: Placement, train: TrainFunction, *, options: RunOptions, wait: bool
) -> Record | _Unfinished:
    """Return the run's record, training it if necessary. With `--spread`, this may execute on another machine."""
    run, store = queued.run, options.store
    log_prefix = queued.counter if placement.spread > 1 else ""
    environment = detect_environment(placement, options.hardware)
    training_run = TrainingRun(run, environment, options.tensorboard, options.save_seconds, log_prefix)
    key = training_run.key
    description = f"{queued.counter}{run}" + (f" ({run.corpus.caveat})" if run.corpus.caveat else "")

    def write_files(staging_directory: Path) -> None:
        log.info("%s", description)
        training_run.train_and_write(train, staging_directory, store)

    try:
        if wait and store.get_status(key) is not RunStatus.FINISHED:
            log.info("%s: waiting for the other launch", description)
        record, is_new = store.get_or_create(key, write_files, wait=wait)
    except RunLockedError:
        log.info("%s: another launch is running it", description)
        return _Unfinished.LOCKED
    except (RunError, OSError, InputError) as error:
        cause = format_io_error(store.get_directory(key).parent, error) if isinstance(error, OSError) else str(error)
        log.error("%s failed: %s", run, cause)
        store.write_failure(key, cause)
        return _Unfinished.FAILED
    if is_new:
        log.info("%stest F1 %.2f, saved in %s", log_prefix, 100 * record.scores.micro.f1, record.directory)
    else:
        log.info("%s: already finished in %s", description, record.directory)
    # A run that finished earlier, alone or in another grid, also competes in this plan's grid.
    record.grid = sorted({*record.grid, *run.system.grid})
    return record
