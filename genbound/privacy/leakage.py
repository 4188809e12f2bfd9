"""What `membership-audit` and `membership-attack` both ask for and answer."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from genbound.bounds.premises.verdicts import AuditResult
from genbound.fields import Real
from genbound.privacy.epsilon import Design, neighbours
from genbound.privacy.leak_test import Evidence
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
USUAL_RATES = [0.001, 0.01, 0.1]


class LeakageResult(Roc, AuditResult):
    leaks: bool = Field(description="True only if significant at `delta`. False proves nothing.")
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


def verdict(evidence: Evidence, roc: Roc, epsilon: Bound, design: Design, delta: float) -> str:
    """Quotes the finding that decided the test, and no interval that seems to say otherwise."""
    points = [each for each in roc.operating_points if each.nonmembers_needed is None]
    if evidence.p_value > delta:
        words = [f"No significant leak: the AUC, {roc.auc:.3f}, is within chance of 0.5."]
        points = [each for each in points if each.interval[0] <= each.false_positive_rate]
    else:
        p_value = quote(evidence.p_value, "upper", 2)
        words = [f"The scores reveal membership (p ≤ {p_value}): {evidence.finding}."]
        points = [each for each in points if each.interval[0] > each.false_positive_rate]
    if points:
        point = min(points, key=lambda each: each.false_positive_rate)
        low = quote_percent(point.interval[0], "lower", 2)
        high = quote_percent(point.interval[1], "upper", 2)
        words.append(
            f"At a false-positive rate of {100 * point.false_positive_rate:g}%, the attack finds "
            f"{point.true_positive_rate:.1%} of members ({low} to {high})."
        )
    if evidence.p_value > delta:
        words.append("A stronger attack or more examples may find a leak.")
    if epsilon.value and epsilon.confidence:
        claim = "is at least" if epsilon.status == "certified" else "is estimated to be at least"
        words.append(
            f"ε {claim} {quote(epsilon.value, 'lower', 3)} at δ = "
            f"{epsilon.terms['privacy_delta']:.15g}, with {quote_confidence(epsilon.confidence)} "
            f"confidence, {neighbours(design)}."
        )
    return " ".join(words)
