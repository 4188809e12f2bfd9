"""What the audits share: checks of their arrays, and the warnings in their answers."""

from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field

from genbound.bounds.premises.held_out import checked_bound
from genbound.data.arrays import Array
from genbound.results import Result

_WARNING = "Warning: "


class AuditResult(Result):
    """A result that can warn about its inputs."""

    warnings: list[str] = Field(
        description="Signs that the arrays are not what they should be. The summary repeats them."
    )


def summarize(verdict: str, warnings: Iterable[str]) -> str:
    """A summary: the lines of `verdict`, and then a line for each warning."""
    return "\n".join([verdict, *(f"{_WARNING}{warning}" for warning in warnings)])


def findings(result: AuditResult) -> list[str]:
    """The lines of a result's summary, without its warnings."""
    return [line for line in result.summary.split("\n") if not line.startswith(_WARNING)]


class NumberOrArray(Array):
    """A single number is an array of one."""

    inline_schema: ClassVar[dict[str, Any]] = {"type": ["number", "array"], "items": {}}

    @classmethod
    def of(cls, value: Any) -> Self:
        return super().of([value] if isinstance(value, int | float | np.number) else value)


def extent(array: Array) -> tuple[float, float]:
    """The least and the greatest entry of an array of finite numbers."""
    assert array.info.minimum is not None
    assert array.info.maximum is not None
    return array.info.minimum, array.info.maximum


def are_zero_one(losses: Array) -> bool:
    """Whether every entry is 0 or 1, from the array's description alone."""
    least, greatest = extent(losses)
    return bool(losses.info.integral and least >= 0 and greatest <= 1)


def check_losses(losses: Array, loss_bound: float | None) -> None:
    """Refuse losses outside [0, `loss_bound`], or without a bound unless all are 0 or 1."""
    checked_bound(extent(losses), are_zero_one(losses), loss_bound, "losses")


def loss_bound_warnings(losses: Array, loss_bound: float | None) -> list[str]:
    """A limit with many digits that one loss meets exactly was probably read off the data."""
    if (
        loss_bound is None
        or extent(losses)[1] != loss_bound
        or float(f"{loss_bound:.5g}") == loss_bound
    ):
        return []
    return [
        "`loss_bound` equals the largest loss seen. The answer holds for the loss clipped at that "
        "value, and only if the value was fixed before the losses were seen."
    ]
