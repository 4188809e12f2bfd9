"""How a result's figures are rounded for people to read. Each field's type says how.

People quote what they see, so a limit is rounded to its safe side, and a rule not at all.
"""

from collections.abc import Iterator, Mapping
from enum import Enum, auto
from functools import cache
from typing import Annotated, Any, get_args

from pydantic import BaseModel

from genbound.reports.quoting import quote


class Rounding(Enum):
    """Marks a float, or a list of floats. A plain `float` is a measurement, rounded to nearest."""

    DOWN = auto()
    UP = auto()
    OUTWARD = auto()
    NEVER = auto()


LowerLimit = Annotated[float, Rounding.DOWN]
UpperLimit = Annotated[float, Rounding.UP]
Interval = Annotated[list[float], Rounding.OUTWARD]
# A threshold or a target: rounded, it would state another rule than the one that was certified.
Exact = Annotated[float, Rounding.NEVER]


def figure_text(number: float, kinds: tuple[Any, ...]) -> str:
    """The number in a few digits, given all that its field's annotation mentions."""
    if Rounding.DOWN in kinds:
        return quote(number, "lower")
    if Rounding.UP in kinds:
        return quote(number, "upper")
    # Where text is allowed too, the number is a name. Of an unknown field, no side is safe.
    is_measurement = float in kinds and Rounding.NEVER not in kinds and str not in kinds
    return f"{number:.4g}" if is_measurement else repr(number)


def kinds_of_part(kinds: tuple[Any, ...], name: str) -> tuple[Any, ...]:
    """All that is mentioned by the annotation of one part of a model, or of a dictionary."""
    models = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)]
    if not models:
        return kinds
    return tuple(kind for model in models for kind in _kinds_by_field(model).get(name, ()))


@cache
def _kinds_by_field(model: type[BaseModel]) -> Mapping[str, tuple[Any, ...]]:
    return {
        field.alias or name: (*_mentioned(field.annotation), *field.metadata)
        for name, field in model.model_fields.items()
    }


def _mentioned(annotation: Any) -> Iterator[Any]:
    arguments = get_args(annotation)
    # The keys of a dictionary are no part of its values.
    for argument in arguments[1:] if getattr(annotation, "__origin__", 0) is dict else arguments:
        yield from _mentioned(argument)
    if not arguments:
        yield annotation
