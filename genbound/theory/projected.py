"""Theorem 1 applied to the scheme JL(d, c, ν), for L = R = B = 1, and the best scheme for it."""

import math
from typing import NamedTuple

import numpy as np

from genbound.numerics import Values, round_up, where
from genbound.numerics.search import EVALUATIONS, LARGEST_WHOLE, least_point
from genbound.theory.inputs import SMALLEST_SCALE, given
from genbound.theory.scheme import lost_share, noise_reach, product_error, scheme_cmi

_PASSES = 2
BEST_SCHEME_EVALUATIONS = 3 * _PASSES * EVALUATIONS
# The ratio c/ν that makes (c + ν)²·ln((c + ν)/ν) least: the root of 2·ln(1 + x) = x.
_BEST_RATIO = 2.5128624172523395
# A clip so small that the model is always zeroed.
_NO_MODEL = 1e-30


class Choice(NamedTuple):
    """A scheme, any part of which may be left open."""

    subspace: Values
    clip: Values
    noise: Values

    def filled(self, defaults: "Choice") -> "Choice":
        return Choice(*map(given, self, defaults))


def default_scheme(problem: str, n: Values) -> Choice:
    """Eq. 122 for the linear problems; the choice of Theorem 7's proof for the generalized one."""
    if problem != "generalized-linear":
        return Choice(1.0, 1.0, 0.4)
    root = np.ceil(np.sqrt(n))
    return Choice(root + (root * root < n), 1.1, 0.5)


def rate_and_distortion(generalized: bool, n: Values, scheme: Choice) -> tuple[Values, Values]:
    subspace, clip, noise = scheme
    rate = (clip + noise) * np.sqrt(scheme_cmi(n, *scheme) / n)
    if generalized:
        # Theorem 7, with the factor 2 of eq. 134 that eq. 147 drops.
        distortion = 2 * (product_error(subspace, clip) + noise * noise_reach(subspace))
        return math.sqrt(8) * rate, distortion
    # Theorem 3, with E‖Z − Z′‖² ≤ 2, E‖Z̄‖² ≤ 1/n and the exact distortion.
    return 2 * rate, lost_share(subspace, clip) / np.sqrt(n)


def unit_gap(generalized: bool, n: Values, scheme: Choice) -> Values:
    rate, distortion = rate_and_distortion(generalized, n, scheme)
    return round_up(rate + distortion)


def best_scheme(generalized: bool, n: Values, fixed: Choice, default: Choice) -> Choice:
    """The open parts of `fixed` that make the bound least. Never worse than `default`."""
    wide = 1e12 if generalized else 1.0
    zeroing = Choice(wide, _NO_MODEL, given(fixed.clip, _NO_MODEL) / _BEST_RATIO)
    # The CMI is capped, so at the smallest n it pays to add no noise at all.
    noiseless = Choice(wide, 1.0, SMALLEST_SCALE)
    best = fixed.filled(default)
    for rival in (zeroing, noiseless, _descend(generalized, n, fixed, best)):
        rival = fixed.filled(rival)
        wins = unit_gap(generalized, n, rival) < unit_gap(generalized, n, best)
        best = Choice(*(where(wins, *parts) for parts in zip(rival, best, strict=True)))
    return best


def _descend(generalized: bool, n: Values, fixed: Choice, start: Choice) -> Choice:
    """Coordinate descent in ln d, √(2d)·ln c and ln(c/ν), which barely interact."""
    zero = np.zeros(np.broadcast(n, *start).shape)
    point = [np.log(start.subspace) + zero, 2 + zero, math.log(_BEST_RATIO) + zero]
    ranges = [(0.0, math.log(LARGEST_WHOLE)), (-2.0, 10.0), (0.0, 6.0)]

    def scheme(log_subspace: Values, deviations: Values, log_ratio: Values) -> Choice:
        subspace = given(fixed.subspace, np.rint(np.exp(log_subspace)))
        clip = given(fixed.clip, np.exp(deviations / np.sqrt(2 * subspace)))
        return Choice(subspace, clip, given(fixed.noise, clip * np.exp(-log_ratio)))

    def improve(axis: int) -> None:
        def gap(probes: Values) -> Values:
            moved = [*point[:axis], probes, *point[axis + 1 :]]
            return unit_gap(generalized, n, scheme(*moved))

        point[axis] = least_point(gap, zero + ranges[axis][0], zero + ranges[axis][1])

    for axis in (1, 0, 2) * _PASSES:
        if fixed[axis] is None:
            improve(axis)
    return scheme(*point)
