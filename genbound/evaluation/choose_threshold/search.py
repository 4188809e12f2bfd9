"""Finds the most useful threshold that the rows certify."""

import math
from bisect import bisect_left
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from genbound.bounds.premises.held_out import EXACT_SOURCE, MEAN_SOURCE
from genbound.evaluation.choose_threshold.boundary import certified
from genbound.evaluation.measures import mean_of, share_of_first
from genbound.numerics.notation import Floats, Indices

# With clusters: the share set aside to place the thresholds, how many each kind of row places, and
# the recalls at which a sequence of tests starts.
_SET_ASIDE, _GRID = 0.2, 50
_STARTS = np.array([0.1, 0.25, 0.4, 0.55, 0.75])


class Scored(NamedTuple):
    """The rows from which a threshold is chosen."""

    scores: Floats
    # Whether the row is positive; for the error among answers, whether the prediction is right.
    right: NDArray[np.bool]
    clusters: Indices | None


class Choice(NamedTuple):
    """The outcome of a search for a threshold."""

    threshold: float | None
    source: str
    # Without a threshold: about how many times as many rows would give one, if any would.
    growth: float | None = None


def for_recall(rows: Scored, target: float, delta: float) -> Choice:
    """The highest threshold that lets `target` of the positives pass."""
    return _cover(rows, rows.right, -1, target, delta)


def for_false_positives(rows: Scored, target: float, delta: float) -> Choice:
    """The lowest score above `target` of the negatives."""
    choice = _cover(rows, ~rows.right, 1, target, delta)
    if choice.threshold is None:
        return choice
    higher = rows.scores[rows.scores > choice.threshold]
    # A step of this size is not lost when scores are compared in single precision.
    beyond = choice.threshold + max(abs(choice.threshold) * 2.0**-22, 1e-37)
    return choice._replace(threshold=float(higher.min()) if len(higher) else beyond)


def _cover(
    rows: Scored, eligible: NDArray[np.bool], sign: int, target: float, delta: float
) -> Choice:
    """The first score, in the order of sign·score, up to which `target` of such rows surely lie.

    That share only grows along the order, so no search is paid for.
    """
    keys, clusters = sign * rows.scores[eligible], None
    if rows.clusters is None:
        keys.sort()
    else:
        order = np.argsort(keys)
        keys, clusters = keys[order], rows.clusters[eligible][order]

    share = partial(share_of_first, size=len(keys), clusters=clusters)

    def enough(count: int) -> bool:
        return share(count).limit("lower", delta) >= target

    count, whole = bisect_left(range(len(keys) + 1), True, key=enough), share(len(keys))
    if count > len(keys):
        return Choice(None, whole.source, whole.growth_to_decide("lower", delta, target))
    return Choice(float(sign * keys[count - 1]), whole.source)


def for_precision(rows: Scored, target: float, delta: float) -> Choice:
    """The threshold that lets most right rows pass, of those above which `target` are right."""
    if rows.clusters is not None:
        return _in_sequences(rows, rows.clusters, target, delta)
    source = f"a sequential binomial test; Ville 1939; {EXACT_SOURCE}"
    rights, wrongs = np.sort(rows.scores[rows.right]), np.sort(rows.scores[~rows.right])[::-1]
    # With more wrong rows than this, the share is below the target even as measured.
    most = int(len(rights) * (1 - target) / target) + 1
    barriers = np.r_[wrongs[:most], -np.inf][:most]
    above = len(rights) - rights.searchsorted(barriers, "right")
    passed = certified(above, len(rights), len(rows.scores), target, delta)
    if passed.any():
        return Choice(float(rights[-above[passed].max()]), source)
    wrong = np.arange(len(above))
    total = above + wrong
    evidence = rel_entr(above, total * target) + rel_entr(wrong, total * (1 - target))
    promising = evidence[above > total * target]
    if not len(promising):
        return Choice(None, source)
    # Testing every threshold costs about as much as a quarter of δ.
    return Choice(None, source, max(1.1, math.log(4 / delta) / max(promising.max(), 1e-12)))


def _in_sequences(rows: Scored, clusters: Indices, target: float, delta: float) -> Choice:
    """Tests falling thresholds from several starts that share δ. A success passes its share on."""
    count = int(clusters.max()) + 1
    aside = (np.random.default_rng(0).permutation(count) < _SET_ASIDE * count)[clusters]
    source = f"fixed-sequence tests; {MEAN_SOURCE}"
    rights, wrongs = (rows.scores[aside & kind] for kind in (rows.right, ~rows.right))
    if not len(rights):
        return Choice(None, source)
    starts = np.quantile(rights, 1 - _STARTS, method="lower")
    grid = np.r_[starts, np.quantile(rights, np.linspace(0, 1, _GRID), method="lower")]
    if len(wrongs):
        passing = np.geomspace(1 / len(wrongs), 1, _GRID)
        grid = np.r_[grid, np.quantile(wrongs, 1 - passing, method="higher")]
    scores, right, clusters = rows.scores[~aside], rows.right[~aside], clusters[~aside]
    best, shares, missed = None, 0, []
    for threshold in np.unique(grid)[::-1].tolist():
        shares += int(np.count_nonzero(starts == threshold))
        if not shares:
            continue
        measure = mean_of(right, clusters, scores >= threshold)
        if measure.limit("lower", delta * shares / len(_STARTS)) >= target:
            best = threshold
        else:
            shares = 0
            missed.append(measure)
    if best is not None:
        return Choice(best, source)
    growths = [each.growth_to_decide("lower", delta / len(_STARTS), target) for each in missed]
    return Choice(None, source, min(filter(None, growths), default=None))
