"""Holds what jobs write to their owner's storage limit."""

import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

import orjson

from genbound.data.array_info import parts_of
from genbound.data.arrays import Array
from genbound.data.datasets import Dataset
from genbound.data.tables import Table
from genbound.errors import TooLarge
from genbound_workers.store.blobs import Blobs, seal, unseal

# A process counts again before it has written this share of the room that was left.
_UNCOUNTED_SHARE = 1 / 64


def size_of(holders: Iterable[Array | Dataset | Table]) -> int:
    size = 0
    for holder in holders:
        if isinstance(holder, Table):
            size += holder.size
        else:
            arrays = holder.values() if isinstance(holder, Dataset) else [holder]
            size += sum(part.nbytes for each in arrays for part in parts_of(each.load()))
    return size


def over_limit(limit: int) -> TooLarge:
    return TooLarge(
        f"this would pass your storage limit of {limit:,} bytes; delete some data sets or jobs"
    )


class Usage:
    """A count walks all of an owner's files, so the last one is stored for every process."""

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._written: Counter[str] = Counter()

    def count(self, owner: str) -> int:
        started = time.time()
        used = self._blobs.size(f"owners/{owner}")
        self._written[owner] = 0
        fresh_until = time.time() + 10 * (time.time() - started)
        with suppress(OSError):
            content = seal(orjson.dumps([used, fresh_until]))
            self._blobs.put(f"index/{owner}/usage", [content], durable=False)
        return used

    def reserve(self, owner: str, size: int, limit: int) -> None:
        """Call this before writing. Raises TooLarge if there is no room."""
        lines = unseal(self._blobs.get(f"index/{owner}/usage") or b"")
        used, fresh_until = orjson.loads(lines[0]) if lines else (limit, 0)
        # Otherwise each of a long queue of jobs would count before it fails.
        if used + size > limit and time.time() < fresh_until:
            raise over_limit(limit)
        is_near = self._written[owner] + size > (limit - used) * _UNCOUNTED_SHARE
        if is_near and self.count(owner) + size > limit:
            raise over_limit(limit)
        self._written[owner] += size
