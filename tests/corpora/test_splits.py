import json
import logging

from zhner.corpora.loading import load_corpus
from zhner.corpora.spans import Sentence
from zhner.corpora.splits import complete_splits


def collect_texts(splits):
    return {split: {sentence.text for sentence in sentences} for split, sentences in splits.items()}


def test_complete_splits_holds_out_5_percent_in_any_order_without_separating_duplicates():
    train, test = [Sentence(f"第{index % 500}句") for index in range(1000)], [Sentence("测试")]
    splits = complete_splits({"train": train, "test": test})
    texts = collect_texts(splits)
    assert [len(split) for split in splits.values()] == [950, 50, 1]
    assert not texts["train"] & texts["dev"]
    assert collect_texts(complete_splits({"train": train[::-1], "test": test})) == texts


def test_complete_splits_splits_by_document_and_keeps_repeated_sentences_only_in_train():
    sentences = [
        Sentence(text, document=str(index)) for index in range(100) for text in (f"第{index}篇", f"其{index}", "本报讯")
    ]
    splits = complete_splits({"train": sentences})
    texts = collect_texts(splits)
    assert [len({sentence.document for sentence in split}) for split in splits.values()] == [80, 10, 10]
    assert [len(split) for split in splits.values()] == [240, 20, 20]
    assert "本报讯" not in texts["dev"] | texts["test"]


def test_folds_test_each_sentence_once_and_log_dropped_dev_sentences(tmp_path, caplog):
    # Documents `index` and `index + 100` have the same byline.
    lines = [(index, text) for index in range(200) for text in (f"第{index}篇", f"记者{index % 100}")]
    records = [json.dumps({"text": text, "document": f"d{index}", "label": [[0, 1, "a"]]}) for index, text in lines]
    (tmp_path / "news.jsonl").write_text("\n".join(records))
    with caplog.at_level(logging.INFO, "zhner"):
        folds = load_corpus(tmp_path / "news.jsonl", folds=4).folds
    assert sorted(sentence.text for fold in folds for sentence in fold.test) == sorted(text for _, text in lines)
    for fold_number, fold in enumerate(folds, 1):
        texts = collect_texts(fold.splits)
        assert not texts["train"] & (texts["dev"] | texts["test"])
        dropped_count = sum(text not in texts["test"] for _, text in lines) - len(fold.train) - len(fold.dev)
        assert f"news, fold {fold_number}: {dropped_count} sentences" in caplog.text
