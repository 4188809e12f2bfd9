"""The ROC of a membership attack, with intervals that hold at any sample size and under ties."""

import math
import zlib
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import Field

from genbound.numerics import clopper_pearson_lower, clopper_pearson_upper, kl_lower, kl_upper
from genbound.numerics.notation import Floats, Indices
from genbound.reports.rounding import Exact, Interval
from genbound.results import Answer, Series


class OperatingPoint(Answer):
    """How many members an attack finds at one false-positive rate."""

    false_positive_rate: float = Field(description="The most that is allowed.")
    true_positive_rate: float = Field(description="The best that any threshold within it shows.")
    interval: Interval = Field(description="For the true rate, at confidence 1 − `delta`.")
    threshold: Exact | None = Field(
        description="Scores strictly beyond it are called members; null if it is infinite."
    )
    nonmembers_needed: int | None = Field(
        description="If there are too few non-members to vouch for so low a rate, how many would."
    )


class Roc(Answer):
    """How well an attack's scores separate members from non-members."""

    auc: float = Field(description="The chance that a member outscores a non-member; 0.5 is blind.")
    auc_interval: Interval = Field(
        description="At confidence 1 − `delta`, for any scores. That makes it wide: it can hold "
        "0.5 although the sharper test behind `leaks` finds a leak."
    )
    auc_standard_error: float | None = Field(description="DeLong's; null for a group of one.")
    operating_points: list[OperatingPoint] = Field(description="One for each false-positive rate.")
    roc: Series = Field(description="True-positive rate `y` against false-positive rate `x`.")


def above(ascending: Floats, thresholds: Any, *, or_equal: bool = False) -> Any:
    """How many of the sorted values lie above each threshold."""
    return len(ascending) - ascending.searchsorted(thresholds, "left" if or_equal else "right")


@dataclass(frozen=True)
class Scores:
    """Both groups in ascending order, multiplied by `sign` so that higher means member."""

    members: Floats
    nonmembers: Floats
    sign: float

    @classmethod
    def of(cls, members: Floats, nonmembers: Floats, sign: float) -> Self:
        return cls(np.sort(sign * members), np.sort(sign * nonmembers), sign)

    def flipped(self) -> "Scores":
        return Scores(-self.members[::-1], -self.nonmembers[::-1], -self.sign)

    def checksum(self) -> int:
        return zlib.crc32(self.members.tobytes(), zlib.crc32(self.nonmembers.tobytes()))

    @cached_property
    def pooled(self) -> Floats:
        # The stable sort only has to merge the two runs.
        return np.sort(np.concatenate([self.members, self.nonmembers]), kind="stable")

    @cached_property
    def _places(self) -> tuple[Indices, Indices]:
        """How many non-members each member outscores, and how many it outscores or ties with."""
        below = self.nonmembers.searchsorted(self.members, "left")
        tied, reached = self.nonmembers.take(below, mode="clip") == self.members, below.copy()
        reached[tied] = self.nonmembers.searchsorted(self.members[tied], "right")
        return below, reached

    @cached_property
    def auc(self) -> float:
        return float(sum(each.mean() for each in self._places)) / 2 / len(self.nonmembers)

    def roc(self, rates: Sequence[float], delta: float, label: str = "attack") -> Roc:
        return Roc(
            auc=self.auc,
            auc_interval=self._auc_interval(delta),
            auc_standard_error=self._auc_standard_error(),
            operating_points=[self._operating_point(rate, delta) for rate in rates],
            roc=self._curve(label),
        )

    def _auc_standard_error(self) -> float | None:
        """DeLong, DeLong and Clarke-Pearson 1988."""
        if min(len(self.members), len(self.nonmembers)) < 2:
            return None
        members, others = len(self.members), len(self.nonmembers)
        # The share of the other group that each score exceeds, a tie counting half.
        passed = np.bincount(np.concatenate(self._places), minlength=others)[:others].cumsum()
        sides = np.add(*self._places) / (2 * others), passed / (2 * members)
        return math.sqrt(sum(side.var(ddof=1) / len(side) for side in sides))

    def _auc_interval(self, delta: float) -> list[float]:
        """The AUC is an average of means over disjoint pairs (Hoeffding 1963, §5)."""
        budget = math.log(2 / delta) / min(len(self.members), len(self.nonmembers))
        return [float(kl_lower(self.auc, budget)), float(kl_upper(self.auc, budget))]

    def _curve(self, label: str) -> Series:
        """Points of the ROC, spaced to suit both a linear and a logarithmic axis."""
        count = len(self.nonmembers)
        ranks = np.r_[np.geomspace(1, count, 60), np.linspace(1, count, 60)].round().astype(int)
        thresholds = np.unique(self.nonmembers[count - ranks])[::-1]

        def rates(group: Floats) -> list[Any]:
            ends = np.stack([above(group, thresholds), above(group, thresholds, or_equal=True)], 1)
            return [0.0, *(ends.ravel() / len(group)).tolist(), 1.0]

        return Series(label=label, x=rates(self.nonmembers), y=rates(self.members))

    def _operating_point(self, rate: float, delta: float) -> OperatingPoint:
        """Each end pays half of its δ/2 for its threshold, and half for the members' count."""
        from scipy.special import bdtr, bdtrc

        members, count, share = len(self.members), len(self.nonmembers), delta / 4
        descending, ranks = self.nonmembers[::-1], range(count + 1)
        # Above the `safe`-th highest non-member the true rate is at most `rate`; from the
        # `unsafe`-th on it is more.
        tail = share * (1 - 1e-6)
        safe = bisect_left(ranks, True, key=lambda k: float(bdtr(k, count, rate)) > tail)
        unsafe = bisect_left(ranks, True, key=lambda k: float(bdtrc(k - 1, count, rate)) < tail)
        fewest = above(self.members, descending[safe - 1]) if safe else 0
        most = members
        if unsafe <= count:
            most = above(self.members, descending[unsafe - 1], or_equal=True)
        threshold = descending[min(int(rate * count * (1 + 1e-12)), count - 1)]
        return OperatingPoint(
            false_positive_rate=rate,
            true_positive_rate=above(self.members, threshold) / members,
            interval=[
                float(clopper_pearson_lower(fewest, members, share)),
                float(clopper_pearson_upper(most, members, share)),
            ],
            threshold=self.sign * threshold if math.isfinite(threshold) else None,
            nonmembers_needed=None if safe else math.ceil(math.log(share) / math.log1p(-rate)),
        )
