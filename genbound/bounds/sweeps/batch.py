"""Many unrelated requests for bounds. Those of one shape share a call of their formula."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import orjson

from genbound.bounds.sweeps.grid import blocks, meets_constraints
from genbound.errors import GenboundError
from genbound.numerics import Values
from genbound.operations.batches import BoundCall
from genbound.operations.catalogue import find_bound
from genbound.operations.formula import BoundRequest, BoundValues, finite_or_none
from genbound.operations.operation import BoundOperation
from genbound.results import Bound

# Requests by their places in the batch.
_Requests: TypeAlias = dict[int, BoundRequest]
_Answers: TypeAlias = Iterator[tuple[int, bytes | GenboundError]]
_NUMBERS = (int, float)
# Fewer requests than this are quicker one by one.
_SMALLEST_GROUP = 4


def evaluate_batch(calls: Sequence[Any]) -> _Answers:
    """For each `BoundCall`'s fields, in any order: its place, and its Bound in JSON or an error."""
    groups: dict[tuple[str, object], _Requests] = defaultdict(dict)
    for place, unchecked in enumerate(calls):
        try:
            call = BoundCall.parse(unchecked)
            request = find_bound(call.bound).request.parse(call.fields)
        except GenboundError as error:
            yield place, error
        else:
            groups[call.bound, _shape(request)][place] = request
    for (name, _), requests in groups.items():
        operation = find_bound(name)
        if len(requests) >= _SMALLEST_GROUP:
            for place, answer in _evaluate_together(operation, requests):
                del requests[place]
                yield place, answer
        for place, request in requests.items():
            try:
                yield place, operation.evaluate(request).model_dump_json().encode()
            except GenboundError as error:
                yield place, error


def _shape(request: BoundRequest) -> object:
    """All of a request but the single numbers that may differ within a group."""
    shape = [0 if type(value) in _NUMBERS else value for value in vars(request).values()]
    return orjson.dumps(shape + [getattr(request, name) for name in request.quoted])


def _evaluate_together(operation: BoundOperation[Any], requests: _Requests) -> _Answers:
    """Leaves out those that break a limit or fail a check, which need words of their own."""
    places, first = np.array(list(requests)), next(iter(requests.values()))
    columns = {
        name: np.array([getattr(each, name) for each in requests.values()], dtype=np.float64)
        for name, value in vars(first).items()
        if type(value) in _NUMBERS and name not in first.quoted
    }

    def at(rows: Values) -> BoundRequest:
        return first.numeric({name: column[rows] for name, column in columns.items()})

    with np.errstate(all="ignore"):
        allowed = meets_constraints(at(slice(None)), len(places))
        if not (rows := np.flatnonzero(allowed)).size:
            return
        for block in blocks(len(rows), at(rows).microseconds()):
            try:
                figures = operation.formula(at(rows[block]))
            except GenboundError:
                continue
            block_places = places[rows[block]]
            applies = np.broadcast_to(
                figures.applies & np.isfinite(figures.value), block_places.shape
            )
            if applies.any():
                own = {place: requests[place] for place in block_places[applies].tolist()}
                model = operation.evaluate(next(iter(own.values())))
                yield from zip(own, _like(model, figures, applies, own.values()), strict=True)


def _like(
    model: Bound, figures: BoundValues, rows: Values, requests: Iterable[BoundRequest]
) -> Iterator[bytes]:
    """The answers for some rows of `figures`. They differ from the first only in their numbers."""

    def listed(values: Values, kind: type = float) -> Any:
        return np.broadcast_to(values, rows.shape)[rows].astype(kind).tolist()

    shared = model.model_dump()
    shared["conditions"] = orjson.Fragment(orjson.dumps(shared["conditions"]))
    values, published = listed(figures.value), listed(figures.published)
    confidences, vacuous = listed(figures.confidence), listed(figures.vacuous, bool)
    terms = {name: listed(term) for name, term in figures.terms.items()}
    others = [(name, listed(other), note) for name, other, note in figures.alternatives]
    for row, request in enumerate(requests):
        # orjson writes what is not finite as null.
        headline = {
            "value": values[row],
            "confidence": finite_or_none(confidences[row]),
            "vacuous": vacuous[row],
        }
        yield orjson.dumps(
            {
                **shared,
                **headline,
                "published": published[row],
                "terms": {name: term[row] for name, term in terms.items()},
                "alternatives": [
                    {"name": name, "value": other[row], "note": note}
                    for name, other, note in others
                    if math.isfinite(other[row])
                ],
                "request": {name: v for name, v in vars(request).items() if v is not None},
                "summary": model.model_copy(update=headline).summary,
            }
        )
