"""Stable methods for the few rows that the kernels leave open, and the test of uniqueness.

All work on the atoms themselves, never on their Gram matrix, so they do not square the condition
number. Each code is judged by its residual before it is returned.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genbound.errors import InvalidInput, NumericalError
from genbound.numerics.notation import Floats
from genbound.sparse.mode import TOLERANCE
from genbound.sparse.model import unit_rows
from genbound.sparse.solver.problem import (
    EPSILON,
    NOT_UNIQUE,
    TIE,
    UNIQUE,
    UNSOLVED,
    CodeEntries,
    CodingProblem,
    RowReports,
    SampleRows,
    check_row,
    record_least_l1,
    record_penalised,
)

# Unit atoms this near to dependence count as dependent, as they do in the compiled search.
_DEPENDENT = 3e-7
# The range of l1 in which the code with a given error is sought.
_LEAST_LEVEL = 1e-11
# Atoms that cancel but for the rounding of single precision cannot repay this penalty.
_SLIGHT_L1 = 2.0**-23


class _Assessment(NamedTuple):
    """A code's worst violation of optimality, its squared residual and its objective."""

    violation: float
    error: float
    objective: float


@dataclass(frozen=True, eq=False)
class _Lasso:
    """One row's problem, scaled so that the sample has unit norm and no atom is longer."""

    atoms: Floats
    sample: Floats
    l1: Floats
    l2: Floats
    positive: bool

    def with_l1(self, l1: float | Floats) -> "_Lasso":
        """The same problem with other penalties."""
        return replace(self, l1=np.full(len(self.l1), l1))

    def excess(self, correlations: NDArray[Any]) -> NDArray[Any]:
        """How far each atom's correlation is above its penalty."""
        return (correlations if self.positive else abs(correlations)) - self.l1

    def correlate(self, code: Floats) -> tuple[NDArray[Any], NDArray[Any]]:
        """The residual, and the correlations that optimality holds within ±l1."""
        wide, support = code.astype(np.longdouble), code != 0
        residual = self.sample - wide[support] @ self.atoms[support]
        return residual, self.atoms @ residual - self.l2 * wide

    def assess(self, code: Floats) -> _Assessment:
        """In extended precision, where the processor has it."""
        if self.positive and (code < 0).any():
            return _Assessment(math.inf, math.inf, math.inf)
        residual, correlations = self.correlate(code)
        drift = abs(correlations - self.l1 * np.sign(code))
        worst = np.where(code == 0, self.excess(correlations), drift).max()
        # Scaling the problem rounded its entries once or twice; the sums here round too.
        sums = (len(self.sample) + np.count_nonzero(code)) * np.finfo(np.longdouble).eps
        terms = 2 + abs(code) @ np.linalg.norm(self.atoms, axis=1) + (self.l2 * abs(code)).max()
        violation = np.maximum(worst + (2 * EPSILON + sums) * terms, 0)
        error = float(residual @ residual)
        objective = (error + self.l2 @ (code * code)) / 2 + self.l1 @ abs(code)
        return _Assessment(float(violation), error, float(objective))

    def candidates(self, guess: Floats) -> Iterator[Floats]:
        """Codes that may be optimal, the cheapest first."""
        if self.l2.any() and np.count_nonzero(guess) >= len(self.sample):
            yield self._refine(self._solve_residual())
        yield self._refine(guess)
        code = self._solve_dual()
        yield self._refine(code)
        yield code

    def is_unique(self, code: Floats) -> bool:
        """Whether no other code is optimal, to working precision.

        Another code differs by a combination that sums to zero, of the active atoms with any signs
        and of the tied atoms with the signs of their correlations (Tibshirani 2013, section 2).
        """
        if self.l2.any():
            return True
        atoms, tie = self.atoms, TIE * (1 + abs(code).sum())
        correlations = atoms @ (self.sample - code @ atoms)
        drift = abs(correlations - self.l1 * np.sign(code))[code != 0].max(initial=0)
        free = (abs(code) > tie) | ((self.l1 == 0) & (not self.positive))
        tied = ~free & (self.excess(correlations) >= -tie - 16 * drift)
        tied &= atoms.any(axis=1) | (self.l1 == 0)
        _, spectrum, basis = np.linalg.svd(unit_rows(atoms[free]), full_matrices=False)
        if (spectrum > _DEPENDENT).sum() < free.sum():
            return False
        if not tied.any():
            return True
        negative = (correlations[tied] < 0) & (not self.positive)
        signed = unit_rows(atoms[tied]) * np.where(negative, -1, 1)[:, None]
        # Does the convex hull of what the active atoms leave of the tied ones hold zero?
        system = np.vstack([(signed - signed @ basis.T @ basis).T, np.ones(len(signed))])
        miss = system @ (weights := _reach_last_axis(system))
        distance = np.hypot(np.linalg.norm(miss[:-1]), miss[-1] - 1)
        return bool(weights.any() and distance > _DEPENDENT)

    def _solve_dual(self) -> Floats:
        """Through the dual: the nearest point to the sample with no correlation above l1.

        That is a least-distance problem, which one non-negative least squares solves (Lawson and
        Hanson 1974, chapter 23).
        """
        columns, signs = self.atoms.T, (1,) if self.positive else (1, -1)
        if self.l2.any():
            # The elastic net is the LASSO on atoms that each have a coordinate of their own.
            columns = np.vstack([columns, np.diag(np.sqrt(self.l2))])
        excess = np.concatenate([sign * (self.atoms @ self.sample) - self.l1 for sign in signs])
        weights = _reach_last_axis(np.vstack([np.hstack([s * columns for s in signs]), excess]))
        code: Floats = signs @ weights.reshape(len(signs), -1) / (1 - excess @ weights)
        return code

    def _solve_residual(self) -> Floats:
        """An elastic net by Newton's method on its dual, whatever the size of the support.

        The residual r minimises ½‖r − x‖² + Σ (|⟨atom, r⟩| − l1)₊²/2·l2. A small l2 makes that
        steep, so it is approached from larger ones.
        """
        residual, identity = np.zeros(len(self.sample)), np.eye(len(self.sample))
        for l2 in np.maximum.outer(np.geomspace(1e2, 1e-12, 8), self.l2):
            for _ in range(40):
                correlations = self.atoms @ residual
                used = self.excess(correlations) > 0
                atoms, pull = self.atoms[used], (self.l1 * np.sign(correlations))[used]
                weighted = atoms.T / l2[used]
                newton = np.linalg.solve(identity + weighted @ atoms, self.sample + weighted @ pull)
                length = self._step_length(residual, newton - residual, correlations, l2)
                change = length * (newton - residual)
                residual += change
                if not abs(change).max() > 1e-13:
                    break
            if (l2 == self.l2).all():
                break
        correlations = self.atoms @ residual
        code: Floats = np.sign(correlations) * np.maximum(self.excess(correlations), 0) / self.l2
        return code

    def _step_length(
        self, residual: Floats, step: Floats, correlations: Floats, l2: Floats
    ) -> float:
        from scipy.optimize import brentq

        change = self.atoms @ step

        def slope(length: float) -> float:
            moved = correlations + length * change
            code = np.sign(moved) * np.maximum(self.excess(moved), 0) / l2
            return float((residual + length * step - self.sample) @ step + code @ change)

        return brentq(slope, 0, 1, rtol=1e-3, disp=False) if slope(0) < 0 < slope(1) else 1.0

    def _refine(self, code: Floats) -> Floats:
        """Newton's steps on the support, which bring its correlations to ±l1."""
        code = np.where(np.isfinite(code) & (abs(code) > EPSILON * abs(code).max()), code, 0.0)
        support, signs = code != 0, np.sign(code)
        # With l2, these are the atoms in units in which the ridge is the identity.
        scales = 1 / np.sqrt(self.l2[support]) if self.l2.any() else np.ones(support.sum())
        basis, spectrum, _ = np.linalg.svd(
            self.atoms[support] * scales[:, None], full_matrices=False
        )
        squares = spectrum**2
        for _ in range(3):
            drift = scales * (self.correlate(code)[1] - self.l1 * signs)[support].astype(float)
            along = drift @ basis
            if self.l2.any():
                step = drift - basis @ along + basis @ (along / (1 + squares))
            else:
                step = basis @ np.where(
                    squares > 1e-24 * squares.max(initial=0), along / squares, 0
                )
            code[support] += scales * step
        return code


def _reach_last_axis(system: Floats) -> Floats:
    """The non-negative weights that bring the columns nearest to (0, …, 0, 1); zero on failure."""
    from scipy.optimize import nnls

    target = np.zeros(len(system))
    target[-1] = 1
    try:
        return nnls(system, target, maxiter=30 * system.shape[1] + 100)[0]
    except RuntimeError:
        return np.zeros(system.shape[1])


def settle(
    problem: CodingProblem, rows: SampleRows, guesses: CodeEntries, found: RowReports
) -> CodeEntries:
    """Solve the UNSOLVED rows, and decide whether theirs and the TIED codes are unique."""
    ends, parts = np.cumsum(found.counts), []
    starts, atoms = ends - found.counts, problem.atoms / problem.longest
    # A candidate may be anything, even NaN. Only its assessment counts.
    with np.errstate(all="ignore"):
        for row, span in enumerate(map(slice, starts, ends)):
            guess = CodeEntries(guesses.indices[span], guesses.data[span], 0.0)
            parts.append(_settle_row(problem, atoms, rows, row, guess, found))
    return CodeEntries.join(parts)


def _settle_row(
    problem: CodingProblem,
    atoms: Floats,
    rows: SampleRows,
    row: int,
    guess: CodeEntries,
    found: RowReports,
) -> CodeEntries:
    mode, values, number = problem.mode, rows.values[row], int(rows.numbers[row])
    if rows.mask is not None:
        values, atoms = np.where(rows.mask[row], values, 0.0), atoms * rows.mask[row]
    check_row(values, number, rows.normalize)
    if mode.nonzeros is not None:
        raise _out_of_range(number, "rescale it")
    norm = 1.0 if rows.normalize or not values.any() else math.hypot(*values.tolist())
    unit, reach = norm / problem.longest, norm * problem.longest
    l1, l2 = np.minimum(problem.l1 / problem.longest / norm, 2.0), problem.l2 / problem.longest**2
    lasso = _Lasso(atoms, unit_rows(values[None])[0], l1, l2, mode.positive)
    code = np.zeros(len(atoms))
    code[guess.indices] = guess.data / unit
    if found.verdicts[row] == UNSOLVED:
        if mode.max_error is None:
            code, data, (violation, _, objective) = _solve(lasso, code, unit, number)
            objective, doubt = objective * norm * norm, violation * norm * norm
            record_penalised(found, row, violation * reach, objective, doubt, problem.least_l1)
        else:
            lasso, code, data, violation = _solve_within(lasso, mode.max_error, norm, unit, number)
            record_least_l1(found, row, violation, reach, unit, abs(code).sum(), lasso.l1[0])
        guess = CodeEntries(np.flatnonzero(code).astype(np.int32), data, violation)
    elif mode.max_error is not None:
        lasso = lasso.with_l1(float(lasso.excess(lasso.correlate(code)[1]).max() + l1[0]))
    found.counts[row] = len(guess.data)
    found.verdicts[row] = UNIQUE if lasso.is_unique(code) else NOT_UNIQUE
    return guess


def _attempts(lasso: _Lasso, guess: Floats) -> Iterator[tuple[Floats, float]]:
    """Candidates, each with the violation at which it is accepted.

    Unpenalised atoms that nearly cancel have an optimum too vast for floats, which only fits their
    rounding error. The last resort is to penalise them slightly.
    """
    for candidate in lasso.candidates(guess):
        yield candidate, TOLERANCE
    if not lasso.l1.all():
        for candidate in lasso.with_l1(np.maximum(lasso.l1, _SLIGHT_L1)).candidates(guess):
            yield candidate, _SLIGHT_L1 * 1.5


def _solve(
    lasso: _Lasso, guess: Floats, unit: float, row: int
) -> tuple[Floats, Floats, _Assessment]:
    """The first candidate that is optimal: scaled, as its non-zero entries, and assessed."""
    for candidate, tolerance in _attempts(lasso, guess):
        # Judge the numbers that are returned, which may have underflowed.
        entries = candidate * unit
        code = entries / unit if unit else entries
        assessment = lasso.assess(code)
        if assessment.violation <= tolerance:
            return code, entries[entries != 0], assessment
    raise _out_of_range(row, "raise `l1`, `l2` or `max_error`, or rescale")


def _solve_within(
    lasso: _Lasso, max_error: float, norm: float, unit: float, row: int
) -> tuple[_Lasso, Floats, Floats, float]:
    """The problem whose optimal code has this error, that code as in `_solve`, and its violation.

    An error that only a code too vast to be checked would reach is out of reach.
    """
    from scipy.optimize import nnls

    columns, blank, allowed = lasso.atoms.T, np.zeros(len(lasso.l1)), max_error / norm / norm
    fit = nnls if lasso.positive else np.linalg.lstsq
    least = float(np.square(lasso.sample - columns @ fit(columns, lasso.sample)[0]).sum())
    if least <= allowed + TOLERANCE / 4:
        with suppress(NumericalError):
            aim = max(allowed - TOLERANCE / 1000, least + TOLERANCE / 1000)
            lasso = lasso.with_l1(2.0 if allowed >= 1 else _level_for_error(lasso, aim, row))
            code, data, (violation, error, _) = _solve(lasso, blank, unit, row)
            violation = 3 * violation + abs(error - min(allowed, 1.0))
            if violation <= TOLERANCE:
                return lasso, code, data, violation
        least = _solve(lasso.with_l1(_SLIGHT_L1), blank, 1.0, row)[2].error
        if least <= allowed + TOLERANCE / 4:
            raise _out_of_range(row, "raise `max_error`, or rescale")
    raise InvalidInput(
        "max_error",
        f"no code that can be checked brings row {row} nearer than a squared residual of "
        f"{least * norm**2:.6g}; raise it, add atoms, or add `nonzeros` to take the nearest found",
        code="out_of_range",
    )


def _level_for_error(lasso: _Lasso, aim: float, row: int) -> float:
    """The l1 at which the optimal code has this error."""
    from scipy.optimize import brentq

    def surplus(log_level: float) -> float:
        levelled = lasso.with_l1(math.exp(log_level))
        return _solve(levelled, np.zeros(len(lasso.l1)), 1.0, row)[2].error - aim

    high = math.log(2.0)
    if surplus(high) <= 0:
        return 2.0
    while surplus(high - 3) > 0 and high > math.log(_LEAST_LEVEL):
        high -= 3
    if surplus(high - 3) > 0:
        return math.exp(high - 3)
    return math.exp(brentq(surplus, high - 3, high, xtol=1e-14, disp=False))


def _out_of_range(row: int, cure: str) -> NumericalError:
    return NumericalError(
        f"samples: no code for row {row} is optimal to {TOLERANCE:g} in double precision, as its "
        f"atoms are nearly dependent or the scales are extreme; {cure}"
    )
