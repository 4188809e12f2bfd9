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
    Batch,
    Entries,
    Findings,
    Problem,
    Rows,
    Setting,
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
    """Safe to share between threads. A row's code does not depend on the rows beside it."""

    def __init__(self, problem: Problem, shares_gram: bool) -> None:
        self._problem, self._room = problem, _FIRST_ROOM
        self._solve_rows = search.solve_rows
        self._setting = setting = _without_gram(problem)
        if problem.mode.nonzeros is not None:
            self._solve_rows, self._room = greedy.solve_rows, padded(setting.most_active + 1, RUN)
        if shares_gram:
            self._panels = as_panels(problem.atoms)
            self._setting = _with_gram(setting, self._panels)
        self._plain_setting = tuple(self._setting)
        # A kernel leaves its space ready for the next call, unless that was too small.
        self._spaces: list[tuple[int, Floats]] = []

    def gram(self) -> Floats:
        setting = self._setting
        return setting.gram[:, : setting.atoms] * (setting.longest**2 * setting.stiffness)

    def solve(self, rows: Rows, found: Findings) -> Entries:
        """Fills `found`."""
        values, setting = read_only(rows.values), self._setting
        products, squares = _NO_MATRIX, _NO_VECTOR
        if setting.shares_gram:
            products = np.empty((len(values), len(self._panels) * PANEL))
            squares = multiply(values, self._panels, setting.atoms, products)
        mask = _NO_MASK if rows.mask is None else read_only(rows.mask)
        batch = Batch(
            values, mask, products, squares, len(values), rows.mask is not None, rows.normalize
        )
        entries = self._search(batch, found)
        if not np.count_nonzero(found.verdicts):
            return entries
        self._settle_blank_rows(rows, found)
        return _reopen(rows, entries, found, partial(hard_rows.settle, self._problem))

    def _search(self, batch: Batch, found: Findings) -> Entries:
        """Memory follows the supports: from a row that outgrows the room, go on with more."""
        setting, count = self._setting, batch.length
        try:
            room, space = self._spaces.pop()
        except IndexError:
            room = self._room
            space = np.zeros(space_needed(setting, room))
        most = count * min(room, setting.most_active)
        indices, data = np.empty(most, np.int32), np.empty(most)
        done, filled, worst = self._solve_rows(
            self._plain_setting, tuple(batch), room, space, indices, data, tuple(found)
        )
        entries = Entries(indices[:filled].copy(), data[:filled].copy(), worst)
        if done == count:
            self._spaces.append((room, space))
            return entries
        self._room = max(self._room, 3 * room)
        return Entries.join(
            [entries, self._search(batch.after(done), found.part(slice(done, None)))]
        )

    def _settle_blank_rows(self, rows: Rows, found: Findings) -> None:
        if self._problem.least_l1 or self._problem.mode.l2:
            used = rows.values != 0 if rows.mask is None else (rows.values != 0) & (rows.mask != 0)
            blank = ~used.any(axis=1)
            found.verdicts[blank] = UNIQUE
            found.violations[blank] = found.duality_gaps[blank] = found.objectives[blank] = 0


class FewAtomsSolver:
    def __init__(self, problem: Problem, tables: few_atoms.Tables) -> None:
        self._problem, self._tables = problem, tables

    @cached_property
    def _general(self) -> BatchSolver:
        return BatchSolver(self._problem, shares_gram=True)

    def solve(self, rows: Rows, found: Findings) -> Entries:
        most = len(rows.values) * len(self._problem.atoms) + few_atoms.MOST_ATOMS
        indices, data = np.empty(most, np.int32), np.empty(most)
        filled, worst = few_atoms.solve_rows(
            tuple(self._tables), read_only(rows.values), rows.normalize, indices, data, tuple(found)
        )
        entries = Entries(indices[:filled], data[:filled], worst)
        if not np.count_nonzero(found.verdicts):
            return entries
        return _reopen(
            rows, entries, found, lambda rows, _, found: self._general.solve(rows, found)
        )


def _reopen(
    rows: Rows,
    entries: Entries,
    found: Findings,
    solve: Callable[[Rows, Entries, Findings], Entries],
) -> Entries:
    """Give the open rows, with their codes so far, to `solve`, and put its answers in place."""
    is_open = found.verdicts >= TIED
    if not len(chosen := np.flatnonzero(is_open)):
        return entries
    old, part = is_open.repeat(found.counts), Findings._make(each[chosen] for each in found)
    better = solve(rows.take(chosen), Entries(entries.indices[old], entries.data[old], 0.0), part)
    for name in Findings._fields:
        getattr(found, name)[chosen] = getattr(part, name)
    new = is_open.repeat(found.counts)
    indices, data = np.empty(len(new), np.int32), np.empty(len(new))
    indices[new], data[new] = better.indices, better.data
    indices[~new], data[~new] = entries.indices[~old], entries.data[~old]
    return Entries(indices, data, max(entries.optimality, better.optimality))


def _without_gram(problem: Problem) -> Setting:
    (atoms, dimension), mode = problem.atoms.shape, problem.mode
    width, scale = padded(atoms, SCAN), problem.longest**2 + mode.l2
    weights, rough_weights = filled(width, 1.0), filled(width, 1.0, np.float32)
    if mode.atom_l1 is not None and mode.l1:
        weights = np.r_[problem.l1 / mode.l1, weights[atoms:]]
        rough_weights = weights.astype(np.float32)
    if mode.nonzeros is not None:
        most_active = int(min(mode.nonzeros, atoms, dimension))
    else:
        most_active = min(atoms, max(dimension + 1, _LARGE_SUPPORT))
    return Setting(
        dictionary=problem.atoms,
        gram=_NO_MATRIX,
        rough_gram=_NO_ROUGH_MATRIX,
        norms=_NO_VECTOR,
        weights=weights,
        rough_weights=rough_weights,
        ridges=problem.l2 / scale if mode.l2 else problem.l2,
        atoms=atoms,
        dimension=dimension,
        width=width,
        labels=1 << (width - 1).bit_length(),
        most_active=most_active,
        longest=problem.longest,
        stiffness=scale / problem.longest**2,
        l1=mode.l1,
        least_l1=problem.least_l1,
        max_error=-1.0 if mode.max_error is None else float(mode.max_error),
        has_l2=mode.l2 > 0,
        positive=mode.positive,
        shares_gram=False,
    )


def _with_gram(setting: Setting, panels: Floats) -> Setting:
    # Rows that are a large power of two apart would compete for the same few cache lines.
    shape = setting.atoms, setting.width + (PANEL if setting.width % 256 == 0 else 0)
    gram, rough_gram = aligned_zeros(shape), aligned_zeros(shape, np.float32)
    multiply(setting.dictionary, panels, setting.atoms, gram, lower=True)
    scale = 1 / (setting.longest**2 * setting.stiffness)
    complete_gram(gram, rough_gram, setting.ridges, scale)
    norms = np.sqrt(gram.diagonal())
    return setting._replace(gram=gram, rough_gram=rough_gram, norms=norms, shares_gram=True)


def merge_repeats(problem: Problem) -> tuple[Problem, NDArray[np.intp]] | None:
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
