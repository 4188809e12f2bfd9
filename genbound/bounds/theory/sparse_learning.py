"""Theorems 3 and 4 of the sparse-coding paper, with the gaps in their proofs closed.

`atoms` is the paper's k, `sparsity` s, `incoherence` μ_s, `l1` λ, `radius` r and `loss_bound` b.
The functions take any n, also beyond the range of a request.
"""

import math
from collections.abc import Iterator
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field, StrictBool

from genbound.bounds.theory.inputs import (
    BOUNDED_LOSS,
    IID,
    Candidates,
    Lipschitz,
    LossBound,
    Radius,
    SampleSize,
    Scale,
    surprisal,
)
from genbound.fields import Count, Delta, NonNegative, Probability
from genbound.numerics import Values, maximum, round_up, where
from genbound.operations.formula import AlternativeValue, BoundRequest, Check, Constraint, Premise

MODEL_GAP = "generalization gap of this model"

UNIT_BALL = Premise("unit-ball", "Every sample and every atom has norm at most 1.")
NO_RIDGE = Premise("no-ridge", "The code is a LASSO solution: `l2` is 0.")
INCOHERENT = Premise("incoherence", "The incoherence is positive.")
ASSUMED = (
    IID,
    UNIT_BALL,
    BOUNDED_LOSS,
    Premise("lipschitz-loss", "The loss is Lipschitz in the prediction: the ramp loss, not 0-1."),
    Premise("linear-predictor", "The predictor has one output, no intercept, and norm ≤ `radius`."),
    Premise(
        "fixed-in-advance",
        "`l1`, `radius`, `atoms` and the loss were fixed before the data was seen, or are paid "
        "for by `candidates` and `radius_from_data`.",
    ),
    Premise("lower-bounds", "The incoherence and the margin given are not above the true ones."),
)

L1 = Annotated[Scale, Field(description="λ in the objective ½‖x − zD‖² + λ‖z‖₁.")]
L2 = Annotated[NonNegative, Field(description="The elastic net's ridge; the theorem needs 0.")]
Atoms = Annotated[Count, Field(description="The number of atoms in the dictionary.")]
Sparsity = Annotated[Count, Field(description="s: no code has more non-zero entries.")]
Incoherence = Annotated[
    Probability,
    Field(description="A lower bound on μ_s, the squared least singular value of any s atoms."),
]


def margin_constraint(name: str, margin: Values, l1: Values) -> Constraint:
    """The rule that a margin is at most λ."""
    return Constraint(name, margin <= l1, "this is `l1` less a correlation, so it is at most `l1`")


def no_ridge(l2: Values) -> Check:
    """The check that the codes are the LASSO's, since no theorem covers the elastic net."""
    return NO_RIDGE.check(l2 == 0, "Encode with `l2` = 0.")


def incoherent(holds: Values) -> Check:
    """The check that no small set of atoms is linearly dependent."""
    cure = "Lower the sparsity (raise `l1`) or use fewer atoms, until it is certified above 0."
    return INCOHERENT.check(holds, cure)


class LearningRequest(BoundRequest):
    """What Theorems 3 and 4 both need to know of a sparse-coding predictor."""

    n: SampleSize
    atoms: Atoms
    sparsity: Sparsity
    incoherence: Incoherence
    margin: NonNegative = Field(description="The least s-margin over the samples.")
    l1: L1
    l2: L2 = 0.0
    radius: Radius = 1.0
    radius_from_data: StrictBool = Field(
        False,
        description="Whether `radius` was read off the trained weights. It is then rounded up to "
        "a power of two, which pays its share of `delta`.",
    )
    lipschitz: Lipschitz = 1.0
    loss_bound: LossBound = 1.0
    delta: Delta = 0.05
    candidates: Candidates = 1

    def constraints(self) -> Iterator[Constraint]:
        yield Constraint("sparsity", self.sparsity <= self.atoms, "this cannot exceed `atoms`")
        yield margin_constraint("margin", self.margin, self.l1)

    def check_size(self, premise: Premise, needed: Values) -> Check:
        def cure() -> str:
            if not math.isfinite(needed):
                return "No n is enough at this margin: raise `sparsity` until the margin is wider."
            return f"Use n ≥ {needed:.17g}, or certify the model on held-out data with `test-set`."

        return premise.check(self.n >= needed, cure)

    def held_out(self) -> AlternativeValue:
        width = np.sqrt(surprisal(self.delta, self.candidates) / (2 * self.n))
        note = "The gap to the loss on n fresh samples instead (Hoeffding); `test-set` is tighter."
        return AlternativeValue("held-out", round_up(self.loss_bound * width), note)


class Shared(NamedTuple):
    """The parts of both theorems."""

    radius: Values
    # ln(1/δ), once every choice has paid its share.
    surprisal: Values
    # c = ln(8√k·n), the log of the size of the dictionaries' cover for each of their entries.
    entry_cover: Values
    # h = k·ln max(1, 4rn), the log of the size of the predictors' cover.
    predictor_cover: Values
    drift: Values


def shared_parts(given: LearningRequest) -> Shared:
    """The terms that Theorems 3 and 4 have in common."""
    n, radius, paid = given.n, given.radius, surprisal(given.delta, given.candidates)
    if given.radius_from_data:
        # The radius 2^j, j ≥ 0, gets the share 1/((j + 1)(j + 2)) of δ. The shares sum to 1.
        mantissa, exponent = np.frexp(radius)
        power = maximum(where(mantissa == 0.5, exponent - 1.0, exponent), 0.0)
        radius, paid = 2.0**power, paid + np.log((power + 1) * (power + 2))
    sensitivity = 1 + 6 * radius * np.sqrt(given.sparsity) / given.incoherence
    return Shared(
        radius,
        paid,
        np.log(8 * np.sqrt(given.atoms) * n),
        given.atoms * np.log(maximum(4 * radius * n, 1.0)),
        4 * given.lipschitz * sensitivity / (n * given.l1),
    )


def log_grid_share(incoherence: Values) -> Values:
    """ln log₂²(4/μ): what choosing μ on a dyadic grid costs."""
    return 2 * np.log(2 - np.log2(incoherence))
