"""Evaluates a bound at many points at once, for sweeps and searches."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any, cast

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, TypeAdapter, ValidationError

from genbound.errors import FaultCode, InvalidInput
from genbound.operations.formula import BoundRequest

# The most work that one sweep or search may be estimated at.
BUDGET_MICROSECONDS = 2e6
# Points go in blocks of about this much work, which bounds the memory of a formula's arrays.
_BLOCK_MICROSECONDS = 1e5


def known_field(model: type[BoundRequest], name: str, path: str) -> None:
    """Refuse a name that is not one of the bound's fields."""
    if name not in model.model_fields:
        raise InvalidInput(
            path,
            f"unknown field; use one of: {', '.join(model.model_fields)}",
            code="unknown_field",
        )


@cache
def _column_type(model: type[BoundRequest], name: str) -> TypeAdapter[list[Any]]:
    field = model.model_fields[name]
    entry: Any = Annotated[(field.annotation, *field.metadata, None)]
    return TypeAdapter(list[entry], config=ConfigDict(allow_inf_nan=False))


def valid_values(model: type[BoundRequest], name: str, values: list[Any], path: str) -> list[Any]:
    """The values as the field reads them. One that the field would refuse is refused."""
    try:
        return _column_type(model, name).validate_python(values)
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidInput.from_validation([{**first, "loc": (path, first["loc"][0])}]) from None


@cache
def number_schema(model: type[BoundRequest], name: str) -> Mapping[str, Any] | None:
    """The JSON Schema of the numbers that this field takes, if it takes any."""
    forms = [model.model_json_schema()["properties"][name]]
    for form in forms:
        if form.get("type") in ("integer", "number"):
            return dict(form)
        forms += form.get("anyOf", []) + form.get("oneOf", [])
    return None


@contextmanager
def blaming_fixed() -> Iterator[None]:
    """Name the faults of a bound's own request by their place in a sweep or a search."""
    try:
        yield
    except InvalidInput as error:
        first, *others = (
            fault.model_copy(update={"field": f"fixed.{fault.field}"}) for fault in error.faults
        )
        raise InvalidInput(
            first.field, first.message, others, code=cast(FaultCode, first.code)
        ) from None


def blocks(points: int, microseconds: float) -> Iterator[slice]:
    """Slices of the points, each small enough for one call of a formula."""
    size = max(1, int(_BLOCK_MICROSECONDS / microseconds))
    return (slice(start, start + size) for start in range(0, points, size))


def meets_constraints(request: BoundRequest, points: int) -> NDArray[np.bool_]:
    """Which points of a grid keep the rules between fields."""
    holds = np.ones(points, dtype=bool)
    for constraint in request.constraints():
        holds &= constraint.holds
    return holds
