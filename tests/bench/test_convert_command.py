"""`zhner convert`: texts without their gold, and files for annotation tools."""

import json

import pytest

from zhner.corpora import read

PERSON, PLACE = {"start": 0, "end": 1, "type": "PER"}, {"start": 2, "end": 3, "type": "LOC", "confidence": 0.95}
GOLD = [{"id": "1", "text": "林赴沪", "entities": [PERSON]}, {"id": "2", "text": "许", "entities": [PERSON]}]


@pytest.fixture
def convert_with_suggestions(run_cli, tmp_path):
    def run(suggestions, *flags, status=0):
        for name, rows in (("gold", GOLD), ("suggestions", suggestions)):
            (tmp_path / name).write_text("\n".join(map(json.dumps, rows)))
        flags = ["--to", "label-studio", "--suggestions", tmp_path / "suggestions", *flags]
        stdout, stderr = run_cli("convert", tmp_path / "gold", *flags, status=status)
        return stderr if status else json.loads(stdout)

    return run


def test_convert_without_labels_writes_only_ids_and_texts(run_cli, sample_corpus):
    stdout, _ = run_cli("convert", "sample", "--split", "test", "--no-labels")
    expected_rows = [{"id": sentence.id, "text": sentence.text} for sentence in sample_corpus.test]
    assert list(map(json.loads, stdout.splitlines())) == expected_rows


@pytest.mark.parametrize("tool", ["label-studio", "doccano"])
def test_convert_without_labels_gives_a_tool_no_entity(run_cli, tool):
    assert "PER" not in run_cli("convert", "sample", "--split", "test", "--no-labels", "--to", tool)[0]


@pytest.mark.parametrize("tool", ["label-studio", "doccano"])
def test_convert_writes_a_tool_file_that_reads_back_unchanged(run_cli, sample_corpus, tmp_path, tool):
    run_cli("convert", "sample", "--split", "test", "--to", tool, "--output", tmp_path / "tasks.json")
    assert read(tmp_path / "tasks.json") == sample_corpus.test


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        (["--no-labels", "--to", "conll"], "always has labels"),
        (["--suggestions", "file"], "needs --to label-studio"),
        (["--to", "doccano", "--only-suggested"], "needs --suggestions"),
    ],
)
def test_convert_refuses_options_that_would_have_no_effect(run_cli, flags, expected_message):
    assert expected_message in run_cli("convert", "sample", *flags, status=2)[1]


def test_convert_attaches_by_text_only_the_suggestions_that_change_something(convert_with_suggestions):
    changed_task, unchanged_task = convert_with_suggestions(
        [GOLD[1], {"id": "2", "text": "林赴沪", "entities": [PERSON, PLACE]}]
    )
    assert [region["value"]["text"] for region in changed_task["predictions"][0]["result"]] == ["林", "沪"]
    assert len(changed_task["annotations"][0]["result"]) == 1
    assert "predictions" not in unchanged_task


def test_convert_can_omit_the_sentences_without_a_suggestion(convert_with_suggestions):
    tasks = convert_with_suggestions([GOLD[1] | {"entities": []}], "--only-suggested")
    assert [task["data"]["text"] for task in tasks] == ["许"]


@pytest.mark.parametrize(
    ("suggestion", "expected_message"),
    [
        ({"text": "去苏州", "entities": []}, "none of the 1 texts"),
        ({"text": "许", "entities": [PLACE]}, "line 1: [2, 3) is not a valid span"),
        ({"text": "许"}, "entities is invalid"),
    ],
)
def test_convert_refuses_unusable_suggestions(convert_with_suggestions, suggestion, expected_message):
    assert expected_message in convert_with_suggestions([suggestion], status=2)
