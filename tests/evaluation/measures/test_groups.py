import itertools

import numpy as np
import pytest
from scipy import stats

from genbound.evaluation.measures import Gap, Proportion, mean_of
from tests.evaluation.measures.misses import assert_covers, limits


@pytest.mark.parametrize(
    ("sizes", "delta"), [((4, 4), 0.1), ((8, 8), 0.05), ((6, 15), 0.1), ((4, 16), 0.1)]
)
def test_the_exact_chance_of_a_miss_is_below_delta_with_the_real_seeds(sizes, delta):
    cells = list(itertools.product(*(range(size + 1) for size in sizes)))
    found = [Gap(list(map(Proportion, cell, sizes)), False, independent=True) for cell in cells]
    lows, highs = np.transpose([limits(each, delta) for each in found])
    rates = np.array(list(itertools.product(np.linspace(0, 1, 101), repeat=2)))
    masses, gaps = stats.binom.pmf(cells, sizes, rates[:, None]).prod(2), np.ptp(rates, axis=1)
    assert 0.3 * delta < np.sum(masses * (highs < gaps[:, None]), axis=1).max() <= delta
    assert np.sum(masses * (lows > gaps[:, None]), axis=1).max() <= delta


def test_the_gap_among_several_skewed_means_is_covered():
    rng = np.random.default_rng(0)

    def measure():
        groups = [rng.beta(0.2, b, size) for b, size in ((0.8, 30), (1.8, 70), (3.8, 45))]
        return Gap([mean_of(each, None) for each in groups], False, independent=True)

    assert_covers(measure, 0.15, draws=60)


def test_two_groups_come_near_the_normal_limit():
    rng = np.random.default_rng(0)
    counts = rng.binomial(500, [0.9, 0.8], (40, 2))
    found = [Gap([Proportion(hits, 500) for hits in each], False, True) for each in counts]
    width = np.mean([each.limit("upper", 0.05) - each.estimate for each in found])
    assert 1 < width / (1.645 * np.sqrt(0.25 / 500)) < 1.2


def test_the_order_of_the_groups_and_of_their_rows_changes_nothing():
    rng = np.random.default_rng(0)
    groups = [rng.random(size) for size in (80, 80, 200)]
    first = Gap([mean_of(each, None) for each in groups], False, True)
    second = Gap([mean_of(rng.permutation(each), None) for each in groups[::-1]], False, True)
    assert limits(first) == limits(second)
    assert first.randomized


def test_groups_that_may_share_clusters_get_separate_limits():
    parts = [Proportion(90, 100), Proportion(70, 100)]
    separate = parts[0].limit("upper", 0.025) - parts[1].limit("lower", 0.025)
    assert Gap(parts, False).limit("upper", 0.05) == pytest.approx(separate)
    assert not Gap(parts, False).randomized
