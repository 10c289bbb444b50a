"""The flags of a reproduce command. test_recipe_evolution.py checks the digests of trained runs."""

import shlex
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zhner.bench.cli import build_parser
from zhner.bench.reporting.reproduction import build_reproduce_command
from zhner.bench.store.digests import compute_ensemble_digest
from zhner.bench.store.records import get_published_directory, read_record, read_records
from zhner.models.config import normalize_weights

RELEASED_RESULTS = Path(__file__).parents[1] / "fixtures" / "released" / "results"
PUBLISHED_ENSEMBLE = read_record(next(get_published_directory().glob("cluener-*/ensemble-*/seed-*")))
MEMBER_RECORDS = read_records(RELEASED_RESULTS, PUBLISHED_ENSEMBLE.directory.parents[1])


def read_released_record(system):
    return read_record(next(RELEASED_RESULTS.glob(f"*/{system}-*/seed-*")))


def build_ensemble_lines(record):
    return build_reproduce_command(record, records=MEMBER_RECORDS).split(" &&\n")


def parse_reproduced_weights(record):
    weights = build_parser().parse_args(shlex.split(build_ensemble_lines(record)[-1])[1:]).weights
    return weights and normalize_weights(weights, len(record.members))


@pytest.mark.parametrize("record", [PUBLISHED_ENSEMBLE, read_released_record("ensemble")], ids=["published", "fixture"])
def test_reproduce_command_gives_the_digest_of_an_ensemble(record):
    digests, seeds = zip(*((member.recipe_digest, member.seed) for member in record.members), strict=True)
    assert compute_ensemble_digest(digests, seeds, parse_reproduced_weights(record)) == record.recipe_digest


@given(st.lists(st.integers(1, 1000), min_size=3, max_size=3), st.sampled_from([1, 10, 100]))
def test_reproduce_command_gives_weights_that_normalize_exactly(numerators, denominator):
    record = PUBLISHED_ENSEMBLE.model_copy(deep=True)
    weights = normalize_weights([numerator / denominator for numerator in numerators], 3)
    for member, weight in zip(record.members, weights, strict=True):
        member.weight = weight
    assert parse_reproduced_weights(record) == weights


def test_reproduce_command_omits_weights_that_were_fitted(run_cli, tmp_path):
    members = [read_released_record(system).directory for system in ("attention", "idcnn")]
    run_cli("ensemble", *members, "--results", tmp_path)
    record = read_record(next(tmp_path.glob("*/*/seed-*")))
    assert "--weights" not in build_ensemble_lines(record)[-1]


def test_reproduce_command_of_an_ensemble_runs_on_the_directories_of_its_members(run_cli, tmp_path, monkeypatch):
    record = read_released_record("ensemble")
    *member_commands, ensemble_command = map(shlex.split, build_ensemble_lines(record))
    assert [command[1] for command in member_commands] == ["run", "run"]
    # A copy of the stored runs takes the place of training them again.
    shutil.copytree(RELEASED_RESULTS, tmp_path / member_commands[0][-1], ignore=shutil.ignore_patterns("ensemble-*"))
    monkeypatch.chdir(tmp_path)
    run_cli(
        *(
            path
            for argument in ensemble_command[1:]
            for path in (Path().glob(argument) if "*" in argument else [argument])
        )
    )
    (reproduced,) = [run for run in read_records(tmp_path) if run.members]
    assert (reproduced.recipe_digest, reproduced.scores) == (record.recipe_digest, record.scores)


def test_reproduce_command_is_empty_without_member_records_or_for_a_submission():
    assert build_reproduce_command(PUBLISHED_ENSEMBLE) == ""
    assert build_reproduce_command(read_released_record("external-spans")) == ""


def test_reproduce_command_shortens_absolute_paths_on_request():
    record = read_released_record("idcnn")
    record.corpus.origin = "/data/my notes.txt"
    record.recipe["vectors"] = "C:\\data\\vectors.txt"
    assert {"/data/my notes.txt", "vectors=C:\\data\\vectors.txt"} <= set(shlex.split(build_reproduce_command(record)))
    assert {"my notes.txt", "vectors=vectors.txt"} <= set(shlex.split(build_reproduce_command(record, has_paths=False)))
