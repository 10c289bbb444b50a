"""Decoding a token classifier's labels."""

import pytest

from zhner.corpora import InputError
from zhner.models.token_labels import LabelDecoder, LabelledToken


def decode_mentions(text, labels, offsets=None, aggregation="simple"):
    """All tokens are of one word. By default, each is one character."""
    labels = labels.split()
    offsets = offsets or [(index, index + 1) for index in range(len(text))]
    tokens = [LabelledToken(start, end, 0, index, 1.0) for index, (start, end) in enumerate(offsets)]
    return [(entity.text, entity.type) for entity in LabelDecoder(labels, aggregation).decode(text, tokens)]


@pytest.mark.parametrize(
    "labels",
    [
        "B-PER I-PER I-PER B-PER O",
        "I-PER I-PER I-PER B-PER O",
        "B-PER I-PER E-PER S-PER O",
        "B_PER M_PER E_PER S_PER [SEP]",
        "B-PER I-PER L-PER U-PER O",
        "PER-B PER-I PER-E PER-S O",
    ],
)
def test_label_decoder_reads_each_scheme(labels):
    assert decode_mentions("李小雷王来", labels) == [("李小雷", "PER"), ("王", "PER")]


def test_label_decoder_joins_adjacent_bare_types():
    assert decode_mentions("李雷在京", "PER PER O LOC") == [("李雷", "PER"), ("京", "LOC")]


@pytest.mark.parametrize(
    ("aggregation", "labels", "expected"),
    [
        ("simple", "B-ORG O B-LOC", [("IB", "ORG"), ("京", "LOC")]),
        ("first", "B-ORG O B-LOC", [("IBM", "ORG"), ("京", "LOC")]),
        ("simple", "B-ORG X B-LOC", [("IBM", "ORG"), ("京", "LOC")]),
    ],
)
def test_label_decoder_joins_word_pieces_but_not_chinese_characters(aggregation, labels, expected):
    assert decode_mentions("IBM京", labels, [(0, 2), (2, 3), (3, 4)], aggregation) == expected


def test_label_decoder_trims_spaces_and_merges_the_tokens_of_one_character():
    assert decode_mentions("在 京", "O B-LOC B-LOC", [(0, 1), (1, 3), (2, 3)]) == [("京", "LOC")]


def test_label_decoder_rejects_unnamed_labels():
    with pytest.raises(InputError, match="id2label"):
        LabelDecoder(["LABEL_0", "LABEL_1"], "simple")
