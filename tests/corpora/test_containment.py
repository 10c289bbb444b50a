import json

import pytest

from zhner.corpora import Sentence, Span
from zhner.corpora.containment import Containment, compute_containment
from zhner.corpora.sources import read_raw_corpus


def test_compute_containment_folds_width_and_case_and_compares_entities():
    reference_splits = {"train": [Sentence("他说，ＡＢ在沪。", (Span(6, 7, "LOC"),))], "test": [Sentence("京")]}
    query_splits = {"all": [Sentence("ab在沪", (Span(3, 4, "LOC"),)), Sentence("在沪"), Sentence("在京")]}
    assert compute_containment(query_splits, reference_splits) == {
        "all": Containment(sentences=3, found=2, found_in={"train": 2, "test": 0}, with_same_entities=1)
    }


def test_corpus_command_compares_two_corpora(run_cli, tmp_path):
    run_cli("convert", "sample", "--split", "dev", "--to", "conll", "--output", tmp_path / "custom.txt")
    report, _ = json.loads(run_cli("corpus", tmp_path / "custom.txt", "sample", "--json")[0])
    assert report["splits"]["all"]["found"] == report["splits"]["all"]["with_same_entities"] == 122


@pytest.mark.usefixtures("real_corpora")
def test_compute_containment_finds_peoples_daily_in_msra():
    containments = compute_containment(read_raw_corpus("peoples-daily").splits, read_raw_corpus("msra").splits)
    assert sum(containment.found_in["train"] for containment in containments.values()) == 27_787
