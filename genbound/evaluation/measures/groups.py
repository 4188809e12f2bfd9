"""The worst of several groups, and the gap between the best and the worst."""

import math
from functools import cached_property, partial
from itertools import combinations

import numpy as np

from genbound.bounds.premises.held_out import MEAN_SOURCE
from genbound.evaluation.measures.deals import (
    WorstDeal,
    deals_needed,
    dealt_means,
    limit_around,
    seeded_by,
)
from genbound.evaluation.measures.derived import Derived
from genbound.evaluation.measures.means import Mean, Proportion
from genbound.evaluation.measures.measure import OPPOSITE, POWER, Measure, Range, furthest, outward
from genbound.numerics.notation import Floats
from genbound.reports.quoting import Direction

# Pairs of groups are many, and each takes a pass over its rows.
_MAX_PAIRED_GROUPS, _MAX_BLOCKS = 10, 500_000
# Beside a far larger group, a small one is better served by two separate limits.
_SMALL_GROUP, _FAR_LARGER = 60, 4


class Extreme(Derived):
    """The greatest of several quantities (`end` is "upper"), or the least.

    On the side of `end` only the truly extreme part's limit can fail, so δ is not shared. On the
    other side any part's can. `together` says that the parts' limits hold together already.
    """

    def __init__(self, parts: list[Measure], end: Direction, together: bool) -> None:
        known = [part.estimate for part in parts if part.estimate is not None]
        rebuild = partial(Extreme, end=end, together=together)
        super().__init__(furthest(known, end) if known else None, parts, parts[0].possible, rebuild)
        self.end, self.together = end, together

    def _limit(self, side: Direction, delta: float, growth: float) -> float:
        shares = 1 if self.together or side == self.end else len(self.parts)
        limits = [part.limit(side, delta / shares, growth) for part in self.parts]
        return float(furthest(limits, self.end))

    def growth_to_decide(
        self,
        side: Direction,
        delta: float,
        target: float,
        growing: bool = False,
        power: float = POWER,
    ) -> float | None:
        """Where every part must reach the target, those near it share the chance of bad luck."""
        alone = super().growth_to_decide(side, delta, target, growing, power)
        if alone is None or side != self.end:
            return alone
        limits = [part.limit(side, delta, alone / 4) for part in self.parts]
        near = max(1, sum(furthest([limit, target], side) == limit for limit in limits))
        return super().growth_to_decide(side, delta, target, growing, 1 - (1 - power) / near)


class Gap(Derived):
    """The greatest of several quantities less the least. `together` is as for `Extreme`.

    The upper limit can fail only through the two truly extreme parts. If the parts come from
    separate, `independent` rows, their difference is limited directly. Otherwise they share δ.
    """

    def __init__(self, parts: list[Measure], together: bool, independent: bool = False) -> None:
        known = [part.estimate for part in parts if part.estimate is not None]
        low, high = parts[0].possible
        estimate = max(known) - min(known) if len(known) > 1 else None
        super().__init__(estimate, parts, Range(0.0, high - low), partial(Gap, together=together))
        self.together = together
        self.is_paired = independent and not together and _can_be_paired(parts)
        if self.is_paired:
            self.randomized, self.source = True, MEAN_SOURCE

    def _limit(self, side: Direction, delta: float, growth: float) -> float:
        if self.is_paired:
            return self._paired_limit(side, delta, growth)
        if not self.together:
            delta /= 2 if side == "upper" else 2 * len(self.parts)
        tops = [part.limit(side, delta, growth) for part in self.parts]
        bottoms = [part.limit(OPPOSITE[side], delta, growth) for part in self.parts]
        highest, lowest = np.argsort(tops)[-2:], np.argsort(bottoms)[:2]
        return outward(max(tops[i] - bottoms[j] for i in highest for j in lowest if i != j), side)

    def _paired_limit(self, side: Direction, delta: float, growth: float) -> float:
        """The greatest limit on one group less another, over both orders of every pair."""
        if side == "lower":
            delta /= 2 * len(self._differences)
        limit = max(
            sign * difference.limit(facing, delta, growth)
            for difference in self._differences
            for sign, facing in ((1, side), (-1, OPPOSITE[side]))
        )
        return outward(limit, side)

    @cached_property
    def _differences(self) -> list[Measure]:
        groups = [(_sorted_values(part), part) for part in self.parts]
        groups.sort(key=lambda group: (len(group[0]), bytes(group[0])))
        generator = seeded_by(*(values for values, _ in groups))
        shuffle = generator.permutation
        return [
            WorstDeal(
                [
                    _Difference(shuffle(values), part, shuffle(others), other)
                    for _ in range(deals_needed(values, others))
                ]
            )
            for (values, part), (others, other) in combinations(groups, 2)
        ]


class _Difference(Measure):
    """One group's mean less that of a larger group, given the values of each in random order.

    A block is a row of the first, less its share of the rows of the second.
    """

    def __init__(self, values: Floats, part: Measure, other_values: Floats, other: Measure) -> None:
        low, high = part.possible
        reach = Range(low - high, high - low)
        blocks = len(values) // math.ceil(len(values) / _MAX_BLOCKS)
        super().__init__(float(values.mean() - other_values.mean()), blocks, reach)
        differences = dealt_means(values, blocks) - dealt_means(other_values, blocks)
        self.blocks, self.parts = Mean(differences.clip(*reach), reach), (part, other)

    def _limit(self, side: Direction, delta: float, growth: float) -> float:
        """However lucky the deal, it is never tighter than the parts' widths added in squares."""
        assert self.estimate is not None
        widths = [
            part.limit(facing, delta, growth) - (part.estimate or 0.0)
            for part, facing in zip(self.parts, (side, OPPOSITE[side]), strict=True)
        ]
        dealt = limit_around(self.estimate, self.blocks, side, delta, growth)
        if side == "upper":
            return max(dealt, self.estimate + math.hypot(*widths))
        return min(dealt, self.estimate - math.hypot(*widths))


def _can_be_paired(parts: list[Measure]) -> bool:
    """It reads only the groups' sizes, on which both methods are conditioned."""
    fewest, most = min(part.count for part in parts), max(part.count for part in parts)
    return (
        all(type(part) in (Proportion, Mean) for part in parts)
        and 2 <= len(parts) <= _MAX_PAIRED_GROUPS
        and (fewest >= _SMALL_GROUP or 0 < most <= _FAR_LARGER * fewest)
    )


def _sorted_values(part: Measure) -> Floats:
    if isinstance(part, Proportion):
        return np.repeat([0.0, 1.0], [part.count - part.successes, part.successes])
    assert isinstance(part, Mean)
    return np.sort(part.values) + 0.0
