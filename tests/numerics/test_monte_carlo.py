import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from genbound.numerics import monte_carlo as mc


def test_a_trial_depends_on_its_seed_stream_and_index_alone():
    keys = [(0, "a", 0), (1, "a", 0), (0, "b", 0), (0, "a", 1), (2**53, "a", 0)]
    draws = [mc.trial_generator(*key).random() for key in keys]
    assert len(set(draws)) == len(keys)
    assert draws == [mc.trial_generator(*key).random() for key in keys]


@given(st.integers(1, 10**8), st.floats(0, 1e6))
def test_shards_hold_every_trial_once_in_even_runs(trials, seconds):
    shards = mc.trial_shards(trials, seconds)
    assert [shard.start for shard in shards] + [trials] == [0] + [shard.stop for shard in shards]
    assert max(map(len, shards)) - 1 <= min(map(len, shards)) >= 1
    assert len(shards) <= mc.MAX_SHARDS
    assert len(shards) % 2 == 0 or len(shards) in (1, trials)


def test_joined_shards_equal_one_run():
    def measure(trials):
        return {"pair": np.array([mc.trial_generator(3, "t", trial).random(2) for trial in trials])}

    parts = [measure(shard) for shard in mc.trial_shards(5, 0.3)]
    assert len(parts) > 1
    np.testing.assert_array_equal(mc.join(parts)["pair"], measure(range(5))["pair"])


def test_the_standard_error_is_scipys_and_needs_two_trials():
    assert mc.estimate([1, 2, 7]).standard_error == pytest.approx(stats.sem([1, 2, 7]))
    assert mc.estimate([3]).standard_error is None
    assert mc.interval([3]) is None
    assert mc.interval([3, 3]) == [3, 3]


def test_a_symmetric_sample_gets_students_interval():
    expected = stats.t.interval(0.9, 2, 2, stats.sem([1, 2, 3]))
    assert mc.interval([1, 2, 3], 0.1) == pytest.approx(expected)


def test_the_interval_covers_a_skewed_mean_on_its_long_side():
    samples = np.random.default_rng(0).exponential(size=(2000, 20))
    misses = sum(mc.interval(row)[1] < 1 for row in samples)
    students = samples.mean(axis=1) + stats.t.isf(0.025, 19) * stats.sem(samples, axis=1)
    assert misses < 0.7 * (students < 1).sum()
    assert stats.binomtest(misses, 2000, 0.04, alternative="greater").pvalue > 1e-3


def test_the_smallest_delta_gives_a_finite_interval():
    assert all(map(math.isfinite, mc.interval([0, 1, 5], 5e-324)))


def test_the_delta_method_matches_the_spread_over_repeats():
    columns = np.random.default_rng(1).gamma(2, size=(300, 2, 100))
    found = [
        mc.estimate(mc.linearised(lambda a, b: math.sqrt(a * b), x, x + y)) for x, y in columns
    ]
    x, y = columns[0].mean(axis=1)
    assert found[0].mean == pytest.approx(math.sqrt(x * (x + y)))
    spread = np.std([each.mean for each in found])
    assert np.mean([each.standard_error for each in found]) == pytest.approx(spread, rel=0.15)
