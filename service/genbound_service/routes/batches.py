"""Many bounds, or many jobs, in one call."""

import asyncio
from typing import Annotated

from fastapi import Response

from genbound.errors import NotFound
from genbound.operations.batches import BatchAnswer, BatchRequest, PollAnswer, PollRequest
from genbound_service import calculations, job_views
from genbound_service.bodies import JsonBody
from genbound_service.calculations import polled_ids
from genbound_service.routes.jobs import MAY_WAIT, deadline
from genbound_service.routing import Call, json_of, json_response, keyed_router

router = keyed_router("batches")
_JOBS_AT_ONCE = 32
_BATCH_EXAMPLE = {
    "requests": [
        {"bound": "test-set", "fields": {"n": 10_000, "errors": 84}},
        {"bound": "cmi", "fields": {"n": 1000, "cmi": 5}},
    ]
}


def _results(outcomes: list[bytes]) -> Response:
    """Joined in one go, since a batch's answer has many megabytes."""
    pieces = [piece for outcome in outcomes if outcome for piece in (b",", outcome)]
    return json_response(b"".join([b'{"results":[', *pieces[1:], b"]}"]))


@router.post("/v1/batch", response_model=BatchAnswer)
async def batch(
    call: Call, body: Annotated[JsonBody, *json_of(BatchRequest, _BATCH_EXAMPLE)]
) -> Response:
    """Evaluate up to 10,000 requests for any bounds. Each has its own result or problem."""
    # A large batch takes both of the processes that one owner can have.
    parts = 2 if body.is_large else 1
    calculating = (call.calculate(calculations.batch_answer, body, n, parts) for n in range(parts))
    return _results(await asyncio.gather(*calculating))


@router.post("/v1/jobs/poll", response_model=PollAnswer, openapi_extra=MAY_WAIT)
async def poll_jobs(
    call: Call,
    body: Annotated[JsonBody, *json_of(PollRequest, {"ids": ["0123456789abcdef" * 2]})],
) -> Response:
    """Get up to 1,000 jobs. With `Prefer: wait=N` the answer waits until all have ended."""
    until = deadline(call)

    async def outcome(id: str) -> bytes:
        try:
            job = await job_views.after_waiting(call, await job_views.find(call, id), until)
        except NotFound as error:
            return calculations.outcome(error)
        return calculations.outcome(await job_views.whole(call.gateway.queue, job))

    ids = await call.calculate(polled_ids, body) if body.is_large else polled_ids(body)
    call.release_body()
    outcomes: list[bytes] = []
    # A group is left only once its jobs have ended or time is up, so no state in it goes stale.
    for start in range(0, len(ids), _JOBS_AT_ONCE):
        outcomes += await asyncio.gather(*map(outcome, ids[start : start + _JOBS_AT_ONCE]))
    return _results(outcomes)
