"""A supersample pairs the examples. Each run trains on one of each pair, which its mask names."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genbound.bounds.premises.verdicts import extent
from genbound.data.arrays import Array
from genbound.data.tables import Table
from genbound.errors import InvalidInput
from genbound.numerics.notation import Floats
from genbound.results import Series

# With fewer, pure noise reads above 0.6, and most of a pair's outcomes are never seen.
MIN_RUNS = 10
MAX_RUNS = 100_000
MAX_SUPERSAMPLES = 1000


def runs_to_find_memorization(examples: int, delta: float) -> int:
    """With fewer runs, not even an example that is wholly memorized can be significant.

    Its z-score is at most √(runs − 1), and searching all the examples takes √(2·ln(examples/δ)).
    """
    return math.floor(2 * math.log(examples / delta)) + 2


def table_information(counts: NDArray[Any]) -> Floats:
    """What outcomes reveal of the masks, in nats, from counts by outcome and mask (the last axes).

    The masks are known to be fair coins, so this is ln 2 − Ĥ(J | X), not Ĥ(J) − Ĥ(J | X): the
    divergence of the observed law from (the observed law of X) × (a fair coin). It errs upward, by
    convexity, and the bounds' proofs apply to the observed table, so none reads below its gap.
    """
    from scipy.special import rel_entr

    divergence = rel_entr(counts, counts.sum(axis=-1, keepdims=True) / 2).sum(axis=(-2, -1))
    nats: Floats = np.maximum(divergence, 0) / np.maximum(counts.sum((-2, -1)), 1)
    return nats


def by_rank(label: str, values: Floats) -> Series:
    """The values from the highest down, at ranks that are evenly spaced in logarithm."""
    ranks = np.unique(np.geomspace(1, max(len(values), 1), 80).round().astype(int))[: len(values)]
    return Series(label=label, x=ranks.tolist(), y=np.sort(values)[-ranks].tolist())


def per_row(pairs: Array | None, ids: list[str] | None, **columns: Any) -> Table:
    """Figures for each record, named by its row of the data, else its id, else its place."""
    if pairs is not None:
        return Table.with_ids("row", pairs.dense(np.int64).ravel(), columns)
    return Table.with_ids("record", ids or np.arange(len(next(iter(columns.values())))), columns)


def check_masks(masks: Array) -> None:
    """Refuse masks that are not all 0 or 1."""
    least, greatest = extent(masks)
    if least < 0 or greatest > 1 or not masks.info.integral:
        found = f"values from {least:.6g} to {greatest:.6g}" if masks.info.integral else "fractions"
        raise InvalidInput(
            "masks",
            f"must be 0 or 1, the column that was trained on, but holds {found}",
            code="out_of_range",
        )


def check_pairs(pairs: Array, masks: tuple[int, ...]) -> None:
    """Refuse `pairs` that are not row numbers, or do not fit masks of this shape."""
    wanted = (*masks[:-2], masks[-1], 2)
    if pairs.shape != wanted:
        swapped = pairs.shape == (*masks[:-1], 2)
        cause = "their axes are swapped: runs come first" if swapped else "give the plan's `pairs`"
        raise InvalidInput(
            "pairs",
            f"has shape {pairs.shape}, but masks of shape {masks} need {wanted}; {cause}",
            code="wrong_shape",
        )
    check_indices(pairs, "pairs", 2**53, "row numbers, as in the plan's `pairs`")


def check_indices(array: Array, field: str, count: int, meaning: str) -> None:
    """Refuse anything but whole numbers below `count`. `meaning` says what they stand for."""
    least, greatest = extent(array)
    if not array.info.integral or least < 0 or greatest >= count:
        raise InvalidInput(
            field,
            f"must hold whole numbers from 0 to {count - 1:,}: {meaning}",
            code="out_of_range",
        )
