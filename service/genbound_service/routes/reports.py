"""Reports: an answer as one HTML file."""

from typing import Annotated, Any

from fastapi import Path, Response

from genbound.errors import Conflict, NotFound
from genbound_service import calculations
from genbound_service.bodies import JsonBody
from genbound_service.routes.jobs import StoredJob
from genbound_service.routing import (
    Call,
    download_headers,
    file_response,
    json_of,
    keyed_router,
    problems,
)

router = keyed_router("reports")
_HTML = file_response("text/html")
_NO_SCRIPTS = {
    "content-security-policy": "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
}


def _html(page: str, *words: str) -> Response:
    headers = download_headers(*words, "report", format="html", inline=True) | _NO_SCRIPTS
    return Response(page, headers=headers, media_type="text/html")


@router.get(
    "/v1/jobs/{id}/report", response_class=Response, responses=_HTML | problems(NotFound, Conflict)
)
async def get_report(call: Call, job: StoredJob) -> Response:
    """Get a job's report: its verdict, tables, plots, assumptions, inputs and version."""
    if job.record.state != "succeeded":
        raise Conflict("only a job that has succeeded has a report; poll the job for its state")
    page = await call.calculate(calculations.job_report, call.gateway.store, job.run)
    return _html(page, job.record.experiment, job.run.job[:8])


@router.post(
    "/v1/bounds/{name}/report",
    response_class=Response,
    responses=_HTML | problems(NotFound),
)
async def report_bound(
    call: Call,
    name: Annotated[str, Path(description="The bound's name.", examples=["test-set"])],
    body: Annotated[JsonBody, *json_of(dict[str, Any], {"n": 10_000, "errors": 84})],
) -> Response:
    """Evaluate a bound, and answer with its report."""
    return _html(await call.calculate(calculations.bound_report, name, body), name)
