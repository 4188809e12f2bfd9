"""Gaffke's confidence limit on the mean of independent values in a known range.

For values in [0, 1], append a 1. The upper limit is the (1 − δ)-quantile of Σ Dᵢxᵢ, with D uniform
on the simplex (Gaffke 2005; its coverage is proved by Vlassis and Thomas, arXiv 2607.08415). That
sum reaches m exactly when S = Σ (xᵢ − m)Eᵢ ≥ 0, for independent exponentials E.
"""

import cmath
import math
from functools import partial

import numpy as np

from genbound.numerics import clopper_pearson_lower, clopper_pearson_upper, round_up
from genbound.numerics.elementwise import over_vector, step
from genbound.numerics.notation import Floats
from genbound.numerics.search import least_safe

_EPSILON = 2.0**-52
_MAX_RACED = 250
# From this many values on, a first guess that proves safe and this near the limit, in standard
# deviations, is kept.
_GUESS_FROM, _NEAR_ENOUGH = 20_000, 1e-4
_MAX_NODES = 1 << 18
# Factors 1 − i·t·b with |t·b| below this go into one power series.
_SERIES_RADIUS = 0.25
# Lets sums be vectorized. The allowance for rounding holds in any order.
_ANY_ORDER = {"reassoc", "contract"}


def gaffke_upper(values: Floats, delta: float, candidates: float = 1, high: float = 1.0) -> float:
    """The mean is at most this, but with probability delta/candidates. Never below the exact limit.

    No possible value may exceed `high`, which must not come from the data.
    """
    least, tops = float(values.min()), int(np.count_nonzero(values == high))
    if tops == len(values):
        return high
    if tops + np.count_nonzero(values == least) == len(values):
        share = float(clopper_pearson_upper(tops, len(values), delta, candidates))
        if least == 0 and high == 1:
            return share
    else:
        unit = np.append(values, high)
        unit -= least
        unit /= high - least
        share = _quantile(unit, math.log(delta) - math.log(candidates))
    rise = round_up(share * (high - least), 8 * _EPSILON)
    return min(high, float(round_up(least + rise, 2 * _EPSILON)))


def gaffke_lower(values: Floats, delta: float, candidates: float = 1, low: float = 0.0) -> float:
    """The mean is at least this, if no possible value is below `low`."""
    ones = int(np.count_nonzero(values == 1))
    if low == 0 and ones == np.count_nonzero(values):
        return float(clopper_pearson_lower(ones, len(values), delta, candidates))
    return 0.0 - gaffke_upper(-values, delta, candidates, high=-low)


def gaffke_ratio_upper(values: Floats, weights: Floats, delta: float, high: float) -> float:
    """E[weight·value]/E[weight] is at most this, but with probability `delta`.

    No possible weight may exceed 1, nor any value `high`. The ratio is below t exactly when
    weight·(value − t) has a negative mean, and the evidence for that grows with t.
    """
    estimate, wanted = float(np.average(values, weights=weights)), _score(math.log(delta) - 1e-11)

    def surplus(ratio: float) -> float:
        return _score(gaffke_log_tail(weights * (values - ratio), 0.0, high - ratio)) - wanted

    return high if estimate >= high else least_safe(surplus, estimate, high, otherwise=high)


def gaffke_log_tail(values: Floats, mean: float, high: float) -> float:
    """The log of a p-value, never less, against the hypothesis that the mean is `mean` or more.

    No possible value may exceed `high`.
    """
    least = float(values.min())
    if mean <= least:
        return 0.0
    limit = (mean - least) / (high - least) * (1 - 16 * _EPSILON)
    return min(0.0, _log_tail((np.append(values, high) - least) / (high - least), limit))


def _log_tail(unit: Floats, limit: float) -> float:
    """ln P(Σ Dᵢxᵢ ≥ limit), never less, for values in [0, 1] that end with the appended 1."""
    if limit >= 1:
        return -math.inf
    if limit >= unit[:-1].max():
        # Only the appended 1 counts for S, and it outlasts each other term independently.
        exact = _exact_log_tail(unit[:-1], limit, 1 / (1 - limit))
        return exact + 8 * _EPSILON * (len(unit) + 200 - exact)
    method = _log_tail_by_race if len(unit) <= _MAX_RACED else _log_tail_by_inversion
    return method(unit, limit)


def _score(log_tail: float) -> float:
    """A tail as a normal score, on which scale it is nearly linear in the limit."""
    from scipy.special import ndtri_exp

    return -float(ndtri_exp(min(max(log_tail, -1e4), -1e-300)))


def _quantile(unit: Floats, log_delta: float) -> float:
    """The least m, among those tried, at which an upper bound on P(Σ Dᵢxᵢ ≥ m) is at most δ."""
    count, mean = len(unit), float(unit.mean())
    squares, cubes = _central_sums(unit, mean)
    spread, wanted = math.sqrt(squares / count / (count + 1)), _score(log_delta - 1e-11)

    def surplus(limit: float) -> float:
        return _score(_log_tail(unit, limit)) - wanted

    if count >= _GUESS_FROM:
        skew = 2 * cubes / (count * (count + 1) * (count + 2)) / spread**3
        slack = _NEAR_ENOUGH * min(1, abs(wanted))
        guess = mean + spread * (wanted + skew * (wanted**2 - 1) / 6 + slack / 2)
        if abs(skew) < 0.1 and 0 <= surplus(guess) <= slack:
            return min(1.0, guess)
    # The sum has a log-concave law, so it strays r deviations with chance at most e^(1 − r).
    below = max(0.0, mean - spread * (1 - math.log(-math.expm1(log_delta))))
    above = min(1.0, mean + spread * (1 - log_delta))
    return least_safe(surplus, below, above, otherwise=1.0)


@partial(over_vector, fastmath=_ANY_ORDER)
def _central_sums(values: Floats, mean: float) -> tuple[float, float]:
    squares = cubes = 0.0
    for i in range(len(values)):
        gap = values[i] - mean
        squares += gap * gap
        cubes += gap * gap * gap
    return squares, cubes


@over_vector
def _log_tail_by_race(unit: Floats, limit: float) -> float:
    """ln P(S ≥ 0), never less: S's positive terms must outlast its negative ones.

    Of two exponential clocks with means a and b, the second rings first with chance a/(a + b).
    """
    gains, losses = unit[unit > limit] - limit, limit - unit[unit < limit]
    # Entry j: the chance of winning with j losses left. The scale keeps tiny chances normal.
    scale = 2.0**900
    chances = np.zeros(len(losses) + 1)
    chances[0] = scale
    for gain in gains:
        for j, loss in enumerate(losses):
            share = 1 / (gain + loss)
            chances[j + 1] = gain * share * chances[j] + loss * share * chances[j + 1]
    return math.log(chances[-1] + 1e-300) - math.log(scale) + 8 * _EPSILON * (len(unit) + 200)


@partial(step, fastmath=_ANY_ORDER)
def _tilt(unit: Floats, limit: float, shift: float, tilted: Floats) -> tuple[float, float, float]:
    """Fills in the terms' means b under the weight e^(shift·S), and gives Σb, Σb² and Σ|b|."""
    total = squares = sizes = 0.0
    for i in range(len(unit)):
        gap = unit[i] - limit
        tilted[i] = gap / (1 - shift * gap)
        total += tilted[i]
        squares += tilted[i] * tilted[i]
        sizes += abs(tilted[i])
    return total, squares, sizes


@step
def _saddle(unit: Floats, limit: float, tilted: Floats) -> tuple[float, float, float]:
    """Roughly the c at which E[e^(cS)]/c is least, with Σb² and Σ|b| there. Any c is sound."""
    below, above = 0.0, 1 / (1 - limit)
    total, squares, sizes = _tilt(unit, limit, 0.0, tilted)
    stride = (math.sqrt(total * total + 4 * squares) - total) / (2 * squares)
    shift = 0.0
    for _ in range(100):
        shift = shift + stride if below < shift + stride < above else (below + above) / 2
        total, squares, sizes = _tilt(unit, limit, shift, tilted)
        slope, curvature = total - 1 / shift, squares + 1 / shift**2
        if slope * slope < 0.01 * curvature:
            break
        below, above = (shift, above) if slope < 0 else (below, shift)
        stride = -slope / curvature
    return shift, squares, sizes


@step
def _log_transform(unit: Floats, limit: float, shift: float) -> float:
    """ln E[e^(shift·S)], with few logarithms."""
    total, product = 0.0, 1.0
    for value in unit:
        product *= 1 - shift * (value - limit)
        if not 1e-200 < product < 1e200:
            total, product = total + math.log(product), 1.0
    return -(total + math.log(product))


_exact_log_tail = over_vector(_log_transform)


@partial(step, fastmath=_ANY_ORDER)
def _decay(tilted: Floats, height: float) -> float:
    """At most −2·ln|Π 1/(1 − i·height·b)|."""
    total = 0.0
    for i in range(len(tilted)):
        square = (height * tilted[i]) ** 2
        total += square / (1 + square)
    return total


@partial(step, fastmath=_ANY_ORDER)
def _power_sums(tilted: Floats, reach: float) -> Floats:
    """Σ (reach·b)ᵖ for p from 1 to 8, over the b within the series' radius."""
    s1 = s2 = s3 = s4 = s5 = s6 = s7 = s8 = 0.0
    for i in range(len(tilted)):
        x = reach * tilted[i]
        x = x if abs(x) <= _SERIES_RADIUS else 0.0
        x2 = x * x
        x4 = x2 * x2
        s1, s2, s3, s4 = s1 + x, s2 + x2, s3 + x2 * x, s4 + x4
        s5, s6, s7, s8 = s5 + x4 * x, s6 + x4 * x2, s7 + x4 * x2 * x, s8 + x4 * x4
    return np.array([s1, s2, s3, s4, s5, s6, s7, s8])


@over_vector
def _log_tail_by_inversion(unit: Floats, limit: float) -> float:
    """ln P(S ≥ 0), never less: (1/2π)∫ M(c + it)/(c + it) dt, for M(s) = E[e^(sS)].

    By Poisson's formula the trapezoid rule with step 2π/L gives Σₖ e^(ckL)·P(S ≥ kL), so it errs
    only upward. What is cut from the integral and from the series, and rounding, are added on.
    """
    tilted = np.empty(len(unit))
    shift, squares, sizes = _saddle(unit, limit, tilted)
    peak, spread = _log_transform(unit, limit, shift), math.sqrt(squares)
    # The appended 1 has the largest b, which sets the slowest tail.
    stride = 2 * math.pi / max((27 - min(peak, 0.0)) / shift, 8 * spread + 25 * tilted[-1])
    reach = 8 / spread
    while reach < stride * _MAX_NODES and _decay(tilted, reach) < 50:
        reach *= 2
    sums = _power_sums(tilted, reach)
    large = [b for b in tilted if abs(reach * b) > _SERIES_RADIUS]
    rounding = (len(unit) + 1000) * _EPSILON
    total, beyond = 0.5 / shift, math.inf
    for node in range(1, min(int(reach / stride), _MAX_NODES) + 1):
        height = node * stride
        series, product = 0j, 1 + 0j
        for power in range(8, 0, -1):
            series = (series + sums[power - 1] / power) * (1j * height / reach)
        for b in large:
            product *= complex(1, -height * b)
        ratio = cmath.exp(series) / product
        term = ratio / complex(shift, height)
        cut = sums[7] * (height / reach) ** 9 * _SERIES_RADIUS / (9 * (1 - _SERIES_RADIUS))
        error = math.expm1(cut + rounding * (4 + height * sizes))
        total += term.real + abs(term) * error
        # ln|M| is concave in ln t, with a slope of at most ρ² − 1 where |M|/M(c) is ρ.
        size = abs(ratio) * (1 + error)
        beyond = size / (1 - size * size) if size < 1 else math.inf
        if beyond < 1e-10 * stride * total:
            break
    return peak + math.log((stride * total + beyond) / math.pi) + 8 * rounding
