"""A gateway's memory, threads and processes, shared so that no owner can take them all."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from genbound.errors import Crashed, TooLarge, Unavailable
from genbound_workers.processes import Child
from genbound_workers.settings import Settings

T = TypeVar("T")
_PROCESSES = 4


class Shares:
    """An amount of something, of which an owner may hold no more than is left free.

    So a lone owner can take a half, the next a quarter, and so on.
    """

    def __init__(self, size: int) -> None:
        self._free = size
        self._held: Counter[str] = Counter()
        self._freed = asyncio.Event()
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def take(self, owner: str, amount: int) -> bool:
        if self._held[owner] + amount > self._free:
            return False
        self._held[owner] += amount
        self._free -= amount
        return True

    def give_back(self, owner: str, amount: int) -> None:
        self._held[owner] -= amount
        self._free += amount
        self._freed.set()
        self._freed.clear()

    @asynccontextmanager
    async def one(self, owner: str) -> AsyncIterator[None]:
        """Hold one unit, after waiting for it behind the owner's earlier calls."""
        async with self._turns[owner]:
            while not self.take(owner, 1):
                await self._freed.wait()
        try:
            yield
        finally:
            self.give_back(owner, 1)


class SharedPool:
    """Processes for work that would stall the gateway. Cancelling a call kills its process."""

    def __init__(self, settings: Settings) -> None:
        # Each starts when it is first needed.
        self._children = [Child(settings) for _ in range(_PROCESSES)]
        self._idle, self._shares = list(self._children), Shares(_PROCESSES)
        self._seconds = settings.max_read_seconds

    async def call(self, owner: str, function: Callable[..., T], *arguments: Any) -> T:
        """The function's answer. It may be called twice, so it must be safe to repeat."""
        async with self._shares.one(owner):
            # One death may have come from outside. Compiled libraries abort when memory runs
            # out, and the kernel kills, so a second is put down to the request.
            with suppress(Crashed):
                return await self._call(function, *arguments)
            try:
                return await self._call(function, *arguments)
            except Crashed as error:
                raise TooLarge(
                    f"{error} twice while it handled this request, most likely for lack of "
                    "memory; send less at once, or have GENBOUND_MAX_MEMORY_BYTES raised"
                ) from None

    async def _call(self, function: Callable[..., T], *arguments: Any) -> T:
        child = self._idle.pop()
        try:
            try:
                await child.ensure_started()
            except Crashed as error:
                raise Unavailable(f"{error}; try again") from None
            async with asyncio.timeout(self._seconds):
                return await child.call(function, *arguments)
        except TimeoutError:
            raise TooLarge(
                f"this request took more than the limit of {self._seconds:g} s; send less at once, "
                "save a large file as Parquet or npy, or have GENBOUND_MAX_READ_SECONDS raised"
            ) from None
        finally:
            self._idle.append(child)

    def kill(self) -> None:
        for child in self._children:
            child.kill()
