"""The life of a job: accepted, ended once, perhaps restarted, pinned or deleted."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property

from genbound.errors import Damaged, GenboundError, NotFound
from genbound_workers.logs import is_disk_full
from genbound_workers.store.blobs import Blobs, Entry
from genbound_workers.store.index import Index
from genbound_workers.store.locks import locked
from genbound_workers.store.records import IndexLine, Record, Run
from genbound_workers.store.retired import experiment_of
from genbound_workers.store.work import Work

# A larger record is kept in memory only while it is being sent.
LARGE_RECORD_BYTES = 2**16


def _makes_models(record: Record) -> bool:
    try:
        return experiment_of(record).keep
    except NotFound:
        # The record is damaged, or the experiment is gone, so nothing says that it is safe to lose.
        return True


@dataclass(frozen=True)
class Snapshot:
    """A run, and the files of its job's folder."""

    run: Run
    record: Record
    files: dict[str, Entry]
    # Whether the record is only the brief form of the stored one.
    is_brief: bool = False

    def without_bulk(self) -> "Snapshot":
        """Itself, or its brief form if the record is large."""
        record = self.record
        if len(record.request) + len(record.answer) + len(record.plots) <= LARGE_RECORD_BYTES:
            return self
        return replace(self, record=record.brief(), is_brief=True)

    @property
    def pinned(self) -> bool:
        return "pinned" in self.files

    @property
    def holds_model(self) -> bool:
        """Whether this run or an earlier one made something that must never expire."""
        held = {name.removesuffix(".manifest") for name in self.files if name.endswith(".manifest")}
        has_result = self.record.state == "succeeded" or bool(held - set(self.record.inputs))
        return has_result and _makes_models(self.record)

    @cached_property
    def expires(self) -> float | None:
        record = self.record
        if self.pinned or record.expires is None or record.finished is None or self.holds_model:
            return None
        # Unpinning starts the term anew; otherwise it would remove an old result at once.
        unpinned = self.files["unpinned"].modified if "unpinned" in self.files else 0
        return record.expires + max(unpinned - record.finished, 0)

    @property
    def expired(self) -> bool:
        return self.expires is not None and self.expires <= time.time()

    @property
    def has_lost_arrays(self) -> bool:
        """An expired job loses its arrays one by one, as other jobs stop needing them."""
        brought = [
            f"{name}.manifest" for name in self.record.inputs if name.startswith(self.run.job)
        ]
        return any(name not in self.files for name in [*brought, *self.record.outputs])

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
    """The number of a job's latest run, from the names in its folder; 0 if it has none."""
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

    def latest(self, job: str, files: dict[str, Entry]) -> Snapshot | None:
        """The latest run, unless it is deleted."""
        return self._read(Run(self.owner, job, latest_generation(files)), files)

    def get(self, job: str) -> Snapshot | None:
        """The latest run, unless it is deleted or expired."""
        snapshot = self.latest(job, self._blobs.files(self.folder(job)))
        return None if snapshot is None or snapshot.expired else snapshot

    def get_brief(self, job: str) -> Snapshot | None:
        """As `get`, but a large result is not read: its stored summary is."""
        files = self._blobs.files(self.folder(job))
        run, snapshot = Run(self.owner, job, latest_generation(files)), None
        outcome = files.get(f"{run.generation}.outcome")
        is_large = outcome and outcome.size > LARGE_RECORD_BYTES
        if is_large and (brief := Record.decode(self._blobs.get(self._key(run, "brief")) or b"")):
            snapshot = Snapshot(run, brief, files, is_brief=True)
        snapshot = snapshot or self._read(run, files)
        return None if snapshot is None or snapshot.expired else snapshot.without_bulk()

    def get_run(self, run: Run) -> Snapshot | None:
        return self._read(run, self._blobs.files(self.folder(run.job)))

    def _read(self, run: Run, files: dict[str, Entry]) -> Snapshot | None:
        kind = "outcome" if f"{run.generation}.outcome" in files else "accepted"
        entry = files.get(f"{run.generation}.{kind}")
        content = entry and self._blobs.get(self._key(run, kind))
        if entry is None or content is None:
            return None
        if kind == "accepted" or content:
            return Snapshot(run, Record.decode(content) or self._damaged(run, entry), files)
        if f"{run.generation}.cancelled" in files:
            return Snapshot(run, replace(self._ended_at(run, entry), state="cancelled"), files)
        return None

    def _ended_at(self, run: Run, outcome: Entry) -> Record:
        """What is known of a run whose outcome says nothing."""
        accepted = Record.decode(self._blobs.get(self._key(run, "accepted")) or b"")
        record = accepted or Record("unknown", 0, int(outcome.modified * 1e6))
        expires = outcome.modified + self._result_seconds
        return replace(record, finished=outcome.modified, expires=expires)

    def _damaged(self, run: Run, entry: Entry) -> Record:
        error = Damaged("this job's stored record is damaged; submit the request again")
        return self._ended_at(run, entry).failing(error)

    def locked(self, job: str) -> AbstractContextManager[dict[str, Entry]]:
        """Keeps restarting, pinning and removing a job apart, and gives its folder's files."""
        return locked(self._blobs, self.folder(job))

    def accept(self, job: str, save_request: Callable[[], Record]) -> tuple[Snapshot, bool]:
        """Start a run, or join one that another caller has just started. Says if it is new."""
        while True:
            # An empty folder holds nothing that a delete could be removing.
            is_used = bool(self._blobs.files(self.folder(job)))
            with ExitStack() as lock:
                files = lock.enter_context(self.locked(job)) if is_used else {}
                latest = self.latest(job, files)
                if latest and latest.reusable and not latest.expired:
                    return latest, False
                run, record = Run(self.owner, job, latest_generation(files) + 1), save_request()
                if self._start(run, record):
                    if latest:
                        self.index.remove(latest.record.index_line(latest.run), latest.record.state)
                    return Snapshot(run, record, files), True

    def _start(self, run: Run, record: Record) -> bool:
        # Listed first, so that no accepted run is hidden from recovery.
        self.index.open(record.index_line(run))
        try:
            if self._blobs.create(self._key(run, "accepted"), record.encode()):
                # Flushed only now, when the request's flush has done most of the work.
                self.index.flush_unfinished()
                return True
        except OSError as error:
            if is_disk_full(error):
                self.index.close(record.index_line(run))
            raise
        winner = self.get_run(run)
        if winner is None or winner.record.index_line(run) != record.index_line(run):
            self.index.close(record.index_line(run))
        return False

    def end(self, run: Run, record: Record, *, keep: bool = False) -> Record | None:
        """Compete for the run's one outcome. None if something else ended it first."""
        now = time.time()
        record = replace(record, finished=now, expires=None if keep else now + self._result_seconds)
        if not self._blobs.create(self._key(run, "outcome"), content := record.encode()):
            return None
        # The outcome stands whatever happens here, and recovery finishes what is left undone.
        with suppress(OSError):
            self.settle(run, record)
            if len(content) > LARGE_RECORD_BYTES:
                self._blobs.put(self._key(run, "brief"), [record.brief().encode()], durable=False)
        return record

    def stop(self, run: Run, error: GenboundError | None) -> Record | None:
        """End a run from outside: as failed with this error, or else as cancelled."""
        snapshot = self.get_run(run)
        if snapshot is None or snapshot.record.ended:
            return None
        record = (
            snapshot.record.failing(error) if error else replace(snapshot.record, state="cancelled")
        )
        try:
            return self.end(run, record)
        except OSError as fault:
            if error or not is_disk_full(fault):
                raise
        # Two empty files say the same, and need no room.
        self._blobs.mark(self._key(run, "cancelled"))
        if not self._blobs.create(self._key(run, "outcome"), b""):
            return None
        cancelled = self.get_run(run)
        if cancelled:
            with suppress(OSError):
                self.settle(run, cancelled.record)
        return cancelled.record if cancelled else None

    def settle(self, run: Run, record: Record) -> None:
        """Move an ended run from the index of the unfinished to that of the ended."""
        Work(self._blobs, run).discard()
        self.index.add(record.index_line(run), record.state)
        if record.expires is not None:
            self.index.schedule(record.expires, "job", run.job)
        self.index.close(record.index_line(run))

    def abandon(self, index_line: IndexLine) -> None:
        """Clear away a run that was deleted, or never accepted."""
        Work(self._blobs, index_line.run(self.owner)).discard()
        self.index.close(index_line)

    def mark_deleted(self, snapshot: Snapshot) -> None:
        """Under the lock. The outcome becomes an empty file, which no late worker can replace."""
        run, record = snapshot.run, snapshot.record
        outcome = f"{run.generation}.outcome"
        marks = (".accepted", ".outcome", ".brief", ".cancelled", "pinned")
        others = [name for name in snapshot.files if name.endswith(marks) and name != outcome]
        if outcome not in snapshot.files:
            self._blobs.put(self._key(run, "outcome"))
        # These go first, since the empty file needs the room of a name.
        for name in others:
            self._blobs.delete(f"{self.folder(run.job)}/{name}")
        self._blobs.put(self._key(run, "outcome"))
        self.abandon(record.index_line(run))
        self.index.remove(record.index_line(run), record.state)
        if snapshot.pinned:
            self.index.unpin(run.job)

    def is_deleted(self, run: Run) -> bool:
        return self._blobs.get(self._key(run, "outcome")) == b"" and not self.get_run(run)

    def pin(self, job: str, pinned: bool) -> None:
        folder = self.folder(job)
        with self.locked(job) as files:
            snapshot = self.latest(job, files)
            if snapshot is None or (snapshot.expired and snapshot.has_lost_arrays):
                return
            if pinned:
                self.index.pin(job)
                self._blobs.put(f"{folder}/pinned")
                self._blobs.delete(f"{folder}/unpinned")
            else:
                # The sweep then finds the time at which it really expires.
                self.index.schedule(time.time() + 1, "job", job)
                self._blobs.put(f"{folder}/unpinned")
                self._blobs.delete(f"{folder}/pinned")
                self.index.unpin(job)

    def needed_datasets(self) -> dict[str, str]:
        """For each data set that an unfinished job reads, one such job."""
        snapshots = (self.get_run(each.run(self.owner)) for each in self.index.unfinished())
        unfinished = (each for each in snapshots if each and not each.record.ended)
        return {name: each.run.job for each in unfinished for name in each.record.inputs}

    def pinned_inputs(self) -> set[str]:
        snapshots = map(self.get_brief, self.index.pinned())
        return {name for each in snapshots if each and each.pinned for name in each.record.inputs}

    def newest_first(
        self, states: list[str], experiment: str | None, after: str
    ) -> Iterator[Snapshot]:
        """The jobs in these states, without their large results."""
        for index_line in self.index.newest_first(states, after, experiment):
            snapshot = self.get_brief(index_line.job)
            current = snapshot and snapshot.record.index_line(snapshot.run) == index_line
            if snapshot and current and snapshot.record.state in states:
                yield snapshot
