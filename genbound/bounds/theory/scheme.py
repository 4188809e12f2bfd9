"""The scheme JL(d, c, ν): what it reveals, what it distorts, and the gap that Theorem 1 gives it.

`subspace` is the paper's d, `clip` its c and `noise` its ν. T_d is the upper tail of χ²_d.
Models and samples lie in the unit ball, and the loss has Lipschitz constant 1.
"""

import math
from typing import NamedTuple

import numpy as np

from genbound.bounds.theory.information import capped
from genbound.bounds.theory.inputs import SMALLEST_SCALE, given
from genbound.numerics import Values, chi_mean, round_up, where
from genbound.numerics.search import EVALUATIONS, LARGEST_WHOLE, least_point
from genbound.numerics.tails import chi2_beyond, chi2_within
from genbound.operations.formula import Premise

# Theorems 6, 8 and 9 use these (eq. 189).
DEFAULT_CLIP, DEFAULT_NOISE = 1.1, 0.4

_PASSES = 2
BEST_SCHEME_EVALUATIONS = 3 * _PASSES * EVALUATIONS
# The ratio c/ν that makes (c + ν)²·ln((c + ν)/ν) least: the root of 2·ln(1 + x) = x.
_BEST_RATIO = 2.5128624172523395
# A clip so small that the model is always zeroed.
_NO_MODEL = 1e-30

INDEPENDENT_PROJECTION = Premise(
    "independent-projection", "The projection Θ is drawn without looking at the data."
)


def scheme_information(subspace: Values, clip: Values, noise: Values) -> Values:
    """d·ln((c + ν)/ν) (eq. 84), rounded up: also the KL divergence from the uniform prior."""
    return round_up(subspace * np.log1p(clip / noise))


def scheme_cmi(n: Values, subspace: Values, clip: Values, noise: Values) -> Values:
    """K, the bound on the scheme's CMI."""
    return capped(scheme_information(subspace, clip, noise), n)


def zeroing_chance(subspace: Values, clip: Values) -> Values:
    """T_d(dc²): the chance that the clip zeroes a model of norm 1."""
    return chi2_beyond(subspace, 2 * np.log(clip))


def lost_share(subspace: Values, clip: Values) -> Values:
    """T_{d+2}(dc²): the share of ⟨w, z⟩ that the clip removes on average over Θ."""
    return chi2_beyond(subspace + 2, 2 * np.log(clip) - np.log1p(2 / subspace))


def product_error(subspace: Values, clip: Values) -> Values:
    """T_d(dc²) + √(2/d), which bounds E|⟨w, z⟩ − ⟨U, Θᵀz⟩| (eq. 136 and 140)."""
    return zeroing_chance(subspace, clip) + np.sqrt(2 / subspace)


def noise_reach(subspace: Values) -> Values:
    """Lemma 4: E|V₁|/ν = Γ(d/2 + 1)/(√π·Γ((d + 3)/2))."""
    return round_up(math.sqrt(2 / math.pi) / chi_mean(subspace + 2), 1e-13)


def squared_norm(
    dimension: Values, subspace: Values, clip: Values, noise: Values, norm: Values
) -> Values:
    """E‖ΘŴ‖² for a model of this norm: the exact form of Lemma 2."""
    log_ratio = 2 * np.log(clip / norm)
    along = (1 + 2 / subspace) * chi2_within(subspace + 4, log_ratio - np.log1p(4 / subspace))
    across = chi2_within(subspace + 2, log_ratio - np.log1p(2 / subspace)) / subspace
    return norm**2 * (along + (dimension - 1) * across) + dimension * noise**2 / (subspace + 2)


class SchemeChoice(NamedTuple):
    """A scheme, any part of which may be left open."""

    subspace: Values
    clip: Values
    noise: Values

    def filled(self, defaults: "SchemeChoice") -> "SchemeChoice":
        return SchemeChoice(*map(given, self, defaults))


def default_scheme(problem: str, n: Values) -> SchemeChoice:
    """Eq. 122 for the linear problems; the choice of Theorem 7's proof for the generalized one."""
    if problem != "generalized-linear":
        return SchemeChoice(1.0, 1.0, 0.4)
    root = np.ceil(np.sqrt(n))
    return SchemeChoice(where(root * root < n, root + 1, root), 1.1, 0.5)


def rate_and_distortion(
    generalized: bool, n: Values, scheme: SchemeChoice
) -> tuple[Values, Values]:
    """The two terms of Theorem 1: for what the scheme reveals, and for what it changes."""
    subspace, clip, noise = scheme
    rate = (clip + noise) * np.sqrt(scheme_cmi(n, *scheme) / n)
    if generalized:
        # Theorem 7, with the factor 2 of eq. 134 that eq. 147 drops.
        distortion = 2 * (product_error(subspace, clip) + noise * noise_reach(subspace))
        return math.sqrt(8) * rate, distortion
    # Theorem 3, with E‖Z − Z′‖² ≤ 2, E‖Z̄‖² ≤ 1/n and the exact distortion.
    return 2 * rate, lost_share(subspace, clip) / np.sqrt(n)


def unit_gap(generalized: bool, n: Values, scheme: SchemeChoice) -> Values:
    """The bound on the expected gap when the loss, the model and the samples all have scale 1."""
    rate, distortion = rate_and_distortion(generalized, n, scheme)
    return round_up(rate + distortion)


def best_scheme(
    generalized: bool, n: Values, fixed: SchemeChoice, default: SchemeChoice
) -> SchemeChoice:
    """The open parts of `fixed` that make the bound least. Never worse than `default`."""
    wide = 1e12 if generalized else 1.0
    zeroing = SchemeChoice(wide, _NO_MODEL, given(fixed.clip, _NO_MODEL) / _BEST_RATIO)
    # The CMI is capped, so at the smallest n it pays to add no noise at all.
    noiseless = SchemeChoice(wide, 1.0, SMALLEST_SCALE)
    best = fixed.filled(default)
    for rival in (zeroing, noiseless, _descend(generalized, n, fixed, best)):
        rival = fixed.filled(rival)
        wins = unit_gap(generalized, n, rival) < unit_gap(generalized, n, best)
        best = SchemeChoice(*(where(wins, *parts) for parts in zip(rival, best, strict=True)))
    return best


def _descend(
    generalized: bool, n: Values, fixed: SchemeChoice, start: SchemeChoice
) -> SchemeChoice:
    """Coordinate descent in ln d, √(2d)·ln c and ln(c/ν), which barely interact."""
    zero = np.zeros(np.broadcast(n, *start).shape)
    point = [np.log(start.subspace) + zero, 2 + zero, math.log(_BEST_RATIO) + zero]
    ranges = [(0.0, math.log(LARGEST_WHOLE)), (-2.0, 10.0), (0.0, 6.0)]

    def scheme(log_subspace: Values, deviations: Values, log_ratio: Values) -> SchemeChoice:
        subspace = given(fixed.subspace, np.rint(np.exp(log_subspace)))
        clip = given(fixed.clip, np.exp(deviations / np.sqrt(2 * subspace)))
        return SchemeChoice(subspace, clip, given(fixed.noise, clip * np.exp(-log_ratio)))

    def improve(axis: int) -> None:
        def gap(probes: Values) -> Values:
            moved = [*point[:axis], probes, *point[axis + 1 :]]
            return unit_gap(generalized, n, scheme(*moved))

        point[axis] = least_point(gap, zero + ranges[axis][0], zero + ranges[axis][1])

    for axis in (1, 0, 2) * _PASSES:
        if fixed[axis] is None:
            improve(axis)
    return scheme(*point)
