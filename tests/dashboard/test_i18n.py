"""Every phrase has a Chinese translation."""

import ast
import re
from pathlib import Path
from string import Formatter

import pytest

from zhner.bench.reporting.caveats import CAVEAT_KINDS
from zhner.bench.reporting.literature import PUBLISHED_SCORES
from zhner.bench.store.records import get_published_directory, read_records
from zhner.corpora.catalog import CORPORA
from zhner.dashboard import renderer, views
from zhner.dashboard.i18n import CHINESE, get_translator, select_language

ROOT = Path(__file__).parents[2]
# The index of the phrase among the arguments of each function that translates one.
PHRASE_ARGUMENT_INDICES = {"translate": 0, "select_option": 1, "read_text_input": 1, "Page": 0, "CostColumn": 0}


def list_literals(node, assignments):
    """Yield the string literals that the expression `node` can evaluate to."""
    match node:
        case ast.Constant(str(text)):
            yield text
        case ast.IfExp(body=first, orelse=second):
            yield from list_literals(first, assignments)
            yield from list_literals(second, assignments)
        case ast.Name(name):
            for value in assignments.get(name, ()):
                yield from list_literals(value, {})


def list_source_phrases():
    """Yield the phrases in the source, including those of branches that no test renders."""
    for path in [*(ROOT / "dashboard").rglob("*.py"), *(ROOT / "bench").rglob("*.py")]:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        assignments = {}
        for node in nodes:
            if isinstance(node, ast.Assign):
                assignments.setdefault(ast.unparse(node.targets[0]), []).append(node.value)
        for node in nodes:
            if isinstance(node, ast.Call):
                index = PHRASE_ARGUMENT_INDICES.get(ast.unparse(node.func).rpartition(".")[2], len(node.args))
                if index < len(node.args):
                    yield from list_literals(node.args[index], assignments)


def list_data_phrases():
    for source in CORPORA.values():
        yield from (source.description, source.terms, source.citation, source.caveat)
    for scores in PUBLISHED_SCORES.values():
        for score in scores:
            yield from (score.system, *score.citation)
    yield from (run.description for run in read_records(get_published_directory()))
    for kind in CAVEAT_KINDS.values():
        yield from kind


def has_english_words(text):
    """Names such as "BERT-CRF" and "github.com/x" have none, and are the same in Chinese."""
    return any(re.fullmatch("[a-z]+[,;.]?", word) for word in text.split())


def get_field_names(template):
    return {name for _, name, _, _ in Formatter().parse(template) if name}


def find_untranslated(phrases):
    translate = get_translator("zh")
    parts = {part for phrase in set(phrases) - CHINESE.keys() for part in translate(phrase).split("；")}
    return {part for part in parts if part.isascii() and has_english_words(part)}


def test_source_phrases_have_chinese_translations():
    phrases = set(list_source_phrases())
    assert {"Is its lead real?", "Name contains", "Leaderboard"} <= phrases
    assert phrases - CHINESE.keys() == set()


def test_corpora_published_systems_and_caveats_have_chinese_translations():
    assert find_untranslated(list_data_phrases()) == set()


@pytest.mark.parametrize("page_name", views.PAGES)
def test_page_in_chinese_has_no_english_phrase(open_page, monkeypatch, tmp_path, page_name):
    requested_phrases = set()

    def record_phrase(phrase):
        requested_phrases.add(phrase)
        return get_translator("zh")(phrase)

    monkeypatch.setattr(renderer, "get_translator", lambda language: record_phrase)
    open_page(page_name, corpus="custom")
    apps = [
        open_page(page_name, corpus="sample"),
        *(open_page(page_name, path) for path in (get_published_directory(), tmp_path)),
    ]
    assert find_untranslated(requested_phrases) == set()
    # Text that bypasses the translator shows as a lowercase word before another word or a number.
    html = "".join(element.proto.body for app in apps for element in app.get("html"))
    text = re.sub(r'<style>.*?</style>|<p class="command">.*?</p>|“.*?”|&lt;.*?&gt;|<.*?>', "\n", html, flags=re.DOTALL)
    assert set(re.findall(r"(?<![\w.-])[a-z]{3,} (?:[a-z]{3,}|\d+)\b", text)) == set()


def test_chinese_translations_use_only_the_fields_of_their_phrases():
    assert [phrase for phrase, text in CHINESE.items() if not get_field_names(text) <= get_field_names(phrase)] == []


@pytest.mark.parametrize(
    ("phrase", "expected"),
    [
        (
            "a {b}/result.json has format version 9, and this zhner reads up to 1. Upgrade zhner.",
            "a {b}/result.json 的格式版本为 9，而当前 zhner 最高支持 1。请升级 zhner。",
        ),
        (
            "the pooled predictions of 5-fold cross-validation; model-labelled, and a demonstration only",
            "5 折交叉验证的汇总预测；由模型标注，仅供演示",
        ),
        ("BERT-CRF", "BERT-CRF"),
    ],
)
def test_translator_matches_filled_in_and_joined_phrases(phrase, expected):
    assert get_translator("zh")(phrase) == expected


@pytest.mark.parametrize(
    ("requested_language", "locale", "expected"), [("en", "zh-CN", "en"), (None, "zh-TW", "zh"), ("fr", None, "en")]
)
def test_select_language_prefers_the_url_to_the_locale(requested_language, locale, expected):
    assert select_language(requested_language, locale) == expected
