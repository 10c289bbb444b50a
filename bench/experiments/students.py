"""Give each student of a plan its teacher. A teacher that the plan itself trains is bound once it has finished."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from graphlib import CycleError, TopologicalSorter
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from ...corpora.corpus import Corpus
from ...corpora.errors import InputError
from ...models.config import has_weights
from ...models.export.config import EXPORT_PACKAGES, require_packages
from ..reporting.checkpoint_lookup import find_best_checkpoint, list_ranked_runs, resolve_checkpoint
from ..store.leaks import Leak, collect_leaks
from ..store.recipe_digests import compute_recipe_digest
from ..store.records import Record, read_records
from .checkpoint_leaks import check_checkpoint_leak
from .planned_run import Run
from .suites import EnsembleSpec
from .systems import compute_content_digests
from .teachers import Teacher, open_teacher
from .transfer_sources import compute_text_digest, list_source_names

log = logging.getLogger(__name__)

# An ensemble with its corpus and seed.
type PlannedEnsemble = tuple[EnsembleSpec, Corpus, int]
# A corpus's name and a system's name.
type _SystemKey = tuple[str, str]


class Round(NamedTuple):
    """Ensembles and students that depend only on earlier rounds. Each student is the runs of one grid on one corpus."""

    ensembles: list[PlannedEnsemble]
    students: list[list[Run]]


class TeacherBinder:
    """Finds teachers among the systems of a plan, by path, or by name under `results_directories`, in that order.

    `ready_runs` are the `runs` that need no other, with their teachers bound. The others are `waiting_runs`, which
    `rounds` orders together with the ensembles.
    """

    def __init__(
        self,
        runs: Sequence[Run],
        ensembles: Sequence[PlannedEnsemble],
        results_directories: Sequence[Path],
        allow_leaks: bool,
    ) -> None:
        self._results_directories, self._allow_leaks = results_directories, allow_leaks
        # The user named these models in the current command, so their code may be imported.
        self._open_teacher = cache(
            partial(open_teacher, trusted_models=sorted({run.system.recipe.model for run in runs}))
        )
        self._compute_text_digest = cache(compute_text_digest)
        # A student that has its teacher's name refers to a run of an earlier command.
        self._planned_counts = Counter(_get_key(run) for run in runs if run.system.recipe.teacher != run.system.name)
        self._planned_counts.update((corpus.name, spec.name) for spec, corpus, _ in ensembles)
        self.ready_runs: list[Run] = []
        students = []
        for _, grid_runs in groupby(runs, lambda run: (_get_key(run), run.system.grid or run.system.digest)):
            grid = list(grid_runs)
            if self._list_planned_teachers(grid):
                self._check_inputs(grid)
                students.append(grid)
            else:
                self.ready_runs += self._bind_grid(grid, [])
        self.waiting_runs = [run for grid in students for run in grid]
        self.rounds = list(self._generate_rounds(ensembles, students))

    def bind_students(self, students: Sequence[Sequence[Run]], records: Sequence[Record]) -> list[Run]:
        """Return the runs of a round's `students`, given the finished `records`. Log and omit those that cannot run."""
        runs = []
        for grid in students:
            try:
                runs += self._bind_grid(grid, records)
            except InputError as error:
                log.error("%s on %s failed: %s", grid[0].system.name, grid[0].corpus.name, error)
        return runs

    def _bind_grid(self, grid: Sequence[Run], records: Sequence[Record]) -> list[Run]:
        """Return the runs of one `grid` with their teachers, and with digests that cover those and the raw text.

        `records` are the plan's finished runs. Raises `InputError` if a teacher is missing, unsuitable or a leak.
        """
        corpus = grid[0].corpus
        names = dict.fromkeys(filter(None, (run.system.recipe.teacher for run in grid)))
        teachers = {
            name: self._find_pruned_teacher(name, grid[0], records) or self._find_teacher(name, corpus, records)
            for name in names
        }
        if not teachers:
            return list(grid)
        runs = [self._bind_run(run, *teachers[name]) if (name := run.system.recipe.teacher) else run for run in grid]
        digests = sorted({run.system.digest for run in runs})
        grid_digests = tuple(digests) if len(digests) > 1 else ()
        return [replace(run, system=replace(run.system, grid=grid_digests)) for run in runs]

    def _bind_run(self, run: Run, teacher: Teacher, leak: Leak) -> Run:
        if run.system.recipe.teacher_int8 and has_weights(teacher.path):
            teacher.check_exportable()
        transfer_text = run.system.recipe.transfer_text
        recipe = run.system.recipe.model_copy(
            update={
                "teacher": str(teacher.path),
                "teacher_digest": teacher.digest,
                "transfer_text_digest": self._compute_text_digest(transfer_text),
            }
        )
        extra_data = [*run.system.extra_data, f"teacher={teacher.metadata.name}", *teacher.extra_data]
        extra_data += [f"transfer_text={name}" for name in list_source_names(transfer_text)]
        digest = compute_recipe_digest(recipe.get_applicable_values(), compute_content_digests(recipe))
        system = replace(run.system, recipe=recipe, digest=digest, extra_data=tuple(dict.fromkeys(extra_data)))
        return replace(run, system=system, teacher=teacher, leaks=collect_leaks(run.corpus, [*run.leaks, leak]))

    def _find_pruned_teacher(self, name: str, run: Run, records: Sequence[Record]) -> tuple[Teacher, Leak] | None:
        """Return the teacher of a finished run of this student, if it is among `records` and has no weights.

        Its digest identifies the finished runs, but it can label no more text.
        """
        pruned_paths = {
            (record.recipe_digest, record.seed): record.directory
            for record in records
            if (record.name, record.corpus.digest) == (name, run.corpus.digest) and not has_weights(record.directory)
        }
        for student in read_records(*self._results_directories) if pruned_paths else ():
            if student.distillation and (student.name, student.corpus.digest) == (run.system.name, run.corpus.digest):
                metadata = student.distillation.teacher
                if path := pruned_paths.get((metadata.recipe_digest or "", metadata.seed)):
                    digest = str((student.recipe or {})["teacher_digest"])
                    return Teacher(path, digest, (), metadata, (), ()), Leak(source="teacher")
        return None

    def _find_teacher(self, name: str, corpus: Corpus, records: Sequence[Record]) -> tuple[Teacher, Leak]:
        if run_count := self._planned_counts[corpus.name, name]:
            path = _select_planned_teacher(name, corpus, records, run_count)
        else:
            try:
                path = resolve_checkpoint(name, self._results_directories, [corpus.name])
            except InputError as error:
                raise InputError(f"teacher={name}: {error}") from None
        teacher = self._open_teacher(path)
        teacher.check_types(corpus)
        return teacher, check_checkpoint_leak("teacher", str(teacher.path), corpus, self._allow_leaks)

    def _check_inputs(self, grid: Sequence[Run]) -> None:
        """Check all that can be checked before the planned teachers of `grid` are trained."""
        corpus = grid[0].corpus
        if corpus.folds:
            raise InputError(
                f"the teacher of {grid[0].system.name} would be cross-validated, which leaves no single model. "
                "Remove --folds, or name a finished run as teacher."
            )
        if any(run.system.recipe.teacher_int8 for run in grid):
            require_packages("teacher_int8", *EXPORT_PACKAGES)
        for name, transfer_text in {(run.system.recipe.teacher, run.system.recipe.transfer_text) for run in grid}:
            if name:
                self._compute_text_digest(transfer_text)
                if (corpus.name, name) not in self._planned_counts:
                    self._find_teacher(name, corpus, [])

    def _list_planned_teachers(self, grid: Sequence[Run]) -> set[_SystemKey]:
        return {(run.corpus.name, run.system.recipe.teacher) for run in grid} & self._planned_counts.keys()

    def _generate_rounds(self, ensembles: Sequence[PlannedEnsemble], students: Sequence[list[Run]]) -> Iterator[Round]:
        sorter: TopologicalSorter[_SystemKey] = TopologicalSorter()
        for spec, corpus, _ in ensembles:
            # An ensemble may have the name of one of its members.
            sorter.add((corpus.name, spec.name), *((corpus.name, name) for name in spec.members if name != spec.name))
        for grid in students:
            sorter.add(_get_key(grid[0]), *self._list_planned_teachers(grid))
        try:
            sorter.prepare()
        except CycleError as error:
            cycle = " -> ".join(name for _, name in error.args[1])
            raise InputError(
                f"teachers and ensemble members form a cycle: {cycle}. Give each student a `name` of its own."
            ) from None
        while keys := sorter.get_ready():
            yield Round(
                [(spec, corpus, seed) for spec, corpus, seed in ensembles if (corpus.name, spec.name) in keys],
                [grid for grid in students if _get_key(grid[0]) in keys],
            )
            sorter.done(*keys)


def _get_key(run: Run) -> _SystemKey:
    return run.corpus.name, run.system.name


def _select_planned_teacher(name: str, corpus: Corpus, records: Sequence[Record], run_count: int) -> Path:
    """Return the best by dev F1 of those `run_count` runs of `name` that have weights. A student's seeds share it."""
    candidates = [record for record in records if (record.name, record.corpus.digest) == (name, corpus.digest)]
    if len(candidates) < run_count:
        raise InputError(f"its teacher {name} did not finish")
    if not (path := find_best_checkpoint(list_ranked_runs(candidates))):
        raise InputError(f"no run of its teacher {name} has weights. Delete one to train it again.")
    return path
