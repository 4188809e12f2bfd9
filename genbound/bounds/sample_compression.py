"""The expected gap of an algorithm whose model is determined by a few training samples."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from genbound.bounds.theory.information import EXPECTED_GAP, capped, fano, root_rate
from genbound.bounds.theory.inputs import BOUNDED_LOSS, IID, LossBound, SampleSize, log_span
from genbound.fields import Natural
from genbound.numerics import round_up
from genbound.operations.formula import BoundRequest, BoundValues, Constraint, Premise, statements
from genbound.operations.operation import BoundOperation

ASSUMED = (
    IID,
    BOUNDED_LOSS,
    Premise("compression-scheme", "On every training set, `size` of its samples fix the model."),
)


class SampleCompressionRequest(BoundRequest):
    """How many of its training samples determine a model."""

    n: SampleSize
    size: Natural = Field(description="k: how many training samples determine the model.")
    loss_bound: LossBound = 1.0

    def constraints(self) -> Iterator[Constraint]:
        yield Constraint("size", self.size <= self.n, "this cannot exceed `n`")


def formula(request: SampleCompressionRequest) -> BoundValues:
    """The expected gap, given that k such samples make the CMI at most k·ln 2n."""
    n, scale = request.n, request.loss_bound
    cmi = capped(round_up(request.size * np.log(2 * n)), n)
    return BoundValues(
        value=round_up(scale * root_rate(cmi, n)),
        quantity=EXPECTED_GAP,
        trivial=scale,
        terms={"cmi": cmi},
        assumed=ASSUMED,
        alternatives=[fano(scale, cmi, n)],
    )


operation = BoundOperation(
    name="sample-compression",
    title="Expected overfitting of a model that a few samples determine",
    rank=200,
    statement="How much a learner overfits on average if k of its training samples determine its "
    "model. A compression scheme of size k has CMI ≤ k·ln 2n, so its expected gap is at most "
    "C·√(2k·ln(2n)/n).",
    assumptions=statements(*ASSUMED),
    source="Steinke and Zakynthinou (2020)",
    request=SampleCompressionRequest,
    formula=formula,
    example={"n": 10_000, "size": 20},
    example_grid={"n": log_span(100, 1e8), "size": [5, 20]},
    example_target=0.05,
)
