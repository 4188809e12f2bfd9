"""Quantities measured on held-out rows, each with a finite-sample confidence limit on either side.

Where rows come in clusters, the cluster is the independent unit: a value is averaged within each
cluster that has an eligible row, and what is bounded is the mean of that over clusters.
"""

import math
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache, partial
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genbound.bounds.premises.held_out import EXACT_SOURCE, MEAN_SOURCE
from genbound.numerics import (
    clopper_pearson_lower,
    clopper_pearson_upper,
    kl_lower,
    kl_upper,
    round_down,
    round_up,
)
from genbound.numerics.gaffke import gaffke_lower, gaffke_upper
from genbound.numerics.notation import Floats, Indices
from genbound.reports.quoting import Direction

OPPOSITE: dict[Direction, Direction] = {"upper": "lower", "lower": "upper"}
_MOST_DOUBLINGS = 30


class Range(NamedTuple):
    """What a quantity can be, whatever the data."""

    low: float
    high: float

    def end(self, side: Direction) -> float:
        return self.high if side == "upper" else self.low


UNIT = Range(0.0, 1.0)


def outward(value: float, side: Direction) -> float:
    return float(round_up(value) if side == "upper" else round_down(value))


def meets(limit: float, side: Direction, target: float) -> bool:
    return limit <= target if side == "upper" else limit >= target


class Measure(ABC):
    source = EXACT_SOURCE

    def __init__(self, estimate: float | None, count: int, possible: Range = UNIT) -> None:
        """`estimate` is None if nothing was measured. `count` is of independent units."""
        self.estimate, self.count, self.possible = estimate, count, possible
        self._limits: dict[tuple[Direction, float, float], float] = {}

    def limit(self, side: Direction, delta: float, growth: float = 1.0) -> float:
        """The quantity is on this side of the limit, but with probability `delta`.

        With another `growth` it is only a forecast, for that many times as many rows like these.
        """
        if self.estimate is None:
            return self.possible.end(side)
        if (key := (side, delta, growth)) not in self._limits:
            self._limits[key] = min(max(self._limit(*key), self.possible.low), self.possible.high)
        return self._limits[key]

    @abstractmethod
    def _limit(self, side: Direction, delta: float, growth: float) -> float: ...

    def growth_to_reach(self, side: Direction, delta: float, target: float) -> float | None:
        """About how many times as many rows would bring the limit to `target`, if any would."""

        def enough(sixteenths: int) -> bool:
            return meets(self.limit(side, delta, 2 ** (sixteenths / 16)), side, target)

        steps = range(1, 16 * _MOST_DOUBLINGS)
        if self.estimate is None or not enough(steps[-1]):
            return None
        return float(2 ** (steps[bisect_left(steps, True, key=enough)] / 16))


def about(rows: float) -> int:
    """Rounded up to two digits."""
    unit = 10 ** max(0, math.floor(math.log10(rows)) - 1)
    return int(math.ceil(rows / unit) * unit)


class Proportion(Measure):
    """Given the number of trials, the successes are binomial."""

    def __init__(self, successes: int, trials: int) -> None:
        super().__init__(successes / trials if trials else None, trials)
        self.successes = successes

    def _limit(self, side: Direction, delta: float, growth: float) -> float:
        limit = clopper_pearson_upper if side == "upper" else clopper_pearson_lower
        return float(limit(self.successes * growth, self.count * growth, delta))


class Mean(Measure):
    source = MEAN_SOURCE

    def __init__(self, values: Floats, possible: Range) -> None:
        super().__init__(float(values.mean()) if len(values) else None, len(values), possible)
        self.values = values

    def _limit(self, side: Direction, delta: float, growth: float) -> float:
        if growth == 1:
            limit = gaffke_upper if side == "upper" else gaffke_lower
            return limit(self.values, delta, 1, self.possible.end(side))
        # The normal part of the width shrinks with the root of the rows, and the rest faster.
        assert self.estimate is not None
        width = self.limit(side, delta) - self.estimate
        normal = -NormalDist().inv_cdf(delta) * float(self.values.std()) / math.sqrt(self.count)
        normal = math.copysign(min(abs(normal), abs(width)), width)
        return self.estimate + normal / math.sqrt(growth) + (width - normal) / growth


def cluster_means(values: NDArray[Any], clusters: Indices) -> Floats:
    """For each cluster that occurs."""
    sizes = np.bincount(clusters)
    means: Floats = np.bincount(clusters, values)[sizes > 0] / sizes[sizes > 0]
    return means


def share_of_first(count: int, size: int, clusters: Indices | None) -> Measure:
    """The share of `size` sorted rows that their first `count` stand for."""
    return (
        Proportion(count, size) if clusters is None else mean_of(np.arange(size) < count, clusters)
    )


def mean_of(
    values: NDArray[Any],
    clusters: Indices | None,
    eligible: NDArray[np.bool] | None = None,
    possible: Range = UNIT,
) -> Measure:
    """The mean of `values` over the eligible rows, or over the clusters that have such a row."""
    if eligible is not None:
        values, clusters = values[eligible], None if clusters is None else clusters[eligible]
    if clusters is not None:
        return Mean(cluster_means(values, clusters).clip(*possible), possible)
    if values.dtype == bool:
        return Proportion(int(np.count_nonzero(values)), len(values))
    return Mean(values.astype(np.float64, copy=False), possible)


class Quantile(Measure):
    """Of values that are not negative. Its limits are order statistics, so it needs no range."""

    def __init__(self, ordered: Floats, clusters: Indices | None, share: float) -> None:
        """`ordered` is sorted, and `clusters` is in its order."""
        self.ordered, self.share = ordered, share
        self.share_of_first = cache(partial(share_of_first, size=len(ordered), clusters=clusters))
        if clusters is None:
            estimate = float(np.quantile(ordered, share))
        else:
            masses = np.cumsum(1 / np.bincount(clusters)[clusters])
            estimate = float(ordered[np.searchsorted(masses, share * masses[-1] * (1 - 1e-12))])
        whole = self.share_of_first(len(ordered))
        super().__init__(estimate, whole.count, Range(0.0, math.inf))
        self.source = f"order statistics; {whole.source}"

    def _limit(self, side: Direction, delta: float, growth: float) -> float:
        """The first value at which the share is surely reached; for the lower limit, possibly.

        Splitting tied values leaves both sound: a limit passes the quantile only if the share
        strictly below it is overrated, or the share up to it underrated.
        """

        def reached(count: int) -> bool:
            return self.share_of_first(count).limit(OPPOSITE[side], delta, growth) >= self.share

        count = bisect_left(range(len(self.ordered) + 1), True, key=reached)
        if count > len(self.ordered):
            return math.inf
        return outward(self.ordered[count - 1], side) if count else 0.0


class F1(Measure):
    """2J/(1 + J), where J is the share of true positives among all but the true negatives."""

    def __init__(self, overlap: Measure) -> None:
        share = overlap.estimate
        super().__init__(None if share is None else 2 * share / (1 + share), overlap.count)
        self.overlap, self.source = overlap, overlap.source

    def _limit(self, side: Direction, delta: float, growth: float) -> float:
        share = self.overlap.limit(side, delta, growth)
        return outward(2 * share / (1 + share), side)


class Average(Measure):
    """Of parts that each get one of `shares` equal shares of δ. Undefined if any part is."""

    def __init__(self, parts: Sequence[Measure], shares: int) -> None:
        known = [part.estimate for part in parts if part.estimate is not None]
        estimate = math.fsum(known) / len(parts) if len(known) == len(parts) else None
        super().__init__(estimate, min(part.count for part in parts))
        self.parts, self.shares, self.source = parts, shares, parts[0].source

    def _limit(self, side: Direction, delta: float, growth: float) -> float:
        limits = [part.limit(side, delta / self.shares, growth) for part in self.parts]
        return outward(math.fsum(limits) / len(limits), side)


class DisjointAverage(Average):
    """Of proportions over separate rows. Their errors cancel, if no part is much the smallest.

    No row weighs more than 1/N, for N the parts times the fewest trials. So Chernoff's bound for
    N coins holds for the average.
    """

    def __init__(self, parts: Sequence[Measure], shares: int) -> None:
        super().__init__(parts, shares)
        self.source = f"{EXACT_SOURCE}; Hoeffding 1963, Theorem 1"

    def _limit(self, side: Direction, delta: float, growth: float) -> float:
        assert self.estimate is not None
        coins, budget = len(self.parts) * self.count, -math.log(delta)
        # The choice reads only the numbers of trials, on which both methods are conditioned.
        deviations = np.mean([part.count**-0.5 for part in self.parts])
        separate = -NormalDist().inv_cdf(delta / len(self.parts)) * deviations
        if separate <= math.sqrt(2 * budget / coins):
            return super()._limit(side, delta, growth)
        invert = kl_upper if side == "upper" else kl_lower
        return float(invert(outward(self.estimate, side), round_up(budget / (coins * growth))))


class Extreme(Measure):
    """The greatest of several quantities (`end` is "upper"), or the least.

    On the side of `end` only the truly extreme part's limit can fail, so δ is not shared. On the
    other side any part's can. `together` says that the parts' limits hold together already.
    """

    def __init__(self, parts: Sequence[Measure], end: Direction, together: bool) -> None:
        self.pick = max if end == "upper" else min
        known = [part.estimate for part in parts if part.estimate is not None]
        count = min(part.count for part in parts)
        super().__init__(self.pick(known) if known else None, count, parts[0].possible)
        self.parts, self.end, self.together, self.source = parts, end, together, parts[0].source

    def _limit(self, side: Direction, delta: float, growth: float) -> float:
        shares = 1 if self.together or side == self.end else len(self.parts)
        return float(self.pick(part.limit(side, delta / shares, growth) for part in self.parts))


class Gap(Measure):
    """The greatest of several quantities less the least. `together` is as for `Extreme`.

    The upper limit can fail only through the two truly extreme parts, which share δ.
    """

    def __init__(self, parts: Sequence[Measure], together: bool) -> None:
        known = [part.estimate for part in parts if part.estimate is not None]
        low, high = parts[0].possible
        count = min(part.count for part in parts)
        estimate = max(known) - min(known) if len(known) > 1 else None
        super().__init__(estimate, count, Range(0.0, high - low))
        self.parts, self.together, self.source = parts, together, parts[0].source

    def _limit(self, side: Direction, delta: float, growth: float) -> float:
        if not self.together:
            delta /= 2 if side == "upper" else 2 * len(self.parts)
        tops = [part.limit(side, delta, growth) for part in self.parts]
        bottoms = [part.limit(OPPOSITE[side], delta, growth) for part in self.parts]
        highest, lowest = np.argsort(tops)[-2:], np.argsort(bottoms)[:2]
        return outward(max(tops[i] - bottoms[j] for i in highest for j in lowest if i != j), side)
