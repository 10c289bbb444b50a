import datasets
import pytest

from zhner.corpora import InputError, load, read
from zhner.corpora.limits import MAX_CHARACTERS


def test_dataset_is_read_with_tag_names_from_directory_parquet_and_hub_id(tmp_path, monkeypatch, read_mentions):
    tag_feature = datasets.List(datasets.ClassLabel(names=["O", "B-LOC", "I-LOC"]))
    features = datasets.Features({"tokens": datasets.List(datasets.Value("string")), "ner_tags": tag_feature})
    split = datasets.Dataset.from_dict({"tokens": [list("去苏州")], "ner_tags": [[0, 1, 2]]}, features)
    dataset_dict = datasets.DatasetDict({"train": split, "validation": split, "test": split})
    dataset_dict.save_to_disk(tmp_path / "saved")
    split.to_parquet(tmp_path / "split.parquet")
    monkeypatch.setattr(datasets, "load_dataset", lambda *arguments: {("owner/name", "zh"): dataset_dict}[arguments])
    for name in (tmp_path / "saved", "owner/name:zh"):
        assert (
            read_mentions(name, split="dev") == read_mentions(tmp_path / "split.parquet") == [("去苏州", ["苏州/LOC"])]
        )
    assert load(tmp_path / "saved")["test"][0]["entities"] == [{"start": 1, "end": 3, "type": "LOC"}]


def test_dataset_error_names_the_row(tmp_path):
    dataset = datasets.Dataset.from_dict({"tokens": [["沪"], ["苏", "州"]], "ner_tags": [["B-LOC"], ["B-LOC"]]})
    dataset.to_parquet(tmp_path / "split.parquet")
    with pytest.raises(InputError, match=r"split\.parquet: row 2: there are 2 tokens, but 1 tags"):
        read(tmp_path / "split.parquet")


@pytest.mark.parametrize("is_columnar", [False, True])
def test_dataset_decodes_class_labels_inside_entities(tmp_path, read_mentions, is_columnar):
    offset = datasets.Value("int32")
    fields = {"start": offset, "end": offset, "label": datasets.ClassLabel(names=["PER", "LOC"])}
    entity = {"start": 1, "end": 3, "label": 1}
    if is_columnar:
        feature = {key: datasets.List(field) for key, field in fields.items()}
        entities = [{key: [value] for key, value in entity.items()}, {key: [] for key in entity}]
    else:
        feature, entities = datasets.List(fields), [[entity], []]
    features = datasets.Features({"text": datasets.Value("string"), "entities": feature})
    datasets.Dataset.from_dict({"text": ["去苏州", "好"], "entities": entities}, features).save_to_disk(tmp_path)
    assert read_mentions(tmp_path) == [("去苏州", ["苏州/LOC"]), ("好", [])]


def test_dataset_rejects_text_above_the_length_limit(tmp_path):
    datasets.Dataset.from_dict({"text": ["a" * (MAX_CHARACTERS + 1)], "label": [[]]}).save_to_disk(tmp_path)
    with pytest.raises(InputError, match=r"row 1: .* exceeds the limit"):
        read(tmp_path)
