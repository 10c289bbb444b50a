"""JSON records and tables, in the dialects that annotation tools and public corpora write."""

import json
from pathlib import Path

import pytest

from zhner.corpora import InputError, read
from zhner.corpora.label_filter import LabelFilter

INPUT_DIRECTORY = Path(__file__).parent / "record_inputs"
CASES = json.loads((INPUT_DIRECTORY / "cases.json").read_bytes())
TEXT = "沈澜在北京"
EXPECTED_SENTENCE = (TEXT, ["沈澜/PER", "北京/LOC"])
TAGS = ["B-PER", "I-PER", "O", "B-LOC", "I-LOC"]
TRIPLES = [[0, 2, "PER"], [3, 5, "LOC"]]


def format_lines(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def build_task(*values, text=TEXT):
    return {"data": {"text": text}, "annotations": [{"result": [{"value": value} for value in values]}]}


@pytest.fixture
def read_content(write_files, read_mentions):
    return lambda content, **options: read_mentions(write_files({"data": content}) / "data", **options)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_convert_reads_each_record_file_or_names_the_flag_that_settles_it(run_cli, case):
    path = INPUT_DIRECTORY / case["file"]
    if "error" in case:
        _, stderr = run_cli("convert", path, status=2)
        assert case["error"] in stderr and "line 1" in stderr
    if "sentences" in case:
        stdout, _ = run_cli("convert", path, *case.get("flags", []))
        records = map(json.loads, stdout.splitlines())
        assert [{key: record[key] for key in ("text", "entities")} for record in records] == case["sentences"]


@pytest.mark.parametrize(
    "entities",
    [
        [["PER", 0, 2], ["LOC", 3, 5]],
        [["T1", "PER", 0, 2], ["T2", "LOC", 3, 5]],
        [["沈澜", "PER", 0, 1], ["北京", "LOC", 3, 4]],
        [[0, 2, "沈澜", "PER"], [3, 5, "LOC", "北京"]],
        [[[0, 2], "PER"], [7, "LOC", "3", "5"]],
        [{"span": [0, 2], "type": "PER"}, {"span": [3, 5], "type": "LOC"}],
        [{"offset": [0, 1], "text": "沈澜", "type": "PER"}, {"offset": [3, 4], "text": "北京", "type": "LOC"}],
        [{"index": [0, 1], "type": "PER"}, {"index": [3, 4], "type": "LOC"}],
        [
            {"startPos": start, "endPos": end - 1, "tag": name, "surface": TEXT[start:end]}
            for start, end, name in TRIPLES
        ],
        [{"start": 0, "end": 2, "type": "PER", "note": "沈澜在"}, {"start": 3, "end": 5, "type": "LOC", "note": ""}],
        [{"offsets": [[start, end]], "text": [TEXT[start:end]], "type": name} for start, end, name in TRIPLES],
        {"start": [0, 3], "end": [2, 5], "label": ["PER", "LOC"]},
        {"PER": [[0, 2]], "LOC": [{"start": 3, "end": 5}]},
        {"PER": {"沈澜": [[0, 2]]}, "LOC": {"北京": [[3, 5]]}},
    ],
)
def test_json_reads_every_entity_shape(read_content, entities):
    assert read_content(format_lines({"text": TEXT, "entities": entities})) == [EXPECTED_SENTENCE]


@pytest.mark.parametrize(
    "records",
    [
        [{"text": TEXT, "bio": " ".join(TAGS), "label": 1}],
        [{"text": TEXT, "gold": TRIPLES}],
        [{"text": TEXT, "label": " ".join(TAGS), "start": 1.5, "end": 3.2}],
        [{"sentence": ["沈澜", "在", "北京"], "ner": [{"index": [0], "type": "PER"}, {"index": [2], "type": "LOC"}]}],
        [{"tokens": ["沈澜", "在", "北京"], "entities": [[0, 1, "PER", "沈澜"], [2, 3, "LOC", "北京"]]}],
        [{"code": 0, "data": {"total": 1, "list": [{"text": TEXT, "label": TRIPLES}]}}],
        [{"data": [{"text": TEXT, "label": TRIPLES}]}],
        [{"text": TEXT, "start": start, "end": end, "type": name} for start, end, name in TRIPLES],
        [
            {"context": " ".join(TEXT), "entity_label": name, "start_position": starts, "end_position": ends}
            for name, starts, ends in [("ORG", [], []), ("PER", [0], [1]), ("LOC", [3], [4])]
        ],
        [
            {"context": TEXT, "entity_label": name, "query": "找出实体", "span_position": positions}
            for name, positions in [("PER", ["0;1"]), ("ORG", []), ("LOC", ["3;4"])]
        ],
        [{"id": 1, "annotation_id": index, "text": TEXT, "label": TRIPLES} for index in (1, 2)],
        [
            build_task(
                {"start": 0, "end": 2, "taxonomy": [["PER"]]},
                {
                    "start": "/text()[1]",
                    "end": "/text()[1]",
                    "startOffset": 3,
                    "endOffset": 5,
                    "hypertextlabels": ["LOC"],
                },
                {"start": 0, "end": 2, "choices": ["negated"]},
                {"taxonomy": [["news"]]},
            )
        ],
    ],
)
def test_json_reads_every_record_shape(read_content, records):
    assert read_content(format_lines(*records)) == [EXPECTED_SENTENCE]


def test_json_takes_ids_from_the_keys_of_records_and_keeps_a_repeated_key(write_files):
    content = (
        '{\n"a": {"text": "沪", "label": []},\n"b": {"text": "京", "label": []},\n"b": {"text": "津", "label": []}}'
    )
    sentences = read(write_files({"data": content}) / "data")
    assert [(sentence.id, sentence.text) for sentence in sentences] == [("a", "沪"), ("b", "京"), ("b", "津")]


def test_json_reads_empty_list_under_unlisted_key_as_no_entities(read_content):
    content = format_lines({"text": "下雨", "gold": []}, {"text": TEXT, "gold": TRIPLES})
    assert read_content(content) == [("下雨", []), EXPECTED_SENTENCE]


def test_offsets_apply_the_convention_that_one_mention_shows_to_the_whole_file(read_content):
    content = format_lines(
        {"text": "😀沈澜在家", "label": [[2, 4, "PER"]]},
        {"text": "😀\r\n\r\n北京很大", "label": [[4, 6, "LOC", "北京"]]},
    )
    assert read_content(content) == [("😀沈澜在家", ["沈澜/PER"]), ("😀\r\n\r\n北京很大", ["北京/LOC"])]


def test_offsets_option_yields_only_to_a_mention_on_every_entity(read_content):
    entities = [[0, 2, "PER", "沈澜"], [3, 4, "LOC"]]
    assert read_content(format_lines({"text": TEXT, "label": entities[:1]}), offsets="inclusive")[0][1] == ["沈澜/PER"]
    with pytest.raises(InputError, match="point at '沈澜在'"):
        read_content(format_lines({"text": TEXT, "label": entities}), offsets="inclusive")


def test_offsets_of_the_native_format_count_code_points(read_content):
    content = format_lines({"text": "😀\r\n沈澜在家里", "entities": [{"start": 3, "end": 5, "type": "PER"}]})
    assert read_content(content)[0][1] == ["沈澜/PER"]


def test_offsets_prefer_an_exact_mention_to_one_that_differs_in_whitespace(read_content):
    assert read_content(format_lines({"text": "北京 好", "label": [[0, 2, "LOC", "北京 "]]}))[0][1] == ["北京 /LOC"]


@pytest.mark.parametrize(
    "content",
    [
        "text,type,start,end\n沈澜在北京,PER,0,2\n,LOC,3,5",
        "text,sentence,label,start,end\n沈澜,沈澜在北京,PER,0,2\n北京,沈澜在北京,LOC,3,5",
        "句子,片段,类型,开始位置,结束位置\n沈澜在北京,沈澜,PER,0,1\n沈澜在北京,北京,LOC,3,4",
        "id,text,type,start,end\n1,沈澜在北京,PER,0,2\n2,沈澜在北京,LOC,3,5",
        "char,entity\r\r\n" + "".join(f"{token},{tag}\r\r\n" for token, tag in zip(TEXT, TAGS, strict=True)),
        "id, text, type, start, end\n1, 沈澜在北京, PER, 0, 2\n1, 沈澜在北京, LOC, 3, 5",
        "text,type,label_source,start,end\n沈澜在北京,PER,model,0,2\n沈澜在北京,LOC,model,3,5",
        "id,标注\n词,标签\n沈澜,B-PER\n在,O\n北京,B-LOC",
        "word,start,end,tag\n沈澜,0,2,B-PER\n在,2,3,O\n北京,3,5,B-LOC",
        '''tokens,ner_tags\n['沈澜' '在' '北京'],"['B-PER' 'O'\n 'B-LOC']"''',
        '''text,label\n沈澜在北京,"{'PER': {'沈澜': [(0, 1)]}, 'LOC': {'北京': [(3, 4)]}}"''',
        "word,chunk_tag,ner_tag\n沈澜,B-NP,B-PER\n在,O,O\n北京,B-NP,B-LOC",
        'annotation_id,id,person,place,text\n1,1,"[{""start"":0,""end"":2,""labels"":[""PER""]}]",'
        '"[{""start"":3,""end"":5,""labels"":[""LOC""]}]",沈澜在北京',
    ],
)
def test_csv_reads_every_table_shape(read_content, content):
    assert read_content(content) == [EXPECTED_SENTENCE]


def test_csv_keeps_an_entity_type_that_looks_like_a_tag(read_content):
    assert read_content("text,type,start,end\n沈澜在北京,S_PER,0,2") == [(TEXT, ["沈澜/S_PER"])]


def test_tsv_keeps_crlf_inside_a_quoted_cell(read_content):
    content = 'text\ttype\tstart\tend\r\n"通知\r\n沈澜到场"\tPER\t4\t6\r\n'
    assert read_content(content) == [("通知\r\n沈澜到场", ["沈澜/PER"])]


@pytest.mark.parametrize(
    ("content", "expected_message", "columns"),
    [
        ("id,病历,label\n1,沈澜在北京," + " ".join(TAGS), "--columns text=", {"text": "病历"}),
        ("content,text,label\n通知,沈澜在北京," + " ".join(TAGS), "text=content or .*text=text", {"text": "text"}),
        ("word,gold_tag,new_tag\n沈澜,B-PER,O\n在,O,O\n北京,B-LOC,O", "label=gold_tag or", {"label": "gold_tag"}),
        (format_lines({"text": TEXT, "a": TAGS, "b": ["O"] * 5}), "label=a or --columns label=b", {"label": "a"}),
        (format_lines({"body": TEXT, "label": TRIPLES}), "--columns text=", {"text": "body"}),
    ],
)
def test_columns_option_settles_which_column_is_read(read_content, content, expected_message, columns):
    with pytest.raises(InputError, match=expected_message):
        read_content(content)
    assert read_content(content, columns=columns) == [EXPECTED_SENTENCE]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("char,tag\n去,O\n沪,B-LO\0C", r"line 3: .*U\+0000"),
        ("char,tag\n去,O\n沪,B-LOC\tx", r"line 3: .*U\+0009"),
        ("text,type,start,end\n去沪,L\tOC,1,2", r"line 2: .*U\+0009"),
        (format_lines({"text": "沪", "tags": ["B-LOC\0"]}), r"U\+0000"),
        (format_lines({"text": TEXT, "ner": [{"index": [0, 3], "type": "PER"}]}), "discontinuous"),
        (format_lines({"train": [{"text": "沪", "label": []}], "test": [{"text": "京", "label": []}]}), "each of"),
        (format_lines({"body": TEXT, "found": [{"text": "北京", "start": 3, "end": 5}]}), "has no text"),
        (format_lines(build_task({"start": 0, "end": 2, "choices": ["PER"]})), "has no type"),
        ('{"result": [\n{"text": "沪", "label": []},\n{"text": "京", "label": [[0, 3, "a"]]}]}', "line 3: "),
        (
            format_lines(*({"text": TEXT, "label": [[0, end, "PER", "沈澜"]]} for end in (1, 1, 2))),
            "line 3: the offsets of '沈澜' point at '沈澜在'",
        ),
        (
            format_lines(*({"id": 1, "annotation_id": n, "text": TEXT, "label": TRIPLES[:n]} for n in (1, 2))),
            "line 2: .* disagree",
        ),
    ],
)
def test_read_rejects_invalid_records_with_their_cause(read_content, content, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_content(content)


def test_read_unifies_letter_case_of_types_across_files(write_files, read_mentions, caplog):
    records = [{"text": "沪", "label": [[0, 1, "LOC"]]}, {"text": "京", "label": [[0, 1, "loc"]]}]
    directory = write_files({"train.jsonl": format_lines(records[0]), "test.jsonl": format_lines(records[1])})
    assert read_mentions(directory) == [("沪", ["沪/LOC"]), ("京", ["京/LOC"])]
    assert "loc as LOC" in caplog.text


def test_parse_options_are_serialized_only_when_set():
    assert LabelFilter().model_dump() == {"types": None, "rename": {}, "unlabelled": None}
    label_filter = LabelFilter(offsets=("utf-16",), columns={"text": "body"})
    assert LabelFilter.model_validate_json(label_filter.model_dump_json()) == label_filter


def test_workbook_is_read_like_csv_and_must_have_one_sheet(tmp_path, read_mentions):
    import openpyxl

    workbook, path = openpyxl.Workbook(), tmp_path / "data.xlsx"
    for row in [["text", "type", "start", "end"], [TEXT, "PER", 0, 2], [None, "LOC", 3.0, 5]]:
        workbook.worksheets[0].append(row)
    second_sheet = workbook.create_sheet("test")
    workbook.save(path)
    assert read_mentions(path) == [EXPECTED_SENTENCE]
    second_sheet.append(["text"])
    workbook.save(path)
    with pytest.raises(InputError, match="sheets Sheet, test"):
        read(path)
    path.write_text("text,label")
    with pytest.raises(InputError, match="as an Excel workbook"):
        read(path)
