"""The risk of a model that a few of its own training rows determine: Pick-to-Learn."""

from collections.abc import Iterator

from pydantic import Field

from genbound.bounds.theory.inputs import IID, Candidates, SampleSize, log_span, surprisal
from genbound.fields import Delta, Natural
from genbound.numerics import compression_risk
from genbound.operations.formula import BoundRequest, BoundValues, Constraint, Premise, statements
from genbound.operations.operation import BoundOperation

ASSUMED = (
    IID,
    Premise(
        "kept-rows-only",
        "Shuffling the rows, or dropping any that were not kept, would leave the run unchanged.",
    ),
    Premise("others-right", "The model is right on every training row that `kept` does not count."),
    Premise(
        "fixed-in-advance",
        "The learner's settings and its stopping point were fixed before the data was seen, or "
        "are among the `candidates`.",
    ),
)


class PickToLearnRequest(BoundRequest):
    """How many of its training rows determine a model."""

    n: SampleSize
    kept: Natural = Field(
        description="How many rows the learner picked to train on, plus any others that it still "
        "gets wrong."
    )
    delta: Delta = 0.05
    candidates: Candidates = 1

    def constraints(self) -> Iterator[Constraint]:
        yield Constraint("kept", self.kept <= self.n, "this cannot exceed `n`")

    def microseconds(self) -> float:
        return 8.0


def formula(request: PickToLearnRequest) -> BoundValues:
    """Campi and Garatti's limit on the risk of such a model."""
    n, kept = request.n, request.kept
    return BoundValues(
        value=compression_risk(kept, n, surprisal(request.delta, request.candidates)),
        quantity="risk of this model",
        trivial=1.0,
        delta=request.delta,
        terms={"kept_share": kept / n},
        assumed=ASSUMED,
    )


operation = BoundOperation(
    name="pick-to-learn",
    title="Error rate from the number of training rows kept",
    topic="quality",
    rank=110,
    statement="A learner adds the rows that it gets wrong to its training set until no other row "
    "is wrong. If it kept k of n, then with probability 1 − δ its risk is at most the ε above k/n "
    "with δ·P(Binomial(n, ε) > k) = nε·P(Binomial(n, ε) = k), and 1 if k = n.",
    assumptions=statements(*ASSUMED),
    source="Paccagnan, Campi and Garatti (2023), Pick-to-Learn; Campi and Garatti (2023)",
    request=PickToLearnRequest,
    formula=formula,
    example={"n": 1000, "kept": 100},
    main=("delta", "candidates"),
    example_grid={"kept": log_span(1, 1000)},
    example_target=0.05,
)
