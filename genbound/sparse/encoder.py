"""LASSO and elastic-net codes for a batch of samples, each checked against optimality."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse

from genbound.errors import InvalidInput, NumericalError
from genbound.operation import Progress, no_progress
from genbound.sparse.model import Floats


@dataclass(frozen=True)
class Encoding:
    codes: "csr_array[np.float64, tuple[int, int]]"
    optimality: float
    violations: Floats
    duality_gaps: Floats
    objectives: Floats
    unique: NDArray[np.bool]

    @property
    def duality_gap(self) -> float:
        return float(self.duality_gaps.max())


def _frozen(rows: Any) -> Floats:
    view = np.ascontiguousarray(rows.toarray() if issparse(rows) else rows, np.float64).view()
    view.flags.writeable = False
    return view


class Encoder:
    def __init__(self, dictionary: Any, l1: float, l2: float = 0.0) -> None:
        from genbound.sparse import products
        from genbound.sparse.lanes import aligned_zeros, padded

        self.atoms, self.l1, self.l2 = _frozen(dictionary), float(l1), float(l2)
        count, dimension = self.atoms.shape
        self._panels = products.as_panels(self.atoms)
        self._gram = aligned_zeros((padded(count, 3), padded(count, 16)))
        products.multiply(
            self.atoms, self._panels, *products.packing_space(count, dimension), self._gram
        )
        self._gram[np.arange(count), np.arange(count)] += l2
        self.gram = self._gram[:count, :count]
        self._longest = math.sqrt(self.gram.diagonal().max())

    def _chunk(self, samples: Any, first: int) -> Any:
        from genbound.sparse import active_set, least_distance, products
        from genbound.sparse.lanes import aligned_zeros

        rows = _frozen(samples[first : first + 960])
        count, dimension = self.atoms.shape
        capacity = count if self.l2 else min(count, dimension)
        work = active_set.workspace(capacity, self._gram.shape[1])
        room = len(rows) * len(work.atoms)
        indices, data = np.empty(room, np.int32), np.empty(room)
        counts, report, states = (
            np.empty(len(rows), np.int32),
            np.zeros((4, len(rows))),
            np.empty(len(rows), np.int8),
        )
        filled = active_set.solve_rows(
            rows,
            self._panels,
            self._gram,
            self.l1,
            self._longest,
            *products.packing_space(len(rows), dimension),
            aligned_zeros((products.BLOCK, self._gram.shape[1])),
            work,
            indices,
            data,
            counts,
            report,
            states,
        )
        indices, data = indices[:filled].copy(), data[:filled].copy()
        if states.any():
            codes = csr_array(
                (data, indices, np.r_[0, counts.cumsum()]), (len(rows), count)
            ).toarray()
            for row in np.flatnonzero(states):
                if not np.isfinite(rows[row]).all():
                    raise InvalidInput("samples", f"row {first + row} holds NaN or an infinity")
                norm = report[3, row] = np.linalg.norm(rows[row])
                x, atoms, l1 = (
                    rows[row] / norm,
                    self.atoms / self._longest,
                    self.l1 / norm / self._longest,
                )
                if states[row] == active_set.UNSOLVED:
                    codes[row] = (
                        least_distance.solve(x, atoms, l1, self.l2 / self._longest**2)
                        * norm
                        / self._longest
                    )
                    report[:3, row] = least_distance.assess(
                        rows[row], self.atoms, self.l1, self.l2, codes[row]
                    )
                    if not report[0, row] <= 1e-9 * norm * self._longest:
                        raise NumericalError(f"row {first + row} did not converge; raise l1 or l2")
                states[row] = not (
                    self.l2
                    or least_distance.is_unique(
                        x, atoms, l1, codes[row] * self._longest / norm, 0.0
                    )
                )
            packed = csr_array(codes)
            indices, data, counts = packed.indices, packed.data, np.diff(packed.indptr)
        return indices, data, counts, report, states

    def encode(
        self, samples: Any, *, threads: int | None = None, progress: Progress = no_progress
    ) -> Encoding:
        import numba

        samples = samples if issparse(samples) else np.asarray(samples)
        if samples.ndim != 2 or samples.shape[1] != self.atoms.shape[1]:
            raise InvalidInput("samples", "must be a matrix with as many columns as the dictionary")
        starts = range(0, samples.shape[0], 960)
        threads = min(threads or numba.config.NUMBA_NUM_THREADS, len(starts))
        parts = []
        with ThreadPoolExecutor(threads) as pool:
            for part in (pool.map if threads > 1 else map)(
                lambda s: self._chunk(samples, s), starts
            ):
                parts.append(part)
                progress(len(parts) / len(starts))
        indices, data, counts, report, states = (
            np.concatenate(each, axis=-1) for each in zip(*parts)
        )
        pointers = np.zeros(len(counts) + 1, np.int32)
        np.cumsum(counts, out=pointers[1:])
        codes = csr_array((data, indices, pointers), (len(counts), len(self.atoms)))
        optimality = (report[0] / np.maximum(report[3] * self._longest, 1e-300)).max()
        return Encoding(codes, float(optimality), report[0], report[1], report[2], states == 0)


def encode(
    samples: Any,
    dictionary: Any,
    l1: float,
    l2: float = 0.0,
    *,
    threads: int | None = None,
    progress: Progress = no_progress,
) -> Encoding:
    return Encoder(dictionary, l1, l2).encode(samples, threads=threads, progress=progress)


def warm_up() -> None:
    """Compile, or load from the cache, every kernel that encoding needs."""
    encode(np.eye(2), np.eye(2), 0.5)
