import gzip
import json

import pytest

from zhner.corpora import InputError, read
from zhner.corpora.loading import load_corpus

WITH_ENTITY = {"label": [[0, 1, "LOC"]]}


def format_columns(token):
    return f"{token}\tB-LOC\n\n"


def format_records(label_fields, record_count):
    return "\n".join(json.dumps({"text": f"沪{index}"} | label_fields) for index in range(record_count))


@pytest.mark.parametrize(
    "paths",
    [
        ["example.train", "example.dev", "example.test"],
        ["train.char.bmes", "valid.char.bmes", "test.char.bmes"],
        ["训练集.txt", "验证集.txt", "测试集.txt"],
        ["train/a.txt", "val/a.txt", "test/a.txt"],
        ["data/MSRA_Train_bio.txt", "data/validation.txt", "data/test-00000.txt"],
    ],
)
def test_split_discovery_recognizes_common_names(write_files, paths):
    ignored_files = dict.fromkeys(["README.md", "train.py", "._train.txt", "cached_train_bert", "train.txt.bak"], "?")
    data_files = dict(zip(paths, map(format_columns, "京沪穗"), strict=True))
    corpus = load_corpus(write_files(data_files | ignored_files))
    assert [[sentence.text for sentence in split] for split in corpus.splits.values()] == [["京"], ["沪"], ["穗"]]


def test_split_discovery_orders_shards_and_rejects_two_versions_of_a_split(write_files):
    directory = write_files({f"train_part{shard}.txt": format_columns(f"{shard}号") for shard in (10, 2, 1)})
    assert [(sentence.id, sentence.text) for sentence in read(directory)] == [("0", "1号"), ("1", "2号"), ("2", "10号")]
    with pytest.raises(InputError, match="could each be the train split"):
        read(write_files({"train.json": format_records(WITH_ENTITY, 1)}))


@pytest.mark.parametrize("label_fields", [{}, {"label": []}])
def test_load_corpus_replaces_unlabelled_test_file_with_dev(write_files, caplog, label_fields):
    files = {
        "train.json": format_records(WITH_ENTITY, 40),
        "dev.txt": format_columns("京"),
        "test.json": format_records(label_fields, 12),
    }
    corpus = load_corpus(write_files(files))
    assert ([sentence.text for sentence in corpus.test], len(corpus.dev), len(corpus.train)) == (["京"], 2, 38)
    assert "test.json has no labels" in caplog.text and "tested on its dev set" in corpus.caveat


@pytest.mark.parametrize(
    "path", ["_batch.txt", "readme_samples.txt", "cached_news.json", "labels.txt", "licenses/a.txt", "a/b/c/d/e.txt"]
)
def test_split_discovery_reads_labelled_text_under_any_name_and_depth(write_files, path):
    auxiliary_files = {"LICENSE": "MIT", "tags.txt": "0 O\n1 B-LOC", "__MACOSX/a.txt": "?", "all.tar.gz": "?"}
    directory = write_files({"z.txt": format_columns("京"), path: format_columns("沪")} | auxiliary_files)
    (directory / "cycle").symlink_to(directory)
    assert [sentence.text for sentence in read(directory)] == ["沪", "京"]


def test_split_discovery_reads_gzip_shards_once(write_files):
    directory = write_files({"train1.txt": format_columns("京")})
    for name, token in (("train1.txt.gz", "京"), ("train2.txt.gz", "沪")):
        (directory / name).write_bytes(gzip.compress(format_columns(token).encode()))
    assert [sentence.text for sentence in read(directory)] == ["京", "沪"]
