"""The expected gap from the mutual information between the training set and the model."""

from collections.abc import Iterator

from pydantic import Field

from genbound.bounds.theory.information import EXPECTED_GAP, root_rate
from genbound.bounds.theory.inputs import BOUNDED_LOSS, IID, SampleSize, Scale, given, log_span
from genbound.fields import NonNegative
from genbound.numerics import round_up
from genbound.operations.formula import BoundRequest, BoundValues, Constraint, Premise, statements
from genbound.operations.operation import BoundOperation
from genbound.operations.resources import Form

TRUE_INFORMATION = Premise("information", "The information given is not below the true I(S; W).")
SUBGAUSSIAN = Premise("subgaussian", "Every fixed model's loss is sub-Gaussian with this σ.")


class InformationRequest(BoundRequest):
    """The mutual information between a model and its training set, and the loss's scale."""

    n: SampleSize
    information: NonNegative = Field(description="I(training set; model), in nats.")
    loss_bound: Scale | None = Field(
        None, description="The loss lies between 0 and this; 1 by default."
    )
    subgaussian: Scale | None = Field(
        None, description="In place of `loss_bound`, the σ of a sub-Gaussian loss."
    )

    def constraints(self) -> Iterator[Constraint]:
        if self.subgaussian is not None:
            yield self.exactly_one("loss_bound", "subgaussian")


def formula(request: InformationRequest) -> BoundValues:
    """Xu and Raginsky's bound on the expected gap."""
    n, bounded, width = request.n, request.subgaussian is None, given(request.loss_bound, 1.0)
    sigma = given(request.subgaussian, width / 2)
    return BoundValues(
        value=round_up(sigma * root_rate(request.information, n)),
        quantity=EXPECTED_GAP,
        trivial=width if bounded else float("inf"),
        terms={"subgaussian": sigma},
        assumed=[IID, TRUE_INFORMATION, BOUNDED_LOSS if bounded else SUBGAUSSIAN],
    )


FORMS = (
    Form(title="A bounded loss", fields=["loss_bound"], example={"n": 1000, "information": 5}),
    Form(
        title="A sub-Gaussian loss",
        fields=["subgaussian"],
        example={"n": 1000, "information": 5, "subgaussian": 2},
    ),
)

operation = BoundOperation(
    name="mutual-information",
    title="Expected overfitting, from mutual information",
    rank=190,
    statement="How much a learner overfits on average, given how much its model W reveals about "
    "its training set S. The expected gap is at most √(2σ²·I(S; W)/n) for a σ-sub-Gaussian loss. A "
    "loss in [0, C] has σ = C/2.",
    assumptions=[*statements(IID, TRUE_INFORMATION), "The loss is bounded or sub-Gaussian."],
    source="Xu and Raginsky (2017), Theorem 1",
    request=InformationRequest,
    formula=formula,
    example=FORMS[0].example,
    forms=FORMS,
    example_grid={"n": log_span(10, 1e6)},
    example_target=0.01,
)
