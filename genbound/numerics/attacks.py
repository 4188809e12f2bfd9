"""How well membership can be guessed from a given amount of information."""

import math

from genbound.numerics.elementwise import elementwise, step
from genbound.numerics.kl import UNDERFLOW, log_deficit

_LEAST_CHANCE = 1e-303


@step
def _surprise(change: float) -> float:
    """(1 + u)·ln(1 + u) − u, without the cancellation at small u."""
    if change <= -1:
        return 1.0
    log_ratio = math.log1p(change)
    if abs(change) > 0.3:
        return (1 + change) * log_ratio - change
    return change * log_ratio - log_deficit(change, log_ratio)


@elementwise
def guessing_chance(coins: float, budget: float) -> float:
    """The largest p with kl(p‖2^−coins) ≤ budget, never less.

    The divergence is convex in p, so the tangent at any p meets the budget above the root.
    """
    blind = 2.0**-coins if coins < 1020 else 0.0
    if budget <= 0:
        return max(blind, _LEAST_CHANCE)
    if budget >= coins * math.log(2):
        return 1.0
    reach = budget + math.sqrt(budget) * math.sqrt(budget + 2 * blind)
    chance = min(blind + reach, 1 - 1e-15)
    for _ in range(100):
        if chance <= max(blind, _LEAST_CHANCE):
            break
        rest = math.log1p((chance - blind) / (1 - chance))
        if blind > 0:
            gain = math.log1p((chance - blind) / blind)
        else:
            gain = math.log(chance) + coins * math.log(2)
        previous, chance = chance, (budget + rest) / (gain + rest)
        if chance > previous * (1 - 1e-13):
            break
    return min(1.0, max(chance, blind, _LEAST_CHANCE) * (1 + 1e-13))


@elementwise
def largest_advantage(given: float, room: float, budget: float) -> float:
    """The largest g ≤ room with (a + b)·kl(b/(a + b)‖½) ≤ budget, never less.

    Here b = min(given, room − g) and a = b + g. The left side is convex in g, so Newton's steps
    descend to the root from above.
    """
    if budget <= 0 or room <= 0:
        return 0.0
    budget = max(budget, UNDERFLOW)
    reach = budget + math.sqrt(budget) * math.sqrt(budget + 4 * min(given, room))
    advantage = min(reach, room * (1 - 1e-14))
    for _ in range(100):
        wrong = min(given, room - advantage)
        share = advantage / (2 * wrong + advantage)
        information = (wrong + advantage / 2) * (_surprise(share) + _surprise(-share))
        slope = math.log1p(share) if wrong == given else -math.log1p(-share)
        move = (information - budget) / slope
        advantage -= move
        if not move > 1e-13 * advantage:
            break
    return min(room, advantage * (1 + 2e-14))
