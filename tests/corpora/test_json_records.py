import json

import pytest

from zhner.corpora import InputError


@pytest.mark.parametrize(
    "text",
    [
        '```json\n[{"text": "赴沪", "label": [[1, 2, "a"]]}]\n```\n',
        '// exported today\n{"text": "赴沪", "label": [[1, 2, "a"]]}\n// the end',
        '{"text": "赴沪", "entities": [{"start": "1", "end": 2.0, "type": "a"}]}',
    ],
)
def test_json_accepts_code_fences_comments_and_non_integer_offset_types(parse_content, text):
    assert parse_content(text) == [("赴沪", ["沪/a"])]


def test_cluener_has_inclusive_ends_and_keeps_repeated_and_nested_mentions(parse_content):
    line = '{"text": "苏州大学在苏州", "label": {"address": {"苏州": [[0, 1], [5, 6]]}, "org": {"苏州大学": [[0, 3]]}}}'
    assert parse_content(line)[0][1] == ["苏州/address", "苏州大学/org", "苏州/address"]


def test_label_studio_skips_cancelled_annotations_and_requires_agreement(parse_content):
    def format_task(*types_and_flags):
        annotations = [
            {"result": [{"value": {"start": 0, "end": 1, "labels": [entity_type]}}], **flags}
            for entity_type, flags in types_and_flags
        ]
        return json.dumps([{"data": {"句子": "沪"}, "annotations": annotations}])

    assert parse_content(format_task(("A", {"was_cancelled": True}), ("B", {}), ("B", {}))) == [("沪", ["沪/B"])]
    assert parse_content(format_task(("A", {"ground_truth": True}), ("B", {}))) == [("沪", ["沪/A"])]
    with pytest.raises(InputError, match="disagree"):
        parse_content(format_task(("A", {}), ("B", {})))
