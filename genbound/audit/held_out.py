"""The risk of a model from its losses on examples that it never saw."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from genbound.audit.verdicts import assumed
from genbound.catalogue import bound
from genbound.numerics import clopper_pearson_upper, kl_upper, round_up
from genbound.results import Alternative, Bound
from genbound.theory.inputs import surprisal

_GRID = 1024
# A low variance pays off only against risks that would sum to this much. From there on the
# betting test gets its share of δ.
_BETTING_FROM, _BETTING_SHARE = 100, 0.2


def zero_one_certificate(
    errors: int, n: int, loss_bound: float, delta: float, candidates: int
) -> Bound:
    """The Clopper–Pearson limit of `test-set`."""
    fields = {"n": n, "errors": errors, "delta": delta, "candidates": candidates}
    return bound("test-set", **fields, loss_bound=loss_bound)


def bounded_certificate(
    losses: NDArray[np.float64], loss_bound: float, delta: float, candidates: int
) -> Bound:
    """Each risk m is tested at level δ in a way that m alone decides; the largest left stands."""
    unit, n = losses / loss_bound, len(losses)
    mean = min(1.0, float(round_up(unit.mean(), 1e-13)))
    surprise = surprisal(delta, candidates)
    from_mean = _from_mean(mean, n, delta * (1 - _BETTING_SHARE), candidates)
    value = _by_betting(unit, mean, from_mean, surprise - math.log(_BETTING_SHARE))
    if value <= _BETTING_FROM / n:
        value = min(_from_mean(mean, n, delta, candidates), _BETTING_FROM / n)
    return Bound(
        status="certified",
        value=min(loss_bound, float(round_up(value * loss_bound))),
        quantity="risk of this model",
        confidence=1 - delta,
        vacuous=value >= 1,
        terms={
            "empirical_risk": mean * loss_bound,
            "standard_deviation": float(unit.std()) * loss_bound,
        },
        conditions=[
            assumed(
                "held-out",
                "The examples are independent draws that played no part in training the model, "
                "nor in choosing it other than among the `candidates`.",
            ),
            assumed("bounded-loss", "Every possible loss, seen or not, is at most `loss_bound`."),
        ],
        alternatives=[
            Alternative(
                name="kl-inversion",
                value=float(round_up(kl_upper(mean, round_up(surprise / n)) * loss_bound)),
                note="The usual bound, from the mean alone. Do not pick the smaller afterwards.",
            )
        ],
        source="Hoeffding 1963; Bentkus 2004, On Hoeffding's inequalities; Waudby-Smith and "
        "Ramdas 2024, Estimating means of bounded random variables by betting",
    )


def _from_mean(mean: float, n: int, delta: float, candidates: int) -> float:
    """Two bounds on the same tail, so the better one is free."""
    budget = round_up(surprisal(delta, candidates) / n)
    # Bentkus: P(sum ≤ s) ≤ e·P(Binomial(n, risk) ≤ ⌈s⌉).
    ceiling = min(n, math.ceil(mean * n))
    binomial = clopper_pearson_upper(ceiling, n, delta, round_up(math.e * candidates))
    return float(min(kl_upper(mean, budget), binomial))


def _by_betting(unit: NDArray[np.float64], low: float, high: float, surprise: float) -> float:
    """The least risk, up to `high`, against which a bettor's wealth passes exp(surprise)."""
    wealth = _log_wealth(unit)
    for _ in range(40):
        middle = (low + high) / 2
        if middle < 1 and wealth(middle) >= surprise:
            high = middle
        else:
            low = middle
    return high


def _log_wealth(unit: NDArray[np.float64]) -> Callable[[float], float]:
    """ln of the mean over stakes λ of Π (1 + λ(m − loss)/(1 − m)), or a little less.

    That has expectation 1 if the risk is m, grows with m, and ignores the losses' order.
    """
    # Splitting a loss between its neighbours on a grid can only lower a concave sum.
    upper, lower = np.modf(unit * _GRID)
    cells = lower.astype(np.intp)
    weights = np.bincount(cells, 1 - upper, _GRID + 2) + np.bincount(cells + 1, upper, _GRID + 2)
    used = np.flatnonzero(weights)
    weights, levels = weights[used], used / _GRID
    # The best stake is about √(2·ln(1/δ)/(n·variance)), so at least 2/√n.
    stakes = 0.95 * 0.5 ** np.arange(max(1, len(unit).bit_length() // 2))[:, None]

    def log_wealth(risk: float) -> float:
        gains = np.log1p(stakes * ((risk - levels) / (1 - risk)))
        # The allowance covers the rounding error of the weights and of this sum.
        totals = (gains - 1e-16 * (len(unit) + 1e4) * np.abs(gains)) @ weights - 1e-15 * len(unit)
        return float(np.logaddexp.reduce(totals)) - math.log(len(stakes))

    return log_wealth
