import gzip
import json

from zhner.bench.store.counts import build_count_arrays
from zhner.bench.store.predictions import (
    build_prediction_rows,
    read_predictions,
    restore_predictions,
    write_predictions,
)
from zhner.corpora import Sentence, Span
from zhner.corpora.spans import ExternalPrediction


def test_build_count_arrays_uses_documents_as_resampling_units():
    sentences = [Sentence("沪", document=f"d{index // 2}") for index in range(80)]
    arrays = build_count_arrays(build_prediction_rows(sentences, sentences))
    assert arrays["units"].tolist() == [index // 2 for index in range(80)]


def test_write_predictions_stores_unmatchable_types_under_the_released_key(tmp_path):
    gold = [Sentence("沪", (Span(0, 1, "LOC"),))]
    predicted = [ExternalPrediction("沪", (Span(0, 1, "LOC"),), ("PER",))]
    write_predictions(tmp_path, "test", build_prediction_rows(gold, predicted))
    assert json.loads(gzip.decompress((tmp_path / "test.jsonl.gz").read_bytes()))["wrong"] == ["PER"]
    assert restore_predictions(read_predictions(tmp_path, "test"), gold) == predicted
