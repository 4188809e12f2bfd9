"""The area under the ROC curve, with finite-sample limits that follow its variance.

Work with μ = 1 − AUC, the chance that a negative outranks a positive, ties counting half. Its
estimate is the average, over all ways to deal the rows into equal blocks, of the mean of those
independent blocks (Hoeffding 1963, §5). So every tail bound that rests on a convex function holds
for it as for independent values. docs/derivations/held-out.md has the argument.
"""

import math

import numpy as np
from numpy.typing import NDArray

from genbound.evaluation.measures import Measure, cluster_means
from genbound.numerics import clopper_pearson_lower, clopper_pearson_upper, kl_upper
from genbound.numerics.notation import Floats, Indices
from genbound.numerics.search import least_whole
from genbound.reports.quoting import Direction

# From this many rows of the rarer class, two limits on the variance each get a share of δ.
_VARIANCE_FROM, _VARIANCE_SHARE = 100, 0.05
# How many rows of the rarer class a block may hold. Each bounds the same tail, so the best is free.
_BLOCK_SIZES = np.array([[1], [2], [4], [8], [16], [48]])
_ROUNDING = 1e-9


def auc_of(scores: Floats, positive: NDArray[np.bool], clusters: Indices | None) -> Measure:
    if positive.all() or not positive.any():
        return _TwoSamples(np.empty(0), np.empty(0))
    if clusters is None:
        above, below = np.sort(scores[positive]), np.sort(scores[~positive])
        return _TwoSamples(1 - _share_below(below, above), _share_below(above, below))
    order = np.argsort(scores)
    scores, positive, clusters = scores[order], positive[order], clusters[order]
    above, below = scores[positive], scores[~positive]
    ups, downs = clusters[positive], clusters[~positive]
    up_sizes, down_sizes = (
        np.bincount(each, minlength=clusters.max() + 1) for each in (ups, downs)
    )
    up_weights, down_weights = 1 / up_sizes[ups], 1 / down_sizes[downs]
    outranked = cluster_means(1 - _share_below(below, above, down_weights), ups)
    outranking = cluster_means(_share_below(above, below, up_weights), downs)
    mixed = (up_sizes > 0) & (down_sizes > 0)
    if not mixed.any():
        return _TwoSamples(outranked, outranking)
    # Keys that sort by cluster and then by score count each positive's pairs within its cluster.
    keys = clusters * len(scores) + np.searchsorted(scores, scores)
    rivals = np.sort(keys[~positive])
    beaten = np.searchsorted(rivals, keys[positive]) + rivals.searchsorted(keys[positive], "right")
    losses = np.cumsum(down_sizes)[ups] - beaten / 2
    within = float(np.sum(losses * up_weights / np.maximum(down_sizes[ups], 1)))
    between = float(outranked.sum()) * len(outranking) - within
    return _MixedClusters(between, len(outranked), len(outranking), int(mixed.sum()))


def _share_below(ordered: Floats, scores: Floats, weights: Floats | None = None) -> Floats:
    """For each score, the share of `ordered` that is below it. Ties count half."""
    before, after = ordered.searchsorted(scores), ordered.searchsorted(scores, "right")
    if weights is None:
        return (before + after) / (2 * len(ordered))
    masses = np.r_[0, np.cumsum(weights)]
    shares: Floats = (masses[before] + masses[after]) / (2 * masses[-1])
    return shares


def _range_limit(mean: float, blocks: int, delta: float) -> float:
    """An upper limit from the range [0, 1] alone: the better of two bounds on the same tail."""
    mean = min(1.0, mean + _ROUNDING)
    # Bentkus 2004: P(sum ≤ s) ≤ e·P(Binomial ≤ ⌈s⌉).
    binomial = clopper_pearson_upper(math.ceil(mean * blocks), blocks, delta, math.e + _ROUNDING)
    return float(min(binomial, kl_upper(mean, -math.log(delta) / blocks)))


def _deviation(variance: Floats, reach: Floats, blocks: Floats, delta: float) -> Floats:
    """How far a mean of independent values, each at most `reach` above its own mean, can rise.

    Bentkus 2004: its tail is at most e²/2 times that for values on two points.
    """
    chance = variance / (variance + reach**2)

    def is_rare(count: Floats) -> NDArray[np.bool]:
        least = clopper_pearson_lower(
            np.minimum(count, blocks), blocks, delta, math.e**2 / 2 + 1e-9
        )
        rare: NDArray[np.bool] = (count > blocks) | (least >= chance)
        return rare

    deviation: Floats = (reach + variance / reach) * (least_whole(is_rare) / blocks - chance)
    return np.maximum(deviation, 0) + _ROUNDING


class _TwoSamples(Measure):
    source = "Hoeffding 1963, §5; Bentkus 2004, On Hoeffding's inequalities"

    def __init__(self, outranked: Floats, outranking: Floats) -> None:
        """For each positive, the share of negatives above it; for each negative, of those below."""
        self.sizes = len(outranked), len(outranking)
        super().__init__(1 - float(outranked.mean()) if len(outranked) else None, min(self.sizes))
        # At least the unbiased estimates of the true shares' mean squares.
        self.squares = [float(each @ each) / max(1, len(each)) for each in (outranked, outranking)]

    def _limit(self, side: Direction, delta: float, growth: float) -> float:
        assert self.estimate is not None
        positives, negatives = (int(size * growth) for size in self.sizes)
        rarer, sign = min(positives, negatives), 1 if side == "upper" else -1
        shared = 0.0 if rarer < _VARIANCE_FROM else _VARIANCE_SHARE * delta
        delta -= 2 * shared
        facing = self.estimate if side == "upper" else 1 - self.estimate
        width = _range_limit(facing, rarer, delta) - facing
        if not shared or width <= 0:
            return self.estimate + sign * (width + _ROUNDING)
        # Each row of what follows tries to rule out every μ from `near` to `far` at once.
        nearest = width * np.linspace(0, 0.9, 10)
        near, far = 1 - self.estimate - sign * nearest, 1 - self.estimate - sign * width
        least, most = np.minimum(near, far).clip(0, 1), np.maximum(near, far).clip(0, 1)
        middle = np.clip(0.5, least, most)
        of_pair = middle * (1 - middle) + _ROUNDING
        trials = min(positives, negatives // 2), min(positives // 2, negatives)
        of_positive, of_negative = (
            np.clip(_range_limit(square, count, shared) - least**2, _ROUNDING, of_pair)
            for square, count in zip(self.squares, trials, strict=True)
        )
        blocks = rarer // _BLOCK_SIZES * 1.0
        ups, downs = positives // blocks, negatives // blocks
        variance = ((downs - 1) * of_positive + (ups - 1) * of_negative + of_pair) / (ups * downs)
        reach = (1 - least if side == "upper" else most) + _ROUNDING
        widths = np.maximum(nearest, _deviation(variance, reach, blocks, delta))
        return self.estimate + sign * (min(width, float(widths.min())) + _ROUNDING)


class _MixedClusters(Measure):
    """Some clusters hold both classes. Only pairs of rows from two clusters are compared."""

    source = "Hoeffding 1963; Janson 2004, Large deviations for sums of partly dependent variables"

    def __init__(self, losses: float, positives: int, negatives: int, mixed: int) -> None:
        pairs = positives * negatives - mixed
        estimate = min(1.0, max(0.0, 1 - losses / pairs)) if pairs else None
        super().__init__(estimate, positives + negatives - mixed)
        # No cluster is in more than positives + negatives − 2 pairs, and no two share more than
        # two. So by Vizing's theorem the pairs fall into positives + negatives independent sets.
        self.independent = pairs / (positives + negatives)

    def _limit(self, side: Direction, delta: float, growth: float) -> float:
        assert self.estimate is not None
        facing = self.estimate if side == "upper" else 1 - self.estimate
        limit = float(kl_upper(facing + _ROUNDING, -math.log(delta) / (self.independent * growth)))
        return limit if side == "upper" else 1 - limit
