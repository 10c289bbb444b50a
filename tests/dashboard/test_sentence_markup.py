import re

from zhner.bench.reporting.error_cases import CaseFilter, CaseMatch, build_error_case
from zhner.corpora import Sentence, Span
from zhner.dashboard.sentence_markup import Layer, format_sentence


def format_example(text, gold, predicted, search_text="", unmatchable_types=()):
    """Return the HTML of a sentence whose errors are selected, with each tag replaced by its class in brackets."""
    sentence = Sentence(text, tuple(Span(*key) for key in gold))
    case = build_error_case(sentence, [Span(*key) for key in predicted], unmatchable_types)
    match = CaseFilter().select(CaseMatch.from_case(case))
    layers = [Layer("G:", case.gold, "gold"), Layer("P:", case.predicted, "incorrect")]
    search_hits = CaseFilter(search_text=search_text).find_search_hits(text)
    html = format_sentence("", text, layers, str, match.entities if match else [], search_hits)
    html = re.sub(r'<small>.*?</small>|</?(span|div)[^>]*>| selected(?=")', "", html)
    return re.sub(r"</(mark|b)>", "]", re.sub(r'<(?:mark|b) class="(\w+)">', r"[\1 ", html))


def test_format_sentence_highlights_a_folded_search_across_an_entity_boundary():
    assert format_example("１９９７年<", [(2, 5, "T")], [(2, 5, "T")], "1997") == "[hit １９][correct [hit ９７]年]&lt;"


def test_format_sentence_shows_agreeing_nested_entities_once():
    spans = [(0, 2, "LOC"), (0, 4, "ORG"), (2, 4, "X")]
    assert format_example("北京大学", spans, spans[::-1]) == "[correct 北京大学][correct 北京][correct 大学]"


def test_format_sentence_stacks_a_nested_prediction_under_its_outer_entity():
    html = format_example("华山医院", [(0, 4, "ORG")], [(0, 4, "ORG"), (0, 2, "LOC")])
    assert html == "G:[correct 华山医院]P:[correct 华山医院]P:[incorrect 华山]医院"


def test_format_sentence_cuts_a_long_text_around_the_error_without_cutting_an_entity():
    html = format_example("甲" * 200 + "南京" + "乙" * 200, [(170, 180, "A"), (200, 202, "B")], [(170, 180, "A")])
    excerpt, whole_text = html.split("<details>")
    assert excerpt == f"…[correct {'甲' * 10}]{'甲' * 20}G:[gold 南京]P:南京{'乙' * 25}…"
    assert whole_text.count("乙") == 200


def test_format_sentence_shows_entities_without_offsets_first():
    html = format_example("北京", [(0, 2, "LOC")], [(0, 2, "LOC")], unmatchable_types=["A", "B"])
    assert html == "G:P:[incorrect ][incorrect ][correct 北京]"
