"""The true mean grade, from a judge's grades for every row and true grades for a random part."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genbound.bounds.premises.held_out import MEAN_SOURCE
from genbound.errors import InvalidInput
from genbound.evaluation.measures.deals import dealt_means, limit_around, seeded_by
from genbound.evaluation.measures.means import Mean, cluster_means
from genbound.evaluation.measures.measure import Measure, Range
from genbound.numerics import kl_lower, kl_upper
from genbound.numerics.notation import Floats, Indices
from genbound.reports.quoting import Direction

# How far the judge is trusted. It is fixed, because fitting it to the checked rows would cost δ.
_TRUST = 0.75
# The share of δ for the checked rows alone, whose limit is the better one if the judge is poor.
_SHARE_ALONE = 0.3
# A part that is truly random is refused with at most this chance, looking at this many cuts.
_FALSE_ALARM, _CUTS = 1e-3, 19


def judged_mean(
    grades: Floats, judge: Floats, clusters: Indices | None, possible: Range
) -> Measure:
    """The mean of `grades`, which are NaN where a row was not checked.

    The judge may be as biased as it likes, but the checked rows, or whole clusters, must be a
    random part. For a gain, give the differences between the two models in both columns.
    """
    judge = judge.clip(*possible)
    if clusters is not None:
        grades, judge = _of_clusters(grades, judge, clusters)
    checked = ~np.isnan(grades)
    if unlike_the_rest(checked, judge):
        raise InvalidInput(
            "grade",
            "the rows that have a grade are plainly not a random part: the judge's grades average "
            f"{judge[checked].mean():.3g} on them and {judge[~checked].mean():.3g} on the others, "
            "or are spread differently. Draw the rows to check at random, without looking at them",
            code="premise",
        )
    if checked.all() or not checked.any():
        return Mean(grades[checked].clip(*possible), possible)
    return _JudgedMean(grades[checked].clip(*possible), judge[checked], judge[~checked], possible)


def _of_clusters(grades: Floats, judge: Floats, clusters: Indices) -> tuple[Floats, Floats]:
    """Each cluster's two means. Rows checked one by one would favour the large clusters."""
    shares = cluster_means(np.isnan(grades), clusters)
    if partly := np.count_nonzero((shares > 0) & (shares < 1)):
        raise InvalidInput(
            "grade",
            f"{partly:,} of the clusters have a grade for only some of their rows; with a `judge`, "
            "draw whole clusters at random and check all their rows",
            code="premise",
        )
    # Summed in sorted order, so that the rows' order cannot change a last digit, and so the deal.
    order = np.lexsort((judge, grades))
    grades, judge = (cluster_means(each[order], clusters[order]) for each in (grades, judge))
    return grades, judge


def unlike_the_rest(checked: NDArray[np.bool], values: NDArray[Any]) -> bool:
    """Whether the checked rows' values are spread unlike the others', beyond all reasonable luck.

    The share below a cut in a random part obeys Chernoff's bound (Hoeffding 1963, Theorem 4).
    """
    part = np.sort(values[checked if checked.mean() <= 0.5 else ~checked])
    if not len(part):
        return False
    whole = np.sort(values)
    cuts = whole[np.linspace(0, len(whole) - 1, _CUTS).astype(int)]
    budget = math.log(4 * _CUTS / _FALSE_ALARM) / len(part)
    for side in ("left", "right"):
        seen = part.searchsorted(cuts, side) / len(part)
        expected = whole.searchsorted(cuts, side) / len(whole)
        if np.any((expected < kl_lower(seen, budget)) | (expected > kl_upper(seen, budget))):
            return True
    return False


class _JudgedMean(Measure):
    """Each checked row's grade is corrected by how far the judge puts it above its block.

    A block is the row and its share of the unchecked rows. `count` and `growth` are of checked
    rows: a forecast checks more of the same table, until that runs out.
    """

    source = f"Angelopoulos et al. 2023, Prediction-powered inference; {MEAN_SOURCE}"
    randomized = True

    def __init__(self, grades: Floats, judge: Floats, unchecked: Floats, possible: Range) -> None:
        order, unchecked = np.lexsort((judge, grades)), np.sort(unchecked)
        grades, judge = grades[order], judge[order]
        generator = seeded_by(grades, judge, unchecked)
        order = generator.permutation(len(grades))
        grades, judge, unchecked = grades[order], judge[order], generator.permutation(unchecked)
        blocks = min(len(grades), len(unchecked))
        # A block's mean includes its checked row, so the correction shrinks with a small block.
        trust = _TRUST * len(unchecked) / (len(unchecked) + blocks)
        corrected = grades.copy()
        corrected[:blocks] -= trust * (judge[:blocks] - dealt_means(unchecked, blocks))
        reach = trust * (possible.high - possible.low) * (1 + 1e-12)
        wider = Range(possible.low - reach, possible.high + reach)
        self.alone, self.corrected = Mean(grades, possible), Mean(corrected.clip(*wider), wider)
        self.checked_share = len(grades) / (len(grades) + len(unchecked))
        super().__init__(float(corrected.mean().clip(*possible)), len(grades), possible)

    def _limit(self, side: Direction, delta: float, growth: float) -> float:
        assert self.estimate is not None
        alone = limit_around(self.estimate, self.alone, side, delta * _SHARE_ALONE, growth)
        delta *= 1 - _SHARE_ALONE
        corrected = self.corrected.limit(side, delta, growth)
        added = -NormalDist().inv_cdf(delta) * self._added_error(growth)
        return min(alone, corrected + added) if side == "upper" else max(alone, corrected - added)

    def _added_error(self, growth: float) -> float:
        """What a forecast's standard error gains, as the unchecked rows run out.

        A block's variance then moves in a straight line from today's to the grades' own.
        """
        now, plain = float(self.corrected.values.var()), float(self.alone.values.var())
        used_up = min(1, self.checked_share * (growth - 1) / (1 - self.checked_share))
        later = now + max(0, plain - now) * used_up
        return (math.sqrt(later) - math.sqrt(now)) / math.sqrt(self.count * growth)
