import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from genbound.evaluation.measures import (
    Complement,
    Extreme,
    Proportion,
    Quantile,
    Range,
    mean_of,
    pass_at,
)
from tests.evaluation.measures.misses import assert_covers, limits
from tests.refusals import refused


def users(rng, count, heavy_share):
    """Light users have one row at 98%. A heavy user has 20, all right or all wrong, at 60%."""
    heavy = rng.random(count) < heavy_share
    clusters = np.repeat(np.arange(count), np.where(heavy, 20, 1))
    right = (rng.random(count) < np.where(heavy, 0.6, 0.98))[clusters]
    truth = (heavy_share * 12 + (1 - heavy_share) * 0.98) / (1 + 19 * heavy_share)
    return right, clusters, truth


@pytest.mark.parametrize(("count", "heavy_share"), [(5, 0.3), (60, 0.01), (200, 0.2)])
def test_the_mean_for_each_row_is_covered_even_if_no_large_cluster_shows(count, heavy_share):
    rng = np.random.default_rng(0)
    truth = users(rng, count, heavy_share)[2]
    assert_covers(
        lambda: mean_of(*users(rng, count, heavy_share)[:2], largest_cluster=20), truth, draws=100
    )


def test_the_limit_for_each_row_is_a_quantile_of_a_reweighted_ratio():
    rng = np.random.default_rng(0)
    clusters = rng.integers(12, size=50)
    values = rng.uniform(-1, 3, 50)
    found = mean_of(values, clusters, possible=Range(-1, 3), largest_cluster=10)
    weights = rng.exponential(size=(400_000, 13))
    sizes = weights @ np.r_[np.bincount(clusters), 10]
    low, high = (weights @ np.r_[np.bincount(clusters, values), end] / sizes for end in (-10, 30))
    assert found.estimate == pytest.approx(values.mean())
    assert limits(found) == pytest.approx(
        (np.quantile(low, 0.05), np.quantile(high, 0.95)), abs=4e-3
    )


@settings(max_examples=25)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=12), st.integers(1, 3))
def test_with_clusters_of_the_largest_size_both_means_agree(values, size):
    values, clusters = np.repeat(values, size), np.repeat(np.arange(len(values)), size)
    for_each_row = mean_of(values, clusters, largest_cluster=size)
    assert limits(for_each_row) == pytest.approx(limits(mean_of(values, clusters)), abs=1e-8)


def test_a_cluster_above_the_declared_size_is_refused():
    with refused("premise", "largest_cluster", "3 rows"):
        mean_of(np.ones(4), np.array([0, 0, 0, 1]), largest_cluster=2)


def test_a_quantile_for_each_row_counts_large_clusters_in_full():
    clusters = np.r_[np.arange(300), np.repeat(np.arange(300, 400), 9)]
    errors = np.repeat([1.0, 5.0], [300, 900])
    assert limits(Quantile(errors, clusters, 0.5)) == pytest.approx((1, 1))
    assert limits(Quantile(errors, clusters, 0.5, largest_cluster=9)) == pytest.approx((5, 5))


def test_a_complement_has_the_limits_of_the_other_count():
    assert limits(Complement(Proportion(3, 40))) == pytest.approx(limits(Proportion(37, 40)))


@pytest.mark.parametrize("k", [1, 2, 4])
def test_pass_at_k_is_the_share_of_subsets_with_a_pass(k):
    rng = np.random.default_rng(0)
    questions = rng.permutation(np.repeat([0, 2, 3, 7], [4, 6, 5, 7]))
    passed = rng.random(22) < 0.3
    shares = [
        np.mean([any(some) for some in itertools.combinations(passed[questions == each], k)])
        for each in (0, 2, 3, 7)
    ]
    assert pass_at(k, passed, questions).estimate == pytest.approx(np.mean(shares))
    with refused("too_few", "claims", "one has 4"):
        pass_at(5, passed, questions)


def test_pass_at_k_is_covered():
    rng, questions = np.random.default_rng(0), np.repeat(np.arange(30), 5)

    def measure():
        return pass_at(3, rng.random(150) < rng.random(30)[questions], questions)

    assert_covers(measure, 0.75, draws=100)


@pytest.mark.parametrize(
    ("right", "rows", "target"), [(93, 100, 0.9), (24, 25, 0.8), (199, 200, 0.99), (52, 100, 0.5)]
)
def test_a_fresh_set_of_the_planned_size_decides_nine_times_in_ten(right, rows, target):
    planned = round(rows * Proportion(right, rows).growth_to_decide("lower", 0.05, target))
    power = stats.binom.sf(stats.binom.isf(0.05, planned, target), planned, right / rows)
    assert 0.9 <= power < 0.975


def test_the_plan_for_a_mean_has_its_power_too():
    rng = np.random.default_rng(0)
    values = rng.beta(4, 1, 40)
    target = values.mean() - 0.035
    planned = round(40 * mean_of(values, None).growth_to_decide("lower", 0.05, target))
    fresh = [mean_of(rng.choice(values, planned), None).limit("lower", 0.05) for _ in range(200)]
    assert 0.87 <= np.mean(np.array(fresh) >= target) < 0.995


def test_groups_that_are_all_near_the_target_share_the_chance_of_bad_luck():
    near, far = Proportion(93, 100), Proportion(100, 100)
    planned = round(100 * Extreme([near] * 6, "lower", False).growth_to_decide("lower", 0.05, 0.9))
    assert stats.binom.sf(stats.binom.isf(0.05, planned, 0.9), planned, 0.93) ** 6 >= 0.9
    one_near = Extreme([near, far, far], "lower", False).growth_to_decide("lower", 0.05, 0.9)
    assert one_near == near.growth_to_decide("lower", 0.05, 0.9)


def test_no_size_decides_a_target_beyond_the_estimate():
    assert Proportion(90, 100).growth_to_decide("lower", 0.05, 0.9) is None
