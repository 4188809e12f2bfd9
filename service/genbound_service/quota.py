"""Limits on what one owner holds in the store."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from genbound.errors import GenboundError


@dataclass
class _Account:
    used: int = 0
    stale_from: float = -math.inf
    counting: asyncio.Task[None] | None = None


class Quota:
    """Counting is slow, so what is stored is added up, and the sum is corrected now and then."""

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
