"""The queue that several gateways and workers share. It holds ids and numbers, never data."""

import asyncio
import math
import time
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import Any

import orjson
from redis import RedisError
from redis.asyncio import BlockingConnectionPool, Redis

from genbound_workers.logs import log
from genbound_workers.queue.base import RUN_GAP, Census, Ended, Queue, Task
from genbound_workers.store.records import Run

LEASE_SECONDS = 8
_PRESENCE_SECONDS = 4
_TIMEOUT_SECONDS = 3
# After an outage, running steps get this long to reclaim their leases.
_SETTLING_SECONDS = 2


class RedisQueue(Queue):
    def __init__(self, url: str, store_id: str) -> None:
        super().__init__()
        pool = BlockingConnectionPool.from_url(url, max_connections=16, decode_responses=True)
        # Commands get their deadline here. The client's own can swallow a cancel on Python 3.11.
        pool.connection_kwargs["socket_timeout"] = None
        self._redis = Redis.from_pool(pool)
        self._script = self._redis.register_script(
            files(__package__).joinpath("in_redis.lua").read_text()
        )
        # A worker that was pointed at another store never sees this one's steps.
        self._prefix = f"genbound:{store_id}:"
        self._up = False
        self._steady_from = 0.0

    async def serve(self) -> None:
        try:
            while True:
                try:
                    await self._listen()
                except (RedisError, OSError) as error:
                    self._went_down(error)
                await self._redis.connection_pool.disconnect()
                await asyncio.sleep(0.25)
        finally:
            await self._redis.aclose()

    async def _listen(self) -> None:
        async with self._redis.pubsub() as events:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                await events.subscribe(self._prefix + "events")
                await events.get_message(timeout=None)
            self._came_up()
            while self._up:
                async with asyncio.timeout(_TIMEOUT_SECONDS):
                    event = await events.get_message(timeout=0.5)
                if event is None:
                    await self.census()  # A silent link may be a dead one.
                elif event["data"]:
                    run, *facts = orjson.loads(event["data"])
                    self._tell(Ended(Run.parse(run), *facts))
                else:
                    self.wake()

    def _came_up(self) -> None:
        self._up = True
        if self._steady_from:
            self._steady_from = time.monotonic() + _SETTLING_SECONDS
        log("redis connected")
        self.wake()

    def _went_down(self, error: Exception) -> None:
        if self._steady_from != math.inf:
            log("redis unreachable", "warning", reason=str(error) or type(error).__name__)
        self._up, self._steady_from = False, math.inf

    @property
    def _steady(self) -> bool:
        return time.monotonic() >= self._steady_from

    async def _act(self, *arguments: str | float | bytes) -> Any:
        if not self._up:
            return None
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                return await self._script(args=[self._prefix, *arguments])
        except (RedisError, OSError) as error:
            self._went_down(error)
            return None

    async def push(self, run: Run, steps: Sequence[int], *, first: bool = False) -> None:
        await self._act("push", str(run), run.owner, int(first), RUN_GAP, orjson.dumps(list(steps)))

    async def _take(self, holder: str) -> Task | None:
        task = await self._act("take", holder, LEASE_SECONDS, int(self._steady))
        return Task.parse(task) if task else None

    async def renew(self, task: Task, holder: str, share: float) -> bool:
        return bool(await self._act("renew", str(task), holder, LEASE_SECONDS, share) != 0)

    async def finish(self, task: Task, holder: str) -> bool:
        return bool(await self._act("finish", str(task), holder))

    async def end(self, ended: Ended) -> None:
        await self._act("drop", str(ended.run), orjson.dumps([str(ended.run), *ended[1:]]))

    async def _shares(self, run: Run) -> dict[int, float]:
        flat = await self._act("shares", str(run)) or []
        return dict(zip(map(int, flat[::2]), map(float, flat[1::2]), strict=True))

    async def unknown(self, runs: Iterable[Run]) -> list[Run]:
        if not self._steady:
            return []
        found = await self._act("unknown", orjson.dumps([str(run) for run in runs]))
        return [Run.parse(run) for run in found or []]

    async def attend(self, holders: Sequence[str], present: bool = True) -> None:
        await self._act("attend", _PRESENCE_SECONDS if present else -1, *holders)

    async def census(self) -> Census | None:
        counts = await self._act("census")
        return Census(*counts) if counts else None
