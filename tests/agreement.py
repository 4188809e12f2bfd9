"""Statistical comparisons. Seeds are fixed, and the margins would pass almost any seed."""

import math

from scipy.stats import ks_2samp

from genbound.numerics.monte_carlo import estimate


def assert_near(found, expected, slack=0.0):
    """An Estimate is within four standard errors of a number."""
    assert abs(found.mean - expected) <= 4 * found.standard_error + slack


def assert_same_mean(found, samples, slack=1e-6):
    other = estimate(samples)
    error = math.hypot(found.standard_error, other.standard_error)
    assert abs(found.mean - other.mean) <= 4 * error + slack


def assert_same_law(first, second):
    # Rounding keeps float32 from splitting the atoms of a discrete law.
    first, second = (each.astype(float).round(4) for each in (first, second))
    assert ks_2samp(first, second, method="asymp").pvalue > 1e-4
