"""`--suite full` with `--corpus`."""

from itertools import product

import pytest

from zhner.bench.experiments.board_suite import BOARD_SUITE, select_corpus_stages
from zhner.bench.experiments.suites import read_suite
from zhner.bench.store.records import get_published_directory, read_records


@pytest.mark.parametrize("corpus", ["cluener", "msra", "weibo"])
def test_published_corpus_gets_exactly_its_published_systems(corpus):
    records = [record for record in read_records(get_published_directory()) if record.corpus.name == corpus]
    stages = select_corpus_stages(read_suite(BOARD_SUITE), corpus)
    assert {tuple(stage.corpora) for stage in stages} == {(corpus,)}
    planned = {(spec.system_name, seed) for stage in stages for spec, seed in product(stage.systems, stage.seeds)}
    assert planned == {(record.name, record.seed) for record in records if record.kind == "trained"}


def test_other_corpus_gets_every_model_with_its_default_recipe():
    board_stages = read_suite(BOARD_SUITE)
    stages = select_corpus_stages(board_stages, "data/notes")
    assert {tuple(stage.corpora) for stage in stages} == {("data/notes",)}
    specs = [spec for stage in stages for spec in stage.systems]
    board_models = {spec.model for stage in board_stages for spec in stage.systems}
    assert {spec.model for spec in specs if not spec.set} == board_models
    assert [spec.name for spec in specs if spec.set] == ["bilstm-bigrams-crf"]
