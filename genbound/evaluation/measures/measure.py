"""What every measure offers: an estimate, a limit on either side, and a plan for more rows."""

import math
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from genbound.bounds.premises.held_out import EXACT_SOURCE
from genbound.numerics import round_down, round_up
from genbound.reports.quoting import Direction

OPPOSITE: dict[Direction, Direction] = {"upper": "lower", "lower": "upper"}
# The chance with which a test set of the planned size decides its claim.
POWER = 0.9
_MAX_DOUBLINGS, _STEPS_PER_DOUBLING = 30, 32


class Range(NamedTuple):
    """What a quantity can be, whatever the data."""

    low: float
    high: float

    def end(self, side: Direction) -> float:
        """The end of the range on this side."""
        return self.high if side == "upper" else self.low


UNIT = Range(0.0, 1.0)


def outward(value: float, side: Direction) -> float:
    """A limit on this side, moved past its rounding error."""
    return float(round_up(value) if side == "upper" else round_down(value))


def furthest(values: Iterable[float], side: Direction) -> float:
    """The value that lies furthest on this side. Of several limits, that is the safest."""
    return max(values) if side == "upper" else min(values)


def meets(limit: float, side: Direction, target: float) -> bool:
    """Whether a limit on this side proves the target."""
    return limit <= target if side == "upper" else limit >= target


def about(rows: float) -> int:
    """A number of rows, rounded up to two digits."""
    unit = 10 ** max(0, math.floor(math.log10(rows)) - 1)
    return int(math.ceil(rows / unit) * unit)


class Measure(ABC):
    """A quantity measured on held-out rows, with a finite-sample limit on either side.

    `estimate` is None if nothing was measured. `count` is the number of independent rows or
    clusters behind it. `randomized` says whether the limits rest on a random deal of the rows.
    """

    source = EXACT_SOURCE
    randomized = False

    def __init__(self, estimate: float | None, count: int, possible: Range = UNIT) -> None:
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

    @cached_property
    def growing(self) -> "Measure | None":
        """The same quantity, with limits that hold at every look at a growing table, if any do."""
        return self._growing()

    def _growing(self) -> "Measure | None":
        return None

    def growth_to_decide(
        self,
        side: Direction,
        delta: float,
        target: float,
        growing: bool = False,
        power: float = POWER,
    ) -> float | None:
        """How many times as large a fresh set must be for this limit to reach `target`.

        It then does so with probability `power` or more, if the truth equals today's estimate.
        None if no size would do. With `growing`, the limit is the one that holds at every look.
        """
        tested = self.growing if growing else self
        if tested is None or self.estimate is None:
            return None
        # Where the limit would settle: the estimate, or the worse end of a range of prevalences.
        settled = self.limit(side, 1 - power, 2.0**_MAX_DOUBLINGS)

        def enough(step: int) -> bool:
            growth = 2 ** (step / _STEPS_PER_DOUBLING)
            bad_luck = self.limit(side, 1 - power, growth) - settled
            return meets(tested.limit(side, delta, growth) + bad_luck, side, target)

        steps = range(1, _STEPS_PER_DOUBLING * _MAX_DOUBLINGS)
        if not enough(steps[-1]):
            return None
        return float(2 ** (steps[bisect_left(steps, True, key=enough)] / _STEPS_PER_DOUBLING))
