from itertools import pairwise, product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.scheme import IOB2, IOBES, Entities

from zhner.corpora.schemes import TagSet
from zhner.corpora.spans import Span, flatten_spans, is_flat

SPAN_STRATEGY = st.builds(
    lambda start, length, entity_type: Span(start, start + length, entity_type),
    st.integers(0, 12),
    st.integers(1, 5),
    st.sampled_from("XY"),
)


@given(st.lists(SPAN_STRATEGY), st.sampled_from(["BIO", "BIOES"]))
def test_tagset_round_trips_flat_spans(spans, scheme):
    flat_spans, tagset = flatten_spans(spans, {}), TagSet.from_types("XY", scheme)
    assert is_flat(flat_spans)
    assert tagset.decode(tagset.encode(flat_spans, 17)) == flat_spans


@pytest.mark.parametrize(("scheme", "seqeval_scheme"), [("BIO", IOB2), ("BIOES", IOBES)])
def test_tagset_decodes_like_strict_seqeval_and_allows_only_lossless_paths(scheme, seqeval_scheme):
    tagset = TagSet.from_types("XY", scheme)
    for tag_ids in product(range(len(tagset)), repeat=4):
        tags = [tagset.tags[tag_id] for tag_id in tag_ids]
        spans, expected_entities = tagset.decode(tag_ids), Entities([tags], seqeval_scheme).entities[0]
        assert [span.key for span in spans] == [(entity.start, entity.end, entity.tag) for entity in expected_entities]
        is_allowed = all(tagset.allows_transition(*pair) for pair in pairwise(["O", *tags, "O"]))
        assert is_allowed == (tagset.encode(spans, 4) == list(tag_ids))


@pytest.mark.parametrize("tags", [["B-X", "I-X"], ["O", "B-X"], ["O", "B-X", "I-X", "E-X"], ["O", "O"], ["O", "PAD"]])
def test_tagset_rejects_incomplete_tags(tags):
    with pytest.raises(ValueError, match="tags must be"):
        TagSet(tags)
