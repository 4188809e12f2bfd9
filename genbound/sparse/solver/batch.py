"""Solves runs of rows by the quickest kernel that suits them, and passes on what it leaves open."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from genbound.numerics.notation import Floats
from genbound.sparse.solver import few_atoms, greedy, hard_rows, search
from genbound.sparse.solver.active_set import SCAN, space_needed
from genbound.sparse.solver.lanes import aligned_zeros, padded, read_only
from genbound.sparse.solver.problem import (
    TIED,
    UNIQUE,
    AtomTable,
    CodeEntries,
    CodingProblem,
    Goal,
    KernelProblem,
    KernelRows,
    RowReports,
    SampleRows,
    ScaledGram,
    filled,
)
from genbound.sparse.solver.products import PANEL, RUN, as_panels, complete_gram, multiply

# Room for most supports. Not being a power of two spreads the factor's rows over the cache.
_FIRST_ROOM = 80
# Past this size and the dimension, an elastic net's support is found faster through the residual.
_LARGE_SUPPORT = 238
_NO_MASK = read_only(np.empty((0, 0), np.uint8))
_NO_MATRIX, _NO_VECTOR = np.empty((0, 0)), np.empty(0)
_NO_ROUGH_MATRIX = np.empty((0, 0), np.float32)


class BatchSolver:
    """Solves runs of rows with the general kernels.

    It is safe to share between threads, and a row's code does not depend on the rows beside it.
    """

    def __init__(self, problem: CodingProblem, shares_gram: bool) -> None:
        self._problem, atoms = problem, _atom_table(problem)
        self._panels = as_panels(problem.atoms) if shares_gram else None
        gram, goal = _scaled_gram(problem, atoms, self._panels), _goal(problem, atoms)
        self._scaled = KernelProblem(atoms, gram, goal)
        self._plain = tuple(atoms), tuple(gram), tuple(goal)
        self._solve_rows, self._room = search.solve_rows, _FIRST_ROOM
        if problem.mode.nonzeros is not None:
            self._solve_rows, self._room = greedy.solve_rows, padded(goal.max_active + 1, RUN)
        # A kernel leaves its space ready for the next call, unless that was too small.
        self._spaces: list[tuple[int, Floats]] = []

    def gram(self) -> Floats:
        """D·Dᵀ + l2·I, if this solver stores it."""
        atoms, gram, _ = self._scaled
        return gram.exact[:, : atoms.size] * (atoms.longest**2 * gram.ridge_factor)

    def solve(self, rows: SampleRows, found: RowReports) -> CodeEntries:
        """The rows' codes. What is known of each is written to `found`."""
        values, products, squares = read_only(rows.values), _NO_MATRIX, _NO_VECTOR
        if self._panels is not None:
            products = np.empty((len(values), len(self._panels) * PANEL))
            squares = multiply(values, self._panels, self._scaled.atoms.size, products)
        mask = _NO_MASK if rows.mask is None else read_only(rows.mask)
        batch = KernelRows(
            values, mask, products, squares, len(values), rows.mask is not None, rows.normalize
        )
        entries = self._search(batch, found)
        if not np.count_nonzero(found.verdicts):
            return entries
        self._settle_blank_rows(rows, found)
        return _reopen(rows, entries, found, partial(hard_rows.settle, self._problem))

    def _search(self, batch: KernelRows, found: RowReports) -> CodeEntries:
        """Memory follows the supports: from a row that outgrows the room, go on with more."""
        count = batch.length
        try:
            room, space = self._spaces.pop()
        except IndexError:
            room = self._room
            space = np.zeros(space_needed(self._scaled, room))
        most = count * min(room, self._scaled.goal.max_active)
        indices, data = np.empty(most, np.int32), np.empty(most)
        done, filled, worst = self._solve_rows(
            self._plain, tuple(batch), room, space, indices, data, tuple(found)
        )
        entries = CodeEntries(indices[:filled].copy(), data[:filled].copy(), worst)
        if done == count:
            self._spaces.append((room, space))
            return entries
        self._room = max(self._room, 3 * room)
        return CodeEntries.join(
            [entries, self._search(batch.after(done), found.part(slice(done, None)))]
        )

    def _settle_blank_rows(self, rows: SampleRows, found: RowReports) -> None:
        if self._problem.least_l1 or self._problem.mode.l2:
            used = rows.values != 0 if rows.mask is None else (rows.values != 0) & (rows.mask != 0)
            blank = ~used.any(axis=1)
            found.verdicts[blank] = UNIQUE
            found.violations[blank] = found.duality_gaps[blank] = found.objectives[blank] = 0


class FewAtomsSolver:
    """Solves runs of rows on up to four atoms from tables, and leaves the rest to `BatchSolver`."""

    def __init__(self, problem: CodingProblem, tables: few_atoms.SubsetTables) -> None:
        self._problem, self._tables = problem, tables

    @cached_property
    def _general(self) -> BatchSolver:
        return BatchSolver(self._problem, shares_gram=True)

    def solve(self, rows: SampleRows, found: RowReports) -> CodeEntries:
        """As `BatchSolver.solve`."""
        most = len(rows.values) * len(self._problem.atoms) + few_atoms.MAX_ATOMS
        indices, data = np.empty(most, np.int32), np.empty(most)
        filled, worst = few_atoms.solve_rows(
            tuple(self._tables), read_only(rows.values), rows.normalize, indices, data, tuple(found)
        )
        entries = CodeEntries(indices[:filled], data[:filled], worst)
        if not np.count_nonzero(found.verdicts):
            return entries
        return _reopen(
            rows, entries, found, lambda rows, _, found: self._general.solve(rows, found)
        )


def _reopen(
    rows: SampleRows,
    entries: CodeEntries,
    found: RowReports,
    solve: Callable[[SampleRows, CodeEntries, RowReports], CodeEntries],
) -> CodeEntries:
    """Give the open rows, with their codes so far, to `solve`, and put its answers in place."""
    is_open = found.verdicts >= TIED
    if not len(chosen := np.flatnonzero(is_open)):
        return entries
    old, part = is_open.repeat(found.counts), RowReports._make(each[chosen] for each in found)
    better = solve(
        rows.take(chosen), CodeEntries(entries.indices[old], entries.data[old], 0.0), part
    )
    for name in RowReports._fields:
        getattr(found, name)[chosen] = getattr(part, name)
    new = is_open.repeat(found.counts)
    indices, data = np.empty(len(new), np.int32), np.empty(len(new))
    indices[new], data[new] = better.indices, better.data
    indices[~new], data[~new] = entries.indices[~old], entries.data[~old]
    return CodeEntries(indices, data, max(entries.optimality, better.optimality))


def _atom_table(problem: CodingProblem) -> AtomTable:
    size, dimension = problem.atoms.shape
    padded_size = padded(size, SCAN)
    label_range = 1 << (padded_size - 1).bit_length()
    return AtomTable(problem.atoms, size, dimension, problem.longest, padded_size, label_range)


def _goal(problem: CodingProblem, atoms: AtomTable) -> Goal:
    mode, width = problem.mode, atoms.padded_size
    weights, rough_weights = filled(width, 1.0), filled(width, 1.0, np.float32)
    if mode.atom_l1 is not None and mode.l1:
        weights = np.r_[problem.l1 / mode.l1, weights[atoms.size :]]
        rough_weights = weights.astype(np.float32)
    if mode.nonzeros is not None:
        max_active = int(min(mode.nonzeros, atoms.size, atoms.dimension))
    else:
        max_active = min(atoms.size, max(atoms.dimension + 1, _LARGE_SUPPORT))
    return Goal(
        l1=mode.l1,
        least_l1=problem.least_l1,
        weights=weights,
        rough_weights=rough_weights,
        has_l2=mode.l2 > 0,
        positive=mode.positive,
        max_error=-1.0 if mode.max_error is None else float(mode.max_error),
        max_active=max_active,
    )


def _scaled_gram(problem: CodingProblem, atoms: AtomTable, panels: Floats | None) -> ScaledGram:
    """The matrix is computed and stored only if the atoms are given as `panels`."""
    scale = problem.longest**2 + problem.mode.l2
    ridges = problem.l2 / scale if problem.mode.l2 else problem.l2
    ridge_factor = scale / problem.longest**2
    if panels is None:
        return ScaledGram(False, _NO_MATRIX, _NO_ROUGH_MATRIX, _NO_VECTOR, ridges, ridge_factor)
    # Rows that are a large power of two apart would compete for the same few cache lines.
    shape = atoms.size, atoms.padded_size + (PANEL if atoms.padded_size % 256 == 0 else 0)
    exact, rough = aligned_zeros(shape), aligned_zeros(shape, np.float32)
    multiply(atoms.rows, panels, atoms.size, exact, lower=True)
    complete_gram(exact, rough, ridges, 1 / (problem.longest**2 * ridge_factor))
    return ScaledGram(True, exact, rough, np.sqrt(exact.diagonal()), ridges, ridge_factor)


def merge_repeats(problem: CodingProblem) -> tuple[CodingProblem, NDArray[np.intp]] | None:
    """The problem on distinct atoms, and each atom's place among them. None if none repeats.

    An elastic net gives m copies of an atom equal shares, so they act as one with the ridge l2/m.
    """
    atoms = problem.atoms
    # Equal atoms have equal keys. Others that do are told apart below.
    keys = np.einsum("ij,j->i", atoms, np.sin(np.arange(1, atoms.shape[1] + 1)))
    _, first, places = np.unique(keys + 1j * problem.l1, return_index=True, return_inverse=True)
    if len(first) == len(atoms):
        return None
    leaders = np.where(
        (atoms == atoms[first[places]]).all(axis=1), first[places], range(len(atoms))
    )
    kept, places, copies = np.unique(leaders, return_inverse=True, return_counts=True)
    l1, l2 = problem.l1[kept], problem.l2[kept] / copies
    return replace(problem, atoms=read_only(atoms[kept]), l1=l1, l2=l2), places
