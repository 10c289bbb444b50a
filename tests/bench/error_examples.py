"""A corpus with nested entities, and stored runs whose errors on it can be counted by hand."""

from zhner.bench.store.digests import compute_digest
from zhner.bench.store.record_writer import RunMetadata, write_run
from zhner.bench.store.run_store import RunKey, RunStore
from zhner.corpora.formats.writers import format_jsonl
from zhner.corpora.loading import load_corpus
from zhner.corpora.spans import Entity, Prediction, Sentence, Span

LONG_TEXT = "头" * 2000 + "南京" + "尾" * 2000
# Each item has a text, its gold (start, end, type), and its predicted (start, end, type, confidence).
EXAMPLES = {
    "train": [("李雷在苏州", [(0, 2, "PER")], [(0, 2, "PER", 1), (3, 5, "LOC", 0.97)])]
    + [(f"小林{index}在无锡", [(4, 6, "LOC")], [(4, 6, "LOC", 1)]) for index in range(8)],
    "dev": [
        ("杭州宁波温州", [(0, 2, "LOC"), (2, 4, "LOC")], [(0, 2, "LOC", 0.95), (2, 4, "LOC", 0.6), (4, 6, "LOC", 0.7)]),
        ("绍兴和王五", [(0, 2, "LOC"), (3, 5, "PER")], [(0, 2, "LOC", 0.55), (2, 3, "LOC", 0.3), (3, 5, "PER", 0.4)]),
    ],
    "test": [
        # Nested gold, all found.
        ("北京大学", [(0, 4, "ORG"), (0, 2, "LOC")], [(0, 4, "ORG", 0.9), (0, 2, "LOC", 0.8)]),
        # The inner entity is missed, and a flat one twice.
        ("上海银行", [(0, 4, "ORG"), (0, 2, "LOC")], [(0, 4, "ORG", 0.9)]),
        ("１９９７年ＩＢＭ在广州和广州", [(9, 11, "LOC"), (12, 14, "LOC")], []),
        # A wrong type, beside a boundary error of a third type.
        ("深圳的韩梅梅", [(0, 2, "LOC"), (3, 6, "PER")], [(0, 2, "ORG", 0.96), (3, 5, "PER", 0.92)]),
        # A spurious entity inside a correct one.
        ("华山医院", [(0, 4, "ORG")], [(0, 4, "ORG", 0.99), (0, 2, "LOC", 0.93)]),
        (LONG_TEXT, [(2000, 2002, "LOC")], [(2000, 2003, "LOC", 0.4)]),
    ],
}
PREDICTED = {text: entities for examples in EXAMPLES.values() for text, _, entities in examples}


def write_corpus(directory, examples=EXAMPLES):
    directory.mkdir(exist_ok=True)
    for split, items in examples.items():
        sentences = [Sentence(text, tuple(Span(*key) for key in gold)) for text, gold, _ in items]
        lines = [format_jsonl(str(index), sentence) for index, sentence in enumerate(sentences)]
        (directory / f"{split}.jsonl").write_text("".join(lines), encoding="utf-8")
    return directory


def store_run(results_directory, corpus_directory, *, name="model", seed=1, folds=None, predicted=PREDICTED):
    """Store and return the record of a trained run whose entities are `predicted`, which is keyed by text."""

    def predict_split(sentences):
        return [
            Prediction(text, tuple(Entity(i, j, name, text[i:j], value) for i, j, name, value in predicted[text]))
            for text in (sentence.text for sentence in sentences)
        ]

    corpus = load_corpus(corpus_directory, folds=folds)
    key = RunKey(corpus, name, compute_digest([name]), seed, "0" * 8)
    arguments = key, RunMetadata("trained"), predict_split(corpus.dev), predict_split(corpus.test)
    return RunStore(results_directory).get_or_create(key, lambda path: write_run(path, *arguments)).record
