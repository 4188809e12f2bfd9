"""Judges a measure's limits against a truth that is known."""

import numpy as np
from scipy import stats


def limits(measure, delta=0.05):
    return measure.limit("lower", delta), measure.limit("upper", delta)


def assert_covers(draw_measure, truth, draws, delta=0.25):
    """Neither limit misses significantly more often than `delta`, which is large to show it."""
    found = np.array([limits(draw_measure(), delta) for _ in range(draws)])
    misses = np.sum(found[:, 0] > truth), np.sum(found[:, 1] < truth)
    assert max(misses) <= stats.binom.isf(0.002, draws, delta), misses
    assert len(np.unique(found, axis=0)) > 1
