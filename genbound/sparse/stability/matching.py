"""Pairs the atoms of two dictionaries, whose order and signs are accidents of training."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array

from genbound.numerics.notation import Floats, Indices
from genbound.sparse.model import unit_rows

NO_PARTNER = -1


@dataclass(frozen=True, eq=False)
class Pairing:
    """Which atom of a second dictionary stands for each atom of the first."""

    # For each atom of the first dictionary: its partner's row, or NO_PARTNER.
    partners: Indices
    # −1 where the partner points the other way, else 1.
    signs: Floats
    # How many atoms the second dictionary has.
    second_atoms: int

    @classmethod
    def row_by_row(cls, atoms: int) -> Self:
        """Each atom with the one in the same row."""
        return cls(np.arange(atoms), np.ones(atoms), atoms)

    @classmethod
    def closest(cls, first: Floats, second: Floats, min_cosine: float, *, signed: bool) -> Self:
        """The pairs that are most alike in total, among those with a cosine of `min_cosine` or
        more. If codes are `signed`, an atom may also pair with its opposite."""
        cosines = unit_rows(first) @ unit_rows(second).T
        cosines[np.ix_(~first.any(axis=1), ~second.any(axis=1))] = 1
        closeness = np.abs(cosines) if signed else cosines
        near = closeness >= min_cosine
        rows, columns = np.flatnonzero(near.any(axis=1)), np.flatnonzero(near.any(axis=0))
        block = np.ix_(rows, columns)
        # Among parallel atoms, the one of the most similar length wins.
        scores = near[block] * closeness[block] * (1 + _length_ratios(first[rows], second[columns]))
        chosen_rows, chosen_columns = linear_sum_assignment(scores, maximize=True)
        rows, columns = rows[chosen_rows], columns[chosen_columns]
        rows, columns = rows[near[rows, columns]], columns[near[rows, columns]]
        partners, signs = np.full(len(first), NO_PARTNER), np.ones(len(first))
        partners[rows], signs[rows] = columns, np.sign(cosines[rows, columns])
        return cls(partners, signs, len(second))

    @property
    def paired(self) -> Indices:
        """The atoms of the first dictionary that have a partner."""
        return np.flatnonzero(self.partners != NO_PARTNER)

    @property
    def new_atoms(self) -> Indices:
        """The atoms of the second dictionary that have no partner."""
        return np.setdiff1d(np.arange(self.second_atoms), self.partners)

    def align_atoms(self, second: Floats) -> Floats:
        """Each atom's partner, turned to point its way; zeros for an atom without one."""
        has_partner = self.partners != NO_PARTNER
        return np.asarray(second[self.partners] * (self.signs * has_partner)[:, None])

    def align_codes(self, codes: Any) -> Any:
        """The second dictionary's CSR codes, with a column for each atom of the first dictionary
        and then one for each of `new_atoms`."""
        paired, new, atoms = self.paired, self.new_atoms, len(self.partners)
        sources = np.r_[self.partners[paired], new]
        targets = np.r_[paired, atoms + np.arange(len(new))]
        signs = np.r_[self.signs[paired], np.ones(len(new))]
        return codes @ csr_array((signs, (sources, targets)), (self.second_atoms, atoms + len(new)))


def row_cosines(first: Floats, second: Floats) -> Floats:
    """The cosine of each atom with the one in the same row; 1 if both are zero."""
    cosines = np.einsum("ij,ij->i", unit_rows(first), unit_rows(second)).clip(-1, 1)
    return np.where(first.any(axis=1) | second.any(axis=1), cosines, 1.0)


def _length_ratios(first: Floats, second: Floats) -> Floats:
    """For each pair of atoms, the shorter one's length over the longer one's."""
    lengths, others = (np.linalg.norm(atoms, axis=1) + 1e-300 for atoms in (first, second))
    return np.asarray(np.minimum.outer(lengths, others) / np.maximum.outer(lengths, others))
