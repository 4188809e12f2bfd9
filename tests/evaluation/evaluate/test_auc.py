import itertools
import math

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from genbound.evaluation.evaluate.auc import _deviation, auc_of


def draw(rng, shape, positives, negatives):
    """Scores, which are positive, and the true AUC."""
    below = rng.normal(size=negatives)
    if shape == "normal":
        above, auc = rng.normal(2, 1, positives), stats.norm.cdf(2**0.5)
    elif shape == "ties":
        above, below = (rng.random(positives) < 0.9) * 1.0, (rng.random(negatives) < 0.3) * 1.0
        auc = 0.8
    else:
        # The greatest variance that an AUC can have: a positive beats all negatives, or none.
        auc = shape
        above = np.where(rng.random(positives) < auc, 9.0, -9.0)
    return np.r_[above, below], np.arange(positives + negatives) < positives, auc


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["normal", "ties", 0.5, 0.98])
@pytest.mark.parametrize("sizes", [(3, 5), (120, 1500), (2000, 2000)])
def test_each_limit_covers(shape, sizes):
    rng, misses = np.random.default_rng(0), np.zeros(2)
    for _ in range(60):
        scores, positive, auc = draw(rng, shape, *sizes)
        found = auc_of(scores, positive, None)
        misses += found.limit("lower", 0.3) > auc, found.limit("upper", 0.3) < auc
    assert misses.max() <= 0.3 * 60


@pytest.mark.parametrize("positives", [10, 130])
def test_the_exact_chance_of_a_miss_at_the_greatest_variance_is_below_delta(positives):
    counts, negatives = np.arange(positives + 1), np.zeros(1000)
    positive = np.arange(positives + 1000) < positives
    found = [
        auc_of(np.r_[np.where(counts[1:] <= wins, 1.0, -1.0), negatives], positive, None)
        for wins in counts
    ]
    for side, sign in [("lower", 1), ("upper", -1)]:
        limits = np.array([each.limit(side, 0.05) for each in found])
        chances = [
            stats.binom.pmf(counts, positives, auc) @ (sign * limits > sign * auc)
            for auc in (limits - sign * 1e-9).clip(0, 1)
        ]
        assert 0.01 < max(chances) <= 0.05


@pytest.mark.parametrize(("blocks", "chance"), [(5, 0.3), (200, 0.01), (5000, 0.4)])
def test_the_deviation_bounds_the_tail_of_values_on_two_points(blocks, chance):
    variance, reach = np.array([chance * (1 - chance)]), np.array([1 - chance])
    rise = _deviation(variance, reach, np.array([blocks * 1.0]), 0.05)[0]
    count = math.ceil(blocks * (chance + rise) - 1e-4)
    assert stats.binom.sf(count - 1, blocks, chance) * math.e**2 / 2 <= 0.05
    assert stats.binom.sf(count - 2, blocks, chance) * math.e**2 / 2 > 0.05


def test_many_rows_bring_it_near_the_normal_interval():
    scores, positive, _ = draw(np.random.default_rng(0), "normal", 20_000, 200_000)
    found = auc_of(scores, positive, None)
    shares = np.sort(scores[~positive]).searchsorted(scores[positive]) / 200_000
    normal = 1.645 * shares.std() * math.sqrt(1.1 / 20_000)
    assert found.estimate == pytest.approx(roc_auc_score(positive, scores), abs=1e-12)
    assert normal < found.estimate - found.limit("lower", 0.05) < 1.7 * normal
    assert normal < found.limit("upper", 0.05) - found.estimate < 1.7 * normal


@pytest.mark.parametrize("mixed", [False, True])
def test_with_clusters_it_is_the_mean_over_pairs_of_clusters(mixed):
    rng = np.random.default_rng(0)
    clusters = np.unique(rng.integers(25, size=90), return_inverse=True)[1]
    positive = rng.random(90) < 0.4 if mixed else clusters % 3 == 0
    scores = np.round(rng.normal(size=90) + positive)
    pairs = [
        (np.sign(up[:, None] - down).mean() + 1) / 2
        for i, j in itertools.permutations(range(25), 2)
        if len(up := scores[positive & (clusters == i)])
        and len(down := scores[~positive & (clusters == j)])
    ]
    assert auc_of(scores, positive, clusters).estimate == pytest.approx(np.mean(pairs))


def test_clusters_of_both_classes_are_covered():
    rng, clusters, misses = np.random.default_rng(0), np.repeat(np.arange(40), 10), np.zeros(2)
    for _ in range(200):
        positive = rng.random(400) < 0.3
        scores = np.where(positive, np.where(rng.random(40) < 0.7, 1.0, -1.0)[clusters], 0)
        found = auc_of(scores, positive, clusters)
        misses += found.limit("lower", 0.3) > 0.7, found.limit("upper", 0.3) < 0.7
    assert 0 < misses.sum() <= 0.3 * 200


@pytest.mark.parametrize(("power", "constant"), [(1, np.e), (2, np.e**2 / 2)])
def test_bentkus_constants_cover_the_best_convex_bound_on_a_binomial_tail(power, constant):
    counts, shifts, worst = np.arange(401), np.arange(-20, 400, 0.1), 0
    for chance in (0.01, 0.3, 0.5, 0.9):
        masses = stats.binom.pmf(counts, 400, chance)
        moments = np.maximum(counts - shifts[:, None], 0) ** power @ masses
        for count in counts[(counts > 400 * chance) & (masses > 1e-200)]:
            below = shifts < count
            best = np.min(moments[below] / (count - shifts[below]) ** power)
            worst = max(worst, best / masses[count:].sum())
    assert 0.75 * constant < worst <= constant
