"""The risk of a randomised model, from its training loss and its distance from a prior."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from genbound.bounds.theory.information import kl_risk, pinsker_risk, risk_constraint
from genbound.bounds.theory.inputs import (
    BOUNDED_LOSS,
    IID,
    Candidates,
    LossBound,
    SampleSize,
    Scale,
    given,
    log_span,
    surprisal,
)
from genbound.bounds.theory.scheme import DEFAULT_CLIP, DEFAULT_NOISE, scheme_information
from genbound.fields import Count, Delta, NonNegative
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

ENOUGH_SAMPLES = Premise("sample-size", "n is at least 8.")
ASSUMED = (
    IID,
    BOUNDED_LOSS,
    Premise("prior", "Every candidate prior or projection was chosen without seeing the samples."),
    Premise("randomised-model", "Both risks are means over the posterior, not of one model."),
)


class PacBayesRequest(BoundRequest):
    """A randomised model's training loss, and its divergence from a prior."""

    n: SampleSize
    empirical_risk: NonNegative = Field(description="The posterior's mean training loss.")
    kl: NonNegative | None = Field(None, description="KL(posterior‖prior), in nats.")
    subspace: Count | None = Field(
        None, description="In place of `kl`, the d of a model compressed by JL(d, c, ν)."
    )
    clip: Scale | None = Field(None, description="The scheme's c; 1.1 by default.")
    noise: Scale | None = Field(None, description="The scheme's ν; 0.4 by default.")
    draws: Count | None = Field(
        None,
        description="If `empirical_risk` is a mean over independent draws from the posterior, how "
        "many. Its error then takes half of `delta`.",
    )
    loss_bound: LossBound = 1.0
    delta: Delta = 0.05
    candidates: Candidates = 1

    def constraints(self) -> Iterator[Constraint]:
        yield self.exactly_one("kl", "subspace")
        yield self.only_with("clip", "subspace")
        yield self.only_with("noise", "subspace")
        yield risk_constraint(self.empirical_risk, self.loss_bound)


def formula(request: PacBayesRequest) -> BoundValues:
    """The largest risk that the PAC-Bayes-kl inequality allows."""
    n, scale, observed, kl = request.n, request.loss_bound, request.empirical_risk, request.kl
    if kl is None:
        clip, noise = given(request.clip, DEFAULT_CLIP), given(request.noise, DEFAULT_NOISE)
        kl = scheme_information(request.subspace, clip, noise)
    paid = surprisal(request.delta, request.candidates)
    if request.draws is not None:
        paid = paid + LN2
        observed = kl_risk(observed, paid / request.draws, scale)
    budget = (kl + paid + np.log(2 * np.sqrt(n))) / n
    # Maurer (2004), Theorem 1, before it is rounded up to 2√n. It holds for every n.
    sharper = (kl + paid + np.log(np.exp(1 / (12 * n)) * np.sqrt(np.pi / 2 * n) + 2)) / n
    return BoundValues(
        value=kl_risk(observed, budget, scale),
        quantity="risk of the randomised model",
        trivial=scale,
        delta=request.delta,
        terms={"empirical_risk": observed, "kl": kl, "budget": budget},
        assumed=ASSUMED,
        checks=[ENOUGH_SAMPLES.check(n >= 8, "Use n ≥ 8, or the alternative `sharp-constant`.")],
        alternatives=[
            AlternativeValue(
                "sharp-constant",
                kl_risk(observed, sharper, scale),
                "With e^(1/12n)·√(πn/2) + 2 in place of 2√n.",
            ),
            AlternativeValue(
                "mcallester", pinsker_risk(observed, sharper, scale), "The square-root form."
            ),
        ],
    )


FORMS = (
    Form(
        title="I know the divergence from the prior",
        fields=["kl"],
        example={"n": 60_000, "empirical_risk": 0.02, "kl": 1000},
    ),
    Form(
        title="The model was compressed",
        fields=["subspace", "clip", "noise"],
        example={"n": 60_000, "empirical_risk": 0.02, "subspace": 500},
    ),
)

operation = BoundOperation(
    name="pac-bayes",
    title="Error rate of a randomised model, from its training loss (PAC-Bayes)",
    topic="quality",
    rank=120,
    statement="How high a randomised model's true loss can be, given its training loss and how far "
    "training moved it from a prior. With probability 1 − δ the posterior's risk is at most the "
    "largest p with kl(empirical risk‖p) ≤ (KL + ln(2√n/δ))/n. A model compressed by JL(d, c, ν) "
    "has KL = d·ln((c + ν)/ν).",
    assumptions=statements(ENOUGH_SAMPLES, *ASSUMED),
    source="Seeger (2002); Maurer (2004), A Note on the PAC Bayesian Theorem",
    request=PacBayesRequest,
    formula=formula,
    example=FORMS[0].example,
    forms=FORMS,
    main=("kl", "subspace", "delta"),
    example_grid={"n": log_span(1e3, 1e7), "kl": [100, 1000]},
    example_target=0.03,
)
