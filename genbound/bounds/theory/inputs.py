"""Fields and premises that recur among the bounds."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from genbound.fields import Count, NonNegative, Real
from genbound.numerics import Values
from genbound.operations.formula import Premise

CMI_PAPER = "Tighter CMI-Based Generalization Bounds via Stochastic Projection and Quantization"
SPARSE_PAPER = "On the Sample Complexity of Predictive Sparse Coding"

# No formula multiplies enough of these to leave the range of floats and lose digits unnoticed.
SMALLEST_SCALE, LARGEST_SCALE = 1e-40, 1e40
Scale = Annotated[Real, Field(ge=SMALLEST_SCALE, le=LARGEST_SCALE)]

SampleSize = Annotated[Count, Field(description="The number of training samples.")]
LossBound = Annotated[Scale, Field(description="The loss lies between 0 and this.")]
Lipschitz = Annotated[Scale, Field(description="The Lipschitz constant of the loss.")]
Radius = Annotated[
    Scale, Field(description="A bound on the norm of the weights, chosen without seeing the data.")
]
FeatureBound = Annotated[Scale, Field(description="A bound on the norm of a sample's features.")]
Cmi = Annotated[
    NonNegative,
    Field(description="An upper bound on the conditional mutual information, in nats."),
]
Candidates = Annotated[
    Count, Field(description="How many choices were compared on this data. They share `delta`.")
]
OptimizationError = Annotated[
    NonNegative | None,
    Field(
        description="The expected excess of the training loss over its minimum. With it, `value` "
        "bounds the expected excess risk."
    ),
]

IID = Premise("iid", "The samples are independent draws from one distribution.")
BOUNDED_LOSS = Premise("bounded-loss", "The loss lies between 0 and `loss_bound`.")
TRUE_CMI = Premise("cmi", "The CMI given is not below the algorithm's true CMI.")


def log_span(start: float, stop: float) -> dict[str, Any]:
    """The logarithmic axis of an example sweep."""
    return {"start": start, "stop": stop, "points": 25, "log": True}


def given(value: Values, default: Values) -> Values:
    """The value, or the default if it is None. Unlike `or`, it works on arrays and on 0."""
    return default if value is None else value


def surprisal(delta: Values, candidates: Values = 1.0) -> Values:
    """ln(candidates/δ), as a sum of two terms that are not negative, so it cannot overflow."""
    return np.log(candidates) - np.log(delta)
