"""How far each atom is from entering a code, allowing for the solver's error and for rounding.

An atom's slack is λ − |⟨atom, residual⟩|, or λ − ⟨atom, residual⟩ for non-negative codes. The
s-margin is the (s+1)-th smallest slack (Mehta and Gray, Definition 3).
docs/derivations/stability.md derives the allowances.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from genbound.numerics.compiling import compiled
from genbound.numerics.notation import Floats, Indices
from genbound.sparse.analysis.gram import EPSILON, TINY, Gram, SparseRows, count_above, factor_space
from genbound.sparse.solver.lanes import step

_BLOCK_ENTRIES = 1 << 20


class Fit(NamedTuple):
    """What computed codes leave of their samples. Every entry errs to the safe side."""

    # Samples × atoms, for the computed residual; 0 on the code's own atoms, and never less.
    slack: Floats
    sample_norm: Floats
    residual_norm: Floats
    code_norm: Floats
    # At least √(‖(z − ẑ)D‖² + l2·‖z − ẑ‖²), for the computed code ẑ and any exact code z.
    drift: Floats
    # How much smaller a slack can be for the exact code.
    slack_error: Floats


@dataclass(frozen=True, eq=False)
class Margins:
    """The sparsity and the margins of a set of samples."""

    # The most atoms in one code.
    sparsity: int
    # Entry s, for s from 0 to atoms − 1, is a lower bound on the s-margin of every exact code.
    margins: Floats

    def join(self, other: "Margins") -> "Margins":
        """Over the samples of both."""
        return Margins(max(self.sparsity, other.sparsity), np.minimum(self.margins, other.margins))


def sample_margins(fit: Fit) -> Floats:
    """Samples × atoms: entry (i, s) is a lower bound on the s-margin of sample i."""
    margins = np.sort(fit.slack, axis=1)
    margins -= fit.slack_error[:, None]
    return np.maximum(margins, 0.0, out=margins)


def row_blocks(rows: range, dictionary: Floats, outputs: int = 0) -> Iterator[slice]:
    """Runs of rows short enough that their samples, slacks and scores take a few megabytes."""
    step = max(1, _BLOCK_ENTRIES // (sum(dictionary.shape) + outputs))
    return (slice(start, min(start + step, rows.stop)) for start in rows[::step])


def assess(
    samples: Floats, gram: Gram, l1: float, l2: float, codes: Any, positive: bool = False
) -> Fit:
    """Check CSR codes from any solver against the optimality conditions."""
    squares = np.einsum("ij,ij->i", samples, samples) * (1 + (samples.shape[1] + 4) * EPSILON)
    fit = Fit(samples @ gram.atoms.T, np.sqrt(squares + TINY), *np.empty((4, len(samples))))
    factor = factor_space(len(gram.matrix))
    _assess_rows(SparseRows.of(codes), gram, float(l1), float(l2), positive, factor, fit)
    return fit


@compiled()
def _assess_rows(
    codes: SparseRows, gram: Gram, l1: float, l2: float, positive: bool, factor: Floats, fit: Fit
) -> None:
    """Fills `fit`, whose `slack` arrives holding the products of the samples with the atoms."""
    near, longest = np.empty(len(gram.matrix), np.int64), gram.longest
    rounding = gram.entry_error / longest**2
    for i in range(len(fit.slack)):
        row, norm = fit.slack[i], fit.sample_norm[i]
        first, stop = codes.pointers[i], codes.pointers[i + 1]
        support, code = codes.indices[first:stop], codes.values[first:stop]
        explained, length, square = _subtract_code(row, gram.matrix, support, code)
        # Bounds every partial sum behind an entry of `row`.
        reach = norm + longest * length
        error = rounding * longest * reach + 2 * EPSILON * (l1 + l2 * length)
        fit.residual_norm[i] = math.sqrt(max(norm**2 - explained, 0.0) + 2 * rounding * reach**2)
        fit.code_norm[i] = math.sqrt(square + TINY) * (1 + rounding)
        violation = _to_slack(row, support, code, l1, l2, positive, error) + 2 * error
        # The exact code does no worse than zero, so its 1-norm is at most ‖x‖²/2λ.
        drift = math.sqrt(violation * (length + norm**2 / l1))
        # Without a penalty that is no limit. A guess will do, if the bound below confirms it.
        guess = drift if l1 > 0 else math.sqrt(violation * norm / longest)
        size = 0
        for j in range(len(row)):
            if row[j] <= 2 * longest * guess:
                near[size] = j
                size += 1
        # Only these atoms can be in the exact code. If they are independent, the drift is linear.
        least = l2
        for shift in (1e-3 * longest**2, 1e-7 * longest**2):
            if count_above(gram.matrix, near[:size], shift, factor) == size:
                least += max(shift - size * gram.entry_error, 0.0)
                break
        linear = violation * math.sqrt(size) / math.sqrt(least)
        if linear <= guess:
            drift = linear
        fit.drift[i] = drift * (1 + rounding)
        fit.slack_error[i] = 2 * longest * drift


@step
def _subtract_code(
    row: Floats, gram: Floats, support: Indices, code: Floats
) -> tuple[float, float, float]:
    """Turn ⟨atom, x⟩ into ⟨atom, residual⟩. Returns ‖x‖² − ‖residual‖², ‖z‖₁ and ‖z‖²."""
    explained = length = square = 0.0
    for p in range(len(code)):
        explained += code[p] * row[support[p]]
        length += abs(code[p])
        square += code[p] ** 2
    for p in range(len(code)):
        weight, overlaps = code[p], gram[support[p]]
        for j in range(len(row)):
            row[j] -= weight * overlaps[j]
    for p in range(len(code)):
        explained += code[p] * row[support[p]]
    return explained, length, square


@step
def _to_slack(
    row: Floats, support: Indices, code: Floats, l1: float, l2: float, positive: bool, error: float
) -> float:
    """Turn correlations into slacks, less `error`. Returns the worst violation of optimality."""
    worst = 0.0
    for p in range(len(code)):
        worst = max(worst, abs(row[support[p]] - l2 * code[p] - math.copysign(l1, code[p])))
        row[support[p]] = l1
    for j in range(len(row)):
        slack = l1 - (row[j] if positive else abs(row[j]))
        worst = max(worst, -slack)
        row[j] = max(slack - error, 0.0)
    return worst
