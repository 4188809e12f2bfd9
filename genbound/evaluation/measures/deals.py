"""Limits that come from dealing the rows at random into independent blocks.

The rows are first sorted by their content, so their order in the file plays no part. The seed is a
hash of that content: one fixed seed would deal every sorted table alike, which is no random deal.
"""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from genbound.evaluation.measures.measure import Measure
from genbound.numerics.notation import Floats
from genbound.operations.formula import Premise
from genbound.reports.quoting import Direction

RANDOM_DEAL = Premise(
    "random-deal",
    "The limit deals the rows at random, and the confidence includes that draw. The seed is a hash "
    "of the rows' content, so the same rows in any order give the same limit.",
)


def seeded_by(*contents: ArrayLike) -> np.random.Generator:
    """A generator that is unrelated to that of any other content."""
    digest = hashlib.sha256()
    for content in contents:
        # Single precision, so that a last digit lost to a file format or a sum changes nothing.
        numbers = np.asarray(content, dtype="<f4") + np.float32(0)
        digest.update(numbers.size.to_bytes(8) + numbers.tobytes())
    return np.random.default_rng(int.from_bytes(digest.digest()))


def dealt_means(shuffled: NDArray[Any], blocks: int) -> Floats:
    """The means of that many blocks of rows that are already in random order."""
    edges = np.arange(blocks + 1) * len(shuffled) // blocks
    means: Floats = np.add.reduceat(shuffled, edges[:-1], dtype=float) / np.diff(edges)
    return means


def limit_around(
    estimate: float | None, blocks: Measure, side: Direction, delta: float, growth: float
) -> float:
    """The blocks' limit, widened if a lucky deal put it past the estimate from all rows."""
    limit = blocks.limit(side, delta, growth)
    if estimate is None or blocks.estimate is None:
        return limit
    if growth != 1:
        # More rows would be dealt anew, so this deal's luck is no part of a forecast.
        return limit - blocks.estimate + estimate
    return max(limit, estimate) if side == "upper" else min(limit, estimate)
