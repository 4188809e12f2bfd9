"""Searches for a least point. Most run on every point of a grid at once."""

from collections.abc import Callable
from functools import cache

import numpy as np

from genbound.numerics.elementwise import Values, maximum, minimum, where

LARGEST_WHOLE = 2.0**53
_FIRST_PROBES, _ZOOMS = 13, 5
_NEIGHBOURS = np.arange(-3, 4) / 4
# How often `least_point` evaluates its objective for each point.
EVALUATIONS = _FIRST_PROBES + _ZOOMS * len(_NEIGHBOURS)


def least_whole(meets: Callable[[Values], Values]) -> Values:
    """The least of 1, 2, … 2⁵³ from which on `meets` holds; 2⁵³ if it never does."""
    low, high = np.float64(0), np.float64(LARGEST_WHOLE)
    while (unsettled := high - low > 1).any():
        # Halving the logarithm first finds small answers in few steps.
        middle = where(high > 4 * low + 4, np.sqrt((low + 1) * high), low + (high - low) / 2)
        middle = np.floor(middle)
        met = meets(maximum(middle, 1.0))
        low, high = where(unsettled & ~met, middle, low), where(unsettled & met, middle, high)
    return high


def least_point(objective: Callable[[Values], Values], low: Values, high: Values) -> Values:
    """Where `objective` is least between `low` and `high`, by an even grid that zooms in.

    The probes lie along a new first axis. `low` and `high` must have the shape of the answer.
    """
    spacing = (high - low) / (_FIRST_PROBES - 1)
    best, offsets = low, np.arange(float(_FIRST_PROBES))
    for zoom in range(_ZOOMS + 1):
        probes = minimum(maximum(best + np.multiply.outer(offsets, spacing), low), high)
        chosen = offsets[np.argmin(objective(probes), axis=0)]
        best = minimum(maximum(best + chosen * spacing, low), high)
        spacing, offsets = spacing / (4 if zoom else 1), _NEIGHBOURS
    return best


def least_safe(
    surplus: Callable[[float], float], below: float, above: float, otherwise: float
) -> float:
    """Nearly the least point at which a rising `surplus` is not negative; `otherwise` if none is.

    The answer is a point at which that was seen, so an inexact search errs on the safe side.
    """
    from scipy.optimize import brentq

    safe = [otherwise]

    @cache
    def noting(point: float) -> float:
        if (value := surplus(point)) >= 0:
            safe.append(point)
        return value

    if noting(below) < 0 < noting(above):
        brentq(noting, below, above, xtol=1e-12 * (above - below), maxiter=200, disp=False)
    return min(safe)
