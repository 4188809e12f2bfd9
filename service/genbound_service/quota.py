"""Limits on what one owner holds in the store."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from genbound.errors import GenboundError


@dataclass
class _Account:
    used: int = 0
    counted_at: float = -float("inf")
    counting_seconds: float = 0.0
    counting: asyncio.Task[None] | None = None

    @property
    def is_counting(self) -> bool:
        return self.counting is not None and not self.counting.done()

    def older_than(self, seconds: float) -> bool:
        return time.monotonic() - self.counted_at > seconds


class Quota:
    """Counting is slow, so admissions are added up and the sum is corrected now and then."""

    def __init__(
        self, count: Callable[[str], int], limit: int, refusal: Callable[[], GenboundError]
    ) -> None:
        self._count, self._limit, self.refusal = count, limit, refusal
        self._accounts: dict[str, _Account] = defaultdict(_Account)

    async def admit(self, owner: str, amount: int) -> None:
        account = self._accounts[owner]
        if not account.is_counting and account.older_than(max(1, 50 * account.counting_seconds)):
            # A small store is counted within this wait. A large one must not hold the request up.
            await asyncio.wait([self._recount(owner)], timeout=0.02)
        # Jobs end and data is deleted unseen, so count afresh before refusing, if that is quick.
        if amount > self.room(owner):
            await asyncio.wait([self._recount(owner)], timeout=0.5)
        if amount > self.room(owner):
            raise self.refusal()
        self.add(owner, amount)

    def room(self, owner: str) -> int:
        return self._limit - self._accounts[owner].used

    def add(self, owner: str, amount: int) -> None:
        self._accounts[owner].used += amount

    def _recount(self, owner: str) -> asyncio.Task[None]:
        account = self._accounts[owner]

        async def count() -> None:
            started, before = time.monotonic(), account.used
            with suppress(OSError):
                counted = await asyncio.to_thread(self._count, owner)
                account.used += counted - before
            account.counted_at = time.monotonic()
            account.counting_seconds = account.counted_at - started

        if account.counting is None or not account.is_counting:
            account.counting = asyncio.create_task(count())
        return account.counting
