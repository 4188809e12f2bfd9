"""The fast path: a dual active-set method (Goldfarb and Idnani 1983) on a shared Gram matrix.

It adds the atom that violates optimality most, and raises its coefficient while the correlations
of the active atoms stay at ±l1, dropping each atom whose coefficient reaches zero on the way.
"""

from typing import NamedTuple

import numpy as np

from genbound.sparse.lanes import (
    aligned_zeros,
    greater,
    item,
    kernel,
    largest,
    load,
    magnitude,
    padded,
    step,
    store,
    total,
    zeros,
)
from genbound.sparse.products import BLOCK, PANEL, Floats, Integers, dot, multiply

UNIQUE, NOT_UNIQUE, TIED, UNSOLVED = range(4)
TOLERANCE = 1e-9
EPSILON = 2.0**-52
# Relative to the size of a correlation's terms: what rounding can pass off as a violation.
NOISE = 16 * EPSILON
# An atom whose squared sine with the active atoms is below this lies in their span.
DEPENDENT = 1e-13
NARROW = 4


class Workspace(NamedTuple):
    """The active set. Entries past its size are stale, but finite."""

    atoms: Integers
    signs: Floats
    code: Floats
    inverse: Floats
    overlap: Floats
    direction: Floats
    correlations: Floats


def workspace(capacity: int, width: int) -> Workspace:
    room = padded(capacity + 1, 2 * NARROW)
    floats = aligned_zeros((room + 4, room))
    return Workspace(
        np.zeros(room, np.int32),
        floats[0],
        floats[1],
        floats[4:],
        floats[2],
        floats[3],
        aligned_zeros((width,)),
    )


@step
def _correlate(gram: Floats, start: Floats, work: Workspace, size: int) -> None:
    for j in range(0, gram.shape[1], PANEL):
        sums = load(start, j, PANEL)
        for i in range(size):
            sums = sums - item(work.code, i) * load(gram, (item(work.atoms, i), j), PANEL)
        store(work.correlations, j, sums)


@step
def _peak(values: Floats) -> float:
    peaks = zeros(values, PANEL)
    for j in range(0, len(values), PANEL):
        peaks = greater(peaks, magnitude(load(values, j, PANEL)))
    peak: float = largest(peaks)
    return peak


@step
def _apply_inverse(work: Workspace, size: int) -> None:
    for j in range(0, size, 8):
        sums = zeros(work.inverse, 8)
        for i in range(size):
            sums = sums + item(work.overlap, i) * load(work.inverse, (i, j), 8)
        store(work.direction, j, sums)


@step
def _project(gram: Floats, atom: int, work: Workspace, size: int) -> float:
    for i in range(size):
        work.overlap[i] = item(gram, (item(work.atoms, i), atom))
    _apply_inverse(work, size)
    distance: float = gram[atom, atom]
    for i in range(size):
        distance -= work.overlap[i] * work.direction[i]
    return distance


@step
def _update_inverse(inverse: Floats, vector: Floats, weight: float, size: int) -> None:
    for j in range(0, size, 8):
        scaled = weight * load(vector, j, 8)
        for i in range(size):
            store(inverse, (i, j), load(inverse, (i, j), 8) + item(vector, i) * scaled)


@step
def _drop(work: Workspace, leaving: int, size: int) -> float:
    inverse, last = work.inverse, size - 1
    pivot, share = inverse[leaving, leaving], work.direction[leaving]
    for i in range(size):
        work.overlap[i] = inverse[leaving, i]
        work.direction[i] -= work.overlap[i] * (share / pivot)
    _update_inverse(inverse, work.overlap, -1 / pivot, size)
    for i in range(size):
        inverse[leaving, i] = inverse[last, i]
    for i in range(size):
        inverse[i, leaving] = inverse[i, last]
        inverse[i, last] = 0
    work.atoms[leaving], work.signs[leaving] = work.atoms[last], work.signs[last]
    work.code[leaving], work.direction[leaving] = work.code[last], work.direction[last]
    work.direction[last] = 0
    growth: float = share * share / pivot
    return growth


@step
def _enter(gram: Floats, atom: int, sign: float, excess: float, work: Workspace, size: int) -> int:
    distance = _project(gram, atom, work, size)
    coefficient = 0.0
    while True:
        independent = distance > DEPENDENT * gram[atom, atom] and size < len(work.atoms) - 1
        length = excess / distance if independent else np.inf
        leaving = -1
        for i in range(size):
            rate = sign * work.signs[i] * work.direction[i]
            if rate > 0 and abs(work.code[i]) < length * rate:
                length, leaving = abs(work.code[i]) / rate, i
        if not length < np.inf:
            return -1
        for i in range(size):
            work.code[i] -= length * sign * work.direction[i]
        coefficient += length * sign
        if leaving < 0:
            break
        excess -= length * distance
        distance += _drop(work, leaving, size)
        size -= 1
    for i in range(size + 1):
        work.inverse[size, i] = work.inverse[i, size] = 0
    work.direction[size] = -1
    _update_inverse(work.inverse, work.direction, 1 / distance, size + 1)
    work.atoms[size], work.signs[size], work.code[size] = atom, sign, coefficient
    return size + 1


@kernel
def solve_rows(
    samples,
    panels,
    gram,
    l1,
    longest,
    values,
    columns,
    products,
    work,
    indices,
    data,
    counts,
    report,
    states,
):
    filled = 0
    for first in range(0, len(samples), BLOCK):
        block = samples[first : first + BLOCK]
        multiply(block, panels, values, columns, products)
        for r in range(len(block)):
            row, start = first + r, products[r]
            square = dot(block[r], block[r])
            norm = np.sqrt(square)
            states[row], counts[row] = UNSOLVED, 0
            if not (square < 1e200 and (square > 1e-200 or l1 > 1e-90)):
                continue
            size, polish = np.int64(0), 0
            for _ in range(20 * len(work.atoms) + 100):
                _correlate(gram, start, work, size)
                mass, drift, fit, slack = 0.0, 0.0, 0.0, 0.0
                for i in range(size):
                    c = work.correlations[work.atoms[i]]
                    work.overlap[i] = c - l1 * np.sign(work.code[i])
                    drift = max(drift, abs(work.overlap[i]))
                    mass += abs(work.code[i])
                    fit += work.code[i] * (c + start[work.atoms[i]])
                    slack += work.code[i] * c
                    work.correlations[work.atoms[i]] = 0
                terms = longest * (norm + longest * mass)
                peak = _peak(work.correlations)
                if peak - l1 > NOISE * terms + drift:
                    atom = 0
                    while abs(work.correlations[atom]) != peak:
                        atom += 1
                    size = _enter(
                        gram, atom, np.sign(work.correlations[atom]), peak - l1, work, size
                    )
                    if size < 0:
                        break
                elif drift > NOISE * terms and polish < 3:
                    polish += 1
                    _apply_inverse(work, size)
                    for i in range(size):
                        work.code[i] += work.direction[i]
                else:
                    rounding = (samples.shape[1] + size + 4) * EPSILON / 2 * terms
                    violation = max(drift + rounding if size else 0.0, peak + rounding - l1)
                    if not (violation <= TOLERANCE * norm * longest and mass < np.inf):
                        break
                    shrink = l1 / (l1 + violation)
                    residual = max(square - fit, 0.0)
                    report[0, row] = violation
                    report[1, row] = max(
                        0.0, residual * (1 - shrink) ** 2 / 2 + l1 * mass - shrink * slack
                    )
                    report[2, row] = residual / 2 + l1 * mass
                    report[3, row] = norm
                    states[row] = TIED if peak >= l1 - 4 * (NOISE * terms + drift) else UNIQUE
                    for i in range(size):
                        rank = 0
                        for other in range(size):
                            rank += work.atoms[other] < work.atoms[i]
                        indices[filled + rank], data[filled + rank] = work.atoms[i], work.code[i]
                    counts[row] = size
                    filled += size
                    break
    return filled
