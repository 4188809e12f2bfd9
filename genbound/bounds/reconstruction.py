"""The gap of a dictionary's reconstruction objective: eq. 2 of the sparse-coding paper."""

import numpy as np

from genbound.bounds.theory.inputs import (
    IID,
    SPARSE_PAPER,
    Candidates,
    SampleSize,
    log_span,
    surprisal,
)
from genbound.bounds.theory.sparse_learning import L1, UNIT_BALL, Atoms
from genbound.fields import Delta
from genbound.numerics import Values, maximum, round_up
from genbound.operations.formula import BoundRequest, BoundValues, Premise, statements
from genbound.operations.operation import BoundOperation

ASSUMED = (
    IID,
    UNIT_BALL,
    Premise("fixed-in-advance", "`l1` and `atoms` were fixed in advance, or are `candidates`."),
)


class ReconstructionRequest(BoundRequest):
    """The size of a dictionary, and the samples that it was learned from."""

    n: SampleSize
    atoms: Atoms
    l1: L1
    delta: Delta = 0.05
    candidates: Candidates = 1


def formula(request: ReconstructionRequest) -> BoundValues:
    """The bound on the gap of its reconstruction error (eq. 2 of the sparse-coding paper)."""
    # Eq. 2 has no ½ in its objective, so ours is half of it at 2λ.
    n, doubled = request.n, 2 * request.l1

    def complexity_with_cover(size: Values) -> Values:
        # The logarithm is negative only for λ > 2, where every code is zero and needs no cover.
        log_cover = np.log(maximum(16 * size / doubled**2 * (1 + 2.0**-50), 1.0))
        return request.atoms / np.sqrt(n) * (14 / doubled + np.sqrt(log_cover) / 2) / 2

    complexity = complexity_with_cover(n)
    deviation = np.sqrt(surprisal(request.delta, request.candidates) / (2 * n)) / 2
    return BoundValues(
        value=round_up(complexity + deviation),
        quantity="generalization gap of the objective ½‖x − zD‖² + λ‖z‖₁, for every dictionary",
        trivial=0.5,
        delta=request.delta,
        terms={"complexity": complexity, "deviation": deviation},
        assumed=ASSUMED,
        ceiling=lambda last: round_up(complexity_with_cover(last) + deviation),
    )


operation = BoundOperation(
    name="reconstruction",
    title="Overfitting of a learned dictionary",
    topic="signals",
    rank=120,
    statement="How much worse a learned dictionary can code new samples than those it was learned "
    "from. With probability 1 − δ, no dictionary's expected objective exceeds its mean on the "
    "samples by more than (k/√n)(7/(2λ) + ¼√ln(4n/λ²)) + ½√(ln(1/δ)/(2n)), in any dimension.",
    assumptions=statements(*ASSUMED),
    source=f"Maurer and Pontil (2010), as eq. 2 of {SPARSE_PAPER}",
    request=ReconstructionRequest,
    formula=formula,
    example={"n": 100_000_000, "atoms": 50, "l1": 0.1},
    example_grid={"n": log_span(1e6, 1e12)},
    example_target=0.05,
)
