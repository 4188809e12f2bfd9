"""Measures whose limits follow from those of shares and means."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from genbound.evaluation.measures.means import share_of_first
from genbound.evaluation.measures.measure import OPPOSITE, UNIT, Measure, Range, outward
from genbound.evaluation.prevalence import AT_PREVALENCE, FALLS_WITH
from genbound.numerics.notation import Floats, Indices
from genbound.reports.quoting import Direction

# Covers the rounding of a few sums and products of numbers up to 1, which may cancel.
_ROUNDING = 1e-14


class Derived(Measure):
    """A function of other measures. `rebuild` makes the same function of another list of them."""

    def __init__(
        self,
        estimate: float | None,
        parts: Sequence[Measure],
        possible: Range,
        rebuild: Callable[[list[Measure]], Measure],
    ) -> None:
        super().__init__(estimate, min(part.count for part in parts), possible)
        self.parts, self.rebuild, self.source = parts, rebuild, parts[0].source
        self.randomized = any(part.randomized for part in parts)

    def _growing(self) -> Measure | None:
        parts = [part.growing for part in self.parts if part.growing is not None]
        return self.rebuild(parts) if len(parts) == len(self.parts) else None


class Complement(Derived):
    """One less a share, as specificity is of the false-positive rate."""

    def __init__(self, share: Measure) -> None:
        estimate = None if share.estimate is None else 1 - share.estimate
        super().__init__(estimate, [share], UNIT, lambda parts: Complement(*parts))

    def _limit(self, side: Direction, delta: float, growth: float) -> float:
        return outward(1 - self.parts[0].limit(OPPOSITE[side], delta, growth), side)


class F1(Derived):
    """2J/(1 + J), where J is the share of true positives among all but the true negatives."""

    def __init__(self, overlap: Measure) -> None:
        share = overlap.estimate
        estimate = None if share is None else 2 * share / (1 + share)
        super().__init__(estimate, [overlap], UNIT, lambda parts: F1(*parts))

    def _limit(self, side: Direction, delta: float, growth: float) -> float:
        share = self.parts[0].limit(side, delta, growth)
        return outward(2 * share / (1 + share), side)


class Average(Derived):
    """The mean of parts that each get one of `shares` equal shares of δ. It needs every part."""

    def __init__(self, parts: Sequence[Measure], shares: int) -> None:
        known = [part.estimate for part in parts if part.estimate is not None]
        estimate = math.fsum(known) / len(parts) if len(known) == len(parts) else None
        super().__init__(estimate, parts, UNIT, partial(Average, shares=shares))
        self.shares = shares

    def _limit(self, side: Direction, delta: float, growth: float) -> float:
        limits = [part.limit(side, delta / self.shares, growth) for part in self.parts]
        return outward(math.fsum(limits) / len(limits), side)


class AtPrevalence(Derived):
    """A metric where the positive class has another share than in the table.

    `positives` and `negatives` are measured within the two classes: recall and the false-positive
    rate, or for the metric "mean" any one mean. The limits hold for every prevalence in the range,
    and the estimate is for its middle. `together` says that the parts' limits hold together
    already, so that they need not share δ.
    """

    def __init__(
        self,
        metric: str,
        positives: Measure,
        negatives: Measure,
        prevalence: tuple[float, float],
        together: bool = False,
    ) -> None:
        self.metric, self.prevalence, self.together = metric, prevalence, together
        estimate = None
        if positives.estimate is not None and negatives.estimate is not None:
            estimate = self._at(positives.estimate, negatives.estimate, sum(prevalence) / 2)
        super().__init__(
            None if estimate is None or math.isnan(estimate) else estimate,
            [positives, negatives],
            positives.possible,
            lambda parts: AtPrevalence(metric, parts[0], parts[1], prevalence, together),
        )

    @np.errstate(invalid="ignore")
    def _at(self, positives: float, negatives: float, prevalence: float) -> float:
        return float(AT_PREVALENCE[self.metric](np.float64(positives), negatives, prevalence))

    def _limit(self, side: Direction, delta: float, growth: float) -> float:
        positives, negatives = (
            part.limit(OPPOSITE[side] if falls else side, delta / (2 - self.together), growth)
            for part, falls in zip(self.parts, FALLS_WITH[self.metric], strict=True)
        )
        # Every metric is monotone in the prevalence too, so an end of its range is the worst.
        ends = [self._at(positives, negatives, each) for each in self.prevalence]
        if any(map(math.isnan, ends)):
            return self.possible.end(side)
        slack = _ROUNDING * max(map(abs, self.possible))
        return max(ends) + slack if side == "upper" else min(ends) - slack


class Quantile(Measure):
    """A quantile of values that are not negative. Its limits are order statistics: no range needed.

    `ordered` is sorted, and `clusters` is in its order. `largest_cluster` is as for `mean_of`.
    """

    def __init__(
        self,
        ordered: Floats,
        clusters: Indices | None,
        share: float,
        largest_cluster: int | None = None,
        every_look: bool = False,
    ) -> None:
        self.ordered, self.share = ordered, share
        self.rebuild = partial(Quantile, ordered, clusters, share, largest_cluster)

        @cache
        def first(count: int) -> Measure:
            fixed = share_of_first(count, len(ordered), clusters, largest_cluster)
            measure = fixed.growing if every_look else fixed
            assert measure is not None
            return measure

        if clusters is None or largest_cluster is not None:
            estimate = float(np.quantile(ordered, share))
        else:
            masses = np.cumsum(1 / np.bincount(clusters)[clusters])
            estimate = float(ordered[np.searchsorted(masses, share * masses[-1] * (1 - 1e-12))])
        self.share_of_first, whole = first, first(len(ordered))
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

    def _growing(self) -> Measure:
        return self.rebuild(every_look=True)
