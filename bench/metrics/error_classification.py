"""Match one sentence's predicted entities with its gold entities, by error kind and by type."""

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from operator import attrgetter

from ...corpora.spans import Span

# A cell of the confusion matrix: the gold type and the predicted type. None means no entity at those offsets.
TypePair = tuple[str | None, str | None]
_SpanKey = tuple[int, int, str]
# An incorrect gold span and an incorrect predicted span that overlap.
_SpanPair = tuple[Span, Span]
# An entity with several counterparts takes the first of the kinds that they give it.
_KIND_PRECEDENCE = ("wrong_type", "merged", "split", "shifted", "too_long", "too_short", "wrong_both")


def classify_errors(
    gold: Sequence[Span], predicted: Sequence[Span], *, resolves_nesting: bool = True
) -> tuple[list[str], list[str]]:
    """Return the error kind of each span in `gold`, and of each in `predicted`, from `scoring.ERROR_KINDS`.

    An incorrect span's counterparts are the other side's incorrect spans that overlap it. With `resolves_nesting`,
    of counterparts that overlap each other only the closest counts. Takes O(n log n) time for n spans and overlaps.
    """
    correct_keys = {span.key for span in gold} & {span.key for span in predicted}
    false_negatives = [span for span in gold if span.key not in correct_keys]
    false_positives = [span for span in predicted if span.key not in correct_keys]
    # A key identifies a span of either side, because no incorrect key is on both.
    kinds = dict.fromkeys(correct_keys, "correct")
    if false_negatives and false_positives:
        overlaps = find_overlapping_spans(false_negatives, false_positives)
        pairs = [(span, other) for span in false_negatives for other in overlaps[span]]
        for key, kind in _classify_pairs(_select_closest_pairs(pairs) if resolves_nesting else pairs):
            kinds[key] = min(kind, kinds.get(key, kind), key=_KIND_PRECEDENCE.index)
    return [kinds.get(span.key, "missed") for span in gold], [kinds.get(span.key, "spurious") for span in predicted]


def pair_types_by_offsets(gold: Sequence[Span], predicted: Sequence[Span]) -> list[TypePair]:
    """Return confusion matrix cells, with each entity in exactly one. At equal offsets, equal types pair first."""
    return [pair for _, pair in _pair_by_offsets(gold, predicted)]


def find_paired_types(gold: Sequence[Span], predicted: Sequence[Span]) -> dict[_SpanKey, str]:
    """Return, by the key of each entity that `pair_types_by_offsets` pairs, the type that the other side has."""
    paired_types = {}
    for offsets, (gold_type, predicted_type) in _pair_by_offsets(gold, predicted):
        if gold_type is not None and predicted_type is not None:
            paired_types |= {(*offsets, gold_type): predicted_type, (*offsets, predicted_type): gold_type}
    return paired_types


def find_nested_keys(gold: Sequence[Span], predicted: Sequence[Span]) -> set[_SpanKey]:
    """Return the keys of the gold entities that overlap another, and of the incorrect predictions that are nested.

    An incorrect prediction is nested if it overlaps another prediction or a nested gold entity.
    """
    nested_gold = _select_overlapping_spans(gold, gold, min_count=2)
    nested_predictions = _select_overlapping_spans(predicted, predicted, min_count=2)
    nested_predictions += _select_overlapping_spans(predicted, nested_gold, min_count=1)
    nested_false_positives = {span.key for span in nested_predictions} - {span.key for span in gold}
    return {span.key for span in nested_gold} | nested_false_positives


def find_overlapping_spans(queries: Iterable[Span], candidates: Sequence[Span]) -> dict[Span, list[Span]]:
    """Return, for each of `queries`, the `candidates` that share a character with it, in their given order.

    One sweep by start offset serves all queries, so the time is near-linear in the input and output sizes.
    """
    indices = sorted(range(len(candidates)), key=lambda index: candidates[index].start)
    starts = [candidates[index].start for index in indices]
    overlaps, open_indices, previous_low = {}, [], 0
    for query in sorted(queries, key=attrgetter("start")):
        low, high = bisect_left(starts, query.start), bisect_left(starts, query.end)
        # The candidates that start before the query and reach into it.
        open_indices = [i for i in open_indices + indices[previous_low:low] if candidates[i].end > query.start]
        overlaps[query] = [candidates[index] for index in sorted(open_indices + indices[low:high])]
        previous_low = low
    return overlaps


def _pair_by_offsets(gold: Sequence[Span], predicted: Sequence[Span]) -> Iterator[tuple[tuple[int, int], TypePair]]:
    gold_keys, predicted_keys = {span.key for span in gold}, {span.key for span in predicted}
    for start, end, entity_type in sorted(gold_keys & predicted_keys):
        yield (start, end), (entity_type, entity_type)
    missed_types = _group_types_by_offsets(gold_keys - predicted_keys)
    spurious_types = _group_types_by_offsets(predicted_keys - gold_keys)
    for offsets in missed_types | spurious_types:
        yield from ((offsets, pair) for pair in zip_longest(missed_types[offsets], spurious_types[offsets]))


def _select_overlapping_spans(spans: Sequence[Span], others: Sequence[Span], min_count: int) -> list[Span]:
    """Return the `spans` that overlap at least `min_count` of `others`."""
    if len(others) < min_count:
        return []
    return [span for span, overlaps in find_overlapping_spans(spans, others).items() if len(overlaps) >= min_count]


def _select_closest_pairs(pairs: Iterable[_SpanPair]) -> list[_SpanPair]:
    """Return `pairs` without those that would give a span two counterparts that overlap. Flat spans lose none."""
    counterpart_keys: dict[_SpanKey, list[_SpanKey]] = defaultdict(list)  # Each list is sorted and disjoint.

    def can_pair(span: Span, other: Span) -> bool:
        keys = counterpart_keys[span.key]
        index = bisect_left(keys, (other.end,))
        return index == 0 or keys[index - 1][1] <= other.start

    selected = []
    for gold, predicted in sorted(pairs, key=_compute_pair_distance):
        if can_pair(gold, predicted) and can_pair(predicted, gold):
            insort(counterpart_keys[gold.key], predicted.key)
            insort(counterpart_keys[predicted.key], gold.key)
            selected.append((gold, predicted))
    return selected


def _compute_pair_distance(pair: _SpanPair) -> tuple[bool, bool, float, _SpanKey, _SpanKey]:
    """Return a sort key: equal offsets first, then equal types, then by descending intersection over union."""
    gold, predicted = pair
    union_start, start, end, union_end = sorted((gold.start, gold.end, predicted.start, predicted.end))
    overlap = (end - start) / (union_end - union_start)
    return overlap < 1, gold.type != predicted.type, -overlap, gold.key, predicted.key


def _classify_pairs(pairs: Sequence[_SpanPair]) -> Iterator[tuple[_SpanKey, str]]:
    """Yield, for each pair, the keys of both spans with the pair's kind."""
    # Counted by object, so that a repeated span is not its own second counterpart.
    same_type_counts = Counter(id(span) for pair in pairs if pair[0].type == pair[1].type for span in pair)
    for gold, predicted in pairs:
        if (gold.start, gold.end) == (predicted.start, predicted.end):
            kind = "wrong_type"
        elif gold.type != predicted.type:
            kind = "wrong_both"
        elif same_type_counts[id(gold)] > 1:
            kind = "split"
        elif same_type_counts[id(predicted)] > 1:
            kind = "merged"
        else:
            kind = _classify_boundary(gold, predicted)
        yield from ((gold.key, kind), (predicted.key, kind))


def _classify_boundary(gold: Span, predicted: Span) -> str:
    if _contains_span(predicted, gold):
        return "too_long"
    return "too_short" if _contains_span(gold, predicted) else "shifted"


def _contains_span(outer: Span, inner: Span) -> bool:
    return outer.start <= inner.start and inner.end <= outer.end


def _group_types_by_offsets(keys: Iterable[_SpanKey]) -> defaultdict[tuple[int, int], list[str]]:
    types_by_offsets = defaultdict(list)
    for start, end, entity_type in sorted(keys):
        types_by_offsets[start, end].append(entity_type)
    return types_by_offsets
