"""The `prevalence` field, and the metrics that follow from it and from rates within each class."""

from collections.abc import Callable
from typing import Annotated

from pydantic import AfterValidator, Field

from genbound.errors import InvalidInput
from genbound.fields import Real
from genbound.numerics import Values


def _checked(prevalence: float | list[float] | None) -> float | list[float] | None:
    if prevalence is not None:
        low, high = prevalence_range(prevalence)
        if not 0 < low <= high < 1:
            message = "give a share between 0 and 1, such as 0.02, or a range such as [0.01, 0.03]"
            raise InvalidInput("", message, code="out_of_range")
    return prevalence


Prevalence = Annotated[
    Real | Annotated[list[Real], Field(min_length=2, max_length=2)] | None,
    AfterValidator(_checked),
    Field(
        description="The positive class's share of what the model will meet, if the table was "
        "sampled by class and so has another. Give a number, or a range such as [0.01, 0.03]; the "
        "limits then hold for every share in it."
    ),
]


def prevalence_range(prevalence: float | list[float]) -> tuple[float, float]:
    """The two ends of a `prevalence`, which are equal for a single number."""
    ends = prevalence if isinstance(prevalence, list) else [prevalence]
    return ends[0], ends[-1]


def _mean(positives: Values, negatives: Values, prevalence: Values) -> Values:
    return prevalence * positives + (1 - prevalence) * negatives


def _precision(recall: Values, false_positive_rate: Values, prevalence: Values) -> Values:
    return prevalence * recall / _mean(recall, false_positive_rate, prevalence)


def _f1(recall: Values, false_positive_rate: Values, prevalence: Values) -> Values:
    return 2 * prevalence * recall / (prevalence + _mean(recall, false_positive_rate, prevalence))


# Each metric from recall, the false-positive rate and the prevalence. "mean" is any mean, from its
# value among the positives and among the negatives.
AT_PREVALENCE: dict[str, Callable[[Values, Values, Values], Values]] = {
    "precision": _precision,
    "npv": lambda recall, rate, prevalence: _precision(1 - rate, 1 - recall, 1 - prevalence),
    "f1": _f1,
    "accuracy": lambda recall, rate, prevalence: _mean(recall, 1 - rate, prevalence),
    "error": lambda recall, rate, prevalence: _mean(1 - recall, rate, prevalence),
    "selection_rate": _mean,
    "mean": _mean,
}
# Whether each metric falls as its first argument rises, and as its second does.
FALLS_WITH = {
    **dict.fromkeys(("precision", "npv", "f1", "accuracy"), (False, True)),
    **dict.fromkeys(("selection_rate", "mean"), (False, False)),
    "error": (True, False),
}
