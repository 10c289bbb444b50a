"""The content of `analysis.json`: a run's test errors as counts, with none of the corpus's text."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from math import fsum

from pydantic import BaseModel

from ...corpora.audit import Audit, count_mentions
from ...corpora.corpus import Corpus
from ...corpora.spans import Entity, Sentence
from .error_classification import TypePair, classify_errors, find_nested_keys, pair_types_by_offsets
from .scoring import Counts, LabelledText, get_unmatchable_types, sum_counts

FORMAT_VERSION = 1
# For each attribute of an entity, the inclusive lower bound of each bucket. `nesting` is 1 for a nested entity.
BUCKET_BOUNDS = {
    "entity_length": (1, 2, 3, 4, 6, 10),
    "sentence_length": (0, 20, 40, 80, 160),
    "training_frequency": (0, 1, 2, 5, 20),
    "nesting": (0, 1),
}
_STORED_ATTRIBUTES = ("entity_length", "sentence_length", "training_frequency")
_CALIBRATION_BIN_COUNT = 10


class ConfusionCell(BaseModel):
    """The count of entities with equal offsets and these types. None means that side has no entity at the offsets."""

    gold: str | None
    predicted: str | None
    count: int


class Bucket(BaseModel):
    """The counts of the entities whose attribute is in [low, high). The last bucket has `high=None`."""

    low: int
    high: int | None
    counts: Counts


class CalibrationBin(BaseModel):
    """The counts and the mean `confidence` of the predictions in one tenth of the confidence range."""

    predicted: int
    correct: int
    confidence: float


class ErrorAnalysis(BaseModel):
    """`gold_kinds` and `predicted_kinds` count entities by error kind. `buckets` is keyed by entity attribute.

    `resolves_nesting` is the argument of `classify_errors` that gave the kinds. Files without the field used False.
    """

    format_version: int = FORMAT_VERSION
    resolves_nesting: bool = False
    gold_kinds: dict[str, int]
    predicted_kinds: dict[str, int]
    confusion: list[ConfusionCell]
    buckets: dict[str, list[Bucket]]
    calibration: list[CalibrationBin]
    audit: Audit


def analyze_errors(
    corpus: Corpus, predicted: Sequence[LabelledText], *, resolves_nesting: bool = True
) -> ErrorAnalysis:
    """Analyze one prediction for each sentence of `corpus.test`.

    An unmatchable entity, such as one with ill-formed tags, is spurious and belongs to no bucket.
    """
    gold_kinds: Counter[str] = Counter()
    predicted_kinds: Counter[str] = Counter()
    confusion: Counter[TypePair] = Counter()
    for sentence, prediction in zip(corpus.test, predicted, strict=True):
        sentence_gold_kinds, sentence_predicted_kinds = classify_errors(
            sentence.entities, prediction.entities, resolves_nesting=resolves_nesting
        )
        gold_kinds.update(sentence_gold_kinds)
        predicted_kinds.update(sentence_predicted_kinds)
        confusion.update(pair_types_by_offsets(sentence.entities, prediction.entities))
        for entity_type in get_unmatchable_types(prediction):
            predicted_kinds["spurious"] += 1
            confusion[None, entity_type] += 1
    return ErrorAnalysis(
        resolves_nesting=resolves_nesting,
        gold_kinds=gold_kinds,
        predicted_kinds=predicted_kinds,
        confusion=_build_confusion_cells(confusion),
        buckets=build_buckets(corpus, predicted, _STORED_ATTRIBUTES),
        calibration=_merge_calibration_bins(_iterate_entity_bins(corpus.test, predicted)),
        audit=corpus.audit.without_text(),
    )


def pool_analyses(analyses: Sequence[ErrorAnalysis]) -> ErrorAnalysis:
    """Return the sum of the analyses of several runs on one corpus."""
    confusion: Counter[TypePair] = Counter()
    for analysis in analyses:
        confusion.update({(cell.gold, cell.predicted): cell.count for cell in analysis.confusion})
    return ErrorAnalysis(
        resolves_nesting=all(analysis.resolves_nesting for analysis in analyses),
        gold_kinds=sum((Counter(analysis.gold_kinds) for analysis in analyses), Counter[str]()),
        predicted_kinds=sum((Counter(analysis.predicted_kinds) for analysis in analyses), Counter[str]()),
        confusion=_build_confusion_cells(confusion),
        buckets=pool_buckets([analysis.buckets for analysis in analyses]),
        calibration=_merge_calibration_bins(bin_ for analysis in analyses for bin_ in analysis.calibration),
        audit=analyses[0].audit,
    )


def compute_calibration_error(bins: Sequence[CalibrationBin]) -> float:
    """Return the expected calibration error: |accuracy - confidence| of each bin, weighted by its size."""
    total_error = sum(abs(bin_.correct - bin_.confidence * bin_.predicted) for bin_ in bins)
    return total_error / sum(bin_.predicted for bin_ in bins)


def build_buckets(
    corpus: Corpus, predicted: Sequence[LabelledText], attributes: Collection[str], entity_type: str | None = None
) -> dict[str, list[Bucket]]:
    """Return the buckets of `attributes`, which are keys of `BUCKET_BOUNDS`, for `entity_type` or for all types."""
    bounds_by_attribute = {attribute: BUCKET_BOUNDS[attribute] for attribute in attributes}
    # Each is keyed by attribute and bucket index.
    correct_counts: Counter[tuple[str, int]] = Counter()
    predicted_counts: Counter[tuple[str, int]] = Counter()
    gold_counts: Counter[tuple[str, int]] = Counter()
    training_mentions = _iterate_training_mentions(corpus)
    for sentence, prediction, mention_counts in zip(corpus.test, predicted, training_mentions, strict=True):
        gold_keys = {span.key for span in sentence.entities}
        predicted_keys = {span.key for span in prediction.entities}
        nested_keys = find_nested_keys(sentence.entities, prediction.entities) if "nesting" in attributes else ()
        for key in gold_keys | predicted_keys:
            start, end, span_type = key
            if entity_type not in (None, span_type):
                continue
            values = {
                "entity_length": end - start,
                "sentence_length": len(sentence.text),
                "training_frequency": mention_counts[sentence.text[start:end]],
                "nesting": int(key in nested_keys),
            }
            is_gold, is_predicted = key in gold_keys, key in predicted_keys
            for attribute, bounds in bounds_by_attribute.items():
                bucket_key = attribute, bisect_right(bounds, values[attribute]) - 1
                correct_counts[bucket_key] += is_gold and is_predicted
                predicted_counts[bucket_key] += is_predicted
                gold_counts[bucket_key] += is_gold

    def get_counts(bucket_key: tuple[str, int]) -> Counts:
        return Counts(correct_counts[bucket_key], predicted_counts[bucket_key], gold_counts[bucket_key])

    return {
        attribute: [
            Bucket(low=low, high=high, counts=get_counts((attribute, index)))
            for index, (low, high) in enumerate(zip(bounds, [*bounds[1:], None], strict=True))
        ]
        for attribute, bounds in bounds_by_attribute.items()
    }


def pool_buckets(run_buckets: Sequence[Mapping[str, Sequence[Bucket]]]) -> dict[str, list[Bucket]]:
    """Return the sum of several runs' buckets, which are keyed by attribute."""
    return {
        attribute: [
            Bucket(low=group[0].low, high=group[0].high, counts=sum_counts(bucket.counts for bucket in group))
            for group in zip(*(buckets[attribute] for buckets in run_buckets), strict=True)
        ]
        for attribute in run_buckets[0]
    }


def _build_confusion_cells(confusion: Counter[TypePair]) -> list[ConfusionCell]:
    return [
        ConfusionCell(gold=gold_type, predicted=predicted_type, count=count)
        for (gold_type, predicted_type), count in confusion.most_common()
    ]


def _iterate_training_mentions(corpus: Corpus) -> Iterator[Counter[str]]:
    """Yield, for each test sentence, the mention counts of the training split of its fold."""
    for part in corpus.parts:
        yield from repeat(count_mentions(part.train), len(part.test))


def _iterate_entity_bins(gold: Sequence[Sentence], predicted: Sequence[LabelledText]) -> Iterator[CalibrationBin]:
    """Yield a bin of size 1 for each predicted entity that has a confidence."""
    for sentence, prediction in zip(gold, predicted, strict=True):
        gold_keys = {span.key for span in sentence.entities}
        for entity in prediction.entities:
            if isinstance(entity, Entity):
                yield CalibrationBin(predicted=1, correct=int(entity.key in gold_keys), confidence=entity.confidence)


def _merge_calibration_bins(bins: Iterable[CalibrationBin]) -> list[CalibrationBin]:
    """Merge the bins in each tenth of the confidence range. Returns the nonempty tenths in ascending order."""
    groups: dict[int, list[CalibrationBin]] = defaultdict(list)
    for bin_ in bins:
        groups[min(int(bin_.confidence * _CALIBRATION_BIN_COUNT), _CALIBRATION_BIN_COUNT - 1)].append(bin_)
    merged_bins = []
    for _, group in sorted(groups.items()):
        predicted_count = sum(bin_.predicted for bin_ in group)
        merged_bins.append(
            CalibrationBin(
                predicted=predicted_count,
                correct=sum(bin_.correct for bin_ in group),
                confidence=fsum(bin_.confidence * bin_.predicted for bin_ in group) / predicted_count,
            )
        )
    return merged_bins
