"""Expand a suite's stages into runs, and report every error that can be detected before training."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, product
from pathlib import Path
from typing import TYPE_CHECKING

from ...corpora.corpus import Corpus, remove_test_overlap
from ...corpora.errors import InputError, build_unknown_name_error
from ...corpora.label_filter import LabelFilter, collect_types
from ...corpora.loading import NO_FILTER, build_corpus, read_raw_corpora
from ...corpora.sources import RawCorpus, locate_corpus
from ...models.config import normalize_weights
from ...models.ensemble_kinds import get_ensemble_kind
from ...models.export.config import EXPORT_PACKAGES, require_packages
from ..store.leaks import Leak, collect_leaks
from .checkpoint_leaks import check_checkpoint_leak
from .planned_run import Run
from .students import PlannedEnsemble, TeacherBinder
from .suites import EnsembleSpec, ExportSpec, Settings, Stage
from .systems import build_systems

if TYPE_CHECKING:
    from ..external.suite_evaluations import SuiteEvaluations


@dataclass(frozen=True, slots=True)
class Plan:
    """Distinct runs in execution order, then each ensemble with its corpus and seed, then the evaluations.

    A student whose teacher is part of the plan is not among `runs`. `teachers.rounds` orders those and the ensembles.
    """

    runs: list[Run]
    ensembles: list[PlannedEnsemble]
    teachers: TeacherBinder
    evaluations: "SuiteEvaluations | None" = None
    exports: Sequence[tuple[ExportSpec, Corpus]] = ()


def build_plan(
    stages: Sequence[Stage],
    overrides: Settings,
    label_filter: LabelFilter = NO_FILTER,
    folds: int | None = None,
    *,
    keep_overlap: bool = False,
    allow_leaks: bool = False,
    results_directories: Sequence[Path] = (),
) -> Plan:
    """Load and validate the corpora and systems of `stages`. `overrides` take precedence over a system's settings.

    Unless `keep_overlap`, test sentences are removed from the other splits of a corpus that is not built in. Unless
    `allow_leaks`, an `init_from` checkpoint or a teacher that trained on test text raises `InputError`. A teacher may
    be the name of a system under `results_directories`.
    """
    evaluations = None
    if any(stage.evaluate for stage in stages):
        from ..external.suite_evaluations import SuiteEvaluations  # It imports this module.

        if folds:
            raise InputError("an evaluated system cannot be cross-validated. Remove --folds or the suite's `evaluate`.")
        evaluations = SuiteEvaluations(stages, label_filter, allow_leaks)
        if not (stages := [stage for stage in stages if stage.systems or stage.ensembles]):
            return Plan([], [], TeacherBinder([], [], results_directories, allow_leaks), evaluations)
    corpus_names = list(dict.fromkeys(name for stage in stages for name in stage.corpora))
    # A misspelt corpus name is reported before any encoder or corpus is downloaded.
    for name in corpus_names:
        locate_corpus(name)
    grids = iter(build_systems([spec for stage in stages for spec in stage.systems], overrides))
    corpora = {
        name: _prepare_corpus(raw_corpus, label_filter, folds, keep_overlap)
        for name, raw_corpus in zip(corpus_names, read_raw_corpora(corpus_names, label_filter), strict=True)
    }

    unique_runs: dict[tuple[object, ...], Run] = {}
    ensembles, exports = [], []
    for stage in stages:
        systems = [system for _ in stage.systems for system in next(grids)]
        stage_corpora = [corpora[name] for name in stage.corpora]
        for corpus in stage_corpora:
            leaks_by_checkpoint = {
                checkpoint: _find_leaks(corpus, checkpoint, allow_leaks)
                for checkpoint in dict.fromkeys(system.recipe.init_from for system in systems)
            }
            for system, seed in product(systems, stage.seeds):
                key = (corpus.name, corpus.digest, system.name, system.digest, seed)
                unique_runs.setdefault(key, Run(corpus, system, seed, leaks_by_checkpoint[system.recipe.init_from]))
            ensembles += [(spec, corpus, seed) for spec, seed in product(stage.ensembles, stage.seeds)]
            exports += [(spec, corpus) for spec in stage.exports]
    if exports:
        require_packages("the suite's `exports`", *EXPORT_PACKAGES)
        if folds:
            raise InputError("a cross-validated system cannot be exported. Remove --folds or the suite's `exports`.")
    runs = list(unique_runs.values())
    for spec, corpus, seed in ensembles:
        _check_ensemble(spec, corpus, seed, runs)
    teachers = TeacherBinder(runs, ensembles, results_directories, allow_leaks)
    return Plan(teachers.ready_runs, ensembles, teachers, evaluations, exports)


def restrict_label_filter(label_filter: LabelFilter, raw_corpus: RawCorpus) -> LabelFilter:
    """Drop the `types` and `rename` entries that do not change `raw_corpus`, so that its scores are not marked."""
    if not (label_filter.types or label_filter.rename):
        return label_filter
    corpus_types = collect_types(chain.from_iterable(raw_corpus.splits.values()))
    renames = {old: new for old, new in label_filter.rename.items() if old in corpus_types and old != new}
    types = None if all(map(label_filter.map_type, corpus_types)) else label_filter.types
    return label_filter.model_copy(update={"rename": renames, "types": types})


def _prepare_corpus(raw_corpus: RawCorpus, label_filter: LabelFilter, folds: int | None, keep_overlap: bool) -> Corpus:
    corpus = build_corpus(raw_corpus, restrict_label_filter(label_filter, raw_corpus), folds)
    corpus.check_splits()
    if keep_overlap or raw_corpus.built_in:
        return corpus
    corpus = remove_test_overlap(corpus)
    if corpus.removed_overlap and not corpus.type_counts:
        raise InputError(
            f"every training sentence of {corpus.name} that has an entity is also in its test split. "
            "Provide other test sentences, or pass --keep-overlap to train anyway and mark the score."
        )
    return corpus


def _find_leaks(corpus: Corpus, init_from: str, allow_leaks: bool) -> list[Leak]:
    system_leaks = [check_checkpoint_leak("init_from", init_from, corpus, allow_leaks)] if init_from else []
    return collect_leaks(corpus, system_leaks)


def _check_ensemble(spec: EnsembleSpec, corpus: Corpus, seed: int, runs: Sequence[Run]) -> None:
    if corpus.folds:
        raise InputError(f"the ensemble {spec.name} cannot be cross-validated. Remove --folds or the ensemble.")
    normalize_weights(spec.weights, len(spec.members))
    system_names = {run.system.name for run in runs if run.corpus is corpus and run.seed == seed}
    for member in spec.members:
        if member not in system_names:
            error = build_unknown_name_error("system", member, system_names)
            raise InputError(f"{spec.name} on {corpus.name}, seed {seed}: {error}")
    get_ensemble_kind([run.system.recipe for run in runs if run.corpus is corpus and run.system.name in spec.members])
