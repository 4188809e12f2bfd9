"""Sparse codes for a batch of samples, each checked against optimality."""

import math
import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any, TypeAlias

import numba
import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import csr_array

from genbound.data.arrays import check_dimension
from genbound.data.matching import ExpectedColumns, column_names, with_mask
from genbound.errors import InvalidInput, NumericalError
from genbound.numerics.notation import Floats
from genbound.operations.operation import Progress, no_progress
from genbound.sparse.cost import gram_pays
from genbound.sparse.mode import Mode, check_count
from genbound.sparse.solver import few_atoms
from genbound.sparse.solver.batch import BatchSolver, FewAtomsSolver, merge_repeats
from genbound.sparse.solver.problem import (
    CodeEntries,
    CodingProblem,
    RowReports,
    SampleRows,
    as_floats,
    as_mask,
    as_matrix,
)

Codes: TypeAlias = "csr_array[Any, tuple[int, int]]"

# The entries of samples and correlations that one thread holds at a time.
_CHUNK_ENTRIES = 1 << 19
# A run of fewer products than this is done before another thread has woken.
_LEAST_WORK = 4_000_000
# From this many rows, it pays to precompute the tables of `few_atoms`.
_MANY_ROWS = 5000
# From this many atoms, it pays to look for repeated atoms and merge them.
_MANY_ATOMS = 200


@dataclass(eq=False, slots=True)
class Encoding:
    """Codes, with the evidence that they are optimal. The other arrays have one entry a sample.

    A greedy code is optimal only on the atoms that it chose, so it has no gap and no `unique`.
    """

    codes: Codes
    # The worst violation, as a share of ‖sample‖·‖longest atom‖. It is at most 1e-9, or 2e-7
    # where atoms with no penalty are too near to dependent for that.
    optimality: float
    # No correlation misses its optimality condition by more, rounding error included.
    violations: Floats
    # No objective is further above its minimum.
    duality_gaps: Floats | None
    # With `nonzeros`, half the squared residual; with `max_error` alone, ‖z‖₁.
    objectives: Floats
    unique: NDArray[np.bool] | None

    @property
    def duality_gap(self) -> float | None:
        return None if self.duality_gaps is None else float(self.duality_gaps.max())


class Encoder:
    """A dictionary prepared for many calls. It keeps the array: do not change that afterwards.

    The settings are those of `encode`. If `expected_rows` are too few to repay the Gram matrix,
    each row is solved without it.
    """

    def __init__(
        self,
        dictionary: Any,
        l1: Any = None,
        l2: float = 0.0,
        *,
        positive: bool = False,
        nonzeros: int | None = None,
        max_error: float | None = None,
        expected_rows: float = math.inf,
    ) -> None:
        self.mode = Mode.of(l1, l2, positive, nonzeros, max_error)
        self._problem, self._columns = (
            CodingProblem.of(dictionary, self.mode),
            column_names(dictionary),
        )
        self.atoms, self.l1, self.l2 = self._problem.atoms, self.mode.l1, self.mode.l2
        self._expected_rows = expected_rows
        # If repeated atoms are merged, each original atom's index among the distinct ones.
        self._merged_index = None
        if l2 and len(self.atoms) >= _MANY_ATOMS and (merged := merge_repeats(self._problem)):
            self._problem, self._merged_index = merged

    @cached_property
    def gram(self) -> Floats:
        """D·Dᵀ + l2·I."""
        if self._merged_index is None:
            return self._with_gram.gram()
        return BatchSolver(CodingProblem.of(self.atoms, self.mode), shares_gram=True).gram()

    def encode(
        self,
        samples: Any,
        *,
        mask: Any = None,
        normalize: bool = False,
        dtype: DTypeLike = np.float64,
        threads: int | None = None,
        progress: Progress = no_progress,
        first_row: int = 0,
    ) -> Encoding:
        """Like the function `encode`. The Gram matrix is built by the first call, and kept.

        If the samples are part of a larger table, errors number them from `first_row`.
        """
        if self._columns or mask is not None:
            samples, mask = _matched(samples, mask, self._columns)
        samples = as_matrix(samples, "samples")
        check_dimension(samples, self.atoms.shape[1], "samples")
        if mask is not None:
            mask = as_mask(mask, samples.shape)
        if threads is not None:
            check_count(threads, "threads")
        single = _is_single(dtype)
        solver = self._solver if mask is None else self._without_gram
        count = samples.shape[0]
        found, numbers = RowReports.blank(count), range(first_row, first_row + count)
        if count == 1:
            entries = solver.solve(_rows(samples, mask, normalize, numbers), found)
        else:

            def solve_chunk(chunk: slice) -> CodeEntries:
                chunk_mask = None if mask is None else mask[chunk]
                rows = _rows(samples[chunk], chunk_mask, normalize, numbers[chunk])
                return solver.solve(rows, found.part(chunk))

            threads = threads or numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
            chunks = self._chunks(samples, threads, mask is not None)
            entries = CodeEntries.join(_map_in_threads(solve_chunk, chunks, threads, progress))
        progress(1.0)
        encoding = self._assemble(entries, found)
        if single:
            encoding.codes.data = _in_single_precision(encoding.codes.data)
        return encoding

    @cached_property
    def _solver(self) -> BatchSolver | FewAtomsSolver:
        problem, rows = self._problem, self._expected_rows
        few = len(problem.atoms) <= few_atoms.MAX_ATOMS and self.mode.penalised
        if few and rows >= _MANY_ROWS and (tables := few_atoms.tabulate(problem)):
            return FewAtomsSolver(problem, tables)
        return self._with_gram if self._gram_pays else self._without_gram

    @property
    def _gram_pays(self) -> bool:
        return gram_pays(self._expected_rows, len(self._problem.atoms), self.mode.nonzeros)

    @cached_property
    def _with_gram(self) -> BatchSolver:
        return BatchSolver(self._problem, shares_gram=True)

    @cached_property
    def _without_gram(self) -> BatchSolver:
        return BatchSolver(self._problem, shares_gram=False)

    def _chunks(self, samples: Any, threads: int, masked: bool) -> list[slice]:
        """Split the rows into equal chunks, the same number a thread, unless they would be tiny."""
        atoms, (count, dimension) = len(self._problem.atoms), samples.shape
        ready = (
            isinstance(samples, np.ndarray)
            and samples.dtype == float
            and samples.flags.c_contiguous
        )
        # Rows that need no copy take no memory, but count a little so that progress is reported.
        copied = dimension // 8 if ready else dimension
        max_rows = max(_CHUNK_ENTRIES // (atoms + copied + 16), 48)
        min_rows = max(_LEAST_WORK // (atoms * (dimension + 300)), 32)
        if masked or not self._gram_pays:
            max_rows = max(16 * _CHUNK_ENTRIES // (atoms * (dimension + 16) + 1000), 1)
            min_rows = 2
        chunks = threads * -(-count // (max_rows * threads))
        length = max(-(-count // chunks), min(max_rows, min_rows))
        return [slice(start, start + length) for start in range(0, count, length)]

    def _assemble(self, entries: CodeEntries, found: RowReports) -> Encoding:
        codes = pack_codes(entries.data, entries.indices, found.counts, len(self._problem.atoms))
        if self._merged_index is not None:
            # The copies of a merged atom share its coefficient equally.
            codes.data /= np.bincount(self._merged_index)[codes.indices]
            codes = codes[:, self._merged_index].sorted_indices()
        gaps = unique = None
        if self.mode.nonzeros is None:
            # The verdict `UNIQUE` is 0.
            gaps, unique = found.duality_gaps, np.logical_not(found.verdicts)
        return Encoding(codes, entries.optimality, found.violations, gaps, found.objectives, unique)


def encode(
    samples: Any,
    dictionary: Any,
    l1: Any = None,
    l2: float = 0.0,
    *,
    positive: bool = False,
    nonzeros: int | None = None,
    max_error: float | None = None,
    mask: Any = None,
    normalize: bool = False,
    dtype: DTypeLike = np.float64,
    threads: int | None = None,
    progress: Progress = no_progress,
) -> Encoding:
    """For each row x of `samples`, the z that minimises ½‖x − zD‖² + l1·‖z‖₁ + ½·l2·‖z‖².

    The rows of `dictionary` (D) are the atoms. Either matrix may be dense or sparse, of any real
    type. `l1` is one number, or one for each atom. In its place, `max_error` asks for the least
    ‖z‖₁ with ‖x − zD‖² ≤ `max_error`, and `nonzeros` for at most so many atoms, chosen greedily
    until any `max_error` is met. `positive` forbids negative entries. Where `mask` is false, an
    entry of `samples` is ignored, even if it is NaN. `normalize` scales each sample to unit norm
    first. `threads` defaults to numba's NUMBA_NUM_THREADS, and does not change the result.

    With `dtype` float32 the codes are still solved and checked in double precision, and then
    rounded; the evidence in `Encoding` is for the codes before that.

    Raises NumericalError rather than return a code that is not optimal.
    """
    if (columns := column_names(dictionary)) or mask is not None:
        samples, mask = _matched(samples, mask, columns)
    samples = as_matrix(samples, "samples")
    encoder = Encoder(
        dictionary,
        l1,
        l2,
        positive=positive,
        nonzeros=nonzeros,
        max_error=max_error,
        expected_rows=samples.shape[0],
    )
    return encoder.encode(
        samples, mask=mask, normalize=normalize, dtype=dtype, threads=threads, progress=progress
    )


def warm_up() -> None:
    """Compile the kernels of the usual modes, or load them from numba's cache."""
    Encoder(np.eye(8), 0.5).encode(np.eye(8))


def _matched(samples: Any, mask: Any, columns: list[str] | None) -> tuple[Any, Any]:
    return with_mask(
        samples, mask, ExpectedColumns(columns or [], "dictionary", strict=False), "samples"
    )


def _rows(samples: Any, mask: Any, normalize: bool, numbers: range) -> SampleRows:
    observed = None if mask is None else as_floats(mask, np.uint8)
    return SampleRows(as_floats(samples), observed, bool(normalize), numbers)


def _is_single(dtype: Any) -> bool:
    if dtype in (np.float32, "float32"):
        return True
    if dtype in (np.float64, "float64", float):
        return False
    raise InvalidInput("dtype", f"is {dtype!r}; give float32 or float64", code="unsupported")


def _in_single_precision(entries: Floats) -> NDArray[np.float32]:
    sizes, limits = np.abs(entries), np.finfo(np.float32)
    if ((sizes < limits.tiny) | (sizes > limits.max)).any():
        raise NumericalError(
            "dtype: a code is beyond the range of float32; use float64, or rescale"
        )
    return entries.astype(np.float32)


def pack_codes(data: Floats, indices: NDArray[np.int32], counts: NDArray[Any], atoms: int) -> Codes:
    """The CSR array whose rows have `counts` of these entries each.

    It fills in a copy of an empty array, because SciPy's constructor spends 8 µs on checks. That
    would make a call for one row, as in serving, take two thirds longer.
    """
    pointers: NDArray[Any] = np.zeros(len(counts) + 1, np.int32 if len(data) < 2**31 else np.int64)
    np.add.accumulate(counts, dtype=pointers.dtype, out=pointers[1:])
    codes = copy(_empty_codes(len(counts), atoms))
    codes.data, codes.indptr = data, pointers
    codes.indices = indices.astype(pointers.dtype, copy=False)
    return codes


@lru_cache(maxsize=2)
def _empty_codes(rows: int, atoms: int) -> Codes:
    return csr_array((rows, atoms))


@cache
def _thread_pool() -> ThreadPoolExecutor:
    """Kept between calls: starting a thread takes as long as encoding hundreds of rows."""
    return ThreadPoolExecutor(256, "genbound")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_thread_pool.cache_clear)


def _map_in_threads(
    work: Callable[[slice], CodeEntries], chunks: list[slice], threads: int, progress: Progress
) -> list[CodeEntries]:
    """`work` on each chunk, in their order. The caller's thread works too, and reports progress."""
    done: dict[int, CodeEntries] = {}
    waiting = iter(chunks)

    def drain(report: Progress) -> None:
        try:
            for chunk in waiting:
                done[chunk.start] = work(chunk)
                report(len(done) / len(chunks))
        finally:
            deque(waiting, 0)  # After an error, nobody starts more.

    others = [
        _thread_pool().submit(drain, no_progress) for _ in range(min(threads, len(chunks)) - 1)
    ]
    drain(progress)
    for other in others:
        other.result()
    return [done[chunk.start] for chunk in chunks]
