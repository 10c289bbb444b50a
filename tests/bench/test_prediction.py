"""The `zhner predict` command and its input and output formats."""

import csv
import io
import json
import sys

import pytest

from zhner.bench.serving import input_streams, inputs
from zhner.corpora import read

EDGE_CASE_TEXTS = [
    "",
    " ",
    "王芳 在 北京",
    "🎉李明去ＮＢＡ和Apple",
    "[SEP]张伟\u2028在上海\x0c",
    "=李明\t在北京",
    "",
    "王芳在北京。" * 17000,
]
MENTION_COLUMNS = ["sentence_id", "mention", "type", "start_position", "end_position", "confidence"]


def parse_json_lines(output):
    # str.splitlines would also split at U+2028, which a text may contain.
    return [json.loads(line) for line in output.split("\n")[:-1]]


@pytest.fixture
def run_predict(run_cli, trained_runs):
    """Return a function that runs `zhner predict` on the trained BiLSTM-CRF and returns its stdout."""
    return lambda *flags: run_cli("predict", trained_runs[0], *flags)[0]


@pytest.fixture
def sample_predictions(run_predict):
    """The default JSON Lines output for the test split of `sample`."""
    return parse_json_lines(run_predict("--input", "sample"))


@pytest.fixture
def mention_rows(sample_predictions):
    """The entities of `sample_predictions`, in the order of `MENTION_COLUMNS`."""
    return [
        [sentence["id"], entity["text"], entity["type"], entity["start"], entity["end"], entity["confidence"]]
        for sentence in sample_predictions
        for entity in sentence["entities"]
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
def test_predict_preserves_line_order_and_offsets(run_predict, tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(input_streams, "_DETECTION_BYTES", 101)
    monkeypatch.setattr(inputs, "_CHUNK_CHARACTERS", 30)
    input_path = tmp_path / "input.txt"
    input_path.write_text("\n".join(EDGE_CASE_TEXTS), encoding, newline="\r\n")
    sentences = parse_json_lines(run_predict("--input", input_path))
    expected = [(str(index), text) for index, text in enumerate(EDGE_CASE_TEXTS)]
    assert [(sentence["id"], sentence["text"]) for sentence in sentences] == expected
    assert sentences[-1]["entities"][-1]["start"] > 100_000
    for sentence in sentences:
        for entity in sentence["entities"]:
            assert sentence["text"][entity["start"] : entity["end"]] == entity["text"]


def test_read_input_chunks_streams_json_lines(monkeypatch):
    line = b'{"id": 7, "text": "a"}\n'

    class InfiniteStream(io.RawIOBase):
        def readable(self):
            return True

        def readinto(self, buffer):
            return io.BytesIO(line * (len(buffer) // len(line))).readinto(buffer)

    buffer_size = 1000 * len(line)
    monkeypatch.setattr(input_streams, "_DETECTION_BYTES", buffer_size)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(InfiniteStream(), buffer_size)))
    first_chunk = next(inputs.read_input_chunks(None, None, None, as_lines=False))
    assert {(item.id, item.text) for item in first_chunk} == {("7", "a")}


def test_mentions_format_matches_jsonl(run_predict, mention_rows):
    mentions = parse_json_lines(run_predict("--input", "sample", "--format", "mentions"))
    assert [list(mention.values()) for mention in mentions] == mention_rows


def test_csv_output_suffix_selects_csv_format(run_predict, mention_rows, tmp_path):
    output_path = tmp_path / "mentions.csv"
    run_predict("--input", "sample", "--format", "mentions", "--output", output_path)
    header, *rows = csv.reader(io.StringIO(output_path.read_text("utf-8-sig")))
    assert header == MENTION_COLUMNS
    assert rows == [list(map(str, row)) for row in mention_rows]


def test_conll_format_round_trips_through_stdin(run_predict, sample_predictions, mention_rows, tmp_path, monkeypatch):
    output_path = tmp_path / "tags.conll"
    run_predict("--input", "sample", "--format", "conll", "--output", output_path)
    expected_keys = [(start, end, entity_type) for _, _, entity_type, start, end, _ in mention_rows]
    assert [entity.key for sentence in read(output_path) for entity in sentence.entities] == expected_keys
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(output_path.read_bytes())))
    expected_entities = [sentence["entities"] for sentence in sample_predictions]
    assert [sentence["entities"] for sentence in parse_json_lines(run_predict())] == expected_entities


def test_clue_format_has_inclusive_end_offsets(run_predict, sample_predictions):
    sentence = next(sentence for sentence in sample_predictions if sentence["entities"])
    entity = sentence["entities"][0]
    (submission,) = parse_json_lines(run_predict("--text", sentence["text"], "--format", "clue"))
    assert submission["id"] == 0
    assert submission["label"][entity["type"]][entity["text"]][0] == [entity["start"], entity["end"] - 1]


def test_text_format_brackets_entities(run_predict, sample_predictions):
    sentence = next(sentence for sentence in sample_predictions if sentence["entities"])
    entity = sentence["entities"][0]
    assert f"[{entity['text']} {entity['type']}]" in run_predict("--text", sentence["text"], "--format", "text")


def test_predict_filters_by_type_and_confidence(run_predict, mention_rows):
    all_mentions = [dict(zip(MENTION_COLUMNS, row, strict=True)) for row in mention_rows]
    expected = [mention for mention in all_mentions if mention["type"] == "PER" and mention["confidence"] >= 0.6]
    output = run_predict("--input", "sample", "--format", "mentions", "--types", "PER", "--min-confidence", "0.6")
    assert expected
    assert parse_json_lines(output) == expected


def test_predict_merge_counts_every_mention(run_predict, mention_rows):
    entities = parse_json_lines(run_predict("--input", "sample", "--merge"))
    assert sum(entity["count"] for entity in entities) == len(mention_rows)


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        (["--types", "per"], "Did you mean 'PER'"),
        (["--weights", "1,2"], "2 weights for 1"),
        (["--device", "gpu"], "'gpu'"),
    ],
)
def test_predict_reports_invalid_option(run_cli, trained_runs, flags, expected_message):
    _, stderr = run_cli("predict", trained_runs[0], "--text", "沪", *flags, status=2)
    assert expected_message in stderr
