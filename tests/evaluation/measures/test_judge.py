import numpy as np
import pytest

from genbound.evaluation.measures import UNIT, Proportion, Range, judged_mean
from tests.evaluation.measures.misses import assert_covers, limits
from tests.refusals import refused


def judged(rng, mean, on_passes, on_failures, checked=300, rows=6300):
    """True grades for the checked rows, and a judge that is right this often for all."""
    passed = rng.random(rows) < mean
    agrees = rng.random(rows) < np.where(passed, on_passes, on_failures)
    return np.where(np.arange(rows) < checked, passed, np.nan), (passed == agrees) * 1.0


@pytest.mark.parametrize(
    "case",
    [
        (0.99, 0.998, 0.8, 200, 2000),
        (0.7, 0.97, 0.5, 100, 1000),
        (0.5, 0.1, 0.1, 8, 40),
        (0.5, 0.95, 0.95, 100, 130),
    ],
)
def test_the_true_mean_is_covered_whatever_the_judge(case):
    rng = np.random.default_rng(0)
    assert_covers(lambda: judged_mean(*judged(rng, *case), None, UNIT), case[0], draws=100)


def test_a_gain_is_covered_although_the_judge_prefers_the_worse_model():
    rng = np.random.default_rng(0)

    def measure():
        model, baseline = judged(rng, 0.7, 0.8, 1, 80, 800), judged(rng, 0.6, 1, 0.5, 80, 800)
        return judged_mean(*np.subtract(model, baseline), None, Range(-1, 1))

    assert_covers(measure, 0.1, draws=100)


@pytest.mark.parametrize(("right", "rows", "factor"), [(0.96, 750, 1), (0.5, 300, 1.2)])
def test_a_good_judge_is_worth_many_rows_and_a_useless_one_costs_little(right, rows, factor):
    rng = np.random.default_rng(0)
    found = [judged_mean(*judged(rng, 0.7, right, right), None, UNIT) for _ in range(30)]
    alone = np.ptp(limits(Proportion(int(0.7 * rows), rows), 0.025))
    assert np.mean([np.ptp(limits(each, 0.025)) for each in found]) <= factor * alone


def test_checking_the_planned_number_of_rows_decides():
    rng = np.random.default_rng(0)
    first = judged_mean(*judged(rng, 0.7, 0.96, 0.96, 150, 3000), None, UNIT)
    planned = round(150 * first.growth_to_decide("lower", 0.05, first.estimate - 0.035))
    fresh = [
        judged_mean(*judged(rng, 0.7, 0.96, 0.96, planned, 3000), None, UNIT) for _ in range(60)
    ]
    assert 800 < planned < 1600
    assert np.mean([each.limit("lower", 0.05) >= 0.665 for each in fresh]) >= 0.85


@pytest.mark.parametrize("clusters", [None, np.arange(900) // 3])
def test_the_order_of_the_rows_changes_nothing(clusters):
    rng = np.random.default_rng(0)
    grades, judge = judged(rng, 0.7, 0.9, 0.9, 150, 900)
    judge, order = judge * rng.choice([0.1, 0.7, 0.9], 900), rng.permutation(900)
    renamed = None if clusters is None else 299 - clusters[order]
    shuffled = judged_mean(grades[order], judge[order], renamed, UNIT)
    assert limits(shuffled) == limits(judged_mean(grades, judge, clusters, UNIT))


def test_rows_chosen_by_the_judges_grade_are_refused():
    grades, judge = judged(np.random.default_rng(0), 0.7, 0.9, 0.9, 2000, 2000)
    grades[(judge == 1) & (np.arange(2000) > 300) | (np.arange(2000) > 1000)] = np.nan
    with refused("premise", "grade"):
        judged_mean(grades, judge, None, UNIT)


def test_a_cluster_that_is_checked_in_part_is_refused():
    grades, judge = judged(np.random.default_rng(0), 0.7, 0.9, 0.9, 10, 90)
    with refused("premise", "grade", "1 of the clusters"):
        judged_mean(grades, judge, np.arange(90) // 3, UNIT)


def test_with_every_row_checked_the_judge_plays_no_part():
    grades, judge = judged(np.random.default_rng(0), 0.7, 0.9, 0.9, 50, 50)
    assert limits(judged_mean(grades, judge, None, UNIT)) == limits(
        Proportion(int(grades.sum()), 50)
    )
