import pytest


@pytest.mark.parametrize(
    ("text", "expected_entities", "expected_warning"),
    [
        (
            "去 O\n苏 I-LOC\n州 I-LOC",
            ["苏州/LOC"],
            "follows nothing starts an entity (1 in all, first at line 2)",
        ),
        ("第 O\n0\t\n沪 B-LOC", ["沪/LOC"], "empty tag is read as O (1 in all, first at line 2)"),
        ("京 S-LOC\n苏 B-LOC\n州 I-LOC", ["京/LOC", "苏州/LOC"], "no closing tag"),
        ('{"text": "沪", "label": {"a": {"沪": [[0, 0], [0, 0]]}}}', ["沪/a"], "repeated span"),
    ],
)
def test_read_recovers_from_unambiguous_defect_and_logs_it(
    parse_content, caplog, text, expected_entities, expected_warning
):
    assert parse_content(text)[0][1] == expected_entities
    assert expected_warning in caplog.text
