"""Tests, for all thresholds at once, that the share of right rows above one reaches a target.

Lower the threshold, and count the right and the wrong rows that pass it. A threshold whose true
share misses the target can look good only if a coin with exactly the target's chance, tossed once a
row, would look as good at some time (docs/derivations/held-out.md). So it is enough to find a
boundary that such a coin crosses with probability at most δ.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from genbound.numerics import clopper_pearson_upper, kl_upper
from genbound.numerics.compiling import compiled
from genbound.numerics.notation import Floats, Indices

# The crossing chance is computed exactly on a grid of about this many pairs of counts.
_MAX_CELLS = 3e6
# Shares of δ: for the limit on how many right rows there can be, and for counts beyond the grid.
_HORIZON_SHARE, _FAR_SHARE = 0.01, 0.7
_LINE_SPACING = 3.0


def certifier(
    all_right: int, rows: int, target: float, delta: float
) -> Callable[[Indices, Indices], NDArray[np.bool]]:
    """A test of thresholds, each by the numbers of right and of wrong rows that pass it."""
    horizon = _horizon(all_right, rows, _HORIZON_SHARE * delta)
    delta *= 1 - _HORIZON_SHARE
    exact_up_to = int(min(math.sqrt(_MAX_CELLS * target / (1 - target)), _MAX_CELLS))
    far_delta = _FAR_SHARE * delta if horizon > exact_up_to else 0.0
    # No count of right rows makes up for more wrong ones than the boundary lists.
    needed = np.append(_boundary(min(horizon, exact_up_to), target, delta - far_delta), rows + 1)

    def suffice(right: Indices, wrong: Indices) -> NDArray[np.bool]:
        passed: NDArray[np.bool] = right >= needed.take(wrong, mode="clip")
        if far_delta:
            passed |= _beyond_lines(right, wrong, exact_up_to, rows, target, far_delta)
        return passed

    return suffice


def _horizon(right: int, rows: int, delta: float) -> int:
    """But with probability δ, above a fixed count that the number of right rows is not above."""
    chance = clopper_pearson_upper(right, rows, delta / 2)
    # By Chernoff's bound the count exceeds n·q with chance e^(−n·kl(q‖p)), and kl(q‖p) is at least
    # (q − p)²/2q.
    surprise = math.log(2 / delta)
    most = rows * chance + surprise + math.sqrt(surprise**2 + 2 * surprise * rows * chance)
    return min(rows, math.ceil(most))


def _boundary(horizon: int, target: float, delta: float) -> Indices:
    """Entry e: the right rows needed with e wrong ones. It asks the same evidence of every e."""
    best, low, high = np.zeros(0, np.int64), 0.0, math.log((horizon + 1) / delta) + 5
    for _ in range(12):
        middle = (low + high) / 2
        needed = _needed(horizon, target, middle)
        if crossing_chance(needed, target) <= delta:
            best, high = needed, middle
        else:
            low = middle
    return best


@compiled()
def _needed(horizon: int, target: float, evidence: float) -> Indices:
    """The least counts at which the log-likelihood ratio against the target reaches `evidence`."""
    needed: list[int] = []
    for right in range(1, horizon + 1):
        while True:
            # Half a row makes this follow the exact binomial tail.
            wrong = len(needed) + 0.5
            share = right / (right + wrong)
            ratio = right * math.log(share / target) + wrong * math.log((1 - share) / (1 - target))
            if share <= target or ratio < evidence:
                break
            needed.append(right)
    return np.array(needed, np.int64)


@compiled()
def crossing_chance(needed: Indices, chance: float) -> float:
    """That for some e a coin shows `needed[e]` heads before its (e + 1)-th tail; never less."""
    if len(needed) == 0:
        return 0.0
    # Entry h: the chance of not having crossed, with h heads when the last tail fell.
    waiting, crossed, first = np.zeros(needed[-1]), 0.0, 0
    waiting[0] = 1.0
    for goal in needed:
        while first < goal - 1 and waiting[first] < 1e-200:
            first += 1
        reached = 0.0
        for heads in range(first, goal):
            reached = reached * chance + waiting[heads]
            waiting[heads] = reached * (1 - chance)
        crossed += reached * chance
    return crossed * (1 + 1e-8) + 1e-190


def _beyond_lines(
    right: Indices, wrong: Indices, start: int, rows: int, target: float, delta: float
) -> NDArray[np.bool]:
    """For more than `start` right rows: Ville's inequality, for a few better coins that share δ."""
    fewest = max(start, 1) / target
    count = max(1, math.ceil(math.log(rows / fewest, _LINE_SPACING)))
    surprise = math.log(count / delta)
    # Each coin suits one number of rows above the threshold.
    sizes = fewest * _LINE_SPACING ** (np.arange(count) + 0.5)
    coins: Floats = np.minimum(kl_upper(target, surprise / sizes), 1 - (1 - target) / 9)
    passed = np.zeros(len(right), dtype=bool)
    for coin in coins:
        gain, loss = math.log(coin / target), math.log((1 - target) / (1 - coin))
        passed |= right * gain - wrong * loss >= surprise + 1e-14 * (rows + surprise) * (1 + loss)
    return passed & (right > start)
