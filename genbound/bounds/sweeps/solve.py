"""Solves a bound for one field: how large n must be for a target, or how far another may go.

As in `search`, a *position* is an integer that stands for a value of the field (n is its own), and
a *miss* is how far the bound falls short of the target: 0 or less where the target is met.
"""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from genbound.bounds.sweeps.search import Survey, TargetSearch
from genbound.errors import NumericalError
from genbound.fields import Model, NonNegative
from genbound.operations.catalogue import find_bound
from genbound.operations.operation import POWER, BoundOperation
from genbound.reports.display import Displayed
from genbound.reports.quoting import quote, quote_confidence
from genbound.reports.rounding import Exact
from genbound.results import Bound

End = Literal["least", "largest"]


class Solve(Model):
    """A target for a bound's value, and the field to vary in order to meet it."""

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
    """The value of the varied field at which the bound meets the target."""

    summary: str = Field(description="The answer in plain words.")
    field: str
    target: Exact
    reached: bool = Field(description="Whether any value of the field meets the target.")
    answer: int | Exact | None = Field(
        description="The field's limit. For n, the least from which on the target is always met."
    )
    limit: End | None = Field(description="Which end the answer is.")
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


@np.errstate(all="ignore")
def solve(operation: BoundOperation[Any], request: Solve) -> Solution:
    """Find where the bound meets the target, and check the answer by evaluating it there."""
    field, target = request.field or _default_field(operation, request), request.target
    search = TargetSearch.of(operation, request.fixed, field, target)
    survey = search.survey()
    held = search.request.model_dump(exclude={field}, exclude_none=True)
    solution_fields: dict[str, Any] = {"field": field, "target": target, "held_fixed": held}
    holding = f" Held fixed: {_listed(held)}."
    if not (survey.misses <= 0).any():
        closest, words = _closest_miss(operation, search, survey)
        return Solution(
            summary=words + holding,
            reached=False,
            answer=None,
            limit=None,
            bound=closest,
            **solution_fields,
        )

    end, position = _end_of_good_values(search, survey)
    words = f"The {end} {field} that reaches {target} is {search.range.value(position)}"
    caveats = ""
    if (field, end) == ("n", "least"):
        first, ruled_out_below = search.first_n(position)
        lasting, powered = search.lasting_n(), search.lasting_n_under(operation.on_a_fresh_draw)
        solution_fields |= {
            "first_reached": first,
            "ruled_out_below": ruled_out_below,
            "n_for_90_percent_power": powered,
        }
        position, caveats = lasting or first, _sample_size_caveats(first, lasting, powered)
        words = f"From n = {position}, the bound reaches {target}"

    bound = _bound_at(operation, search, position)
    sign = 1 if bound.direction == "upper" else -1
    if bound.value is None or sign * (bound.value - target) > 0:
        raise NumericalError("the answer failed its check; move the target slightly")
    words += f"; its value there is {quote(bound.value, bound.direction, 6)}"
    if bound.confidence is not None:
        words += f", with {quote_confidence(bound.confidence)} confidence"
    return Solution(
        summary=f"{words}.{caveats}{holding}",
        reached=True,
        answer=search.range.value(position),
        limit=end,
        bound=bound,
        **solution_fields,
    )


def _default_field(operation: BoundOperation[Any], request: Solve) -> str:
    """n, if the bound needs it and the request leaves it out. Otherwise the bound's own choice."""
    n = operation.request.model_fields.get("n")
    return "n" if n and n.is_required() and "n" not in request.fixed else operation.unknown


def _bound_at(operation: BoundOperation[Any], search: TargetSearch, position: int) -> Bound:
    varied = {search.field: search.range.value(position)}
    return operation.evaluate(search.request.model_copy(update=varied))


def _end_of_good_values(search: TargetSearch, survey: Survey) -> tuple[End, int]:
    """The least position that meets the target; or the largest, if the smallest values meet it."""
    positions, misses = survey.positions.tolist(), survey.misses
    first, last = np.flatnonzero(misses <= 0)[[0, -1]]
    if first > 0:
        return "least", search.boundary(positions[first - 1], positions[first])
    if last < len(positions) - 1:
        return "largest", search.boundary(positions[last + 1], positions[last])
    # Every value meets it, so the answer is the end of the range where the bound is worse.
    if search.field == "n" or misses[-1] < misses[0]:
        return "least", positions[0]
    return "largest", positions[-1]


def _sample_size_caveats(first: int, lasting: int | None, powered: int | None) -> str:
    """The sentences that qualify an answer for n.

    `first` is the first n that meets the target. From `lasting` on, every n does. From `powered`
    on, a fresh test set does with probability at least `POWER`.
    """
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
    return words


def _closest_miss(
    operation: BoundOperation[Any], search: TargetSearch, survey: Survey
) -> tuple[Bound | None, str]:
    """For a target that no value meets: the best bound that was found, and the words to say so."""
    # Of equally good positions, the last is the likeliest to meet a theorem's condition on n.
    closest = int(survey.positions[::-1][np.argmin(survey.misses[::-1])])
    words = f"No {search.field} reaches {search.target}."
    try:
        bound = _bound_at(operation, search, closest)
    except NumericalError:
        return None, f"{words} The bound is too large for floating point."
    if bound.value is None:
        cures = " ".join(each.cure for each in bound.conditions if each.cure)
        return bound, f"{words} The theorem applies at none of the values tried. {cures}"
    value, figure = search.range.value(closest), quote(bound.value, bound.direction, 6)
    if value > 1e12:
        words += f" However large {search.field} is, the bound gets no better than about {figure}."
        return bound, words
    return bound, f"{words} At {search.field} = {value} it comes closest, with {figure}."


def _listed(fields: dict[str, Any]) -> str:
    return ", ".join(
        f"{name} = {'the list given' if isinstance(value, list) else value}"
        for name, value in fields.items()
    )


def solve_bound(name: str, /, target: float, field: str | None = None, **fixed: Any) -> Solution:
    """Solve in this process: `solve_bound("test-set", 0.01, error_rate=0.005)`."""
    return solve(find_bound(name), Solve.parse({"fixed": fixed, "target": target, "field": field}))
