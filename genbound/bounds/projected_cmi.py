"""The expected gap of any algorithm on four convex problems, by projection and quantization."""

from typing import Literal

import numpy as np
from pydantic import Field, StrictBool

from genbound.bounds.theory.information import EXPECTED_GAP, excess_risk
from genbound.bounds.theory.inputs import (
    CMI_PAPER,
    IID,
    FeatureBound,
    Lipschitz,
    OptimizationError,
    Radius,
    SampleSize,
    Scale,
    log_span,
)
from genbound.bounds.theory.scheme import (
    BEST_SCHEME_EVALUATIONS,
    SchemeChoice,
    best_scheme,
    default_scheme,
    rate_and_distortion,
    scheme_cmi,
    unit_gap,
    zeroing_chance,
)
from genbound.fields import Count
from genbound.numerics import Values, chi2_beyond, maximum, minimum, round_up, where
from genbound.operations.formula import (
    AlternativeValue,
    BoundRequest,
    BoundValues,
    Premise,
    no_ceiling,
    statements,
)
from genbound.operations.operation import BoundOperation

BOUNDED = Premise(
    "bounded-norms", "Every model has norm at most `radius`, every sample at most `feature_bound`."
)
PROBLEMS = {
    "linear": ("Theorem 3", Premise("loss", "The loss is −L⟨w, z⟩.")),
    "strongly-convex": ("Proposition 1", Premise("loss", "The loss is −L⟨w, z⟩ + (λ/2)‖w‖².")),
    "squared-distance": ("§4.3", Premise("loss", "The loss is ±L‖w − z‖².")),
    "generalized-linear": (
        "Theorem 7",
        Premise("loss", "The loss is g(⟨w, φ(z)⟩, z) + r(w), with g L-Lipschitz in the product."),
    ),
}


class ProjectedRequest(BoundRequest):
    """A convex problem, and the projection and noise through which it is bounded."""

    problem: Literal["linear", "strongly-convex", "squared-distance", "generalized-linear"] = Field(
        description="The form of the loss."
    )
    n: SampleSize
    lipschitz: Lipschitz = 1.0
    radius: Radius = 1.0
    feature_bound: FeatureBound = 1.0
    subspace: Count | None = Field(
        None, description="The scheme's d: by default 1, or ⌈√n⌉ if generalized-linear."
    )
    clip: Scale | None = Field(
        None, description="The scheme's c: by default 1, or 1.1 if generalized-linear."
    )
    noise: Scale | None = Field(
        None, description="The scheme's ν: by default 0.4, or 0.5 if generalized-linear."
    )
    best_scheme: StrictBool = Field(
        False, description="Choose the parts of the scheme not given so that the bound is least."
    )
    optimization_error: OptimizationError = None

    def microseconds(self) -> float:
        return 3.0 * (1 + BEST_SCHEME_EVALUATIONS) if self.best_scheme else 3.0


def formula(request: ProjectedRequest) -> BoundValues:
    """The bound on the expected gap through the compressed model, beside the direct one."""
    n, problem = request.n, request.problem
    generalized = problem == "generalized-linear"
    # The inner product in a squared distance has the factor 2L.
    scale = request.lipschitz * request.radius * request.feature_bound
    scale = scale * (2 if problem == "squared-distance" else 1)
    fixed = SchemeChoice(request.subspace, request.clip, request.noise)
    default = default_scheme(problem, n)
    scheme = fixed.filled(default)
    if request.best_scheme:
        scheme = best_scheme(generalized, n, fixed, default)
    rate, distortion = rate_and_distortion(generalized, n, scheme)
    value = round_up(scale * (rate + distortion))

    def least_so_far() -> Values:
        """The bound jumps when d = ⌈√n⌉ does, and was least just before."""
        before = maximum(scheme.subspace - 1, 1.0)
        earlier = scale * unit_gap(True, before**2, scheme._replace(subspace=before))
        return where(n > 1, minimum(value, earlier), value)

    def most_until(last: Values) -> Values:
        """The rate rises with d and falls with n. Of the rest, only the clip's part can rise."""
        widest = fixed.filled(default_scheme(problem, last))
        log_ratio = 2 * np.log(scheme.clip) + np.log(scheme.subspace / widest.subspace)
        rise = chi2_beyond(widest.subspace, log_ratio) - zeroing_chance(*scheme[:2])
        most_rate = rate_and_distortion(True, n, widest)[0]
        return round_up(scale * (most_rate + distortion + 2 * maximum(rise, 0.0)))

    direct = round_up((2 if generalized else 1) * scale / np.sqrt(n))
    note = "The classical bound, with no projection. No scheme beats it."
    theorem, loss = PROBLEMS[problem]
    steps = generalized and request.subspace is None and not request.best_scheme
    # Around a given clip, the search can miss at one n a scheme that it found at a smaller one.
    erratic = request.best_scheme and request.clip is not None
    ceiling = no_ceiling if erratic else most_until
    gap = BoundValues(
        value=value,
        published=np.nan if generalized else 8 * scale / np.sqrt(n),
        quantity=EXPECTED_GAP,
        trivial=2 * scale,
        terms={
            **scheme._asdict(),
            "cmi": scheme_cmi(n, *scheme),
            "rate": scale * rate,
            "distortion": scale * distortion,
        },
        assumed=[IID, loss, BOUNDED],
        alternatives=[AlternativeValue("direct", direct, note)],
        source=f"{CMI_PAPER}, {theorem}",
        floor=least_so_far if steps else None,
        ceiling=ceiling if steps or erratic else None,
    )
    return excess_risk(gap, request.optimization_error)


operation = BoundOperation(
    name="projected-cmi",
    title="Expected overfitting on convex problems, by projection and quantization",
    rank=120,
    statement="How much any learner overfits on average on the paper's problems, shown by "
    "projecting its model at random and adding noise. Whatever the algorithm and the dimension, "
    "compressing its model by JL(d, c, ν) bounds its expected gap by O(LRB/√n) on the linear, "
    "strongly convex and squared-distance problems, and by O(LRB/n^¼) on generalized linear ones. "
    "The direct bound is tighter.",
    assumptions=[*statements(IID, BOUNDED), "The loss has the form that `problem` names."],
    source=f"{CMI_PAPER}, Theorems 3 and 7, Proposition 1, §4.3",
    request=ProjectedRequest,
    formula=formula,
    example={"problem": "linear", "n": 10_000},
    example_grid={"n": log_span(100, 1e8), "problem": ["linear", "generalized-linear"]},
    example_target=0.01,
)
