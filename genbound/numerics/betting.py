"""A limit on a mean that holds however often a growing sample is looked at.

A gambler bets a fixed share of their wealth, on each value in turn, that it will exceed t. If the
mean is at most t, the wealth ever reaches 1/δ with chance at most δ (Ville 1939). The wealth is a
product, so it does not depend on the values' order.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from genbound.numerics.notation import Floats
from genbound.numerics.search import least_safe

# The wealth is split among several bets. Large ones decide soon where the mean is far from t, and
# small ones where it is near. The scaled ones are in units of a coin's standard deviation at t.
# Changing any of these would void the looks that users have already taken.
_PLAIN_BETS, _SCALED_BETS = np.array([0.95, 0.5, 0.16, 0.04]), 0.25 / 2.2 ** np.arange(8)
_MAX_SCALED_BET = 0.9
_LOG_SPLIT = np.log(np.array([14, 10, 2, 1, 12, 12, 11, 10, 9, 8, 7, 4]) / 100)
_MAX_DISTINCT = 512


class Stakes(NamedTuple):
    """What is bet on: values, the weight of each (at most 1), and how often each occurs."""

    values: Floats
    weights: Floats
    repeats: Floats

    @classmethod
    def of(cls, values: Floats) -> Self:
        """Equally weighted values. Very many are each split between two neighbours on a grid.

        That keeps their mean, and the logarithm is concave, so it can only lower the wealth.
        """
        distinct, counts = np.unique(values, return_counts=True)
        if len(distinct) <= _MAX_DISTINCT:
            return cls(distinct, np.ones(len(distinct)), counts.astype(float))
        # Half of the grid follows the values, and half is even, for a long thin tail.
        even = np.linspace(distinct[0], distinct[-1], _MAX_DISTINCT // 2)
        grid = np.union1d(distinct[:: 2 * len(distinct) // _MAX_DISTINCT], even)
        places = np.interp(distinct, grid, np.arange(len(grid)))
        left = np.minimum(places.astype(np.intp), len(grid) - 2)
        moved = counts * (places - left)
        repeats = np.bincount(left, counts - moved, len(grid)) + np.bincount(left + 1, moved)
        return cls(grid, np.ones(len(grid)), repeats.astype(float))


def log_wealth(stakes: Stakes, mean: float, low: float, high: float) -> float:
    """The log of the evidence, never more, that the true mean exceeds `mean`.

    Every possible value lies from `low` to `high`, and `low` < `mean`. It falls as `mean` rises.
    """
    returns = stakes.weights * (stakes.values - mean) / (mean - low)
    odds = (mean - low) / (high - mean) if mean < high else math.inf
    bets = np.r_[_PLAIN_BETS, np.minimum(_SCALED_BETS * math.sqrt(odds), _MAX_SCALED_BET)]
    logs = np.log1p(np.multiply.outer(bets, returns))
    rounding = 1e-11 * (1 + np.abs(logs) @ stakes.repeats)
    return float(np.logaddexp.reduce(logs @ stakes.repeats - rounding + _LOG_SPLIT))


def betting_lower(stakes: Stakes, delta: float, low: float, high: float) -> float:
    """The mean is at least this at every look, but with probability `delta` in all."""
    estimate = float(np.average(stakes.values, weights=stakes.weights * stakes.repeats))
    nearest = low + 1e-12 * max(estimate - low, abs(low))
    if nearest >= estimate:
        return low

    def surplus(negated: float) -> float:
        # The signed root is nearly linear in the mean, which speeds the search.
        wealth = log_wealth(stakes, -negated, low, high)
        return math.copysign(math.sqrt(abs(wealth)), wealth) - math.sqrt(-math.log(delta))

    return -least_safe(surplus, -estimate, -nearest, otherwise=-low)
