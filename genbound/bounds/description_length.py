"""The risk of a model that a short string of bytes describes: Occam's razor."""

import math
from collections.abc import Iterator

import numpy as np
from pydantic import Field

from genbound.bounds.theory.inputs import IID, SampleSize, log_span, surprisal
from genbound.fields import Count, Delta, Natural
from genbound.numerics import Values, kl_upper, minimum, round_up
from genbound.numerics.tails import binomial_risk
from genbound.operations.formula import BoundRequest, BoundValues, Constraint, Premise, statements
from genbound.operations.operation import BoundOperation

ASSUMED = (
    IID,
    Premise(
        "only-the-bytes",
        "The bytes alone determine the model. All else that it uses, such as an untrained or "
        "pretrained network, a scaler, a vocabulary and the numbering of the classes, was fixed "
        "without seeing these rows, or is among the `candidates`.",
    ),
    Premise(
        "rebuilt-errors",
        "The errors are those of the model that the bytes expand to, on all the training rows.",
    ),
)
_NATS_PER_BYTE = math.log(256)


class DescriptionLengthRequest(BoundRequest):
    """How long a model's description is, and how many training rows the model gets wrong."""

    n: SampleSize
    errors: Natural = Field(description="How many of the training samples the model gets wrong.")
    bytes: Natural = Field(description="The length of the string that the model is rebuilt from.")
    delta: Delta = 0.05
    candidates: Count = Field(
        1,
        description="How many ways of turning bytes into a model, such as untrained networks, were "
        "tried on this data. They share `delta`.",
    )

    def constraints(self) -> Iterator[Constraint]:
        yield Constraint("errors", self.errors <= self.n, "there cannot be more errors than `n`")

    def microseconds(self) -> float:
        return 10.0


def information_in(max_bytes: int, candidates: int) -> float:
    """The most nats that one string of up to `max_bytes`, and a choice of candidate, can hold.

    There are fewer than 256^max_bytes · 256/255 such strings.
    """
    nats = max_bytes * _NATS_PER_BYTE + math.log(256 / 255) + math.log(candidates)
    return float(round_up(nats))


def formula(request: DescriptionLengthRequest) -> BoundValues:
    """The binomial limit, where a string of ℓ bytes has the share 256^−ℓ/((ℓ + 1)(ℓ + 2)) of δ."""
    n, errors = request.n, request.errors
    length: Values = request.bytes
    description = length * _NATS_PER_BYTE + np.log(length + 1) + np.log(length + 2)
    paid = round_up(description + surprisal(request.delta, request.candidates))
    # Chernoff's bound is never tighter, but it still answers where the tail is too far out.
    chernoff = kl_upper(minimum(round_up(errors / n), 1.0), round_up(paid / n))
    value = minimum(binomial_risk(errors, n, paid), chernoff)
    return BoundValues(
        value=value,
        quantity="risk of this model",
        trivial=1.0,
        delta=request.delta,
        terms={"empirical_risk": errors / n, "gap": value - errors / n, "nats": description},
        assumed=ASSUMED,
    )


operation = BoundOperation(
    name="description-length",
    title="Error rate from a model's length in bytes",
    topic="quality",
    rank=115,
    statement="How high the true error of a model can be, given its errors on its own training "
    "samples and the length ℓ of a string of bytes from which it can be rebuilt. It checks a "
    "certificate of `genbound.networks`. With probability 1 − δ the risk is at most the one-sided "
    "Clopper–Pearson limit of those errors at the level δ·256^−ℓ/((ℓ + 1)(ℓ + 2)), however the "
    "string was found.",
    assumptions=statements(*ASSUMED),
    source="Clopper and Pearson (1934) and the union bound over strings (Occam's razor)",
    request=DescriptionLengthRequest,
    formula=formula,
    example={"n": 60_000, "errors": 1200, "bytes": 300},
    main=("delta", "candidates"),
    example_grid={"bytes": log_span(1, 10_000)},
    example_target=0.05,
)
