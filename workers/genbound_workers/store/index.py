"""Empty files whose names list one owner's jobs. Readers check each against the job itself."""

import heapq
import math
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Literal, NamedTuple

from genbound_workers.store.blobs import Blobs
from genbound_workers.store.records import ENDED_STATES, IndexLine

# Anything younger may belong to a write that is still going on.
GRACE_SECONDS = 3600
# Other names are strays: the hidden files of browsers and NFS, and the folder markers of S3.
_LISTING = re.compile(r"\d{16}\.\w+\.\d+\.[\w-]+")
_REVIEW = re.compile(r"(\d{12})\.(job|upload|part)\.(\w+)")


class Review(NamedTuple):
    """A time at which the sweep must look at something that may have expired."""

    second: int
    kind: str
    name: str


def _path(line: str) -> str:
    """Folders of 28 hours, 17 minutes and 10 seconds keep every folder short."""
    return line and f"{line[:5]}/{line[5:7]}/{line[7:9]}/{line}"


class Index:
    """The unfinished runs, the ended ones, the pins and the reviews. A sweep can rebuild them."""

    def __init__(self, blobs: Blobs, owner: str) -> None:
        self._blobs = blobs
        self._unfinished = f"unfinished/{owner}"
        self._ended = f"index/{owner}"
        self._pinned = f"index/{owner}/pinned"
        self._reviews = f"index/{owner}/reviews"

    def open(self, index_line: IndexLine) -> None:
        self._blobs.mark(f"{self._unfinished}/{index_line}")

    def flush_unfinished(self) -> None:
        self._blobs.flush(self._unfinished)

    def close(self, index_line: IndexLine) -> None:
        self._blobs.delete(f"{self._unfinished}/{index_line}")

    def add(self, index_line: IndexLine, state: str) -> None:
        # The shelf of the whole state comes last, because a sweep checks only that one.
        for shelf in (f"{state}.{index_line.experiment}", state):
            self._blobs.mark(f"{self._ended}/{shelf}/{_path(str(index_line))}")

    def remove(self, index_line: IndexLine, state: str) -> None:
        for shelf in (f"{state}.{index_line.experiment}", state):
            key = f"{self._ended}/{shelf}/{_path(str(index_line))}"
            self._blobs.delete(key)
            self._blobs.prune(key.rpartition("/")[0], levels=3)

    def pin(self, job: str) -> None:
        self._blobs.put(f"{self._pinned}/{job}")

    def unpin(self, job: str) -> None:
        self._blobs.delete(f"{self._pinned}/{job}")

    def pinned(self) -> list[str]:
        return list(self._blobs.files(self._pinned))

    def _review_key(self, review: Review) -> str:
        second = f"{review.second:012d}"
        return f"{self._reviews}/{second[:7]}/{second[7:10]}/{second}.{review.kind}.{review.name}"

    def schedule(self, when: float, kind: Literal["job", "upload", "part"], name: str) -> None:
        second = math.ceil(min(when, 10**12 - 1))
        self._blobs.mark(self._review_key(Review(second, kind, name)))

    def due(self, now: float) -> Iterator[Review]:
        """Reads no further than the first review that lies in the future."""
        for path in self._blobs.ordered(self._reviews):
            if found := _REVIEW.fullmatch(path.rpartition("/")[2]):
                if int(found[1]) > now:
                    return
                yield Review(int(found[1]), found[2], found[3])

    def complete(self, review: Review) -> None:
        key = self._review_key(review)
        self._blobs.delete(key)
        self._blobs.prune(key.rpartition("/")[0], levels=2)

    def unfinished(self) -> list[IndexLine]:
        return list(self.newest_first(["queued"]))

    def count_unfinished(self) -> int:
        return sum(1 for _ in self._lines("", ""))

    def newest_first(
        self, states: Iterable[str], after: str = "", experiment: str | None = None
    ) -> Iterator[IndexLine]:
        # A run is added to the ended before it leaves the unfinished, so read in the other order.
        suffix = f".{experiment}" if experiment else ""
        shelves = {state + suffix if state in ENDED_STATES else "" for state in states}
        lines = heapq.merge(*(self._lines(shelf, after) for shelf in sorted(shelves)))
        return (IndexLine.parse(line) for line, _ in groupby(lines) if line.endswith(suffix))

    def _lines(self, shelf: str, after: str) -> Iterator[str]:
        if shelf:
            paths = self._blobs.ordered(f"{self._ended}/{shelf}", _path(after))
        else:
            paths = self._blobs.ordered(self._unfinished, after)
        lines = (path.rpartition("/")[2] for path in paths)
        return filter(_LISTING.fullmatch, lines)
