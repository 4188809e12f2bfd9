"""What `evaluate` answers: a verdict for each claim, and a table of intervals."""

from typing import Literal

from pydantic import Field

from genbound.bounds.premises.verdicts import AuditResult
from genbound.data.classes import ClassName
from genbound.evaluation.evaluate.claims import Claim, Subject
from genbound.evaluation.evaluate.metrics import Task
from genbound.reports.rounding import Exact, LowerLimit, UpperLimit
from genbound.results import Bound, Condition, Plot

Verdict = Literal["holds", "fails", "undecided"]


class MetricInterval(Subject):
    """A metric's value on the table's rows, and limits on its true value."""

    estimate: float | None = Field(description="Its value on these rows.")
    low: LowerLimit | None
    high: UpperLimit | None = Field(
        description="Null also where too few rows leave a quantile open."
    )
    n: int = Field(description="The rows, or clusters, behind it. Of several parts, the fewest.")
    status: Literal["certified", "estimated", "not_applicable"] = Field(
        description="`not_applicable` if no row counts towards it. `estimated` if the rows do not "
        "seem to be independent; the summary says why."
    )


class ClaimAnswer(Claim):
    """A claim with its verdict."""

    verdict: Verdict = Field(
        description="`fails` means that the opposite is certified. Each verdict may be wrong with "
        "chance `delta` on its own; only `passed` covers all the claims together."
    )
    estimate: float | None = Field(description="The metric's value on these rows.")
    bound: Bound = Field(description="The limit on the side that was asked for.")
    low: LowerLimit | None = Field(
        description="With `high`: each holds with probability 1 − δ, alone."
    )
    high: UpperLimit | None
    worst_group: ClassName | None = Field(
        None,
        description="Of a claim on the worst group or a gap: the group that the verdict is due to.",
    )
    covers: str | None = Field(
        None, description="Of a claim on all classes or groups: how many, such as `3 groups`."
    )
    rows_needed: int | None = Field(
        None,
        description="If undecided: a fresh set of about this many such rows would decide it nine "
        "times in ten, were the true value the measured one.",
    )
    clusters_needed: int | None = Field(None, description="The same, counted in clusters.")
    checked_rows_needed: int | None = Field(
        None, description="The same with a `judge`: how many rows need a `grade`."
    )
    summary: str = Field("", description="The verdict in plain words.")


class EvaluateResult(AuditResult):
    """The verdicts on a model's claims, and intervals for its metrics."""

    passed: bool | None = Field(description="Whether every claim holds; null without claims.")
    claims: list[ClaimAnswer] = Field(description="In the request's order.")
    metrics: list[MetricInterval] = Field(description="The certified intervals hold together.")
    measured: dict[str, float] = Field(
        {}, description="Figures on these rows that have no limits, and are not certified."
    )
    confidence: Exact = Field(description="The chance that the intervals hold together.")
    task: Task | None = Field(description="Null if there is only a `grade` or a `loss`.")
    n: int = Field(description="The rows that were scored.")
    clusters: int | None = Field(description="How many clusters they form.")
    conditions: list[Condition] = Field(description="What the intervals assume.")

    def plots(self) -> dict[str, Plot]:
        """The claims against their limits, and the metrics overall, by class and by group."""
        from genbound.evaluation.evaluate.plots import plots_of

        return plots_of(self)

    def figures(self) -> dict[str, float]:
        """Every figure under a plain name, such as `recall/fraud/low`, for MLflow or the like."""
        from genbound.evaluation.evaluate.exports import flat_figures

        return flat_figures(self)

    def markdown(self) -> str:
        """The verdict, the claims and the main intervals, for a pull request."""
        from genbound.evaluation.evaluate.exports import as_markdown

        return as_markdown(self)

    def junit(self) -> str:
        """JUnit XML with a test for each claim, which fails unless the claim holds."""
        from genbound.evaluation.evaluate.exports import as_junit

        return as_junit(self)
