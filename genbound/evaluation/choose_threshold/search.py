"""Finds the thresholds that the rows certify."""

import math
from bisect import bisect_left
from collections.abc import Callable
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from genbound.bounds.premises.held_out import EXACT_SOURCE, MEAN_SOURCE
from genbound.evaluation.choose_threshold.boundary import certifier
from genbound.evaluation.measures import (
    POWER,
    AtPrevalence,
    Measure,
    Proportion,
    mean_of,
    share_of_first,
)
from genbound.numerics import Values
from genbound.numerics.notation import Floats, Indices

Mask = NDArray[np.bool]

# With clusters: the share set aside to place the thresholds, how many each kind of
# row places, and the recalls at which a sequence of tests starts.
_SET_ASIDE, _GRID = 0.2, 50
_STARTS = np.array([0.1, 0.25, 0.4, 0.55, 0.75])


class Scored(NamedTuple):
    """The rows from which a threshold is chosen, and how they were sampled."""

    scores: Floats
    # Whether the row is positive; for the error among answers, whether the prediction is right.
    right: Mask
    clusters: Indices | None = None
    # Given if each row counts once in a mean, rather than each cluster.
    largest_cluster: int | None = None
    prevalence: tuple[float, float] | None = None

    def take(self, rows: NDArray[Any]) -> "Scored":
        """Some of the rows."""
        clusters = None if self.clusters is None else self.clusters[rows]
        return self._replace(scores=self.scores[rows], right=self.right[rows], clusters=clusters)

    def precision(self, threshold: float) -> Measure:
        """The share of right rows among those that pass the threshold."""

        def share(values: Mask, eligible: Mask) -> Measure:
            return mean_of(values, self.clusters, eligible, largest_cluster=self.largest_cluster)

        passed = self.scores >= threshold
        if self.prevalence is None:
            return share(self.right, passed)
        recall, false_positives = share(passed, self.right), share(passed, ~self.right)
        return _precision_at(self.prevalence, recall, false_positives)


def _precision_at(
    prevalence: tuple[float, float], recall: Measure, false_positives: Measure
) -> Measure:
    """Precision is lowest at the low end of the range."""
    return AtPrevalence("precision", recall, false_positives, (prevalence[0], prevalence[0]))


class CertifiedSet(NamedTuple):
    """The outcome of a search. With probability 1 − δ, all that it certifies meet the target."""

    source: str
    # The certified thresholds that are worth choosing among.
    thresholds: Floats = np.empty(0)
    # Says of any thresholds whether they are certified.
    certifies: Callable[[Floats], Mask] = lambda thresholds: np.zeros(len(thresholds), bool)
    # Without a threshold: about how many times as large a fresh set would give one, if any would.
    growth: float | None = None


def for_recall(rows: Scored, target: float, delta: float) -> CertifiedSet:
    """The highest threshold that lets `target` of the positives pass."""
    edge, choice = _cover(rows, rows.right, -1, target, delta)
    if edge is None:
        return choice
    return CertifiedSet(choice.source, np.array([edge]), lambda thresholds: thresholds <= edge)


def for_false_positives(rows: Scored, target: float, delta: float) -> CertifiedSet:
    """The lowest score above `target` of the negatives."""
    edge, choice = _cover(rows, ~rows.right, 1, target, delta)
    if edge is None:
        return choice
    higher = rows.scores[rows.scores > edge]
    lowest = higher.min() if len(higher) else _just_above(edge)
    return CertifiedSet(choice.source, np.array([lowest]), lambda thresholds: thresholds > edge)


def _just_above(score: Values) -> Values:
    """A step of this size is not lost when scores are compared in single precision."""
    return score + np.maximum(np.abs(score) * 2.0**-22, 1e-37)


def _cover(
    rows: Scored, eligible: Mask, sign: int, target: float, delta: float
) -> tuple[float | None, CertifiedSet]:
    """The first score, in the order of sign·score, up to which `target` of such rows surely lie.

    That share only grows along the order, so no search is paid for.
    """
    keys, clusters = sign * rows.scores[eligible], None
    if rows.clusters is None:
        keys.sort()
    else:
        order = np.argsort(keys)
        keys, clusters = keys[order], rows.clusters[eligible][order]

    def share(count: int) -> Measure:
        return share_of_first(count, len(keys), clusters, rows.largest_cluster)

    def enough(count: int) -> bool:
        return share(count).limit("lower", delta) >= target

    count, whole = bisect_left(range(len(keys) + 1), True, key=enough), share(len(keys))
    if count > len(keys):
        return None, CertifiedSet(
            whole.source, growth=whole.growth_to_decide("lower", delta, target)
        )
    return float(sign * keys[count - 1]), CertifiedSet(whole.source)


def for_precision(rows: Scored, target: float, delta: float) -> CertifiedSet:
    """The threshold that lets most right rows pass, of those above which `target` are right."""
    if rows.clusters is not None:
        return _in_sequences(rows, rows.clusters, target, delta)
    rights, wrongs = np.sort(rows.scores[rows.right]), np.sort(rows.scores[~rows.right])
    if rows.prevalence is not None:
        return _at_prevalence(rights, wrongs, rows.prevalence, target, delta)
    source = f"a sequential binomial test; Ville 1939; {EXACT_SOURCE}"
    suffice = certifier(len(rights), len(rows.scores), target, delta)

    def certifies(thresholds: Floats) -> Mask:
        return suffice(*(len(each) - each.searchsorted(thresholds) for each in (rights, wrongs)))

    # With more wrong rows than this, the share is below the target even as measured.
    most = int(len(rights) * (1 - target) / target) + 1
    barriers = np.r_[wrongs[::-1][:most], -np.inf][:most]
    right, wrong = len(rights) - rights.searchsorted(barriers, "right"), np.arange(len(barriers))
    if (passed := suffice(right, wrong)).any():
        return CertifiedSet(source, rights[[-right[passed].max()]], certifies)
    total = right + wrong
    evidence = rel_entr(right, total * target) + rel_entr(wrong, total * (1 - target))
    promising = evidence[right > total * target]
    if not len(promising):
        return CertifiedSet(source)
    # Testing every threshold costs about as much as a quarter of δ. The root of twice the evidence
    # varies from set to set as a standard normal does.
    needed = (math.sqrt(2 * math.log(4 / delta)) + NormalDist().inv_cdf(POWER)) ** 2 / 2
    return CertifiedSet(source, growth=needed / max(promising.max(), 1e-12))


def _at_prevalence(
    positives: Floats,
    negatives: Floats,
    prevalence: tuple[float, float],
    target: float,
    delta: float,
) -> CertifiedSet:
    """Tests the thresholds that let given numbers of negatives pass. The tests share δ.

    Both kinds of score are sorted. The numbers follow from the count of negatives alone.
    """
    # With a higher false-positive rate, even a recall of 1 would miss the target.
    most = min(1.0, prevalence[0] * (1 - target) / ((1 - prevalence[0]) * target))
    # The numbers lie about one standard deviation apart.
    roots = np.arange(0, math.sqrt(most * len(negatives)), 0.5)
    passing = np.unique((roots**2).astype(np.intp))
    thresholds: Floats = _just_above(negatives[::-1][passing])
    found: Indices = len(positives) - positives.searchsorted(thresholds)
    measures = [
        _precision_at(
            prevalence, Proportion(hits, len(positives)), Proportion(alarms, len(negatives))
        )
        for hits, alarms in zip(found.tolist(), passing.tolist(), strict=True)
    ]
    share = delta / len(measures)
    passed = thresholds[[each.limit("lower", share) >= target for each in measures]]
    return _among(passed, EXACT_SOURCE, measures[:: 1 + len(measures) // _GRID], target, share)


def _among(
    passed: Floats, source: str, tried: list[Measure], target: float, delta: float
) -> CertifiedSet:
    """The choice among single tests; if none passed, the least growth that one of them needs."""
    if len(passed):
        return CertifiedSet(source, passed, lambda thresholds: np.isin(thresholds, passed))
    growths = [each.growth_to_decide("lower", delta, target) for each in tried]
    return CertifiedSet(source, growth=min(filter(None, growths), default=None))


def _in_sequences(rows: Scored, clusters: Indices, target: float, delta: float) -> CertifiedSet:
    """Tests falling thresholds from several starts that share δ. A success passes its share on."""
    source = f"fixed-sequence tests; {MEAN_SOURCE}"
    # Clusters are numbered in the order of their ids, so the order of the rows plays no part.
    count = int(clusters.max()) + 1
    aside = (np.random.default_rng(0).permutation(count) < _SET_ASIDE * count)[clusters]
    rights, wrongs = (rows.scores[aside & kind] for kind in (rows.right, ~rows.right))
    if not len(rights):
        return CertifiedSet(source)
    starts = np.quantile(rights, 1 - _STARTS, method="lower")
    grid = np.r_[starts, np.quantile(rights, np.linspace(0, 1, _GRID), method="lower")]
    if len(wrongs):
        passing = np.geomspace(1 / len(wrongs), 1, _GRID)
        grid = np.r_[grid, np.quantile(wrongs, 1 - passing, method="higher")]
    tested, shares, passed, missed = rows.take(~aside), 0, [], []
    for threshold in np.unique(grid)[::-1].tolist():
        shares += int(np.count_nonzero(starts == threshold))
        if not shares:
            continue
        measure = tested.precision(threshold)
        if measure.limit("lower", delta * shares / len(_STARTS)) >= target:
            passed.append(threshold)
        else:
            shares = 0
            missed.append(measure)
    return _among(np.array(passed), source, missed, target, delta / len(_STARTS))
