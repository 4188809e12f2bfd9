"""The stable path, for the rare rows that the active-set method cannot settle."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genbound.sparse.active_set import EPSILON, NOISE
from genbound.sparse.products import Floats


class Assessment(NamedTuple):
    violation: float
    duality_gap: float
    objective: float


def solve(sample: Floats, atoms: Floats, l1: float, l2: float) -> Floats:
    """The code, through the dual: the nearest point to the sample with no correlation above l1.

    That is a least-distance problem, which one non-negative least squares solves (Lawson and
    Hanson 1974, chapter 23). It never forms a Gram matrix, so it does not square the condition.
    """
    from scipy.optimize import nnls

    correlations = atoms @ sample
    columns = np.vstack([atoms.T, np.sqrt(l2) * np.eye(len(atoms))]) if l2 else atoms.T
    excess = np.concatenate([correlations, -correlations]) - l1
    system = np.vstack([np.hstack([columns, -columns]), excess])
    target = np.zeros(len(system))
    target[-1] = 1
    try:
        weights = nnls(system, target, maxiter=30 * len(excess) + 100)[0]
    except RuntimeError:
        return np.zeros(len(atoms))
    code: Floats = (weights[: len(atoms)] - weights[len(atoms) :]) / (1 - excess @ weights)
    return code


def assess(sample: Floats, atoms: Floats, l1: float, l2: float, code: Floats) -> Assessment:
    """Judge a code by its residual, in extended precision."""
    wide = code.astype(np.longdouble)
    residual = sample - wide @ atoms
    correlations = atoms @ residual - l2 * wide
    excess = np.where(code == 0, abs(correlations) - l1, abs(correlations - l1 * np.sign(code)))
    violation = max(excess.max(), 0)
    square, penalty = residual @ residual + l2 * wide @ wide, l1 * abs(wide).sum()
    shrink = l1 / (l1 + violation)
    gap = square * (1 - shrink) ** 2 / 2 + penalty - shrink * wide @ correlations
    return Assessment(float(violation), float(max(gap, 0)), float(square / 2 + penalty))


def is_unique(sample: Floats, atoms: Floats, l1: float, code: Floats, violation: float) -> bool:
    """Whether no other code is optimal, to working precision.

    Another code differs by a combination that sums to zero, of the active atoms with any signs and
    of the tied atoms with the signs of their correlations (Tibshirani 2013, section 2).
    """
    from scipy.optimize import nnls

    correlations = atoms @ (sample - code @ atoms)
    terms = np.linalg.norm(sample) + abs(code).sum()
    active = abs(code) > NOISE * terms
    tied = ~active & (abs(correlations) >= l1 - 4 * (NOISE * terms + violation)) & atoms.any(axis=1)
    units: NDArray[Any] = atoms / np.maximum(np.linalg.norm(atoms, axis=1, keepdims=True), 1e-300)
    _, spectrum, basis = np.linalg.svd(units[active], full_matrices=False)
    if (spectrum > 1e4 * EPSILON).sum() < active.sum():
        return False
    if not tied.any():
        return True
    signed = units[tied] * np.where(correlations[tied] < 0, -1, 1)[:, None]
    system = np.vstack([(signed - signed @ basis.T @ basis).T, np.ones(len(signed))])
    target = np.zeros(len(system))
    target[-1] = 1
    return bool(nnls(system, target, maxiter=30 * len(signed) + 100)[1] > 1e-9)
