"""Settles, one at a time, the rows that the compiled search leaves open."""

import numpy as np
from numpy.typing import NDArray

from genbound.sparse import least_distance
from genbound.sparse.model import Floats, unit_rows
from genbound.sparse.problem import LARGEST_NORM, TOLERANCE, Problem, RowFailure, Solved


def settle(
    problem: Problem,
    rows: Floats,
    normalize: bool,
    solved: Solved,
    tied: NDArray[np.bool],
    unsolved: NDArray[np.bool],
) -> Solved:
    """Solve the `unsolved` rows, and decide whether theirs and the `tied` codes are unique."""
    blank = ~rows.any(axis=1)
    solved.unique[blank] = True
    atoms, ends = problem.atoms / problem.longest, np.cumsum(solved.counts)
    indices, data = np.split(solved.indices, ends[:-1]), np.split(solved.data, ends[:-1])
    for row in np.flatnonzero((tied | unsolved) & ~blank).tolist():
        sample, norm = direction_and_norm(rows, row, normalize)
        unit = norm / problem.longest
        l1 = min(problem.l1 / problem.longest / norm, 2.0)
        scaled = Problem(atoms, l1, problem.l2 / problem.longest**2, 1.0)
        code = np.zeros(len(atoms))
        code[indices[row]] = data[row] / unit
        if unsolved[row]:
            code, data[row], found = _solve(scaled, sample, code, unit, row)
            indices[row] = np.flatnonzero(code).astype(np.int32)
            solved.counts[row], solved.norms[row] = len(indices[row]), norm
            solved.violations[row] = found.violation
            solved.objectives[row] = found.objective * norm * norm
        solved.unique[row] = problem.l2 > 0 or least_distance.is_unique(scaled, sample, code)
    return solved._replace(indices=np.concatenate(indices), data=np.concatenate(data))


def direction_and_norm(rows: Floats, row: int, normalize: bool) -> tuple[Floats, float]:
    """A row at unit norm, and the norm at which it is encoded. Refuses one that cannot be."""
    if not np.isfinite(rows[row]).all():
        raise RowFailure(row, "holds NaN or an infinity; drop or fill those entries")
    sample = unit_rows(rows[row : row + 1])[0]
    peak = abs(sample).argmax()
    if normalize or not sample[peak]:
        return sample, float(sample[peak] != 0)
    norm = float(rows[row, peak]) / float(sample[peak])
    if norm > LARGEST_NORM:
        raise RowFailure(row, f"has a norm above {LARGEST_NORM:g}; rescale it or set `normalize`")
    return sample, norm


def _solve(
    scaled: Problem, sample: Floats, guess: Floats, unit: float, row: int
) -> tuple[Floats, Floats, least_distance.Assessment]:
    """The first candidate that is optimal: scaled, as its non-zero entries, and assessed."""
    # A candidate may be anything, even NaN. Only its assessment counts.
    with np.errstate(all="ignore"):
        for candidate in least_distance.candidates(scaled, sample, guess):
            # Judge the numbers that are returned, which may have underflowed.
            entries = candidate * unit
            code = entries / unit if unit else entries
            found = least_distance.assess(scaled, sample, code)
            if found.violation <= TOLERANCE:
                return code, entries[entries != 0], found
    raise RowFailure(
        row,
        f"has no code that is optimal to {TOLERANCE:g} in double precision, as its atoms are "
        "nearly dependent or the scales are extreme; raise `l1` or `l2`, or rescale the data",
        numerical=True,
    )
