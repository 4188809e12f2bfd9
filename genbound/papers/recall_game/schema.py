"""What `recall-game` is asked, what it answers and what it costs."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from genbound.errors import InvalidInput
from genbound.fields import Count, Model, Real, Seed
from genbound.numerics.monte_carlo import trial_shards
from genbound.operations.operation import Cost
from genbound.papers.distributions import DistributionRequest, or_single
from genbound.privacy.scheme import Length, Scheme, Subspace
from genbound.reports.rounding import Exact, UpperLimit
from genbound.results import Bound, Estimate, Plot, Result, Series

# The most entries of a streamed Θ, and of its trials' Ŵ, that are held at once.
HELD_NUMBERS = 2**22

Subspaces = Annotated[list[Subspace], Field(min_length=1, max_length=32)]
Trials = Annotated[Count, Field(le=10**8)]


class RecallGameRequest(DistributionRequest):
    """The game on the linear problem with L = R = 1, whose model is trained by ERM."""

    n: Annotated[Count, Field(le=10**6)] = Field(description="Members, and also ghosts.")
    dimension: Count = Field(description="D, the dimension of the data and of the model.")
    subspace: Annotated[Subspaces, or_single(Subspace, Subspaces)] = Field(
        description="d, the dimension of Ŵ. A list gives the trade-off between recall and gap."
    )
    clip: Length = Field(1.1, description="c: a projection with a larger norm becomes zero.")
    noise: Length = Field(0.4, description="ν, the radius of the ball that the noise fills.")
    projection: Literal["fresh", "fixed"] = Field(
        "fresh", description="A new Θ in each trial, or one for all. The adversary knows it."
    )
    soundness: Annotated[Real, Field(ge=1e-6, lt=1)] = Field(
        0.05, description="ξ, the chance allowed of flagging any ghost in a trial."
    )
    probability: Annotated[Real, Field(gt=0, le=1)] = Field(
        1 / 3, description="The q for which the largest m is reported; Theorem 4 has 1/3."
    )
    trials: Trials = Field(200, description="Independent games that are scored.")
    calibration_trials: Trials | None = Field(
        None,
        description="Further games that only set the threshold. By default as many as `trials`, "
        "and at least the 1/ξ − 1 that soundness needs.",
    )
    seed: Seed = 0

    @property
    def schemes(self) -> list[Scheme]:
        return [Scheme(subspace, self.clip, self.noise) for subspace in self.subspace]

    @property
    def least_calibrations(self) -> int:
        return max(1, math.ceil(1 / self.soundness) - 1)

    @property
    def calibrations(self) -> int:
        return self.calibration_trials or max(self.trials, self.least_calibrations)

    @property
    def streams_projection(self) -> bool:
        """Whether Θ itself must be drawn: the hypercube has no symmetry to stand in for it."""
        return self.distribution == "hypercube" and self.projection == "fixed"

    @property
    def games(self) -> int:
        return self.trials + self.calibrations

    @property
    def batch_size(self) -> int:
        """The most games that share one drawing of a streamed Θ."""
        return max(1, min(128, self.games, HELD_NUMBERS // sum(self.subspace)))


class Trace(Model):
    """The adversary (m, q, ξ)-traces the data (Definition 8)."""

    recalled: int = Field(description="m: the most that is recalled with the requested chance.")
    probability: Estimate = Field(description="q: the chance of flagging at least m members.")
    soundness: Estimate = Field(description="ξ: the chance of flagging any ghost.")


class RecallCurve(Model):
    """How often an attack recalled at least m members, for several m."""

    recalled: list[int] = Field(description="Values of m.")
    probability: list[float] = Field(description="The share of trials that recalled at least m.")


class Attack(Model):
    """One model, and how the adversary fared against it."""

    subspace: int | None = Field(description="d; null for the raw model.")
    gap: Estimate = Field(description="The population risk less the training loss.")
    risk: Estimate = Field(description="The population risk, −⟨model, E z⟩.")
    norm: Estimate = Field(description="‖w‖, or ‖ΘŴ‖.")
    zeroed: Estimate = Field(description="The share of trials in which the clip zeroed Θᵀw.")
    threshold: Exact = Field(description="A point is flagged if ⟨model, z − E z⟩ exceeds this.")
    recall: Estimate = Field(description="The share of members flagged.")
    false_positive_rate: Estimate = Field(description="The share of ghosts flagged.")
    traces: Trace = Field(description="The (m, q, ξ) reached.")
    curve: RecallCurve = Field(description="q for each m.")
    beats_dummy: bool = Field(
        description="Whether some member is flagged more often than some ghost, so that q > ξ, "
        "by a one-sided sign test at level 0.05."
    )
    cmi: UpperLimit = Field(description="A limit on the model's CMI, in nats: n·ln 2, or K.")
    tracing_limit: Bound | None = Field(
        description="The largest q of any ξ-sound adversary at this m; null if m is 0."
    )
    membership_limit: Bound = Field(
        description="The largest recall of any attack with this false-positive rate."
    )


class Dummy(Model):
    """An adversary that ignores the model treats members and ghosts alike (Lemma 1). Exact."""

    probability: float = Field(description="Its best q for any m ≥ 1, which is ξ.")
    recall: float = Field(description="Its recall if it flags each point by its own coin.")


class RecallGameResult(Result):
    """How the attack fared against the raw model and each compressed one."""

    raw: Attack = Field(description="The model as trained.")
    compressed: Attack = Field(description="ΘŴ, for the first subspace.")
    trade_off: list[Attack] = Field(description="ΘŴ for each subspace, in the order given.")
    dummy: Dummy = Field(description="The baseline.")
    calibration_trials: int = Field(description="The unscored games that set the thresholds.")

    def plots(self) -> dict[str, Plot]:
        attacks = sorted(self.trade_off, key=lambda attack: attack.subspace or 0)
        subspaces = [attack.subspace or 0 for attack in attacks]

        def against_subspace(figure: str, y_label: str, *others: Series) -> Plot:
            compressed = Series.measured(
                "compressed", subspaces, [getattr(a, figure) for a in attacks]
            )
            raw = Series.level("raw", subspaces, getattr(self.raw, figure).mean)
            return Plot(
                title=f"{figure.capitalize()} against the subspace",
                x_label="subspace d",
                y_label=y_label,
                series=[compressed, raw, *others],
                log_x=True,
                log_y=figure == "norm",
            )

        limits = [attack.membership_limit.value for attack in attacks]
        return {
            "recall": against_subspace(
                "recall",
                "share of members recalled",
                Series(label="membership limit", x=subspaces, y=limits, dashed=True),
                Series.level("dummy", subspaces, self.dummy.recall),
            ),
            "gap": against_subspace("gap", "generalization gap"),
            "risk": against_subspace("risk", "population risk"),
            "norm": against_subspace("norm", "norm of the model"),
            "tracing": self._tracing_plot([self.raw, *attacks]),
        }

    def _tracing_plot(self, attacks: Sequence[Attack]) -> Plot:
        curves = [
            Series(
                label=f"d = {attack.subspace}" if attack.subspace else "raw",
                x=attack.curve.recalled,
                y=attack.curve.probability,
            )
            for attack in attacks
        ]
        return Plot(
            title="The chance of recalling m members",
            x_label="members recalled m",
            y_label="probability q",
            series=[
                *curves,
                Series.level("dummy", self.raw.curve.recalled, self.dummy.probability),
            ],
        )


def check(request: RecallGameRequest) -> None:
    """Refuse a game with too few trials to set a threshold, or an impossible distribution."""
    request.check_distribution(request.dimension)
    if request.calibrations < request.least_calibrations:
        raise InvalidInput(
            "calibration_trials",
            f"a threshold with soundness {request.soundness:g} needs at least "
            f"{request.least_calibrations}; raise it, or raise `soundness`",
            code="too_few",
        )


def cost(request: RecallGameRequest) -> Cost:
    """The time and memory of all the trials."""
    n, dimension, columns = request.n, request.dimension, sum(request.subspace)
    entries = n * min(n, dimension if request.distribution == "sphere" else 0)
    seconds = 1e-4 + 3e-8 * columns + 1e-8 * entries + 1e-7 * n
    if request.distribution == "hypercube":
        seconds += dimension * (1e-8 + 3e-10 * n)
    if request.streams_projection:
        seconds += dimension * columns * (6e-11 + 2e-8 / request.batch_size)
    scores = 24 * (1 + len(request.subspace)) * request.games * (n + 4)
    return Cost(request.games * seconds, 4e8 + scores + 14 * entries + 4096 * n + 80 * columns)


def plan(request: RecallGameRequest) -> list[range]:
    """Divide the trials into shards."""
    games, seconds = request.games, cost(request).core_seconds
    # Each batch draws a streamed Θ twice, so shards are made of whole batches.
    batches = games
    if request.streams_projection:
        batches = min(games, 2 * math.ceil(games / (2 * request.batch_size)))
    shards = trial_shards(batches, seconds / batches)
    return [range(games * each.start // batches, games * each.stop // batches) for each in shards]
