"""Rough time and memory of encoding on one core, from shapes and scales alone."""

import math
from dataclasses import dataclass
from typing import Self

from genbound.data.array_info import ArrayInfo
from genbound.numerics.monte_carlo import trial_shards
from genbound.operations.operation import Cost
from genbound.sparse.mode import Mode

# The Gram matrices of this many atoms take 800 MB. Larger dictionaries do without them.
MAX_GRAM_ATOMS = 8192


def gram_pays(rows: float, atoms: int, nonzeros: int | None = None) -> bool:
    """Whether a Gram matrix costs less than a few passes over the dictionary for each row.

    Without the matrix, a greedy code takes a whole pass for each of its `nonzeros` atoms.
    """
    passes = rows * max(3, nonzeros or 0)
    return atoms <= MAX_GRAM_ATOMS and rows > 1 and passes > 4 + atoms / 8


@dataclass(frozen=True)
class Workload:
    """The sizes that decide what encoding costs."""

    atoms: int
    dimension: int
    # A high guess at the number of atoms in a code.
    support: float
    shares_gram: bool = True

    @classmethod
    def of(cls, mode: Mode, atoms: int, dimension: int, reach: float = 1.0) -> Self:
        """`reach` is the norm of a typical sample times that of the longest atom."""
        support = float(dimension) if mode.max_error is None else 8 + dimension / 8
        support = min(support, mode.nonzeros or dimension)
        if mode.l1:
            ratio = min(reach / mode.l1, 1e9)
            lasso = 2.5 * ratio * max(1.0, math.sqrt(ratio / 20))
            support = lasso * (1 + 8 * math.sqrt(mode.l2)) if mode.l2 else min(lasso, dimension)
        return cls(atoms, dimension, min(support, atoms), atoms <= MAX_GRAM_ATOMS)

    @property
    def setup_seconds(self) -> float:
        width = self.atoms if self.shares_gram else 100
        return 1e-4 + self.atoms * width * (5e-9 + 3e-11 * self.dimension)

    @property
    def row_seconds(self) -> float:
        passes = 1 if self.shares_gram else 4 * self.support
        products = self.dimension * (2e-9 + 5e-11 * self.atoms * passes)
        search = self.support * (1e-7 + 3e-11 * self.support * (self.atoms + 10 * self.support))
        return 1e-7 + products + search

    def shards(self, rows: int, extra_seconds: float = 0.0) -> list[range]:
        """Every shard repeats the setup, so a slow one calls for longer shards.

        `extra_seconds`, here and in `cost`, is what a row takes besides its encoding.
        """
        seconds = self.row_seconds + extra_seconds
        return trial_shards(rows, seconds / max(1.0, 20 * self.setup_seconds))

    def cost(self, samples: ArrayInfo, extra_seconds: float = 0.0) -> Cost:
        """Of encoding all the samples in shards, and keeping their codes."""
        rows, atoms = samples.shape[0], self.atoms
        setup = len(self.shards(rows, extra_seconds)) * self.setup_seconds
        stored = 0 if samples.sparse else 8 * rows * self.dimension
        gram = 12 * atoms**2 if self.shares_gram else 0
        working = 24 * atoms * (self.dimension + 32) + 80 * self.support**2
        return Cost(
            setup + rows * (self.row_seconds + extra_seconds),
            2e8 + stored + gram + working + rows * (36 * self.support + 100),
        )


def typical_norm(samples: ArrayInfo, normalize: bool) -> float:
    """The root mean square of the samples' norms, after any scaling."""
    return 1.0 if normalize else (samples.norm or 0.0) / math.sqrt(samples.shape[0])
