import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import f1_score

from genbound.evaluation.measures import ClassMean, Proportion, mean_f1
from tests.evaluation.measures.misses import assert_covers, limits


@pytest.mark.parametrize("sizes", [(5, 4, 6), (2, 3, 9), (1, 25), (3, 3, 2, 2)])
def test_the_exact_chance_of_a_miss_is_below_delta_for_any_recalls(sizes):
    cells = list(itertools.product(*(range(size + 1) for size in sizes)))
    lows = [ClassMean(list(map(Proportion, cell, sizes))).limit("lower", 0.2) for cell in cells]
    chances = [
        stats.binom.pmf(cells, sizes, recalls).prod(1) @ (lows > recalls.mean())
        for recalls in np.random.default_rng(0).beta(0.7, 0.5, (200, len(sizes)))
    ]
    assert 0.02 < max(chances) <= 0.2


@pytest.mark.parametrize(
    ("sizes", "factor"), [([1000] * 10, 1.4), (2000 // np.arange(1, 101), 2.3)]
)
def test_it_is_near_the_normal_limit(sizes, factor):
    hits = np.random.default_rng(0).binomial(sizes, 0.9)
    found = ClassMean(list(map(Proportion, hits, sizes)))
    normal = 1.645 * np.sqrt(np.sum(0.09 / np.array(sizes))) / len(sizes)
    assert normal < found.estimate - found.limit("lower", 0.05) < factor * normal


def test_a_class_without_rows_could_have_any_recall():
    seen = [Proportion(900, 1000)] * 3
    low, high = limits(ClassMean(seen))
    assert limits(ClassMean([*seen, Proportion(0, 0)])) == pytest.approx(
        (0.75 * low, 0.75 * high + 0.25)
    )


@pytest.mark.parametrize(("classes", "rows", "skew"), [(3, 30, 1), (6, 25, 0), (8, 600, 2)])
def test_mean_f1_is_covered_although_the_counts_are_random(classes, rows, skew):
    rng = np.random.default_rng(0)
    chances = rng.dirichlet(np.full(classes, 0.3), classes) + np.diag(rng.uniform(0, 4, classes))
    chances /= np.arange(1, classes + 1)[:, None] ** skew
    chances /= chances.sum()
    truth = np.mean(2 * chances.diagonal() / (chances.sum(0) + chances.sum(1)))

    def measure():
        cells = rng.choice(classes**2, rows, p=chances.ravel())
        return mean_f1(*np.divmod(cells, classes), range(classes))

    assert_covers(measure, truth, draws=60)


@pytest.mark.parametrize("classes", [3, 6])
def test_a_prediction_outside_the_classes_is_an_error_and_no_class(classes):
    rng, labels = np.random.default_rng(0), np.arange(120) % classes

    def predictions():
        return np.where(rng.random(120) < 0.6, labels, 9)

    some = predictions()
    expected = f1_score(labels, some, labels=range(classes), average="macro")
    assert mean_f1(labels, some, range(classes)).estimate == pytest.approx(expected)
    assert_covers(lambda: mean_f1(labels, predictions(), range(classes)), 0.75, draws=40)


def test_mean_f1_of_a_hundred_classes_is_near_its_estimate():
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(100), 100)
    predictions = np.where(rng.random(10_000) < 0.9, labels, rng.integers(100, size=10_000))
    found = mean_f1(labels, predictions, range(100))
    assert found.estimate == pytest.approx(f1_score(labels, predictions, average="macro"))
    assert 0.005 < found.estimate - found.limit("lower", 0.05) < 0.008
    assert found.randomized


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.integers(5, 12), st.integers(1, 30))
def test_mean_f1_depends_neither_on_the_names_of_classes_nor_on_the_order(seed, classes, wrong):
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(classes), 8)
    predictions = labels.copy()
    predictions[rng.choice(len(labels), wrong)] = rng.integers(classes, size=wrong)
    names, order = rng.permutation(classes), rng.permutation(len(labels))
    renamed = mean_f1(names[labels][order], names[predictions][order], range(classes))
    assert limits(renamed) == limits(mean_f1(labels, predictions, range(classes)))
