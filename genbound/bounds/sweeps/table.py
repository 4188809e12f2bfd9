"""The answer to a sweep: columns with one entry a point, as JSON, CSV or curves."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import islice
from typing import Any, Literal

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import Field

from genbound.fields import Model
from genbound.numerics import Values
from genbound.numerics.notation import Floats
from genbound.operations.formula import BoundValues
from genbound.reports.display import Displayed
from genbound.results import Plot, Series

Column = list[float | None]

_MAX_CURVES, _MAX_CURVE_POINTS = 12, 1000


class SweepTable(Model, Displayed):
    """A bound at every point of a grid, as columns with one entry a point."""

    quantity: str = Field(description="What is bounded, in words.")
    direction: Literal["upper", "lower"]
    source: str
    fixed: dict[str, Any] = Field(description="The fields that did not vary, defaults included.")
    points: int = Field(description="The length of every column.")
    grid: dict[str, list[Any]] = Field(description="Each varied field's value at each point.")
    status: list[Literal["certified", "not_applicable"]]
    value: Column
    published: Column
    confidence: Column
    vacuous: list[bool | None]
    failed: list[str | None] = Field(description="The name of the first condition that fails.")
    terms: dict[str, Column]
    alternatives: dict[str, Column]

    def columns(self) -> dict[str, list[Any]]:
        """Every column by name, as `pandas.DataFrame` takes them."""
        names = ("status", "value", "published", "confidence", "vacuous", "failed")
        return {
            **self.grid,
            **{name: getattr(self, name) for name in names},
            **{f"terms.{name}": column for name, column in self.terms.items()},
            **{f"alternatives.{name}": column for name, column in self.alternatives.items()},
        }

    def csv(self) -> bytes:
        """A header and a row a point. A missing figure is an empty cell."""
        columns = self.columns()
        # The only text is our own identifiers, so a JSON row is a CSV row, and much quicker.
        rows = orjson.dumps(list(zip(*columns.values(), strict=True)))[2:-2]
        body = rows.replace(b"],[", b"\r\n").replace(b"null", b"").replace(b'"', b"")
        return ",".join(columns).encode() + b"\r\n" + body + b"\r\n"

    def plots(self) -> dict[str, Plot]:
        """The value against the numeric field with most values; the others make the curves."""
        numeric = [name for name, c in self.grid.items() if not isinstance(c[0], str | bool)]
        if not numeric:
            return {}
        along = max(numeric, key=lambda name: len(set(self.grid[name])))
        curves = self._curves(along)
        series = [
            self._series(label or "value", along, rows, self.value)
            for label, rows in islice(curves.items(), _MAX_CURVES)
        ]
        if len(curves) == 1:
            others = {"published": self.published, **self.alternatives}
            series += [
                self._series(name, along, list(range(self.points)), column, dashed=True)
                for name, column in others.items()
            ]
        series = [each for each in series if any(y is not None for y in each.y)]
        title = f"{self.direction.capitalize()} bound against {along}"
        if len(curves) > _MAX_CURVES:
            title += f" (the first {_MAX_CURVES} of {len(curves)})"
        if "certified" not in self.status:
            title = f"The bound does not apply at any of these values of {along}"
        plot = Plot(
            title=title,
            x_label=along,
            y_label=self.quantity,
            series=series,
            log_x=_spans_decades(self.grid[along]),
            log_y=_spans_decades([y for each in series for y in each.y if y is not None]),
        )
        return {"value": plot}

    def _curves(self, along: str) -> dict[str, list[int]]:
        others = {name: column for name, column in self.grid.items() if name != along}
        rows = defaultdict(list)
        for row, (_, *choice) in enumerate(zip(self.value, *others.values(), strict=True)):
            rows[tuple(choice)].append(row)
        return {
            ", ".join(
                f"{name} = {each}" for name, each in zip(others, choice, strict=True)
            ): members
            for choice, members in rows.items()
        }

    def _series(
        self, label: str, along: str, rows: list[int], column: Column, dashed: bool = False
    ) -> Series:
        x = self.grid[along]
        ordered = sorted(rows, key=x.__getitem__)
        places = np.linspace(0, len(rows) - 1, min(len(rows), _MAX_CURVE_POINTS)).round()
        kept = [ordered[int(place)] for place in places]
        return Series(
            label=label, x=[x[row] for row in kept], y=[column[row] for row in kept], dashed=dashed
        )


def _spans_decades(values: list[float]) -> bool:
    return bool(values) and min(values) > 0 and max(values) > 10 * min(values)


class TableBuilder:
    """Gathers the figures of a grid's blocks. What no block sets is missing."""

    def __init__(self, grid: Mapping[str, NDArray[Any]]) -> None:
        self._grid, self._points = grid, len(next(iter(grid.values())))
        self._main, self._terms, self._alternatives = (self._columns() for _ in range(3))
        self._failed = np.full(self._points, None)
        self._applies = np.zeros(self._points, dtype=bool)
        self._vacuous = np.zeros(self._points, dtype=bool)
        # Dictionaries as ordered sets.
        self._words: dict[str, dict[str, None]] = defaultdict(dict)

    def _columns(self) -> dict[str, Floats]:
        return defaultdict(lambda: np.full(self._points, np.nan))

    def add(self, rows: NDArray[np.intp], figures: BoundValues, source: str) -> None:
        self._applies[rows], self._vacuous[rows] = figures.applies, figures.vacuous
        for name in ("value", "published", "confidence"):
            self._main[name][rows] = getattr(figures, name)
        for name, term in figures.terms.items():
            self._terms[name][rows] = term
        for other in figures.alternatives:
            self._alternatives[other.name][rows] = other.value
        for check in reversed(figures.checks):
            self._failed[rows[~np.broadcast_to(check.holds, rows.shape)]] = check.premise.name
        self._words["quantity"][figures.quantity] = None
        self._words["direction"][figures.direction] = None
        self._words["source"][figures.source or source] = None

    def table(self, fixed: dict[str, Any]) -> SweepTable:
        applies = self._applies
        statuses = np.array(["not_applicable", "certified"], dtype=object)
        fields: dict[str, Any] = {
            **{name: "; ".join(words) for name, words in self._words.items()},
            "fixed": fixed,
            "points": self._points,
            "grid": {name: column.tolist() for name, column in self._grid.items()},
            "status": statuses[applies.astype(np.intp)].tolist(),
            "value": _listed(self._main["value"], applies),
            "published": _listed(self._main["published"], applies),
            "confidence": _listed(self._main["confidence"]),
            "vacuous": _listed(self._vacuous, applies),
            "failed": self._failed.tolist(),
            "terms": {name: _listed(column) for name, column in self._terms.items()},
            "alternatives": {name: _listed(column) for name, column in self._alternatives.items()},
        }
        # The columns are right by construction, and validating them would double the time.
        return SweepTable.model_construct(**fields)


def _listed(column: NDArray[Any], kept: Values = True) -> list[Any]:
    present = np.isfinite(column) & kept
    if present.all():
        return list(column.tolist())
    entries = np.full(len(column), None)
    entries[present] = column[present]
    return list(entries.tolist())
