"""What a bound's formula takes and gives. One formula serves a request and a whole grid.

A formula reads a request whose numbers are numpy floats, or in a sweep flat arrays of one length.
It runs with numpy's warnings off: an overflow is infinite, and what is undefined is NaN.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from genbound.errors import FaultCode, InvalidInput, NumericalError
from genbound.fields import Model
from genbound.numerics import Values, minimum
from genbound.results import Bound, Condition

_ALMOST_SURE = math.nextafter(1.0, 0.0)
OVERFLOW = "the bound is too large for floating point; a field is extremely large or small"


class Constraint(NamedTuple):
    """A rule between fields. A request that breaks it describes nothing, and is refused."""

    field: str
    holds: Values
    message: str
    code: FaultCode = "out_of_range"


class BoundRequest(Model):
    """The base of every bound's request."""

    def constraints(self) -> Iterable[Constraint]:
        """The rules between this request's fields."""
        return ()

    def microseconds(self) -> float:
        """Roughly what one point of a grid costs, at most."""
        return 2.0

    @classmethod
    def restate(cls, fixed: dict[str, Any], unknown: str) -> dict[str, Any]:
        """The fields to hold fixed while `unknown` varies, given those of a single request."""
        return fixed

    def numeric(self, columns: Mapping[str, Values] | None = None) -> Self:
        """This request as a formula reads it, with `columns` in place of those fields."""
        copy = self.__copy__()
        for name, value in self.__dict__.items():
            if type(value) in (int, float):
                copy.__dict__[name] = np.float64(value)
        copy.__dict__.update(columns or ())
        return copy

    def exactly_one(self, *names: str) -> Constraint:
        """The rule that one of these fields is given, and no more."""
        given = [name for name in names if getattr(self, name) is not None]
        if len(given) > 1:
            return Constraint(given[1], False, f"give this or `{given[0]}`, not both", "conflict")
        others = " or ".join(f"`{name}`" for name in names[1:])
        message = f"this field is required, unless you give {others}"
        return Constraint(names[0], bool(given), message, "required")

    def only_with(self, name: str, needed: str) -> Constraint:
        """The rule that the field `name` is given only together with `needed`."""
        holds = getattr(self, name) is None or getattr(self, needed) is not None
        message = f"this needs `{needed}` as well; add that, or remove this"
        return Constraint(name, holds, message, "conflict")

    def check_constraints(self) -> None:
        """Refuse a single request that breaks a rule between its fields."""
        for field_name, holds, message, code in self.constraints():
            if not holds:
                raise InvalidInput(field_name, message, code=code)


@dataclass(frozen=True)
class Premise:
    """A condition of a theorem. Listed as it is, it is assumed; `check` tests it."""

    name: str
    statement: str

    def check(self, holds: Values, cure: str | Callable[[], str]) -> "Check":
        return Check(self, holds, cure)

    @cached_property
    def condition(self) -> Condition:
        return Condition(name=self.name, statement=self.statement, checked=False, holds=None)

    @cached_property
    def met(self) -> Condition:
        return Condition(name=self.name, statement=self.statement, checked=True, holds=True)


class Check(NamedTuple):
    """A premise that was tested on the request, and what to do if it fails."""

    premise: Premise
    holds: Values
    # A function is called only for a single request that fails, so it may format numbers.
    cure: str | Callable[[], str]

    @property
    def condition(self) -> Condition:
        if self.holds:
            return self.premise.met
        cure = self.cure if isinstance(self.cure, str) else self.cure()
        return self.premise.met.model_copy(update={"holds": False, "cure": cure})


class AlternativeValue(NamedTuple):
    """An alternative. It holds whatever becomes of the checks, and is NaN where it does not."""

    name: str
    value: Values
    note: str


@dataclass(slots=True, kw_only=True)
class BoundValues:
    """What a formula returns. Each number is an array when the request is a whole grid."""

    value: Values
    quantity: str
    # The bound that holds without any theorem.
    trivial: Values
    direction: Literal["upper", "lower"] = "upper"
    published: Values = math.nan
    delta: Values = math.nan
    terms: Mapping[str, Values] = field(default_factory=dict)
    assumed: Sequence[Premise] = ()
    checks: Sequence[Check] = ()
    alternatives: Sequence[AlternativeValue] = ()
    # For a Monte Carlo figure, which is never called certified.
    estimated: bool = False
    standard_error: float | None = None
    interval: Sequence[float] | None = None
    # Narrows the operation's source.
    source: str | None = None
    # For a formula that may rise with n. `floor` is never above `value`, and never rises.
    # `ceiling(last)` is at least the value at every n from this one to `last`.
    floor: Callable[[], Values] | None = None
    ceiling: Callable[[Values], Values] | None = None

    @property
    def applies(self) -> Values:
        holds: Values = np.True_
        for check in self.checks:
            holds = holds & check.holds
        return holds

    @property
    def vacuous(self) -> Values:
        if self.direction == "lower":
            return self.value <= self.trivial
        return self.value >= self.trivial

    @property
    def confidence(self) -> Values:
        return minimum(1 - self.delta, _ALMOST_SURE)

    def bound(self, source: str, **origin: Any) -> Bound:
        """Every Bound is built here. `origin` is its `operation`, `version` and `request`."""
        applies = bool(self.applies)
        status = "estimated" if self.estimated else "certified"
        if applies and not math.isfinite(self.value):
            raise NumericalError(OVERFLOW)
        answer: dict[str, Any] = {
            "status": status if applies else "not_applicable",
            "value": self.value if applies else None,
            "published": finite_or_none(self.published) if applies else None,
            "quantity": self.quantity,
            "direction": self.direction,
            "confidence": finite_or_none(self.confidence),
            "vacuous": bool(self.vacuous) if applies else None,
            "standard_error": self.standard_error if applies else None,
            "interval": self.interval if applies else None,
            "terms": {name: finite_or_none(term) for name, term in self.terms.items()},
            "conditions": [check.condition for check in self.checks]
            + [premise.condition for premise in self.assumed],
            "alternatives": [
                {"name": name, "value": value, "note": note}
                for name, value, note in self.alternatives
                if math.isfinite(value)
            ],
            "source": self.source or source,
            **origin,
        }
        return Bound.model_validate(answer)


def no_ceiling(last: Values) -> Values:
    """For a formula that may rise with n by an amount that is not known."""
    return math.inf


def finite_or_none(number: float) -> float | None:
    """The number as JSON can hold it."""
    return number if math.isfinite(number) else None


def statements(*premises: Premise) -> list[str]:
    """The premises in words, for a declaration's `assumptions`."""
    return [premise.statement for premise in premises]
