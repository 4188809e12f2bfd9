"""A worker: its slots, its presence in the queue, and recovery from the store."""

import asyncio
import signal
import time
from collections.abc import Awaitable, Callable
from functools import partial

from genbound_workers import dispatch
from genbound_workers.faults import as_problem
from genbound_workers.logs import log
from genbound_workers.queue import Queue, open_queue
from genbound_workers.settings import WorkerSettings
from genbound_workers.slot import Slot
from genbound_workers.store import Store, open_store
from genbound_workers.store.removal import GRACE_SECONDS, sweep_scratch

_RECOVERY_SECONDS = 2


async def repeat(chore: Callable[[], Awaitable[object]], seconds: float) -> None:
    """Do a chore until cancelled, leaving it at most a twentieth of the time."""
    while True:
        started = time.monotonic()
        try:
            await chore()
        except Exception as error:
            as_problem(error)
        await asyncio.sleep(min(max(seconds, 20 * (time.monotonic() - started)), 5 * seconds))


def stop_on_signals(stopping: asyncio.Event) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)


async def work(store: Store, queue: Queue, stopping: asyncio.Event) -> None:
    """Run slots until told to stop, then drain them."""
    slots = [Slot(store, queue) for _ in range(store.settings.workers)]

    async def attend() -> None:
        while True:
            await queue.attend([slot.name for slot in slots if slot.child.alive])
            await asyncio.sleep(0.5)

    async with asyncio.TaskGroup() as group:
        chores = [
            group.create_task(attend()),
            group.create_task(repeat(partial(dispatch.recover, store, queue), _RECOVERY_SECONDS)),
        ]
        for slot in slots:
            group.create_task(slot.serve())
        await stopping.wait()
        for chore in chores:
            chore.cancel()
        for slot in slots:
            slot.drain()
        queue.wake()
        await queue.attend([slot.name for slot in slots], present=False)


async def run_worker(settings: WorkerSettings) -> None:
    """A worker without a gateway, until SIGTERM or Ctrl-C."""
    store = open_store(settings)
    queue = open_queue(settings.redis, store.id)
    stopping = asyncio.Event()
    stop_on_signals(stopping)
    log("worker started", slots=settings.workers, store=store.id)
    tidy = partial(asyncio.to_thread, sweep_scratch, store, GRACE_SECONDS)
    async with asyncio.TaskGroup() as group:
        chores = [group.create_task(queue.serve()), group.create_task(repeat(tidy, 600))]
        await work(store, queue, stopping)
        for chore in chores:
            chore.cancel()
