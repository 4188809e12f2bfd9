import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from genbound.privacy.gap_bound import information_bound, spread_bound


def test_runs_are_averaged_before_the_root():
    bound = information_bound([0.0, 0.08], delta=0.05, loss_bound=3)
    assert bound.value == pytest.approx(3 * math.sqrt(2 * 0.04))


def test_only_the_mean_is_capped():
    assert information_bound([1.0, 0.0], 0.05).value == pytest.approx(1.0)
    assert information_bound([1.0, 2.0], 0.05).value == pytest.approx(math.sqrt(2 * math.log(2)))


def test_one_run_gives_no_interval():
    for bound in (information_bound([0.02], 0.05), spread_bound([0.02], [1.0], 10, 0.05)):
        assert (bound.value, bound.standard_error, bound.interval) == (0.2, None, None)
        assert bound.plus(0.3).value == 0.5


def test_runs_that_saw_no_error_do_not_make_the_spread_certain():
    bound = spread_bound([0.1, 0.1], [0.0, 0.0], pairs=20, delta=0.05)
    assert bound.value == 0
    assert bound.interval[1] > 0.1


def test_the_interval_covers_and_the_standard_error_is_the_spread_of_the_estimate():
    generator = np.random.default_rng(0)
    bounds = []
    for _ in range(600):
        nats = generator.gamma(4, 0.02 / 4, 12)
        bounds.append(spread_bound(nats, nats * generator.uniform(4, 6, 12), 1000, 0.1))
    truth = math.sqrt(2 * 0.02 * 0.1)
    misses = sum(not bound.interval[0] <= truth <= bound.interval[1] for bound in bounds)
    assert binomtest(misses, len(bounds), 0.1, alternative="greater").pvalue > 0.01
    claimed = np.sqrt(np.mean([bound.standard_error**2 for bound in bounds]))
    assert claimed == pytest.approx(np.std([bound.value for bound in bounds]), rel=0.1)


@given(
    st.lists(st.tuples(st.floats(0, 50), st.floats(0, 1)), min_size=2, max_size=6),
    st.floats(0, 1, exclude_min=True, exclude_max=True),
)
def test_the_interval_is_finite_and_holds_the_value(runs, delta):
    nats, squares = zip(*runs, strict=True)
    for bound in (information_bound(nats, delta), spread_bound(nats, squares, 7, delta)):
        assert 0 <= bound.interval[0] <= bound.value <= bound.interval[1] < 1.18
        assert math.isfinite(bound.standard_error)
