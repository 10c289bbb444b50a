"""The messages to a language model, and its answers."""

import pytest

from zhner.bench.external.chat_prompts import build_prompt, parse_answer, select_shots
from zhner.corpora import InputError
from zhner.corpora.corpus import Corpus
from zhner.corpora.spans import Sentence, Span

ANSWER = '{"entities": [{"text": "李雷", "type": "PER"}]}'
DRAFT = '{"entities": []}'


@pytest.mark.parametrize(
    "content",
    [
        ANSWER,
        f"结果如下：\n```json\n{ANSWER}\n```\n完毕。",
        f"<think>也许是 {DRAFT}</think>{ANSWER}",
        f"也许是 {DRAFT}，不对。最终：{ANSWER}",
        f'{ANSWER} 格式为 {{"entities": [...]}}',
        '{"reason": "{", "entities" : [{"type": "PER", "text": " 李雷", "start": 0}]}',
    ],
)
def test_parse_answer_finds_the_final_entities(content):
    assert [(mention.text, mention.type) for mention in parse_answer(content)] == [("李雷", "PER")]


@pytest.mark.parametrize(
    "content",
    ["", "没有", ANSWER[:-5], f"<think>{ANSWER}", f"<think>{ANSWER}</think>", '{"entities": ["李雷"]}'],
)
def test_parse_answer_rejects_an_incomplete_answer(content):
    assert parse_answer(content) is None


def test_parse_answer_rejects_deep_nesting():
    assert parse_answer('{"entities": ' + "[" * 200_000) is None


def test_build_prompt_fills_in_the_types_and_keeps_other_braces(tmp_path):
    (tmp_path / "prompt.txt").write_bytes('类型：{types}\r\n{"entities": []}\r\n'.encode("gb18030"))
    assert build_prompt(str(tmp_path / "prompt.txt"), ["LOC", "PER"]) == '类型：LOC、PER\n{"entities": []}'


@pytest.mark.parametrize(("template", "message"), [("entities: {text}", "remove {text}"), ("找实体", "must ask")])
def test_build_prompt_rejects_a_template_of_another_protocol(tmp_path, template, message):
    (tmp_path / "prompt.txt").write_text(template, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        build_prompt(str(tmp_path / "prompt.txt"), ["PER"])


def build_corpus(train_texts, test_texts=()):
    train, test = ([Sentence(text, (Span(0, 1, text[0]),)) for text in texts] for texts in (train_texts, test_texts))
    return Corpus("corpus", train, [], test)


def test_select_shots_omits_sentences_that_share_text_with_test():
    corpus = build_corpus(
        ["甲来了。", "乙走了。丙没走。", "丁在ＡＢ。", "戊来了。"], ["甲来了。", "丙没走！", "丁在ab"]
    )
    assert select_shots(corpus, 1, seed=0) == [3]
    with pytest.raises(InputError, match="exceeds the 1 sentences"):
        select_shots(corpus, 2, seed=0)


def test_select_shots_covers_a_rare_type():
    corpus = build_corpus([*(f"甲{number}" for number in range(100)), "乙"])
    assert 100 in select_shots(corpus, 2, seed=0)
