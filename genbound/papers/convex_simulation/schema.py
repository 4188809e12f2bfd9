"""What `convex-simulation` is asked, what it answers and what it costs."""

import math
from typing import Annotated, Literal

from pydantic import Field

from genbound.bounds.theory.scheme import default_scheme
from genbound.errors import InvalidInput
from genbound.fields import Count, Delta, Model, Natural, Seed
from genbound.numerics.monte_carlo import trial_shards
from genbound.operations.operation import Cost
from genbound.papers.convex_simulation.learners import Loss
from genbound.papers.distributions import DistributionRequest, or_single
from genbound.privacy.scheme import Length, Scheme, Subspace
from genbound.reports.rounding import UpperLimit
from genbound.results import Bound, Estimate, Plot, Result, Series

Size = Annotated[Count, Field(le=10**6)]
Sizes = Annotated[list[Size], Field(min_length=1, max_length=32)]


class ConvexSimulationRequest(DistributionRequest):
    """A problem on the ball of radius R, a learner, and the sample sizes at which to run it."""

    problem: Literal["linear", "strongly-convex", "squared-distance", "generalized-linear"] = Field(
        "linear",
        description="The loss: −L⟨w, z⟩; that plus λ/2·‖w‖²; L‖w − z‖²; or L·R·g(⟨w, z⟩/R).",
    )
    algorithm: Literal["erm", "regularized-erm", "sgd"] = Field(
        "erm", description="`sgd` is projected onto the ball, and returns its mean iterate."
    )
    n: Annotated[Sizes, or_single(Size, Sizes)] = Field(
        description="The sample sizes. Two or more give fitted rates."
    )
    dimension: Count | None = Field(
        None, description="D. By default n⁴·ln n, as in the counter-examples, up to 2⁵³."
    )
    lipschitz: Length = Field(1.0, description="L.")
    radius: Length = Field(1.0, description="R.")
    strong_convexity: Length | None = Field(None, description="λ of `strongly-convex`; default 1.")
    link: Literal["logistic", "sigmoid"] | None = Field(
        None,
        description="g of `generalized-linear`: ln(1 + e⁻ᵗ), the default, or the non-convex "
        "−2·tanh(t/2).",
    )
    regularization: Length | None = Field(
        None,
        description="`regularized-erm` adds this times ‖w‖²/2 to the loss. By default 2G/(R√n), "
        "where G is L, or 2L for `squared-distance`.",
    )
    epochs: Annotated[Count, Field(le=10**4)] | None = Field(
        None, description="The passes of `sgd` over the data; default 1."
    )
    step_size: Length | None = Field(
        None,
        description="The step of `sgd`. By default 1/(λt) if the loss is λ-strongly convex, and "
        "R/(L√steps) otherwise.",
    )
    subspace: Subspace | None = Field(None, description="d. By default as in `projected-cmi`.")
    clip: Length | None = Field(None, description="c. By default as in `projected-cmi`.")
    noise: Length | None = Field(None, description="ν. By default as in `projected-cmi`.")
    enumerate_up_to: Annotated[Natural, Field(le=16)] = Field(
        10, description="Up to this n, the CMI comes from training on all 2ⁿ choices of J."
    )
    drawn_sets: Annotated[Count, Field(ge=2, le=2**15)] = Field(
        64,
        description="At larger n, the choices of J drawn in a trial. Each is trained on with and "
        "without one pair swapped. More of them tighten eq. 22.",
    )
    trials: Annotated[Count, Field(le=10**7)] = Field(
        200, description="Independent supersamples for each n, each with its own Θ."
    )
    delta: Delta = Field(0.05, description="Intervals have level 1 − delta.")
    seed: Seed = 0

    @property
    def sizes(self) -> list[int]:
        return sorted(set(self.n))

    @property
    def scale(self) -> float:
        """L·R, the unit in which losses are simulated."""
        return self.lipschitz * self.radius

    @property
    def loss(self) -> Loss:
        if self.problem == "strongly-convex":
            return Loss("linear", curvature=self.in_unit_ball(self.strong_convexity or 1.0))
        if self.problem == "squared-distance":
            return Loss("linear", slope=2.0, curvature=2 * self.radius)
        return Loss("linear" if self.problem == "linear" else self.link or "logistic")

    def in_unit_ball(self, curvature: float) -> float:
        """The factor of ‖w‖²/2 in the loss, as a factor of ‖w/R‖²/2 in the loss over L·R."""
        return curvature * self.radius / self.lipschitz

    def dimension_at(self, n: int) -> int:
        return self.dimension or min(max(2, math.ceil(n**4 * math.log(n))), 2**53)

    def scheme_at(self, n: int) -> Scheme:
        subspace, clip, noise = default_scheme(self.problem, n)
        return Scheme(self.subspace or int(subspace), self.clip or clip, self.noise or noise)

    def enumerates(self, n: int) -> bool:
        return n <= self.enumerate_up_to

    def training_sets(self, n: int) -> int:
        return 1 << n if self.enumerates(n) else 2 * self.drawn_sets


BOUND_LABELS = {
    "classical": "classical CMI (eq. 6)",
    "theorem_1": "Theorem 1",
    "corollary_1": "Corollary 1 (eq. 22)",
    "corollary_1_conditioned": "Corollary 1 (eq. 23)",
    "closed_form": "closed form",
}


class RawInformation(Model):
    """The CMI of the model as trained, in nats."""

    floor: Estimate = Field(description="A lower limit, from guessing J by the losses (Fano).")
    enumerated: Estimate | None = Field(description="From all 2ⁿ choices of J; null at large n.")
    ceiling: UpperLimit = Field(description="n·ln 2.")


class CompressedInformation(Model):
    """The CMI of Ŵ given Θ, in nats."""

    enumerated: Estimate | None = Field(description="From all 2ⁿ choices of J; null at large n.")
    max_entropy: Estimate = Field(description="An upper limit, from the variance of Ŵ over J.")
    ceiling: UpperLimit = Field(description="K, which holds for every learner.")
    per_sample: Estimate = Field(
        description="I(Ŵ; Jᵢ), averaged over i; at large n, a limit on it."
    )
    per_sample_conditioned: Estimate = Field(description="I(Ŵ; Jᵢ | J₋ᵢ), averaged over i.")


class Point(Model):
    """The truth and the bounds at one sample size."""

    n: int = Field(description="The sample size.")
    dimension: int = Field(description="D.")
    subspace: int = Field(description="d.")
    gap: Estimate = Field(description="The true expected gap: ghosts' loss less members' loss.")
    compressed_gap: Estimate = Field(description="The same for ΘŴ.")
    distortion: Estimate = Field(description="ε: `gap` less `compressed_gap`. It may be negative.")
    loss_spread: Estimate = Field(description="Δℓ: the mean squared loss difference in a pair.")
    raw_cmi: RawInformation = Field(description="What w reveals of J.")
    compressed_cmi: CompressedInformation = Field(description="What Ŵ reveals of J.")
    classical: Bound = Field(description="Eq. 6, from the raw CMI.")
    theorem_1: Bound = Field(description="Theorem 1, from the measured terms.")
    corollary_1: Bound = Field(description="Eq. 22, from the measured terms.")
    corollary_1_conditioned: Bound = Field(description="Eq. 23, from the measured terms.")
    closed_form: Bound = Field(description="`projected-cmi`, with the direct bound beside it.")


class ConvexSimulationResult(Result):
    """The measured gap and its bounds, at each sample size."""

    points: list[Point] = Field(description="One for each sample size, the smallest first.")
    rates: dict[str, Estimate | None] = Field(
        description="For the gap and each bound, the r of the least-squares fit of C·nʳ on log "
        "scales. Null with one sample size, or if a figure is not positive."
    )

    def plots(self) -> dict[str, Plot]:
        sizes = [point.n for point in self.points]
        gap = Series.measured("true gap", sizes, [point.gap for point in self.points])
        raw = [point.raw_cmi for point in self.points]
        compressed = [point.compressed_cmi for point in self.points]
        information = [
            Series.measured("raw, at least", sizes, [each.floor for each in raw]),
            Series(label="n·ln 2", x=sizes, y=[each.ceiling for each in raw], dashed=True),
            Series.measured(
                "compressed, at most", sizes, [each.max_entropy for each in compressed]
            ),
            Series(label="K", x=sizes, y=[each.ceiling for each in compressed], dashed=True),
        ]
        return {
            "bounds": _against_n(
                "Bounds and the true gap",
                "expected generalization gap",
                [*map(self._bound_series, BOUND_LABELS), gap],
            ),
            "cmi": _against_n("What the model reveals of its training set", "nats", information),
        }

    def _bound_series(self, name: str) -> Series:
        bounds: list[Bound] = [getattr(point, name) for point in self.points]
        sizes = [point.n for point in self.points]
        return Series.bounded(BOUND_LABELS[name], sizes, bounds, dashed=name == "closed_form")


def _against_n(title: str, y_label: str, series: list[Series]) -> Plot:
    return Plot(title=title, x_label="n", y_label=y_label, series=series, log_x=True, log_y=True)


# Fields that only one problem or one algorithm reads.
_READ_BY = {
    "strong_convexity": ("problem", "strongly-convex"),
    "link": ("problem", "generalized-linear"),
    "regularization": ("algorithm", "regularized-erm"),
    "epochs": ("algorithm", "sgd"),
    "step_size": ("algorithm", "sgd"),
}


def check(request: ConvexSimulationRequest) -> None:
    """Refuse settings that the chosen problem or learner would ignore."""
    request.check_distribution(request.dimension_at(request.sizes[0]))
    for field, (choice, needed) in _READ_BY.items():
        if getattr(request, field) is not None and getattr(request, choice) != needed:
            raise InvalidInput(
                field,
                f"has no effect here; remove it or set `{choice}` to {needed}",
                code="conflict",
            )


def cost(request: ConvexSimulationRequest) -> Cost:
    """The time and memory of all the trials, at every sample size."""
    seconds = numbers = 0.0
    for n in request.sizes:
        dimension, sets = request.dimension_at(n), request.training_sets(n)
        rank, subspace = min(2 * n, dimension), request.scheme_at(n).subspace
        passes = request.epochs or (20 if request.problem == "generalized-linear" else 1)
        seconds += 5e-4 + 2e-8 * (n + subspace) * (rank + sets) + sets * 1e-6
        seconds += passes * n * sets * (5e-8 + 4e-10 * rank)
        if request.distribution == "hypercube":
            seconds += dimension * (6e-11 * n + 2e-12 * n**2)
        side = 2 * n if request.distribution == "hypercube" else rank
        numbers = max(numbers, (8 * n + subspace) * side + (24 * n + 7 * subspace + 150) * sets)
    kept = 240 * request.trials * len(request.sizes)
    return Cost(request.trials * seconds, 2.5e8 + kept + 8 * numbers)


def plan(request: ConvexSimulationRequest) -> list[range]:
    """Divide the trials into shards."""
    return trial_shards(request.trials, cost(request).core_seconds / request.trials)
