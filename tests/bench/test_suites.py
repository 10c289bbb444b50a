"""Reading suite files."""

import pytest

from zhner.bench.experiments.suites import read_suite
from zhner.corpora import InputError


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("systems: [bilstm-crf]\nseed: 1", "seed: Extra"),
        ("systems:\n- model: bilstm-crf\n  model: idcnn-crf", "line 3: .*duplicate key model"),
        ("systems: !!python/object/apply:print [1]", "not valid YAML"),
        pytest.param("systems: " + "[" * 1000 + "]" * 1000, "nested too deeply", id="nested"),
        ("systems: [bilstm-crf]\nexports: [{system: bert-crf}]", "exports names bert-crf"),
        ("systems: [2024-13-01]", "not valid YAML: month"),
    ],
)
def test_read_suite_names_the_error(tmp_path, text, message):
    (tmp_path / "suite.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_suite(str(tmp_path / "suite.yaml"))


def test_read_suite_resolves_paths_against_its_directory(tmp_path):
    for name in ("notes.txt", "vectors.txt", "sample"):
        (tmp_path / name).touch()
    (tmp_path / "suite.yaml").write_text(
        "corpora: notes.txt, sample\nsystems:\n- {model: bilstm-crf, set: {vectors: [vectors.txt, elsewhere.txt]}}"
    )
    with (tmp_path / "suite.yaml").open("a") as file:
        file.write("\n- {model: 'custom:Encoder', set: {own.lexicon: notes.txt, own.separator: '.'}}")
    (stage,) = read_suite(str(tmp_path / "suite.yaml"))
    assert stage.systems[1].set == {"own.lexicon": str(tmp_path / "notes.txt"), "own.separator": "."}
    assert stage.corpora == [str(tmp_path / "notes.txt"), "sample"]
    assert stage.systems[0].set == {"vectors": [str(tmp_path / "vectors.txt"), "elsewhere.txt"]}
