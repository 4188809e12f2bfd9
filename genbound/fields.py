"""The base of every request, and the number types of their fields."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, Strict, ValidationError

from genbound.errors import InvalidInput

_LIMITS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


def _spell_limits(schema: Any) -> None:
    """Pydantic leaves a limit that follows a validator under its own name, such as `le`."""
    if isinstance(schema, dict):
        for ours, standard in _LIMITS.items():
            if isinstance(schema.get(ours), int | float):
                schema[standard] = schema.pop(ours)
        _spell_limits(list(schema.values()))
    elif isinstance(schema, list):
        for child in schema:
            _spell_limits(child)


class Model(BaseModel):
    """Refuses unknown fields, NaN and infinities."""

    model_config = ConfigDict(
        extra="forbid",
        allow_inf_nan=False,
        frozen=True,
        validate_default=True,
        defer_build=True,
        json_schema_extra=_spell_limits,
    )

    @classmethod
    def parse(cls, fields: Any) -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise InvalidInput.from_validation(error.errors(), cls.model_fields) from None


def _whole(value: Any) -> Any:
    if isinstance(value, bool | str):
        raise InvalidInput("", "give a whole number, without quotes", code="wrong_type")
    return value


# An Integer may be written 1e6. Every one is exact as a float. To narrow one of these types,
# write `Annotated[Count, Field(le=10)]`: a limit in `= Field(...)` loses to the type's own.
Integer = Annotated[int, Field(ge=-(2**53), le=2**53), BeforeValidator(_whole)]
Natural = Annotated[int, Field(ge=0, le=2**53), BeforeValidator(_whole)]
Count = Annotated[int, Field(ge=1, le=2**53), BeforeValidator(_whole)]
Real = Annotated[float, Strict()]
Positive = Annotated[Real, Field(gt=0)]
NonNegative = Annotated[Real, Field(ge=0)]
Probability = Annotated[Real, Field(ge=0, le=1)]
Delta = Annotated[
    Real, Field(gt=0, lt=1, description="The chance that the statement is allowed to fail.")
]
Seed = Annotated[Natural, Field(description="Fixes every random draw.")]
