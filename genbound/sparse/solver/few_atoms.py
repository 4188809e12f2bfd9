"""Codes on up to four independent atoms, as for the colours of pixels.

The inverse Gram matrix of every subset of the atoms is tabled. A row guesses its signs, solves for
them, and corrects the guess until it is consistent. The rare row that cycles is left unsolved.
"""

import math
from typing import NamedTuple

import numpy as np

from genbound.numerics.notation import Floats
from genbound.sparse.mode import LARGEST_NORM, TOLERANCE
from genbound.sparse.solver.lanes import (
    Lanes,
    View,
    at,
    greater,
    if_above,
    kernel,
    lane,
    largest,
    load,
    magnitude,
    nonzero_bits,
    step,
    total,
    view,
    zeros,
)
from genbound.sparse.solver.problem import (
    EPSILON,
    UNIQUE,
    UNSOLVED,
    CodingProblem,
    Plain,
    RowReports,
    record_penalised,
)
from genbound.sparse.solver.products import Integers

MAX_ATOMS = 4
_LARGEST_CONDITION = 1e5
_GUESSES = 8


class SubsetTables(NamedTuple):
    """Padded with zero atoms to MAX_ATOMS."""

    # The atoms as columns.
    columns: Floats
    gram: Floats
    # One for each subset, whose members are the bits of its index; zero outside the subset.
    inverses: Floats
    l1: Floats
    least_l1: float
    longest: float
    ridged_square: float
    positive: bool


def tabulate(problem: CodingProblem) -> SubsetTables | None:
    """None if the atoms are too near to dependent."""
    atoms, spare = problem.atoms, MAX_ATOMS - len(problem.atoms)
    gram = atoms @ atoms.T + np.diag(problem.l2)
    least, most = np.linalg.eigvalsh(gram)[[0, -1]]
    if not least * _LARGEST_CONDITION > most:
        return None
    inverses = np.zeros((2**MAX_ATOMS, MAX_ATOMS, MAX_ATOMS))
    for subset in range(1, 2 ** len(atoms)):
        members = [j for j in range(len(atoms)) if subset >> j & 1]
        inverses[subset][np.ix_(members, members)] = np.linalg.inv(gram[np.ix_(members, members)])
    return SubsetTables(
        np.ascontiguousarray(np.pad(atoms.T, [(0, 0), (0, spare)])),
        np.pad(gram, (0, spare)),
        inverses,
        np.pad(problem.l1, (0, spare)),
        problem.least_l1,
        problem.longest,
        problem.longest**2 + problem.mode.l2,
        problem.mode.positive,
    )


@step
def _times(matrix: View, vector: Lanes) -> Lanes:
    first = lane(vector, 0) * load(matrix, 0, 4) + lane(vector, 1) * load(matrix, 4, 4)
    return first + (lane(vector, 2) * load(matrix, 8, 4) + lane(vector, 3) * load(matrix, 12, 4))


@step
def _signs(pull: Lanes, l1: Lanes, positive: bool) -> Lanes:
    return if_above(magnitude(pull, positive), l1, if_above(pull, 0.0, 1.0, -1.0), 0.0)


@kernel
def solve_rows(
    tables: Plain, values: Floats, normalize: bool, indices: Integers, data: Floats, reports: Plain
) -> tuple[int, float]:
    """Returns how many entries of `data` are filled, and the worst violation."""
    columns, gram, inverses, penalties, least_l1, longest, ridged_square, positive = view(tables)
    rows, found, dimension = view(values), RowReports(*view(reports)), values.shape[1]
    l1, filled, worst = load(penalties, 0, 4), 0, 0.0
    for row in range(len(values)):
        start, square, blank = zeros(columns, 4), 0.0, True
        for i in range(dimension):
            entry = rows[row, i]
            start = start + entry * load(columns, 4 * i, 4)
            square, blank = square + entry * entry, blank & (entry == 0)
        norm = math.sqrt(square)
        found.counts[row], found.verdicts[row] = 0, UNSOLVED
        if not (blank or 1 / LARGEST_NORM <= norm <= LARGEST_NORM):
            continue
        if normalize and not blank:
            start, square, norm = start / norm, 1.0, 1.0
        signs = _signs(start, l1, positive)
        for _ in range(_GUESSES):
            code = _times(at(inverses, 16 * nonzero_bits(signs)), start - l1 * signs)
            pull = start - _times(gram, code)
            kept = if_above(code * signs, 0.0, signs, 0.0)
            better = if_above(signs * signs, 0.0, kept, _signs(pull, l1, positive))
            if not nonzero_bits(better - signs):
                break
            signs = better
        else:
            continue
        missed = magnitude(pull - l1 * signs, False) * (signs * signs)
        terms = norm * longest + ridged_square * total(code * signs)
        violation = largest(greater(missed, 0.0)) + (dimension + 20) * EPSILON / 2 * terms
        if not violation <= TOLERANCE * norm * longest:
            continue
        if violation > worst * norm * longest:
            worst = violation / (norm * longest)
        first = filled
        for j in range(4):
            view(indices)[filled], view(data)[filled] = j, lane(code, j)
            filled += lane(signs, j) != 0
        penalty = total(l1 * code * signs)
        objective = max(square - total(code * start) - penalty, 0.0) / 2 + penalty
        found.counts[row], found.verdicts[row] = filled - first, UNIQUE
        doubt = violation * (norm / longest + total(code * signs))
        record_penalised(found, row, violation, objective, doubt, least_l1)
    return filled, worst
