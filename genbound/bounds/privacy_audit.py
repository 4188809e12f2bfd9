"""A lower bound on the differential-privacy ε, from one run with canaries."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from genbound.bounds.theory.inputs import Candidates, surprisal
from genbound.fields import Count, Delta, Natural, Probability
from genbound.numerics import one_run_epsilon
from genbound.operations.formula import (
    AlternativeValue,
    BoundRequest,
    BoundValues,
    Constraint,
    Premise,
    statements,
)
from genbound.operations.operation import BoundOperation

ASSUMED = (
    Premise("fair-coins", "Each canary was put in the training set by its own fair coin."),
    Premise(
        "blind-guesses", "The guesses depend on the coins only through the algorithm's output."
    ),
    Premise("fixed-in-advance", "The number of guesses was fixed in advance, or is a candidate."),
)


class PrivacyAuditRequest(BoundRequest):
    """How often an attack guessed right whether a canary was trained on."""

    canaries: Count = Field(description="m: the samples that were each included with chance ½.")
    guesses: Natural = Field(description="r: how many of them the attack guessed on.")
    correct: Natural = Field(description="v: how many guesses were right.")
    privacy_delta: Probability = Field(0.0, description="The δ of (ε, δ)-differential privacy.")
    delta: Delta = 0.05
    candidates: Candidates = 1

    def constraints(self) -> Iterator[Constraint]:
        yield Constraint("guesses", self.guesses <= self.canaries, "this cannot exceed `canaries`")
        yield Constraint("correct", self.correct <= self.guesses, "this cannot exceed `guesses`")

    def microseconds(self) -> float:
        if not np.any(self.privacy_delta):
            return 8.0
        return float(min(50 + 0.6 * np.sqrt(np.max(self.guesses)), 2000))


def formula(request: PrivacyAuditRequest) -> BoundValues:
    """The least ε of differential privacy that so many right guesses allow."""
    correct, guesses = request.correct, request.guesses
    log_delta = -surprisal(request.delta, request.candidates)
    pure = one_run_epsilon(correct, guesses, 0.0, log_delta)
    leak = request.canaries * request.privacy_delta
    tighter = AlternativeValue(
        "trade-off-curve",
        one_run_epsilon(correct, guesses, leak, log_delta),
        "After Mahloujifar, Melis and Chaudhuri (2024). It pays less for `privacy_delta`, assumes "
        "no more, and holds together with `value`: quote the higher.",
    )
    varies = np.ndim(request.privacy_delta) > 0
    at_delta = "each `privacy_delta`" if varies else f"δ = {request.privacy_delta:.15g}"
    return BoundValues(
        value=one_run_epsilon(correct, guesses, leak, log_delta, tight=False),
        quantity=f"ε of (ε, δ)-differential privacy at {at_delta}",
        direction="lower",
        trivial=0.0,
        delta=request.delta,
        terms={"accuracy": correct / guesses, "pure_epsilon": pure},
        assumed=ASSUMED,
        alternatives=[tighter],
    )


operation = BoundOperation(
    name="privacy-audit",
    version=2,
    title="Privacy loss ε, from guesses about canaries",
    topic="leaks",
    rank=110,
    statement="Tests a claim of differential privacy, from an attack's guesses about which planted "
    "samples were trained on. With probability 1 − δ the algorithm is not (ε, "
    "privacy_delta)-differentially private for any ε below `value`: randomised response at that ε "
    "would too rarely get as many guesses right. A value of 0 is no evidence of privacy.",
    assumptions=statements(*ASSUMED),
    source="Steinke, Nasr and Jagielski (2023), Privacy Auditing with One (1) Training Run",
    request=PrivacyAuditRequest,
    formula=formula,
    example={"canaries": 100, "guesses": 100, "correct": 75},
    main=("privacy_delta", "delta"),
    example_grid={"correct": {"start": 50, "stop": 100, "points": 51}, "privacy_delta": [0, 1e-4]},
    example_target=1.0,
    unknown="correct",
)
