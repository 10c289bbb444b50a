"""The choice of the text that a teacher labels: its sources, its budget and the removal of held-out text."""

import os
import re
from collections import Counter
from itertools import chain

import pytest

from zhner.corpora import transfer_selection
from zhner.corpora.corpus import Corpus
from zhner.corpora.generation import MAX_VARIANTS, generate_variants
from zhner.corpora.held_out_text import HeldOutText
from zhner.corpora.raw_text import read_built_in_paragraphs, split_document
from zhner.corpora.spans import Sentence, Span
from zhner.corpora.transfer_selection import select_transfer_text

RAW_SENTENCES = [f"第{number}号仓库今天盘点。" for number in range(3000)]
LONG_TEXT = "".join(map(chr, range(0x4E00, 0x4E00 + 40)))


@pytest.fixture(autouse=True)
def use_small_chunks(monkeypatch):
    monkeypatch.setattr(transfer_selection, "CHUNK_CHARACTERS", 200)


def count_characters(selection):
    counts = Counter()
    for text, source in selection.sentences:
        counts[source] += len(text)
    return counts


def test_selection_fills_the_budget_without_exceeding_it(sample_corpus):
    selection = select_transfer_text(sample_corpus, RAW_SENTENCES, 5000, 0.3)
    next_text = list(chain(*selection.chunks))[len(selection.sentences)]
    assert 5000 - len(next_text) < count_characters(selection).total() <= 5000


def test_selection_draws_on_all_sources_with_the_generated_share(sample_corpus):
    counts = count_characters(select_transfer_text(sample_corpus, RAW_SENTENCES, 10_000, 0.3))
    assert counts.keys() == {"train", "raw", "generated"}
    assert counts["generated"] == pytest.approx(3000, abs=100)


@pytest.mark.parametrize("generated_share", [0, 0.3])
@pytest.mark.parametrize("budget", [1, 1000, 1234])
def test_selection_for_a_larger_budget_only_appends_chunks(sample_corpus, budget, generated_share):
    small = select_transfer_text(sample_corpus, RAW_SENTENCES, budget, generated_share)
    large = select_transfer_text(sample_corpus, RAW_SENTENCES, 30_000, generated_share)
    assert small.chunks == large.chunks[: len(small.chunks)] != []


def test_selection_ignores_the_order_and_repetition_of_raw_text(sample_corpus):
    expected = select_transfer_text(sample_corpus, RAW_SENTENCES, 3000, 0.3)
    assert select_transfer_text(sample_corpus, RAW_SENTENCES[::-1] * 2, 3000, 0.3) == expected


def test_selection_without_generation_ends_with_the_text(small_corpus):
    selection = select_transfer_text(small_corpus, RAW_SENTENCES[:2], 10**9, 0)
    expected_texts = {*RAW_SENTENCES[:2], *(sentence.text for sentence in small_corpus.train)}
    assert sorted(text for text, _ in selection.sentences) == sorted(expected_texts)


def test_selection_removes_and_counts_dev_and_test_text_from_every_source():
    train = [Sentence("甲到了北方", (Span(0, 1, "PER"),)), Sentence("乙在家里休息", (Span(0, 1, "PER"),))]
    corpus = Corpus("tiny", train, dev=[Sentence("乙到了北方")], test=[Sentence("乙在家里休息")])
    selection = select_transfer_text(corpus, ["据说乙在家里休息了", "乙到了北方。", "无关的句子"], 1000, 0.5)
    assert {text for text, _ in selection.sentences} == {"甲到了北方", "甲在家里休息", "无关的句子"}
    assert (selection.removed_counts["train"], selection.removed_counts["raw"]) == (1, 2)
    assert selection.removed_counts["generated"] > 0


@pytest.mark.parametrize(
    ("text", "expected"),
    [("他说，ａｂｃ 公司上市！了", True), ("好的。谢谢！", True), ("谢谢你的帮助", False), ("某公司上市", False)],
)
def test_held_out_text_ignores_width_case_and_punctuation(text, expected):
    assert HeldOutText(["ABC公司上市", "谢谢"]).overlaps(text) is expected


@pytest.mark.parametrize(("length", "expected"), [(11, False), (15, True)])
def test_held_out_text_finds_a_long_common_substring_at_any_offset(length, expected):
    held_out_text = HeldOutText([LONG_TEXT])
    starts = range(len(LONG_TEXT) - length + 1)
    assert {held_out_text.overlaps(f"前{LONG_TEXT[start : start + length]}后") for start in starts} == {expected}


def test_variants_replace_and_splice_mentions_of_the_same_type():
    sentences = [
        Sentence("张三去北京", (Span(0, 2, "PER"), Span(3, 5, "LOC"))),
        Sentence("李四去上海", (Span(0, 2, "PER"), Span(3, 5, "LOC"))),
        Sentence("没有实体"),
    ]
    variants = list(generate_variants(sentences))
    assert len(variants) == 2 * MAX_VARIANTS
    assert all(re.fullmatch("[张李][三四]去[北上][京海]", text) for text in variants)
    assert {text[:2] for text in variants} == {"张三", "李四", "张四", "李三"}


def test_split_document_divides_at_lines_sentences_and_the_length_limit():
    assert list(split_document("甲来了。乙走了！\n \n" + "字" * 300)) == ["甲来了。", "乙走了！", "字" * 256, "字" * 44]


@pytest.mark.skipif(not os.environ.get("ZHNER_DATA"), reason="needs ZHNER_DATA")
def test_cmrc2018_has_the_documented_size():
    paragraphs = read_built_in_paragraphs("cmrc2018")
    assert (len(paragraphs), sum(map(len, paragraphs))) == (3507, 1_785_343)
