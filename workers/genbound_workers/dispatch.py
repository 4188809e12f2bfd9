"""Makes the queue agree with the store."""

import asyncio
import time
from collections.abc import Sequence

from genbound.errors import GenboundError
from genbound_workers.logs import log
from genbound_workers.queue import LAST_STEP, Ended, Queue
from genbound_workers.store import Store
from genbound_workers.store.records import Listing, Record, Run
from genbound_workers.store.removal import GRACE_SECONDS


def first_steps(record: Record) -> Sequence[int]:
    return range(record.shards) or [LAST_STEP]


async def announce(queue: Queue, ended: Ended) -> None:
    await queue.end(ended)
    run = ended.run
    facts = {"experiment": ended.experiment, "seconds": round(ended.seconds, 3)}
    log(f"job {ended.state}", job=run.job, generation=run.generation, owner=run.owner, **facts)


async def stop(store: Store, queue: Queue, run: Run, error: GenboundError | None) -> None:
    """End a run from outside: as failed with this error, or else as cancelled."""
    if record := await asyncio.to_thread(store.jobs(run.owner).stop, run, error):
        await announce(queue, Ended.of(run, record))


async def advance(store: Store, queue: Queue, run: Run) -> None:
    """Queue the shards that have no part yet, or else the merge."""
    if steps := await asyncio.to_thread(_missing_steps, store, run):
        await queue.push(run, steps, first=list(steps) == [LAST_STEP])


def _missing_steps(store: Store, run: Run) -> Sequence[int]:
    snapshot = store.jobs(run.owner).get_run(run)
    if snapshot is None or snapshot.record.ended:
        return []
    finished = store.work(run).finished_shards() if snapshot.record.shards else set()
    return [step for step in first_steps(snapshot.record) if step not in finished] or [LAST_STEP]


async def recover(store: Store, queue: Queue) -> None:
    """Queue, oldest first, whatever is accepted and unfinished but unknown to the queue."""
    listed = await asyncio.to_thread(_unfinished, store)
    for run in await queue.unknown(listed):
        if steps := await asyncio.to_thread(_missing_steps, store, run):
            await queue.push(run, steps)
        else:
            await asyncio.to_thread(_close, store, run, listed[run])


def _unfinished(store: Store) -> dict[Run, Listing]:
    owners = store.blobs.folders("unfinished")
    listed = [(each, owner) for owner in owners for each in store.jobs(owner).index.unfinished()]
    return {listing.run(owner): listing for listing, owner in sorted(listed)}


def _close(store: Store, run: Run, listing: Listing) -> None:
    """A run is listed just before it is accepted, and until just after it has ended."""
    jobs = store.jobs(run.owner)
    abandoned = time.time() - listing.created_microseconds / 1e6 > GRACE_SECONDS
    snapshot = jobs.get_run(run)
    if snapshot.record.ended if snapshot else abandoned or jobs.is_buried(run):
        jobs.settle(listing)
