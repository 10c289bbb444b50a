"""Stored recipes keep their meaning and their digest when a default changes or a key is added."""

import json
import shlex
import sys
from itertools import product
from pathlib import Path
from typing import Annotated

import pytest
from pydantic import Field, TypeAdapter, ValidationError

from zhner.bench.cli import build_parser
from zhner.bench.experiments import systems
from zhner.bench.experiments.suites import SystemSpec, read_suite
from zhner.bench.reporting.reproduction import build_reproduce_command
from zhner.bench.store.recipe_digests import compute_recipe_digest
from zhner.bench.store.records import get_published_directory, read_record, read_records
from zhner.models import recipes
from zhner.models.architectures import Architecture
from zhner.models.recipes import Off, Recipe, StoredRecipe

FIXTURES = Path(__file__).parents[1] / "fixtures"
VERSION_1 = FIXTURES / "version-1"
VERSION_1_RECIPE = json.loads((VERSION_1 / "model" / "model.json").read_bytes())["recipe"]
# Tests cannot download this encoder, so they use the digest that its files have on the Hugging Face Hub.
ENCODER_DIGESTS = {"google-bert/bert-base-chinese": "97486a8007a3abbe4b218f3d22f5dbda4ca083bb5990fe922fa8b5e6666074ec"}


class ExtendedRecipe(Recipe):
    """A later version's recipe, with a key that is on by default."""

    noise_rate: float = Field(default=0.5, description="a new key")


@pytest.fixture
def new_key(monkeypatch):
    monkeypatch.setattr(recipes, "Recipe", ExtendedRecipe)
    monkeypatch.setattr(recipes, "KEYS", [*recipes.KEYS, "noise_rate"])
    monkeypatch.setitem(recipes.OFF_VALUES, "noise_rate", Off(0.0))


@pytest.fixture
def new_defaults(monkeypatch):
    changes = {"lr": 0.5, "swap_rate": 0.9, "scheme": "BIO", "bigrams": True, "vectors": "new.txt", "encoder": "a/b"}
    for name, architecture in recipes.ARCHITECTURES.items():
        monkeypatch.setitem(recipes.ARCHITECTURES, name, Architecture(architecture.layers, changes))


@pytest.fixture(params=["unchanged", "new_defaults", "new_key"])
def recipe_version(request):
    if request.param != "unchanged":
        request.getfixturevalue(request.param)


def build_reproduced_system(record):
    arguments = build_parser().parse_args(shlex.split(build_reproduce_command(record))[1:])
    ((system,),) = systems.build_systems([SystemSpec(model=model) for model in arguments.model], dict(arguments.set))
    return system


def compute_bound_digest(system, record):
    """A student's digest also covers its teacher's weights and its raw text, for which `record` has the digests."""
    if not (system.recipe.teacher and record.distillation):
        return system.digest
    digests = {key: record.recipe[key] for key in ("teacher_digest", "transfer_text_digest")}
    return compute_recipe_digest(system.recipe.model_copy(update=digests).get_applicable_values(), {})


def assert_digests_are_reproduced(directory, minimum_count):
    records = [record for record in read_records(directory) if record.kind == "trained"]
    assert len(records) >= minimum_count
    for record in records:
        assert compute_bound_digest(build_reproduced_system(record), record) == record.recipe_digest, record.directory


def test_reproduce_command_gives_the_digest_of_every_published_run(recipe_version, monkeypatch):
    monkeypatch.setattr(systems, "_compute_encoder_digest", ENCODER_DIGESTS.__getitem__)
    assert_digests_are_reproduced(get_published_directory(), 38)


def test_full_suite_has_exactly_the_published_runs(monkeypatch):
    monkeypatch.setattr(systems, "_compute_encoder_digest", ENCODER_DIGESTS.__getitem__)
    records = [record for record in read_records(get_published_directory()) if record.kind == "trained"]
    student = next(record for record in records if record.distillation)
    planned = {
        (corpus, system.name, compute_bound_digest(system, student), seed)
        for stage in read_suite("full")
        for grid in systems.build_systems(stage.systems, {})
        for system, corpus, seed in product(grid, stage.corpora, stage.seeds)
    }
    assert {(record.corpus.name, record.name, record.recipe_digest, record.seed) for record in records} == planned


def test_reproduce_command_gives_the_digest_of_every_released_fixture(recipe_version, monkeypatch):
    """These include a pretrained encoder, whose files are really digested, and a custom encoder."""
    monkeypatch.chdir(FIXTURES / "released")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    assert_digests_are_reproduced(Path("results"), 8)


def test_reproduce_command_gives_the_digest_of_a_record_that_predates_swap_rate(recipe_version):
    record = read_record(VERSION_1)
    system = build_reproduced_system(record)
    assert system.digest == record.recipe_digest and system.recipe.swap_rate == 0


def test_reproduce_command_gives_the_digest_of_a_reproduced_run(run_cli, tmp_path):
    original = read_record(VERSION_1)
    run_cli(*shlex.split(build_reproduce_command(original))[1:], "--results", tmp_path)
    (record,) = read_records(tmp_path)
    assert record.recipe_digest == original.recipe_digest == build_reproduced_system(record).digest


def test_digest_omits_a_new_key_only_at_its_off_value(new_key):
    off, absent, default = (
        systems.build_system("bilstm-crf", {"fgm_epsilon": 0} | settings).digest[:8]
        for settings in ({"noise_rate": "0"}, {"noise_rate": "absent"}, {})
    )
    assert off == absent == "159ed53b" != default


def test_stored_recipe_without_swap_rate_loads_with_zero():
    assert TypeAdapter(StoredRecipe).validate_json(json.dumps(VERSION_1_RECIPE)).swap_rate == 0


def test_stored_recipe_without_a_released_key_is_rejected():
    stored = {key: value for key, value in VERSION_1_RECIPE.items() if key != "dropout"}
    with pytest.raises(ValidationError, match="dropout is missing"):
        TypeAdapter(StoredRecipe).validate_python(stored)


@pytest.mark.parametrize("stored_keys", [{}, {"noise_rate": 0.5}])
def test_stored_recipe_has_a_new_key_only_when_it_is_on(new_key, stored_keys):
    adapter = TypeAdapter(Annotated[ExtendedRecipe, *StoredRecipe.__metadata__])
    stored = VERSION_1_RECIPE | {"swap_rate": 0.0} | stored_keys
    recipe = adapter.validate_python(stored)
    assert recipe.noise_rate == stored_keys.get("noise_rate", 0)
    assert json.loads(adapter.dump_json(recipe)) == stored


def test_fill_off_values_adds_only_the_absent_keys(new_key):
    recipe = read_record(VERSION_1).recipe
    filled = recipes.fill_off_values(recipe)
    assert filled.items() >= (recipe | {"swap_rate": 0, "noise_rate": 0}).items() and "encoder" not in filled
    assert recipes.fill_off_values(recipe | {"noise_rate": 0.5})["noise_rate"] == 0.5
    assert recipes.fill_off_values({"model": "future-crf"}) == {"model": "future-crf"}
