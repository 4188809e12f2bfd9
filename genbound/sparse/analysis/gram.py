"""A dictionary's Gram matrix, and proofs that a set of its atoms is well conditioned."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from genbound.numerics.compiling import compiled
from genbound.numerics.notation import Floats, Indices

# Twice the unit roundoff, so every allowance built on it has a factor 2 in hand.
EPSILON = 2.0**-52
# Added to sums of squares. It exceeds whatever underflow can lose.
TINY = 1e-280


class Gram(NamedTuple):
    """A dictionary with its atoms' inner products, and a limit on their rounding error."""

    atoms: Floats
    matrix: Floats
    # No atom is longer.
    longest: float
    # Covers, entry by entry, the rounding of `matrix` and of a Cholesky factorisation of a part.
    entry_error: float

    @classmethod
    def of(cls, dictionary: Any) -> Self:
        # A copy, since numba would compile its users again for a read-only array.
        atoms = np.array(dictionary, np.float64, order="C")
        matrix = atoms @ atoms.T
        rounding = (sum(atoms.shape) + 8) * EPSILON
        square = matrix.diagonal().max() * (1 + rounding) + TINY
        return cls(atoms, matrix, math.sqrt(square), float(rounding * square))


class SparseRows(NamedTuple):
    """The parts of a CSR array, copied to fixed types so that each kernel is compiled once."""

    pointers: Indices
    indices: Indices
    values: Floats

    @classmethod
    def of(cls, codes: Any) -> Self:
        pointers, indices = codes.indptr.astype(np.int64), codes.indices.astype(np.int64)
        return cls(pointers, indices, codes.data.astype(np.float64))


@compiled(fastmath={"reassoc", "contract"})
def count_above(gram: Floats, atoms: Indices, shift: float, factor: Floats) -> int:
    """How many of the first `atoms` Cholesky's method gets through, on their Gram − `shift`·I.

    If m do, their least eigenvalue is above `shift − m·entry_error` (Higham, Accuracy and
    Stability of Numerical Algorithms, Theorem 10.3). `factor` comes from `factor_space`.
    """
    size = len(atoms)
    # Four rows at a time, whose sums do not wait on each other. The diagonal is kept inverted.
    for j in range(0, size, 4):
        last = size - 1
        a, b, c = atoms[j], atoms[min(j + 1, last)], atoms[min(j + 2, last)]
        d = atoms[min(j + 3, last)]
        for i in range(min(j + 4, size)):
            atom = atoms[i]
            first, second, third, fourth = (
                gram[a, atom],
                gram[b, atom],
                gram[c, atom],
                gram[d, atom],
            )
            for p in range(i):
                entry = factor[i, p]
                first -= entry * factor[j, p]
                second -= entry * factor[j + 1, p]
                third -= entry * factor[j + 2, p]
                fourth -= entry * factor[j + 3, p]
            scale = factor[i, i]
            if i >= j:
                pivot = (first, second, third, fourth)[i - j] - shift
                if not pivot > 0:
                    return i
                scale = 1 / math.sqrt(pivot)
            factor[j, i], factor[j + 1, i] = first * scale, second * scale
            factor[j + 2, i], factor[j + 3, i] = third * scale, fourth * scale
            factor[i, i] = scale
    return size


def factor_space(atoms: int) -> Floats:
    """Working space for `count_above`, on up to this many atoms."""
    return np.zeros((atoms + 4, atoms + 4))
