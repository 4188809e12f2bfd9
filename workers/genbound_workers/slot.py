"""One compute process, and what feeds it steps and holds it to the limits."""

import asyncio
import math
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from enum import Enum, auto

from opentelemetry.trace import Span, SpanKind

from genbound.errors import Crashed, GenboundError, TooLarge, Unavailable
from genbound_workers import dispatch
from genbound_workers.logs import ORIGIN, Origin, as_problem, log
from genbound_workers.processes import Child, report
from genbound_workers.queue import Heartbeat, Queue, Turn
from genbound_workers.steps import MAX_CRASHES, STORE_RETRY_SECONDS, NoRoom, run_step
from genbound_workers.store import Store
from genbound_workers.store.records import LAST_STEP, Ended, Record, Run, Step
from genbound_workers.store.work import Tries
from genbound_workers.tracing import Tracing, start_span

# A step that ends sooner is never shown as running.
_UNWATCHED_SECONDS = 0.05
# A step with less processor time is quick. A turn ends with a step that is not.
_QUICK_CORE_SECONDS = 0.01
_MAX_STEPS_IN_A_TURN = 32
_MAX_STEPS_WHILE_OTHERS_WAIT = 2
_HEARTBEAT_SECONDS = 0.25
# From a step's storing its run's outcome to its answering.
_ANSWER_SECONDS = 10


class _Then(Enum):
    """What becomes of a step after a try."""

    NOTHING = auto()
    RETRY_HERE = auto()
    QUEUE_FIRST = auto()
    QUEUE_LAST = auto()


def _check_core_seconds(record: Record, used: float) -> None:
    if record.max_core_seconds is not None and used > record.max_core_seconds:
        raise TooLarge(
            f"the job ran past the time limit of {record.max_core_seconds:g} core-seconds; ask "
            "for less, or have GENBOUND_MAX_CORE_SECONDS raised"
        )


@contextmanager
def _traced(step: Step, record: Record) -> Iterator[None]:
    """Spans for a try at a step, and for its wait since the submit, in the submit's trace."""

    def start(verb: str, kind: SpanKind, start_ns: int | None = None) -> Span:
        span = start_span(f"{verb} {record.experiment}", kind, record.trace or {}, start_ns)
        span.set_attributes({"genbound.job": step.run.job, "genbound.step": step.number})
        return span

    start("queue", SpanKind.INTERNAL, 1000 * record.created_microseconds).end()
    span = start("compute", SpanKind.CONSUMER)
    try:
        yield
    finally:
        span.end()


class Slot:
    """Computes one step at a time in a child process, which it can kill."""

    def __init__(self, store: Store, queue: Queue) -> None:
        self._name = secrets.token_hex(8)
        self._store, self._queue, self._child = store, queue, Child(store.settings)
        self._stop_by = math.inf
        self._is_counted = False

    async def start(self) -> None:
        while not self._child.alive:
            try:
                await self._child.ensure_started()
            except Crashed as error:
                log("slot paused", "warning", reason=str(error))
                await asyncio.sleep(1)
        log("slot ready", slot=self._name, process=self._child.pid)

    def kill(self) -> None:
        self._child.kill()

    def drain(self) -> None:
        """Begin nothing new, and hand back the running step unless it ends soon."""
        self._stop_by = time.monotonic() + self._store.settings.drain_seconds

    async def take_turn(self, turn: Turn) -> None:
        admitting = asyncio.create_task(self._queue.admit_next(turn))
        try:
            await self._run(turn.step, turn)
            for done in range(1, _MAX_STEPS_IN_A_TURN):
                if not (step := await self._further_step(turn.step.run.owner, done)):
                    break
                await self._run(step, turn)
        except Exception as error:
            # Recovery queues the step again.
            log("slot paused", "warning", reason=str(as_problem(error)))
            await asyncio.sleep(1)
        finally:
            await admitting

    async def _further_step(self, owner: str, done: int) -> Step | None:
        if self._child.last_seconds > _QUICK_CORE_SECONDS or self._stop_by < math.inf:
            return None
        return await self._queue.take(owner, give_way=done >= _MAX_STEPS_WHILE_OTHERS_WAIT)

    async def _run(self, step: Step, turn: Turn) -> None:
        then = _Then.RETRY_HERE if self._stop_by == math.inf else _Then.QUEUE_FIRST
        while then is _Then.RETRY_HERE:
            # The step's origin is known once its record is read, which a quick step is spared.
            ORIGIN.set(Origin())
            record = await self._record_if_readable(step.run) if Tracing.is_exporting else None
            with _traced(step, record) if record else nullcontext():
                then = await self._try(step, turn)
        if then is not _Then.NOTHING:
            await self._queue.push([step], first=then is _Then.QUEUE_FIRST)

    async def _try(self, step: Step, turn: Turn) -> _Then:
        self._is_counted = False
        try:
            await self._child.ensure_started()
            call = asyncio.create_task(self._child.call(run_step, self._store, step, report))
            if then := await self._watch(step, turn, call):
                await self._hand_back(step)
                return then
            if call.cancelled():
                return _Then.NOTHING
            return await self._finish(step, call.result())
        except Crashed as error:
            tries = await self._hand_back(step, error)
            # The last try waits, so that one burst of kills from outside does not use up all three.
            if tries.crashed == MAX_CRASHES - 1 or self._stop_by < math.inf:
                return _Then.QUEUE_LAST
            return _Then.RETRY_HERE
        except Unavailable as error:
            await self._hand_back(step, error)
            return await self._wait_for_store()
        except GenboundError as error:
            await dispatch.stop(self._store, self._queue, step.run, error)
            return _Then.NOTHING

    async def _wait_for_store(self) -> _Then:
        await asyncio.sleep(min(STORE_RETRY_SECONDS, self._stop_by - time.monotonic()))
        return _Then.QUEUE_LAST

    async def _finish(self, step: Step, answer: Ended | NoRoom | None) -> _Then:
        if isinstance(answer, NoRoom):
            await self._hand_back(step)
            log("disk full", "error", job=step.run.job)
            limit = self._store.settings.max_step_seconds
            if (await self._queue.note_no_room(step.run) or 0) > limit:
                # Its own shards may be what fills the disk, and the failure needs room too.
                await asyncio.to_thread(self._store.work(step.run).discard)
                error = Unavailable(f"the store's disk had no room for this job for {limit:g} s")
                await dispatch.stop(self._store, self._queue, step.run, error)
                return _Then.NOTHING
            return await self._wait_for_store()
        if answer:
            await dispatch.announce(self._queue, answer)
        elif step.number != LAST_STEP:
            await self._finish_shard(step.run)
        return _Then.NOTHING

    async def _finish_shard(self, run: Run) -> None:
        record = await self._record(run)
        if record is None or record.ended:
            return
        if activity := await self._queue.finish_shard(run, self._child.last_seconds):
            _check_core_seconds(record, activity.core_seconds)
            # A shard that ran twice is counted twice, so the store has the last word.
            if activity.finished >= record.shards:
                missing, _ = await asyncio.to_thread(dispatch.missing_steps, self._store, run)
                if missing == [Step(run, LAST_STEP)]:
                    await self._queue.push(missing, first=True)

    async def _record(self, run: Run) -> Record | None:
        snapshot = await asyncio.to_thread(self._store.jobs(run.owner).get_run, run)
        if snapshot:
            ORIGIN.set(snapshot.record.origin)
        return snapshot.record if snapshot else None

    async def _record_if_readable(self, run: Run) -> Record | None:
        with suppress(OSError):
            return await self._record(run)
        return None

    async def _watch(self, step: Step, turn: Turn, call: asyncio.Task[object]) -> _Then | None:
        """Wait until the call ends, or end it. None unless the step is left to another slot."""
        is_watched = False
        try:
            await asyncio.wait([call], timeout=_UNWATCHED_SECONDS)
            is_watched = not call.done()
            return await self._watch_slow(step, turn, call) if is_watched else None
        finally:
            if not call.done():
                call.cancel()
                await asyncio.wait([call])
            if is_watched:
                await self._queue.leave(step.run, self._name)

    async def _watch_slow(self, step: Step, turn: Turn, call: asyncio.Task[object]) -> _Then | None:
        limit = self._store.settings.max_step_seconds
        deadline, record = time.monotonic() + limit, await self._record_if_readable(step.run)
        log("step running", job=step.run.job, step=step.number, process=self._child.pid)
        while await self._heartbeat(step, turn, record):
            if (await asyncio.wait([call], timeout=_HEARTBEAT_SECONDS))[0]:
                return None
            if not self._is_counted:
                # Counted now, in case the whole worker dies. A quicker step is spared the write.
                await self._count(step, started=1)
                self._is_counted = True
            if time.monotonic() > deadline:
                raise TooLarge(
                    f"the job ran past the time limit of {limit:g} s; ask for less, or have "
                    "GENBOUND_MAX_STEP_SECONDS raised"
                )
            if time.monotonic() > self._stop_by:
                return _Then.QUEUE_FIRST
            with suppress(OSError):
                record = await self._record(step.run)
                if record is None or record.ended:
                    # This step's own answer is about to arrive, or else a cancel's signal was lost.
                    is_own = record and record.state != "cancelled" and step.number == LAST_STEP
                    patience = _ANSWER_SECONDS if is_own else _HEARTBEAT_SECONDS
                    await asyncio.wait([call], timeout=patience)
                    return None
        return _Then.NOTHING

    async def _heartbeat(self, step: Step, turn: Turn, record: Record | None) -> bool:
        """False if another slot is further on with this step, as may happen after an outage."""
        used = self._child.core_seconds()
        expires = time.time() + self._store.settings.lease_seconds / 2
        beat = Heartbeat(step.number, self._child.share, used, str(turn), expires)
        activity = await self._queue.heartbeat(step.run, self._name, beat)
        beats = activity.running.values() if activity else []
        if any(other.number == step.number and other.core_seconds > used for other in beats):
            return False
        if record:
            _check_core_seconds(record, activity.core_seconds if activity else used)
        return True

    async def _hand_back(self, step: Step, fault: GenboundError | None = None) -> Tries:
        """Without a fault the try is not held against the job."""
        level, reason = ("warning", str(fault)) if fault else ("info", None)
        tries = await self._count(step, (1 if fault else 0) - self._is_counted, fault)
        await self._record_if_readable(step.run)
        log("step handed back", level, job=step.run.job, step=step.number, reason=reason)
        return tries

    async def _count(self, step: Step, started: int, fault: GenboundError | None = None) -> Tries:
        def count() -> Tries:
            work = self._store.work(step.run)
            tries = work.tries(step.number)
            tries.started = max(tries.started + started, 0)
            if fault:
                crashed = isinstance(fault, Crashed)
                tries = replace(tries, reason=str(fault), store_failed=not crashed)
                tries.crashed += crashed
            work.save_tries(step.number, tries)
            return tries

        with suppress(OSError):
            return await asyncio.to_thread(count)
        return Tries()
