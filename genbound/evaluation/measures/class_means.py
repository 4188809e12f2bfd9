"""Means over classes of recall, precision or F1, in which the classes' errors cancel."""

import math
from collections.abc import Sequence
from functools import partial
from statistics import NormalDist

import numpy as np

from genbound.bounds.premises.held_out import EXACT_SOURCE
from genbound.evaluation.measures.deals import limit_around, seeded_by
from genbound.evaluation.measures.derived import F1, Average, Derived
from genbound.evaluation.measures.means import Proportion
from genbound.evaluation.measures.measure import UNIT, Measure
from genbound.numerics import Values, clopper_pearson_lower, clopper_pearson_upper
from genbound.numerics.notation import Floats, Indices
from genbound.numerics.search import least_point
from genbound.reports.quoting import Direction

_ROUNDING = 1e-9
# Where one class is this many times as large as another, a share of δ confines each class's rate.
_SKEWED, _CONFINING_SHARE = 3, 0.1
# With so few classes, the coin adds more noise to mean F1 than it cancels if one class is small.
_MAX_CLASSES_WITHOUT_COIN = 4


class ClassMean(Derived):
    """The mean of shares that are measured on separate rows, such as each class's recall.

    A share with no rows counts as anything from 0 to 1, and is left out of the estimate.
    """

    def __init__(self, parts: Sequence[Measure]) -> None:
        known = [part for part in parts if isinstance(part, Proportion) and part.count]
        ordered = sorted((part.count, part.successes) for part in known)
        self.trials, self.successes = np.array(ordered, dtype=float).reshape(-1, 2).T
        estimate = float(np.mean(self.successes / self.trials)) if known else None
        super().__init__(estimate, parts, UNIT, partial(Average, shares=len(parts)))
        self.source = f"{EXACT_SOURCE}; Hoeffding 1963; Bentkus 2004, On Hoeffding's inequalities"

    def _limit(self, side: Direction, delta: float, growth: float) -> float:
        counted = self.successes if side == "lower" else self.trials - self.successes
        total = _least_total(counted * growth, self.trials * growth, delta)
        least = total / len(self.parts) - _ROUNDING
        return least if side == "lower" else 1 - least


def _least_total(successes: Floats, trials: Floats, delta: float) -> float:
    """A lower limit on the sum of the classes' true rates.

    Each choice reads only the numbers of trials, on which every method is conditioned.
    """
    classes, fewest, total = len(trials), trials.min(), float(np.sum(successes / trials))
    separate = -NormalDist().inv_cdf(min(delta / classes, 0.5)) * np.sum(trials**-0.5)
    joint = math.sqrt(-2 * math.log(delta) * min(classes / fewest, 1.5 * np.sum(1 / trials)))
    if separate <= joint and (classes == 1 or trials.max() > 2 * fewest):
        return float(clopper_pearson_lower(successes, trials, delta, classes).sum())
    low, high = np.zeros(classes), np.ones(classes)
    if trials.max() > _SKEWED * fewest:
        confining = (successes, trials, delta * _CONFINING_SHARE, 2 * classes)
        low, high = clopper_pearson_lower(*confining), clopper_pearson_upper(*confining)
        delta *= 1 - _CONFINING_SHARE
    # Bentkus: the tail is at most e times that of a binomial with `fewest` trials in each class.
    heads = math.floor(total * fewest + _ROUNDING / 10)
    binomial = classes * clopper_pearson_lower(heads, classes * fewest, delta, math.e + _ROUNDING)
    # Both bound the tail of the same sum, so the better one is free.
    return float(max(low.sum(), binomial, _chernoff_total(total, trials, low, high, delta)))


def _chernoff_total(total: float, trials: Floats, low: Floats, high: Floats, delta: float) -> float:
    """Chernoff's lower limit on the sum of rates between `low` and `high`, at their worst.

    Every tilt and every multiplier gives a sound limit, so the searches need not be exact.
    """
    fewest = trials.min()

    def limit(log_tilt: Values, worst_of_smallest: Values) -> Values:
        tilt = fewest * np.exp(log_tilt)
        multiplier = fewest / (1 / np.expm1(tilt / fewest) + worst_of_smallest)
        rise = np.expm1(tilt[..., None] / trials)
        worst = np.clip(trials / multiplier[..., None] - 1 / rise, low, high)
        excess = trials * np.log1p(worst * rise) - multiplier[..., None] * worst
        return (tilt * total + math.log(delta) - excess.sum(axis=-1)) / multiplier

    def best(log_tilt: Values) -> Values:
        ends = np.zeros_like(log_tilt), np.ones_like(log_tilt)
        return limit(log_tilt, least_point(lambda worst: -limit(log_tilt, worst), *ends))

    return float(best(least_point(lambda each: -best(each), np.float64(-18), np.float64(3.5))))


def mean_f1(labels: Indices, predictions: Indices, classes: Sequence[int]) -> Measure:
    """The mean of the F1 of `classes`, in which a row of any other class can only be an error."""
    count = len(classes)
    place = np.full(max(*classes, labels.max(initial=0), predictions.max(initial=0)) + 1, count)
    place[list(classes)] = np.arange(count)
    cells = np.bincount(
        place[labels] * (count + 1) + place[predictions], minlength=(count + 1) ** 2
    )
    confusion = cells.reshape(count + 1, count + 1)
    hits, confused = confusion.diagonal()[:-1], confusion + confusion.T
    np.fill_diagonal(confused, 0)
    overlaps = map(Proportion, hits.tolist(), (hits + confused[:-1].sum(axis=1)).tolist())
    # Errors can bring further classes to light, and the factor 2 pays for that.
    separate = Average([F1(overlap) for overlap in overlaps], 2 * count)
    return separate if count <= _MAX_CLASSES_WITHOUT_COIN else _MeanF1(separate, hits, confused)


class _MeanF1(Measure):
    """A fair coin gives each wrong row to its label or to its prediction.

    The classes then have separate rows, and a row is right with a chance that is its class's F1.
    `confused` has one more row and column than there are classes, for all that are not averaged.
    """

    randomized = True

    def __init__(self, separate: Average, hits: Indices, confused: Indices) -> None:
        known = [part.estimate for part in separate.parts if part.estimate is not None]
        super().__init__(math.fsum(known) / len(known) if known else None, separate.count)
        hits = np.append(hits, -1)
        order = _order_by_content(hits, confused)
        hits, confused = hits[order], confused[np.ix_(order, order)]
        first, second = np.nonzero(np.triu(confused))
        wrong = confused[first, second]
        heads = seeded_by(hits, first, second, wrong).binomial(wrong, 0.5)
        given = np.bincount(np.r_[first, second], np.r_[heads, wrong - heads], len(hits))
        hits, trials = hits[hits >= 0], (hits + given.astype(int))[hits >= 0]
        self.tossed = ClassMean(list(map(Proportion, hits.tolist(), trials.tolist())))
        self.separate, self.source = separate, self.tossed.source

    def _limit(self, side: Direction, delta: float, growth: float) -> float:
        return limit_around(self.estimate, self.tossed, side, delta, growth)

    def _growing(self) -> Measure | None:
        return self.separate.growing


def _order_by_content(hits: Indices, confused: Indices) -> Indices:
    """An order of the classes that does not depend on their names.

    A class is told by its hits, and then by the classes that it is confused with. Of those that
    still look alike, any one may come first; that choice then tells its neighbours apart.
    """
    first, second = np.nonzero(confused)
    odd_counts = 2 * confused[first, second].astype(np.uint64) + 1
    own, others = np.random.default_rng(0).integers(2**64, size=(2, 2 * len(hits)), dtype=np.uint64)
    kinds = np.unique(hits, return_inverse=True)[1]
    while True:
        marks = own[kinds]
        np.add.at(marks, first, others[kinds[second]] * odd_counts)
        _, finer, sizes = np.unique(marks, return_inverse=True, return_counts=True)
        if finer.max() > kinds.max():
            kinds = finer
            continue
        alike = first[sizes[finer[first]] > 1]
        if not len(alike):
            return np.argsort(finer)
        kinds = finer
        kinds[alike[finer[alike].argmin()]] = finer.max() + 1
