"""Holds what is written for an owner to their storage limit."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import orjson

from genbound.data.array_info import parts_of
from genbound.data.arrays import Array
from genbound.data.datasets import Dataset
from genbound.data.tables import Table
from genbound.errors import TooLarge
from genbound_workers.store.blobs import Blobs, seal, unseal
from genbound_workers.store.locks import locked

# A process counts again before it has written this share of the room that was left.
_UNCOUNTED_SHARE = 1 / 64


def size_of(holders: Iterable[Array | Dataset | Table]) -> int:
    """The bytes that storing these arrays and tables takes."""
    size = 0
    for holder in holders:
        if isinstance(holder, Table):
            size += holder.size
        else:
            arrays = holder.values() if isinstance(holder, Dataset) else [holder]
            size += sum(part.nbytes for each in arrays for part in parts_of(each.load()))
    return size


def over_limit(limit: int) -> TooLarge:
    """The refusal of a write for which the owner has no room."""
    return TooLarge(
        f"this would pass your storage limit of {limit:,} bytes, which also counts the shards of "
        "running jobs; delete some data sets or jobs, or have GENBOUND_MAX_STORAGE_BYTES raised"
    )


class Usage:
    """Counts each owner's bytes. That walks all their files, so the last count is stored."""

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._written: Counter[str] = Counter()

    def count(self, owner: str) -> int:
        """The bytes of an owner's jobs, data sets, secret draws and unfinished shards."""
        started = time.time()
        shards = self._blobs.size(f"work/{owner}")
        used = shards + self._blobs.size(f"owners/{owner}")
        self._written[owner] = 0
        # Shards go as soon as their job ends, so a count that has any is no reason to refuse.
        self._save(owner, used, 0 if shards else time.time() + 10 * (time.time() - started))
        return used

    def _save(self, owner: str, used: int, fresh_until: float) -> None:
        with suppress(OSError):
            content = seal(orjson.dumps([used, fresh_until]))
            self._blobs.put(f"index/{owner}/usage", [content], durable=False)

    @contextmanager
    def reserved(
        self, owner: str, size: int, limit: int | None, *, recount: bool = False
    ) -> Iterator[None]:
        """Holds room for a write of `size` bytes, or raises TooLarge.

        A write that is small beside the room left just goes ahead. The others take turns, each
        counting first, so that they do not all find the same room. Unless told to `recount`, a
        recent count that left no room is believed, or a long queue of jobs would each count anew.
        """
        if limit is None or not size:
            yield
            return
        lines = unseal(self._blobs.get(f"index/{owner}/usage") or b"")
        used, fresh_until = orjson.loads(lines[0]) if lines else (limit, 0)
        if used + size > limit and time.time() < fresh_until and not recount:
            raise over_limit(limit)
        if self._written[owner] + size <= (limit - used) * _UNCOUNTED_SHARE:
            self._written[owner] += size
            yield
            return
        with locked(self._blobs, f"index/{owner}"):
            if (used := self.count(owner) + size) > limit:
                raise over_limit(limit)
            self._save(owner, used, 0)
            yield

    def check_draw(self, owner: str, size: int, limit: int | None) -> None:
        """Secret draws are never deleted, so they may fill only half of an owner's storage."""
        if limit is not None and self._blobs.size(f"owners/{owner}/kept") + size > limit // 2:
            raise TooLarge(
                f"this would pass the {limit // 2:,} bytes that your secret draws may take, half "
                "of your storage limit. A draw is kept for ever, since a second one would leak; "
                "use a release that you have drawn, or have GENBOUND_MAX_STORAGE_BYTES raised"
            )
