"""The radius of dictionary change that is linear in the margin, and how far the code moves in it.

A is a set of atoms that holds the code z, whose residual is r. `margin` (τ) is the least slack
outside A, `sigma` (σ) the least singular value of A, and `longest` (L) the largest norm of an
atom. docs/derivations/stability.md derives every formula here.

For a given margin the best A holds just the atoms of smaller slack, so the candidates are the
prefixes of one order. A longer prefix has a larger margin and a smaller σ. One shifted Cholesky
factorisation finds the longest prefix whose σ is above a level, and proves it. The search is
branch and bound over that level.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from genbound.numerics.compiling import compiled
from genbound.numerics.notation import Floats, Indices
from genbound.numerics.rounding import SLACK, round_down, round_up
from genbound.sparse.analysis.gram import EPSILON, Gram, count_above
from genbound.sparse.analysis.margins import Fit
from genbound.sparse.solver.lanes import step

# Below this, rounding is no longer relative, and a radius is reported as zero.
SMALLEST_RADIUS = 1e-290
# The bound on the movement has a pole at σ.
NEAREST_TO_SIGMA = 0.99
_MAX_STEPS = 60
# The search proves that it is within _TOLERANCE of the best, and goes on while that is cheap.
_TOLERANCE = 0.02
_CHEAP_WORK = 4e4
_MAX_LEVELS = 200
# The first levels descend in short steps, which leaves a choice of smaller sets for other uses.
_SHORT_STEP = 0.88
_SHORT_STEPS = 24


@compiled()
def linear_radius(
    margin: float, sigma: float, code_norm: float, residual_norm: float, longest: float, cap: float
) -> float:
    """The largest ε ≤ `cap` with ε·rate(ε) < τ, where rate = ‖r‖ + (L+ε)·√(‖z‖² + ‖r‖²/(σ−ε)²)."""
    # Newton's method descends on a convex function, from a point that is above the root.
    radius = min(cap, NEAREST_TO_SIGMA * sigma, sigma / (1 + longest * residual_norm / margin))
    radius = min(radius, margin / max(residual_norm, longest * code_norm))
    rate = math.inf
    for turn in range(_MAX_STEPS):
        push = residual_norm / (sigma - radius)
        speed = math.sqrt(code_norm * code_norm + push * push)
        rate = residual_norm + (longest + radius) * speed
        if not radius * rate > margin * (1 + 1e-12) or turn == _MAX_STEPS - 1:
            break
        slope = speed + (longest + radius) * push * (push / speed) / (sigma - radius)
        radius -= (radius * rate - margin) / (rate + radius * slope)
    # The rate grows with ε, so this is below the root whether or not the descent has converged.
    safe = min(radius, margin / rate) * (1 - SLACK)
    return safe if safe > SMALLEST_RADIUS and rate < math.inf else 0.0


def movement(change: Any, sigma: Floats, code_norm: Floats, residual_norm: Floats) -> Floats:
    """At least ‖z̃ − z‖, for a change ε within the radius: ε·(‖z‖ + ‖r‖/(σ−ε))/(σ−ε)."""
    left = sigma - change
    return np.asarray(round_up((code_norm + residual_norm / left) / left * change))


def change_for_movement(
    allowed: Floats, sigma: Floats, code_norm: Floats, residual_norm: Floats
) -> Floats:
    """An ε whose `movement` is below `allowed`: a quadratic in u = ε/(σ−ε)."""
    push = residual_norm / sigma
    linear = code_norm + push
    ratio = 2 * allowed / (linear + np.hypot(linear, 2 * np.sqrt(push) * np.sqrt(allowed)))
    change = round_down(sigma / (1 + 1 / ratio))
    return np.where(change > SMALLEST_RADIUS, change, 0.0)


class Geometry(NamedTuple):
    """What the searches of all samples share."""

    gram: Gram
    l2: float
    # The largest radius reported: no two dictionaries with atoms up to `longest` differ by more.
    widest: float
    factor: Floats


class _Prefixes(NamedTuple):
    """One sample's atoms by growing slack, and what is known of each prefix of that order."""

    order: Indices
    margins: Floats
    code_norm: float
    residual_norm: float
    drift: float
    sigmas: Floats
    radii: Floats


@compiled()
def search_prefixes(
    geometry: Geometry,
    orders: Indices,
    margins: Floats,
    max_atoms: Indices,
    fit: Fit,
    sigmas: Floats,
    radii: Floats,
) -> None:
    """Fill `sigmas` and `radii`, which like `margins` are samples × prefix lengths, and zero."""
    for i in range(len(orders)):
        norms = fit.code_norm[i], fit.residual_norm[i], fit.drift[i]
        sample = _Prefixes(orders[i], margins[i], *norms, sigmas[i], radii[i])
        first = 0
        while first <= max_atoms[i] and not margins[i, first] > 0:
            first += 1
        if first > max_atoms[i]:
            continue
        # Within the set of all atoms there is nothing to stay on, so it is only a last resort.
        last = min(max_atoms[i], max(first, len(geometry.gram.matrix) - 1))
        top = geometry.gram.longest
        if first == 0:
            _record(geometry, sample, top, first)
        else:
            top = _search(geometry, sample, first, first, top, 0.5)
        if last > first and top > 0:
            _search(geometry, sample, max(first, 1), last, top, _SHORT_STEP)


@step
def _search(
    geometry: Geometry, sample: _Prefixes, first: int, last: int, top: float, descent: float
) -> float:
    """Search the lengths `first` to `last`, and levels below `top`. Returns a level above the
    first prefix's, or 0 if nothing could be proved."""
    # Intervals of levels, the prefix lengths at their ends, and the most that they can give.
    levels, lengths = np.empty((_MAX_LEVELS, 2)), np.empty((_MAX_LEVELS, 2), np.int64)
    ceilings = np.empty(_MAX_LEVELS)
    levels[0, 0], levels[0, 1], lengths[0, 0], lengths[0, 1] = 0.0, top, last, first - 1
    ceilings[0] = _radius(geometry, sample, top, last)
    best = max(sample.radii[first - 1], sample.radii[first], _record(geometry, sample, 0.0, last))
    work = 0.0
    for count in range(1, _MAX_LEVELS):
        at = ceilings[:count].argmax()
        if ceilings[at] <= best * (1 + (_TOLERANCE if work > _CHEAP_WORK else 1e-9)):
            break
        low, high, longer = levels[at, 0], levels[at, 1], lengths[at, 0]
        level = descent * high if low == 0 and count <= _SHORT_STEPS else (low + high) / 2
        length = count_above(
            geometry.gram.matrix, sample.order[:longer], level * level, geometry.factor
        )
        work += 400 + length * length * (4 + length / 6)
        if length >= first:
            best = max(best, _record(geometry, sample, level, length))
        else:
            top, length = level, first - 1
        levels[count, 0], levels[count, 1], levels[at, 1] = level, high, level
        lengths[count, 0], lengths[count, 1], lengths[at, 1] = length, lengths[at, 1], length
        for part in (at, count):
            ceilings[part] = 0.0
            if lengths[part, 0] > lengths[part, 1]:
                ceilings[part] = _radius(geometry, sample, levels[part, 1], lengths[part, 0])
    return top if best > 0 else 0.0


@step
def _record(geometry: Geometry, sample: _Prefixes, level: float, length: int) -> float:
    """Keep the certificate of a prefix that has passed at `level`, and return its radius."""
    radius, sigma = _radius(geometry, sample, level, length), _sigma(geometry, level, length)
    if radius > 0 and sigma > sample.sigmas[length]:
        sample.radii[length], sample.sigmas[length] = radius, sigma
    return radius


@step
def _radius(geometry: Geometry, sample: _Prefixes, level: float, length: int) -> float:
    sigma = _sigma(geometry, level, length)
    if sigma == 0:
        return 0.0
    return linear_radius(
        sample.margins[length],
        sigma,
        sample.code_norm + sample.drift / sigma,
        sample.residual_norm + sample.drift,
        geometry.gram.longest,
        geometry.widest,
    )


@step
def _sigma(geometry: Geometry, level: float, length: int) -> float:
    """The elastic net is the LASSO on atoms extended by √l2·I, which adds l2 to σ²."""
    if length == 0:
        return math.inf
    least = max(level * level - length * geometry.gram.entry_error, 0.0)
    return math.sqrt(least + geometry.l2) * (1 - 4 * EPSILON)
