"""The texts, IDs and fields that `zhner predict` reads from each kind of input."""

import gzip
import json
from datetime import date
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from zhner.bench.serving.inputs import read_input_chunks
from zhner.corpora import InputError, read
from zhner.corpora.formats.parse_options import ParseOptions

TEXTS = ["沈澜在北京", "许舟在上海"]
COLUMNS = "沈 B-PER\n澜 I-PER\n在 O\n北 B-LOC\n京 I-LOC\n\n许 B-PER\n舟 I-PER\n在 O\n上 B-LOC\n海 I-LOC\n"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_files(files):
    for name, content in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(content, encoding="utf-8")


def read_items(source, split=None, **columns):
    chunks = read_input_chunks(None, source, split, False, ParseOptions(columns=columns))
    return [item for chunk in chunks for item in chunk]


def read_texts(source, split=None, **columns):
    return [item.text for item in read_items(source, split, **columns)]


@pytest.mark.parametrize(
    "lines",
    [
        ["血糖5.6mmol/L，沈澜转入北京治疗。", "血红蛋白120g/L，许舟回到上海。"],
        ["沈澜服药5mg/d 许舟每日3次/d", "车速120km/h"],
        ["沈澜/许舟", "北京/上海"],
        ["磁盘I/O", "网络I/O"],
        ["沈澜 血型 O 型", "许舟 血型 O 型"],
        ["沈澜服用维生素 B-12", "许舟驾驶 S-100 前往上海"],
        ["沈澜在北京,许舟在上海", "今天下雨,会议取消"],
        ["[APP 下载]沈澜在北京", "<title>许舟在上海</title>"],
    ],
)
def test_read_input_chunks_keeps_plain_text_that_resembles_labels(lines):
    write_files({"input.txt": "\n".join(lines) + "\n"})
    assert read_texts("input.txt") == lines


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\n".join(TEXTS)),
        ("a.txt", COLUMNS),
        ("a.txt", "沈澜在北京|||0 1 PER|||\n许舟在上海|||0 1 PER|||\n"),
        ("a.tsv", "沈 澜 在 北 京\tB-PER I-PER O O O\n许 舟 在 上 海\tB-PER I-PER O O O\n"),
        ("a.txt", COLUMNS.replace("澜 I-PER", "澜 ???")),
        ("a.txt", "沈澜 B-PER\n在 O\n北京 B-LOC\n\n许舟 B-PER\n在 O\n上海 B-LOC\n"),
        ("a.txt", "沈澜/nr 在/o 北京/ns\n许舟/nr 在/o 上海/ns\n"),
        ("a.txt", "沈澜/nr 在/o 北京/xx\n许舟/nr 在/o 上海/ns\n"),
        ("a.txt", "来源\ttext\n甲\t沈澜在北京\n乙\t许舟在上海\n"),
        ("a.csv", "char,tag\n" + COLUMNS.replace(" ", ",")),
        ("a.csv", "id,text,label\n1,沈澜在北京,\n2,许舟在上海,\n"),
        ("a.csv", "id,text,label\n1,沈澜在北京,O\n2,许舟在上海,O\n"),
        ("a.csv", "出院记录\n\n内容;类别\n沈澜在北京;新闻\n;\n许舟在上海;体育\n"),
        ("a.csv", "```csv\nid,text\n1,沈澜在北京\nid,text\n2,许舟在上海\n```\n"),
        ("a.csv", 'text\n"沈澜在北京"\n许舟在上海\n'),
        ("a.csv", '"沈澜在北京"\n许舟在上海\n'),
        ("a.csv", "text,type,start,end\n沈澜在北京,PER,0,2\n沈澜在北京,LOC,3,5\n许舟在上海,PER,0,2\n"),
        ("a.csv", "text,start,end\n沈澜在北京,2024-01-01,2024-01-02\n许舟在上海,,\n"),
        ("a.tsv", "text\tlabel\n沈 澜 在 北 京\tO O O O O\n许\x02舟\x02在上海\tO\x02O\x02O\n"),
        ("a.json", json.dumps([{"sentence": list(text), "ner": [{"unknown": 1}]} for text in TEXTS])),
        ("a.json", json.dumps({"data": [{"text": text, "label": 3} for text in TEXTS]}, indent=1)),
        ("a.json", json.dumps(TEXTS)),
    ],
)
def test_read_input_chunks_finds_the_texts_whatever_the_labels(name, content):
    write_files({name: content})
    assert read_texts(name) == TEXTS
    Path(f"{name}.gz").write_bytes(gzip.compress(content.encode()))
    assert read_texts(f"{name}.gz") == TEXTS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,科室,病历\n1,内科,沈澜在北京\n2,外科,许舟在上海\n"),
        ("a.txt", "序号\t病历\n1\t沈澜在北京\n2\t许舟在上海\n"),
        ("a.csv", "id,text,content,病历\n1,甲,乙,沈澜在北京\n2,丙,丁,许舟在上海\n"),
        ("a.jsonl", '{"病历": "沈澜在北京"}\n{"病历": "许舟在上海"}\n'),
    ],
)
def test_read_input_chunks_requires_columns_for_an_unknown_text_column(name, content):
    write_files({name: content})
    with pytest.raises(InputError, match="--columns text="):
        read_texts(name)
    assert read_texts(name, text="病历") == TEXTS


def test_read_input_chunks_reads_workbooks_and_parquet():
    workbook = openpyxl.Workbook()
    for row in [("编号", "科室", "内容"), (7, "内科", TEXTS[0])]:
        workbook.worksheets[0].append(row)
    workbook.save("a.xlsx")
    pyarrow.parquet.write_table(pyarrow.table({"text": TEXTS[:1], "day": [date(2024, 1, 2)]}), "a.parquet")
    assert read_items("a.xlsx") == [("7", TEXTS[0], {"科室": "内科"})]
    assert read_items("a.parquet") == [("0", TEXTS[0], {"day": date(2024, 1, 2)})]


@pytest.mark.parametrize("names", [("2.txt", "10.txt"), ("记录.txt", "血糖测试.txt")])
def test_read_input_chunks_reads_every_file_of_a_directory(names):
    write_files({f"notes/{name}": f"{text}\n" for name, text in zip(names, TEXTS, strict=True)})
    assert read_items("notes") == [(str(index), TEXTS[index], {"document": names[index]}) for index in range(2)]


def test_read_input_chunks_reads_one_split_of_a_directory():
    write_files({"corpus/train.txt": "今天下雨\n", "corpus/test.txt": COLUMNS})
    assert (read_texts("corpus"), read_texts("corpus", "train")) == (TEXTS, ["今天下雨"])


@pytest.mark.parametrize("annotations", ["T1\tPER 0 2\t沈澜\n", "invalid\n"])
def test_read_input_chunks_reads_a_brat_document(annotations):
    write_files({"1.txt": "\n".join(TEXTS), "1.ann": annotations})
    assert read_texts("1.txt") == TEXTS


def test_predict_passes_fields_through_and_never_as_predictions(run_cli, trained_runs):
    record = {"id": 7, "content": "。", "meta": {"page": 1}, "label": [[0, 1, "PER"]], "entities": [[0, 1, "PER"]]}
    write_files({"a.jsonl": json.dumps(record)})
    run_cli("predict", trained_runs[0], "--input", "a.jsonl", "--min-confidence", "1", "--output", "b.jsonl")
    expected = {"id": "7", "text": "。", "entities": [], "meta": {"page": 1}, "input_label": [[0, 1, "PER"]]}
    assert json.loads(Path("b.jsonl").read_bytes()) == expected
    assert read("b.jsonl")[0].entities == ()
