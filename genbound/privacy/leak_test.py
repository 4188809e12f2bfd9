"""Tests whether members' and non-members' scores differ, paying for every threshold it tries.

The p-values are upper bounds on those of permutation tests. They need only that the scores be
exchangeable when nothing leaks, so they hold at any sample size and under ties.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from genbound.numerics.notation import Floats
from genbound.privacy.roc import Scores, above

# The share of δ kept for scores that run against their stated direction.
REVERSED_SHARE = 0.1


@dataclass(frozen=True)
class LeakEvidence:
    """A p-value for each direction, already divided by its share of δ."""

    stated: float
    opposite: float
    # What gave the smaller one, in words.
    finding: str

    @property
    def p_value(self) -> float:
        return max(1e-300, min(1.0, self.stated, self.opposite))

    def with_share(self, share: float) -> "LeakEvidence":
        """For an attack that is one of several, and gets this share of δ."""
        return LeakEvidence(self.stated / share, self.opposite / share, self.finding)


def weigh(scores: Scores) -> LeakEvidence:
    """The rank sum sees a broad shift; the thresholds see a few exposed examples."""
    members, total = len(scores.members), len(scores.pooled)
    # The rank sum is sub-Gaussian with this tie-free variance; ties only average it.
    z = (scores.auc - 0.5) * math.sqrt(12 * members * (total - members) / (total + 1))
    flagged, hits = _counts_at_thresholds(scores)

    def finding(place: int) -> str:
        side, count, found = "most", flagged[place], hits[place]
        if 2 * count > total:
            side, count, found = "least", total - count, members - found
        return (
            f"of the {count:,} examples that look {side} like members, {found:,} are members, "
            f"where chance gives {count * members / total:,.1f}"
        )

    tails = [
        hypergeometric_tail(hits, flagged, members, total),
        hypergeometric_tail(flagged - hits, flagged, total - members, total),
    ]
    return _evidence(z, scores.auc, tails, finding)


def weigh_pairs(leads: Floats, auc: float) -> LeakEvidence:
    """For a supersample, from each member's score less its partner's.

    Partners are never both members of a reference, so their scores are not exchangeable with the
    rest. But if nothing leaks, the sign of each lead is a fair coin of its own.
    """
    from scipy.special import bdtrc

    won, lost = np.sort(leads[leads > 0]), np.sort(-leads[leads < 0])
    if not len(won) + len(lost):
        return LeakEvidence(math.inf, math.inf, "")
    pooled = np.sort(np.r_[won, lost])
    count = len(pooled)
    # Wilcoxon's signed ranks. Tied leads share their mean rank, which only lowers the variance.
    twice_won = (pooled.searchsorted(won, "left") + pooled.searchsorted(won, "right") + 1).sum()
    total = count * (count + 1) / 2
    z = (int(twice_won) - total) / math.sqrt(total * (2 * count + 1) / 3)
    thresholds = np.unique(pooled[count - (count >> np.arange(max(0, count.bit_length() - 2)))])
    sizes, wins = (above(group, thresholds, or_equal=True) for group in (pooled, won))

    def finding(place: int) -> str:
        return (
            f"of the {sizes[place]:,} pairs whose scores differ most, the member's is the higher "
            f"in {wins[place]:,}, where chance gives {sizes[place] / 2:,.1f}"
        )

    tails = [bdtrc(hits - 1, sizes, 0.5) * (1 + 1e-6) for hits in (wins, sizes - wins)]
    return _evidence(z, auc, tails, finding)


def _evidence(
    z: float, auc: float, tails: list[Floats], finding: Callable[[int], str]
) -> LeakEvidence:
    """From a sub-Gaussian z-score and each direction's tails at thresholds. They halve δ."""
    found = []
    for sign, share, tail in zip((1, -1), (1 - REVERSED_SHARE, REVERSED_SHARE), tails, strict=True):
        by_ranks, paid = math.exp(-(max(sign * z, 0.0) ** 2) / 2), len(tail) * tail
        if by_ranks <= paid.min(initial=1.0):
            found.append((2 * by_ranks / share, f"the AUC is {auc:.3f}, where chance gives 0.5"))
        else:
            found.append((2 * float(paid.min()) / share, finding(int(paid.argmin()))))
    return LeakEvidence(found[0][0], found[1][0], min(found)[1])


def _counts_at_thresholds(scores: Scores) -> tuple[Any, Any]:
    """How many scores, and how many members, pass thresholds that the pooled scores alone fix."""
    pooled = scores.pooled
    ranks = len(pooled) >> np.arange(1, max(2, len(pooled).bit_length() - 1))
    thresholds = pooled[np.r_[ranks, len(pooled) - 1 - ranks]]
    # Tied scores stay together: a threshold goes to one side of them or to the other.
    flagged, hits = (
        np.r_[above(group, thresholds[len(ranks) :]), above(group, thresholds, or_equal=True)]
        for group in (pooled, scores.members)
    )
    flagged, first = np.unique(flagged, return_index=True)
    splits = (flagged > 0) & (flagged < len(pooled))
    return flagged[splits], hits[first][splits]


def hypergeometric_tail(hits: Any, draws: Any, marked: int, total: int) -> Any:
    """At least the chance that `draws` of `total` items hold `hits` or more of the `marked`."""
    hits, draws, others = np.asarray(hits, float), np.asarray(draws, float), total - marked
    log_chance = (
        _log_choose(marked, hits) + _log_choose(others, draws - hits) - _log_choose(total, draws)
    )
    # Each later term falls by at least this ratio, so a geometric series lies above the tail.
    ratio = (marked - hits) * (draws - hits) / ((hits + 1) * (others - draws + hits + 1))
    tail = np.exp(log_chance + 1e-5) / np.maximum(1 - ratio, 1e-300)
    return np.where(ratio < 1, np.minimum(tail, 1.0), 1.0)


def _log_choose(total: float, chosen: Any) -> Any:
    from scipy.special import betaln

    return -math.log1p(total) - betaln(total - chosen + 1, chosen + 1)
