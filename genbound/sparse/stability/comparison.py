"""Encodes samples with a second dictionary, and measures how their codes change."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from genbound.data.arrays import Vector
from genbound.errors import InvalidInput
from genbound.numerics.notation import Floats
from genbound.sparse.analysis.gram import EPSILON
from genbound.sparse.mode import Mode
from genbound.sparse.model import SparseModel
from genbound.sparse.stability.matching import NO_PARTNER, Pairing, row_cosines
from genbound.sparse.stability.schema import Matching, SparseStabilityRequest


class SecondDictionary:
    """A request's `second_dictionary`, with its atoms paired to those of the model's."""

    def __init__(self, request: SparseStabilityRequest, model: SparseModel) -> None:
        self._first, self._min_cosine = model, request.min_cosine
        self.atoms = request.load_second()
        self.pairing = (
            self._closest() if request.match_atoms else Pairing.row_by_row(len(self.atoms))
        )
        self.model = replace(model, dictionary=self.atoms, mode=self._mode())

    @cached_property
    def distance(self) -> float:
        """At least ‖D̃ − D‖₂ after pairing. It is infinite if D̃ has a new atom, which no radius
        covers."""
        if len(self.pairing.new_atoms):
            return np.inf
        difference = self.pairing.align_atoms(self.atoms) - self._first.dictionary
        return float(np.linalg.norm(difference, 2)) * (1 + 8 * sum(difference.shape) * EPSILON)

    def matching(self) -> Matching:
        """The pairing in force, as a result reports it."""
        return self._report(self.pairing)

    def overlooked_matching(self) -> Matching | None:
        """What `match_atoms` would find, if that pairs more atoms than their order does."""
        in_place = np.count_nonzero(
            row_cosines(self._first.dictionary, self.atoms) >= self._min_cosine
        )
        if in_place == len(self.atoms):
            return None
        closest = self._closest()
        return self._report(closest) if len(closest.paired) > in_place else None

    def _closest(self) -> Pairing:
        first, signed = self._first.dictionary, not self._first.mode.positive
        return Pairing.closest(first, self.atoms, self._min_cosine, signed=signed)

    def _report(self, pairing: Pairing) -> Matching:
        cosines = row_cosines(self._first.dictionary, pairing.align_atoms(self.atoms))
        return Matching.of(pairing.partners, pairing.signs, cosines, pairing.new_atoms)

    def _mode(self) -> Mode:
        """The model's mode. Where each atom has its own penalty, its partner inherits that."""
        mode, partners = self._first.mode, self.pairing.partners
        if mode.atom_l1 is None:
            return mode
        if len(new := self.pairing.new_atoms):
            raise InvalidInput(
                "match_atoms",
                f"found no partner for row {new[0]} of `second_dictionary`, so its `l1` is "
                "unknown; lower `min_cosine`, or give one `l1` for all atoms",
                code="ambiguous",
            )
        penalties, paired = np.empty(len(self.atoms)), partners != NO_PARTNER
        penalties[partners[paired]] = mode.atom_l1.dense()[paired]
        return replace(mode, atom_l1=Vector(penalties))


def compare_codes(codes: Any, new_codes: Any) -> dict[str, NDArray[Any]]:
    """For each sample, how its two CSR codes differ. `new_codes` come from `align_codes`."""
    codes = csr_array((codes.data, codes.indices, codes.indptr), new_codes.shape)
    used, newly_used = codes != 0, new_codes != 0
    both, either = (used * newly_used).sum(axis=1), (used + newly_used).sum(axis=1)
    return {
        "same_atoms": both == either,
        "shared": np.where(either, both / np.maximum(either, 1), 1.0),
        "moved": _row_norms(new_codes - codes),
        "code_norm": _row_norms(codes),
    }


def _row_norms(rows: Any) -> Floats:
    norms = np.zeros(rows.shape[0])
    # Unlike a sum of squares, this cannot overflow.
    np.hypot.at(norms, rows.tocoo().row, rows.data)
    return norms
