"""Shares and means of independent rows or clusters, from which the other measures are built."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genbound.bounds.premises.held_out import MEAN_SOURCE
from genbound.errors import InvalidInput
from genbound.evaluation.measures.measure import UNIT, Measure, Range
from genbound.numerics import clopper_pearson_lower, clopper_pearson_upper
from genbound.numerics.betting import Stakes, betting_lower
from genbound.numerics.gaffke import gaffke_lower, gaffke_ratio_upper, gaffke_upper
from genbound.numerics.notation import Floats, Indices
from genbound.reports.quoting import Direction

GROWING_SOURCE = "Ville 1939; Waudby-Smith and Ramdas 2024, Estimating means by betting"
# So many questions that end early with one pass, and none that ends otherwise, are no accident.
_MIN_STOPPED = 5


class Proportion(Measure):
    """A share of successes, which are binomial given the number of trials."""

    def __init__(self, successes: int, trials: int) -> None:
        super().__init__(successes / trials if trials else None, trials)
        self.successes = successes

    def _limit(self, side: Direction, delta: float, growth: float) -> float:
        limit = clopper_pearson_upper if side == "upper" else clopper_pearson_lower
        return float(limit(self.successes * growth, self.count * growth, delta))

    def _growing(self) -> Measure:
        repeats = np.array([self.count - self.successes, self.successes], dtype=float)
        return _Growing(self, Stakes(np.array([0.0, 1.0]), np.ones(2), repeats))


class Mean(Measure):
    """The mean of independent values in a range that was known beforehand."""

    source = MEAN_SOURCE

    def __init__(self, values: Floats, possible: Range) -> None:
        super().__init__(float(values.mean()) if len(values) else None, len(values), possible)
        self.values = values

    def _limit(self, side: Direction, delta: float, growth: float) -> float:
        if growth != 1:
            return self._forecast(side, delta, growth)
        limit = gaffke_upper if side == "upper" else gaffke_lower
        return limit(self.values, delta, 1, self.possible.end(side))

    def _forecast(self, side: Direction, delta: float, growth: float) -> float:
        """The normal part of the width shrinks with the root of the rows, and the rest faster."""
        assert self.estimate is not None
        width = self.limit(side, delta) - self.estimate
        normal = -NormalDist().inv_cdf(delta) * self._standard_error()
        normal = math.copysign(min(abs(normal), abs(width)), width)
        return self.estimate + normal / math.sqrt(growth) + (width - normal) / growth

    def _standard_error(self) -> float:
        return float(self.values.std()) / math.sqrt(self.count)

    def _growing(self) -> Measure:
        return _Growing(self, Stakes.of(self.values))


class RowMean(Mean):
    """The mean for each row, where rows come in independent clusters of a known largest size.

    `values` holds each cluster's mean, and `weights` its size as a share of the largest possible.
    """

    def __init__(self, values: Floats, weights: Floats, possible: Range) -> None:
        super().__init__(values, possible)
        self.weights = weights
        if len(values):
            self.estimate = float(np.average(values, weights=weights).clip(*possible))

    def _limit(self, side: Direction, delta: float, growth: float) -> float:
        if growth != 1:
            return self._forecast(side, delta, growth)
        sign = 1 if side == "upper" else -1
        end = sign * self.possible.end(side)
        return sign * gaffke_ratio_upper(sign * self.values, self.weights, delta, end) + 0.0

    def _standard_error(self) -> float:
        assert self.estimate is not None
        deviations = self.weights * (self.values - self.estimate)
        return float(np.linalg.norm(deviations) / self.weights.sum())

    def _growing(self) -> Measure:
        return _Growing(self, Stakes(self.values, self.weights, np.ones(self.count)))


class _Growing(Measure):
    """A mean whose limits hold at every look at a growing table."""

    source = GROWING_SOURCE

    def __init__(self, fixed: Measure, stakes: Stakes) -> None:
        super().__init__(fixed.estimate, fixed.count, fixed.possible)
        self.stakes = stakes

    def _limit(self, side: Direction, delta: float, growth: float) -> float:
        values, weights, repeats = self.stakes
        sign = -1 if side == "upper" else 1
        stakes = Stakes(sign * values, weights, repeats * growth)
        low, high = sorted(sign * end for end in self.possible)
        return sign * betting_lower(stakes, delta, low, high) + 0.0

    def _growing(self) -> Measure:
        return self


def cluster_means(values: NDArray[Any], clusters: Indices) -> Floats:
    """The mean of the values within each cluster that occurs."""
    sizes = np.bincount(clusters)
    means: Floats = np.bincount(clusters, values)[sizes > 0] / sizes[sizes > 0]
    return means


def mean_of(
    values: NDArray[Any],
    clusters: Indices | None,
    eligible: NDArray[np.bool] | None = None,
    possible: Range = UNIT,
    largest_cluster: int | None = None,
) -> Measure:
    """The mean of `values` over the eligible rows, or over the clusters that have such a row.

    Given the most rows that a cluster can ever have, it is the mean for each row after all.
    """
    if eligible is not None:
        values, clusters = values[eligible], None if clusters is None else clusters[eligible]
    if clusters is None and values.dtype == bool:
        return Proportion(int(np.count_nonzero(values)), len(values))
    if clusters is None:
        return Mean(values.astype(np.float64, copy=False), possible)
    means = cluster_means(values, clusters).clip(*possible)
    if largest_cluster is None:
        return Mean(means, possible)
    sizes = np.bincount(clusters)
    if (largest := sizes.max(initial=0)) > largest_cluster:
        raise InvalidInput(
            "largest_cluster",
            f"a cluster has {largest:,} rows; give the most that any cluster can ever have",
            code="premise",
        )
    return RowMean(means, sizes[sizes > 0] / largest_cluster, possible)


def share_of_first(
    count: int, size: int, clusters: Indices | None, largest_cluster: int | None = None
) -> Measure:
    """The share of `size` sorted rows that their first `count` stand for."""
    if clusters is None:
        return Proportion(count, size)
    return mean_of(np.arange(size) < count, clusters, largest_cluster=largest_cluster)


def pass_at(k: int, passed: NDArray[np.bool], questions: Indices) -> Measure:
    """The chance that at least one of k samples for a new question passes.

    Each question's value is the share of the sets of k of its samples that hold a pass, which is
    unbiased (Chen et al. 2021, arXiv 2107.03374, equation 1).
    """
    samples = np.bincount(questions)
    failures = np.bincount(questions, ~passed)[samples > 0]
    samples = samples[samples > 0]
    if (fewest := samples.min(initial=k)) < k:
        raise InvalidInput(
            "claims",
            f"`pass_at[{k}]` needs {k:,} samples of every question, and one has {fewest:,}",
            code="too_few",
        )
    passes = (samples - failures)[samples < samples.max(initial=0)]
    if len(passes) >= _MIN_STOPPED and (passes == 1).all():
        raise InvalidInput(
            "claims",
            f"the tries seem to have stopped at the first pass, which inflates `pass_at[{k}]`: all "
            f"{len(passes):,} questions with fewer tries than the most have exactly one pass. Fix "
            "the number of tries beforehand",
            code="premise",
        )
    all_fail = np.ones(len(samples))
    for drawn in range(k if len(samples) else 0):
        all_fail *= np.maximum(failures - drawn, 0) / (samples - drawn)
    return Mean(1 - all_fail, UNIT)
