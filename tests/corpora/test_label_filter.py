import json

import pytest

from zhner.corpora import InputError, read

WITH_ENTITY, WITHOUT_ENTITY, UNLABELLED = {"label": [[0, 1, "LOC"]]}, {"label": []}, {}


def format_records(label_fields):
    return "\n".join(json.dumps({"text": f"沪{index}"} | fields) for index, fields in enumerate(label_fields))


@pytest.mark.parametrize(
    ("label_fields", "expected_message", "remaining_count"),
    [
        ([WITH_ENTITY, WITHOUT_ENTITY] * 10 + [WITHOUT_ENTITY] * 29, "line 20: the last 30", 19),
        ([WITH_ENTITY, UNLABELLED, WITH_ENTITY], "line 2: .* first of 1", 2),
    ],
)
def test_label_filter_rejects_unlabelled_records_unless_kept_or_dropped(
    write_files, caplog, label_fields, expected_message, remaining_count
):
    path = write_files({"export.jsonl": format_records(label_fields)}) / "export.jsonl"
    with pytest.raises(InputError, match=expected_message):
        read(path)
    assert len(read(path, unlabelled="keep")) == len(label_fields)
    assert len(read(path, unlabelled="drop")) == remaining_count
    assert f"dropped {len(label_fields) - remaining_count} unlabelled" in caplog.text


def test_label_filter_accepts_empty_tail_of_a_sparse_corpus(write_files):
    assert len(read(write_files({"a.jsonl": format_records(([WITH_ENTITY] + [WITHOUT_ENTITY] * 20) * 3)}))) == 63


def test_label_filter_selects_and_renames_types_and_rejects_unknown_ones(write_files, read_mentions):
    directory = write_files({"a.txt": "林 B-人名\n沪 B-ns\n队 B-nt\n"})
    assert read_mentions(directory, types=["人名", "LOC"], rename={"ns": "LOC"}) == [("林沪队", ["林/人名", "沪/LOC"])]
    with pytest.raises(InputError, match="Did you mean 'ns'"):
        read(directory, rename={"NS": "LOC"})
