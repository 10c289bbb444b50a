import json

import pytest

from zhner.corpora import InputError


def format_record(text, labels, **fields):
    return json.dumps({"text": text, "label": labels} | fields) + "\n"


def test_merge_annotator_copies_matches_files_without_ids(write_files, read_mentions):
    files = {"a.txt": "沪 B-LOC\n\n京 O\n\n京 O", "b.txt": "京 B-LOC\n\n沪 B-LOC\n\n京 O\n\n好 O"}
    assert read_mentions(write_files(files)) == [("沪", ["沪/LOC"]), ("京", ["京/LOC"]), ("京", []), ("好", [])]


def test_merge_annotator_copies_keeps_a_text_that_shards_repeat(write_files, read_mentions):
    files = {"a.txt": "沪 B-LOC\n\n京 O\n\n好 O", "b.txt": "沪 B-ORG\n\n去 O\n\n到 O"}
    assert len(read_mentions(write_files(files))) == 6


def test_merge_annotator_copies_rejects_disagreement(write_files, read_mentions):
    files = {f"{name}.jsonl": format_record("沪", [[0, 1, name]], id=1) for name in "ab"}
    with pytest.raises(InputError, match=r"a\.jsonl: line 1 and .*b\.jsonl: line 1 are copies"):
        read_mentions(write_files(files))
