"""The queue of the embedded service. Its slots die with it, so no lease ever lapses."""

import asyncio
import heapq
from collections.abc import Iterable, Sequence
from itertools import count

from genbound_workers.queue.base import RUN_GAP, WAITING, Census, Ended, Queue, Task
from genbound_workers.store.records import Run


class MemoryQueue(Queue):
    def __init__(self) -> None:
        super().__init__()
        self._ready: list[tuple[float, int, Task]] = []
        self._arrivals = count()
        self._steps: dict[Run, dict[int, float]] = {}
        self._leased: set[Task] = set()
        self._clock = 0.0
        self._owner_ranks: dict[str, float] = {}
        self._slots: set[str] = set()

    async def serve(self) -> None:
        await asyncio.Event().wait()

    async def push(self, run: Run, steps: Sequence[int], *, first: bool = False) -> None:
        rank = 0.0
        if not first:
            rank = max(self._clock, self._owner_ranks.get(run.owner, 0)) + RUN_GAP
            self._owner_ranks[run.owner] = rank
        held = self._steps.setdefault(run, {})
        for turn, step in enumerate(step for step in steps if step not in held):
            held[step] = WAITING
            if Task(run, step) not in self._leased:
                heapq.heappush(self._ready, (rank + turn, next(self._arrivals), Task(run, step)))
        self.wake()

    async def _take(self, holder: str) -> Task | None:
        while self._ready:
            rank, _, task = heapq.heappop(self._ready)
            if task.step in self._steps.get(task.run, ()) and task not in self._leased:
                self._clock = max(self._clock, rank)
                self._leased.add(task)
                await self.renew(task, holder, 0)
                return task
        return None

    async def renew(self, task: Task, holder: str, share: float) -> bool:
        if task.step in self._steps.get(task.run, ()):
            self._steps[task.run][task.step] = share
        return True

    async def finish(self, task: Task, holder: str) -> bool:
        self._leased.discard(task)
        held = self._steps.get(task.run, {})
        held.pop(task.step, None)
        if not held:
            self._steps.pop(task.run, None)
        return not held

    async def end(self, ended: Ended) -> None:
        self._steps.pop(ended.run, None)
        self._tell(ended)

    async def _shares(self, run: Run) -> dict[int, float]:
        return self._steps.get(run, {})

    async def unknown(self, runs: Iterable[Run]) -> list[Run]:
        return [run for run in runs if run not in self._steps]

    async def attend(self, holders: Sequence[str], present: bool = True) -> None:
        (self._slots.update if present else self._slots.difference_update)(holders)

    async def census(self) -> Census:
        waiting = sum(share == WAITING for held in self._steps.values() for share in held.values())
        return Census(waiting, len(self._leased), len(self._slots))
