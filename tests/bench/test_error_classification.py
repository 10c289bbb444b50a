"""The indexed error classification against a brute-force oracle that compares every pair of spans."""

from random import Random

import pytest

from zhner.bench.metrics.error_classification import classify_errors, find_overlapping_spans, pair_types_by_offsets
from zhner.bench.metrics.scoring import ERROR_KINDS
from zhner.corpora import Span
from zhner.corpora.spans import flatten_spans

# An entity with several overlaps takes the first of these kinds.
PRECEDENCE = ["wrong_type", "merged", "split", "shifted", "too_long", "too_short", "wrong_both"]


def generate_span_lists(count):
    """Yield unsorted gold and predicted spans, which may nest, cross and repeat."""
    random = Random(0)
    for _ in range(count):
        text_length, max_length, types = random.randint(1, 30), random.randint(1, 9), "ABC"[: random.randint(1, 3)]
        starts = [random.choices(range(text_length), k=random.randint(0, 8)) for _ in range(2)]
        yield [[Span(i, i + random.randint(1, max_length), random.choice(types)) for i in side] for side in starts]


def list_overlaps(span, others):
    return [other for other in others if set(range(span.start, span.end)) & set(range(other.start, other.end))]


def classify_by_brute_force(gold, predicted):
    missed, spurious = [span for span in gold if span not in predicted], [s for s in predicted if s not in gold]

    def classify_pair(left, right):
        conditions = {
            "wrong_type": (left.start, left.end) == (right.start, right.end),
            "wrong_both": left.type != right.type,
            "split": [span.type for span in list_overlaps(left, spurious)].count(left.type) > 1,
            "merged": [span.type for span in list_overlaps(right, missed)].count(right.type) > 1,
            "too_long": right.start <= left.start and left.end <= right.end,
            "too_short": left.start <= right.start and right.end <= left.end,
        }
        return next((kind for kind, holds in conditions.items() if holds), "shifted")

    kinds = {}
    for span in missed:
        pair_kinds = [classify_pair(span, other) for other in list_overlaps(span, spurious)]
        kinds[span] = min(pair_kinds, key=PRECEDENCE.index, default="missed")
    for span in spurious:
        pair_kinds = [classify_pair(other, span) for other in list_overlaps(span, missed)]
        kinds[span] = min(pair_kinds, key=PRECEDENCE.index, default="spurious")
    return tuple([kinds.get(span, "correct") for span in side] for side in (gold, predicted))


def test_classify_errors_without_resolving_nesting_equals_brute_force():
    seen_kinds = set()
    for gold, predicted in generate_span_lists(3000):
        expected = classify_by_brute_force(gold, predicted)
        assert classify_errors(gold, predicted, resolves_nesting=False) == expected, (gold, predicted)
        seen_kinds.update(*expected)
    assert seen_kinds == set(ERROR_KINDS)


def test_classify_errors_equals_brute_force_on_flat_spans():
    for sides in generate_span_lists(1000):
        gold, predicted = (flatten_spans(side, {}) for side in sides)
        assert classify_errors(gold, predicted) == classify_by_brute_force(gold, predicted), (gold, predicted)


@pytest.mark.parametrize(
    ("gold", "predicted"),
    [
        ({(0, 6, "A"): "too_short", (0, 2, "B"): "missed"}, {(0, 5, "A"): "too_short"}),
        ({(0, 6, "A"): "missed", (0, 2, "B"): "too_long"}, {(0, 3, "B"): "too_long"}),
        ({(0, 6, "A"): "missed", (0, 2, "B"): "wrong_type"}, {(0, 2, "A"): "wrong_type"}),
        ({(0, 6, "A"): "too_short", (0, 2, "A"): "too_long"}, {(0, 5, "A"): "too_short", (0, 3, "A"): "too_long"}),
        ({(0, 6, "A"): "too_short"}, {(0, 4, "A"): "spurious", (0, 5, "A"): "too_short"}),
        ({(0, 6, "A"): "split", (0, 2, "B"): "missed"}, {(0, 3, "A"): "split", (3, 6, "A"): "split"}),
    ],
)
def test_classify_errors_pairs_a_nested_entity_with_its_closest_counterpart(gold, predicted):
    kinds = classify_errors([Span(*key) for key in gold], [Span(*key) for key in predicted])
    assert kinds == (list(gold.values()), list(predicted.values()))


def test_classify_errors_gives_wrong_type_to_exactly_the_entities_that_the_confusion_matrix_pairs():
    for sides in generate_span_lists(1000):
        gold, predicted = (sorted(set(side)) for side in sides)
        pair_count = sum(None not in pair and pair[0] != pair[1] for pair in pair_types_by_offsets(gold, predicted))
        assert [kinds.count("wrong_type") for kinds in classify_errors(gold, predicted)] == [pair_count] * 2


def test_find_overlapping_spans_equals_brute_force():
    for queries, candidates in generate_span_lists(1000):
        expected = {query: list_overlaps(query, candidates) for query in queries}
        assert find_overlapping_spans(queries, candidates) == expected


def test_overlap_search_reads_each_span_a_bounded_number_of_times():
    read_count = 0

    class CountingSpan(Span):
        def __getattribute__(self, name):
            nonlocal read_count
            read_count += 1
            return super().__getattribute__(name)

    # One gold span covers the text, which defeats a scan that stops at the first span out of reach.
    gold = [CountingSpan(0, 4000, "A"), *(CountingSpan(i, i + 2, "A") for i in range(0, 4000, 4))]
    predicted = [CountingSpan(i + 1, i + 3, "A") for i in range(0, 4000, 4)]
    classify_errors(gold, predicted)
    find_overlapping_spans(predicted, gold)
    assert read_count < 200 * len(gold + predicted)
