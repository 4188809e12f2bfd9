"""Searches along one field of a bound for the values at which the bound meets a target.

The searches work on *positions*, which are integers. A whole number is its own position. A float's
position is its bits, read as an integer: that keeps the order of floats that are not negative, and
lets one bisection find the last whole number or the last float alike.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from genbound.bounds.sweeps.grid import (
    BUDGET_MICROSECONDS,
    blaming_fixed,
    blocks,
    known_field,
    meets_constraints,
    number_schema,
)
from genbound.errors import InvalidInput
from genbound.numerics.notation import Floats
from genbound.operations.formula import BoundRequest, BoundValues
from genbound.operations.operation import BoundOperation

Positions = NDArray[np.int64]

# A search evaluates about this many points, besides those that a bound with steps needs.
_MIN_POINTS = 300
_MAX_POINTS = 200_000
_MAX_ZOOMS = 6


@dataclass(frozen=True)
class FieldRange:
    """The values that a numeric field allows, from the position `first` to the position `last`."""

    is_whole: bool
    first: int
    last: int

    @classmethod
    def of(cls, model: type[BoundRequest], field: str) -> Self:
        """The range that the field's declaration allows, without its negative part."""
        known_field(model, field, "field")
        if (schema := number_schema(model, field)) is None:
            message = "this field is not a number; choose one that is"
            raise InvalidInput("field", message, code="wrong_type")
        position = cls(schema["type"] == "integer", 0, 0).position
        top = schema.get("maximum", schema.get("exclusiveMaximum", sys.float_info.max))
        return cls(
            is_whole=schema["type"] == "integer",
            first=position(max(0, schema.get("minimum", 0))) + ("exclusiveMinimum" in schema),
            last=position(top) - ("exclusiveMaximum" in schema),
        )

    def position(self, value: float) -> int:
        """The position of a value."""
        return int(value if self.is_whole else np.float64(value).view(np.int64))

    def value(self, position: int) -> int | float:
        """The value at a position."""
        return position if self.is_whole else float(np.int64(position).view(np.float64))

    def values(self, positions: Positions) -> Floats:
        """The values at many positions, as the floats that a formula reads."""
        return positions.astype(np.float64) if self.is_whole else positions.view(np.float64)


class Survey(NamedTuple):
    """Positions across a field's whole range, in order, and how far each misses the target."""

    positions: Positions
    misses: Floats


@dataclass(frozen=True)
class TargetSearch:
    """A bound with every field fixed but one, and a target for its value.

    A *miss* is how far the bound is on the wrong side of the target. It is 0 or less where the
    target is met, and infinite where the theorem does not apply.
    """

    formula: Callable[[Any], Any]
    # The fixed fields. The varied one holds the last value of its range.
    request: BoundRequest
    field: str
    range: FieldRange
    target: float
    point_microseconds: float

    @classmethod
    def of(
        cls, operation: BoundOperation[Any], fixed: dict[str, Any], field: str, target: float
    ) -> Self:
        """Check the fixed fields, and refuse a search that would take too long."""
        allowed = FieldRange.of(operation.request, field)
        with blaming_fixed():
            fixed = operation.request.restate(fixed, field)
            request = operation.request.parse({**fixed, field: allowed.value(allowed.last)})
        microseconds = request.numeric().microseconds()
        if microseconds * _MIN_POINTS > BUDGET_MICROSECONDS:
            message = "this bound is too costly to search; shorten its lists"
            raise InvalidInput("fixed", message, code="too_many")
        return cls(operation.formula, request, field, allowed, target, microseconds)

    @property
    def _points_per_round(self) -> int:
        """A formula takes many points nearly as fast as one, so a bisection cuts into many."""
        return int(np.clip(BUDGET_MICROSECONDS / self.point_microseconds / 200, 3, 64))

    @property
    def _affordable_points(self) -> int:
        return int(min(_MAX_POINTS, BUDGET_MICROSECONDS / self.point_microseconds / 4))

    def _requests(self, positions: Positions) -> BoundRequest:
        return self.request.numeric({self.field: self.range.values(positions)})

    def _misses(
        self, positions: Positions, *, of_floor: bool = False, up_to: Positions | None = None
    ) -> Floats:
        """The miss at each position.

        With `of_floor`, that of the formula's floor, which is never worse than the bound. With
        `up_to`, that of its ceiling, which is never better than the bound anywhere in that span.
        """
        misses = np.full(len(positions), np.inf)
        allowed = np.flatnonzero(meets_constraints(self._requests(positions), len(positions)))
        for block in blocks(len(allowed), self.point_microseconds):
            points = allowed[block]
            found: BoundValues = self.formula(self._requests(positions[points]))
            value = found.floor() if of_floor and found.floor else found.value
            if up_to is not None and found.ceiling:
                value = found.ceiling(up_to[points].astype(np.float64))
            miss = value - self.target if found.direction == "upper" else self.target - value
            misses[points] = np.where(found.applies & np.isfinite(value), miss, np.inf)
        return misses

    def _starting_positions(self) -> Positions:
        """Positions across the whole range that keep the constraints between fields."""
        span, count = self.range, self._points_per_round
        # A constraint such as errors ≤ n begins at another field's value, so those are tried too.
        fixed = [len(v) if isinstance(v, list) else v for v in vars(self.request).values()]
        values = [value for value in fixed if type(value) in (int, float) and value >= 0]
        if span.is_whole:
            values += [*np.geomspace(1, span.last, 2 * count)]
        else:
            values += [*np.geomspace(1e-12, 1e12, count), *np.linspace(0, 1, count)]
        tried = {span.first, span.last, *map(span.position, values)}
        positions = np.array(sorted(p for p in tried if span.first <= p <= span.last), np.int64)
        requests = self._requests(positions)
        allowed: Positions = positions[meets_constraints(requests, len(positions))]
        if not len(allowed):
            broken = next(each for each in requests.constraints() if not np.all(each.holds))
            raise InvalidInput(f"fixed.{broken.field}", broken.message, code=broken.code)
        return allowed

    def _between(self, start: int, stop: int) -> Positions:
        """Evenly spaced distinct positions, both ends included."""
        parts = min(self._points_per_round, abs(stop - start))
        return np.array([start + (stop - start) * i // parts for i in range(parts + 1)], np.int64)

    def survey(self) -> Survey:
        """Try the whole range. If every position misses, look closer around the best one."""
        positions = self._starting_positions()
        misses = self._misses(positions)
        for _ in range(_MAX_ZOOMS):
            best = int(np.argmin(misses))
            if misses[best] <= 0 or best in (0, len(positions) - 1):
                break
            around = self._between(int(positions[best - 1]), int(positions[best + 1]))
            added = np.setdiff1d(around, positions)
            positions, order = np.unique(np.append(positions, added), return_index=True)
            misses = np.append(misses, self._misses(added))[order]
        return Survey(positions, misses)

    def boundary(self, misses_at: int, meets_at: int, *, of_floor: bool = False) -> int:
        """Bisect between two positions, for one that meets the target beside one that misses."""
        while abs(meets_at - misses_at) > 1:
            positions = self._between(misses_at, meets_at)
            meets = self._misses(positions[1:-1], of_floor=of_floor) <= 0
            first = int(np.argmax(np.append(meets, True)))
            misses_at, meets_at = int(positions[first]), int(positions[first + 1])
        return meets_at

    def first_n(self, meets_at: int) -> tuple[int, int | None]:
        """The first n that meets the target, given one that does, and None.

        If there are too many n to try, the second number is where the scan stopped. No n below it
        meets the target, but one between it and the first number may.
        """
        # The bound cannot meet the target before its floor does, so the scan starts there.
        start = self.boundary(self.range.first - 1, meets_at, of_floor=True)
        stop, count = min(meets_at, start + self._affordable_points), self._points_per_round
        while start < stop:
            sizes = np.arange(start, min(start + count, stop))
            if (meets := self._misses(sizes) <= 0).any():
                return int(sizes[np.argmax(meets)]), None
            start, count = start + len(sizes), 2 * count
        found = self.boundary(start - 1, meets_at)
        return found, None if found == start else start

    def lasting_n(self) -> int | None:
        """The least n from which on the target is always met, or None if none can be proved.

        A bound can step up as n grows, since a count of errors is rounded up. So all n are cut
        into spans, and a span is halved until it lies below the answer so far, or its ceiling
        meets the target. If that is too much work, the answer is larger than need be.
        """
        starts = np.union1d([self.range.first], self._starting_positions())
        largest, ends = starts[-1], np.append(starts[1:] - 1, starts[-1])
        if self._misses(starts[-1:], up_to=ends[-1:])[0] > 0:
            return None
        answer, points = self.range.first, 0
        while len(starts):
            answer = int(np.max(starts[self._misses(starts) > 0] + 1, initial=answer))
            is_open = (ends >= answer) & (ends > starts)
            is_open[is_open] = self._misses(starts[is_open], up_to=ends[is_open]) > 0
            starts, ends = starts[is_open], ends[is_open]
            if (points := points + 2 * len(starts)) > self._affordable_points:
                answer = int(ends.max()) + 1
                break
            middles = (starts + ends) // 2
            starts, ends = np.append(starts, middles + 1), np.append(middles, ends)
        return answer if answer <= largest else None

    def lasting_n_under(self, formula: Callable[[Any], BoundValues | None] | None) -> int | None:
        """`lasting_n` for another formula of the same request, if that formula covers it."""
        if formula is None or formula(self.request.numeric()) is None:
            return None
        return replace(self, formula=formula).lasting_n()
