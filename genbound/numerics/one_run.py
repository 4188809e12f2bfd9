"""The one-run privacy audit of Steinke, Nasr and Jagielski (2023), Corollary 5.4.

With W ~ Binomial(r, e^ε/(1 + e^ε)), an (ε, δ)-private algorithm on m canaries allows v correct
guesses of r with probability at most P(W ≥ v) + 2mδ·max_i P(v − i ≤ W < v)/i.
"""

import math

from genbound.numerics.elementwise import Values, elementwise, maximum, step
from genbound.numerics.tails import log_lower_tail, log_peak, log_quotient, lower_limit_logit

# Up to this far from the mode, summing the binomial terms is quicker than bisecting.
_SUMMED = 4000
_RESCALE = 1e100


@step
def _log_tail(correct: float, guesses: float, epsilon: float) -> tuple[float, float]:
    """ln P(W ≥ correct) and ln P(W = correct − 1)."""
    wrong = guesses - correct + 1
    shift = epsilon - log_quotient(correct, wrong)
    tail, density = log_lower_tail(correct, wrong, shift, log_peak(correct, wrong))
    return tail, density + math.log((1 + math.exp(-epsilon)) / wrong)


@step
def _log_summed_average(correct: float, guesses: float, epsilon: float) -> float:
    """The log of the largest running average of the terms below `correct`, over the first."""
    inverse_odds = math.exp(-epsilon)
    term = total = count = 1.0
    scale = 0.0
    while count < correct:
        term *= (correct - count) / (guesses - correct + count + 1) * inverse_odds
        if term * count <= total:
            break
        total, count = total + term, count + 1
        if total > _RESCALE:
            term, total, scale = term / _RESCALE, total / _RESCALE, scale + math.log(_RESCALE)
    return math.log(total / count) + scale


@step
def _log_bisected_average(correct: float, guesses: float, epsilon: float, tail: float) -> float:
    """The same average, not divided. It rises for as long as the next term exceeds it."""
    low, high, best = 0.0, correct, (1 - tail) / correct
    while high - low > 1:
        count = low + (high - low) // 2
        wider, term = _log_tail(correct - count, guesses, epsilon)
        average = (math.exp(wider) * (1 + 2e-13) - tail) / count
        best = max(best, average)
        if count < correct - guesses / (1 + math.exp(-epsilon)) or math.exp(term) > average:
            low = count
        else:
            high = count
    return math.log(best)


@step
def _log_p_value(correct: float, guesses: float, epsilon: float, log_leak: float) -> float:
    tail, first = _log_tail(correct, guesses, epsilon)
    if correct - guesses / (1 + math.exp(-epsilon)) < _SUMMED:
        average = first * (1 - 1e-14) + _log_summed_average(correct, guesses, epsilon)
    else:
        average = _log_bisected_average(correct, guesses, epsilon, math.exp(tail))
    leak = log_leak + average
    total = max(tail, leak) + math.log1p(math.exp(-abs(tail - leak)))
    return total * (1 - 1e-14) + 1e-12 * (1 - math.exp(tail))


@elementwise
def approximate_epsilon(
    correct: float, guesses: float, log_leak: float, log_delta: float, pure: float
) -> float:
    """The largest ε whose p-value is at most delta, never more.

    `log_leak` is ln(2mδ), and `pure` the answer at δ = 0. The search is regula falsi with the
    Anderson–Björck rule, and its low end is always an ε that the guesses refute.
    """
    if pure <= 0 or log_leak == -math.inf:
        return pure
    low, high = 0.0, pure
    below = _log_p_value(correct, guesses, low, log_leak) - log_delta
    if not below < 0:
        return 0.0
    above = _log_p_value(correct, guesses, high, log_leak) - log_delta
    if above <= 0:
        return pure
    side = 0
    for attempt in range(100):
        tolerance = 1e-12 * high
        if high - low <= 4 * tolerance:
            break
        share = 0.5 if attempt > 10 and attempt % 2 else below / (below - above)
        middle = min(max(low + (high - low) * share, low + tolerance), high - tolerance)
        excess = _log_p_value(correct, guesses, middle, log_leak) - log_delta
        if excess <= 0:
            above *= 1.0 if side >= 0 else 1 - excess / below if excess > below else 0.5
            low, below, side = middle, excess, -1
        else:
            below *= 1.0 if side <= 0 else 1 - excess / above if excess < above else 0.5
            high, above, side = middle, excess, 1
    return low * (1 - 1e-12)


def pure_epsilon(correct: Values, guesses: Values, log_delta: Values) -> Values:
    """The answer at δ = 0: the log-odds of the Clopper–Pearson lower limit, never more."""
    return maximum(lower_limit_logit(correct, guesses, log_delta), 0.0)
