"""Jobs as the API shows them: what the store holds, with the progress that the queue knows."""

import re
import time
from datetime import UTC, datetime
from typing import Any

import orjson

from genbound.errors import NotFound
from genbound_service.routing import Call
from genbound_workers.queue import Queue
from genbound_workers.store.jobs import Snapshot

JOB_PATTERN = "^[0-9a-f]{32}$"
_JOB = re.compile(JOB_PATTERN)
# The event of a job's end is lost if Redis is down.
_RECHECK_SECONDS = 0.5
_NO_ROOM = "room on the store's disk, which is full; delete some jobs or data sets"


def _time(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


async def outline(queue: Queue, snapshot: Snapshot, cached: bool = False) -> dict[str, Any]:
    """The fields of a JobOutline."""
    record = snapshot.record
    state, progress = record.state, float(record.state == "succeeded")
    activity = None if record.ended else await queue.activity(snapshot.run)
    if activity and (share := activity.progress(record.shards)) is not None:
        state, progress = "running", share
    return {
        "id": snapshot.run.job,
        "experiment": record.experiment,
        "version": record.version,
        "state": state,
        "done": record.ended,
        "progress": progress,
        "waiting_for": _NO_ROOM if activity and activity.lacks_room else None,
        "cached": cached,
        "created_at": _time(record.created_microseconds / 1e6),
        "finished_at": _time(record.finished),
        "expires_at": _time(snapshot.expires),
        "pinned": snapshot.pinned,
        "plots": record.plot_names,
        "error": orjson.Fragment(record.answer) if state == "failed" else None,
    }


async def whole(call: Call, snapshot: Snapshot, cached: bool = False) -> bytes:
    """A Job. Its request and result are copied as stored, so older versions stay readable."""
    if snapshot.is_brief:
        jobs = call.gateway.store.jobs(call.owner)
        snapshot = _found(await call.gateway.read(call.owner, jobs.get, snapshot.run.job))
    record, job = snapshot.record, await outline(call.gateway.queue, snapshot, cached)
    job["request"] = orjson.Fragment(record.request)
    job["result"] = orjson.Fragment(record.answer) if record.state == "succeeded" else None
    return orjson.dumps(job, option=orjson.OPT_UTC_Z)


async def find(call: Call, job: str) -> Snapshot:
    """One of the caller's jobs. A large result is left in the store until `whole` needs it."""
    gateway, is_id = call.gateway, _JOB.fullmatch(job)
    jobs = gateway.store.jobs(call.owner)
    return _found(await gateway.read(call.owner, jobs.get_brief, job) if is_id else None)


def _found(snapshot: Snapshot | None) -> Snapshot:
    if snapshot is None:
        raise NotFound("there is no such job; if it was deleted or has expired, submit it again")
    return snapshot


async def after_waiting(call: Call, snapshot: Snapshot, deadline: float) -> Snapshot:
    """The job once it has ended, the monotonic `deadline` has passed, or either side leaves."""
    while not snapshot.record.ended and (left := deadline - time.monotonic()) > 0:
        await call.gateway.waiters.wait(snapshot.run, min(left, _RECHECK_SECONDS))
        snapshot = await find(call, snapshot.run.job)
        if snapshot.record.ended or call.gateway.stopping.is_set() or await call.is_disconnected():
            break
    return snapshot
