"""The compiled search for each row's optimal code, under a penalty or within an error.

The atom that violates optimality most is found in single precision, which halves the memory that
a scan reads. Every step is taken in double precision, and so is any call that is too close.
"""

import math

from genbound.numerics.notation import Floats
from genbound.sparse.mode import TOLERANCE
from genbound.sparse.solver.active_set import (
    DEPENDENT,
    NOISE,
    SCAN,
    STUCK,
    ActiveSet,
    apply_inverse,
    begin_row,
    clear,
    correlate_listed,
    correlation,
    drift,
    drop,
    enter,
    first_to_vanish,
    largest_inverse,
    lay_out,
    mass,
    move,
    project,
    reset,
    rounding,
    update_residual,
    weighed,
    write_code,
)
from genbound.sparse.solver.lanes import (
    at,
    greater,
    keep_rolled,
    kernel,
    labelled,
    largest,
    load,
    magnitude,
    step,
    store,
    unlabelled,
    view,
    zeros,
)
from genbound.sparse.solver.problem import (
    EPSILON,
    NEEDS_ROOM,
    NOT_UNIQUE,
    TIE,
    TIED,
    UNIQUE,
    UNSOLVED,
    KernelProblem,
    KernelRows,
    Plain,
    RowReports,
    record_least_l1,
    record_penalised,
    unpack_problem,
)
from genbound.sparse.solver.products import RUN, Integers, dot

_ROUGH_EPSILON = 2.0**-23
# Below every excess of a correlation over its limit.
_NO_EXCESS = -1e35
# A larger level would leave the range of single precision.
_HIGHEST_LEVEL = 1e30
# An error that is not reached at this level is left to a stable method.
_LOWEST_LEVEL = 1e-10
# Past these, a code or an inverse has cancelled too many digits to be judged by the Gram matrix.
_LARGEST_CODE = 1e4
_LARGEST_INVERSE = 1e9
# A scan that reads more entries than this is worth sparing, by trying its runners-up first.
_COSTLY_SCAN = 2000
# They are tried while their excess is above this share of the winner's.
_RUNNER_UP = 0.4
# One that has kept this share of its excess enters, without a look at the others.
_STILL_GOOD = 0.6


@step
def _correlate_near(
    problem: KernelProblem, level: float, doubt: float, active: ActiveSet, size: int
) -> None:
    """Without a Gram matrix: make `rough_start` the correlations, or upper limits that are safe.

    None has grown by more than the residual has moved, so most atoms need no new product.
    """
    moved = active.scaled_atom
    for c in range(problem.atoms.dimension):
        moved[c] = (active.residual[c] - active.scanned_residual[c]) * problem.atoms.longest
        active.scanned_residual[c] = active.residual[c]
    growth = math.sqrt(dot(moved, moved, problem.atoms.dimension)) * (1 + _ROUGH_EPSILON) + doubt
    count = 0
    for j in range(problem.atoms.size):
        keep_rolled()
        before = active.correlations[j]
        active.correlations[j] = most = (before if problem.goal.positive else abs(before)) + growth
        active.listed[count] = j
        count += not most < level * problem.goal.weights[j] - 2 * doubt
    correlate_listed(problem, active, count)
    for j in range(0, problem.atoms.size, RUN):
        store(active.rough_start, j, load(active.correlations, j, RUN))
    for i in range(size):
        keep_rolled()
        active.rough_start[active.atoms[i]] = math.nan


@step
def _scan(problem: KernelProblem, level: float, active: ActiveSet, size: int) -> tuple[float, int]:
    """Roughly the most by which an inactive atom's correlation exceeds its limit, and that atom."""
    known = size if problem.gram.stored else 0
    gram, peaks = problem.gram.rough, zeros(active.candidates, SCAN) + _NO_EXCESS
    for j in range(0, problem.atoms.padded_size, SCAN):
        sums = load(active.rough_start, j, SCAN)
        for i in range(known):
            sums = sums - active.rough_code[i] * load(gram, (active.atoms[i], j), SCAN)
        excess = magnitude(sums, problem.goal.positive) - level * load(
            problem.goal.rough_weights, j, SCAN
        )
        peaks = greater(labelled(excess, j, problem.atoms.label_range), peaks)
    store(active.candidates, 0, peaks)
    found: tuple[float, int] = unlabelled(largest(peaks), problem.atoms.label_range)
    return found


@step
def _excess(problem: KernelProblem, level: float, atom: int, active: ActiveSet, size: int) -> float:
    pull = correlation(problem, atom, active, size)
    excess: float = (pull if problem.goal.positive else abs(pull)) - level * problem.goal.weights[
        atom
    ]
    return excess


@step
def _least_for_runners_up(problem: KernelProblem, excess: float, doubt: float, size: int) -> float:
    """After a scan whose winner has this excess, the least at which the others are tried."""
    if excess > doubt and not problem.gram.stored:
        return doubt
    if excess > doubt and size * problem.atoms.padded_size > _COSTLY_SCAN:
        return max(_RUNNER_UP * excess, doubt)
    return math.inf


@step
def _runner_up(
    problem: KernelProblem, level: float, least: float, active: ActiveSet, size: int
) -> int:
    """The best of the last scan's candidates whose excess is still above `least`, or −1."""
    candidates = active.candidates
    while True:
        before, atom = unlabelled(largest(load(candidates, 0, SCAN)), problem.atoms.label_range)
        if not before > least:
            return -1
        excess = _excess(problem, level, atom, active, size)
        if excess > max(_STILL_GOOD * before, least):
            return int(atom)
        entry = zeros(candidates, 1) + (excess if excess > least else _NO_EXCESS)
        store(candidates, atom & (SCAN - 1), labelled(entry, atom, problem.atoms.label_range))


@step
def _closest_call(
    problem: KernelProblem, level: float, doubt: float, active: ActiveSet, size: int
) -> tuple[float, int]:
    """What `_scan` found, in double precision. Atoms that it clears by `doubt` are passed over."""
    most, closest = -doubt / 4, -1
    for lane in range(SCAN):
        if unlabelled(active.candidates[lane], problem.atoms.label_range)[0] < -doubt:
            continue
        for atom in range(lane, problem.atoms.size, SCAN):
            if not math.isnan(active.rough_start[atom]):
                excess = _excess(problem, level, atom, active, size)
                if excess > most:
                    most, closest = excess, atom
    return most, closest


@step
def _faded(active: ActiveSet, noise: float, size: int) -> int:
    """An active atom whose coefficient is only rounding error or has lost its sign, or −1."""
    for i in range(size):
        if not active.signs[i] * active.code[i] >= noise / 4:
            return i
    return -1


@step
def _uniqueness(problem: KernelProblem, tied: int, active: ActiveSet, size: int) -> int:
    """`tied` is an inactive atom whose correlation is ±l1, or −1 (Tibshirani 2013, section 2)."""
    if problem.goal.has_l2:
        return UNIQUE
    if tied >= 0:
        square, distance, _ = project(problem, tied, active, size)
        return NOT_UNIQUE if distance < DEPENDENT * square else TIED
    return UNIQUE if largest_inverse(active, size) < _LARGEST_INVERSE else TIED


@step
def _solve_signs(active: ActiveSet, size: int) -> float:
    """Make `direction` the code's growth as the level falls. Returns the growth of its 1-norm."""
    growth = 0.0
    for j in range(0, size, RUN):
        store(active.overlap, j, load(active.signs, j, RUN))
    apply_inverse(active, size)
    for i in range(size):
        keep_rolled()
        growth += active.signs[i] * active.direction[i]
    return growth


@step
def _next_level(
    level: float, error: float, aim: float, growth: float, bracket: tuple[float, float]
) -> float:
    """While the active atoms stay, the error is a constant plus `growth`·level²."""
    low, high = bracket
    wanted = math.sqrt(max(level * level + (aim - error) / growth, 0.0))
    if error > aim:
        # Further atoms will lower the error too, though never faster than level² falls.
        wanted = max(wanted, level * max(0.6 * math.sqrt(aim / error), 0.1))
    return wanted if low < wanted < high else (low + high) / 2


@step
def _shift_level(active: ActiveSet, change: float, size: int) -> int:
    """Move the active correlations by `change`, after `_solve_signs`. Returns the new size."""
    sign, left = math.copysign(1.0, change), abs(change)
    while True:
        speed, leaving = first_to_vanish(active, sign, size)
        if not speed * left > 1:
            move(active, -sign * left, size)
            return size
        length = abs(active.code[leaving] / active.direction[leaving])
        move(active, -sign * length, size)
        # That leaves `direction` as `_solve_signs` would make it for the smaller set.
        drop(active, leaving, size)
        size, left = size - 1, left - length


@step
def _descend(
    problem: KernelProblem, level: float, rank: int, active: ActiveSet, size: int
) -> tuple[int, int, float]:
    """Make the code optimal for this l1. Returns a verdict, the size and the worst violation."""
    verdict, violation, refinements, least = UNSOLVED, math.inf, 0, math.inf
    for _ in range(100 + 30 * rank):
        update_residual(problem, active, size)
        atom = _runner_up(problem, level, least, active, size) if least < math.inf else -1
        if atom < 0:
            terms = 1 + mass(active, size)
            doubt, noise = (size + 8) * _ROUGH_EPSILON * terms, NOISE * terms
            if not problem.gram.stored:
                _correlate_near(problem, level, doubt, active, size)
            excess, atom = _scan(problem, level, active, size)
            least = _least_for_runners_up(problem, excess, doubt, size)
            if not excess > doubt:
                faded = _faded(active, noise, size)
                if faded >= 0:
                    drop(active, faded, size)
                    size, refinements = size - 1, 0
                    continue
                missed = drift(problem, level, active, size)
                if missed > noise and refinements < 3:
                    apply_inverse(active, size)
                    move(active, 1.0, size)
                    refinements += 1
                    continue
                if not excess < -doubt:
                    excess, atom = _closest_call(problem, level, doubt, active, size)
                if not excess > noise + missed:
                    unseen = rounding(problem, terms, size)
                    violation = max(missed + unseen if size else 0.0, excess + unseen)
                    if violation <= TOLERANCE and terms < _LARGEST_CODE:
                        tied = atom if excess > -TIE * terms - 16 * missed else -1
                        verdict = _uniqueness(problem, tied, active, size)
                    break
        if size == problem.goal.max_active or size + 1 == active.room:
            verdict = UNSOLVED if size == problem.goal.max_active else NEEDS_ROOM
            break
        active.candidates[atom & (SCAN - 1)] = _NO_EXCESS
        limit = level * problem.goal.weights[atom]
        size, refinements = enter(problem, atom, limit, rank, active, size), 0
        if size == STUCK:
            break
    return verdict, max(size, 0), violation


@step
def _miss(
    problem: KernelProblem,
    level: float,
    max_error: float,
    violation: float,
    active: ActiveSet,
    size: int,
) -> tuple[float, float, float]:
    """An optimal code's error, what to aim for, and how near to that is near enough."""
    terms = 1 + mass(active, size)
    error = 1 - weighed(active, active.start, size, True) - level * (terms - 1)
    # The computed error is within this of the true one. Aim low enough to be safely within.
    slack = (rounding(problem, terms, size) + violation) * terms
    return error, max(max_error - 3 * slack, 2 * slack), slack


@step
def _record(
    problem: KernelProblem,
    found: RowReports,
    row: int,
    norm: float,
    level: float,
    active: ActiveSet,
) -> None:
    """Turn the row's scaled violation into its figures."""
    size, violation, reach = found.counts[row], found.violations[row], norm * problem.atoms.longest
    if problem.goal.max_error >= 0:
        unit = norm / problem.atoms.longest
        record_least_l1(found, row, violation, reach, unit, mass(active, size), level)
        return
    fit = weighed(active, active.start, size, True) / problem.gram.ridge_factor
    penalty = level * weighed(active, problem.goal.weights, size, False) / problem.gram.ridge_factor
    objective = norm * norm * (max(1 - fit - penalty, 0.0) / 2 + penalty)
    # That takes the active correlations for exactly ±l1, and cancels digits.
    doubt = norm * norm * violation * (1 + mass(active, size))
    record_penalised(found, row, violation * reach, objective, doubt, problem.goal.least_l1)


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
    """Solve rows until one outgrows `room`.

    Returns how many rows and how many entries of `data` are done, and the worst violation.
    The level is the scaled l1. Given `max_error`, it is moved within a shrinking bracket until
    the optimal code has that error.
    """
    problem = unpack_problem(parts)
    rows, found = KernelRows(*view(batch)), RowReports(*view(reports))
    active, filled, worst = lay_out(view(space), problem, room), 0, 0.0
    for row in range(rows.length):
        norm, rank = begin_row(problem, rows, row, active)
        found.counts[row], found.verdicts[row] = 0, UNSOLVED
        reach = norm * problem.atoms.longest
        level, max_error = problem.goal.l1 / reach, -1.0
        if problem.goal.max_error >= 0:
            level, max_error = 1.0, problem.goal.max_error / (norm * norm)
        # No correlation is above `reach`, and the zero code has the error 1.
        zero = max_error >= 1 or (max_error < 0 and problem.goal.least_l1 > 2 * reach)
        if not norm or (level > _HIGHEST_LEVEL and not zero):
            continue
        level, low, high = min(level, _HIGHEST_LEVEL), 0.0, 2.0
        verdict, size, violation = UNIQUE, 0, 0.0
        while not zero:
            verdict, size, violation = _descend(problem, level, rank, active, size)
            if max_error < 0 or verdict >= UNSOLVED:
                break
            error, aim, slack = _miss(problem, level, max_error, violation, active, size)
            low, high = (low, level) if error > aim else (level, high)
            violation = 5 * slack if abs(error - aim) <= slack else math.inf
            if violation < math.inf or high - low < (4 * EPSILON * high if low else _LOWEST_LEVEL):
                break
            wanted = _next_level(level, error, aim, _solve_signs(active, size), (low, high))
            size, level = _shift_level(active, wanted - level, size), wanted
        if verdict == NEEDS_ROOM:
            return row, filled, worst
        unit = norm / problem.atoms.longest / problem.gram.ridge_factor
        write_code(active, size, unit, at(view(indices), filled), at(view(data), filled))
        found.counts[row], filled = size, filled + size
        if verdict == UNSOLVED or not violation <= TOLERANCE:
            reset(active)
            continue
        found.verdicts[row], found.violations[row] = verdict, violation
        worst = max(worst, violation)
        _record(problem, found, row, norm, level, active)
        clear(active, size)
    return rows.length, filled, worst
