"""Watching, listing and removing jobs."""

import re
import time
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Annotated, Any

import orjson
from fastapi import Depends, Path, Query, Response
from pydantic import Field

from genbound import plotting
from genbound.errors import Damaged, NotFound, TooLarge
from genbound.operations.resources import AnyJob, JobPage, State
from genbound_service import calculations, job_views
from genbound_service.routing import (
    Call,
    QueryModel,
    download_headers,
    file_response,
    json_response,
    keyed_router,
    problems,
)
from genbound_workers import dispatch
from genbound_workers.logs import log
from genbound_workers.store import removal
from genbound_workers.store.datasets import Datasets
from genbound_workers.store.jobs import Snapshot
from genbound_workers.store.records import ENDED_STATES, Record

router = keyed_router("jobs")
_MISSING = problems(NotFound)
_LONGEST_WAIT = 3600
_WAIT = re.compile(r'(?i)(?:^|[,;\s])wait\s*=\s*"?([0-9]+(?:\.[0-9]+)?)')
_PREFER = {
    "name": "Prefer",
    "in": "header",
    "required": False,
    "schema": {"type": "string", "examples": ["wait=30"]},
    "description": "`wait=N` holds the answer until the job ends or N seconds pass "
    f"(at most {_LONGEST_WAIT}).",
}
# Declares the header that `deadline` reads. As a handler's parameter it would cost a tenth more.
MAY_WAIT = {"parameters": [_PREFER]}
_ID = Path(
    description="The job's id.",
    examples=["0123456789abcdef" * 2],
    json_schema_extra={"pattern": job_views.JOB_PATTERN},
)


class JobsQuery(QueryModel):
    """Which jobs to list."""

    state: State | None = None
    experiment: str | None = Field(None, pattern="^[a-z-]{1,100}$", examples=["sparse-encode"])
    limit: int = Field(50, ge=1, le=1000, description="The most jobs on a page.")
    cursor: str | None = Field(
        None,
        pattern=r"^[0-9]{16}\.[0-9a-f]{32}\.[0-9]{1,9}\.[a-z-]{1,100}$",
        description="The `next_cursor` of the page before.",
    )


class PlotQuery(QueryModel):
    """How to draw a job's plot."""

    format: plotting.PlotFormat = "svg"


def deadline(call: Call) -> float:
    """The monotonic time until which the caller prefers to wait. The first `wait` counts."""
    wait = _WAIT.search(",".join(call.headers.getlist("prefer")))
    return time.monotonic() + min(float(wait[1]), _LONGEST_WAIT) if wait else 0.0


async def _find(call: Call, id: Annotated[str, _ID]) -> Snapshot:
    job = await job_views.find(call, id)
    call.scope["job"] = id
    return job


StoredJob = Annotated[Snapshot, Depends(_find)]


async def _show(call: Call, job: Snapshot) -> Response:
    return json_response(await job_views.whole(call, job))


@router.get("/v1/jobs/{id}", response_model=AnyJob, responses=_MISSING, openapi_extra=MAY_WAIT)
async def get_job(call: Call, id: Annotated[str, _ID]) -> Response:
    """Get a job, in any state."""
    job = await job_views.after_waiting(call, await _find(call, id), deadline(call))
    return await _show(call, job)


def _list_entries(
    datasets: Datasets, outlines: list[tuple[Snapshot, dict[str, Any]]]
) -> list[dict[str, Any]]:
    """Adds to each outline the other fields of a ListedJob."""

    @cache
    def filename(dataset: str) -> str | None:
        try:
            return datasets.describe(dataset).filename
        except (NotFound, Damaged):
            return None

    def details(record: Record) -> dict[str, Any]:
        result = orjson.loads(record.answer) if record.state == "succeeded" else {}
        filenames = {name for name in map(filename, record.inputs) if name}
        return {"summary": result.get("summary"), "filenames": sorted(filenames)}

    return [outline | details(job.record) for job, outline in outlines]


@router.get("/v1/jobs", response_model=JobPage)
async def list_jobs(call: Call, query: Annotated[JobsQuery, Query()]) -> Response:
    """List your jobs, newest first."""
    gateway = call.gateway
    stored: list[str] = [query.state if query.state in ENDED_STATES else "queued"]
    snapshots = gateway.store.jobs(call.owner).newest_first(
        stored if query.state else ["queued", *ENDED_STATES], query.experiment, query.cursor or ""
    )

    def next_briefs() -> list[Snapshot]:
        batch = islice(snapshots, query.limit + 1)
        return [replace(each, record=each.record.brief()) for each in batch]

    found: list[tuple[Snapshot, dict[str, Any]]] = []
    while len(found) <= query.limit:
        if not (batch := await call.in_thread(next_briefs)):
            break
        for each in batch:
            outline = await job_views.outline(gateway.queue, each)
            if query.state in (None, outline["state"]):
                found.append((each, outline))
    shown, cursor = found[: query.limit], None
    if len(found) > query.limit:
        last, _ = shown[-1]
        cursor = str(last.record.index_line(last.run))
    entries = await call.in_thread(_list_entries, gateway.store.datasets(call.owner), shown)
    page = {"jobs": entries, "next_cursor": cursor}
    return json_response(orjson.dumps(page, option=orjson.OPT_UTC_Z))


async def _cancel(call: Call, job: Snapshot) -> None:
    async with call.gateway.threads.one(call.owner):
        await dispatch.stop(call.gateway.store, call.gateway.queue, job.run, None)


@router.post("/v1/jobs/{id}/cancel", response_model=AnyJob, responses=_MISSING)
async def cancel_job(call: Call, job: StoredJob) -> Response:
    """Stop a job. One that has ended stays as it is."""
    await _cancel(call, job)
    return await _show(call, await _find(call, job.run.job))


@router.delete("/v1/jobs/{id}", status_code=204, response_class=Response, responses=_MISSING)
async def delete_job(call: Call, job: StoredJob) -> None:
    """Stop a job and forget it, with the arrays of its result."""
    await _cancel(call, job)
    await call.in_thread(removal.delete_job, call.gateway.store, job.run)
    log("job deleted", job=job.run.job, owner=call.owner)


async def _set_pin(call: Call, job: str, pinned: bool) -> Response:
    await call.in_thread(call.gateway.store.jobs(call.owner).pin, job, pinned)
    return await _show(call, await _find(call, job))


@router.put("/v1/jobs/{id}/pin", response_model=AnyJob, responses=_MISSING)
async def pin_job(call: Call, job: StoredJob) -> Response:
    """Keep a job's result until it is unpinned or deleted."""
    return await _set_pin(call, job.run.job, True)


@router.delete("/v1/jobs/{id}/pin", response_model=AnyJob, responses=_MISSING)
async def unpin_job(call: Call, job: StoredJob) -> Response:
    """Let a job's result expire again, a whole term from now."""
    return await _set_pin(call, job.run.job, False)


@router.get(
    "/v1/jobs/{id}/plots/{plot}",
    response_class=Response,
    responses=file_response(*plotting.MEDIA_TYPES.values()) | problems(NotFound, TooLarge),
)
async def get_plot(
    call: Call,
    job: StoredJob,
    plot: Annotated[str, Path(description="One of the job's `plots`.", examples=["roc"])],
    query: Annotated[PlotQuery, Query()],
) -> Response:
    """Draw one of a job's `plots`."""
    record, format = job.record, query.format
    if plot not in record.plot_names:
        names = ", ".join(record.plot_names) or "none"
        raise NotFound(f"the job has no such plot; it has: {names}")
    picture = await call.calculate(
        calculations.plot_answer, call.gateway.store, job.run, plot, format
    )
    headers = download_headers(record.experiment, job.run.job[:8], plot, format=format, inline=True)
    return Response(picture, headers=headers, media_type=plotting.MEDIA_TYPES[format])
