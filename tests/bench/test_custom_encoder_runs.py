"""The custom encoder of docs/experiments.md: training it, digesting its source and checking its contract."""

import json
import re
import sys
from pathlib import Path

import pytest

from zhner.bench.experiments.systems import build_system
from zhner.bench.store.records import read_records
from zhner.corpora import InputError
from zhner.corpora.formats.writers import format_conll

PAGE = (Path(__file__).parents[2] / "docs" / "experiments.md").read_text(encoding="utf-8")
EXAMPLE_SOURCE = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[0]


@pytest.fixture
def encoder_file(tmp_path, monkeypatch):
    """The documented encoder's module, in a new working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    path = Path("gated.py")
    path.write_text(EXAMPLE_SOURCE, encoding="utf-8")
    yield path
    for name in ("gated", "sizes"):
        sys.modules.pop(name, None)


def test_custom_encoder_trains_and_loads_only_when_it_is_named_again(run_cli, encoder_file, sample_corpus):
    Path("corpus.txt").write_text(
        "".join(format_conll("", sentence) for sentence in sample_corpus.train[:150]), "utf-8"
    )
    settings = ["--set=own.layers=2", "--set=fgm_epsilon=0"]
    run_cli("run", "--model", "gated:GatedCNN", "--corpus", "corpus.txt", *settings, "--precision", "fp32")
    (record,) = read_records(Path("results"))
    assert record.recipe["own.layers"] == 2 and record.history[-1].train_f1 > 0.3
    del sys.modules["gated"]
    assert "--model gated:GatedCNN" in run_cli("predict", record.directory, "--text", "沪", status=2)[1]
    assert "gated" not in sys.modules
    output, _ = run_cli("predict", record.directory, "--text", "沪", "--model", "gated:GatedCNN")
    assert json.loads(output)["text"] == "沪"


def test_digest_covers_imported_source_but_not_its_line_endings(encoder_file):
    encoder_file.write_text(f"from sizes import SIZE\n{EXAMPLE_SOURCE}", encoding="utf-8")
    digests = []
    for source in ("SIZE = 1\n", "SIZE = 1\r\n", "SIZE = 2\n"):
        Path("sizes.py").write_bytes(source.encode())
        digests.append(build_system("gated:GatedCNN", {}).digest)
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (" * mask[:, :, None]", "", "depends on the padding"),
        ("return states", "return states[:, :1]", "must return"),
        ("return states", "return states - states.mean(0)", "depends on the padding or on the batch"),
        ("return states", "return nn.functional.dropout(states)", "is random"),
        ("self.output_size", "self.size", "must set self.output_size"),
    ],
)
def test_build_system_rejects_an_encoder_that_violates_the_contract(encoder_file, old, new, message):
    encoder_file.write_text(EXAMPLE_SOURCE.replace(old, new), encoding="utf-8")
    with pytest.raises(InputError, match=message):
        build_system("gated:GatedCNN", {})
