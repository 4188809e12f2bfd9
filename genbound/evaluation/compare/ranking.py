"""Intervals for several models' means, and an order between pairs, that all hold together.

Each ordered pair is tested on its differences, item by item, with Holm's steps.
docs/derivations/ranking.md has the argument.
"""

import math
from functools import cached_property
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from genbound.evaluation.measures import Measure, Range, cluster_means, mean_of
from genbound.numerics.betting import Stakes, log_wealth
from genbound.numerics.gaffke import gaffke_log_tail
from genbound.numerics.notation import Floats, Indices
from genbound.operations.operation import Progress, no_progress


class JointRanking:
    """The models' true means under one reading of the items: as independent, or in clusters.

    `grades` has a row for each model. `largest_cluster` is as for `mean_of`.
    """

    def __init__(
        self,
        grades: Floats,
        bound: float,
        delta: float,
        clusters: Indices | None = None,
        largest_cluster: int | None = None,
        growing: bool = False,
    ) -> None:
        self.grades, self.bound, self.growing = grades, bound, growing
        self.clusters, self.largest_cluster = clusters, largest_cluster
        self.count = len(grades)
        # The pairs far outnumber the intervals, so they get most of δ.
        share = min(0.2, 2 / self.count)
        self.limit_delta, self.pairs_delta = delta * share / (2 * self.count), delta * (1 - share)

    def _mean(self, values: Floats, low: float) -> Measure:
        return mean_of(values, self.clusters, None, Range(low, self.bound), self.largest_cluster)

    @cached_property
    def _means(self) -> list[Measure]:
        return [self._mean(each, 0.0) for each in self.grades]

    @cached_property
    def estimates(self) -> Floats:
        """Each model's mean grade."""
        return np.array([each.estimate for each in self._means])

    def intervals(self) -> Floats:
        """A lower and an upper limit for each model."""
        means = [each.growing if self.growing else each for each in self._means]
        delta = self.limit_delta
        return np.array([(m.limit("lower", delta), m.limit("upper", delta)) for m in means if m])

    def order(self, progress: Progress = no_progress) -> NDArray[np.bool]:
        """Entry (i, j) says that model i is certified to be better than model j."""
        units, log_p = self._units(), np.zeros((self.count, self.count))
        for better, worse in permutations(range(self.count), 2):
            progress(better / self.count)
            if self.estimates[better] > self.estimates[worse]:
                log_p[better, worse] = self._log_p_value(units[better] - units[worse])
        certified = np.zeros_like(log_p, dtype=bool)
        while True:
            open_tests = self.count * (self.count - 1) - np.count_nonzero(certified)
            found = certified | (log_p < math.log(self.pairs_delta / open_tests) - 1e-11)
            # A model that beats another also beats all that the other does.
            found |= found @ found
            if np.array_equal(found, certified):
                return certified
            certified = found

    def _units(self) -> Floats:
        """A value in [0, 1] for each model and independent unit. Its mean ranks the models."""
        if self.clusters is None:
            return self.grades / self.bound
        means: Floats = np.array([cluster_means(each, self.clusters) for each in self.grades])
        if self.largest_cluster is not None:
            means *= np.bincount(self.clusters) / self.largest_cluster
        return np.minimum(means / self.bound, 1)

    def _log_p_value(self, differences: Floats) -> float:
        """Against a mean difference of at most 0, on which a tied item has no bearing."""
        differences = differences[differences != 0]
        if not len(differences):
            return 0.0
        if self.growing:
            return -log_wealth(Stakes.of(differences), 0.0, -1.0, 1.0)
        return gaffke_log_tail(-differences, 0.0, 1.0)

    def growth_to_separate(self, better: int, worse: int) -> float | None:
        """How many times as large a fresh set would certify this pair, without Holm's help."""
        gain = self._mean(self.grades[better] - self.grades[worse], -self.bound)
        delta = self.pairs_delta / (self.count * (self.count - 1))
        return gain.growth_to_decide("lower", delta, 0.0, self.growing)
