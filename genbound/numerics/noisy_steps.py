"""What a run of noisy gradient steps reveals about one sample: Theorems 10 and 13 of the CMI paper.

Three rows have an entry for each run of `repeats` equal epochs: the `sensitivity` 2ηG/b, the
`noise` σ, and the `reach` R + ηG, which is infinite if the steps do not project onto a ball.
"""

import math
from functools import partial

import numpy as np

from genbound.numerics.elementwise import elementwise, step
from genbound.numerics.mixture import one_observation
from genbound.numerics.notation import LN2, Floats
from genbound.numerics.rounding import UNDERFLOW

# The search for ν tries this many even steps of ln ν, then refines the best by golden section.
_PROBES, _REFINEMENTS = 13, 18
SEARCH_EVALUATIONS = _PROBES + _REFINEMENTS + 1
_GOLDEN = (3 - math.sqrt(5)) / 2


@step
def _log_normal_within(reach: float) -> float:
    """ln P(|N(0, 1)| ≤ reach), never less."""
    x = reach * math.sqrt(0.5) * (1 + 1e-14)
    return (math.log(math.erf(x)) if x < 0.5 else math.log1p(-math.erfc(x))) * (1 - 1e-15)


@step
def _geometric_sum(log_ratio: float, count: float) -> float:
    """1 + ρ + … + ρ^(count − 1), given ln ρ ≤ 0."""
    if log_ratio < -1e-290:
        return math.expm1(count * log_ratio) / math.expm1(log_ratio)
    return count


log_normal_within = elementwise(_log_normal_within)
geometric_sum = elementwise(_geometric_sum)


@step
def _information(run: tuple[Floats, Floats, Floats, float, float], perturbation: float) -> float:
    """Σ_t A_{t,i}·f of eq. 53 with p = ½, averaged over the samples; never less, nor above ln 2.

    The samples fill an epoch's batches evenly, and each sits out all but one step of a later epoch.
    """
    sensitivity, noise, reach, repeats, batches = run
    total = underflow = 0.0
    for epoch in range(len(noise)):
        deviation, fresh = np.hypot(noise[epoch], perturbation), 0.0
        if sensitivity[epoch] > 0:
            fresh = one_observation(sensitivity[epoch] / deviation + UNDERFLOW, 0.0)
        if math.isinf(reach[epoch]):
            total += fresh * repeats
            continue
        # ln q of eq. 57: the share of the information that one step keeps.
        log_kept = _log_normal_within(reach[epoch] / deviation)
        log_epoch = log_kept * (batches - 1)
        mean_kept = _geometric_sum(log_kept, batches) / batches * _geometric_sum(log_epoch, repeats)
        total = total * math.exp(log_epoch * repeats) + fresh * mean_kept
        underflow = UNDERFLOW if fresh > 0 else underflow
    return min(total * (1 + 1e-11) + underflow, LN2 * (1 + 1e-15))


@partial(elementwise, rows=3)
def run_information(
    sensitivity: Floats,
    noise: Floats,
    reach: Floats,
    repeats: float,
    batches: float,
    perturbation: float,
    answer: Floats,
) -> None:
    """The information, once noise of deviation `perturbation` is added to every step."""
    answer[0] = _information((sensitivity, noise, reach, repeats, batches), perturbation)


@step
def _gap(run: tuple[Floats, Floats, Floats, float, float], slope: float, added: float) -> float:
    return math.sqrt(2 * _information(run, added)) + slope * added


@partial(elementwise, rows=3, work=8)
def best_perturbation(
    sensitivity: Floats,
    noise: Floats,
    reach: Floats,
    repeats: float,
    batches: float,
    slope: float,
    answer: Floats,
) -> None:
    """The ν that makes √(2·information) + slope·ν least. Any ν gives a sound bound."""
    run = (sensitivity, noise, reach, repeats, batches)
    lossless, squares = _gap(run, slope, 0.0), 0.0
    for move in sensitivity:
        squares += move * move * repeats
    # f(a, ½) ≤ a²/8 makes the first term at most K/ν, so the best ν is at most 2√(K/slope).
    top = math.log(min(lossless / slope, math.sqrt(2 * math.sqrt(squares) / slope)) + 1e-200)
    best, least = top, math.inf
    for probe in range(_PROBES):
        gap = _gap(run, slope, math.exp(top - probe))
        if gap < least:
            best, least = top - probe, gap
    low, high = best - 1, best + 1
    for _ in range(_REFINEMENTS):
        far = high if high - best > best - low else low
        tried = best + _GOLDEN * (far - best)
        gap = _gap(run, slope, math.exp(tried))
        if gap < least:
            best, tried, least = tried, best, gap
        low, high = (low, tried) if tried > best else (tried, high)
    answer[0] = math.exp(best) if least < lossless else 0.0
