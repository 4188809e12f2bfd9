"""Forward selection: each step adds the atom that lowers the error most, and refits the code.

This is order-recursive matching pursuit. For non-negative codes, the atom that correlates best is
added instead, and the refit may drop others (Lawson and Hanson 1974, chapter 23).
"""

import math

import numpy as np

from genbound.numerics.notation import Floats
from genbound.sparse.mode import TOLERANCE
from genbound.sparse.solver.active_set import (
    NOISE,
    STUCK,
    ActiveSet,
    append,
    apply_inverse,
    begin_row,
    clear,
    correlate_listed,
    drift,
    drop,
    enter,
    lay_out,
    move,
    project,
    reset,
    rounding,
    scaled_square,
    update_residual,
    weighed,
    write_code,
)
from genbound.sparse.solver.lanes import (
    View,
    at,
    carve,
    greater,
    keep_rolled,
    kernel,
    labelled,
    largest,
    load,
    step,
    store,
    unlabelled,
    view,
)
from genbound.sparse.solver.problem import (
    UNIQUE,
    UNSOLVED,
    KernelProblem,
    KernelRows,
    Plain,
    RowReports,
    unpack_problem,
)
from genbound.sparse.solver.products import PANEL, Integers

# An atom whose squared sine with the chosen ones is below this would only magnify rounding error.
_TOO_CLOSE = 1e-9
# Below this, that depends on the coefficients that it would bring.
_CLOSE = 1e-3
# A smaller gain, as a share of the sample's squared norm, is rounding error.
_LEAST_GAIN = 1e-24
# Stands in for a squared distance that rounding has taken to zero.
_SHORTEST = 1e-20


@step
def _best_atom(
    problem: KernelProblem, active: ActiveSet, size: int, lengths: View, gained: float
) -> tuple[float, int]:
    """The most that one atom lowers the error, and that atom.

    `lengths` holds the atoms' squared distances from the span, and then their last correlations.
    The last step, which `gained` so much, shortened each by the squared change in its correlation
    over that gain.
    """
    peak, per_gain, before = 0.0, 1 / gained, at(lengths, problem.atoms.padded_size)
    known, start, least = size, active.start, 0.0 if problem.goal.positive else -math.inf
    if not problem.gram.stored:
        known, start = 0, active.correlations
        for j in range(problem.atoms.size):
            active.listed[j] = j
        correlate_listed(problem, active, problem.atoms.size)
    # To and fro, to start with the rows that the last step left in the nearest cache.
    first, stride = (known - 1, -1) if size & 1 else (0, 1)
    for j in range(0, problem.atoms.size, PANEL):
        pull = load(start, j, PANEL)
        for turn in range(known):
            i = first + stride * turn
            pull = pull - active.code[i] * load(problem.gram.exact, (active.atoms[i], j), PANEL)
        change = pull - load(before, j, PANEL)
        store(before, j, pull)
        length = greater(load(lengths, j, PANEL) - change * change * per_gain, _SHORTEST)
        store(lengths, j, length)
        pull = greater(pull, least)
        peak = max(peak, largest(labelled(pull * pull / length, j, problem.atoms.label_range)))
    best: tuple[float, int] = unlabelled(peak, problem.atoms.label_range)
    return best


@step
def _is_usable(
    problem: KernelProblem, active: ActiveSet, size: int, norms: View, atom: int, coefficient: float
) -> bool:
    """Whether the code could still be checked, if the projected atom got this coefficient."""
    terms = 1 + abs(coefficient) * norms[atom]
    for i in range(size):
        keep_rolled()
        terms += abs(active.code[i] - coefficient * active.direction[i]) * norms[active.atoms[i]]
    return rounding(problem, terms, size) < TOLERANCE / 8


@step
def _select(
    problem: KernelProblem,
    max_error: float,
    most: int,
    active: ActiveSet,
    norms: View,
    lengths: View,
) -> int:
    """Returns the size of the code. `lengths` is space for two entries an atom."""
    for j in range(problem.atoms.size):
        lengths[j] = norms[j] * norms[j] if norms[j] > 0 else math.inf
    for j in range(problem.atoms.size, problem.atoms.padded_size):
        lengths[j] = math.inf
    size, error, gained = 0, 1.0, math.inf
    for _ in range(problem.atoms.size + 30 * most):
        if size >= most or error <= max_error:
            break
        update_residual(problem, active, size)
        gain, atom = _best_atom(problem, active, size, lengths, gained)
        if not gain > _LEAST_GAIN:
            break
        square, distance, pull = project(problem, atom, active, size)
        gained = math.inf
        usable = distance > _TOO_CLOSE * square and pull * pull > _LEAST_GAIN * square
        if usable and distance < _CLOSE * square:
            usable = _is_usable(problem, active, size, norms, atom, pull / distance)
        if not usable:
            lengths[atom] = math.inf
            continue
        if problem.goal.positive:
            size = enter(problem, atom, 0.0, most, active, size)
            if size == STUCK:
                break
        else:
            append(active, atom, distance, pull, 0.0, size)
            size, gained, lengths[atom] = size + 1, pull * pull / distance, math.inf
        error = 1 - weighed(active, active.start, size, True)
    return size


@step
def _refine(problem: KernelProblem, active: ActiveSet, size: int, norms: View) -> tuple[int, float]:
    """Returns the size, and how far the residual is from orthogonal to the chosen atoms."""
    # Atoms that later ones have made needless.
    for i in range(size - 1, -1, -1):
        share = active.code[i] if problem.goal.positive else abs(active.code[i])
        if not share * norms[active.atoms[i]] > NOISE:
            drop(active, i, size)
            size -= 1
    unseen = rounding(problem, 1 + weighed(active, norms, size, False), size)
    for attempt in range(4):
        update_residual(problem, active, size)
        missed = drift(problem, 0.0, active, size)
        if missed <= unseen or attempt == 3:
            break
        apply_inverse(active, size)
        move(active, 1.0, size)
    for i in range(size):
        if problem.goal.positive and active.code[i] < 0:
            missed, active.code[i] = missed - active.code[i], 0.0
    return size, missed + unseen


@kernel
def solve_rows(
    parts: Plain,
    batch: Plain,
    room: int,
    space: Floats,
    indices: Integers,
    data: Floats,
    reports: Plain,
) -> tuple[int, int, float]:
    """As `search.solve_rows`. `room` suffices for every row."""
    problem = unpack_problem(parts)
    rows, found = KernelRows(*view(batch)), RowReports(*view(reports))
    lengths = carve(view(space), 0, np.float64, problem.atoms.padded_size)
    norms = problem.gram.norms if problem.gram.stored else at(lengths, (2, 0))
    active = lay_out(at(lengths, (3, 0)), problem, room)
    filled, worst = 0, 0.0
    for row in range(rows.length):
        norm, rank = begin_row(problem, rows, row, active)
        found.counts[row], found.verdicts[row] = 0, UNSOLVED
        if not norm:
            continue
        if not problem.gram.stored:
            for j in range(problem.atoms.size):
                norms[j] = math.sqrt(scaled_square(problem, j, active))
        # Atoms that each stand apart from the earlier ones can still be too near to dependent
        # together. Then the choice is made again, and stopped sooner.
        most = min(rank, problem.goal.max_active)
        while most >= 0:
            size = _select(
                problem, problem.goal.max_error / (norm * norm), most, active, norms, lengths
            )
            violation = math.inf
            if size != STUCK:
                size, violation = _refine(problem, active, size, norms)
            if violation <= TOLERANCE:
                unit = norm / problem.atoms.longest
                write_code(active, size, unit, at(view(indices), filled), at(view(data), filled))
                error = max(1 - weighed(active, active.start, size, True), 0.0)
                found.counts[row], found.verdicts[row] = size, UNIQUE
                found.violations[row] = violation * norm * problem.atoms.longest
                found.objectives[row] = norm * norm * error / 2
                filled, worst = filled + size, max(worst, violation)
                clear(active, size)
                break
            reset(active)
            most = (most if size == STUCK else size) - 1
    return rows.length, filled, worst
