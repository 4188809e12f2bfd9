"""What one noisy observation reveals about a coin: eq. 48 and Lemma 3."""

import numpy as np
from pydantic import Field

from genbound.bounds.theory.inputs import CMI_PAPER
from genbound.fields import Probability, Real
from genbound.numerics import mixture_information, past_underflow, round_up, where
from genbound.operations.formula import (
    AlternativeValue,
    BoundRequest,
    BoundValues,
    Premise,
    statements,
)
from genbound.operations.operation import BoundOperation

GAUSSIAN = Premise("unit-gaussians", "The two components are normal with variance 1.")


class MixtureRequest(BoundRequest):
    """Two unit Gaussians, and the coin that chooses between them."""

    separation: Real = Field(description="a: the distance of the means, in standard deviations.")
    weight: Probability = Field(0.5, description="p: the chance of the first component.")


def formula(request: MixtureRequest) -> BoundValues:
    """What one draw reveals about the coin: f(a, p) of eq. 48."""
    a, p = request.separation, request.weight
    entropy = where((p > 0) & (p < 1), -p * np.log(p) - (1 - p) * np.log1p(-p), 0.0)
    gaussian = past_underflow(round_up(np.log1p(p * (1 - p) * a * a) / 2), True)
    return BoundValues(
        value=mixture_information(a, p),
        quantity="information about the component, in nats",
        trivial=entropy,
        terms={"entropy": entropy},
        assumed=[GAUSSIAN],
        alternatives=[
            AlternativeValue("gaussian-channel", gaussian, "The closed form ½·ln(1 + p(1 − p)a²).")
        ],
    )


operation = BoundOperation(
    name="mixture-information",
    title="What one noisy observation reveals about a coin",
    rank=160,
    statement="How much one noisy step reveals about which of two samples it used. f(a, p) = I(X; "
    "J), where J is a coin of bias p and X is normal with variance 1 and mean 0 or a as J falls. "
    "It rises with |a| to the coin's entropy, and is largest at p = ½.",
    assumptions=statements(GAUSSIAN),
    source=f"{CMI_PAPER}, eq. 48 and Lemma 3",
    request=MixtureRequest,
    formula=formula,
    example={"separation": 1},
    main=("weight",),
    example_grid={"separation": {"start": 0, "stop": 8, "points": 33}, "weight": [0.1, 0.5]},
    example_target=0.1,
    unknown="separation",
)
