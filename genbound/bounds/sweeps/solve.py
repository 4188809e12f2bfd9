"""The n from which on a bound meets a target, or the limit of another field."""

import sys
from collections.abc import Callable
from copy import copy
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from genbound.bounds.sweeps.grid import (
    BUDGET_MICROSECONDS,
    blaming_fixed,
    blocks,
    known_field,
    meets_constraints,
    number_schema,
)
from genbound.errors import InvalidInput, NumericalError
from genbound.fields import Model, NonNegative
from genbound.numerics.notation import Floats
from genbound.operations.catalogue import find_bound
from genbound.operations.formula import BoundRequest, BoundValues
from genbound.operations.operation import POWER, BoundOperation
from genbound.reports.display import Displayed
from genbound.reports.quoting import quote, quote_confidence
from genbound.results import Bound

# A whole number, or the bits of a float: for floats that are not negative, the order is the same.
Ranks = NDArray[np.int64]

# A search evaluates about this many points, besides those that a formula that steps needs.
_LEAST_PROBES = 300
_MOST_POINTS = 200_000
_ZOOMS = 6


class Solve(Model):
    fixed: dict[str, Any] = Field(
        default_factory=dict,
        max_length=32,
        description="The bound's fields. The one that is varied may be left out.",
    )
    target: NonNegative = Field(
        description="The value to reach: an upper bound at most this, a lower bound at least this."
    )
    field: str | None = Field(
        None,
        max_length=100,
        description="The field to vary. By default n; a few bounds have a more natural choice, "
        "which their example shows.",
    )


class Solution(Model, Displayed):
    summary: str = Field(description="The answer in plain words.")
    field: str
    target: float
    reached: bool = Field(description="Whether any value of the field meets the target.")
    answer: int | float | None = Field(
        description="The field's limit. For n, the least from which on the target is always met."
    )
    limit: Literal["least", "largest"] | None = Field(description="Which end the answer is.")
    held_fixed: dict[str, Any] = Field(description="The other fields, defaults included.")
    bound: Bound | None = Field(
        description="The bound at the answer, evaluated afresh; if none, the closest it came."
    )
    n_for_90_percent_power: int | None = Field(
        None,
        description="For a test set yet to be drawn, whose errors will vary by luck: the n from "
        "which it meets the target at least 90% of the time, if `error_rate` is the true risk.",
    )
    first_reached: int | None = Field(
        None,
        description="The first n that meets the target. If the bound steps up now and then as n "
        "grows, some n between this and `answer` miss it.",
    )
    ruled_out_below: int | None = Field(
        None,
        description="Set if there were too many n to try: none below this meets the target, but "
        "one between it and `first_reached` may.",
    )


class _Line:
    """The bound as a function of one field."""

    def __init__(self, operation: BoundOperation[Any], request: Solve, field: str) -> None:
        model: type[BoundRequest] = operation.request
        known_field(model, field, "field")
        schema = number_schema(model, field)
        if schema is None:
            raise InvalidInput("field", "this field is not a number; choose one that is")
        self.operation, self.field, self.target = operation, field, request.target
        self.formula: Callable[[Any], Any] = operation.formula
        self.whole = schema["type"] == "integer"
        self.low = self.rank(max(0, schema.get("minimum", 0))) + int("exclusiveMinimum" in schema)
        top = schema.get("maximum", schema.get("exclusiveMaximum", sys.float_info.max))
        self.high = self.rank(top) - int("exclusiveMaximum" in schema)
        with blaming_fixed():
            fixed = operation.request.restate(request.fixed, field)
            self.base = operation.request.parse({**fixed, field: self.number(self.high)})
        self.cost = self.base.numeric().microseconds()
        if self.cost * _LEAST_PROBES > BUDGET_MICROSECONDS:
            raise InvalidInput("fixed", "this bound is too costly to search; shorten its lists")
        self.width = int(np.clip(BUDGET_MICROSECONDS / self.cost / 200, 3, 64))
        self.affordable = int(min(_MOST_POINTS, BUDGET_MICROSECONDS / self.cost / 4))

    def rank(self, number: float) -> int:
        return int(number if self.whole else np.float64(number).view(np.int64))

    def number(self, rank: int) -> int | float:
        return rank if self.whole else float(np.int64(rank).view(np.float64))

    def _at(self, ranks: Ranks) -> Any:
        numbers = ranks.astype(np.float64) if self.whole else ranks.view(np.float64)
        return self.base.numeric({self.field: numbers})

    def valid(self, ranks: Ranks) -> NDArray[np.bool_]:
        return meets_constraints(self._at(ranks), len(ranks))

    def shortfall(self, ranks: Ranks, floor: bool = False, until: Ranks | None = None) -> Floats:
        """How far each point misses the target: infinitely where there is no bound.

        Or how far the formula's floor does, or its ceiling from each point `until` another.
        """
        shortfall, valid = np.full(len(ranks), np.inf), np.flatnonzero(self.valid(ranks))
        for block in blocks(len(valid), self.cost):
            figures: BoundValues = self.formula(self._at(ranks[valid[block]]))
            value = figures.floor() if floor and figures.floor else figures.value
            if until is not None and figures.ceiling:
                value = figures.ceiling(until[valid[block]].astype(np.float64))
            miss = value - self.target if figures.direction == "upper" else self.target - value
            shortfall[valid[block]] = np.where(figures.applies & np.isfinite(value), miss, np.inf)
        return shortfall

    def probes(self) -> Ranks:
        """Valid points over the whole domain. Limits between fields begin at the others' values."""
        others = [len(v) if isinstance(v, list) else v for v in self.base.__dict__.values()]
        marks = [self.rank(v) for v in others if type(v) in (int, float) and v >= 0]
        if self.whole:
            spread = np.geomspace(1, self.high, 2 * self.width)
        else:
            spread = np.append(np.geomspace(1e-12, 1e12, self.width), np.linspace(0, 1, self.width))
        ranks = [self.low, self.high, *marks, *map(self.rank, spread)]
        probes = np.array(sorted({r for r in ranks if self.low <= r <= self.high}), dtype=np.int64)
        valid: Ranks = probes[self.valid(probes)]
        if not len(valid):
            broken = next(each for each in self._at(probes).constraints() if not np.all(each.holds))
            raise InvalidInput(f"fixed.{broken.field}", broken.message)
        return valid

    def survey(self) -> tuple[Ranks, Floats]:
        """Probes in order, and their shortfalls. If all miss, it looks closer at a dip."""
        probes = self.probes()
        shortfall = self.shortfall(probes)
        for _ in range(_ZOOMS):
            best = int(np.argmin(shortfall))
            if shortfall[best] <= 0 or best in (0, len(probes) - 1):
                break
            more = np.setdiff1d(self.between(int(probes[best - 1]), int(probes[best + 1])), probes)
            probes, order = np.unique(np.append(probes, more), return_index=True)
            shortfall = np.append(shortfall, self.shortfall(more))[order]
        return probes, shortfall

    def between(self, start: int, stop: int) -> Ranks:
        """Evenly spaced distinct points, both ends included."""
        parts = min(self.width, abs(stop - start))
        return np.array([start + (stop - start) * i // parts for i in range(parts + 1)], np.int64)

    def edge(self, fails: int, meets: int, floor: bool = False) -> int:
        """The point that meets the target next to one that fails, as near `fails` as is found."""
        while abs(meets - fails) > 1:
            ranks = self.between(fails, meets)
            inner = self.shortfall(ranks[1:-1], floor) <= 0
            first = int(np.argmax(np.append(inner, True)))
            fails, meets = int(ranks[first]), int(ranks[first + 1])
        return meets

    def first(self, meets: int) -> tuple[int, int | None]:
        """The first n that meets the target, and where the scan for it gave up, if it did."""
        # A formula that steps cannot meet the target before its floor does.
        start, size = self.edge(self.low - 1, meets, floor=True), self.width
        stop = min(meets, start + self.affordable)
        while start < stop:
            ranks = np.arange(start, min(start + size, stop))
            if (met := self.shortfall(ranks) <= 0).any():
                return int(ranks[np.argmax(met)]), None
            start, size = start + len(ranks), 2 * size
        found = self.edge(start - 1, meets)
        return found, None if found == start else start

    def lasting(self) -> int | None:
        """The n from which on the target is always met; a larger one if that is too much work.

        Ranges of n are halved until each lies below the answer, or its ceiling meets the target.
        """
        starts = np.union1d([self.low], self.probes())
        top, lasts = starts[-1], np.append(starts[1:] - 1, starts[-1])
        if self.shortfall(starts[-1:], until=lasts[-1:])[0] > 0:
            return None
        answer, points = self.low, 0
        while len(starts):
            answer = int(np.max(starts[self.shortfall(starts) > 0] + 1, initial=answer))
            doubtful = (lasts >= answer) & (lasts > starts)
            doubtful[doubtful] = self.shortfall(starts[doubtful], until=lasts[doubtful]) > 0
            starts, lasts = starts[doubtful], lasts[doubtful]
            if (points := points + 2 * len(starts)) > self.affordable:
                answer = int(lasts.max()) + 1
                break
            middles = (starts + lasts) // 2
            starts, lasts = np.append(starts, middles + 1), np.append(middles, lasts)
        return answer if answer <= top else None

    def with_power(self) -> int | None:
        """`lasting`, for data that is yet to be drawn."""
        formula = self.operation.on_a_fresh_draw
        if formula is None or formula(self.base.numeric()) is None:
            return None
        line = copy(self)
        line.formula = formula
        return line.lasting()

    def bound(self, rank: int) -> Bound:
        return self.operation.evaluate(self.base.model_copy(update={self.field: self.number(rank)}))


def _unknown(operation: BoundOperation[Any], request: Solve) -> str:
    n = operation.request.model_fields.get("n")
    return "n" if n and n.is_required() and "n" not in request.fixed else operation.unknown


def _sample_size(line: _Line, meets: int) -> tuple[int, dict[str, int | None], str]:
    """The answer for n, the other sizes that a Solution gives, and the words about those."""
    first, ruled_out = line.first(meets)
    lasting, powered = line.lasting(), line.with_power()
    sizes = {
        "first_reached": first,
        "ruled_out_below": ruled_out,
        "n_for_90_percent_power": powered,
    }
    words = ""
    if powered is not None:
        words += (
            f" That is if the test shows this very error rate. For a {POWER:.0%} chance (power) "
            f"that a fresh test set reaches the target, use n = {powered} or more."
        )
    if lasting is None:
        words += " It may miss the target again at a larger n."
    elif first < lasting:
        words += f" Some smaller n reach it too, such as {first}, but not all above them do."
    return lasting or first, sizes, words


def _limit(
    line: _Line, probes: Ranks, shortfall: Floats
) -> tuple[Literal["least", "largest"], int]:
    """If the target is met at the field's low end, the largest value; otherwise the least."""
    (met,) = np.nonzero(shortfall <= 0)
    first, last = met[0], met[-1]
    if first > 0:
        return "least", line.edge(int(probes[first - 1]), int(probes[first]))
    if last < len(probes) - 1:
        return "largest", line.edge(int(probes[last + 1]), int(probes[last]))
    if line.field == "n" or shortfall[-1] < shortfall[0]:
        return "least", int(probes[0])
    return "largest", int(probes[-1])


def _listed(fields: dict[str, Any]) -> str:
    return ", ".join(
        f"{name} = {'the list given' if isinstance(value, list) else value}"
        for name, value in fields.items()
    )


def _unreached(line: _Line, probes: Ranks, shortfall: Floats) -> tuple[Bound | None, str]:
    closest = int(probes[len(probes) - 1 - np.argmin(shortfall[::-1])])
    words = f"No {line.field} reaches {line.target}."
    try:
        bound = line.bound(closest)
    except NumericalError:
        return None, f"{words} The bound is too large for floating point."
    words += f" At {line.field} = {line.number(closest)}"
    if bound.value is not None:
        return bound, f"{words} it comes closest, with {quote(bound.value, bound.direction, 6)}."
    cures = " ".join(each.cure for each in bound.conditions if each.cure)
    return bound, f"{words}, as at every value tried, the theorem does not apply. {cures}"


def _checked(line: _Line, rank: int) -> Bound:
    bound = line.bound(rank)
    sign = 1 if bound.direction == "upper" else -1
    if bound.value is None or sign * (bound.value - line.target) > 0:
        raise NumericalError("the answer failed its check; move the target slightly")
    return bound


@np.errstate(all="ignore")
def solve(operation: BoundOperation[Any], request: Solve) -> Solution:
    field = request.field or _unknown(operation, request)
    line = _Line(operation, request, field)
    probes, shortfall = line.survey()
    held = line.base.model_dump(exclude={field}, exclude_none=True)
    shared: dict[str, Any] = {"field": field, "target": line.target, "held_fixed": held}
    holding = f" Held fixed: {_listed(held)}."
    if not (shortfall <= 0).any():
        closest, words = _unreached(line, probes, shortfall)
        return Solution(
            summary=words + holding, reached=False, answer=None, limit=None, bound=closest, **shared
        )
    limit, rank = _limit(line, probes, shortfall)
    words, more = f"The {limit} {field} that reaches {line.target} is {line.number(rank)}", ""
    if (field, limit) == ("n", "least"):
        rank, sizes, more = _sample_size(line, rank)
        shared |= sizes
        words = f"From n = {rank}, the bound reaches {line.target}"
    bound = _checked(line, rank)
    words += f"; its value there is {quote(bound.number(), bound.direction, 6)}"
    if bound.confidence is not None:
        words += f", with {quote_confidence(bound.confidence)} confidence"
    return Solution(
        summary=f"{words}.{more}{holding}",
        reached=True,
        answer=line.number(rank),
        limit=limit,
        bound=bound,
        **shared,
    )


def solve_bound(name: str, /, target: float, field: str | None = None, **fixed: Any) -> Solution:
    """Solve in this process: `solve_bound("test-set", 0.01, error_rate=0.005)`."""
    return solve(find_bound(name), Solve.parse({"fixed": fixed, "target": target, "field": field}))
