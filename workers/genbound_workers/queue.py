"""The queue, on pydocket. It holds only ids and numbers, and may be lost at any time.

Each owner's steps wait in a backlog. One turn of each owner at a time is admitted to the docket,
and the slot that starts it admits the next. So owners alternate, and a lone owner fills every slot.
A delivery costs more than a trivial job, so after a quick step the slot takes a few more straight
from the backlog.
"""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta
from functools import wraps
from typing import Any, Concatenate, NamedTuple, ParamSpec, Self, TypeAlias, TypeVar
from urllib.parse import urlencode

import orjson
from docket import CurrentWorker, Docket, TaskKey, Worker
from redis.exceptions import RedisClusterException, RedisError, ResponseError
from redis.utils import str_if_bytes

from genbound.errors import InvalidInput
from genbound_workers.logs import log
from genbound_workers.store.records import LAST_STEP, Ended, Run, Step

P = ParamSpec("P")
T = TypeVar("T")
# Between two shards of a run, this many newer runs get a step.
_SHARD_GAP = 16
# A Worker counts as alive for this long after its last heartbeat.
_ALIVE_SECONDS = 4
_ACTIVITY_SECONDS = 86_400
_TIMEOUT_SECONDS = 3
_RETRY_SECONDS = 0.25
_REDIS_FAULTS = (RedisError, RedisClusterException, OSError)
_SCHEMES = {f"{tls}{kind}" for tls in ("redis", "rediss") for kind in ("", "+sentinel", "+cluster")}


class Turn(NamedTuple):
    """What the docket delivers. As text it is the task's key, and the task has no arguments."""

    id: str
    step: Step

    def __str__(self) -> str:
        return f"{self.id} {self.step}"

    @classmethod
    def parse(cls, text: str) -> Self:
        id, step = text.split(" ")
        return cls(id, Step.parse(step))


TakeTurn: TypeAlias = Callable[[Turn], Awaitable[None]]


class Heartbeat(NamedTuple):
    """A slot's word that it is computing a step."""

    number: int
    share: float
    core_seconds: float
    turn: str
    expires: float


class Activity(NamedTuple):
    """A run's finished shards, and its running steps by slot."""

    finished: int
    finished_core_seconds: float
    running: dict[str, Heartbeat]
    lacks_room: bool

    @classmethod
    def parse(cls, fields: dict[bytes, bytes]) -> Self:
        finished, milliseconds = (int(fields.pop(name, 0)) for name in (b"finished", b"used"))
        lacks_room = fields.pop(b"no room", None) is not None
        beats = {slot.decode(): Heartbeat(*orjson.loads(beat)) for slot, beat in fields.items()}
        running = {slot: beat for slot, beat in beats.items() if beat.expires > time.time()}
        return cls(finished, milliseconds / 1000, running, lacks_room)

    @property
    def core_seconds(self) -> float:
        return self.finished_core_seconds + sum(b.core_seconds for b in self.running.values())

    def progress(self, shards: int) -> float | None:
        """The share of a run that is done, short of 1. None if no step has begun."""
        if not self.finished and not self.running:
            return None
        shares = {beat.number: beat.share for beat in self.running.values()}
        if shards and LAST_STEP in shares:
            return 0.99
        return 0.99 * min((self.finished + sum(shares.values())) / max(shards, 1), 1)


class Counts(NamedTuple):
    """The steps that wait and that run, and the slots, of a whole cluster."""

    waiting: int
    running: int
    slots: int


def _unless_down(
    method: Callable[Concatenate["Queue", P], Awaitable[T]],
) -> Callable[Concatenate["Queue", P], Coroutine[Any, Any, T | None]]:
    """While Redis is down, do nothing and give None. Recovery from the store makes up for it."""

    @wraps(method)
    async def guarded(queue: "Queue", /, *args: P.args, **kwargs: P.kwargs) -> T | None:
        if not queue._is_shared:
            return await method(queue, *args, **kwargs)
        async with queue._connections:
            if not queue._up:
                return None
            try:
                async with asyncio.timeout(_TIMEOUT_SECONDS):
                    return await method(queue, *args, **kwargs)
            except _REDIS_FAULTS as error:
                queue._went_down(error)
                return None

    return guarded


def _docket_url(url: str) -> str:
    if not url:
        return f"memory://{secrets.token_hex(8)}"
    scheme, _, rest = url.partition("://")
    # Otherwise a part of the password would be taken for the host, and logged.
    if scheme != "unix" and (scheme not in _SCHEMES or set(rest.rpartition("@")[0]) & set("/?#")):
        raise ValueError
    # Each slot holds a few connections, and redis-py's default allows a hundred.
    options = {"protocol": 2, "max_connections": 10_000}
    if scheme.endswith("+sentinel"):
        # A master that hangs closes no connection, so its successor would never be looked for.
        options["socket_timeout"] = _TIMEOUT_SECONDS
    address, _, given = url.partition("?")
    return f"{address}?{'&'.join(filter(None, [given, urlencode(options)]))}"


@asynccontextmanager
async def open_queue(redis_url: str, store_id: str) -> AsyncIterator["Queue"]:
    """Open the queue: in Redis, even while that is down, or in memory if there is no URL."""
    async with AsyncExitStack() as stack:
        try:
            queue = Queue(_docket_url(redis_url), store_id, stack)
            await queue._connect()
        except (ValueError, TypeError):
            raise InvalidInput(
                "--redis",
                "cannot be read; write redis://:PASSWORD@HOST:PORT, or rediss://, "
                "redis+sentinel://, redis+cluster:// or unix://, and percent-encode the password",
                code="unreadable",
            ) from None
        listening = asyncio.create_task(queue._stay_connected())
        try:
            yield queue
        finally:
            listening.cancel()
            await asyncio.wait([listening])


class Queue:
    """Hands steps to slots, and carries the news of their progress to gateways."""

    def __init__(self, url: str, store_id: str, stack: AsyncExitStack) -> None:
        self.listeners: list[Callable[[Ended], None]] = []
        # A worker that was pointed at another store never sees this one's steps.
        self._docket = Docket(
            f"genbound:{store_id}",
            url,
            heartbeat_interval=timedelta(seconds=1),
            missed_heartbeats=_ALIVE_SECONDS,
            execution_ttl=timedelta(0),
        )
        self._stack, self._is_shared = stack, not url.startswith("memory://")
        # By the name of their Worker.
        self._idle_slots: dict[str, list[TakeTurn]] = {}
        self._own_slots = 0
        self._redis: Any = None
        # None until the first attempt to connect.
        self._up: bool | None = None
        self._connections = asyncio.Semaphore(32)
        self._last_event = b""

        async def take_turn(key: str = TaskKey(), worker: Worker = CurrentWorker()) -> None:  # noqa: B008
            slot = self._idle_slots[worker.name].pop()
            try:
                await slot(Turn.parse(key))
            finally:
                self._idle_slots[worker.name].append(slot)

        self._docket.register(take_turn)

    def _key(self, *parts: object) -> str:
        return self._docket.key(":".join(map(str, parts)))

    async def _connect(self) -> None:
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                if self._redis is None:
                    await self._stack.enter_async_context(self._docket)
                    self._redis = await self._stack.enter_async_context(self._docket.redis())
                # A write, since a Redis that is full or read-only still answers reads.
                self._last_event = await self._add_event(self._redis, b"")
        except _REDIS_FAULTS as error:
            self._went_down(error)
        else:
            self._up = True
            if self._is_shared:
                log("redis connected")

    def _went_down(self, error: Exception) -> None:
        if self._up is not False:
            log("redis unreachable", "warning", reason=str(error) or type(error).__name__)
        self._up = False

    async def _stay_connected(self) -> None:
        while True:
            if self._up and self._is_shared and self.listeners:
                await self._read_events()
            else:
                await asyncio.sleep(_RETRY_SECONDS)
            if not self._up:
                await self._connect()

    def _add_event(self, redis: Any, event: bytes) -> Any:
        return redis.xadd(self._key("ended"), {"event": event}, maxlen=1000)

    @_unless_down
    async def _read_events(self) -> None:
        """One reader serves all of a gateway's waiters."""
        for _, entries in await self._redis.xread(
            {self._key("ended"): self._last_event}, block=500
        ):
            for self._last_event, fields in entries:
                if fields[b"event"]:
                    run, *facts = orjson.loads(fields[b"event"])
                    self._tell(Ended(Run.parse(run), *facts))

    def _tell(self, ended: Ended) -> None:
        for listener in self.listeners:
            listener(ended)

    async def deliver(
        self, slots: Sequence[TakeTurn], lease_seconds: float, stopping: asyncio.Event
    ) -> None:
        """Give each slot one turn at a time. When stopped, wait for those that are under way."""
        # After an outage, a Worker takes nothing until all of its tasks end, so each slot has its
        # own. Memory has no outages, and there each Worker costs a thread that every turn wakes.
        groups = [[slot] for slot in slots] if self._is_shared else [list(slots)]
        self._own_slots, lease = len(slots), timedelta(seconds=lease_seconds)
        await asyncio.gather(*(self._keep_worker(each, lease, stopping) for each in groups if each))

    async def _keep_worker(
        self, slots: list[TakeTurn], lease: timedelta, stopping: asyncio.Event
    ) -> None:
        name = secrets.token_hex(8)
        self._idle_slots[name] = slots
        while not stopping.is_set():
            if self._redis is not None:
                await self._run_worker(name, lease, stopping)
            await asyncio.sleep(0 if stopping.is_set() else _RETRY_SECONDS)

    async def _run_worker(self, name: str, lease: timedelta, stopping: asyncio.Event) -> None:
        async with Worker(
            self._docket,
            name,
            concurrency=len(self._idle_slots[name]),
            redelivery_timeout=lease,
            reconnection_delay=timedelta(seconds=_RETRY_SECONDS),
            # Nothing here is scheduled for later.
            scheduling_resolution=timedelta(minutes=1),
            schedule_automatic_tasks=False,
        ) as worker:
            running = asyncio.create_task(worker.run_forever())
            stopped = asyncio.create_task(stopping.wait())
            await asyncio.wait([running, stopped], return_when=asyncio.FIRST_COMPLETED)
            stopped.cancel()
        try:
            await running
        except Exception as error:
            log("slot paused", "warning", error=error)

    @_unless_down
    async def push(self, steps: Sequence[Step], *, first: bool = False) -> None:
        """Queue the steps of one run: behind its owner's other runs, or else before them.

        A backlog is ordered by rank. Its owner's hash has the rank `given` to the newest run, the
        rank last `taken`, and the id of the `turn` whose start admits the next.
        """
        owner, rank = steps[0].run.owner, -_SHARD_GAP * len(steps)
        if not first:
            pipeline = self._redis.pipeline()
            pipeline.hincrby(self._key("owner", owner), "given", 1)
            pipeline.hget(self._key("owner", owner), "taken")
            rank, taken = await pipeline.execute()
            if (behind := int(taken or 0) - rank) > 0:
                rank = await self._redis.hincrby(self._key("owner", owner), "given", behind)
        ranks = {str(step): rank + _SHARD_GAP * place for place, step in enumerate(steps)}
        pipeline = self._redis.pipeline()
        pipeline.zadd(self._key("backlog", owner), ranks, nx=True)
        pipeline.sadd(self._key("waiting"), owner)
        _, had_no_turn = await pipeline.execute()
        if had_no_turn:
            await self._admit(owner)

    async def _admit(self, owner: str) -> None:
        """Make a turn of the owner's next step. If there is none, the owner stops `waiting`."""
        id = secrets.token_hex(8)
        while not (step := await self._pop(owner, turn=id)):
            pipeline = self._redis.pipeline()
            pipeline.srem(self._key("waiting"), owner)
            # A step that was pushed just now still found its owner waiting, and made no turn.
            pipeline.zcard(self._key("backlog", owner))
            _, pushed = await pipeline.execute()
            if not (pushed and await self._redis.sadd(self._key("waiting"), owner)):
                return
        await self._docket.add("take_turn", key=str(Turn(id, step)))()

    async def _pop(self, owner: str, **facts: str) -> Step | None:
        """Take the next step out of the backlog, and note `facts` in the owner's hash."""
        backlog = self._key("backlog", owner)
        while found := await self._redis.zrange(backlog, 0, 0, withscores=True):
            [(step, rank)] = found
            pipeline = self._redis.pipeline()
            pipeline.zrem(backlog, step)
            if noted := facts | ({"taken": str(int(rank))} if rank > 0 else {}):
                pipeline.hset(self._key("owner", owner), mapping=noted)
            if (await pipeline.execute())[0]:
                return Step.parse(step.decode())
        return None

    @_unless_down
    async def admit_next(self, started: Turn) -> None:
        """Only an owner's latest turn has a successor, so turns never multiply."""
        owner = started.step.run.owner
        if await self._redis.hget(self._key("owner", owner), "turn") == started.id.encode():
            await self._admit(owner)

    @_unless_down
    async def take(self, owner: str, *, give_way: bool) -> Step | None:
        """The owner's next step, without a turn. None if it must give way to another owner."""
        if give_way and set(await self._redis.smembers(self._key("waiting"))) - {owner.encode()}:
            return None
        return await self._pop(owner)

    @_unless_down
    async def heartbeat(self, run: Run, slot: str, beat: Heartbeat) -> Activity:
        pipeline = self._redis.pipeline()
        pipeline.hset(self._key("activity", run), slot, orjson.dumps(tuple(beat)))
        return await self._update_activity(run, pipeline)

    @_unless_down
    async def leave(self, run: Run, slot: str) -> None:
        await self._redis.hdel(self._key("activity", run), slot)

    @_unless_down
    async def finish_shard(self, run: Run, core_seconds: float) -> Activity:
        pipeline = self._redis.pipeline()
        pipeline.hincrby(self._key("activity", run), "finished", 1)
        pipeline.hdel(self._key("activity", run), "no room")
        pipeline.hincrby(self._key("activity", run), "used", round(1000 * core_seconds))
        return await self._update_activity(run, pipeline)

    @_unless_down
    async def restore_finished(self, run: Run, shards: int) -> None:
        pipeline = self._redis.pipeline()
        pipeline.hset(self._key("activity", run), "finished", str(shards))
        await self._update_activity(run, pipeline)

    async def _update_activity(self, run: Run, pipeline: Any) -> Activity:
        # A slot may write this after the run's end has removed it.
        pipeline.expire(self._key("activity", run), _ACTIVITY_SECONDS)
        pipeline.hgetall(self._key("activity", run))
        return Activity.parse((await pipeline.execute())[-1])

    async def _activity(self, run: Run) -> Activity:
        return Activity.parse(await self._redis.hgetall(self._key("activity", run)))

    @_unless_down
    async def activity(self, run: Run) -> Activity:
        return await self._activity(run)

    @_unless_down
    async def note_no_room(self, run: Run) -> float:
        """Note that a step found the disk full. Gives the seconds since one first did."""
        key, pipeline = self._key("activity", run), self._redis.pipeline()
        pipeline.hset(key, "no room", await self._redis.hget(key, "no room") or str(time.time()))
        pipeline.expire(key, _ACTIVITY_SECONDS)
        pipeline.hget(key, "no room")
        return time.time() - float((await pipeline.execute())[-1])

    @_unless_down
    async def cancel(self, steps: Sequence[Step]) -> None:
        """Drop the steps of one run, and signal the slots that compute any."""
        run = steps[0].run
        await self._redis.zrem(self._key("backlog", run.owner), *map(str, steps))
        for beat in (await self._activity(run)).running.values():
            await self._docket.cancel(beat.turn)

    @_unless_down
    async def announce(self, ended: Ended) -> None:
        """Tell the listeners of every gateway."""
        pipeline = self._redis.pipeline()
        pipeline.delete(self._key("activity", ended.run))
        if self._is_shared:
            self._add_event(pipeline, orjson.dumps([str(ended.run), *ended[1:4]]))
        else:
            self._tell(ended)
        await pipeline.execute()

    async def _turns(self) -> list[tuple[Turn, bytes | None]]:
        """Those in the docket, each with the Worker that holds it, if any does."""
        stream, group = self._docket.stream_key, self._docket.worker_group_name
        entries, holders = await self._redis.xrange(stream), {}
        # Without a worker there is no group yet.
        with suppress(ResponseError):
            for pending in await self._redis.xpending_range(stream, group, "-", "+", 10**6):
                facts = {str_if_bytes(name): fact for name, fact in pending.items()}
                holders[facts["message_id"]] = facts["consumer"]
        return [(Turn.parse(fields[b"key"].decode()), holders.get(id)) for id, fields in entries]

    @_unless_down
    async def replace_lost_turns(self, owners: Collection[str]) -> None:
        """An owner whose waiting turn is lost would never get another."""
        waiting = map(bytes.decode, await self._redis.smembers(self._key("waiting")))
        present = {turn.step.run.owner for turn, holder in await self._turns() if not holder}
        for owner in {*owners, *waiting} - present:
            await self._redis.sadd(self._key("waiting"), owner)
            await self._admit(owner)

    @_unless_down
    async def unknown(self, runs: Collection[Run]) -> dict[Run, bool]:
        """Those with no step in a backlog, in the docket or on a slot, looked for in that order.

        Says of each whether it had begun.
        """
        known: set[Run] = set()
        for owner in {run.owner for run in runs}:
            backlog = await self._redis.zrange(self._key("backlog", owner), 0, -1)
            known.update(map(Run.parse, {step.decode().partition("#")[0] for step in backlog}))
        known.update(turn.step.run for turn, _ in await self._turns())
        missing, pipeline = [run for run in runs if run not in known], self._redis.pipeline()
        for run in missing:
            pipeline.hgetall(self._key("activity", run))
        found = zip(missing, await pipeline.execute(), strict=True)
        return {run: bool(each) for run, each in found if not Activity.parse(dict(each)).running}

    @_unless_down
    async def reserve(self, chore: str, seconds: float, *, renew: bool = False) -> bool:
        """Whether this process, and for that long no other, may do a chore.

        pydocket's `Perpetual` would wait for a free slot, and stops for good if one key is lost.
        """
        key, milliseconds = self._key("chore", chore), round(1000 * seconds)
        return bool(await self._redis.set(key, "", px=milliseconds, nx=not renew))

    @_unless_down
    async def counts(self) -> Counts:
        holders, pipeline = [holder for _, holder in await self._turns()], self._redis.pipeline()
        pipeline.zrangebyscore(self._docket.workers_set, time.time() - _ALIVE_SECONDS, "+inf")
        for owner in await self._redis.smembers(self._key("waiting")):
            pipeline.zcard(self._key("backlog", owner.decode()))
        workers, *backlogs = await pipeline.execute()
        running = sum(holder in workers for holder in holders)
        slots = len(workers) if self._is_shared else self._own_slots
        return Counts(sum(backlogs) + holders.count(None), running, slots)
