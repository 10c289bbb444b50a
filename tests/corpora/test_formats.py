"""Format detection and parsing, across all text formats."""

import json
from pathlib import Path

import pytest

from zhner.corpora import InputError

INPUT_DIRECTORY = Path(__file__).parent / "inputs"
CASES = json.loads((INPUT_DIRECTORY / "cases.json").read_bytes())


@pytest.mark.parametrize(
    "text",
    [
        "去/O 苏/B-LOC 州/I-LOC  /O 好/O",
        "去/O 苏州/LOC  /O 好/O",
        '{"text": "去苏州 好", "labels": "O B-LOC I-LOC O O"}',
        '{"tokens": ["去", "苏州", " ", "好"], "ner_tags": ["O", "S-LOC", "O", "O"], "label": 1}',
        '[\n {\n  "text": "去苏州 好",\n  "label": [[1, 3, "LOC"]]\n }\n]',
        '{"text": "去苏州 好", "entities": [{"start_idx": 1, "end_idx": 2, "type": "LOC", "entity": "苏州"}]}',
        '[{"text": "去苏州 好", "annotation_id": 1, "label": [{"start": 1, "end": 3, "labels": ["LOC"]}]}]',
        "语料 v2;\n\n汉字;NER标签\n去;O\n苏;B-LOC\n州;I-LOC\n ;O\n好;O\n;\n",
        "Sentence #,Word,POS tag,Tag\n1,去,v,O\n,苏州,ns,B-LOC\n, ,w,O\n,好,a,O",
        "去,O\n苏州,B-LOC\n ,O\n好,O",
        "id,text,BIO_anno,class\n0,去苏州 好,O B-LOC I-LOC O O,2",
        "text_a\tlabel\n去\x02苏\x02州\x02 \x02好\tO\x02B-LOC\x02I-LOC\x02O\x02O",
        '''text,entities\n去苏州 好,"[(1, 3, 'LOC')]"''',
        "text,start,end,type,mention\n去苏州 好,1,3,LOC,苏州",
        "text,start,end,type\n去苏州 好,１,3.0,LOC",
        '{"text": "去苏州 好", "entities": [{"start": "１", "end": "３", "type": "LOC"}]}',
    ],
)
@pytest.mark.parametrize("template", ["{}", "\n```text\n{}\n```\n"], ids=["bare", "fenced"])
def test_read_parses_one_sentence_identically_in_every_format(parse_content, caplog, text, template):
    assert parse_content(template.format(text)) == [("去苏州 好", ["苏州/LOC"])]
    assert not caplog.text


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("去 O\n苏 X-LOC", "line 2: unknown tag 'X-LOC'"),
        ("去 O\n沪B-LOC", "line 2: expected a token and its tags"),
        ("去\n苏", "no line has a tag"),
        ("去 O\n苏 O\n州 x B-LOC", "line 3: .* has 3 columns"),
        ("去苏州\n赴沪", "no line has a tag"),
        ("去 B\n苏 E", "line 1: unknown tag 'B'"),
        ("去/o 苏州/ns 了/o 沪/xx", "line 1: unknown tag 'xx'"),
        ("字,标签\n去,O\n,,O", "line 3: there are 3 cells"),
        ("字,标签\n#NAME?,O", "line 2: .* formula"),
        ('{"tokens": ["沪"], "ner_tags": [3]}', "line 1: the tags are not names"),
        ('[{"text": "沪", "label": []},\n{"text": "京", "label": []}', "never closed"),
        ('{"text": "沪\\ud83c", "label": []}', "line 1: .* surrogate"),
        ('{"text": "沪", "entities": [{"text": "沪", "type": "a"}]}', "line 1: .* no offsets"),
        ('{"text": "沪", "entities": [{"start": 0.5, "end": 1, "type": "a"}]}', "two integers"),
        ('{"tokens": ["苏州", "好"], "entities": [[0, 1, "a"]]}', "words or characters"),
        ("\n\n", "contains no sentences"),
        (
            '\n{"text": "去苏州", "label": {"a": {"苏州": [[0, 1]]}}}',
            "line 2: the offsets of '苏州' point at '去苏'",
        ),
        ('{"id": 0, "text": "去苏州"}', "line 1: no record has labels"),
        ('{"text": "去", "entities": [{"start": 0, "end": 2, "type": "a"}]}', "line 1: .* not a valid span"),
        ('{"text": "去', "line 1: .*not valid JSON"),
        ("[苏州/ns 大学/n", "line 1: a bracket is never closed"),
        ("去/v 了/u 一/m 趟/q 苏州/ns 大学", "line 1: expected word/pos"),
    ],
)
def test_read_rejects_ambiguous_input_with_line_number(parse_content, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_content(text)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_convert_reads_each_input_file_as_expected(run_cli, case):
    stdout, stderr = run_cli("convert", INPUT_DIRECTORY / case["file"], status=2 if "error" in case else 0)
    records = map(json.loads, stdout.splitlines())
    assert [{key: record[key] for key in ("text", "entities")} for record in records] == case.get("sentences", [])
    if expected_message := case.get("error") or case.get("warning"):
        assert expected_message in stderr and case["file"] in stderr
    else:
        assert not stderr
