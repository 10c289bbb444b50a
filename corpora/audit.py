"""Corpus statistics: sizes, duplicates, train/test overlap and inconsistent labels."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, combinations, zip_longest
from math import ceil

from pydantic import BaseModel

from .formats.defects import Defect
from .spans import Sentence, Span, is_flat
from .string_search import StringMatcher

_LENGTH_PERCENTILES = (50, 90, 99, 100)
_MAX_INCONSISTENCIES = 10
# A span head's default maximum width is a multiple of this, which its CPU kernels compute at once.
MIN_SPAN_WIDTH = 32
# The fraction of the training entities that must fit in that width. The cost grows with it, so outliers do not set it.
_SPAN_WIDTH_COVERAGE = 0.995


class SplitAudit(BaseModel):
    """Statistics of one split.

    `outside_share` is the fraction of characters that no entity covers. `recall_ceiling` is the highest recall that
    a tagger with one tag per character can reach. `conflicting_duplicates` counts texts with differing labels.
    `longest_entity` is in characters, and `too_wide_entities` counts those wider than `Audit.max_span_width`. Both are
    None in an audit that was stored without them.
    """

    sentences: int
    characters: int
    length_percentiles: dict[int, int]
    entities: dict[str, int]
    outside_share: float
    overlapping_entities: int
    recall_ceiling: float
    duplicates: int
    conflicting_duplicates: int
    longest_entity: int | None = None
    too_wide_entities: int | None = None


class Overlap(BaseModel):
    """Counts of test sentences that also occur in train, and of test mentions that are not an entity in train."""

    test_sentences: int
    test_sentences_in_train: int
    test_mentions: int
    unseen_test_mentions: int


class Inconsistency(BaseModel):
    """How often the string `text` has each entity type, and how often it occurs outside any entity."""

    text: str
    types: dict[str, int]
    outside: int

    @property
    def minority_count(self) -> int:
        """The number of occurrences that do not have the string's most frequent label."""
        counts = [*self.types.values(), self.outside]
        return sum(counts) - max(counts)


class Audit(BaseModel):
    """Statistics of a corpus. `shared["dev in train"]` counts the dev sentences that also occur in train.

    `max_span_width` is the widest entity that a span head predicts by default, if it trains on this corpus.
    """

    splits: dict[str, SplitAudit]
    shared: dict[str, int]
    overlap: Overlap | None
    types_missing_from_train: list[str]
    defects: list[Defect]
    inconsistent_strings: int
    inconsistencies: list[Inconsistency]
    max_span_width: int | None = None

    def get_shared_count(self, later: str, earlier: str) -> int | None:
        """Return how many sentences of the split `later` occur in `earlier`, or None if that was not counted."""
        return self.shared.get(_format_split_pair(later, earlier))

    def without_text(self) -> "Audit":
        """Return a copy that contains no corpus text and no local file paths."""
        defects = [defect.model_copy(update={"source": ""}) for defect in self.defects]
        return self.model_copy(update={"inconsistencies": [], "defects": defects})


def compute_audit(splits: Mapping[str, Sequence[Sentence]], defects: Sequence[Defect] = ()) -> Audit:
    """Return the statistics of `splits`, keyed by split name, with the `defects` recorded while reading them."""
    texts = {name: {sentence.text for sentence in sentences} for name, sentences in splits.items()}
    max_span_width = infer_max_span_width(splits["train"] if "train" in splits else chain(*splits.values()))
    split_audits = {name: _audit_split(sentences, max_span_width) for name, sentences in splits.items()}
    inconsistencies = _find_inconsistencies(sentence for sentences in splits.values() for sentence in sentences)
    inconsistencies.sort(key=lambda inconsistency: (-inconsistency.minority_count, inconsistency.text))
    types = {entity_type for split_audit in split_audits.values() for entity_type in split_audit.entities}
    return Audit(
        splits=split_audits,
        shared={
            _format_split_pair(later, earlier): sum(sentence.text in texts[earlier] for sentence in splits[later])
            for earlier, later in combinations(splits, 2)
        },
        overlap=compute_overlap([(splits["train"], splits["test"])]) if {"train", "test"} <= splits.keys() else None,
        types_missing_from_train=sorted(types - split_audits["train"].entities.keys()) if "train" in splits else [],
        defects=list(defects),
        inconsistent_strings=len(inconsistencies),
        inconsistencies=inconsistencies[:_MAX_INCONSISTENCIES],
        max_span_width=max_span_width,
    )


def compute_overlap(train_test_pairs: Sequence[tuple[Sequence[Sentence], Sequence[Sentence]]]) -> Overlap:
    """Return the train/test overlap, summed over `train_test_pairs` (one pair per cross-validation fold)."""
    is_sentence_seen, is_mention_unseen = [], []
    for train, test in train_test_pairs:
        train_texts, train_mentions = {sentence.text for sentence in train}, count_mentions(train)
        is_sentence_seen += [sentence.text in train_texts for sentence in test]
        is_mention_unseen += [mention not in train_mentions for mention in count_mentions(test).elements()]
    return Overlap(
        test_sentences=len(is_sentence_seen),
        test_sentences_in_train=sum(is_sentence_seen),
        test_mentions=len(is_mention_unseen),
        unseen_test_mentions=sum(is_mention_unseen),
    )


def count_mentions(sentences: Sequence[Sentence]) -> Counter[str]:
    """Return how often each string is labelled as an entity in `sentences`."""
    return Counter(sentence.text[span.start : span.end] for sentence in sentences for span in sentence.entities)


def infer_max_span_width(sentences: Iterable[Sentence]) -> int:
    """Return the smallest multiple of `MIN_SPAN_WIDTH` characters that 99.5% of the entities of `sentences` fit in."""
    widths = sorted(_list_entity_widths(sentences)) or [1]
    return ceil(widths[ceil(_SPAN_WIDTH_COVERAGE * len(widths)) - 1] / MIN_SPAN_WIDTH) * MIN_SPAN_WIDTH


def count_too_wide_entities(sentences: Iterable[Sentence], max_width: int) -> int:
    """Return how many entities of `sentences` have more than `max_width` characters."""
    return sum(width > max_width for width in _list_entity_widths(sentences))


def _list_entity_widths(sentences: Iterable[Sentence]) -> list[int]:
    return [span.end - span.start for sentence in sentences for span in sentence.entities]


def _format_split_pair(later: str, earlier: str) -> str:
    return f"{later} in {earlier}"


def _audit_split(sentences: Sequence[Sentence], max_span_width: int) -> SplitAudit:
    lengths = sorted(len(sentence.text) for sentence in sentences) or [0]
    type_counts = Counter(span.type for sentence in sentences for span in sentence.entities)
    covered_count = overlapping_count = disjoint_count = 0
    labellings_by_text = defaultdict(set)
    for sentence in sentences:
        labellings_by_text[sentence.text].add(sentence.entities)
        spans, max_end = sorted(sentence.entities), 0
        for span, next_span in zip_longest(spans, spans[1:]):
            if span.start < max_end or (next_span is not None and next_span.start < span.end):
                overlapping_count += 1
            covered_count += max(span.end - max(span.start, max_end), 0)
            max_end = max(max_end, span.end)
        disjoint_count += len(spans) if is_flat(spans) else _count_max_disjoint_spans(spans)
    return SplitAudit(
        sentences=len(sentences),
        characters=sum(lengths),
        # The nearest-rank method.
        length_percentiles={rank: lengths[ceil(rank * len(lengths) / 100) - 1] for rank in _LENGTH_PERCENTILES},
        entities=dict(sorted(type_counts.items())),
        outside_share=1 - covered_count / (sum(lengths) or 1),
        overlapping_entities=overlapping_count,
        recall_ceiling=disjoint_count / type_counts.total() if type_counts else 1.0,
        duplicates=len(sentences) - len(labellings_by_text),
        conflicting_duplicates=sum(len(labellings) > 1 for labellings in labellings_by_text.values()),
        longest_entity=max(_list_entity_widths(sentences), default=0),
        too_wide_entities=count_too_wide_entities(sentences, max_span_width),
    )


def _count_max_disjoint_spans(spans: Iterable[Span]) -> int:
    """Return the size of the largest non-overlapping subset of `spans`, by greedy interval scheduling."""
    span_count = last_end = 0
    for span in sorted(spans, key=lambda span: span.end):
        if span.start >= last_end:
            span_count, last_end = span_count + 1, span.end
    return span_count


def _find_inconsistencies(sentences: Iterable[Sentence]) -> list[Inconsistency]:
    type_counts_by_mention: dict[str, Counter[str]] = defaultdict(Counter)
    outside_texts = []
    for sentence in sentences:
        max_end = 0
        for span in sorted(sentence.entities):
            type_counts_by_mention[sentence.text[span.start : span.end]][span.type] += 1
            outside_texts.append(sentence.text[max_end : span.start])
            max_end = max(max_end, span.end)
        outside_texts.append(sentence.text[max_end:])
    # A single character is too often an ordinary word for its occurrences outside entities to be informative.
    matcher = StringMatcher(mention for mention in type_counts_by_mention if len(mention) > 1)
    outside_counts = Counter(mention for text in outside_texts for _, mention in matcher.find_matches(text))
    return [
        Inconsistency(text=mention, types=dict(type_counts.most_common()), outside=outside_counts[mention])
        for mention, type_counts in type_counts_by_mention.items()
        if len(type_counts) > 1 or outside_counts[mention]
    ]
