import pytest

from zhner.corpora import InputError
from zhner.corpora.formats.columns import parse_gold_and_predicted
from zhner.corpora.formats.defects import SPECIAL_LABEL, DefectCollector
from zhner.corpora.spans import Span


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("哈 B-LOC\n尔 M-LOC\n滨 E-LOC\n沪 S-LOC", ("哈尔滨沪", ["哈尔滨/LOC", "沪/LOC"])),
        ("苏 b_ns\n州 l_ns\n沪 u_ns", ("苏州沪", ["苏州/ns", "沪/ns"])),
        ("京 B-LOC\n沪 B-LOC", ("京沪", ["京/LOC", "沪/LOC"])),
        ("林 B-PER\n\u3000 I-PER\n岚 I-PER\n  O\n\u2028 O", ("林\u3000岚 \u2028", ["林\u3000岚/PER"])),
        ("苏 LOC-B\n州 LOC-I\n好 o", ("苏州好", ["苏州/LOC"])),
        ("苏 B_ns\n州 E_ns\n沪 B_ns\n好 O", ("苏州沪好", ["苏州/ns", "沪/ns"])),
        ("苏 I-LOC\n州 I-LOC\n沪 B-LOC\n好 O\n京 I-LOC", ("苏州沪好京", ["苏州/LOC", "沪/LOC", "京/LOC"])),
        ("New York\tB-big city\n好\tO", ("New York好", ["New York/big city"])),
        ("# sent_id = 1\n1\t沪\tB-LOC\t_\n2\t#\tO\t_", ("沪#", ["沪/LOC"])),
        ("沪 ns B-LOC\n  w O\n  好 a O", ("沪 好", ["沪/LOC"])),
        ("沪\u3000B-LOC\n好\u3000O", ("沪好", ["沪/LOC"])),
        ('{ O\n" O\n沪 B-LOC\n/ O', ('{"沪/', ["沪/LOC"])),
        ("-DOCSTART- O\n\n苏州 ns B-ORG\n大学 n I-ORG", ("苏州大学", ["苏州大学/ORG"])),
    ],
)
def test_columns_accept_every_scheme_without_warning(parse_content, caplog, text, expected):
    assert parse_content(text) == [expected]
    assert not caplog.text


TWO_SENTENCES = [("去沪", ["沪/LOC"]), ("赴京", ["京/LOC"])]


@pytest.mark.parametrize(
    "separator",
    [
        "end",
        "END O",
        "</s>",
        "<eos> O",
        "-----",
        "[SEP] [SEP]\n[CLS] [CLS]",
        "[SEP] O",
        "句子结束",
        "$",
        "# 第2句",
        "// next one",
    ],
)
def test_columns_end_a_sentence_at_a_delimiter_or_comment(parse_content, separator):
    assert parse_content(f"去 O\n沪 B-LOC\n{separator}\n赴 O\n京 B-LOC\n{separator}\n") == TWO_SENTENCES


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("新闻语料\n\n沪 B-LOC\nSENT", ("沪", ["沪/LOC"])),
        ("the O\nend O\n沪 B-LOC", ("theend沪", ["沪/LOC"])),
        ("20\n沪 B-LOC\n20\n……\n……", ("20沪20…………", ["沪/LOC"])),
        ("#话题 O\n# O\n% O\n沪 B-LOC", ("#话题#%沪", ["沪/LOC"])),
        ("zh:沪\tB-LOC\nzh::\tO\nen:a\tO", ("沪:a", ["沪/LOC"])),
        ("zh:沪\tB-LOC\n好\tO", ("zh:沪好", ["zh:沪/LOC"])),
        ("[CLS] O\niPh B-P\n##one X\n12 X\n机 I-P\n。 X\n[SEP] O\n[PAD] O", ("iPhone12机。", ["iPhone12机/P"])),
        ("《你好，李焕英》 B-FILM\n上映 O", ("《你好，李焕英》上映", ["《你好，李焕英》/FILM"])),
        ("苏州 -X- _ B-LOC\n很好 -X- _ O", ("苏州很好", ["苏州/LOC"])),
        ("苏州 ns B-LOC B-LOC\n大学 n O O", ("苏州大学", ["苏州/LOC"])),
        ("沪 B-LOC\n。 O\n好 O\n。 O", ("沪。好。", ["沪/LOC"])),
    ],
)
def test_columns_distinguish_text_from_markers(parse_content, text, expected):
    assert parse_content(text) == [expected]


@pytest.mark.parametrize("text", ["林岚在苏州工作 -X- _ B-PER", "林岚到了，天黑了\tB-PER"])
def test_columns_reject_a_clause_tagged_as_one_entity(parse_content, text):
    with pytest.raises(InputError, match=r"line 1: .* whole clause"):
        parse_content(text)


@pytest.mark.parametrize("separator", [" ", ","])
def test_token_rows_without_blank_lines_split_outside_entities(parse_content, separator):
    text = "好 O\n！ O\n” O\n雅 B-ORG\n！ I-ORG\n虎 I-ORG\n。 O\n沪 B-LOC".replace(" ", separator)
    assert parse_content(text) == [("好！”", []), ("雅！虎。", ["雅！虎/ORG"]), ("沪", ["沪/LOC"])]


def test_columns_split_runs_that_are_too_long_to_be_sentences(parse_content):
    assert parse_content(("沪 B-LOC\n. O\n" * 1500 + "\n") * 2) == [("沪.", ["沪/LOC"])] * 3000
    with pytest.raises(InputError, match="3,000 tokens follow with no blank line"):
        parse_content("沪 B-LOC\n" * 3000)


def test_parse_gold_and_predicted_keeps_both_columns_aligned():
    text = "a B-P B-P\n##b X O\n。 O I-P\n好 O I-P\n的 O [SEP]\n。 O O\n沪 B-L X\n。 O O"
    defects = DefectCollector()
    gold, predicted = parse_gold_and_predicted(text, defects)
    assert [(sentence.text, sentence.entities) for sentence in gold] == [
        ("ab。好的。", (Span(0, 2, "P"),)),
        ("沪。", (Span(0, 1, "L"),)),
    ]
    assert [(sentence.text, sentence.entities) for sentence in predicted] == [
        ("ab。好的。", (Span(0, 4, "P"),)),
        ("沪。", ()),
    ]
    assert {defect.reading: defect.lines for defect in defects.get_defects()}[SPECIAL_LABEL] == [2, 5, 7]
