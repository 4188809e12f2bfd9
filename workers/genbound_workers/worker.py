"""A worker: its slots, and the chores that one process does for a whole cluster."""

import asyncio
import os
import signal
import time
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, TypeAlias

from genbound_workers import dispatch
from genbound_workers.logs import as_problem, log
from genbound_workers.processes import Child
from genbound_workers.queue import Queue, open_queue
from genbound_workers.settings import WorkerSettings
from genbound_workers.slot import Slot
from genbound_workers.store import Store, removal
from genbound_workers.store.index import GRACE_SECONDS
from genbound_workers.tracing import exporting_spans

Chore: TypeAlias = Callable[[], Coroutine[Any, Any, None]]
# A process that stalls for less in the middle of a chore is not taken for dead.
_STALL_SECONDS = 4
_SCRATCH_SECONDS = 600
# Past the drain, how long slots may take to sign off from a Redis that does not answer.
_SIGN_OFF_SECONDS = 4


async def _repeat_in_cluster(queue: Queue, name: str, chore: Chore, seconds: float) -> None:
    """Whichever process asks first does the chore, and then none does until it is due again."""
    held = max(seconds, _STALL_SECONDS)
    while True:
        if await queue.reserve(name, held):
            started, doing = time.monotonic(), asyncio.create_task(chore())
            try:
                while not (await asyncio.wait([doing], timeout=held / 4))[0]:
                    await queue.reserve(name, held, renew=True)
                doing.result()
            except Exception as error:
                as_problem(error)
            finally:
                doing.cancel()
            rest = min(max(seconds, 3 * (time.monotonic() - started)), 5 * seconds)
            await queue.reserve(name, rest, renew=True)
        await asyncio.sleep(min(seconds / 4, 60))


async def sweep_store(store: Store, queue: Queue, seconds: float) -> None:
    """Sweep until cancelled. Each sweep has a process of its own, whose memory is given back."""

    async def sweep() -> None:
        child, started = Child(store.settings), time.monotonic()
        try:
            reviewed = await child.call(removal.sweep, store)
        finally:
            child.kill()
        log("store swept", reviewed=reviewed, seconds=round(time.monotonic() - started, 3))

    await asyncio.sleep(min(seconds, 60))
    await _repeat_in_cluster(queue, "sweep", sweep, seconds)


async def _sweep_scratch(store: Store) -> None:
    while True:
        try:
            await asyncio.to_thread(removal.sweep_scratch, store, GRACE_SECONDS)
        except OSError as error:
            as_problem(error)
        await asyncio.sleep(_SCRATCH_SECONDS)


def stop_on_signals(stopping: asyncio.Event) -> None:
    """Set the event on SIGTERM or Ctrl-C."""
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)


async def _serve(slots: list[Slot], queue: Queue, lease: float, stopping: asyncio.Event) -> None:
    try:
        await asyncio.gather(*(slot.start() for slot in slots))
        await queue.deliver([slot.take_turn for slot in slots], lease, stopping)
    finally:
        for slot in slots:
            slot.kill()


async def work(store: Store, queue: Queue, stopping: asyncio.Event) -> None:
    """Run slots until told to stop, then drain them."""
    slots = [Slot(store, queue) for _ in range(store.settings.workers)]
    recover = partial(dispatch.recover, store, queue)
    lease = store.settings.lease_seconds
    serving = asyncio.create_task(_serve(slots, queue, lease, stopping))
    if slots:
        # If they fail, the process must not go on as if it could work.
        serving.add_done_callback(lambda _: stopping.set())
    async with asyncio.TaskGroup() as group:
        chores = [
            group.create_task(_repeat_in_cluster(queue, "recovery", recover, lease / 4)),
            group.create_task(_sweep_scratch(store)),
        ]
        await stopping.wait()
        for slot in slots:
            slot.drain()
        for chore in chores:
            chore.cancel()
    if (await asyncio.wait([serving], timeout=store.settings.drain_seconds + _SIGN_OFF_SECONDS))[1]:
        # pydocket waits for a silent Redis without end, even when cancelled. The store has it all.
        log("stopped without signing off from redis", "warning")
        os._exit(0)
    serving.result()


async def run_worker(settings: WorkerSettings) -> None:
    """A worker without a gateway, until SIGTERM or Ctrl-C."""
    store, stopping = Store(settings), asyncio.Event()
    stop_on_signals(stopping)
    log("worker started", slots=settings.workers, store=store.id)
    with exporting_spans():
        async with open_queue(settings.redis, store.id) as queue:
            await work(store, queue, stopping)
