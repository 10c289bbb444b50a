import pytest

from zhner.corpora.catalog import CORPORA
from zhner.corpora.loading import load_corpus
from zhner.corpora.sources import read_raw_corpus


def test_sample_has_distinct_sentences_and_a_caveat(sample_corpus):
    sentences = sample_corpus.train + sample_corpus.dev + sample_corpus.test
    assert len({sentence.text for sentence in sentences}) == len(sentences) >= 1000
    assert set(sample_corpus.type_counts) == {"PER", "LOC", "ORG"}
    assert "model-labelled" in sample_corpus.caveat and "demonstration" in sample_corpus.caveat


@pytest.mark.usefixtures("real_corpora")
@pytest.mark.parametrize(
    ("name", "sentence_counts", "entity_counts"),
    [
        ("cluener", [10_748, 1_343], [23_971, 3_072]),
        ("peoples-daily", [20_864, 2_318, 4_636], [33_992, 3_819, 7_707]),
        ("msra", [45_000, 3_442], [75_059, 6_190]),
        ("peoples-daily-1998", [19_484], pytest.approx([53_000], rel=0.01)),
    ],
)
def test_real_corpora_have_known_counts(name, sentence_counts, entity_counts):
    splits = read_raw_corpus(name).splits.values()
    assert [len(split) for split in splits] == sentence_counts
    assert [sum(len(sentence.entities) for sentence in split) for split in splits] == entity_counts


@pytest.mark.usefixtures("real_corpora")
def test_peoples_daily_1998_splits_have_disjoint_documents_and_texts():
    corpus = load_corpus("peoples-daily-1998")
    for held_out_split in (corpus.dev, corpus.test):
        assert len(held_out_split) / len(corpus.train) == pytest.approx(1 / 8, rel=0.05)
        assert not {sentence.document for sentence in held_out_split} & {sentence.document for sentence in corpus.train}
        assert not {sentence.text for sentence in held_out_split} & {sentence.text for sentence in corpus.train}


@pytest.mark.usefixtures("real_corpora")
@pytest.mark.parametrize(
    ("name", "counts", "types"),
    [
        (
            "resume",
            [(3_821, 13_440, 124_099), (463, 1_497, 13_890), (477, 1_630, 15_100)],
            "TITLE ORG NAME EDU PRO CONT RACE LOC",
        ),
        (
            "weibo",
            [(1_350, 1_895, 73_778), (270, 389, 14_509), (270, 418, 14_842)],
            " ".join(CORPORA["weibo"].type_groups["NAM"] + CORPORA["weibo"].type_groups["NOM"]),
        ),
        # The training file lists 61,796 spans, two of which are empty.
        ("cmeee", [(15_000, 61_794, 812_295), (5_000, 20_300, 270_417)], "bod dis sym pro dru ite mic equ dep"),
        ("msra-46k", [(46_364, 74_703, 2_169_879), (4_365, 6_181, 172_601)], "PER LOC ORG"),
    ],
)
def test_paper_corpora_have_known_sentence_entity_and_character_counts(name, counts, types):
    splits = read_raw_corpus(name).splits.values()
    assert [
        (len(split), sum(len(item.entities) for item in split), sum(len(item.text) for item in split))
        for split in splits
    ] == counts
    assert {span.type for split in splits for item in split for span in item.entities} == set(types.split())


def test_catalog_gives_every_corpus_a_description_and_a_chinese_name():
    assert all(source.description and not source.chinese_name.isascii() for source in CORPORA.values())
