"""Closed-form bounds, which need neither the queue nor the store."""

import asyncio
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any

from fastapi import Query, Response
from pydantic import Field

from genbound import files, numerics, plotting
from genbound.bounds.sweeps.plot import BoundPlot, View
from genbound.bounds.sweeps.solve import Solution, Solve
from genbound.bounds.sweeps.sweep import Sweep
from genbound.bounds.sweeps.table import SweepTable
from genbound.operations import catalogue
from genbound.operations.operation import BoundOperation
from genbound.operations.resources import CatalogueEntry
from genbound.results import Bound
from genbound_service import calculations
from genbound_service.bodies import JsonBody
from genbound_service.routing import (
    Call,
    QueryModel,
    described,
    download_headers,
    file_response,
    json_of,
    json_response,
    keyed_router,
)

router = keyed_router()
_INLINE_MICROSECONDS = 2000
_MEDIA_TYPES = {str(k): v for k, v in (files.MEDIA_TYPES | plotting.MEDIA_TYPES).items()}


class SweepQuery(QueryModel):
    """The form of a sweep's answer."""

    format: calculations.SweepFormat | None = Field(
        None, description="The table as `json` (the default) or `csv`; its plot as `svg` or `png`."
    )


class CurveQuery(QueryModel, View, defer_build=False):
    """What a bound's plot shows, and in which form."""

    format: calculations.SweepFormat = Field(
        "json", description="The curves, or the reason for none, as `json`; `csv`, `svg` or `png`."
    )


@cache
def _kernels_loading() -> asyncio.Future[None]:
    """Loading compiled code takes a while, which the event loop must not spend."""
    return asyncio.ensure_future(asyncio.to_thread(numerics.warm_up))


def _add_routes(operation: BoundOperation[Any]) -> None:
    name, own_request = operation.name, json_of(operation.request, operation.example)

    def route(verb: str, answer: Any, purpose: str, *formats: str) -> Callable[[Any], Any]:
        return router.post(
            f"/v1/bounds/{name}/{verb}".removesuffix("/bound"),
            response_model=answer,
            responses=file_response(*(_MEDIA_TYPES[each] for each in formats)) if formats else {},
            **described(verb, operation, purpose),
        )

    def as_file(content: bytes, verb: str, format: str) -> Response:
        headers = download_headers(name, verb, format=format, inline=format != "csv")
        return Response(content, headers=headers, media_type=_MEDIA_TYPES[format])

    @route("bound", Bound, "Evaluate the bound.")
    async def bound(call: Call, body: Annotated[JsonBody, *own_request]) -> Response:
        if not body.is_large:
            request = operation.request.parse(body.fields())
            if request.microseconds() <= _INLINE_MICROSECONDS:
                if not (loading := _kernels_loading()).done():
                    await asyncio.shield(loading)
                return json_response(calculations.to_json(operation.evaluate(request)))
        return json_response(await call.calculate(calculations.bound_answer, name, body))

    @route(
        "sweep", SweepTable, "Evaluate the bound over a grid of any fields.", "csv", "svg", "png"
    )
    async def sweep(
        call: Call,
        query: Annotated[SweepQuery, Query()],
        body: Annotated[JsonBody, *json_of(Sweep, operation.sweep_example)],
    ) -> Response:
        accepts_csv = call.headers.get("accept", "").startswith("text/csv")
        format = query.format or ("csv" if accepts_csv else "json")
        table = await call.calculate(calculations.sweep_answer, name, body, format)
        return as_file(table, "sweep", format)

    @route("solve", Solution, "Find the n, or other field's value, from which it meets a target.")
    async def solve(
        call: Call, body: Annotated[JsonBody, *json_of(Solve, operation.solve_example)]
    ) -> Response:
        return json_response(await call.calculate(calculations.solve_answer, name, body))

    @route("plot", BoundPlot, "Plot the bound through this request's answer.", "csv", "svg", "png")
    async def plot(
        call: Call, query: Annotated[CurveQuery, Query()], body: Annotated[JsonBody, *own_request]
    ) -> Response:
        drawn = await call.calculate(
            calculations.bound_plot_answer, name, body, query, query.format
        )
        return as_file(drawn, "plot", query.format)


for _operation in catalogue.in_order("bounds"):
    _add_routes(catalogue.find_bound(_operation.name))


@router.post("/v1/bounds/{name:path}", include_in_schema=False)
async def unknown_bound(name: str) -> None:
    """Refuse a name that no route has, and list the bounds that there are."""
    catalogue.check_name("bounds", name)


@router.get("/v1/bounds", response_model=list[CatalogueEntry], tags=["catalogue"])
def list_bounds() -> Response:
    """List the bounds, each with its statement, assumptions, source, schema and example."""
    return json_response(calculations.catalogue_answer("bounds"))
