"""How far a sparse code moves when its dictionary does: Theorems 1 and 2."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from genbound.bounds.theory.inputs import SPARSE_PAPER, given, log_span
from genbound.bounds.theory.sparse_learning import (
    L1,
    L2,
    NO_RIDGE,
    Incoherence,
    Sparsity,
    margin_constraint,
    no_ridge,
)
from genbound.bounds.theory.stability import (
    MARGIN_CONSTANT,
    linear_movement,
    linear_reach,
    margin_movement,
    margin_radius,
    settled_support_radius,
    shared_incoherence,
    support_movement,
    support_radius,
)
from genbound.fields import NonNegative
from genbound.numerics import Values, minimum, past_underflow, round_up, where
from genbound.operations.formula import (
    AlternativeValue,
    BoundRequest,
    BoundValues,
    Check,
    Constraint,
    Premise,
    statements,
)
from genbound.operations.operation import BoundOperation
from genbound.operations.resources import Form

SMALL_L1 = Premise("l1", "`l1` is below 1.")
STAYS_INCOHERENT = Premise("incoherence", "The perturbation is below the root of the incoherence.")
WITHIN_RADIUS = Premise("radius", "The perturbation is within the permissible radius.")
ASSUMED = (
    Premise("unit-ball", "The sample, and the atoms of both dictionaries, have norm at most 1."),
    Premise("sparse", "The code has at most `sparsity` non-zero entries."),
    Premise("lower-bounds", "The incoherence and the margins given are not above the true ones."),
)


class LassoStabilityRequest(BoundRequest):
    """A code's margin and sparsity, and the size of a change to its dictionary."""

    perturbation: NonNegative = Field(
        description="ε: the operator norm of the dictionary's change."
    )
    l1: L1
    l2: L2 = 0.0
    sparsity: Sparsity
    incoherence: Incoherence
    margin: NonNegative | None = Field(None, description="The sample's s-margin, for Theorem 1.")
    least_coefficient: NonNegative | None = Field(
        None, description="For Theorem 2, the least magnitude of a non-zero entry of the code."
    )
    least_slack: NonNegative | None = Field(
        None, description="For Theorem 2, the least λ − |correlation| over every inactive atom."
    )

    def constraints(self) -> Iterator[Constraint]:
        yield self.only_with("least_coefficient", "least_slack")
        yield self.only_with("least_slack", "least_coefficient")
        yield Constraint(
            "margin",
            self.margin is not None or self.least_slack is not None,
            "give this for Theorem 1, or `least_coefficient` and `least_slack` for Theorem 2",
            "required",
        )
        for name in ("margin", "least_slack"):
            yield margin_constraint(name, given(getattr(self, name), 0.0), self.l1)


def _within(holds: Values, radius: Values) -> Check:
    def cure() -> str:
        if radius > 0:
            return f"Use a perturbation of at most {radius:.17g}."
        return "No perturbation is permissible: the margins and the incoherence must be positive."

    return WITHIN_RADIUS.check(holds, cure)


def _within_margin(request: LassoStabilityRequest) -> Values:
    """ε ≤ τ²λ/43. Lemma 13 needs only 30 there, so equality up to rounding is safely allowed."""
    tau: Values = request.margin
    return request.perturbation / tau / tau / request.l1 * MARGIN_CONSTANT <= round_up(1.0)


def formula(request: LassoStabilityRequest) -> BoundValues:
    """How far the code can move, by Theorem 1 or 2 of the sparse-coding paper."""
    epsilon, l1, sparsity = request.perturbation, request.l1, request.sparsity
    mu = shared_incoherence(request.incoherence, epsilon)
    common = [
        SMALL_L1.check(l1 < 1, "Use `l1` below 1; from 1 on, every code is zero."),
        no_ridge(request.l2),
        STAYS_INCOHERENT.check(
            mu > 0, "Use a perturbation below √incoherence, or certify a larger incoherence."
        ),
    ]
    alternatives = []
    if request.least_slack is None:
        theorem, movement, radius = 1, margin_movement, margin_radius(request.margin, l1)
        within = _within_margin(request)
    else:
        tau = minimum(request.least_coefficient, request.least_slack)
        theorem, movement = 2, support_movement
        radius = settled_support_radius(tau, l1, sparsity, request.incoherence)
        within = (tau > 0) & (epsilon <= support_radius(tau, l1, sparsity, mu))
        if request.margin is not None:
            holds = _within_margin(request) & (l1 < 1) & (request.l2 == 0)
            first = where(holds, margin_movement(epsilon, l1, sparsity, mu), np.nan)
            alternatives.append(AlternativeValue("theorem-1", first, "From the s-margin."))
    slack = np.maximum(given(request.margin, 0.0), given(request.least_slack, 0.0))
    linear = past_underflow(linear_movement(epsilon, l1, mu), epsilon > 0)
    note = "Holds within a radius linear in the margin, and for the elastic net too."
    alternatives.append(
        AlternativeValue(
            "linear-radius", where(linear_reach(epsilon, l1, mu) < slack, linear, np.nan), note
        )
    )
    return BoundValues(
        value=movement(epsilon, l1, sparsity, mu),
        published=movement(epsilon, l1, sparsity, request.incoherence),
        quantity="distance between the codes under the two dictionaries",
        # A code has norm at most 1/(4λ).
        trivial=1 / (2 * l1),
        terms={"radius": radius, "shared_incoherence": mu},
        assumed=ASSUMED,
        checks=[*common, _within(within, radius)],
        alternatives=alternatives,
        source=f"{SPARSE_PAPER}, Theorem {theorem}",
    )


FORMS = (
    Form(
        title="From the margin (Theorem 1)",
        fields=["margin"],
        example={
            "perturbation": 1e-7,
            "margin": 0.02,
            "l1": 0.1,
            "sparsity": 5,
            "incoherence": 0.5,
        },
    ),
    Form(
        title="Keeping the same atoms (Theorem 2)",
        fields=["least_coefficient", "least_slack"],
        example={
            "perturbation": 1e-5,
            "least_coefficient": 0.1,
            "least_slack": 0.02,
            "l1": 0.1,
            "sparsity": 5,
            "incoherence": 0.5,
        },
    ),
)

operation = BoundOperation(
    name="lasso-stability",
    title="How far a sparse code moves when its dictionary changes",
    topic="signals",
    rank=110,
    statement="Whether a sample's sparse code survives a small change to the dictionary. If the "
    "dictionary moves by ε ≤ τ²λ/43, with τ the s-margin, the code moves by at most 3ε√s/(λμ) "
    "(Theorem 1). If τ lies below every non-zero coefficient and every inactive atom's slack, the "
    "radius is linear in τ, the support stays, and the code moves by at most (ε/μ)(√s/λ + 1) "
    "(Theorem 2). μ = (√μ_s − ε)² covers both dictionaries.",
    assumptions=statements(SMALL_L1, NO_RIDGE, STAYS_INCOHERENT, WITHIN_RADIUS, *ASSUMED),
    source=f"{SPARSE_PAPER}, Theorems 1 and 2",
    request=LassoStabilityRequest,
    formula=formula,
    example=FORMS[0].example,
    forms=FORMS,
    example_grid={"perturbation": log_span(1e-9, 1e-2)},
    example_target=1e-4,
    unknown="perturbation",
)
