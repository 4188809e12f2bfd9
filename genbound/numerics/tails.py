"""Tails and quantiles of the beta law, and through it of the binomial and χ² laws.

SciPy's lose digits, or take seconds, at 10¹⁵ trials or a probability of 10⁻³⁰⁰. Here a point x of
Beta(a, b) is named by its `shift`, logit(x) − ln(a/b), which keeps its digits however large a and
b are. In that variable the density is log-concave, and so are both tails.
"""

import math

import numpy as np

from genbound.numerics.elementwise import Values, elementwise, step
from genbound.numerics.kl import log_deficit
from genbound.numerics.rounding import UNDERFLOW

_NODES, _WEIGHTS = (np.array(part) for part in np.polynomial.legendre.leggauss(10))
# Nearer the mean than this many standard deviations, the continued fraction is slow for large a, b.
_CENTRE = 1.5
# Beta(a, b)·b is Gamma(a) to every digit at this b.
_INFINITE = 1e60


@step
def _stirling_error(a: float) -> float:
    """ln Γ(a) less Stirling's formula. Γ(a + 1) = aΓ(a) carries a to where the series is exact."""
    carried = 0.0
    while 0 < a < 12:
        carried += (a + 0.5) * math.log1p(1 / a) - 1
        a += 1
    s = 1 / (a * a)
    inner = 1 / 1680 - s * (1 / 1188 - s * 691 / 360360)
    return carried + (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * inner))) / a


@elementwise
def chi_mean(degrees: float) -> float:
    """E‖N(0, I)‖ = √2·Γ((d+1)/2)/Γ(d/2) in d dimensions, within 2e-14 either way."""
    half = degrees / 2
    errors = _stirling_error(half + 0.5) - _stirling_error(half)
    return math.sqrt(degrees) * math.exp(half * math.log1p(1 / degrees) - 0.5 + errors)


@step
def log_peak(a: float, b: float) -> float:
    """The log of the density of the shift at zero."""
    errors = _stirling_error(a + b) - _stirling_error(a) - _stirling_error(b)
    return 0.5 * math.log(a * b / (a + b) / (2 * math.pi)) + errors


@step
def _locate(a: float, b: float, shift: float) -> tuple[float, float, float, float]:
    """For shift ≤ 0: x, 1 − x, a − (a + b)x, and how far the log density is below its peak."""
    odds = a * math.exp(shift)
    gap = -math.expm1(shift) * a * b / (odds + b)
    growth = math.log1p(gap / b)
    drop = a * log_deficit(-gap / a, shift + growth) + b * log_deficit(gap / b, growth)
    return odds / (odds + b), b / (odds + b), gap, drop


@step
def _fraction(a: float, b: float, x: float, y: float, gap: float) -> float:
    """Density over tail, by the continued fraction of DiDonato and Morris (1992), eq. 40."""
    value = above = a / (a + 1) * (gap + 1)
    below = 0.0
    for m in range(1, 10_000):
        inverse = 1 / (a + 2 * m - 1)
        shared = m * (b - m) * x * inverse
        numerator = shared * (a + m - 1) * inverse * (a + b + m - 1) * x
        denominator = m + shared + (a + m) / (a + 2 * m + 1) * (gap + 1 + m * (1 + y))
        below = 1 / (denominator + numerator * below)
        above = denominator + numerator / above
        value *= above * below
        if not abs(above * below - 1) >= 1e-15:
            return value
    return math.nan


@step
def _near_tail(a: float, b: float, shift: float, peak: float) -> tuple[float, float]:
    """The logs of the lower tail and of the density, for shift ≤ 0."""
    x, y, gap, drop = _locate(a, b, shift)
    edge = -_CENTRE * math.sqrt(1 / a + 1 / b)
    if shift <= edge or min(a, b) < 1000:
        return peak - drop - math.log(_fraction(a, b, x, y, gap)), peak - drop
    x, y, gap, edge_drop = _locate(a, b, edge)
    mass = math.exp(-edge_drop) / _fraction(a, b, x, y, gap)
    half = (shift - edge) / 2
    for i in range(len(_NODES)):
        mass += half * _WEIGHTS[i] * math.exp(-_locate(a, b, edge + half * (1 + _NODES[i]))[3])
    return peak + math.log(mass), peak - drop


@step
def log_lower_tail(a: float, b: float, shift: float, peak: float) -> tuple[float, float]:
    """The logs of the lower tail and of the density at `shift`. `peak` is `log_peak(a, b)`."""
    if shift <= 0:
        return _near_tail(a, b, shift, peak)
    upper, density = _near_tail(b, a, -shift, peak)
    return math.log1p(-math.exp(upper)), density


@step
def log_quotient(a: float, b: float) -> float:
    """ln(a/b), with its digits kept when a is near b."""
    return math.log1p((a - b) / b) if a > b else -math.log1p((b - a) / a)


@step
def lower_quantile(a: float, b: float, log_tail: float) -> float:
    """The logit at which Beta(a, b) has this lower tail, never more."""
    sign = 1.0
    if log_tail > -math.log(2):
        sign, a, b, log_tail = -1.0, b, a, math.log(-math.expm1(log_tail))
    spread, peak = math.sqrt(1 / a + 1 / b), log_peak(a, b)
    deviations = math.sqrt(max(0.0, -2 * log_tail - math.log(-4 * math.pi * log_tail) + 0.3))
    shift = -deviations * spread if a < b else -3 * math.log1p(deviations * spread / 3)
    for _ in range(200):
        tail, density = log_lower_tail(a, b, shift, peak)
        move = (tail - log_tail) * math.exp(tail - density)
        shift -= move
        if abs(move) < 1e-7 * spread:
            centre = log_quotient(a, b)
            return sign * (centre + shift) - 1e-13 * (abs(shift) + spread) - 2e-15 * abs(centre)
    return -math.inf


@elementwise
def lower_limit_logit(successes: float, trials: float, log_delta: float) -> float:
    """The logit of the one-sided Clopper–Pearson lower limit, never more."""
    if successes <= 0:
        return -math.inf
    return lower_quantile(successes, trials - successes + 1, log_delta)


@elementwise
def _chance(logit: float, margin: float) -> float:
    odds = math.exp(-abs(logit))
    chance = (1 if logit > 0 else odds) / (1 + odds) * (1 + margin)
    return min(1.0, chance) if chance > UNDERFLOW else 0.0


def clopper_pearson_lower(
    successes: Values, trials: Values, delta: Values, candidates: Values = 1
) -> Values:
    """The chance of success is at least this, but with probability delta/candidates."""
    logit = lower_limit_logit(successes, trials, np.log(delta) - np.log(candidates))
    return _chance(logit, -1e-15)


def clopper_pearson_upper(
    successes: Values, trials: Values, delta: Values, candidates: Values = 1
) -> Values:
    """The chance of success is at most this, but with probability delta/candidates."""
    logit = lower_limit_logit(trials - successes, trials, np.log(delta) - np.log(candidates))
    return _chance(-logit, 1e-15)


def binomial_risk(errors: Values, trials: Values, surprisal: Values) -> Values:
    """`clopper_pearson_upper` at the level exp(−surprisal), which may be too small for a float."""
    return _chance(-lower_limit_logit(trials - errors, trials, -surprisal), 1e-15)


@elementwise
def _compression_logit(kept: float, trials: float, surprisal: float) -> float:
    """The logit of `compression_risk`, never less.

    For Beta(k + 1, n − k), its equation says that tail/density = n/((n − k)δ). The density is
    log-concave, so that ratio rises with the shift, and any shift at which it is larger is safe.
    """
    if kept >= trials:
        return math.inf
    a, b = kept + 1, trials - kept
    spread, peak = math.sqrt(1 / a + 1 / b), log_peak(a, b)
    target = (surprisal + math.log1p(kept / b)) * (1 + 1e-13) + 1e-13
    reach = spread * math.sqrt(2 * max(target + peak, 1.0))
    shift = 3 * math.log1p(reach / 3) if a < b else reach
    for _ in range(200):
        tail, density = log_lower_tail(a, b, shift, peak)
        slope = math.exp(density - tail) - math.expm1(-shift) * a * b / (a + b * math.exp(-shift))
        move = (tail - density - target) / slope
        shift -= move
        if not abs(move) > 1e-7 * spread:
            break
    nudge = 1e-13 * (abs(shift) + spread)
    for _ in range(30):
        shift += nudge
        tail, density = log_lower_tail(a, b, shift, peak)
        if tail - density >= target:
            centre = log_quotient(a, b)
            return centre + shift + 2e-15 * abs(centre)
        nudge *= 4
    return math.inf


def compression_risk(kept: Values, trials: Values, surprisal: Values) -> Values:
    """The ε with δ·P(B > k) = nε·P(B = k) for B ~ Binomial(n, ε), never less; 1 if k = n.

    `surprisal` is ln(1/δ). Campi and Garatti (2023).
    """
    return _chance(_compression_logit(kept, trials, surprisal), 1e-15)


@elementwise
def chi2_beyond(degrees: float, log_ratio: float) -> float:
    """P(χ² > degrees·exp(log_ratio)), never less. Negative `degrees` ask for the other tail."""
    a, shift = abs(degrees) / 2, min(max(log_ratio, -1e4), 20.0)
    if degrees > 0:
        tail = log_lower_tail(_INFINITE, a, -shift, log_peak(a, _INFINITE))[0]
    else:
        tail = log_lower_tail(a, _INFINITE, shift, log_peak(a, _INFINITE))[0]
    return min(1.0, max(math.exp(tail) * (1 + 2e-13 - 2e-14 * tail), UNDERFLOW))


def chi2_within(degrees: Values, log_ratio: Values) -> Values:
    """P(χ² ≤ degrees·exp(log_ratio)), never less."""
    return chi2_beyond(-degrees, log_ratio)
