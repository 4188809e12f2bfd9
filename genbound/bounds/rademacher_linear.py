"""The gap of every linear model in a ball, by Rademacher complexity."""

import numpy as np

from genbound.bounds.theory.inputs import (
    BOUNDED_LOSS,
    IID,
    Candidates,
    FeatureBound,
    Lipschitz,
    LossBound,
    Radius,
    SampleSize,
    log_span,
    surprisal,
)
from genbound.fields import Delta
from genbound.numerics import round_up
from genbound.operations.formula import (
    AlternativeValue,
    BoundRequest,
    BoundValues,
    Premise,
    statements,
)
from genbound.operations.operation import BoundOperation

ASSUMED = (
    IID,
    BOUNDED_LOSS,
    Premise("lipschitz-loss", "The loss is Lipschitz in the prediction ⟨w, x⟩: not 0-1."),
    Premise("bounded-norms", "‖w‖ ≤ `radius` and ‖x‖ ≤ `feature_bound`, both fixed in advance."),
)


class RademacherRequest(BoundRequest):
    """The norms of a linear model and of its features, and its loss's scale."""

    n: SampleSize
    lipschitz: Lipschitz = 1.0
    radius: Radius = 1.0
    feature_bound: FeatureBound = 1.0
    loss_bound: LossBound = 1.0
    delta: Delta = 0.05
    candidates: Candidates = 1


def formula(request: RademacherRequest) -> BoundValues:
    """The bound on the gap from the Rademacher complexity of such models."""
    complexity = request.radius * request.feature_bound / np.sqrt(request.n)
    expected = 2 * request.lipschitz * complexity
    paid = surprisal(request.delta, request.candidates)
    deviation = request.loss_bound * np.sqrt(paid / (2 * request.n))
    note = "Bounds only the expected gap, and needs no bound on the loss."
    return BoundValues(
        value=round_up(expected + deviation),
        quantity="generalization gap of every linear model in the ball",
        trivial=request.loss_bound,
        delta=request.delta,
        terms={"rademacher_complexity": round_up(complexity), "deviation": deviation},
        assumed=ASSUMED,
        alternatives=[AlternativeValue("in-expectation", round_up(expected), note)],
    )


operation = BoundOperation(
    name="rademacher-linear",
    title="Overfitting of a linear model with small weights",
    topic="quality",
    rank=140,
    statement="How much a linear model can overfit if its weights and features have limited norms. "
    "With probability 1 − δ every linear model in the ball has a gap of at most 2LRB/√n + "
    "C·√(ln(1/δ)/(2n)), in any dimension.",
    assumptions=statements(*ASSUMED),
    source="Bartlett and Mendelson (2002); Kakade, Sridharan and Tewari (2008)",
    request=RademacherRequest,
    formula=formula,
    example={"n": 10_000, "radius": 2},
    main=("radius", "feature_bound", "lipschitz", "delta"),
    example_grid={"n": log_span(100, 1e8), "radius": [1, 10]},
    example_target=0.01,
)
