"""The steps of a dual active-set method (Goldfarb and Idnani 1983) for the LASSO.

An atom that violates optimality enters: its coefficient grows while the correlations of the
active atoms stay at ±l1, and each atom whose coefficient reaches zero on the way leaves. The
problem is scaled so that no correlation starts above 1 and no entry of the Gram matrix exceeds 1.
Correlations come from a shared Gram matrix or, for few rows and masked ones, from the residual.
"""

import math
from typing import NamedTuple

import numpy as np

from genbound.sparse.mode import LARGEST_NORM
from genbound.sparse.solver.lanes import (
    Lanes,
    View,
    at,
    carve,
    gather,
    greater,
    keep_rolled,
    labelled,
    largest,
    load,
    magnitude,
    replaced_at,
    replaced_from,
    step,
    store,
    total,
    unlabelled,
    zeros,
)
from genbound.sparse.solver.problem import EPSILON, KernelProblem, KernelRows
from genbound.sparse.solver.products import RUN, dot, four_dots

# An atom whose squared sine with the active atoms is below this lies in their span.
DEPENDENT = 1e-13
# As a share of the size of a correlation's terms: what rounding can pass off as a violation.
NOISE = 16 * EPSILON
# What `enter` returns in place of a size when it finds no step.
STUCK = -1
# The Gram matrix is padded to a multiple of this, and scanned this many atoms at a time.
SCAN = 4 * RUN
# More than any set's size.
_PLACES = 1 << 16


class ActiveSet(NamedTuple):
    """One row's state. Past the set's size, signs, code, pivots and direction are zero."""

    # There is space for fewer active atoms than this.
    room: int
    atoms: View
    signs: View
    code: View
    # The inverse of the active atoms' Gram matrix is factorᵀ·diag(pivots)·factor. Row k of
    # `factor` writes atom k in terms of the earlier ones, and then has −1. Its pivot is one over
    # the squared distance that this leaves.
    factor: View
    pivots: View
    # A vector, its product with that inverse, and the product's coefficients on those rows.
    overlap: View
    direction: View
    shares: View
    # For every atom: its correlations with the sample, and with the residual.
    start: View
    correlations: View
    # `code` and `start` in single precision. An active atom's start is NaN, which hides it.
    rough_code: View
    rough_start: View
    # The atoms that the last scan found nearest to entering, one for each of its lanes.
    candidates: View
    # Without a Gram matrix: the sample, the scale of each observed entry (0 for others), the
    # residual now and at the last scan, and an atom times those scales.
    sample: View
    scales: View
    residual: View
    scanned_residual: View
    scaled_atom: View
    # And the atoms whose correlations `correlate_listed` computes.
    listed: View


def space_needed(problem: KernelProblem, room: int) -> int:
    """How many zeros a kernel needs, three rows of its own included. RUN divides `room`."""
    return (
        (room + 8) * (room + RUN)
        + 7 * problem.atoms.padded_size
        + 5 * problem.atoms.dimension
        + SCAN
        + 160
    )


@step
def lay_out(space: View, problem: KernelProblem, room: int) -> ActiveSet:
    """An empty set, whose arrays are parts of `space`."""
    short = carve(space, 0, np.float64, room + RUN)
    wide = carve(short, (room + 6, 0), np.float64, problem.atoms.padded_size)
    deep = carve(wide, (2, 0), np.float64, (problem.atoms.dimension + 7) & -8)
    rough = carve(deep, (5, 0), np.float32, problem.atoms.padded_size)
    listed = carve(rough, (1, SCAN + room), np.int32, problem.atoms.padded_size)
    return ActiveSet(
        room=room,
        atoms=at(listed, (1, 1)),
        signs=short,
        code=at(short, (1, 0)),
        factor=at(short, (6, 0)),
        pivots=at(short, (4, 0)),
        shares=at(short, (5, 0)),
        overlap=at(short, (2, 0)),
        direction=at(short, (3, 0)),
        start=wide,
        correlations=at(wide, (1, 0)),
        rough_code=at(rough, (1, SCAN)),
        rough_start=rough,
        candidates=at(rough, (1, 0)),
        sample=deep,
        scales=at(deep, (1, 0)),
        residual=at(deep, (2, 0)),
        scanned_residual=at(deep, (3, 0)),
        scaled_atom=at(deep, (4, 0)),
        listed=listed,
    )


@step
def begin_row(
    problem: KernelProblem, batch: KernelRows, row: int, active: ActiveSet
) -> tuple[float, int]:
    """Returns the norm at which the row is encoded, or 0 if that is out of range, and the most
    atoms that can be independent."""
    observed = problem.atoms.dimension
    if problem.gram.stored:
        length = math.sqrt(batch.squares[row])
    else:
        scale = 1 / (problem.atoms.longest * problem.atoms.longest * problem.gram.ridge_factor)
        for i in range(problem.atoms.dimension):
            hidden = batch.masked and batch.mask[row, i] == 0
            active.sample[i] = 0.0 if hidden else batch.values[row, i]
            active.scales[i] = 0.0 if hidden else scale
            observed -= hidden
        length = math.sqrt(dot(active.sample, active.sample, problem.atoms.dimension))
    if not 1 / LARGEST_NORM <= length <= LARGEST_NORM:
        return 0.0, observed
    norm, shrink = 1.0 if batch.normalize else length, 1 / (length * problem.atoms.longest)
    if problem.gram.stored:
        for j in range(0, problem.atoms.size, RUN):
            start = load(batch.products, (row, j), RUN) * shrink
            store(active.start, j, start)
            store(active.rough_start, j, start)
    else:
        for i in range(problem.atoms.dimension):
            active.sample[i] *= shrink
        for j in range(problem.atoms.size):
            active.correlations[j] = math.inf
    return norm, problem.atoms.size if problem.goal.has_l2 else min(problem.atoms.size, observed)


@step
def clear(active: ActiveSet, size: int) -> None:
    """Empty the set, ready for the next row."""
    blank = zeros(active.code, RUN)
    for j in range(0, size, RUN):
        store(active.code, j, blank)
        store(active.signs, j, blank)
        store(active.pivots, j, blank)
        store(active.direction, j, blank)


@step
def reset(active: ActiveSet) -> None:
    """After a failure, which may have left NaN where stale numbers are multiplied by zero."""
    for i in range((active.room + 6) * (active.room + RUN)):
        keep_rolled()
        active.signs[i] = 0.0


@step
def atom_of(problem: KernelProblem, atom: int) -> View:
    """This atom's row of the dictionary."""
    return at(problem.atoms.rows, (atom, 0))


@step
def update_residual(problem: KernelProblem, active: ActiveSet, size: int) -> None:
    """Correlations need this after the code has changed."""
    if problem.gram.stored:
        return
    residual, atoms, code = active.residual, active.atoms, active.code
    for c in range(problem.atoms.dimension):
        residual[c] = 0.0
    for i in range(0, size, 4):
        first, second = atom_of(problem, atoms[i]), atom_of(problem, atoms[i + 1])
        third, fourth = atom_of(problem, atoms[i + 2]), atom_of(problem, atoms[i + 3])
        w, x, y, z = code[i], code[i + 1], code[i + 2], code[i + 3]
        for c in range(problem.atoms.dimension):
            residual[c] += w * first[c] + x * second[c] + y * third[c] + z * fourth[c]
    for c in range(problem.atoms.dimension):
        residual[c] = active.sample[c] - active.scales[c] * residual[c]


@step
def correlation(problem: KernelProblem, atom: int, active: ActiveSet, size: int) -> float:
    """An atom's inner product with the current residual."""
    if not problem.gram.stored:
        return dot(active.residual, atom_of(problem, atom), problem.atoms.dimension)
    overlaps, sums = at(problem.gram.exact, (atom, 0)), zeros(active.code, 4)
    for j in range(0, size, 4):
        sums = sums + gather(overlaps, at(active.atoms, j), 4) * load(active.code, j, 4)
    found: float = active.start[atom] - total(sums)
    return found


@step
def correlate_listed(problem: KernelProblem, active: ActiveSet, count: int) -> None:
    """Without a Gram matrix: make `correlations` exact for the first atoms of `listed`."""
    for i in range(count, (count + 3) & -4):
        active.listed[i] = active.listed[0]
    for i in range(0, count, 4):
        chosen = at(active.listed, i)
        pulls = four_dots(active.residual, problem.atoms.rows, chosen, problem.atoms.dimension)
        for k in range(4):
            active.correlations[chosen[k]] = pulls[k]


@step
def scaled_square(problem: KernelProblem, atom: int, active: ActiveSet) -> float:
    """Without a Gram matrix: its entry on the diagonal, less the ridge. Fills `scaled_atom`."""
    entries = atom_of(problem, atom)
    for c in range(problem.atoms.dimension):
        active.scaled_atom[c] = active.scales[c] * entries[c]
    return dot(active.scaled_atom, entries, problem.atoms.dimension)


@step
def project(
    problem: KernelProblem, atom: int, active: ActiveSet, size: int
) -> tuple[float, float, float]:
    """Write an inactive atom in terms of the active ones, as `direction`.

    Returns its squared norm, its squared distance from their span, and its correlation.
    """
    if problem.gram.stored:
        overlaps = at(problem.gram.exact, (atom, 0))
        square = overlaps[atom]
        for j in range(0, size, RUN):
            store(active.overlap, j, gather(overlaps, at(active.atoms, j), RUN))
    else:
        square = scaled_square(problem, atom, active) + problem.gram.ridges[atom]
        active.start[atom] = dot(active.sample, atom_of(problem, atom), problem.atoms.dimension)
        for i in range(0, size, 4):
            chosen = at(active.atoms, i)
            products = four_dots(
                active.scaled_atom, problem.atoms.rows, chosen, problem.atoms.dimension
            )
            for k in range(4):
                active.overlap[i + k] = products[k]
    apply_inverse(active, size)
    explained = fitted = zeros(active.code, RUN)
    for j in range(0, size, RUN):
        overlap = load(active.overlap, j, RUN)
        explained = explained + overlap * load(active.direction, j, RUN)
        fitted = fitted + overlap * load(active.code, j, RUN)
    return square, square - total(explained), active.start[atom] - total(fitted)


@step
def apply_inverse(active: ActiveSet, size: int) -> None:
    """Set `direction` to the inverse of the active atoms' Gram matrix times `overlap`."""
    factor, shares, pivots = active.factor, active.shares, active.pivots
    # Four sums at a time, so that none waits for the last product.
    for i in range(0, size, 4):
        a = b = c = d = zeros(factor, RUN)
        for j in range(0, i + 4, RUN):
            overlap = load(active.overlap, j, RUN)
            a = a + overlap * load(factor, (i, j), RUN)
            b = b + overlap * load(factor, (i + 1, j), RUN)
            c = c + overlap * load(factor, (i + 2, j), RUN)
            d = d + overlap * load(factor, (i + 3, j), RUN)
        shares[i], shares[i + 1] = pivots[i] * total(a), pivots[i + 1] * total(b)
        shares[i + 2], shares[i + 3] = pivots[i + 2] * total(c), pivots[i + 3] * total(d)
    for j in range(0, size, RUN):
        a = b = c = d = zeros(factor, RUN)
        for i in range(j, size, 4):
            a = a + shares[i] * load(factor, (i, j), RUN)
            b = b + shares[i + 1] * load(factor, (i + 1, j), RUN)
            c = c + shares[i + 2] * load(factor, (i + 2, j), RUN)
            d = d + shares[i + 3] * load(factor, (i + 3, j), RUN)
        store(active.direction, j, (a + b) + (c + d))


@step
def largest_inverse(active: ActiveSet, size: int) -> float:
    """The largest entry of the inverse, which lies on its diagonal."""
    most = zeros(active.factor, RUN)
    for j in range(0, size, RUN):
        diagonal = zeros(active.factor, RUN)
        for i in range(j, size):
            row = load(active.factor, (i, j), RUN)
            diagonal = diagonal + active.pivots[i] * row * row
        most = greater(most, diagonal)
    found: float = largest(most)
    return found


@step
def move(active: ActiveSet, length: float, size: int) -> None:
    """Add `length` times `direction` to the code."""
    for j in range(0, size, RUN):
        code = load(active.code, j, RUN) + length * load(active.direction, j, RUN)
        store(active.code, j, code)
        store(active.rough_code, j, code)


@step
def mass(active: ActiveSet, size: int) -> float:
    """The code's 1-norm."""
    sums = zeros(active.code, RUN)
    for j in range(0, size, RUN):
        sums = sums + magnitude(load(active.code, j, RUN), False)
    found: float = total(sums)
    return found


@step
def rounding(problem: KernelProblem, terms: float, size: int) -> float:
    """The most that rounding moves a correlation, whose terms sum to at most `terms`."""
    return (problem.atoms.dimension + size + 16) * EPSILON / 2 * terms


@step
def weighed(active: ActiveSet, by_atom: View, size: int, signed: bool) -> float:
    """The sum of the coefficients, or of their magnitudes, each times its atom's entry."""
    sums = zeros(active.code, 4)
    for j in range(0, size, 4):
        code = magnitude(load(active.code, j, 4), signed)
        sums = sums + code * gather(by_atom, at(active.atoms, j), 4)
    found: float = total(sums)
    return found


@step
def drift(problem: KernelProblem, level: float, active: ActiveSet, size: int) -> float:
    """How far the active correlations are from ±level·weight: each in `overlap`, and the worst."""
    worst = 0.0
    for i in range(size):
        atom = active.atoms[i]
        miss = correlation(problem, atom, active, size)
        if not problem.gram.stored:
            miss -= problem.gram.ridges[atom] * active.code[i]
        miss -= level * problem.goal.weights[atom] * active.signs[i]
        active.overlap[i], worst = miss, max(worst, abs(miss))
    return worst


@step
def _without(vector: View, start: int, gone: int) -> Lanes:
    """The run from `start` on, as it is once the entry `gone` is deleted."""
    return replaced_from(load(vector, start, RUN), gone - start, load(vector, start + 1, RUN))


@step
def drop(active: ActiveSet, gone: int, size: int) -> float:
    """Remove an atom, so that the later ones move up, and keep `direction` a projection.

    Returns the growth of the projected atom's squared distance from the span.
    """
    factor, pivots, share = active.factor, active.pivots, active.direction[gone]
    active.rough_start[active.atoms[gone]] = active.start[active.atoms[gone]]
    # Row by row, `column` is this atom's in the inverse for the atoms so far, and `diagonal` is
    # its own entry. A multiple of the column takes the atom out of the next row.
    own = diagonal = pivots[gone]
    for i in range(gone + 1, size):
        keep_rolled()
        entry, pivot = factor[i, gone], pivots[i]
        active.overlap[i], active.shares[i] = entry / diagonal, pivot * entry
        grown = diagonal + pivot * entry * entry
        pivots[i - 1], diagonal = pivot * (diagonal / grown), grown
        active.atoms[i - 1] = active.atoms[i]
    pivots[size - 1] = 0.0
    for j in range(0, size, RUN):
        column = -own * _without(at(factor, (gone, 0)), j, gone)
        for i in range(max(gone, j) + 1, size):
            row = _without(at(factor, (i, 0)), j, gone)
            store(factor, (i - 1, j), row - active.overlap[i] * column)
            column = column + active.shares[i] * row
        store(active.direction, j, _without(active.direction, j, gone) - share / diagonal * column)
        store(active.signs, j, _without(active.signs, j, gone))
        code = _without(active.code, j, gone)
        store(active.code, j, code)
        store(active.rough_code, j, code)
    growth: float = share * share / diagonal
    return growth


@step
def first_to_vanish(active: ActiveSet, sign: float, size: int) -> tuple[float, int]:
    """Along −sign·`direction`: one over the step at which a coefficient is zero, and its place."""
    speeds = zeros(active.code, RUN)
    for j in range(0, size, RUN):
        signs = load(active.signs, j, RUN)
        left = greater(signs * load(active.code, j, RUN), 1e-200)
        speed = sign * signs * load(active.direction, j, RUN) / left
        speeds = greater(labelled(speed, j, _PLACES), speeds)
    fastest: tuple[float, int] = unlabelled(largest(speeds), _PLACES)
    return fastest


@step
def append(
    active: ActiveSet, atom: int, distance: float, gain: float, earlier: float, size: int
) -> None:
    """Add the projected atom, and take `gain` off its correlation. `earlier` is its coefficient
    so far."""
    weight = 1 / distance
    length, sign = -gain * weight, math.copysign(1.0, gain)
    # Whole runs are written, since a load of lanes stalls on a recent store to only one of them.
    for j in range(0, size + 1, RUN):
        direction = load(active.direction, j, RUN)
        moved = load(active.code, j, RUN) + length * direction
        code = replaced_at(moved, size - j, earlier - length)
        store(active.code, j, code)
        store(active.rough_code, j, code)
        store(active.factor, (size, j), replaced_at(direction, size - j, -1.0))
        store(active.signs, j, replaced_at(load(active.signs, j, RUN), size - j, sign))
    active.atoms[size], active.rough_start[atom] = atom, math.nan
    active.pivots[size] = weight


@step
def enter(
    problem: KernelProblem, atom: int, limit: float, rank: int, active: ActiveSet, size: int
) -> int:
    """Make an atom active at the correlation ±`limit`, and return the new size."""
    square, distance, pull = project(problem, atom, active, size)
    sign, excess, coefficient = math.copysign(1.0, pull), abs(pull) - limit, 0.0
    while True:
        independent = distance > DEPENDENT * square and size < rank
        speed, leaving = first_to_vanish(active, sign, size)
        if independent and speed * excess <= distance:
            break
        if not speed > 0:
            return STUCK
        length = abs(active.code[leaving] / active.direction[leaving])
        move(active, -sign * length, size)
        coefficient += length
        excess -= length * distance
        distance += drop(active, leaving, size)
        size -= 1
    append(active, atom, distance, math.copysign(excess, sign), sign * coefficient, size)
    return size + 1


@step
def write_code(active: ActiveSet, size: int, unit: float, indices: View, data: View) -> None:
    """In the order of the atoms."""
    for i in range(size):
        atom, place = active.atoms[i], 0
        for j in range(size):
            keep_rolled()
            place += active.atoms[j] < atom
        indices[place], data[place] = atom, unit * active.code[i]
