"""One compute process, and the loop that feeds it steps and watches them."""

import asyncio
import secrets
import time
from contextlib import suppress

from genbound.errors import Crashed, GenboundError, TooLarge, Unavailable
from genbound_workers import dispatch
from genbound_workers.faults import as_problem
from genbound_workers.logs import log
from genbound_workers.processes import Child, report
from genbound_workers.queue import Ended, Queue, Task
from genbound_workers.steps import run_step
from genbound_workers.store import Store

_TICK_SECONDS = 0.25
_STORE_RETRY_SECONDS = 3


class Slot:
    def __init__(self, store: Store, queue: Queue) -> None:
        self.name = secrets.token_hex(8)
        self.child = Child(store.settings)
        self._store, self._queue = store, queue
        self._task: Task | None = None
        self._call: asyncio.Task[Ended | None] | None = None
        self._stop_by: float | None = None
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
        finally:
            self._task = None
            was_last = await self._queue.finish(task, self.name)
        if ended is True:
            await self._queue.push(task.run, [task.step], first=True)
        elif ended:
            await dispatch.announce(self._queue, ended)
        elif was_last:
            await dispatch.advance(self._store, self._queue, task.run)

    async def _attempt(self, task: Task) -> Ended | bool | None:
        """The end of the run if this step brought it, or True if the step must run again."""
        call = asyncio.create_task(self.child.call(run_step, self._store, task, report))
        self._task, self._call = task, call
        try:
            if await self._watch(task, call):
                return None if call.cancelled() else call.result()
        except Crashed as error:
            await self._note(task, crashed=1, reason=str(error))
        except Unavailable as error:
            await self._note(task, reason=str(error))
            await asyncio.sleep(_STORE_RETRY_SECONDS)
        except GenboundError as error:
            await dispatch.stop(self._store, self._queue, task.run, error)
            return None
        else:
            await self._note(task, started=-1)
        return True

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

    async def _note(self, task: Task, started: int = 0, crashed: int = 0, reason: str = "") -> None:
        def write() -> None:
            with suppress(OSError), self._store.work(task.run).tries(task.step) as tries:
                tries.crashed += crashed
                tries.started = max(tries.started + started, tries.crashed)
                tries.reason = reason or tries.reason

        facts = {"job": task.run.job, "step": task.step, "reason": reason or None}
        log("step handed back", "warning" if reason else "info", **facts)
        await asyncio.to_thread(write)
