import pytest

from zhner.corpora import InputError


@pytest.mark.parametrize(
    "template",
    [
        "{{TYPE_NAME:MENTION}}",
        "[@MENTION#TYPE_NAME*]",
        "[$MENTION#TYPE_NAME*]",
        "<TYPE_NAME>MENTION</TYPE_NAME>",
        '<ENAMEX TYPE="TYPE_NAME">MENTION</ENAMEX>',
        " <START:TYPE_NAME> MENTION <END> ",
        "[MENTION](TYPE_NAME)",
        "[MENTION/TYPE_NAME]",
        "[MENTION]TYPE_NAME",
        "[TYPE_NAME MENTION]",
    ],
)
def test_markup_reads_every_dialect_and_keeps_other_brackets(parse_content, template):
    person, city = (
        template.replace("MENTION", mention).replace("TYPE_NAME", entity_type)
        for mention, entity_type in (("林岚", "PER"), ("苏州", "LOC"))
    )
    assert parse_content(f"[1]{person}去{city}测O<sub>2</sub>\n\n下雨了") == [
        ("[1]林岚去苏州测O<sub>2</sub>", ["林岚/PER", "苏州/LOC"]),
        ("下雨了", []),
    ]


@pytest.mark.parametrize(
    "text", ["[@[@苏州#地名*]大学#机构*]", "<doc>\n<s><机构><地名>苏州</地名>大学</机构></s>\n</doc>"]
)
def test_markup_reads_nested_entities(parse_content, text):
    assert parse_content(text) == [("苏州大学", ["苏州/地名", "苏州大学/机构"])]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("{{LOC:沪}}\n{{LOC:苏州}", "line 2: .* never closed"),
        ("[@沪#LOC*]\n苏州#LOC*]", "line 2: .* never opened"),
        ("<LOC>沪</PER>", "line 1: .* never opened"),
        ("{{LOC: }}", "line 1: .* is empty"),
    ],
)
def test_markup_rejects_unbalanced_markers(parse_content, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_content(text)
