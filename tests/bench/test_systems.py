"""What a system's digest covers, and which values its files determine."""

import shutil

import pytest

from zhner.bench.experiments.suites import SystemSpec
from zhner.bench.experiments.systems import build_system, build_systems
from zhner.bench.store.digests import compute_digest
from zhner.corpora import InputError
from zhner.models import checkpoints
from zhner.models.recipes import omit_off_values


def test_digest_depends_on_applicable_values_and_not_on_their_spelling():
    default = build_system("bilstm-crf", {}).digest
    assert build_system("bilstm-crf", {"lr": "6e-3", "bigrams": "false", "encoder_lr": "1"}).digest == default
    assert build_system("bilstm-crf", {"lr": "5e-3"}).digest != default
    assert build_system("bilstm-softmax", {}).digest != default


def test_digest_covers_encoder_content_and_not_its_path(tiny_bert, tmp_path):
    copy = shutil.copytree(tiny_bert, tmp_path / "copy")
    original_digest = build_system("bert-crf", {"encoder": str(tiny_bert)}).digest
    assert build_system("bert-crf", {"encoder": str(copy)}).digest == original_digest
    weights = (copy / "model.safetensors").read_bytes()
    (copy / "model.safetensors").write_bytes(weights[:-1] + bytes([weights[-1] ^ 1]))
    assert build_system("bert-crf", {"encoder": str(copy)}).digest != original_digest


def test_vectors_set_the_embedding_size_and_are_digested_by_content(tmp_path):
    systems = {}
    for name, vector in {"original": "1 2 3", "copy": "1 2 3", "changed": "1 2 4"}.items():
        (tmp_path / name).write_text(f"京 {vector}", encoding="utf-8")
        systems[name] = build_system("idcnn-crf", {"vectors": str(tmp_path / name)})
    assert systems["original"].recipe.embedding_size == 3
    assert systems["original"].digest == systems["copy"].digest != systems["changed"].digest


def test_init_from_sets_the_shape_keys_and_rejects_conflicts(make_network, tmp_path):
    checkpoints.save_checkpoint(make_network("bilstm-softmax"), tmp_path)
    assert build_system("bilstm-crf", {"init_from": str(tmp_path)}).recipe.hidden_size == 16
    with pytest.raises(InputError, match="hidden_size is set to 32, but is 16"):
        build_system("bilstm-crf", {"init_from": str(tmp_path), "hidden_size": "32"})
    with pytest.raises(InputError, match="which is a bilstm-softmax"):
        build_system("idcnn-crf", {"init_from": str(tmp_path)})


@pytest.fixture
def build_custom_systems(monkeypatch):
    """Build the grid of a custom encoder with `own.lexicon=value`, without importing the encoder."""
    monkeypatch.setattr("zhner.models.factory.inspect_custom_classes", lambda recipe: "source")
    return lambda value: build_systems([SystemSpec(model="custom:Encoder")], {"own.lexicon": str(value)})[0]


def test_digest_covers_custom_file_content_and_not_its_path(build_custom_systems, tmp_path):
    digests = []
    for name, content in (("words.txt", "北京"), ("a,b，c.txt", "北京"), ("words.txt", "上海")):
        (tmp_path / name).write_text(content, encoding="utf-8")
        (system,) = build_custom_systems(tmp_path / name)
        assert system.recipe.own == {"lexicon": str(tmp_path / name)}
        digests.append(system.digest)
    assert digests[0] == digests[1] != digests[2]


def test_digest_covers_custom_directory_names_and_content(build_custom_systems, tmp_path):
    original = tmp_path / "original"
    (original / "nested").mkdir(parents=True)
    (original / "nested" / "words.txt").write_text("a")
    copy, changed, renamed = (shutil.copytree(original, tmp_path / name) for name in ("copy", "changed", "renamed"))
    (copy / "cycle").symlink_to(copy)
    (changed / "nested" / "words.txt").write_text("b")
    (renamed / "nested").rename(renamed / "other")
    digests = [build_custom_systems(path)[0].digest for path in (original, copy, changed, renamed)]
    assert digests[0] == digests[1] and len(set(digests)) == 3


@pytest.mark.parametrize("value", ["tanh", "", ".", "/", "~no-such-user", pytest.param("x" * 5000, id="long")])
def test_digest_keeps_a_custom_value_that_names_no_file(build_custom_systems, value):
    (system,) = build_custom_systems(value)
    assert system.digest == compute_digest(omit_off_values(system.recipe.get_applicable_values()))


def test_digest_covers_the_lexicon_content_and_not_its_path(tmp_path):
    for name, text in (("first", "北京"), ("copy", "北京"), ("changed", "上海")):
        (tmp_path / name).write_text(text, encoding="utf-8")
    first, copy, changed = (
        build_system("bilstm-crf", {"lexicon": str(tmp_path / name)}) for name in ("first", "copy", "changed")
    )
    assert first.digest == copy.digest != changed.digest and first.extra_data == ("lexicon=first",)


def test_extra_data_is_inherited_from_the_initial_checkpoint(make_network, tiny_bert, tmp_path):
    (tmp_path / "words.txt").write_text("的", encoding="utf-8")
    network = make_network("bilstm-crf", lexicon=str(tmp_path / "words.txt"), embeddings_from=str(tiny_bert))
    checkpoints.save_checkpoint(network, tmp_path / "model")
    (tmp_path / "words.txt").unlink()
    system = build_system("bilstm-crf", {"init_from": str(tmp_path / "model")})
    assert system.extra_data == (f"embeddings_from={tiny_bert.name}", "lexicon=words.txt")


def test_build_system_rejects_embeddings_that_are_too_narrow(tiny_bert):
    with pytest.raises(InputError, match="embedding_size=128 exceeds the 16 of embeddings_from"):
        build_system("bilstm-crf", {"embeddings_from": str(tiny_bert)})
