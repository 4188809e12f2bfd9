"""A bound over a grid of any of its fields."""

import math
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Discriminator, Field, StrictBool, Tag, model_validator

from genbound.bounds.sweeps.grid import (
    BUDGET_MICROSECONDS,
    blaming_fixed,
    blocks,
    known_field,
    number_schema,
    valid_values,
)
from genbound.bounds.sweeps.table import SweepTable, TableBuilder
from genbound.errors import InvalidInput, NumericalError
from genbound.fields import Count, Model, Real
from genbound.numerics.notation import Floats
from genbound.operations.catalogue import find_bound
from genbound.operations.formula import OVERFLOW, BoundRequest, BoundValues
from genbound.operations.operation import BoundOperation

MAX_POINTS = 100_000


class Span(Model):
    """Evenly spaced values. For a whole-number field they are rounded, and repeats dropped."""

    start: Real
    stop: Real = Field(description="The last value.")
    points: Annotated[Count, Field(le=MAX_POINTS)] = Field(50, description="How many values.")
    log: StrictBool = Field(False, description="Whether to space their logarithms evenly.")

    @model_validator(mode="after")
    def _has_logarithms(self) -> Self:
        if self.log and min(self.start, self.stop) <= 0:
            raise InvalidInput(
                "", "with `log`, `start` and `stop` must be positive", code="out_of_range"
            )
        return self

    def values(self, whole: bool) -> Floats:
        values: Floats
        share = np.linspace(0, 1, self.points)
        if self.log:
            values = 10 ** ((1 - share) * np.log10(self.start) + share * np.log10(self.stop))
        else:
            values = (1 - share) * self.start + share * self.stop
        values[-1], values[0] = self.stop, self.start
        values = values.clip(min(self.start, self.stop), max(self.start, self.stop))
        if not whole:
            return values
        values = np.rint(values)
        return np.asarray(values[np.diff(values, prepend=np.inf) != 0])


def _form(axis: Any) -> str:
    return "span" if isinstance(axis, Mapping | Span) else "values"


Axis = Annotated[
    Annotated[Span, Tag("span")]
    | Annotated[list[Any], Field(min_length=1, max_length=MAX_POINTS), Tag("values")],
    Discriminator(_form),
]


class Sweep(Model):
    """The fields of a bound that stay fixed, and the values of those that vary."""

    fixed: dict[str, Any] = Field(
        default_factory=dict, max_length=32, description="The fields that do not vary."
    )
    grid: dict[str, Axis] = Field(
        min_length=1,
        max_length=16,
        description="For each field that varies, a list of values or a span. Every combination is "
        f"evaluated, the last field changing fastest: at most {MAX_POINTS:,} points.",
    )

    @model_validator(mode="after")
    def _is_small_enough(self) -> Self:
        sizes = (a.points if isinstance(a, Span) else len(a) for a in self.grid.values())
        if (points := math.prod(sizes)) > MAX_POINTS:
            raise InvalidInput(
                "grid", f"this is {points:,} points; use at most {MAX_POINTS:,}", code="too_many"
            )
        return self


def _axis(model: type[BoundRequest], name: str, axis: Span | list[Any]) -> NDArray[Any]:
    """The values of one field. Each field's domain is an interval, so a span's ends decide."""
    path = f"grid.{name[:100]}"
    known_field(model, name, path)
    schema = number_schema(model, name)
    whole = schema is not None and schema["type"] == "integer"
    if isinstance(axis, list):
        if not set(map(type, axis)).isdisjoint((list, type(None))):
            raise InvalidInput(
                path, "a grid holds single values; put a list under `fixed`", code="wrong_type"
            )
        return np.array(valid_values(model, name, axis, path))
    valid_values(model, name, [axis.start, axis.stop], path)
    return axis.values(whole).astype(np.int64 if whole else np.float64)


def _groups(
    model: type[BoundRequest], fixed: Mapping[str, Any], columns: Mapping[str, NDArray[Any]]
) -> Iterator[tuple[BoundRequest, NDArray[np.intp]]]:
    """A formula takes one choice of each non-numeric field: those choices, and their rows."""
    first = {name: column[0].item() for name, column in columns.items()}
    choices = {name: column for name, column in columns.items() if column.dtype.kind in "bU"}
    for chosen in product(*(np.unique(column).tolist() for column in choices.values())):
        rows = np.ones(len(next(iter(columns.values()))), dtype=bool)
        for column, choice in zip(choices.values(), chosen, strict=True):
            rows &= column == choice
        fields = {**fixed, **first, **dict(zip(choices, chosen, strict=True))}
        yield model.parse(fields), np.flatnonzero(rows)


def _describe(columns: Mapping[str, NDArray[Any]], row: int) -> str:
    return ", ".join(f"{name} = {column[row]}" for name, column in columns.items())


def _check_constraints(
    request: BoundRequest, columns: Mapping[str, NDArray[Any]], rows: NDArray[np.intp]
) -> None:
    for field, holds, message, code in request.constraints():
        if not np.all(holds):
            place = f" (at {_describe(columns, rows[np.argmin(holds)])})" if np.ndim(holds) else ""
            raise InvalidInput(
                f"{'grid' if field in columns else 'fixed'}.{field}", message + place, code=code
            )


def _check_finite(
    figures: BoundValues, columns: Mapping[str, NDArray[Any]], rows: NDArray[np.intp]
) -> None:
    overflows = figures.applies & ~np.isfinite(figures.value)
    if np.any(overflows):
        raise NumericalError(f"{OVERFLOW} (at {_describe(columns, rows[np.argmax(overflows)])})")


@np.errstate(all="ignore")
def sweep(operation: BoundOperation[Any], request: Sweep) -> SweepTable:
    """Every point has the figures of a single request. A field under `grid` overrides `fixed`."""
    axes = {name: _axis(operation.request, name, axis) for name, axis in request.grid.items()}
    mesh = np.meshgrid(*axes.values(), indexing="ij")
    columns = {name: column.ravel() for name, column in zip(axes, mesh, strict=True)}
    numbers = {name: c.astype(np.float64) for name, c in columns.items() if c.dtype.kind in "if"}

    def at(base: BoundRequest, rows: NDArray[np.intp]) -> BoundRequest:
        return base.numeric({name: column[rows] for name, column in numbers.items()})

    with blaming_fixed():
        groups = list(_groups(operation.request, request.fixed, columns))
    cost = max(at(base, rows).microseconds() for base, rows in groups)
    if mesh[0].size * cost > BUDGET_MICROSECONDS:
        most = int(BUDGET_MICROSECONDS / cost)
        raise InvalidInput(
            "grid", f"these points are costly; use at most {most:,} of them", code="too_many"
        )
    builder = TableBuilder(columns)
    for base, rows in groups:
        _check_constraints(at(base, rows), columns, rows)
        for block in blocks(len(rows), cost):
            figures = operation.formula(at(base, rows[block]))
            _check_finite(figures, columns, rows[block])
            builder.add(rows[block], figures, operation.source)
    return builder.table(groups[0][0].model_dump(exclude=set(axes), exclude_none=True))


def sweep_bound(name: str, grid: Mapping[str, Any], /, **fixed: Any) -> SweepTable:
    """Sweep in this process: `sweep_bound("cmi", {"n": [100, 1000]}, cmi=5)`."""
    axes = {key: a.tolist() if isinstance(a, np.ndarray) else a for key, a in grid.items()}
    return sweep(find_bound(name), Sweep.parse({"fixed": fixed, "grid": axes}))
