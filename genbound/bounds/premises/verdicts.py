"""What the audits share: checks of their arrays, and the warnings in their answers."""

from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field

from genbound.data.arrays import Array
from genbound.errors import InvalidInput
from genbound.results import Result


class AuditResult(Result):
    warnings: list[str] = Field(
        description="Signs that the arrays are not what they should be. The summary repeats them."
    )


def summarize(verdict: str, warnings: Iterable[str]) -> str:
    return " ".join([verdict, *(f"Warning: {warning}" for warning in warnings)])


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


def check_losses(losses: Array, loss_bound: float, field: str = "losses") -> None:
    least, greatest = extent(losses)
    if least < 0:
        raise InvalidInput(
            field,
            f"holds {least:.6g}, outside the range [0, loss_bound]; give losses, not logits, "
            "margins or log-likelihoods, and shift a loss that can be negative",
        )
    if greatest > loss_bound:
        raise InvalidInput(
            field,
            f"holds {greatest:.9g}, outside the range [0, loss_bound = {loss_bound:.9g}]; set "
            "`loss_bound` to the most that the loss can ever be, not the most seen. Cross-entropy "
            "and squared error have no such limit: clip them, or use the 0-1 loss",
        )


def loss_bound_warnings(losses: Array, loss_bound: float) -> list[str]:
    """A limit with many digits that one loss meets exactly was probably read off the data."""
    if extent(losses)[1] != loss_bound or float(f"{loss_bound:.5g}") == loss_bound:
        return []
    return [
        "`loss_bound` equals the largest loss seen. The answer holds for the loss clipped at that "
        "value, and only if the value was fixed before the losses were seen."
    ]
