"""The update of eq. 46, what a model must offer to be trained by it, and logistic regression.

For logistic regression a whole epoch is one compiled loop that reads each pair once.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from genbound.numerics.compiling import compiled
from genbound.numerics.notation import Floats
from genbound.operations.operation import Progress
from genbound.papers.subspace_train.features import Singles

# Few enough to stay in the cache between two passes, and enough for their loads to overlap.
_PAIRS_AT_ONCE = 16


class Rule(NamedTuple):
    """One epoch's settings. `clip` and `radius` are infinite when they are off."""

    batch_size: int
    step_size: float
    noise: float
    clip: float
    decay: float
    radius: float


class SubspaceLearner(Protocol):
    """A model on n pairs, each a member followed by its ghost. It does not hold the weights w′."""

    def run_epoch(
        self,
        weights: Floats,
        order: NDArray[np.intp],
        rule: Rule,
        generator: np.random.Generator,
        progress: Progress,
    ) -> tuple[Floats, Floats]:
        """Train `weights` in place on the members, in this order.

        With g the member's clipped gradient less the ghost's and ε the step's unit normal draw,
        it returns ‖g‖² and ⟨g, ε⟩ for each pair, in the same order.
        """

    def margins(self, weights: Floats) -> Floats:
        """n × 2. A margin ≤ 0 is an error."""


@compiled()
def descend(weights: Floats, gradient_sum: Floats, count: int, draw: Floats, rule: Rule) -> None:
    """w′ ← Proj(w′ − η·(mean gradient + λw′) + σε), ε being `draw`. Noise enters nowhere else."""
    kept, rate, square = 1 - rule.step_size * rule.decay, rule.step_size / count, 0.0
    for j in range(len(weights)):
        weights[j] = kept * weights[j] - rate * gradient_sum[j] + rule.noise * draw[j]
        square += weights[j] * weights[j]
    if math.sqrt(square) > rule.radius:
        shrink = rule.radius / math.sqrt(square)
        for j in range(len(weights)):
            weights[j] *= shrink


class Logistic:
    """A `SubspaceLearner`. It takes over `features` (2n × d); class 1 is the positive one."""

    def __init__(self, features: Singles, classes: NDArray[np.intp]) -> None:
        features *= (2 * classes - 1).astype(np.float32)[:, None]
        self._signed = features
        self._lengths = np.sqrt(np.vecdot(features, features), dtype=np.float64)

    def run_epoch(
        self,
        weights: Floats,
        order: NDArray[np.intp],
        rule: Rule,
        generator: np.random.Generator,
        progress: Progress,
    ) -> tuple[Floats, Floats]:
        squares, alignments = _run_epoch(
            self._signed, self._lengths, weights, order, rule, generator
        )
        return squares, alignments

    def margins(self, weights: Floats) -> Floats:
        return (self._signed @ weights.astype(np.float32)).astype(np.float64).reshape(-1, 2)


@compiled()
def _run_epoch(
    signed: Singles,
    lengths: Floats,
    weights: Floats,
    order: NDArray[np.intp],
    rule: Rule,
    generator: np.random.Generator,
) -> Floats:
    found, slopes = np.empty((2, len(order))), np.empty((_PAIRS_AT_ONCE, 2))
    draw, total = np.empty(len(weights)), np.empty(len(weights))
    single = np.empty(len(weights), np.float32)
    for start in range(0, len(order), rule.batch_size):
        stop = min(start + rule.batch_size, len(order))
        for j in range(len(weights)):
            draw[j], total[j], single[j] = generator.standard_normal(), 0.0, weights[j]
        for first in range(start, stop, _PAIRS_AT_ONCE):
            pairs = order[first : min(first + _PAIRS_AT_ONCE, stop)]
            _find_slopes(signed, lengths, pairs, single, rule.clip, slopes)
            _compare(signed, pairs, slopes, draw, total, found[0, first:], found[1, first:])
        descend(weights, total, stop - start, draw, rule)
    return found


@compiled(fastmath={"reassoc", "contract"})
def _find_slopes(
    signed: Singles,
    lengths: Floats,
    pairs: NDArray[np.intp],
    weights: Singles,
    clip: float,
    slopes: Floats,
) -> None:
    """The derivative of ln(1 + e^−margin), shortened so that the gradient's norm is ≤ `clip`."""
    for k in range(len(pairs)):
        member, ghost = np.uint64(2 * pairs[k]), np.uint64(2 * pairs[k] + 1)
        member_margin = ghost_margin = np.float32(0)
        for j in range(len(weights)):
            member_margin += signed[member, j] * weights[j]
            ghost_margin += signed[ghost, j] * weights[j]
        slopes[k, 0], slopes[k, 1] = member_margin, ghost_margin
    for k in range(len(pairs)):
        for side in range(2):
            steepest = clip / lengths[2 * pairs[k] + side]
            slopes[k, side] = -min(1 / (1 + math.exp(slopes[k, side])), steepest)


@compiled(fastmath={"reassoc", "contract"})
def _compare(
    signed: Singles,
    pairs: NDArray[np.intp],
    slopes: Floats,
    draw: Floats,
    total: Floats,
    squares: Floats,
    alignments: Floats,
) -> None:
    """Add each member's gradient to `total`, and compare it with its ghost's."""
    for k in range(len(pairs)):
        member, ghost = np.uint64(2 * pairs[k]), np.uint64(2 * pairs[k] + 1)
        member_slope, ghost_slope, square, alignment = slopes[k, 0], slopes[k, 1], 0.0, 0.0
        for j in range(len(total)):
            gradient = member_slope * signed[member, j]
            difference = gradient - ghost_slope * signed[ghost, j]
            total[j] += gradient
            square += difference * difference
            alignment += difference * draw[j]
        squares[k], alignments[k] = square, alignment
