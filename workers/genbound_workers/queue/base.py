"""What both queues promise.

Steps leave in order of rank. A run's first step ranks just behind the last step taken, or behind
its owner's previous run, and each further step one later. So runs take turns, a step each, and
neither many shards nor many jobs of one owner hold back a newcomer.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple, Self

from genbound_workers.store.records import Record, Run

# Computes whatever is missing, and ends the run. The other steps are shards, counted from 0.
LAST_STEP = -1
RUN_GAP = 1 / 16
WAITING = -1.0


class Task(NamedTuple):
    run: Run
    step: int

    def __str__(self) -> str:
        return f"{self.run}#{self.step}"

    @classmethod
    def parse(cls, text: str) -> Self:
        run, _, step = text.partition("#")
        return cls(Run.parse(run), int(step))


class Ended(NamedTuple):
    run: Run
    experiment: str
    state: str
    seconds: float

    @classmethod
    def of(cls, run: Run, record: Record) -> Self:
        seconds = (record.finished or 0) - record.created_microseconds / 1e6
        return cls(run, record.experiment, record.state, max(seconds, 0))


class Census(NamedTuple):
    waiting: int
    running: int
    slots: int


class Queue(ABC):
    """No method raises when the queue is down: recovery from the store makes up for the loss."""

    def __init__(self) -> None:
        self.listeners: list[Callable[[Ended], None]] = []
        self._woken = asyncio.Event()

    def wake(self) -> None:
        self._woken.set()
        self._woken = asyncio.Event()

    def _tell(self, ended: Ended) -> None:
        for listener in self.listeners:
            listener(ended)

    async def take(self, holder: str) -> Task | None:
        """Lease the next step. With none, wait until there may be one, and return None."""
        woken = self._woken
        if task := await self._take(holder):
            return task
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                await woken.wait()
        return None

    async def progress(self, run: Run, shards: int) -> float | None:
        """The share that is done, short of 1. None if no step has begun."""
        shares = await self._shares(run)
        steps = max(shards, 1)
        if shards and LAST_STEP in shares:
            return 0.99
        if not shares or (len(shares) == steps and max(shares.values()) == WAITING):
            return None
        return 0.99 * (1 - sum(1 - max(share, 0) for share in shares.values()) / steps)

    @abstractmethod
    async def serve(self) -> None:
        """Keep the connection and deliver events, until cancelled."""

    @abstractmethod
    async def push(self, run: Run, steps: Sequence[int], *, first: bool = False) -> None:
        """Queue those of these steps that are neither waiting nor leased."""

    @abstractmethod
    async def _take(self, holder: str) -> Task | None: ...

    @abstractmethod
    async def renew(self, task: Task, holder: str, share: float) -> bool:
        """Report progress. False if another slot has taken the step over."""

    @abstractmethod
    async def finish(self, task: Task, holder: str) -> bool:
        """Give up a step, done or not. True if the queue holds no other step of its run."""

    @abstractmethod
    async def end(self, ended: Ended) -> None:
        """Drop a run's steps, and tell the listeners of every process."""

    @abstractmethod
    async def _shares(self, run: Run) -> dict[int, float]:
        """The progress of each step that the queue holds, or WAITING."""

    @abstractmethod
    async def unknown(self, runs: Iterable[Run]) -> list[Run]:
        """Those of which the queue holds no step."""

    @abstractmethod
    async def attend(self, holders: Sequence[str], present: bool = True) -> None:
        """Say that these slots can work. It is believed for a few seconds."""

    @abstractmethod
    async def census(self) -> Census | None:
        """None if the queue is down."""
