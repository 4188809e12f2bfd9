"""The life of a job: accepted, ended once, perhaps restarted, pinned or deleted."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from genbound.errors import Damaged, GenboundError
from genbound_workers.store.blobs import Blobs, Entry
from genbound_workers.store.index import Index
from genbound_workers.store.records import Listing, Record, Run
from genbound_workers.store.work import Work


@dataclass(frozen=True)
class Snapshot:
    """A run, and the files of its job's folder."""

    run: Run
    record: Record
    files: dict[str, Entry]

    @property
    def pinned(self) -> bool:
        return "pinned" in self.files

    @property
    def expires(self) -> float | None:
        record = self.record
        if self.pinned or record.expires is None or record.finished is None:
            return None
        # Unpinning starts the term anew; otherwise it would remove an old result at once.
        unpinned = self.files["unpinned"].modified if "unpinned" in self.files else 0
        return record.expires + max(unpinned - record.finished, 0)

    @property
    def expired(self) -> bool:
        return self.expires is not None and self.expires <= time.time()

    @property
    def reusable(self) -> bool:
        """Whether the same request is answered by this run, rather than by a new one."""
        if self.record.state != "succeeded":
            return not self.record.ended
        return all(
            name in self.files
            and self.files[name].size == size
            and f"{name.partition('.')[0]}.damaged" not in self.files
            for name, size in self.record.outputs.items()
        )


def latest_generation(files: Iterable[str]) -> int:
    runs = (name for name in files if name.endswith((".accepted", ".outcome")))
    return max((int(name.partition(".")[0] or 0) for name in runs), default=0)


class Jobs:
    """One owner's jobs."""

    def __init__(self, blobs: Blobs, owner: str, result_seconds: float) -> None:
        self.owner = owner
        self.index = Index(blobs, owner)
        self._blobs = blobs
        self._result_seconds = result_seconds

    def folder(self, job: str) -> str:
        return f"owners/{self.owner}/jobs/{job}"

    def _key(self, run: Run, kind: str) -> str:
        return f"{self.folder(run.job)}/{run.generation}.{kind}"

    def get(self, job: str) -> Snapshot | None:
        """The latest run, unless it is deleted or expired."""
        files = self._blobs.files(self.folder(job))
        snapshot = self.read(Run(self.owner, job, latest_generation(files)), files)
        return None if snapshot is None or snapshot.expired else snapshot

    def get_run(self, run: Run) -> Snapshot | None:
        return self.read(run, self._blobs.files(self.folder(run.job)))

    def read(self, run: Run, files: dict[str, Entry]) -> Snapshot | None:
        kind = "outcome" if f"{run.generation}.outcome" in files else "accepted"
        entry = files.get(f"{run.generation}.{kind}")
        content = entry and self._blobs.get(self._key(run, kind))
        if entry is None or content is None or (kind == "outcome" and not content):
            return None
        record = Record.decode(content) or self._damaged(run, entry)
        return Snapshot(run, record, files)

    def _damaged(self, run: Run, entry: Entry) -> Record:
        accepted = Record.decode(self._blobs.get(self._key(run, "accepted")) or b"")
        record = accepted or Record("unknown", 0, int(entry.modified * 1e6))
        error = Damaged("this job's stored record is damaged; submit the request again")
        expires = entry.modified + self._result_seconds
        return replace(record.failing(error), finished=entry.modified, expires=expires)

    def accept(self, job: str, record: Record) -> tuple[Snapshot, bool]:
        """Start a run, or join one that another caller has just started. Says if it is new."""
        while True:
            files = self._blobs.files(self.folder(job))
            latest = self.read(Run(self.owner, job, latest_generation(files)), files)
            if latest and latest.reusable and not latest.expired:
                return latest, False
            run = Run(self.owner, job, latest_generation(files) + 1)
            # Listed first, so that no accepted run is hidden from recovery.
            self.index.open(record.listing(run))
            if self._blobs.create(self._key(run, "accepted"), record.encode()):
                return Snapshot(run, record, files), True
            winner = self.get_run(run)
            if winner is None or winner.record.listing(run) != record.listing(run):
                self.index.close(record.listing(run))

    def end(self, run: Run, record: Record, *, keep: bool = False) -> Record | None:
        """Compete for the run's one outcome. None if something else ended it first."""
        now = time.time()
        record = replace(record, finished=now, expires=None if keep else now + self._result_seconds)
        self.index.add(record.listing(run), record.state)
        won = self._blobs.create(self._key(run, "outcome"), record.encode())
        self.settle(record.listing(run))
        return record if won else None

    def stop(self, run: Run, error: GenboundError | None) -> Record | None:
        snapshot = self.get_run(run)
        if snapshot is None or snapshot.record.ended:
            return None
        record = snapshot.record
        return self.end(run, record.failing(error) if error else replace(record, state="cancelled"))

    def settle(self, listing: Listing) -> None:
        """Clear away what a run needed only while it was unfinished."""
        Work(self._blobs, listing.run(self.owner)).discard()
        self.index.close(listing)

    def bury(self, snapshot: Snapshot) -> None:
        """Forget a run. Its outcome becomes an empty file, which no late worker can replace."""
        run, record = snapshot.run, snapshot.record
        self._blobs.delete(f"{self.folder(run.job)}/pinned")
        self._blobs.put(self._key(run, "outcome"))
        self.settle(record.listing(run))
        self.index.remove(record.listing(run), record.state)
        for name in snapshot.files:
            if name.endswith((".accepted", ".outcome")) and name != f"{run.generation}.outcome":
                self._blobs.delete(f"{self.folder(run.job)}/{name}")

    def is_buried(self, run: Run) -> bool:
        return self._blobs.get(self._key(run, "outcome")) == b""

    def pin(self, job: str, pinned: bool) -> None:
        marks = ["pinned", "unpinned"] if pinned else ["unpinned", "pinned"]
        self._blobs.put(f"{self.folder(job)}/{marks[0]}")
        self._blobs.delete(f"{self.folder(job)}/{marks[1]}")

    def unfinished(self) -> Iterator[Snapshot]:
        snapshots = (self.get_run(each.run(self.owner)) for each in self.index.unfinished())
        return (each for each in snapshots if each and not each.record.ended)

    def needed_datasets(self) -> dict[str, str]:
        """For each data set that an unfinished job reads, one such job."""
        return {name: each.run.job for each in self.unfinished() for name in each.record.inputs}

    def newest_first(
        self, states: list[str], experiment: str | None, after: str
    ) -> Iterator[Snapshot]:
        for listing in self.index.newest_first(states, after, experiment):
            snapshot = self.get(listing.job)
            current = snapshot and snapshot.record.listing(snapshot.run) == listing
            if snapshot and current and snapshot.record.state in states:
                yield snapshot
