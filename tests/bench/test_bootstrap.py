"""The bootstrap, tested by simulation. Run as a script, this prints the larger simulation in docs/analysis.md."""

import numpy as np
import pytest

from zhner.bench.metrics.bootstrap import Bootstrap, Verdict, apply_holm_correction

TRUE_F1 = 0.8
MAX_ENTITIES = 4


def simulate_equal_systems(generator, system_count, seed_count, sentence_count, seed_std):
    """Return the F1 terms of systems whose expected F1 over sentences and seeds is `TRUE_F1`.

    A sentence has 1 to 4 entities and a random difficulty. Every false negative is also a false positive, so F1 equals
    recall. Half of the entities use the same random draw in every seed of a system, to model systematic errors.
    """
    entity_counts = generator.integers(1, MAX_ENTITIES + 1, sentence_count)
    sentence_recalls = TRUE_F1 + generator.uniform(-0.12, 0.12, sentence_count)
    entity_mask = np.arange(MAX_ENTITIES) < entity_counts[:, None]
    system_terms = []
    for _ in range(system_count):
        system_draws = generator.random(entity_mask.shape)
        seed_draws = generator.random((seed_count, *entity_mask.shape))
        draws = np.where(generator.random(entity_mask.shape) < 0.5, system_draws, seed_draws)
        recalls = sentence_recalls[:, None] + generator.normal(0, seed_std, (seed_count, 1, 1))
        correct_counts = ((draws < recalls) & entity_mask).sum(2)
        system_terms.append(np.stack([2 * correct_counts, np.broadcast_to(2 * entity_counts, correct_counts.shape)], 1))
    return system_terms


def estimate_error_rates(trial_count, seed_count, sentence_count, seed_std, resample_count):
    """Return the interval's coverage, and the false positive rates of one pair's test and of six systems' ties."""
    generator, outcomes = np.random.default_rng(0), []
    for _ in range(trial_count):
        system_terms = simulate_equal_systems(generator, 6, seed_count, sentence_count, seed_std)
        bootstrap = Bootstrap(system_terms, list("abcdef"), resample_count)
        interval = bootstrap.compute_interval(0)
        is_covered = interval.low < TRUE_F1 < interval.high
        is_pair_significant = bootstrap.compute_difference(0, 1).p < 0.05
        is_any_untied = not all(bootstrap.find_ties(bootstrap.mean_f1.argmax()))
        outcomes.append((is_covered, is_pair_significant, is_any_untied))
    return np.mean(outcomes, 0)


@pytest.mark.parametrize(("seed_count", "seed_std"), [(1, 0), (3, 0.02)])
def test_bootstrap_has_nominal_coverage_and_false_positive_rates(seed_count, seed_std):
    coverage, pairwise_rate, familywise_rate = estimate_error_rates(
        trial_count=300, seed_count=seed_count, sentence_count=200, seed_std=seed_std, resample_count=300
    )
    assert 0.92 <= coverage < 1
    assert 0 < pairwise_rate <= 0.075
    assert familywise_rate <= 0.075


def test_bootstrap_pairing_detects_a_small_difference_despite_overlapping_intervals():
    (worse_terms,) = simulate_equal_systems(
        np.random.default_rng(1), system_count=1, seed_count=1, sentence_count=1000, seed_std=0
    )
    better_terms = worse_terms.copy()
    better_terms[0, 0, :60] = better_terms[0, 1, :60]
    bootstrap = Bootstrap([better_terms, worse_terms, better_terms], list("abc"))
    assert bootstrap.compute_interval(0).low < bootstrap.compute_interval(1).high
    assert bootstrap.find_ties(0) == [True, False, True]
    assert bootstrap.compute_difference(1, 0).verdict == Verdict.WORSE == "worse"


def test_compute_interval_matches_the_wald_interval_of_a_proportion():
    terms = np.stack([2 * (np.arange(2500) < 2000), np.full(2500, 2)])[None]
    interval = Bootstrap([terms], ["a"]).compute_interval(0)
    expected_margin = 1.96 * (0.8 * 0.2 / 2500) ** 0.5
    assert (interval.value, interval.high - 0.8) == pytest.approx((0.8, expected_margin), rel=0.03)


def test_apply_holm_correction_matches_the_step_down_procedure():
    assert apply_holm_correction([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


if __name__ == "__main__":
    for seed_count, seed_std in ((1, 0), (1, 0.005), (3, 0), (3, 0.005), (3, 0.02), (5, 0.005), (5, 0.02)):
        rates = estimate_error_rates(
            trial_count=1000, seed_count=seed_count, sentence_count=1300, seed_std=seed_std, resample_count=500
        )
        print(seed_count, seed_std, np.round(100 * rates, 1), flush=True)
