"""What the routes of one gateway share."""

import asyncio
import math
import time
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from genbound.errors import GenboundError, TooMany
from genbound_service.access import Access, RateLimit
from genbound_service.answers import MAX_UNREAD_BYTES
from genbound_service.metrics import Metrics
from genbound_service.sharing import SharedPool, Shares
from genbound_service.watching import AccessLog
from genbound_workers.queue import Queue
from genbound_workers.settings import Settings
from genbound_workers.store import Store
from genbound_workers.store.records import Ended, Run
from genbound_workers.store.usage import over_limit

T = TypeVar("T")
# For requests that wait on the store: for a flush, a bucket, or a lock that a dead process left.
REQUEST_THREADS = 32
# Downloads that wait in scratch files for their callers to read them.
_SCRATCH_DOWNLOADS = 16


@dataclass
class _Account:
    """What one owner holds, and when to count it again."""

    used: int = 0
    stale_from: float = -math.inf
    counting: asyncio.Task[None] | None = None


class Quota:
    """A limit on what one owner holds in the store.

    Counting is slow, so what is stored is added up, and the sum is corrected now and then.
    """

    def __init__(
        self, count: Callable[[str], int], limit: int, refusal: Callable[[], GenboundError]
    ) -> None:
        self._count, self._limit, self.refusal = count, limit, refusal
        self._accounts: dict[str, _Account] = defaultdict(_Account)

    async def room(self, owner: str, wanted: int) -> int:
        """What is left. A large store's count goes on meanwhile, and holds no request up."""
        account = self._accounts[owner]
        if account.counting is None and time.monotonic() > account.stale_from:
            await asyncio.wait([self._recount(owner)], timeout=0.02)
        # Jobs end and data is deleted unseen, so count afresh before refusing.
        if wanted > self._limit - account.used:
            await asyncio.wait([self._recount(owner)], timeout=0.5)
        return self._limit - account.used

    async def check(self, owner: str, wanted: int) -> None:
        if wanted > await self.room(owner, wanted):
            raise self.refusal()

    def add(self, owner: str, amount: int) -> None:
        self._accounts[owner].used += amount

    def _recount(self, owner: str) -> asyncio.Task[None]:
        account = self._accounts[owner]

        async def count() -> None:
            started, before = time.monotonic(), account.used
            with suppress(OSError):
                counted = await asyncio.to_thread(self._count, owner)
                account.used += counted - before
            now = time.monotonic()
            account.stale_from, account.counting = now + max(1, 50 * (now - started)), None

        account.counting = account.counting or asyncio.create_task(count())
        return account.counting


class Waiters:
    """Wakes the requests that wait for a run to end."""

    def __init__(self) -> None:
        self._events: dict[Run, set[asyncio.Event]] = defaultdict(set)
        # A run may end between a request's reading it and beginning to watch it.
        self._just_ended: deque[Run] = deque(maxlen=64)

    async def wait(self, run: Run, seconds: float) -> None:
        if run in self._just_ended:
            self._just_ended.remove(run)
            return
        event, events = asyncio.Event(), self._events[run]
        events.add(event)
        timer = asyncio.get_running_loop().call_later(seconds, event.set)
        try:
            await event.wait()
        finally:
            timer.cancel()
            events.remove(event)
            if not events:
                del self._events[run]

    def wake(self, ended: Ended) -> None:
        self._just_ended.append(ended.run)
        for event in self._events.get(ended.run, ()):
            event.set()


class Gateway:
    """The store, the queue, the limits and the processes that requests use."""

    def __init__(self, settings: Settings, access: Access, store: Store, queue: Queue) -> None:
        self.settings, self.access, self.store, self.queue = settings, access, store, queue
        self.stopping = asyncio.Event()
        self.rate = RateLimit(settings.max_requests_per_second)
        # Of large JSON bodies that are in memory now.
        self.body_bytes = Shares(8 * settings.max_json_bytes)
        self.unread_bytes = Shares(MAX_UNREAD_BYTES)
        # By owner, of the uploads that are in scratch files now.
        self.arriving_bytes: Counter[str] = Counter()
        self.threads = Shares(REQUEST_THREADS)
        self.scratch_downloads = Shares(_SCRATCH_DOWNLOADS)
        self.access_log = AccessLog() if settings.access_log else None
        self.metrics = Metrics()
        self.waiters = Waiters()
        queue.listeners += [self.waiters.wake, self.metrics.ended]
        # Two pools, so that a sweep or a plot never waits behind uploads.
        self.readers = SharedPool(settings)
        self.calculators = SharedPool(settings)
        # By owner, experiment and body: the job's id and the data sets that it reads.
        self.known_requests: OrderedDict[tuple[str, str, bytes], tuple[str, list[str]]]
        self.known_requests = OrderedDict()
        self.unfinished = Quota(
            lambda owner: store.jobs(owner).index.count_unfinished(),
            settings.max_unfinished_jobs,
            lambda: TooMany(
                f"you have the limit of {settings.max_unfinished_jobs:,} unfinished jobs; wait "
                "for some, or cancel them"
            ),
        )
        limit = settings.max_storage_bytes
        self.storage = Quota(store.usage.count, limit, partial(over_limit, limit))

    async def in_thread(self, owner: str, function: Callable[..., T], *arguments: Any) -> T:
        """Call a function in one of the owner's share of the threads."""
        async with self.threads.one(owner):
            return await asyncio.to_thread(function, *arguments)

    async def read(self, owner: str, function: Callable[..., T], *arguments: Any) -> T:
        """A short read of the store. From a folder it costs less than a hop to a thread."""
        if self.store.blobs.remote:
            return await self.in_thread(owner, function, *arguments)
        return function(*arguments)
