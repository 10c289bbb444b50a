"""Plan the evaluation of external systems, and report every error that can be detected before prediction."""

from collections.abc import Sequence
from itertools import chain

from ...corpora.corpus import Corpus
from ...corpora.errors import InputError
from ...corpora.label_filter import LabelFilter, collect_types
from ...corpora.loading import build_corpus, read_raw_corpora
from ...corpora.sources import RawCorpus, locate_corpus
from ..experiments.evaluation_specs import EvaluationSpec
from ..experiments.plan import restrict_label_filter
from ..store.records import Record
from ..store.text_hashes import filter_outside_train
from .evaluations import PlannedEvaluation
from .systems import build_systems
from .systems.base import ExternalSystem


def plan_evaluations(
    specs: Sequence[EvaluationSpec],
    corpus_names: Sequence[str],
    label_filter: LabelFilter,
    records: Sequence[Record],
    allow_leaks: bool,
) -> list[PlannedEvaluation]:
    """Return an evaluation of each system on each corpus. A spec may name the system of some of `records`.

    A spec's `types` and `rename` override those of `label_filter`.
    """
    for name in corpus_names:
        locate_corpus(name)
    # The type names are checked below, because they may be a system's.
    raw_corpora = read_raw_corpora(corpus_names, label_filter.model_copy(update={"types": None, "rename": {}}))
    corpus_types = collect_types(chain.from_iterable(chain(*raw.splits.values()) for raw in raw_corpora))
    corpora: dict[tuple[str, str], Corpus] = {}
    evaluations = []
    for spec in specs:
        label_options = {"types": spec.types or label_filter.types, "rename": label_filter.rename | spec.rename}
        spec, spec_filter = spec.model_copy(update=label_options), label_filter.model_copy(update=label_options)
        for raw_corpus in raw_corpora:
            corpus_filter = restrict_label_filter(spec_filter, raw_corpus)
            if (key := (raw_corpus.origin, corpus_filter.model_dump_json())) not in corpora:
                corpora[key] = _build_test_corpus(raw_corpus, corpus_filter)
            for system in build_systems(spec, corpora[key], records):
                # A language model may answer with any type.
                system_types = system.types if system.types and spec.base_url is None else spec.rename
                spec_filter.check_type_names({*corpus_types, *system_types})
                if not allow_leaks:
                    _check_leaks(system)
                evaluations.append(PlannedEvaluation(system, spec_filter))
    return evaluations


def _build_test_corpus(raw_corpus: RawCorpus, label_filter: LabelFilter) -> Corpus:
    corpus = build_corpus(raw_corpus, label_filter, needs_train=False)
    if not any(sentence.entities for sentence in corpus.test):
        raise InputError(f"the test split of {corpus.name} has no entity")
    return corpus


def _check_leaks(system: ExternalSystem) -> None:
    """A test sentence that is in the corpus's own train split is marked, but accepted, as it is in training."""
    corpus = system.corpus
    indices = [index for leak in system.leaks for index in leak.test_indices]
    if filter_outside_train(corpus, indices):
        raise InputError(
            f"{system.name} has seen {len(indices):,} of the {len(corpus.test):,} test sentences of {corpus.name} "
            f"in its {system.leaks[0].source}, which would inflate the score. "
            "Pass --allow-leaks to evaluate it anyway and mark the score."
        )
