"""The shapes that answers share: a Bound, a Monte Carlo estimate, a curve."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, computed_field

from genbound.reports.quoting import quote, quote_confidence


class Answer(BaseModel):
    """The base of all that an operation returns. It holds no unknown field, NaN or infinity."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True, defer_build=True)


class Reported(Answer):
    """An answer that a notebook shows as its report."""

    def _repr_html_(self) -> str:
        from genbound.reports.report import report_of

        assert isinstance(self, Bound | Result)
        return report_of(self).html("report-body.html")


class Condition(Answer):
    """A premise of a theorem, and whether it was checked or only assumed."""

    name: str
    statement: str
    checked: bool = Field(description="True if checked on the request, false if assumed.")
    holds: bool | None = Field(description="Null if it is assumed.")
    cure: str | None = Field(None, description="What would meet a failed condition.")


class Alternative(Answer):
    """Another bound that follows from the same inputs."""

    name: str
    value: float
    note: str | None = None


class Bound(Reported):
    """A limit on some quantity, with what it rests on."""

    # So that a Bound can be read back, `summary` and all.
    model_config = ConfigDict(extra="ignore")

    status: Literal["certified", "estimated", "not_applicable"] = Field(
        description="`certified`: a theorem whose checkable conditions hold. `estimated`: a Monte "
        "Carlo figure, or one whose data is in doubt. `not_applicable`: a condition fails, and "
        "there is no value."
    )
    value: float | None
    published: float | None = Field(None, description="The figure as the paper prints it.")
    quantity: str = Field(description="What is bounded, in words.")
    direction: Literal["upper", "lower"] = "upper"
    confidence: float | None = Field(
        None, description="The chance that it holds; null if it holds surely or in expectation."
    )
    vacuous: bool | None = Field(None, description="Whether a trivial bound is as good.")
    standard_error: float | None = None
    interval: list[float] | None = Field(None, min_length=2, max_length=2)
    terms: dict[str, float | None] = Field(default_factory=dict)
    conditions: list[Condition] = Field(default_factory=list)
    alternatives: list[Alternative] = Field(default_factory=list)
    source: str
    operation: str | None = Field(
        None, description="The bound's name. Null if an experiment derived it: see its job."
    )
    version: int | None = Field(None, description="Of that operation's mathematics.")
    request: dict[str, Any] | None = Field(
        None, description="The fields that give this answer, defaults included."
    )

    def number(self) -> float:
        """The value, for callers that know that the bound applies. A missing one is never 0."""
        assert self.value is not None
        return self.value

    @computed_field(description="The verdict in plain words, rounded to the safe side.")  # type: ignore[prop-decorator]
    @property
    def summary(self) -> str:
        if self.value is None:
            failed = (each for each in self.conditions if each.holds is False)
            cures = (each.cure or f"It needs: {each.statement}" for each in failed)
            return " ".join(["The bound does not apply.", *cures])
        figure = quote(self.value, self.direction)
        if self.status == "estimated":
            ends = self.interval and (quote(self.interval[0], "lower"), quote(self.interval[1]))
            within = f" (from {ends[0]} to {ends[1]})" if ends else ""
            words = f"Estimated {self.direction} bound on the {self.quantity}: {figure}{within}."
        else:
            sure = (
                f", with {quote_confidence(self.confidence)} confidence" if self.confidence else ""
            )
            side = "at most" if self.direction == "upper" else "at least"
            words = f"{_capitalised(self.quantity)}: {side} {figure}{sure}."
        return f"{words} That is vacuous: a trivial bound is as good." if self.vacuous else words


def _capitalised(words: str) -> str:
    """A symbol such as ε keeps its case."""
    return words[:1].upper() + words[1:] if words[:1].isascii() else words


class Estimate(Answer):
    """A mean over independent trials."""

    mean: float
    standard_error: float | None = Field(description="Null if there was one trial.")


class Series(Answer):
    """One curve, or one set of points, in a plot."""

    label: str
    x: list[float]
    y: list[float | None]
    low: list[float | None] | None = Field(None, description="With `high`, a band around `y`.")
    high: list[float | None] | None = None
    dashed: bool = False
    marked: bool = Field(False, description="Whether these are points to single out, not a curve.")

    @classmethod
    def measured(cls, label: str, x: Sequence[float], estimates: Sequence[Estimate]) -> Self:
        """The means, in a band of two standard errors."""

        def edge(errors: int) -> list[float | None]:
            return [each.mean + errors * (each.standard_error or 0) for each in estimates]

        return cls(label=label, x=list(x), y=edge(0), low=edge(-2), high=edge(2))

    @classmethod
    def bounded(
        cls, label: str, x: Sequence[float], bounds: Sequence[Any], *, dashed: bool = False
    ) -> Self:
        """The bounds' `value`, each in its `interval` if it has one."""
        low, high = ([(b.interval or [b.value] * 2)[end] for b in bounds] for end in (0, 1))
        y = [each.value for each in bounds]
        return cls(label=label, x=list(x), y=y, low=low, high=high, dashed=dashed)

    @classmethod
    def level(cls, label: str, x: Sequence[float], height: float | None) -> Self:
        return cls(label=label, x=list(x), y=[height] * len(x), dashed=True)


class Plot(Answer):
    """Curves as data; one renderer draws them all."""

    title: str
    x_label: str
    y_label: str
    series: list[Series]
    log_x: bool = False
    log_y: bool = False
    rows: list[str] | None = Field(
        None,
        description="Names for x = 0, 1, …. They are listed down the side, and each `y` is drawn "
        "across with its interval. A dashed series is drawn as levels to compare with.",
    )


class Result(Reported):
    """The base of every experiment's result."""

    summary: str = Field(description="The verdict in plain words.")

    def plots(self) -> dict[str, Plot]:
        """Curves by name, drawn from plain fields alone: no array is loaded."""
        return {}
