"""What the scheme JL(d, c, ν) costs on the linear problem: Theorems 6, 8 and 9, and Lemma 2."""

from collections.abc import Callable, Iterator
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from genbound.bounds.theory.inputs import CMI_PAPER, IID, SampleSize, Scale, log_span
from genbound.bounds.theory.scheme import (
    DEFAULT_CLIP,
    DEFAULT_NOISE,
    INDEPENDENT_PROJECTION,
    lost_share,
    product_error,
    scheme_cmi,
    squared_norm,
)
from genbound.fields import Count, Positive
from genbound.numerics import Values, maximum, minimum, round_up, where
from genbound.numerics.notation import LN2
from genbound.numerics.search import LARGEST_WHOLE, least_whole
from genbound.operations.formula import (
    BoundRequest,
    BoundValues,
    Check,
    Constraint,
    Premise,
    no_ceiling,
    statements,
)
from genbound.operations.operation import BoundOperation
from genbound.operations.resources import Form

LINEAR = Premise("linear-problem", "The loss is −⟨w, z⟩, and models and samples have norm ≤ 1.")
SOME_PROJECTION = Premise(
    "some-projection", "Θ is one that exists for the distribution; it is not the one drawn."
)
SLOW_ENOUGH = Premise("rate", "The rate is below 1 for Theorem 8, and below ½ for Theorem 9.")
REACHABLE = Premise("reachable", "Some subspace of at most 2⁵³ dimensions has this distortion.")


class Guarantee(NamedTuple):
    """One of the paper's statements about what compressing a model costs."""

    theorem: int
    quantity: str
    projection: Premise
    # Of n, d and c.
    change: Callable[[Values, Values, Values], Values]
    # Of n and r, before rounding.
    subspace: Callable[[Values, Values], Values]
    rate_limit: float


GUARANTEES = {
    "average-gap": Guarantee(
        6,
        "change of the expected gap, averaged over the projection",
        INDEPENDENT_PROJECTION,
        lambda n, subspace, clip: round_up(lost_share(subspace, clip) / np.sqrt(n)),
        lambda n, rate: 500 * rate * np.log(n),
        np.inf,
    ),
    "fixed-gap": Guarantee(
        8,
        "change of the expected gap, for some fixed projection",
        SOME_PROJECTION,
        lambda n, subspace, clip: round_up(product_error(subspace, clip) / np.sqrt(n)),
        lambda n, rate: n ** (2 * rate - 1),
        1.0,
    ),
    "fixed-risk": Guarantee(
        9,
        "change of the expected population risk, for some fixed projection",
        SOME_PROJECTION,
        lambda n, subspace, clip: round_up(product_error(subspace, clip)),
        lambda n, rate: n ** (2 * rate),
        0.5,
    ),
}


class CompressionRequest(BoundRequest):
    """A model's size, and the projection and noise that compress it."""

    n: SampleSize
    dimension: Count = Field(description="D, the dimension of the model.")
    guarantee: Literal["average-gap", "fixed-gap", "fixed-risk"] = Field(
        "average-gap", description="What `value` bounds: the change of Theorem 6, 8 or 9."
    )
    subspace: Count | None = Field(None, description="The scheme's d.")
    rate: Annotated[Positive, Field(le=1e6)] | None = Field(
        None, description="In place of `subspace`, the r of the theorem's rate n⁻ʳ."
    )
    distortion: Positive | None = Field(
        None, description="In place of `subspace`, the change wanted; the least d is found."
    )
    clip: Scale = Field(DEFAULT_CLIP, description="The scheme's c.")
    noise: Scale = Field(DEFAULT_NOISE, description="The scheme's ν.")
    model_norm: Annotated[Scale, Field(le=1)] = Field(1.0, description="‖w‖, for Lemma 2.")

    def constraints(self) -> Iterator[Constraint]:
        yield self.exactly_one("subspace", "rate", "distortion")
        if self.distortion is not None:
            message = "below 1 the distortion does not fall as the subspace grows; use at least 1"
            yield Constraint("clip", self.clip >= 1, message)

    def microseconds(self) -> float:
        return 10.0 if self.distortion is None else 80.0


def _subspace_at_rate(guarantee: Guarantee, n: Values, rate: Values) -> Values:
    subspace = minimum(maximum(np.ceil(guarantee.subspace(n, rate)), 1.0), LARGEST_WHOLE)
    return where(rate < guarantee.rate_limit, subspace, np.nan)


def _choose(request: CompressionRequest, asked: Guarantee) -> tuple[Values, list[Check]]:
    n, clip, wanted = request.n, request.clip, request.distortion
    if request.rate is not None:
        cure = f"Use a rate below {asked.rate_limit:g}, or the guarantee `average-gap`."
        check = SLOW_ENOUGH.check(request.rate < asked.rate_limit, cure)
        return _subspace_at_rate(asked, n, request.rate), [check]
    if wanted is None:
        return request.subspace, []
    subspace = least_whole(lambda subspace: asked.change(n, subspace, clip) <= wanted)
    least = asked.change(n, subspace, clip)
    check = REACHABLE.check(least <= wanted, lambda: f"Allow a distortion of {least:.17g} or more.")
    return where(check.holds, subspace, np.nan), [check]


def _printed(request: CompressionRequest, subspace: Values) -> tuple[Values, Values]:
    """Eq. 188, and Lemma 2's lower bound on E‖ΘŴ‖², for the schemes that the paper allows."""
    d, wide, clip, noise = subspace, request.dimension + subspace, request.clip, request.noise
    allowed = (clip >= 1) & (clip**2 < 1.25) & (noise <= 1)
    exponent = where(allowed, -d * (clip**2 - 1) ** 2, np.nan)
    change = 2 / np.sqrt(request.n) * (1 + 2 / d) ** 0.25 * np.exp(0.21 / 4 * exponent)
    clipped = np.sqrt((wide + 3) * (wide + 5) * (d + 2) / d**3) * np.exp(0.1 * exponent)
    norm = ((wide + 1) / d - clipped) * request.model_norm**2 - request.dimension * noise**2 / d
    return change, norm


def formula(request: CompressionRequest) -> BoundValues:
    """What the compressed model reveals, and how far compressing changes its gap or its risk."""
    n, clip, noise, asked = request.n, request.clip, request.noise, GUARANTEES[request.guarantee]
    subspace, checks = _choose(request, asked)
    changes = {name: each.change(n, subspace, clip) for name, each in GUARANTEES.items()}
    cmi = scheme_cmi(n, subspace, clip, noise)
    printed_change, printed_norm = _printed(request, subspace)
    terms = {
        "subspace": subspace,
        "cmi": cmi,
        "cmi_share": minimum(cmi / (n * LN2), 1.0),
        **{f"{name.replace('-', '_')}_change": change for name, change in changes.items()},
        "squared_norm": squared_norm(request.dimension, subspace, clip, noise, request.model_norm),
        "published_squared_norm": printed_norm,
    }
    if request.rate is not None:
        for each in GUARANTEES.values():
            terms[f"subspace_theorem_{each.theorem}"] = _subspace_at_rate(each, n, request.rate)
    return BoundValues(
        value=changes[request.guarantee],
        published=printed_change if asked.theorem == 6 else np.nan,
        quantity=asked.quantity,
        # What discarding the model changes.
        trivial=1.0 if asked.theorem == 9 else 1 / np.sqrt(n),
        terms=terms,
        assumed=[IID, LINEAR, asked.projection],
        checks=checks,
        ceiling=no_ceiling if request.subspace is None else None,
        source=f"{CMI_PAPER}, Theorem {asked.theorem} and Lemma 2",
    )


FORMS = (
    Form(
        title="At a given subspace",
        fields=["subspace"],
        example={"n": 10_000, "dimension": 1_000_000, "subspace": 100},
    ),
    Form(
        title="At a theorem's rate",
        fields=["rate"],
        example={"n": 10_000, "dimension": 1_000_000, "rate": 0.5},
    ),
    Form(
        title="At a given distortion",
        fields=["distortion"],
        example={"n": 10_000, "dimension": 1_000_000, "distortion": 1e-4},
    ),
)

operation = BoundOperation(
    name="compression",
    title="The price of compressing a model",
    rank=130,
    statement="What it costs to compress a model by JL(d, c, ν): to project it onto d random "
    "directions, zero it if it is longer than c, and add noise of radius ν. That leaves a "
    "conditional mutual information (CMI) of at most d·ln((c + ν)/ν). It changes the expected gap "
    "by at most T_{d+2}(dc²)/√n on average over Θ, and by (T_d(dc²) + √(2/d))/√n for some fixed Θ; "
    "without the 1/√n that bounds the change of the risk. The model's squared norm grows like D/d.",
    assumptions=statements(IID, LINEAR, INDEPENDENT_PROJECTION),
    source=f"{CMI_PAPER}, Theorems 6, 8 and 9, Lemma 2",
    request=CompressionRequest,
    formula=formula,
    example=FORMS[0].example,
    forms=FORMS,
    main=("subspace", "rate", "distortion", "guarantee"),
    example_grid={"subspace": log_span(1, 1000)},
    example_target=1e-4,
    unknown="subspace",
)
