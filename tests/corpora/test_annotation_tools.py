import json

import pytest

from zhner.corpora import InputError, Sentence, Span, read
from zhner.corpora.formats.annotation_tools import TASK_WRITERS, Task, format_doccano, format_label_studio
from zhner.corpora.spans import Entity

SENTENCES = [
    # In UTF-16 the offsets of this entity point at another 哈, so its mention does not show the unit.
    Sentence("😀哈哈哈", (Span(2, 3, "PER"),), "1", "a.txt"),
    Sentence("𠮷\r\n苏州大学\u2028", (Span(3, 5, "LOC"), Span(3, 7, "LOC"), Span(3, 7, "ORG")), "x", "b.txt"),
    Sentence("https://example.org/1", (), "3"),
]
SUGGESTION = [Entity(1, 3, "LOC", "哈哈", 0.97)]
TASKS = [Task(SENTENCES[0], SUGGESTION), Task(SENTENCES[1]), Task(SENTENCES[2], [Entity(0, 5, "ORG", "https", 0.9)])]


@pytest.fixture
def read_content(write_files):
    return lambda content: read(write_files({"tasks": content}) / "tasks")


@pytest.mark.parametrize("tool", TASK_WRITERS)
@pytest.mark.parametrize("task_slice", [slice(None), slice(1)])
def test_tasks_with_suggestions_read_back_unchanged(tool, task_slice, read_content):
    assert read_content(TASK_WRITERS[tool](TASKS[task_slice])) == SENTENCES[task_slice]


def test_label_studio_counts_code_points_and_has_suggestions_as_predictions():
    task = json.loads(format_label_studio(TASKS))[0]
    (annotation,), (prediction,) = task["annotations"], task["predictions"]
    control = {"id": "r0", "from_name": "label", "to_name": "text", "type": "labels"}
    assert annotation["result"] == [control | {"value": {"start": 2, "end": 3, "text": "哈", "labels": ["PER"]}}]
    assert prediction["result"][0]["value"] == {"start": 1, "end": 3, "text": "哈哈", "labels": ["LOC"]}
    assert prediction["score"] == 0.97


def test_label_studio_exports_keep_the_ids_although_the_tool_renumbers_tasks(read_content):
    tasks = json.loads(format_label_studio(TASKS))
    full_export = [task | {"id": 100 + index} for index, task in enumerate(tasks)]
    minimal_export = [
        task["data"]
        | {"id": task["id"], "annotation_id": 1}
        | ({"label": regions} if (regions := [item["value"] for item in task["annotations"][0]["result"]]) else {})
        for task in full_export
    ]
    assert read_content(json.dumps(full_export)) == read_content(json.dumps(minimal_export)) == SENTENCES


def test_doccano_counts_utf16_units_and_a_crlf_as_one():
    records = list(map(json.loads, format_doccano(TASKS).rstrip().split("\n")))
    assert [record["label"][:1] for record in records] == [[[3, 4, "PER"]], [[3, 5, "LOC"]], []]


def test_doccano_describes_suggestions_and_gives_every_record_the_same_keys():
    records = list(map(json.loads, format_doccano(TASKS).rstrip().split("\n")))
    assert records[0]["suggestions"] == "+ 哈哈 LOC @1 (0.97); - 哈 PER @2"
    assert len({tuple(record) for record in records}) == 1


def test_doccano_refuses_an_entity_that_splits_a_crlf():
    with pytest.raises(InputError, match="inside a CRLF"):
        format_doccano([Task(Sentence("苏\r\n", (Span(0, 2, "LOC"),)))])
