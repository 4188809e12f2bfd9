"""What `membership-audit` and `membership-attack` both ask for and answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, StrictBool

from genbound.bounds.premises.verdicts import AuditResult
from genbound.fields import NonNegative, Real
from genbound.privacy.epsilon import Design, neighbours
from genbound.privacy.leak_test import LeakEvidence
from genbound.privacy.roc import Roc
from genbound.reports.quoting import quote, quote_confidence, quote_percent
from genbound.reports.rounding import UpperLimit
from genbound.results import Bound, Plot, Series

FalsePositiveRates = Annotated[
    list[Annotated[Real, Field(ge=1e-12, lt=1)]],
    Field(max_length=50, description="Where to report the true-positive rate."),
]
PrivacyDelta = Annotated[
    Real, Field(ge=0, lt=1, description="The δ of the (ε, δ) privacy claim under test.")
]
FailOnLeak = Annotated[
    StrictBool,
    Field(
        description="Make this a gate: `passed` is false, and the command exits with 4, on a leak."
    ),
]
MaxEpsilon = Annotated[
    NonNegative | None,
    Field(
        description="The ε that the training is claimed to have, at `privacy_delta`. `passed` is "
        "false, and the command exits with 4, if the attack proves a larger one."
    ),
]
USUAL_RATES = [0.001, 0.01, 0.1]
# Finding no leak says nothing while the data leaves room for an attack with this AUC.
_STRONG_AUC = 0.75


class LeakageResult(Roc, AuditResult):
    """The figures of a membership attack, and what they prove."""

    leaks: bool | None = Field(
        description="True if a leak is proven at `delta`. False proves nothing; null means that "
        "there are too few examples to tell."
    )
    passed: bool | None = Field(
        description="With `fail_on_leak` or `max_epsilon`: false if the attack proves what they "
        "forbid, or cannot tell. Passing does not prove privacy."
    )
    p_value: UpperLimit = Field(
        description="Corrected for every attack, threshold and direction tried."
    )
    epsilon: Bound = Field(description="A lower bound on the ε of differential privacy.")

    def curves(self) -> Sequence[Series]:
        return [self.roc]

    def plots(self) -> dict[str, Plot]:
        lowest = min(rate for rate in self.roc.x if rate > 0)
        chance = Series(label="chance", x=[lowest, 1], y=[lowest, 1], dashed=True)
        points = [
            Series(
                label=f"interval at {point.false_positive_rate:g}",
                x=[point.false_positive_rate],
                y=[point.true_positive_rate],
                low=[point.interval[0]],
                high=[point.interval[1]],
            )
            for point in self.operating_points
        ]
        linear = Plot(
            title=f"Membership attack, AUC {self.auc:.3f}",
            x_label="False-positive rate",
            y_label="True-positive rate",
            series=[*self.curves(), chance, *points],
        )
        return {"roc": linear, "log-roc": linear.model_copy(update={"log_x": True, "log_y": True})}


@dataclass(frozen=True)
class Leakage:
    """What one attack shows: whether the model leaks, whether a gate passes, and why."""

    evidence: LeakEvidence
    roc: Roc
    epsilon: Bound
    design: Design
    delta: float
    fail_on_leak: bool
    max_epsilon: float | None

    @property
    def leaks(self) -> bool | None:
        if self.evidence.p_value <= self.delta:
            return True
        low, high = self.roc.auc_interval
        return None if max(high, 1 - low) > _STRONG_AUC else False

    @property
    def passed(self) -> bool | None:
        return (
            self._failure() is None if self.fail_on_leak or self.max_epsilon is not None else None
        )

    def lines(self) -> list[str]:
        """The verdict in one sentence, and then each finding."""
        lines = [*self._gate(), *self._leak(), *self._members_found(), *self._epsilon()]
        if self.passed:
            lines.append("Passing does not prove privacy: a stronger attack may find more.")
        elif self.leaks is False:
            lines.append("That does not prove privacy: a stronger attack may find a leak.")
        return lines

    def _failure(self) -> str | None:
        # Where the main figure is an estimate, its alternative is certified.
        figures = [each.value for each in self.epsilon.alternatives]
        proven = max([*figures, self.epsilon.number() * (self.epsilon.status == "certified")])
        if self.max_epsilon is not None and proven > self.max_epsilon:
            return f"ε is proven to be above {self.max_epsilon:g}"
        if self.leaks is None:
            return "there are too few examples to test"
        return "a leak is proven" if self.leaks and self.fail_on_leak else None

    def _gate(self) -> list[str]:
        if self.passed is None:
            return []
        if failure := self._failure():
            return [f"Not passed: {failure}."]
        unproven = "leak" if self.fail_on_leak else f"ε above {self.max_epsilon:g}"
        return [f"Passed: no {unproven} is proven."]

    def _leak(self) -> list[str]:
        auc = f"The attack's AUC is {self.roc.auc:.3f}, where guessing gives 0.5"
        if self.leaks is None:
            return [
                "The audit cannot tell whether the model leaks: there are too few examples.",
                f"{auc}. Give at least a few hundred members and as many non-members.",
            ]
        if not self.leaks:
            return ["No significant leak was found.", f"{auc}; luck can explain the difference."]
        p_value = quote(self.evidence.p_value, "upper", 2)
        return [
            f"The model leaks: an attack tells its training rows from others (p ≤ {p_value}).",
            f"The evidence: {self.evidence.finding}.",
        ]

    def _members_found(self) -> list[str]:
        """At the lowest rate whose interval does not seem to contradict the verdict."""
        points = [
            point
            for point in self.roc.operating_points
            if point.nonmembers_needed is None
            and (point.interval[0] > point.false_positive_rate) == self.leaks
        ]
        if not points:
            return []
        point = min(points, key=lambda each: each.false_positive_rate)
        low = quote_percent(point.interval[0], "lower", 2)
        high = quote_percent(point.interval[1], "upper", 2)
        return [
            f"At a false-positive rate of {100 * point.false_positive_rate:g}%, the attack finds "
            f"{point.true_positive_rate:.1%} of members ({low} to {high})."
        ]

    def _epsilon(self) -> list[str]:
        epsilon = self.epsilon
        if not (epsilon.value and epsilon.confidence):
            return []
        claim = "is at least" if epsilon.status == "certified" else "is estimated to be at least"
        return [
            f"Differential privacy's ε {claim} {quote(epsilon.value, 'lower', 3)} at δ = "
            f"{epsilon.terms['privacy_delta']:.15g}, with {quote_confidence(epsilon.confidence)} "
            f"confidence, {neighbours(self.design)}."
        ]
