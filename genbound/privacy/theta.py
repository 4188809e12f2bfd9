"""The scheme's Θ, with N(0, 1/d) entries, computed from its seed a tile at a time.

A release must expand to the same model years later, and numpy does not promise that its streams
stay the same. So each entry is a fixed function of the seed, its row and its column: SplitMix64
(Steele, Lea and Flood 2014) and the Box–Muller transform, in plain IEEE single precision.
Changing that function breaks every published release. Θ is public, so it need not be unpredictable.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genbound.numerics.compiling import compiled
from genbound.operations.operation import Progress, no_progress

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_TILE = 2048
_ENTRIES_BETWEEN_REPORTS = 1 << 26
_ROOT_HALF_BITS = 0x3F3504F3
f32, i32, u64 = np.float32, np.int32, np.uint64


class Theta:
    """The random projection that a seed stands for. It is never held in memory whole."""

    def __init__(self, seed: int, subspace: int) -> None:
        self._seed, self._subspace = u64(seed), subspace
        self._block = _TILE * min(256, max(1, _ENTRIES_BETWEEN_REPORTS // (_TILE * subspace)))

    def project(
        self, weights: NDArray[Any], radius: float, progress: Progress = no_progress
    ) -> NDArray[np.float64]:
        """Θᵀw/R, for a flat `weights` of any real type, read a block at a time."""
        projected = np.zeros(self._subspace)
        for start in range(0, len(weights), self._block):
            block = np.divide(weights[start : start + self._block], radius, dtype=np.float64)
            _project(self._seed, start, np.asarray(block), projected)
            progress((start + len(block)) / len(weights))
        return projected / math.sqrt(self._subspace)

    def expand(
        self, compressed: NDArray[np.float64], rows: range, progress: Progress = no_progress
    ) -> NDArray[np.float64]:
        """These entries of ΘŴ. The first must have an even index."""
        assert rows.start % 2 == 0
        scaled, expanded = compressed / math.sqrt(self._subspace), np.zeros(len(rows))
        for start in range(0, len(rows), self._block):
            block = expanded[start : start + self._block]
            _expand(self._seed, rows.start + start, scaled, block)
            progress((start + len(block)) / len(rows))
        return expanded


@compiled(fastmath={"reassoc", "contract"})
def _dot(entries: NDArray[np.float32], weights: NDArray[np.float64]) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += entries[i] * weights[i]
    return total


@compiled()
def _project(
    seed: np.uint64, first_row: int, weights: NDArray[np.float64], out: NDArray[np.float64]
) -> None:
    entries = np.empty(_TILE, np.float32)
    for start in range(0, len(weights), _TILE):
        tile = weights[start : start + _TILE]
        for column in range(len(out)):
            _fill(seed, column, first_row + start, len(tile), entries)
            out[column] += _dot(entries, tile)


@compiled()
def _expand(
    seed: np.uint64, first_row: int, compressed: NDArray[np.float64], out: NDArray[np.float64]
) -> None:
    entries = np.empty(_TILE, np.float32)
    for start in range(0, len(out), _TILE):
        tile = out[start : start + _TILE]
        for column in range(len(compressed)):
            _fill(seed, column, first_row + start, len(tile), entries)
            factor = compressed[column]
            for i in range(len(tile)):
                tile[i] += entries[i] * factor


@compiled(fastmath=False)
def _fill(
    seed: np.uint64, column: int, first_row: int, count: int, out: NDArray[np.float32]
) -> None:
    """Unit normals for `count` rows of a column. Rows 2k and 2k + 1 share one 64-bit hash."""
    origin = scramble(seed + GOLDEN) + ((u64(column) << u64(32)) + u64(first_row // 2)) * GOLDEN
    for k in range((count + 1) // 2):
        out[2 * k], out[2 * k + 1] = _normal_pair(scramble(origin + u64(k) * GOLDEN))


@compiled(inline="always")
def scramble(state: np.uint64) -> np.uint64:
    """SplitMix64's output. Its state is a counter that steps by `GOLDEN`, so it vectorises."""
    state = (state ^ (state >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> u64(27))) * u64(0x94D049BB133111EB)
    return state ^ (state >> u64(31))


@compiled(inline="always")
def _normal_pair(bits: np.uint64) -> tuple[np.float32, np.float32]:
    """The top 31 bits give the length, the low 32 an angle within a quadrant and the two signs."""
    low = i32(bits & u64(0xFFFFFFFF))
    length = np.sqrt(-_log((f32(i32(bits >> u64(33))) + f32(0.5)) * f32(2.0**-31)))
    angle = f32(i32(low | i32(3))) * f32(math.pi / 4 * 2.0**-31)
    square = angle * angle
    sine = f32(1 / 120) - square * f32(1 / 5040)
    sine = angle * (f32(1) - square * (f32(1 / 6) - square * sine))
    cosine = f32(1 / 24) - square * (f32(1 / 720) - square * f32(1 / 40320))
    cosine = f32(1) - square * (f32(0.5) - square * cosine)
    first, second = length * (cosine + sine), length * (cosine - sine)
    return -first if i32(low & i32(1)) else first, -second if i32(low & i32(2)) else second


@compiled(inline="always")
def _log(value: np.float32) -> np.float32:
    """ln, to single precision, from operations that vectorise and round alike on every machine."""
    shifted = i32(f32(value).view(np.int32) - i32(_ROOT_HALF_BITS))
    mantissa = i32(i32(shifted & i32(0x7FFFFF)) + i32(_ROOT_HALF_BITS)).view(np.float32)
    ratio = (mantissa - f32(1)) / (mantissa + f32(1))
    square = ratio * ratio
    series = f32(2) + square * (f32(2 / 3) + square * (f32(2 / 5) + square * f32(2 / 7)))
    return f32(i32(shifted >> i32(23))) * f32(math.log(2)) + ratio * series
