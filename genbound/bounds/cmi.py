"""The expected gap from conditional mutual information: eq. 5 and 6, Theorem 1, its corollaries."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from genbound.bounds.theory.information import EXPECTED_GAP, capped, excess_risk, fano, root_rate
from genbound.bounds.theory.inputs import (
    BOUNDED_LOSS,
    CMI_PAPER,
    IID,
    TRUE_CMI,
    OptimizationError,
    SampleSize,
    Scale,
    given,
    log_span,
)
from genbound.fields import NonNegative
from genbound.numerics import Values, minimum, past_underflow, round_up
from genbound.numerics.notation import LN2
from genbound.operations.formula import BoundRequest, BoundValues, Constraint, Premise, statements
from genbound.operations.operation import BoundOperation
from genbound.operations.resources import Form

CONVEX = Premise("convex-lipschitz", "The loss is convex and Lipschitz on a ball of `radius`.")
SPREAD = Premise(
    "loss-spread",
    "The spread is at least the mean squared difference between a member's loss and its ghost's, "
    "conditioned on all that the CMI is conditioned on.",
)
DISTORTION = Premise(
    "distortion",
    "The CMI and the loss are those of a compressed model whose expected gap is at most "
    "`distortion` below the original's.",
)

PerSample = Annotated[list[NonNegative], Field(min_length=1, max_length=100_000)]


class CmiRequest(BoundRequest):
    """How much a learner reveals about which samples it saw, and the range of its loss."""

    n: SampleSize
    cmi: NonNegative | None = Field(
        None, description="The algorithm's conditional mutual information, in nats."
    )
    per_sample_cmi: PerSample | None = Field(
        None, description="In place of `cmi`, each sample's own term (Corollaries 1 and 2)."
    )
    loss_bound: Scale | None = Field(
        None, description="The loss lies between 0 and this; 1 by default."
    )
    lipschitz: Scale | None = Field(
        None, description="In place of `loss_bound`, L of a convex Lipschitz problem (eq. 6)."
    )
    radius: Scale | None = Field(None, description="R of a convex Lipschitz problem (eq. 6).")
    loss_spread: NonNegative | None = Field(
        None,
        description="Δℓ of Theorem 1: the mean squared difference between the loss of a member "
        "and of its ghost, averaged over the samples.",
    )
    per_sample_spread: PerSample | None = Field(
        None, description="In place of `loss_spread`, each sample's own (Corollary 1)."
    )
    distortion: NonNegative | None = Field(
        None, description="ε: how much lower the compressed model's expected gap may be."
    )
    optimization_error: OptimizationError = None

    def constraints(self) -> Iterator[Constraint]:
        yield self.exactly_one("cmi", "per_sample_cmi")
        yield self.only_with("per_sample_spread", "per_sample_cmi")
        if self.per_sample_spread is not None:
            yield self.exactly_one("loss_spread", "per_sample_spread")
        for name in ("per_sample_cmi", "per_sample_spread"):
            if (entries := getattr(self, name)) is not None:
                message = f"give one entry for each of the `n` samples; there are {len(entries)}"
                yield Constraint(name, self.n == len(entries), message, "wrong_shape")
        if self.lipschitz is not None or self.radius is not None:
            for name in ("loss_bound", "loss_spread", "per_sample_spread"):
                message = "`lipschitz` and `radius` already describe the loss; remove this or them"
                yield Constraint(name, getattr(self, name) is None, message, "conflict")

    def microseconds(self) -> float:
        return 2 + 0.15 * len(self.per_sample_cmi or ())


def _rate(request: CmiRequest) -> tuple[Values, Values]:
    """The CMI after its cap, and the bound on the gap for a loss of unit scale."""
    if request.per_sample_cmi is None:
        cmi = capped(request.cmi, request.n)
        return cmi, root_rate(cmi, request.n)
    terms = np.minimum(request.per_sample_cmi, round_up(LN2))
    cmi = terms.sum()
    if request.loss_spread is not None:
        # Only the mean spread is known, and it may all lie on the samples that leak most. By
        # Cauchy–Schwarz the worst case of Corollary 1 is then the root of the mean.
        return cmi, root_rate(cmi, request.n)
    rates, weights = root_rate(terms), np.sqrt(given(request.per_sample_spread, 1.0))
    return cmi, past_underflow(np.mean(rates * weights), np.any((rates > 0) & (weights > 0)))


def _loss(request: CmiRequest) -> tuple[Premise, Values, Values]:
    """What is known of the loss, the width of its range, and the scale that it gives the bound."""
    if request.lipschitz is not None or request.radius is not None:
        width = 2 * given(request.lipschitz, 1.0) * given(request.radius, 1.0)
        return CONVEX, width, width
    width = given(request.loss_bound, 1.0)
    if request.loss_spread is not None or request.per_sample_spread is not None:
        return SPREAD, width, np.sqrt(given(request.loss_spread, 1.0))
    return BOUNDED_LOSS, width, width


def _source(request: CmiRequest, loss: Premise) -> str:
    if request.cmi is None:
        return "Corollary 2" if loss is BOUNDED_LOSS else "Corollary 1"
    if loss is CONVEX:
        return "eq. 6"
    return "eq. 5" if loss is BOUNDED_LOSS and request.distortion is None else "Theorem 1"


def formula(request: CmiRequest) -> BoundValues:
    """The expected gap that this much information allows (eq. 5 and 6, Theorem 1)."""
    cmi, rate = _rate(request)
    loss, width, scale = _loss(request)
    distortion = given(request.distortion, 0.0)
    term = past_underflow(scale * rate, (scale > 0) & (rate > 0))
    exact = fano(width, round_up(cmi), request.n)
    exact = exact._replace(value=round_up(minimum(exact.value, term) + distortion))
    assumed = [IID, TRUE_CMI, loss]
    if request.distortion is not None:
        assumed.append(DISTORTION)
    gap = BoundValues(
        value=round_up(term + distortion),
        quantity=EXPECTED_GAP,
        trivial=width,
        terms={"cmi": cmi, "rate": term, "distortion": distortion},
        assumed=assumed,
        alternatives=[] if loss is SPREAD else [exact],
        source=f"{CMI_PAPER}, {_source(request, loss)}",
    )
    return excess_risk(gap, request.optimization_error)


FORMS = (
    Form(title="A bounded loss", fields=["cmi", "loss_bound"], example={"n": 1000, "cmi": 5}),
    Form(
        title="A convex Lipschitz loss",
        fields=["cmi", "lipschitz", "radius"],
        example={"n": 1000, "cmi": 5, "lipschitz": 1, "radius": 2},
    ),
    Form(
        title="A loss of known spread",
        fields=["cmi", "loss_spread"],
        example={"n": 1000, "cmi": 5, "loss_spread": 0.1, "distortion": 0.01},
    ),
    Form(
        title="Each sample's own terms",
        fields=["per_sample_cmi", "per_sample_spread"],
        example={
            "n": 3,
            "per_sample_cmi": [0.02, 0.001, 0.005],
            "per_sample_spread": [0.5, 0.1, 0.2],
            "distortion": 0.01,
        },
    ),
)

operation = BoundOperation(
    name="cmi",
    version=2,
    title="Expected overfitting, from what a model reveals of its data (CMI)",
    rank=110,
    statement="How much a learner overfits on average (its gap), given how much its model reveals "
    "about which samples it trained on: its conditional mutual information, or CMI. The expected "
    "gap is at most C·√(2·CMI/n) for a loss in [0, C], LR·√(8·CMI/n) for a convex Lipschitz "
    "problem, and √(2·Δℓ·CMI/n) + ε for a compressed model with loss spread Δℓ and distortion ε. "
    "Per-sample terms give the mean of √(2·Δℓᵢ·CMIᵢ), or, if only the mean spread is known, "
    "√(2·Δℓ·mean CMIᵢ). A CMI is capped at n·ln 2.",
    assumptions=[
        *statements(IID, TRUE_CMI),
        "The loss is bounded, or convex and Lipschitz, or has the spread given.",
    ],
    source=f"{CMI_PAPER}, eq. 5 and 6, Theorem 1, Corollaries 1 and 2",
    request=CmiRequest,
    formula=formula,
    example=FORMS[0].example,
    forms=FORMS,
    example_grid={"n": log_span(10, 1e6), "cmi": [1, 5, 25]},
    example_target=0.01,
)
