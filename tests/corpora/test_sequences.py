import pytest

from zhner.corpora import InputError


@pytest.mark.parametrize(
    "template",
    [
        "{spaced}\n{tags}\n",
        "{spaced}\n{tags}\n\n",
        "{text}\n{tags}\n",
        "{spaced}\t{tags}\n",
        "{text}\t{tags}\n",
        "7\t{text}\t{tags}\n",
        "{spaced}\tv n\t{tags}\n",
        "{text},{tags}\n",
        "{spaced};{tags}\n",
        '"{spaced}"\t"{tags}"\n',
        "{tags}\t{spaced}\n",
        "{spaced} {tags}\n",
        "{text} {tags}\n",
        "{spaced} ||| {tags}\n",
        "[CLS] {spaced} [SEP]\n[CLS] {tags} [SEP]\n",
        "{spaced}\n[CLS] {tags} [SEP] [PAD]\n",
    ],
)
def test_sequences_align_text_with_tags_in_every_layout(parse_content, template):
    rows = [("去苏州", "O B-LOC I-LOC"), ("沪卡拉O", "B-LOC O O O"), ("今天下雨", "O O O O")]
    content = "".join(template.format(text=text, spaced=" ".join(text), tags=tags) for text, tags in rows)
    assert parse_content(content) == [("去苏州", ["苏州/LOC"]), ("沪卡拉O", ["沪/LOC"]), ("今天下雨", [])]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("去 苏 州\nO B-LOC", "line 2: there are 3 tokens, but 2 tags"),
        ("去 苏 州\nO B-LOC Q-LOC", "line 2: unknown tag 'Q-LOC'"),
        ("去 苏 州\nO B-LOC I-LOC\n赴 沪", "line 3: the last sentence has no line of tags"),
        ("去 沪\tO B-LOC\n赴 京\tO B-LOC\n下 雨", "line 3: there are 2 tokens, but 0 tags"),
        ("去 苏 州 了\tO B-LOC I-LOC", "line 1: there are 4 tokens, but 3 tags"),
    ],
)
def test_sequences_reject_tags_that_do_not_align(parse_content, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_content(text)
