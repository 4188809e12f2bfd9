"""The dictionary step of online learning (Mairal, Bach, Ponce and Sapiro 2010, Algorithm 2)."""

from typing import Any

import numpy as np

from genbound.numerics.notation import Floats
from genbound.sparse.solver.lanes import (
    View,
    aligned_zeros,
    at,
    kernel,
    padded,
    read_only,
    step,
    view,
)
from genbound.sparse.solver.products import PANEL, Integers, dot, multiply

# Atoms whose gradients come from one matrix product.
_BLOCK = 24


class Surrogate:
    """The squared error of past samples with their codes held fixed, as a function of the atoms.

    `usage` is the paper's A, the sum of zᵀz, and `targets` its B, the sum of zᵀx.
    """

    def __init__(self, atoms: int, dimension: int) -> None:
        self.usage = np.zeros((atoms, atoms))
        self.targets = aligned_zeros((atoms, padded(dimension, PANEL)))
        self._atoms = aligned_zeros(self.targets.shape)
        self._panels = aligned_zeros((self.targets.shape[1] // PANEL, atoms, PANEL))

    def add(self, rows: Floats, codes: Any, memory: float) -> None:
        """Take in a batch, and weigh all earlier ones by `memory`."""
        self.usage *= memory
        self.targets *= memory
        _accumulate(
            read_only(rows), codes.indptr, codes.indices, codes.data, self.usage, self.targets
        )

    def forget(self, atoms: Any) -> None:
        """Drop all that is known of these atoms, which have been replaced."""
        self.usage[atoms] = self.usage[:, atoms] = self.targets[atoms] = 0

    def descend(self, dictionary: Floats, positive: bool) -> Floats:
        """Move each atom in turn to its best place on the unit sphere, or its `positive` part."""
        atoms, panels = self._atoms, self._panels
        atoms[:, : dictionary.shape[1]] = dictionary
        in_panels = atoms.reshape(len(atoms), -1, PANEL).transpose(1, 0, 2)
        panels[:] = in_panels
        fits = aligned_zeros((_BLOCK, atoms.shape[1]))
        for first in range(0, len(atoms), _BLOCK):
            block = slice(first, first + _BLOCK)
            multiply(read_only(self.usage[block]), panels, dictionary.shape[1], fits)
            _sweep(
                self.usage[block],
                first,
                self.targets[block],
                fits,
                atoms[block],
                0.0 if positive else -np.inf,
            )
            panels[:, block] = in_panels[:, block]
        return atoms[:, : dictionary.shape[1]].copy()


@step
def _add_multiple(target: View, weight: float, source: View, length: int) -> None:
    for i in range(length):
        target[i] += weight * source[i]


@kernel
def _accumulate(
    rows: Floats,
    pointers: Integers,
    indices: Integers,
    data: Floats,
    usage: Floats,
    targets: Floats,
) -> None:
    for row in range(len(rows)):
        for i in range(pointers[row], pointers[row + 1]):
            target = at(view(targets), (indices[i], 0))
            _add_multiple(target, data[i], at(view(rows), (row, 0)), rows.shape[1])
            for j in range(pointers[row], pointers[row + 1]):
                view(usage)[indices[i], view(indices)[j]] += data[i] * view(data)[j]


@kernel
def _sweep(
    usage: Floats, first: int, targets: Floats, fits: Floats, atoms: Floats, least: float
) -> None:
    """Update a block of atoms, given `fits = usage @ dictionary`, which is used up. No entry
    falls below `least`.

    Once atom j has moved, `fits[j]` holds its move, by which the later atoms correct theirs.
    """
    length = atoms.shape[1]
    for j in range(len(atoms)):
        fit, atom = at(view(fits), (j, 0)), at(view(atoms), (j, 0))
        target, weight = at(view(targets), (j, 0)), usage[j, first + j]
        for earlier in range(j):
            _add_multiple(fit, usage[j, first + earlier], at(view(fits), (earlier, 0)), length)
        rate = 1 / weight
        for i in range(length):
            entry = atom[i] + (target[i] - fit[i]) * rate
            fit[i] = least if entry < least else entry
        shrink = 1 / np.sqrt(dot(fit, fit, length))
        # An atom that no sample uses gives NaN, and stays where it is.
        usable = 1e-140 < shrink < 1e140
        for i in range(length):
            moved = fit[i] * shrink if usable else atom[i]
            fit[i], atom[i] = moved - atom[i], moved
