"""Makes the queue agree with the store."""

import asyncio
import time
from contextlib import suppress

from genbound.errors import GenboundError
from genbound_workers.logs import ORIGIN, log
from genbound_workers.queue import Queue
from genbound_workers.store import Store
from genbound_workers.store.index import GRACE_SECONDS
from genbound_workers.store.records import LAST_STEP, Ended, IndexLine, Run, Step

# A step on its way from the store to the queue, or from the queue to a slot, arrives within this.
_TRANSIT_SECONDS = 0.5


async def announce(queue: Queue, ended: Ended) -> None:
    """Log a run's end under the id of its submit, and tell every gateway."""
    run, before = ended.run, ORIGIN.set(ended.origin)
    facts = {"experiment": ended.experiment, "seconds": round(ended.seconds, 3)}
    log(f"job {ended.state}", job=run.job, generation=run.generation, owner=run.owner, **facts)
    ORIGIN.reset(before)
    await queue.announce(ended)


async def stop(store: Store, queue: Queue, run: Run, error: GenboundError | None) -> None:
    """End a run from outside: as failed with this error, or else as cancelled."""
    if record := await asyncio.to_thread(store.jobs(run.owner).stop, run, error):
        await queue.cancel(record.steps(run))
        await announce(queue, Ended.of(run, record))


def missing_steps(store: Store, run: Run) -> tuple[list[Step], int]:
    """The shards that have no part yet, or else the last step; and how many have one."""
    snapshot = store.jobs(run.owner).get_run(run)
    if snapshot is None or snapshot.record.ended:
        return [], 0
    finished = store.work(run).finished_shards() if snapshot.record.shards else set()
    missing = [step for step in snapshot.record.steps(run) if step.number not in finished]
    return missing or [Step(run, LAST_STEP)], len(finished)


async def recover(store: Store, queue: Queue) -> None:
    """Queue, oldest first, whatever is accepted and unfinished but unknown to the queue."""
    listed = await asyncio.to_thread(_unfinished, store)
    await queue.replace_lost_turns({run.owner for run in listed})
    if not listed or not (suspects := await queue.unknown(listed)):
        return
    await asyncio.sleep(_TRANSIT_SECONDS)
    for run, had_begun in (await queue.unknown(suspects) or {}).items():
        steps, finished = await asyncio.to_thread(missing_steps, store, run)
        if finished:
            await queue.restore_finished(run, finished)
        if steps:
            await queue.push(steps, first=had_begun)
        else:
            await asyncio.to_thread(_close, store, run, listed[run])


def _unfinished(store: Store) -> dict[Run, IndexLine]:
    owners = store.blobs.folders("unfinished")
    listed = [(each, owner) for owner in owners for each in store.jobs(owner).index.unfinished()]
    return {index_line.run(owner): index_line for index_line, owner in sorted(listed)}


def _close(store: Store, run: Run, index_line: IndexLine) -> None:
    """A run is listed just before it is accepted, and until just after it has ended."""
    jobs = store.jobs(run.owner)
    is_old = time.time() - index_line.created_microseconds / 1e6 > GRACE_SECONDS
    snapshot = jobs.get_run(run)
    # On a full disk this waits for a later round, and the other runs are still recovered.
    with suppress(OSError):
        if snapshot and snapshot.record.ended:
            jobs.settle(run, snapshot.record)
            jobs.abandon(index_line)
        elif snapshot is None and (is_old or jobs.is_deleted(run)):
            jobs.abandon(index_line)
