"""The ranking's pairs and intervals, against exact tests and against truths that are known."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

import genbound
from genbound.evaluation.compare.ranking import JointRanking


def errs(ranking, truths):
    low, high = ranking.intervals().T
    is_false = truths[:, None] <= truths
    return (ranking.order() & is_false).any() or (low > truths).any() or (high < truths).any()


def test_on_right_and_wrong_answers_it_is_the_sign_test_with_holms_steps():
    grades = np.random.default_rng(0).random((12, 900)) < np.linspace(0.4, 0.75, 12)[:, None]
    ranking, expected = JointRanking(grades * 1.0, 1, 0.05), np.zeros((12, 12), bool)
    tests = []
    for i, j in permutations(range(12), 2):
        wins, losses = np.sum(grades[i] > grades[j]), np.sum(grades[i] < grades[j])
        tests.append((stats.binom.cdf(losses, wins + losses, 0.5), i, j))
    for place, (p, i, j) in enumerate(sorted(tests)):
        if p > ranking.pairs_delta / (132 - place):
            break
        expected[i, j] = True
    assert 20 < expected.sum() < 66
    assert np.array_equal(ranking.order(), expected)
    assert ranking.pairs_delta + 24 * ranking.limit_delta == pytest.approx(0.05)


@pytest.mark.parametrize(("models", "items"), [(2, 8), (2, 300), (5, 60)])
def test_equal_models_are_seldom_ordered_although_one_nearly_always_wins(models, items):
    """Each has the mean 0.5: by a coin, steadily, or by rare large losses or gains."""
    rng, chances = np.random.default_rng(0), np.array([0.9, 1, 0.5, 0.52, 0.98])[:models, None]

    def draw():
        return JointRanking((rng.random((models, items)) < chances) * 0.5 / chances, 1, 0.4)

    misses = sum(errs(draw(), np.full(models, 0.5)) for _ in range(100))
    assert (items > 8) <= misses <= 40


def test_a_growing_ranking_holds_at_every_look_where_a_fixed_one_does_not():
    rng, misses = np.random.default_rng(0), np.zeros(2)
    for _ in range(60):
        grades = (rng.random((2, 1500)) < 0.5) * 1.0
        for growing in (0, 1):
            looks = (grades[:, :n] for n in np.geomspace(8, 1500, 30).astype(int))
            orders = (JointRanking(each, 1, 0.25, growing=growing).order() for each in looks)
            misses[growing] += any(order.any() for order in orders)
    assert misses[1] <= 0.2 * 60 < misses[0]


def test_the_order_for_each_item_follows_the_large_clusters():
    clusters = np.repeat(np.arange(400), np.where(np.arange(400) < 300, 1, 12))
    grades = np.array([clusters < 300, clusters >= 300]) * 1.0
    assert JointRanking(grades, 1, 0.05, clusters).order()[0, 1]
    assert JointRanking(grades, 1, 0.05, clusters, largest_cluster=12).order()[1, 0]


def test_a_fresh_set_of_the_planned_size_separates_neighbours():
    rng = np.random.default_rng(0)
    grades = (rng.random((3, 150)) < [[0.8], [0.7], [0.3]]) * 1.0
    first, second, last = genbound.compare(
        dict(zip("abc", grades, strict=True)), models=[*"abc"]
    ).models
    assert (second.items_needed, last.items_needed) == (None, None)

    def power(items):
        fresh = (grades[:, rng.integers(150, size=items)] for _ in range(100))
        return np.mean([JointRanking(each, 1, 0.05).order()[0, 1] for each in fresh])

    assert power(first.items_needed // 2) < 0.85 <= power(first.items_needed)


@settings(max_examples=25)
@given(
    arrays(float, st.tuples(st.integers(2, 4), st.integers(1, 4)), elements=st.floats(0, 10)),
    st.sampled_from([1, 40]),
    st.booleans(),
)
def test_any_grades_give_ranks_that_agree_with_the_pairs_and_estimates(grades, copies, growing):
    table = {f"m{place}": np.tile(each, copies) for place, each in enumerate(grades)}
    result = genbound.compare(table, models=list(table), grade_bound=10, growing=growing)
    for rank, model in enumerate(result.models, 1):
        assert 0 <= model.low <= model.estimate + 1e-12 <= model.high + 2e-12
        assert model.best_rank <= rank <= model.worst_rank
        assert model.best_rank == 1 + sum(pair.worse == model.name for pair in result.pairs)
    assert all(pair.difference > 0 for pair in result.pairs)
