"""One compute process, and the loop that feeds it steps and watches them."""

import asyncio
import secrets
import time
from contextlib import suppress
from typing import NamedTuple

from genbound.errors import Crashed, GenboundError, TooLarge, Unavailable
from genbound_workers import dispatch
from genbound_workers.faults import as_problem
from genbound_workers.logs import log
from genbound_workers.processes import Child, report
from genbound_workers.queue import Ended, Queue, Task
from genbound_workers.steps import MOST_CRASHES, run_step
from genbound_workers.store import Store
from genbound_workers.store.work import Tries

_TICK_SECONDS = 0.25
_STORE_RETRY_SECONDS = 3


class _Again(NamedTuple):
    """The step must run again: before all others, or in its turn."""

    first: bool


class Slot:
    def __init__(self, store: Store, queue: Queue) -> None:
        self.name = secrets.token_hex(8)
        self.child = Child(store.settings)
        self._store, self._queue = store, queue
        self._task: Task | None = None
        self._call: asyncio.Task[Ended | None] | None = None
        self._stop_by: float | None = None
        self._counted = False
        queue.listeners.append(self._on_end)

    def _on_end(self, ended: Ended) -> None:
        if self._task and self._call and self._task.run == ended.run:
            self._call.cancel()

    def drain(self) -> None:
        """Take nothing new, and hand back the running step unless it ends soon."""
        self._stop_by = time.monotonic() + self._store.settings.drain_seconds

    async def serve(self) -> None:
        try:
            while self._stop_by is None:
                try:
                    await self._next_step()
                except Exception as error:
                    log("slot paused", "warning", reason=str(as_problem(error)))
                    await asyncio.sleep(1)
        finally:
            self.child.kill()

    async def _next_step(self) -> None:
        if not self.child.alive:
            await self.child.ensure_started()
            await self._queue.attend([self.name])
        if self._stop_by is not None or not (task := await self._queue.take(self.name)):
            return
        ended = None
        try:
            ended = await self._attempt(task)
            if isinstance(ended, Ended):
                await dispatch.announce(self._queue, ended)
        finally:
            self._task = None
            was_last = await self._queue.finish(task, self.name)
        if isinstance(ended, _Again):
            await self._queue.push(task.run, [task.step], first=ended.first)
        elif was_last and not ended:
            await dispatch.advance(self._store, self._queue, task.run)

    async def _attempt(self, task: Task) -> Ended | _Again | None:
        """The end of the run, if this step brought it."""
        call = asyncio.create_task(self.child.call(run_step, self._store, task, report))
        self._task, self._call, self._counted = task, call, False
        try:
            if await self._watch(task, call):
                return None if call.cancelled() else call.result()
        except Crashed as error:
            tries = await self._hand_back(task, str(error), crashed=True)
            # The last try waits, so that one burst of kills from outside does not use up all three.
            return _Again(first=tries.crashed != MOST_CRASHES - 1)
        except Unavailable as error:
            await self._hand_back(task, str(error))
            await asyncio.sleep(_STORE_RETRY_SECONDS)
        except GenboundError as error:
            await dispatch.stop(self._store, self._queue, task.run, error)
            return None
        else:
            await self._hand_back(task)
        return _Again(first=True)

    async def _watch(self, task: Task, call: asyncio.Task[Ended | None]) -> bool:
        """Renew the lease until the call ends. False if the step is given up to another slot."""
        limit = self._store.settings.max_step_seconds
        deadline = time.monotonic() + limit
        run_is_over = False
        try:
            while not (await asyncio.wait([call], timeout=_TICK_SECONDS))[0] and not run_is_over:
                if time.monotonic() > deadline:
                    raise TooLarge(
                        f"the job ran past the time limit of {limit:g} s; ask for less, or have "
                        "GENBOUND_MAX_STEP_SECONDS raised"
                    )
                if self._stop_by is not None and time.monotonic() > self._stop_by:
                    return False
                if not await self._queue.renew(task, self.name, self.child.share):
                    return False
                if not self._counted:
                    # Counted now in case the whole worker dies. A quicker step is spared the write.
                    await self._count(task, 1)
                    self._counted = True
                # The event of a cancel can be lost. The last tick lets this step's own end arrive.
                run_is_over = await asyncio.to_thread(self._is_over, task)
            return True
        finally:
            if not call.done():
                call.cancel()
                await asyncio.wait([call])

    def _is_over(self, task: Task) -> bool:
        with suppress(OSError):
            snapshot = self._store.jobs(task.run.owner).get_run(task.run)
            return snapshot is None or snapshot.record.ended
        return False

    async def _hand_back(self, task: Task, fault: str = "", crashed: bool = False) -> Tries:
        """Without a fault the try is not held against the job."""
        level = "warning" if fault else "info"
        log("step handed back", level, job=task.run.job, step=task.step, reason=fault or None)
        return await self._count(task, bool(fault) - self._counted, crashed, fault)

    async def _count(self, task: Task, started: int, crashed: int = 0, reason: str = "") -> Tries:
        with suppress(OSError):
            work = self._store.work(task.run)
            return await asyncio.to_thread(work.count, task.step, started, crashed, reason)
        return Tries()
