"""The Gaussian kernel, computed so that a row's scores do not depend on the rows beside it.

A matrix product may round a row differently at another position, and one flipped pick would change
the whole run. So rows are first rounded to whole numbers, whose products are exact in any order,
and the sum over the centres is one loop for every row.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genbound.numerics.compiling import compiled
from genbound.numerics.notation import Floats, Indices
from genbound.sparse.model import unit_rows

Singles = NDArray[np.float32]

# Rows of about this length have inner products below 2^24, which single precision holds exactly.
_LENGTH = 3500
# Columns are cut off this far from their origin, where the kernel is long since zero.
_FARTHEST = 64 * _LENGTH


@dataclass(frozen=True, eq=False)
class Scaling:
    """Standardises each column, if it has their `origin` and `spread`; else each row's length."""

    origin: Floats | None = None
    spread: Floats | None = None

    @property
    def dtype(self) -> type[np.floating[Any]]:
        return np.float32 if self.origin is None else np.float64

    def apply(self, rows: Floats) -> NDArray[Any]:
        if self.origin is None or self.spread is None:
            return np.rint(unit_rows(rows) * _LENGTH).astype(np.float32)
        with np.errstate(over="ignore"):
            standard = (rows - self.origin) / self.spread * _LENGTH
        return np.rint(np.clip(standard, -_FARTHEST, _FARTHEST))


def squared_distances(rows: NDArray[Any], centres: NDArray[Any]) -> NDArray[Any]:
    """Rows × centres."""
    distances: NDArray[Any] = rows @ centres.T
    distances *= -2
    distances += np.vecdot(rows, rows)[:, None]
    distances += np.vecdot(centres, centres)
    return distances


def similarities(rows: NDArray[Any], centres: NDArray[Any], gamma: float) -> Singles:
    """exp(−γ‖row − centre‖²), for rows from `Scaling.apply`."""
    exponents = squared_distances(rows, centres)
    exponents *= -gamma
    # Below this the values would be subnormal, and every product with them slow.
    singles = np.clip(exponents, -60, 0, out=exponents).astype(np.float32, copy=False)
    return np.exp(singles, out=singles)


@compiled(fastmath={"reassoc", "contract"})
def weighted_sums(table: Singles, rows: Indices, weights: Singles) -> Floats:
    """Rows × outputs, from the first columns of these rows of a table of similarities."""
    sums = np.empty((len(rows), len(weights)))
    for i in range(len(rows)):
        row = table[rows[i]]
        for output in range(len(weights)):
            own, total = weights[output], np.float32(0)
            for j in range(len(own)):
                total += row[j] * own[j]
            sums[i, output] = total
    return sums
