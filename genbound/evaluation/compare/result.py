"""What `compare` answers: a leaderboard, and the pairs whose order is certified."""

from typing import Any

from pydantic import Field

from genbound.bounds.premises.verdicts import AuditResult
from genbound.data.classes import ClassName
from genbound.reports.rounding import Exact, LowerLimit, UpperLimit
from genbound.results import Answer, Condition, Plot, Series

_MAX_PLOTTED = 60


class RankedModel(Answer):
    """A model's mean grade, and the ranks that it can truly have."""

    name: ClassName
    estimate: float = Field(description="Its mean grade on these items.")
    low: LowerLimit
    high: UpperLimit
    best_rank: int = Field(description="One more than the number of models certified better.")
    worst_rank: int = Field(description="The number of models, less those certified worse.")
    items_needed: int | None = Field(
        None,
        description="If its order with the next model is open: a fresh set of about this many "
        "items would certify it nine times in ten, were the true means the measured ones.",
    )
    clusters_needed: int | None = Field(None, description="The same, counted in clusters.")

    @property
    def ranks(self) -> str:
        """Its range of ranks in words."""
        if self.best_rank == self.worst_rank:
            return f"rank {self.best_rank}"
        return f"ranks {self.best_rank} to {self.worst_rank}"


class CertifiedPair(Answer):
    """Two models, of which one is certified to have the higher true mean grade."""

    better: ClassName
    worse: ClassName
    difference: float = Field(description="Between their mean grades on these items.")


class CompareResult(AuditResult):
    """A leaderboard whose intervals, ranks and pairs hold together."""

    models: list[RankedModel] = Field(description="From the highest estimate down.")
    pairs: list[CertifiedPair] = Field(description="The pairs whose order is certified.")
    withheld_pairs: int = Field(
        description="How many more would be certified but for a doubt, which the summary names."
    )
    confidence: Exact = Field(description="The chance that all intervals, ranks and pairs hold.")
    items: int = Field(description="The items that the models were compared on.")
    clusters: int | None = Field(description="How many clusters they form.")
    conditions: list[Condition] = Field(description="What the ranking assumes.")

    def plots(self) -> dict[str, Plot]:
        """The leading models' mean grades, and the ranks that each can have."""
        shown = self.models[:_MAX_PLOTTED]
        part = f" (the first {len(shown)} of {len(self.models)})" * (shown != self.models)
        places = [float(place) for place in range(len(shown))]

        def plot(title: str, axis: str, y: list[Any], low: str, high: str) -> Plot:
            ends = {
                e: [getattr(m, name) for m in shown] for e, name in (("low", low), ("high", high))
            }
            series = Series.model_validate({"label": "", "x": places, "y": y, **ends})
            names = [str(each.name) for each in shown]
            return Plot(title=title + part, x_label="", y_label=axis, series=[series], rows=names)

        estimates, ranks = [each.estimate for each in shown], [place + 1 for place in places]
        return {
            "leaderboard": plot("Leaderboard", "mean grade", estimates, "low", "high"),
            "ranks": plot("The ranks that each can have", "rank", ranks, "best_rank", "worst_rank"),
        }
