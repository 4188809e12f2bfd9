"""A bound's curve through the answer to one request, as one of that request's inputs varies."""

from typing import Any

import numpy as np
from pydantic import Field

from genbound.bounds.sweeps.grid import BUDGET_MICROSECONDS, meets_constraints, number_schema
from genbound.bounds.sweeps.sweep import Sweep, sweep
from genbound.bounds.sweeps.table import SweepTable
from genbound.errors import InvalidInput, NumericalError
from genbound.fields import Model
from genbound.numerics.notation import Floats
from genbound.operations.catalogue import find_bound
from genbound.operations.formula import BoundRequest
from genbound.operations.operation import BoundOperation
from genbound.reports.quoting import quote
from genbound.results import Bound, Plot, Series

_MAX_POINTS, _FEWEST_POINTS = 121, 5
# A logarithmic axis runs this many times below and above the input.
_REACH = 100.0
_DOMAIN = {
    "minimum": np.greater_equal,
    "exclusiveMinimum": np.greater,
    "maximum": np.less_equal,
    "exclusiveMaximum": np.less,
}


class View(Model):
    """Which input varies, and how far. The range grows, if need be, to hold the answer."""

    along: str | None = Field(None, description="The input to vary; by default the most useful.")
    start: float | None = Field(None, description="Its least value; by default well below it.")
    stop: float | None = Field(None, description="Its greatest value.")


class BoundPlot(Model):
    """A bound's curve along one input, or the reason that there is none."""

    plot: Plot | None = Field(description="It passes through the answer, and marks it.")
    reason: str | None = Field(description="Why there is no plot.")
    along: str | None = Field(description="The input that varies. The others stay as given.")
    axes: list[str] = Field(description="The inputs that are single numbers, the best axis first.")
    table: SweepTable | None = Field(None, description="The curve's points, as a sweep gives them.")


def _axes(operation: BoundOperation[Any], request: BoundRequest) -> list[str]:
    given = [name for name, _ in request if name in request.model_fields_set]
    preferred = [name for name in (*operation.example_grid, operation.unknown) if name in given]
    numbers = [name for name, value in request if type(value) in (int, float)]
    return [name for name in dict.fromkeys([*preferred, *given, *numbers]) if name in numbers]


def _around(
    operation: BoundOperation[Any], along: str, view: View, centre: float, points: int
) -> Floats:
    """Values of a field on both sides of `centre`, that included, within the field's domain."""
    model: type[BoundRequest] = operation.request
    schema = number_schema(model, along) or {}
    whole, example = schema["type"] == "integer", operation.example_grid.get(along)
    if centre == 0:
        values = np.linspace(0, 20 if whole else 1, points)
    elif isinstance(example, dict) and not example.get("log"):
        values = centre * np.linspace(0, 3, points)
    else:
        values = centre * np.geomspace(1 / _REACH, _REACH, points)
    if view.start is not None or view.stop is not None:
        start = values[0] if view.start is None else view.start
        stop = values[-1] if view.stop is None else view.stop
        low, high = min(start, stop, centre), max(start, stop, centre)
        values = (np.geomspace if 0 < 50 * low < high else np.linspace)(low, high, points)
    values = values[np.isfinite(values) & ~np.isclose(values, centre, rtol=1e-9, atol=0)]
    values = np.unique(np.append(np.rint(values) if whole else values, centre))
    for name in _DOMAIN.keys() & schema.keys():
        values = values[_DOMAIN[name](values, schema[name])]
    return values


def _curve(
    operation: BoundOperation[Any], request: BoundRequest, answer: Bound, along: str, view: View
) -> tuple[Plot, SweepTable] | str:
    """The plot and its points, or the reason that there is none."""
    centre = getattr(request, along)
    fixed = request.restate(request.model_dump(exclude_none=True), along)
    base: BoundRequest = operation.request.parse(fixed)
    points = min(_MAX_POINTS, int(BUDGET_MICROSECONDS / base.microseconds() / 4))
    if points < _FEWEST_POINTS:
        return "This request is too costly to evaluate at many points; shorten its lists."
    values = _around(operation, along, view, centre, points)
    values = values[meets_constraints(base.numeric({along: values}), len(values))]
    try:
        table = sweep(operation, Sweep(fixed=fixed, grid={along: values.tolist()}))
    except NumericalError:
        return f"Near this `{along}` the bound is too large for floating point."
    if table.status.count("certified") < 2:
        return f"The other inputs allow no other value of `{along}`, so there is no curve."
    plot = table.plots()["value"]
    label = f"your answer: {quote(answer.number(), answer.direction)} at {along} = {centre:,.10g}"
    mark = Series(label=label, x=[centre], y=[answer.value], marked=True)
    title = plot.title
    for name in fixed.keys() - dict(answer.request or {}).keys():
        title += f", with {name} held at {fixed[name]:.4g}"
    return plot.model_copy(update={"title": title, "series": [*plot.series, mark]}), table


@np.errstate(all="ignore")
def plot(operation: BoundOperation[Any], request: BoundRequest, view: View) -> BoundPlot:
    """By default, along the first input that gives a curve."""
    answer, axes, along = operation.evaluate(request), _axes(operation, request), view.along
    if along is not None and along not in axes:
        raise InvalidInput(
            "along",
            f"choose an input that is a single number: {', '.join(axes)}",
            code="unknown_name",
        )
    if answer.value is None:
        return BoundPlot(plot=None, reason=answer.summary, along=None, axes=axes)
    reasons = []
    for axis in axes if along is None else [along]:
        drawn = _curve(operation, request, answer, axis, view)
        if not isinstance(drawn, str):
            curves, table = drawn
            return BoundPlot(plot=curves, table=table, reason=None, along=axis, axes=axes)
        reasons.append(drawn)
    return BoundPlot(plot=None, reason=reasons[0], along=None, axes=axes)


def plot_bound(name: str, /, along: str | None = None, **fields: Any) -> BoundPlot:
    """Plot in this process: `plot_bound("test-set", n=10_000, errors=84)`."""
    operation = find_bound(name)
    return plot(operation, operation.request.parse(fields), View(along=along))
