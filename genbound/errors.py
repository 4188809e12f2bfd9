"""The exception tree. Each class is one kind of RFC 9457 problem."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, Literal, cast

from pydantic import BaseModel, Field

# The kinds of fault in a request. Callers branch on these, so none is ever renamed.
FaultCode = Literal[
    "required",  # The field must be given, or another field needs it.
    "unknown_field",
    "conflict",  # Two fields do not go together.
    "wrong_type",  # Such as text for a number, or fractions for classes.
    "wrong_shape",  # An array has the wrong axes, or two arrays differ in length.
    "out_of_range",
    "unknown_name",  # No column, class, group, metric, sheet or data set has that name.
    "missing_values",  # Cells are empty, NaN or infinite.
    "repeated",  # An id, a name or a row occurs twice.
    "same_data",  # One column or array has two roles.
    "mismatch",  # Two inputs disagree in their ids, columns or classes.
    "ambiguous",  # Two readings would give different answers, and the field settles it.
    "premise",  # The data contradicts what a certificate assumes.
    "too_few",
    "too_many",
    "unreadable",  # A file is damaged, cut short, or not what it seems.
    "unsupported",
    "invalid",  # None of the above.
]


class FieldFault(BaseModel):
    """What is wrong with one field of a request."""

    field: str = Field(description="The path of the field at fault, such as `train.x`.")
    message: str = Field(description="What is wrong with it, and the cure.")
    code: str = Field(
        "invalid", description="The kind of fault, such as `required`. Its spelling is stable."
    )
    choices: list[str] | None = Field(
        None,
        description="Of a workbook's `sheet`: the names to choose from.",
        exclude_if=lambda choices: choices is None,
    )


class Problem(BaseModel):
    """An RFC 9457 problem document."""

    type: str = Field(description="A stable name for this kind of problem.")
    title: str
    status: int
    detail: str = Field(description="The cause and the cure.")
    errors: list[FieldFault] = []
    request_id: str | None = Field(
        None, description="The request's `X-Request-ID`, which finds it in the service's log."
    )


class GenboundError(Exception):
    """The base of every error that genbound raises. `problem` is its form over HTTP."""

    status: ClassVar[int] = 500
    title: ClassVar[str] = "Internal error"
    # Set on an error that a service answered with.
    request_id: str | None = None

    def __init__(self, detail: str, faults: Iterable[FieldFault] = ()) -> None:
        super().__init__(detail)
        self.faults = list(faults)

    @classmethod
    def problem_type(cls) -> str:
        return "urn:genbound:" + cls.title.lower().replace(" ", "-")

    @property
    def problem(self) -> Problem:
        return Problem(
            type=self.problem_type(),
            title=self.title,
            status=self.status,
            detail=str(self),
            errors=self.faults,
            request_id=self.request_id,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return from_problem, (self.problem,)


class InvalidInput(GenboundError, ValueError):
    """A request that cannot be served as written. `message` gives the cause and the cure."""

    status = 422
    title = "Invalid input"

    def __init__(
        self,
        field: str,
        message: str,
        others: Iterable[FieldFault] = (),
        *,
        code: FaultCode = "invalid",
        choices: list[str] | None = None,
    ) -> None:
        fault = FieldFault(field=field, message=message, code=code, choices=choices)
        self._describe([fault, *others])

    def _describe(self, faults: list[FieldFault]) -> None:
        super().__init__("; ".join(f"{each.field}: {each.message}" for each in faults), faults)

    @classmethod
    def from_validation(
        cls, errors: Iterable[Mapping[str, Any]], known: Iterable[str] = ()
    ) -> "InvalidInput":
        """Restate pydantic's errors, without echoing the caller's data."""
        error = cls.__new__(cls)
        error._describe([_fault(each, known) for each in list(errors)[:20]])
        return error

    @property
    def field(self) -> str:
        """The first field at fault."""
        return self.faults[0].field

    @property
    def code(self) -> str:
        """The kind of the first fault: one of `FaultCode`."""
        return self.faults[0].code


@contextmanager
def as_invalid_input(field: str, code: FaultCode = "wrong_type") -> Iterator[None]:
    """Restates a ValueError, such as an array's reason for refusing a value, as this field's."""
    try:
        yield
    except ValueError as error:
        if isinstance(error, InvalidInput) and not error.field:
            fault = error.faults[0]
            raise InvalidInput(field, fault.message, code=cast(FaultCode, fault.code)) from None
        raise InvalidInput(field, str(error), code=code) from None


# By the end of the name of pydantic's type of error.
_PYDANTIC_CODES: dict[tuple[str, ...], FaultCode] = {
    ("missing",): "required",
    ("extra_forbidden",): "unknown_field",
    ("_than", "_than_equal", "finite_number"): "out_of_range",
    ("too_short",): "too_few",
    ("too_long",): "too_many",
    ("literal_error", "enum", "union_tag_invalid"): "unknown_name",
    ("_type", "_parsing", "int_from_float", "value_error"): "wrong_type",
}


def _fault(error: Mapping[str, Any], known: Iterable[str]) -> FieldFault:
    cause = error.get("ctx", {}).get("error")
    path = [str(part)[:100] for part in error["loc"]]
    message = error["msg"].removeprefix("Value error, ")
    codes = (code for ends, code in _PYDANTIC_CODES.items() if error["type"].endswith(ends))
    code: str = next(codes, "invalid")
    if isinstance(cause, InvalidInput):
        # A validator of one field leaves the name empty, since the location has it.
        path += [cause.field] if cause.field else []
        message, code = cause.faults[0].message, cause.code
    elif error["type"] == "extra_forbidden":
        choices = ", ".join(known) if len(path) == 1 else ""
        message = "unknown field; remove it" + (f" or use one of: {choices}" if choices else "")
    elif error["type"] in ("greater_than_equal", "less_than_equal"):
        # Pydantic writes a limit such as 1e-40 out in full.
        message = re.sub(r"[\d.]{20,}$", lambda digits: f"{float(digits[0]):g}", message)
    elif error["type"] == "missing":
        message = "this field is required; add it"
    return FieldFault(field=".".join(path) or "body", message=message, code=code)


class NumericalError(GenboundError, ArithmeticError):
    """The arithmetic could not reach an answer that is safe to report."""

    status = 422
    title = "Numerical trouble"


class Malformed(GenboundError, ValueError):
    """A request's body cannot be parsed."""

    status = 400
    title = "Malformed request"


class Unauthorized(GenboundError):
    """The API key is missing or wrong."""

    status = 401
    title = "Unauthorized"


class Forbidden(GenboundError):
    """The request may not be made, whoever makes it."""

    status = 403
    title = "Forbidden"


class NotFound(GenboundError, LookupError):
    """No operation, job or data set has that name."""

    status = 404
    title = "Not found"


class Conflict(GenboundError):
    """The job or data set is not in a state that allows this."""

    status = 409
    title = "Conflict"


class Damaged(GenboundError):
    """Something stored no longer matches its checksum, or is missing."""

    status = 410
    title = "Damaged data"


class TooLarge(GenboundError):
    """The request passes a limit on size, memory or work."""

    status = 413
    title = "Too large"


class TooMany(GenboundError):
    """The caller has too much under way, and may try again later."""

    status = 429
    title = "Too many requests"


class Crashed(GenboundError):
    """The process that did the work died."""

    title = "Process died"


class Unavailable(GenboundError):
    """The service, or something that it needs, does not answer."""

    status = 503
    title = "Unavailable"


def from_problem(problem: Problem) -> GenboundError:
    """The exception that a problem document stands for."""
    kinds = {kind.problem_type(): kind for kind in GenboundError.__subclasses__()}
    kind = kinds.get(problem.type, GenboundError)
    error = kind.__new__(kind)
    GenboundError.__init__(error, problem.detail, problem.errors)
    error.request_id = problem.request_id
    return error
