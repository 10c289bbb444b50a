"""Suite files that the released version accepted still plan the same runs."""

import json

import pytest

EVERY_KEY = """
corpora: [sample]
seeds: [2, 3]
systems:
  - bilstm-crf
  - {name: grid, model: idcnn-crf, set: {dropout: [0, 0.1], scheme: BIO}}
ensembles:
  - {name: both, members: [grid, bilstm-crf], weights: [0.7, 0.3]}
"""
STAGES = """
- systems: [bilstm-crf]
- {corpora: sample, seeds: "4,5", systems: [{model: idcnn-crf}]}
"""


@pytest.fixture
def plan_suite(run_cli, tmp_path):
    def plan(content):
        (suite := tmp_path / "suite.yaml").write_text(content, encoding="utf-8")
        rows = json.loads(run_cli("run", "--suite", suite, "--results", tmp_path, "--dry-run", "--json")[0])
        return sorted((row["corpus"], row["system"], row["setting"], row["seed"]) for row in rows)

    return plan


def test_suite_accepts_every_released_key(plan_suite):
    systems = [("bilstm-crf", ""), ("both", "grid + bilstm-crf"), ("grid", "dropout=0"), ("grid", "dropout=0.1")]
    assert plan_suite(EVERY_KEY) == [("sample", name, setting, seed) for name, setting in systems for seed in (2, 3)]


def test_suite_accepts_a_list_of_stages(plan_suite):
    runs = [("bilstm-crf", 1), ("idcnn-crf", 4), ("idcnn-crf", 5)]
    assert plan_suite(STAGES) == [("sample", name, "", seed) for name, seed in runs]
