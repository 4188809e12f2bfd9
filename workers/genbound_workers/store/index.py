"""Empty files whose names list one owner's runs. Readers check each against the job itself."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import groupby

from genbound_workers.store.blobs import Blobs
from genbound_workers.store.records import ENDED_STATES, Listing


def _path(line: str) -> str:
    """Folders of 28 hours, 17 minutes and 10 seconds keep every folder short."""
    return line and f"{line[:5]}/{line[5:7]}/{line[7:9]}/{line}"


class Index:
    """The unfinished runs, which recovery reads, and the ended ones. A sweep rebuilds both."""

    def __init__(self, blobs: Blobs, owner: str) -> None:
        self._blobs = blobs
        self._unfinished = f"unfinished/{owner}"
        self._ended = f"index/{owner}"

    def open(self, listing: Listing) -> None:
        self._blobs.mark(f"{self._unfinished}/{listing}")

    def close(self, listing: Listing) -> None:
        self._blobs.delete(f"{self._unfinished}/{listing}")

    def add(self, listing: Listing, state: str) -> None:
        # The shelf of the whole state comes last, because a sweep checks only that one.
        for shelf in (f"{state}.{listing.experiment}", state):
            self._blobs.mark(f"{self._ended}/{shelf}/{_path(str(listing))}")

    def remove(self, listing: Listing, state: str) -> None:
        for shelf in (f"{state}.{listing.experiment}", state):
            self._blobs.delete(f"{self._ended}/{shelf}/{_path(str(listing))}")

    def unfinished(self) -> list[Listing]:
        return list(self.newest_first(["queued"]))

    def count_unfinished(self) -> int:
        return sum(1 for _ in self._lines("", ""))

    def newest_first(
        self, states: Iterable[str], after: str = "", experiment: str | None = None
    ) -> Iterator[Listing]:
        # A run is added to the ended before it leaves the unfinished, so read in the other order.
        suffix = f".{experiment}" if experiment else ""
        shelves = {state + suffix if state in ENDED_STATES else "" for state in states}
        lines = heapq.merge(*(self._lines(shelf, after) for shelf in sorted(shelves)))
        return (Listing.parse(line) for line, _ in groupby(lines) if line.endswith(suffix))

    def _lines(self, shelf: str, after: str) -> Iterator[str]:
        if shelf:
            paths = self._blobs.ordered(f"{self._ended}/{shelf}", _path(after))
        else:
            paths = self._blobs.ordered(self._unfinished, after)
        lines = (path.rpartition("/")[2] for path in paths)
        # File browsers and NFS leave hidden files behind.
        return (line for line in lines if not line.startswith("."))
