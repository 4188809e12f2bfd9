from bisect import bisect_left

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from genbound.evaluation.measures import (
    F1,
    AtPrevalence,
    ClassMean,
    Extreme,
    Gap,
    Proportion,
    Quantile,
    Range,
    mean_of,
)
from genbound.numerics.betting import Stakes, log_wealth
from tests.evaluation.measures.misses import limits


def chances_of_passing(truth, target, looks):
    """The exact chance that a share first holds at each look."""
    alive, passing = np.ones(1), []
    for before, rows in zip([0, *looks], looks, strict=False):

        def holds(right, rows=rows):
            stakes = Stakes(np.array([0.0, 1]), np.ones(2), np.array([rows - right, right]) * 1.0)
            return log_wealth(stakes, target, 0, 1) >= np.log(20)

        alive = np.convolve(
            alive, stats.binom.pmf(np.arange(rows - before + 1), rows - before, truth)
        )
        needed = bisect_left(range(rows + 1), True, key=holds)
        passing.append(alive[needed:].sum())
        alive = alive[:needed]
    return np.array(passing)


@pytest.mark.parametrize("target", [0.02, 0.5, 0.95])
def test_a_claim_at_the_boundary_seldom_passes_however_often_one_looks(target):
    assert 0.005 < chances_of_passing(target, target, range(1, 400)).sum() <= 0.05


@pytest.mark.parametrize(
    ("truth", "target", "fixed"), [(0.93, 0.9, 792), (0.97, 0.9, 116), (0.52, 0.5, 5417)]
)
def test_it_decides_about_as_soon_as_one_planned_test(truth, target, fixed):
    looks = range(fixed // 20, 8 * fixed, fixed // 20)
    passing = chances_of_passing(truth, target, looks)
    assert passing.sum() > 0.999
    assert passing @ looks <= 1.2 * fixed


@pytest.mark.parametrize("largest_cluster", [None, 4])
def test_a_skewed_gain_is_covered_at_every_look(largest_cluster):
    rng, misses = np.random.default_rng(0), np.zeros(2)
    for _ in range(40):
        gains = np.where(rng.random(160) < 0.05, -1, rng.uniform(0, 0.2, 160))
        clusters = np.repeat(np.arange(160), rng.integers(1, 5, 160))
        seen = (clusters[clusters < size] for size in (5, 20, 60, 160))
        looks = [mean_of(gains[each], each, None, Range(-1, 1), largest_cluster) for each in seen]
        lows, highs = np.transpose([limits(each.growing, 0.3) for each in looks])
        misses += lows.max() > 0.045, highs.min() < 0.045
    assert misses.max() <= 0.3 * 40


@settings(max_examples=40)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=30), st.floats(0.01, 0.98))
def test_the_evidence_falls_as_the_target_rises(values, target):
    stakes = Stakes.of(np.array(values))
    assert log_wealth(stakes, target + 0.01, 0, 1) <= log_wealth(stakes, target, 0, 1) + 1e-9


def test_the_grid_for_many_values_costs_little_and_never_adds_evidence():
    values = np.random.default_rng(0).beta(0.1, 5, 20_000)
    exact = Stakes(values, np.ones(20_000), np.ones(20_000))
    for target in (0.001, 0.018):
        wealth = log_wealth(exact, target, 0, 1)
        assert 0.999 * wealth < log_wealth(Stakes.of(values), target, 0, 1) <= wealth


PARTS = [Proportion(180, 200), Proportion(70, 100)]


@pytest.mark.parametrize(
    "fixed",
    [
        PARTS[0],
        F1(PARTS[0]),
        Extreme(PARTS, "lower", False),
        Gap(PARTS, False, independent=True),
        ClassMean(PARTS),
        AtPrevalence("precision", *PARTS, (0.1, 0.2)),
        Quantile(np.arange(300.0), None, 0.5),
    ],
)
def test_a_measure_built_from_others_grows_with_wider_limits_and_no_randomness(fixed):
    (low, high), (wider_low, wider_high) = limits(fixed), limits(fixed.growing)
    assert fixed.growing.estimate == pytest.approx(fixed.estimate)
    assert wider_low < low < high < wider_high < np.inf
    assert not fixed.growing.randomized


@pytest.mark.parametrize("right", [0, 30])
def test_rows_that_are_all_alike_give_one_end_of_the_range(right):
    low, high = limits(Proportion(right, 30).growing)
    assert right / 30 in (low, high)
    assert 0.1 < high - low < 0.2
