import pytest

from zhner.corpora.formats.pipeline_words import restore_mention

TEXT = "在Café买iPhone的𠮷田[1]"


@pytest.mark.parametrize(
    ("word", "start", "end", "expected_mention"),
    [
        ("cafe", 1, 5, "Café"),
        ("##phone", 7, 12, "Phone"),
        ("[UNK] 田 [ 1 ]", 13, 18, "𠮷田[1]"),
        ("cafe 买 iphone", None, None, "Café买iPhone"),
    ],
)
def test_restore_mention_undoes_decoding(word, start, end, expected_mention):
    assert restore_mention(TEXT, word, start, end) == expected_mention


@pytest.mark.parametrize(
    ("word", "start", "end"), [("cafe", 0, 4), ("[UNK] 田", 14, 15), ("[UNK] 田", 13, 16), ("杭 州", None, None)]
)
def test_restore_mention_keeps_a_word_that_is_not_at_its_offsets(word, start, end):
    assert restore_mention(TEXT, word, start, end) == word
