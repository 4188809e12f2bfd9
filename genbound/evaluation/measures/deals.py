"""Limits that come from dealing the rows at random into independent blocks.

The rows are first sorted by their content, so their order in the file plays no part. The seed is a
hash of that content: one fixed seed would deal every sorted table alike, which is no random deal.
"""

import hashlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from genbound.evaluation.measures.measure import Measure, furthest
from genbound.numerics.notation import Floats
from genbound.operations.formula import Premise
from genbound.reports.quoting import Direction

RANDOM_DEAL = Premise(
    "random-deal",
    "The limit deals the rows at random, and the confidence includes that draw. The seed is a hash "
    "of the rows' content, so the same rows in any order give the same limit.",
)
# Where fewer tables than this are about as likely as the given one, the luck of their seeds does
# not average out. Such a table is dealt several times, unless it is too long for a deal to matter.
_ENOUGH_TABLES, _MAX_REDEALT, _DEALS = 1e5, 20_000, 16
# The rest of δ pays for rare deals with wider limits, which so few may not include.
_SHARE_IF_REDEALT = 0.9


def seeded_by(*contents: ArrayLike) -> np.random.Generator:
    """A generator that is unrelated to that of any other content."""
    digest = hashlib.sha256()
    for content in contents:
        # Single precision, so that a last digit lost to a file format or a sum changes nothing.
        numbers = np.asarray(content, dtype="<f4") + np.float32(0)
        digest.update(numbers.size.to_bytes(8) + numbers.tobytes())
    return np.random.default_rng(int.from_bytes(digest.digest()))


def deals_needed(*samples: Floats) -> int:
    """How many deals a limit must survive. More only widen it, so this may read the values."""
    if max(map(len, samples)) > _MAX_REDEALT:
        return 1
    counts = [np.sort(np.unique(each, return_counts=True)[1])[:-1] for each in samples]
    # A count near c has about √(2πe·c) likely values, and the commonest follows from the others.
    log_tables = np.log(2 * math.pi * math.e * np.concatenate(counts)).sum() / 2
    return _DEALS if log_tables < math.log(_ENOUGH_TABLES) else 1


class WorstDeal(Measure):
    """One quantity, with limits as wide as those of any of its `deals`, and of `undealt`."""

    randomized = True

    def __init__(self, deals: Sequence[Measure], undealt: Sequence[Measure] = ()) -> None:
        super().__init__(deals[0].estimate, deals[0].count, deals[0].possible)
        self.deals, self.undealt, self.source = deals, undealt, deals[0].source

    def _limit(self, side: Direction, delta: float, growth: float) -> float:
        # At an end of the range every deal is the same, and no other table has a tighter limit.
        is_redealt = len(self.deals) > 1 and self.estimate not in self.possible
        share = _SHARE_IF_REDEALT if is_redealt else 1
        limits = [each.limit(side, delta * share, growth) for each in self.deals]
        limits += [each.limit(side, delta, growth) for each in self.undealt]
        return furthest(limits, side)


def dealt_means(shuffled: NDArray[Any], blocks: int) -> Floats:
    """The means of that many blocks of rows that are already in random order."""
    edges = np.arange(blocks + 1) * len(shuffled) // blocks
    means: Floats = np.add.reduceat(shuffled, edges[:-1], dtype=float) / np.diff(edges)
    return means


def limit_around(
    estimate: float | None, blocks: Measure, side: Direction, delta: float, growth: float
) -> float:
    """The blocks' limit, widened if a lucky deal put it past the estimate from all rows."""
    limit = blocks.limit(side, delta, growth)
    if estimate is None or blocks.estimate is None:
        return limit
    if growth != 1:
        # More rows would be dealt anew, so this deal's luck is no part of a forecast.
        return limit - blocks.estimate + estimate
    return furthest([limit, estimate], side)
