"""From a request's body to a job: a new one, a live one that it joins, or an earlier result."""

from contextlib import suppress

from genbound.errors import Damaged, GenboundError, NotFound, TooLarge, TooMany
from genbound_service import bodies
from genbound_service.calculations import Taken, find_or_accept
from genbound_service.gateway import Gateway
from genbound_workers.logs import log
from genbound_workers.store.jobs import Snapshot

_MAX_KNOWN_REQUESTS = 1024


async def submit(gateway: Gateway, owner: str, name: str, body: bytes) -> tuple[Snapshot, bool]:
    """The job, and whether it is an earlier run's result."""
    taken = await _known(gateway, owner, name, body) or await _take(gateway, owner, name, body)
    run, record = taken.snapshot.run, taken.snapshot.record
    if not taken.is_new:
        gateway.metrics.submitted(name, "cached" if record.ended else "joined")
    else:
        gateway.metrics.submitted(name, "new")
        gateway.storage.add(owner, len(body))
        await gateway.queue.push(record.steps(run))
        log("job accepted", job=run.job, generation=run.generation, owner=owner, experiment=name)
    return taken.snapshot, record.ended


async def _known(gateway: Gateway, owner: str, name: str, body: bytes) -> Taken | None:
    """The same bytes name the same job, so a repeat needs no parsing."""
    if len(body) > bodies.INLINE_BYTES or (owner, name, body) not in gateway.known_requests:
        return None
    gateway.known_requests.move_to_end((owner, name, body))
    job, inputs = gateway.known_requests[owner, name, body]
    with suppress(NotFound, Damaged):
        for dataset in inputs:
            await gateway.read(owner, gateway.store.datasets(owner).describe, dataset)
        snapshot = await gateway.read(owner, gateway.store.jobs(owner).get_brief, job)
        # A brief one does not show whether the result is damaged, which a submit must repair.
        if snapshot and snapshot.reusable and not snapshot.is_brief:
            return Taken(snapshot, False, inputs)
    return None


async def _take(gateway: Gateway, owner: str, name: str, body: bytes) -> Taken:
    # An owner at a limit is still answered from the cache, so the refusal is only passed on.
    refusal: GenboundError | None = None
    try:
        await gateway.storage.check(owner, len(body))
        await gateway.unfinished.check(owner, 1)
        # Added at once, so that a burst of submits does not all find the same room.
        gateway.unfinished.add(owner, 1)
    except (TooMany, TooLarge) as error:
        refusal = error
    arguments = gateway.store, gateway.settings, owner, name, body, refusal
    if len(body) > bodies.INLINE_BYTES:
        return await gateway.readers.call(owner, find_or_accept, *arguments)
    if _may_name_data(body):
        taken = await gateway.readers.call(owner, find_or_accept, *arguments)
    else:
        taken = await gateway.in_thread(owner, find_or_accept, *arguments)
    gateway.known_requests[owner, name, body] = taken.snapshot.run.job, taken.inputs
    if len(gateway.known_requests) > _MAX_KNOWN_REQUESTS:
        gateway.known_requests.popitem(last=False)
    return taken


def _may_name_data(body: bytes) -> bool:
    """Whether the body may refer to a data set, perhaps with an escape in the key's name.

    Checking such a request may load its arrays, which only a process with a memory limit may do.
    """
    return b'"dataset"' in body or b"\\u" in body
