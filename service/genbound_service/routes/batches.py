"""Many bounds, or many jobs, in one call."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Annotated

from fastapi import Response
from fastapi.responses import StreamingResponse

from genbound.errors import Malformed, NotFound
from genbound.operations.batches import BatchAnswer, BatchRequest, PollAnswer, PollRequest
from genbound_service import calculations, job_views
from genbound_service.answers import CHUNK_BYTES
from genbound_service.bodies import JsonBody
from genbound_service.calculations import polled_ids
from genbound_service.routes.jobs import MAY_WAIT, deadline
from genbound_service.routing import JSON, Call, json_of, json_response, keyed_router
from genbound_workers.store.jobs import Snapshot

router = keyed_router("batches")
_JOBS_AT_ONCE = 16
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
    ids = await call.calculate(polled_ids, body) if body.is_large else polled_ids(body)
    return call.paced(_polled(call, ids, until), StreamingResponse((), media_type=JSON))


async def _polled(call: Call, ids: list[str], until: float) -> AsyncGenerator[bytes, None]:
    """A PollAnswer in pieces, so that no more than one large result is in memory at a time."""

    async def after_waiting(id: str) -> Snapshot | NotFound:
        try:
            return await job_views.after_waiting(call, await job_views.find(call, id), until)
        except NotFound as error:
            return error

    async def outcome(job: Snapshot | NotFound) -> bytes:
        try:
            answer = job if isinstance(job, NotFound) else await job_views.whole(call, job)
        except NotFound as error:
            answer = error
        return calculations.outcome(answer)

    piece, separator = b'{"results":[', b""
    # A group is left only once its jobs have ended or time is up, so no state in it goes stale.
    for start in range(0, len(ids), _JOBS_AT_ONCE):
        for job in await asyncio.gather(*map(after_waiting, ids[start : start + _JOBS_AT_ONCE])):
            piece, separator = b"".join([piece, separator, await outcome(job)]), b","
            if len(piece) > CHUNK_BYTES:
                yield piece
                piece = b""
        if await call.is_disconnected():
            raise Malformed("the connection closed before the answer was ready")
    yield piece + b"]}"
