from zhner.corpora.spans import Span, flatten_spans


def test_flatten_spans_prefers_longer_span_then_rarer_type():
    assert flatten_spans([Span(0, 2, "LOC"), Span(0, 4, "ORG"), Span(3, 5, "PER")], {}) == [Span(0, 4, "ORG")]
    assert flatten_spans([Span(0, 2, "LOC"), Span(1, 3, "ORG")], {"LOC": 9, "ORG": 2}) == [Span(1, 3, "ORG")]
