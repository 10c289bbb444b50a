"""Load corpora by name and compute what `zhner corpus` reports: the audit of one, or the overlap of two."""

from dataclasses import dataclass

from pydantic import BaseModel, Field

from ...corpora.audit import Audit, compute_audit
from ...corpora.containment import Containment, compute_containment
from ...corpora.label_filter import LabelFilter
from ...corpora.loading import apply_label_filter, read_raw_corpora
from ...corpora.sources import RawCorpus
from ...corpora.spans import Sentence
from ...corpora.splits import complete_splits


@dataclass(frozen=True, slots=True)
class CorpusReport:
    """`attribution` is a built-in corpus's citation, terms of use and caveat. It is empty for any other corpus."""

    name: str
    audit: Audit
    attribution: str


class ContainmentReport(BaseModel, frozen=True, serialize_by_alias=True):
    """How much of each split of `corpus` occurs in `other_corpus`."""

    corpus: str
    other_corpus: str = Field(serialization_alias="in")
    splits: dict[str, Containment]


def build_corpus_report(name: str, label_filter: LabelFilter) -> CorpusReport:
    """Audit the corpus `name`. If it has a train split, missing splits are derived as `zhner run` derives them."""
    (raw_corpus,) = read_raw_corpora([name], label_filter)
    splits = _filter_splits(raw_corpus, label_filter)
    if "train" in splits:
        splits = complete_splits(splits)
    return CorpusReport(raw_corpus.name, compute_audit(splits, raw_corpus.defects), _format_attribution(raw_corpus))


def build_containment_reports(first_name: str, second_name: str, label_filter: LabelFilter) -> list[ContainmentReport]:
    """Return how much of the first corpus occurs in the second, and then the reverse."""
    first, second = read_raw_corpora([first_name, second_name], label_filter)
    first_splits, second_splits = _filter_splits(first, label_filter), _filter_splits(second, label_filter)
    first_in_second = compute_containment(first_splits, second_splits)
    second_in_first = compute_containment(second_splits, first_splits)
    return [
        ContainmentReport(corpus=first.name, other_corpus=second.name, splits=first_in_second),
        ContainmentReport(corpus=second.name, other_corpus=first.name, splits=second_in_first),
    ]


def _filter_splits(raw_corpus: RawCorpus, label_filter: LabelFilter) -> dict[str, list[Sentence]]:
    """Sentences that belong to no split are returned under "all"."""
    return {split or "all": sentences for split, sentences in apply_label_filter(raw_corpus, label_filter).items()}


def _format_attribution(raw_corpus: RawCorpus) -> str:
    source = raw_corpus.built_in
    if not source:
        return ""
    caveat = f"Note: {source.caveat}." if source.caveat else ""
    return " ".join(filter(None, [source.citation, source.terms, caveat]))
