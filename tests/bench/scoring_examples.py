"""Gold and predicted sentences for the tests of scoring and error analysis."""

from hypothesis import strategies as st

from zhner.corpora import Sentence, Span
from zhner.corpora.spans import Entity, Prediction, flatten_spans

TEXT = "小岚找小岚去苏州大学"
GOLD = [Sentence(TEXT, (Span(0, 2, "PER"), Span(3, 5, "PER"), Span(6, 10, "ORG")))]
PREDICTED = [Prediction(TEXT, (Entity(0, 2, "PER", "小岚", 0.95), Entity(6, 8, "LOC", "苏州", 0.55)))]

_SPANS = st.builds(
    lambda start, length, entity_type: Span(start, start + length, entity_type),
    st.integers(0, 6),
    st.integers(1, 3),
    st.sampled_from(["地点", "-x-"]),
)
_SPAN_SETS = st.sets(_SPANS, max_size=4)


@st.composite
def generate_gold_and_predicted(draw):
    """Draw gold sentences whose entities may overlap, and flat predictions that match some of those entities."""
    gold, predicted = [], []
    sentence_spans = draw(st.lists(st.tuples(_SPAN_SETS, _SPAN_SETS, _SPAN_SETS), min_size=1, max_size=5))
    for common_spans, gold_spans, predicted_spans in sentence_spans:
        gold.append(Sentence(TEXT, tuple(common_spans | gold_spans)))
        flat_spans = flatten_spans(common_spans | predicted_spans, {})
        predicted.append(Prediction(TEXT, tuple(Entity(*span.key, "", 1.0) for span in flat_spans)))
    return gold, predicted
