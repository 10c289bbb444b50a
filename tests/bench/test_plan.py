"""How stages and overrides expand into runs."""

from zhner.bench.experiments.plan import build_plan
from zhner.bench.experiments.suites import Stage


def test_build_plan_applies_an_override_to_the_models_that_have_its_key():
    runs = build_plan([Stage(systems=["bilstm-crf", "idcnn-crf"], seeds=[1, 2])], {"iterations": "5"}).runs
    iterations_and_seeds = [(run.system.recipe.get_applicable_values().get("iterations"), run.seed) for run in runs]
    assert iterations_and_seeds == [(None, 1), (None, 2), (5, 1), (5, 2)]


def test_build_plan_expands_a_grid_only_for_the_models_that_have_its_key():
    runs = build_plan([Stage(systems=["bilstm-crf", "idcnn-crf"])], {"iterations": "2， 5", "lr": "0.1"}).runs
    grid_points = [(run.system.setting, len(run.system.grid)) for run in runs]
    assert grid_points == [("", 0), ("iterations=2", 2), ("iterations=5", 2)]
