import itertools
import math

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from genbound.evaluation.measures import auc_of
from tests.evaluation.measures.misses import assert_covers, limits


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


@pytest.mark.parametrize("shape", ["normal", "ties", 0.5, 0.98])
@pytest.mark.parametrize("sizes", [(3, 5), (40, 15), (250, 600)])
def test_each_limit_covers(shape, sizes):
    rng = np.random.default_rng(0)
    truth = draw(rng, shape, *sizes)[2]
    assert_covers(lambda: auc_of(*draw(rng, shape, *sizes)[:2], None), truth, draws=60)


@pytest.mark.parametrize(("positives", "negatives"), [(10, 1000), (70, 70), (130, 130)])
def test_the_exact_chance_of_a_miss_at_the_greatest_variance_is_below_delta(positives, negatives):
    positive = np.arange(positives + negatives) < positives
    counts, negatives = np.arange(positives + 1), np.zeros(negatives)
    found = [
        auc_of(np.r_[np.where(counts[1:] <= wins, 1.0, -1.0), negatives], positive, None)
        for wins in counts
    ]
    for side, sign in [("lower", 1), ("upper", -1)]:
        ends = np.array([each.limit(side, 0.05) for each in found])
        chances = [
            stats.binom.pmf(counts, positives, auc) @ (sign * ends > sign * auc)
            for auc in (ends - sign * 1e-9).clip(0, 1)
        ]
        assert 0.01 < max(chances) <= 0.0501


def test_many_rows_bring_it_near_the_normal_interval():
    rng, widths = np.random.default_rng(0), []
    for _ in range(8):
        scores, positive, _ = draw(rng, "normal", 5000, 50_000)
        found = auc_of(scores, positive, None)
        shares = np.sort(scores[~positive]).searchsorted(scores[positive]) / 50_000
        widths.append(np.ptp(limits(found)) / (2 * 1.645 * shares.std() * math.sqrt(1.1 / 5000)))
    assert found.estimate == pytest.approx(roc_auc_score(positive, scores), abs=1e-12)
    assert 1 < np.mean(widths) < 1.3


def test_a_perfect_ranking_pays_for_one_row_and_not_for_a_large_block():
    positive = np.arange(8000) < 4000
    assert auc_of(positive * 1.0, positive, None).limit("lower", 0.05) == pytest.approx(
        0.05 ** (1 / 4000)
    )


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


@pytest.mark.parametrize("shares", [(0, 0, 1), (0.3, 0.7, 0), (0.2, 0.3, 0.5), (0.05, 0.8, 0.15)])
def test_clusters_are_covered_where_their_kinds_rank_differently(shares):
    """A cluster's positives win or lose together, with a chance that depends on its kind."""
    rng, kinds = np.random.default_rng(0), np.repeat([0, 1, 2], np.multiply(shares, 60).astype(int))
    clusters, chance = np.repeat(np.arange(60), 4), np.array([0.95, 0, 0.6])[kinds]
    positive = np.where(kinds[clusters] == 2, np.arange(240) % 2 == 0, kinds[clusters] == 0)
    rivals = (kinds != 1) * (np.sum(kinds != 0) - (kinds == 2))

    def measure():
        wins = np.where(rng.random(60) < chance, 1.0, -1.0)
        return auc_of(wins[clusters] * positive, positive, clusters)

    assert_covers(measure, np.average(chance, weights=rivals), draws=100)


@pytest.mark.parametrize("clustered", [False, True])
def test_a_gain_is_paired_and_covered(clustered):
    rng, positive = np.random.default_rng(0), np.arange(300) % 3 == 0
    clusters = np.arange(300) // 3 if clustered else None

    def columns():
        noise = rng.normal(size=300)
        return noise + 1.5 * positive, noise + 1.2 * positive

    def measure():
        scores, baseline = columns()
        return auc_of(scores, positive, clusters, baseline)

    truth = stats.norm.cdf(1.5 / 2**0.5) - stats.norm.cdf(1.2 / 2**0.5)
    assert_covers(measure, truth, draws=60)
    scores, baseline = columns()
    gain = auc_of(scores, positive, None, baseline)
    difference = roc_auc_score(positive, scores) - roc_auc_score(positive, baseline)
    assert gain.estimate == pytest.approx(difference)
    assert np.ptp(limits(gain)) < np.ptp(limits(auc_of(scores, positive, None)))


@pytest.mark.parametrize("clusters", [None, np.arange(400) % 70, np.arange(400) % 6 * 3])
@pytest.mark.parametrize("has_baseline", [False, True])
def test_the_order_of_rows_and_the_names_of_clusters_change_nothing(clusters, has_baseline):
    rng = np.random.default_rng(0)
    positive, order = rng.random(400) < 0.3, rng.permutation(400)
    scores, baseline = np.round(rng.normal(size=(2, 400)) + positive, 1)
    first = auc_of(scores, positive, clusters, baseline if has_baseline else None)
    renamed = None if clusters is None else rng.permutation(70)[clusters][order]
    second = auc_of(
        scores[order], positive[order], renamed, baseline[order] if has_baseline else None
    )
    assert limits(second) == pytest.approx(limits(first), abs=1e-9)
    assert first.randomized
    assert first.growing is None


@pytest.mark.parametrize(("size", "clustered"), [(8, True), (15, False)])
def test_the_exact_chance_of_a_miss_is_below_delta_if_each_class_has_two_scores(size, clustered):
    # A pair is in order only if its positive is high and its negative low, so the AUC is a product.
    rows, positive = np.arange(size), np.arange(2 * size) < size
    cells = np.array(list(itertools.product(range(size + 1), repeat=2)))
    scores = [np.r_[np.where(rows < x, 3.0, 0), np.where(rows < y, 1.0, 4)] for x, y in cells]
    clusters = np.arange(2 * size) if clustered else None
    lows = np.array([auc_of(each, positive, clusters).limit("lower", 0.05) for each in scores])
    rates = np.array(list(itertools.product(np.linspace(0, 1, 61), repeat=2)))
    masses = stats.binom.pmf(cells, size, rates[:, None]).prod(2)
    assert 0.03 < np.sum(masses * (lows > rates.prod(1)[:, None]), axis=1).max() <= 0.05


def test_the_exact_chance_of_a_miss_is_below_delta_for_mixed_clusters_of_two_kinds():
    # Only a good cluster's positive outranks a negative, and only that of another good one.
    positive, clusters, counts = np.tile([True, False], 80), np.arange(160) // 2, np.arange(81)
    tables = [np.where(clusters < good, 1.0 + 2 * positive, 4.0 * ~positive) for good in counts]
    highs = np.array([auc_of(each, positive, clusters).limit("upper", 0.05) for each in tables])
    shares = np.linspace(0, 1, 401)[:, None]
    assert 0.03 < np.sum(stats.binom.pmf(counts, 80, shares) * (highs < shares**2), 1).max() <= 0.05
