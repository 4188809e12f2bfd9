"""The paper's biased hypercube μ_p*, streamed in blocks of coordinates at one bit a coordinate.

A set bit is a minus sign. In a row of W 32-bit words, coordinate j is bit j // W of word j % W, so
that neighbouring coordinates fall in neighbouring SIMD lanes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numba.extending import intrinsic
from numpy.random import Generator
from numpy.typing import NDArray

from genbound.numerics.compiling import compiled
from genbound.operations.operation import Progress
from genbound.privacy.theta import GOLDEN, scramble

# A block's bits and vectors stay in the processor's cache.
BLOCK_WIDTH = 8192
# The chance of a minus sign is a multiple of 2^-PRECISION.
PRECISION = 16


@dataclass(frozen=True)
class CoordinateBlock:
    """Neighbouring coordinates that share an entry of p*. Its points are scaled to ±1."""

    width: int
    minus_chance: int

    @property
    def mean(self) -> float:
        return 1 - 2 * self.minus_chance / 2.0**PRECISION

    def draw(self, points: int, generator: Generator) -> NDArray[np.uint64]:
        """The points' signs. With the same generator, fewer points are the first of more."""
        key = generator.bit_generator.random_raw() >> 1
        return draw_signs(points, _used_bits(self.width), self.minus_chance, key)

    def total(self, signs: NDArray[np.uint64]) -> NDArray[np.int32]:
        """The sum of the points."""
        return len(signs) - 2 * count_minuses(signs.view(np.uint32))[: self.width]

    def products(
        self, signs: NDArray[np.uint64], vectors: NDArray[np.float32]
    ) -> NDArray[np.float64]:
        """For each vector, its inner products with the centred points, and last with the mean."""
        padded = np.zeros((len(vectors), 64 * signs.shape[1]), np.float32)
        padded[:, : self.width] = vectors
        sums = padded.sum(axis=1, dtype=np.float64, keepdims=True)
        at_minuses = sum_at_minuses(signs.view(np.uint32), padded)
        return np.hstack([(1 - self.mean) * sums - 2 * at_minuses, self.mean * sums])


@lru_cache(maxsize=16)
def _used_bits(width: int) -> NDArray[np.uint64]:
    words = 2 * -(-width // 64)
    used = np.arange(32) * words + np.arange(words)[:, None] < width
    return np.packbits(used, bitorder="little").view(np.uint64)


@dataclass(frozen=True)
class Hypercube:
    """`biases` are the entries of p*, none negative, each on an equal share of coordinates."""

    dimension: int
    biases: Sequence[float]

    def blocks(self, progress: Progress, width: int = BLOCK_WIDTH) -> Iterator[CoordinateBlock]:
        for share, bias in enumerate(self.biases):
            start, end = (self.dimension * i // len(self.biases) for i in (share, share + 1))
            minus_chance = round((1 - bias) * 2.0 ** (PRECISION - 1))
            for first in range(start, end, width):
                yield CoordinateBlock(min(width, end - first), minus_chance)
                progress(min(first + width, end) / self.dimension)

    def coordinates(
        self, points: int, generator: Generator, progress: Progress
    ) -> NDArray[np.float64]:
        """Rows with the inner products of `points` independent draws."""
        from scipy.linalg.lapack import dpstrf

        disagreements = np.zeros((points, points))
        for block in self.blocks(progress):
            add_disagreements(block.draw(points, generator), disagreements)
        # Cholesky with pivots, since the points may be dependent, and even equal.
        gram = 1 - disagreements * (2 / self.dimension)
        factor, order, rank, _ = dpstrf(gram, tol=1e-11, lower=1)
        rows: NDArray[np.float64] = np.tril(factor[:, :rank])[np.argsort(order)]
        return rows


def _population_count(_: Any, word: Any) -> Any:
    return word(word), lambda _context, builder, _signature, words: builder.ctpop(words[0])


_set_bits: Any = intrinsic(_population_count)


@compiled()
def draw_signs(rows: int, used: NDArray[np.uint64], chance: int, key: int) -> NDArray[np.uint64]:
    """Rows whose `used` bits are each set with probability `chance`/2^PRECISION.

    Taking the binary digits of the chance from the last, a one ORs a fair word in, a zero ANDs it.
    """
    signs = np.zeros((rows, len(used)), np.uint64)
    state = np.uint64(key)
    for i in range(rows):
        row = signs[i]
        for place in range(PRECISION):
            if chance & ((2 << place) - 1) == 0:
                continue
            digit = np.uint64(0) - np.uint64((chance >> place) & 1)
            for word in range(len(row)):
                state += GOLDEN
                fair = scramble(state)
                row[word] = (row[word] & fair) | (digit & (row[word] | fair))
        for word in range(len(row)):
            row[word] &= used[word]
    return signs


@compiled()
def add_disagreements(signs: NDArray[np.uint64], counts: NDArray[np.float64]) -> None:
    """Add to the lower triangle the number of coordinates in which two rows differ."""
    for i in range(len(signs)):
        first = signs[i]
        for j in range(i):
            second, total = signs[j], np.uint64(0)
            for word in range(len(first)):
                total += _set_bits(first[word] ^ second[word])
            counts[i, j] += total


@compiled()
def count_minuses(signs: NDArray[np.uint32]) -> NDArray[np.int32]:
    """For each coordinate, the number of rows with a minus sign there."""
    counts = np.zeros((32, signs.shape[1]), np.int32)
    for i in range(len(signs)):
        row = signs[i]
        for bit in range(32):
            line, mask = counts[bit], np.uint32(1 << bit)
            for word in range(len(row)):
                line[word] += np.uint32(row[word] & mask) != 0
    return counts.reshape(-1)


@compiled(fastmath=True)
def sum_at_minuses(signs: NDArray[np.uint32], vectors: NDArray[np.float32]) -> NDArray[np.float64]:
    """For each vector and each row, the sum of the vector's entries at the row's minus signs."""
    sums = np.empty((len(vectors), len(signs)))
    for v in range(len(vectors)):
        vector = vectors[v].reshape(32, -1)
        for i in range(len(signs)):
            row, total = signs[i], np.float32(0)
            for word in range(len(row)):
                for bit in range(32):
                    minus = np.uint32(row[word] & np.uint32(1 << bit)) != 0
                    total += vector[bit, word] * np.float32(minus)
            sums[v, i] = total
    return sums
