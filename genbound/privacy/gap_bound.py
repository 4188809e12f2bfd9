"""From the information that single runs reveal to a bound on the expected gap.

Theorem 10 has an expectation inside its root, so the mean of the runs' own roots is too small.
Here the runs are averaged first, which by Jensen's inequality errs upward, and only that mean is
capped at ln 2: one run's sum may exceed ln 2, and capping it would lower the mean.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from genbound.numerics import kl_upper
from genbound.numerics.monte_carlo import estimate, interval
from genbound.numerics.notation import LN2
from genbound.reports.rounding import Interval


@dataclass(frozen=True)
class GapBound:
    """An estimate of a bound. One run gives no standard error and no interval."""

    value: float
    standard_error: float | None
    interval: Interval | None

    def plus(self, term: float) -> "GapBound":
        ends = self.interval and [end + term for end in self.interval]
        return GapBound(self.value + term, self.standard_error, ends)


def information_bound(information: ArrayLike, delta: float, loss_bound: float = 1.0) -> GapBound:
    """C·√(2·min(ln 2, mean I)). `information` holds each run's mean over its pairs, in nats."""
    nats = np.asarray(information, dtype=np.float64)
    value, ends = loss_bound * _root(1.0, nats.mean()), interval(nats, delta)
    return GapBound(
        value,
        _standard_error(value, _relative(nats, LN2)),
        ends and [loss_bound * _root(1.0, end) for end in ends],
    )


def spread_bound(information: ArrayLike, spread: ArrayLike, pairs: int, delta: float) -> GapBound:
    """√(2·mean spread·min(ln 2, mean I)): Corollary 1, for a loss in [0, 1].

    `spread` holds each run's mean of (member's loss − ghost's loss)² over its `pairs` pairs.
    """
    nats, squares = np.asarray(information, np.float64), np.asarray(spread, np.float64)
    value = _root(squares.mean(), nats.mean())
    nats_ends, squares_ends = interval(nats, delta / 2), interval(squares, delta / 2)
    if nats_ends is None or squares_ends is None:
        return GapBound(value, None, None)
    # Runs that agree by chance, say in seeing no error at all, do not make the spread certain.
    budget = (math.log(4) - math.log(delta)) / (pairs * len(squares))
    widest = min(1.0, max(squares_ends[1], float(kl_upper(squares.mean(), budget))))
    return GapBound(
        value,
        _standard_error(value, _relative(nats, LN2) + _relative(squares, math.inf)),
        [_root(squares_ends[0], nats_ends[0]), _root(widest, nats_ends[1])],
    )


def _root(spread: float, information: float) -> float:
    return math.sqrt(2 * max(spread, 0.0) * min(max(information, 0.0), LN2))


def _relative(samples: np.ndarray, cap: float) -> np.ndarray:
    """Each run's pull on the logarithm of the capped mean."""
    mean = samples.mean()
    return samples / mean if 0 < mean <= cap else np.zeros_like(samples)


def _standard_error(value: float, pulls: np.ndarray) -> float | None:
    """By the delta method: a root moves by half the relative change of what is under it."""
    error = estimate(pulls).standard_error
    return None if error is None else value * error / 2
