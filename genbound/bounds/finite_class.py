"""The gap of every model in a finite class, by a union bound."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from genbound.bounds.theory.information import kl_risk, pinsker_risk, risk_constraint
from genbound.bounds.theory.inputs import (
    BOUNDED_LOSS,
    IID,
    LossBound,
    SampleSize,
    given,
    log_span,
    surprisal,
)
from genbound.fields import Count, Delta, NonNegative
from genbound.numerics import past_underflow, round_up
from genbound.numerics.notation import LN2
from genbound.operations.formula import (
    AlternativeValue,
    BoundRequest,
    BoundValues,
    Constraint,
    Premise,
    statements,
)
from genbound.operations.operation import BoundOperation
from genbound.operations.resources import Form

ASSUMED = (IID, BOUNDED_LOSS, Premise("fixed-class", "The class was fixed before seeing the data."))


class FiniteClassRequest(BoundRequest):
    """How many models there were to choose from, and on how many samples."""

    n: SampleSize
    hypotheses: Count | None = Field(None, description="The number of models in the class.")
    bits: NonNegative | None = Field(
        None, description="In place of `hypotheses`, its base-2 logarithm: a model's size in bits."
    )
    empirical_risk: NonNegative | None = Field(
        None, description="The chosen model's training loss, which gives a tighter alternative."
    )
    loss_bound: LossBound = 1.0
    delta: Delta = 0.05

    def constraints(self) -> Iterator[Constraint]:
        yield self.exactly_one("hypotheses", "bits")
        if self.empirical_risk is not None:
            yield risk_constraint(self.empirical_risk, self.loss_bound)


def formula(request: FiniteClassRequest) -> BoundValues:
    """A bound on every model's gap at once, by Hoeffding's inequality and a union bound."""
    n, scale, observed = request.n, request.loss_bound, request.empirical_risk
    nats = np.log(given(request.hypotheses, 1)) if request.bits is None else request.bits * LN2
    budget = (nats + surprisal(request.delta)) / n
    expected = round_up(scale * np.sqrt(past_underflow(nats, nats > 0)) / np.sqrt(2 * n))
    alternatives = [AlternativeValue("in-expectation", expected, "Bounds only the expected gap.")]
    if observed is not None:
        gap = round_up(kl_risk(observed, budget, scale) - observed)
        alternatives.append(
            AlternativeValue("kl-inversion", gap, "The gap of a model with this loss.")
        )
    return BoundValues(
        value=pinsker_risk(0.0, budget, scale),
        quantity="generalization gap of every model in the class",
        trivial=scale,
        delta=request.delta,
        terms={"log_hypotheses": nats},
        assumed=ASSUMED,
        alternatives=alternatives,
    )


FORMS = (
    Form(
        title="I know the number of models",
        fields=["hypotheses"],
        example={"n": 10_000, "hypotheses": 1_000_000},
    ),
    Form(
        title="I know a model's size in bits", fields=["bits"], example={"n": 10_000, "bits": 200}
    ),
)

operation = BoundOperation(
    name="finite-class",
    title="Overfitting when choosing among finitely many models",
    topic="quality",
    rank=130,
    statement="How much a model can overfit if it was picked from a list that was fixed "
    "beforehand. With probability 1 − δ each of H models has a gap of at most C·√(ln(H/δ)/(2n)).",
    assumptions=statements(*ASSUMED),
    source="Hoeffding (1963) and the union bound",
    request=FiniteClassRequest,
    formula=formula,
    example=FORMS[0].example,
    forms=FORMS,
    main=("hypotheses", "bits", "delta"),
    example_grid={"n": log_span(100, 1e8)},
    example_target=0.01,
)
