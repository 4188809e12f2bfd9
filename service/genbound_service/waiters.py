"""Wakes the requests that wait for a job to end."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from genbound_workers.queue import Ended


class Waiters:
    def __init__(self) -> None:
        self._events: dict[tuple[str, str], set[asyncio.Event]] = defaultdict(set)

    @contextmanager
    def watch(self, owner: str, job: str) -> Iterator[asyncio.Event]:
        event, events = asyncio.Event(), self._events[owner, job]
        events.add(event)
        try:
            yield event
        finally:
            events.remove(event)
            if not events:
                del self._events[owner, job]

    def wake(self, ended: Ended) -> None:
        for event in self._events.get((ended.run.owner, ended.run.job), ()):
            event.set()
