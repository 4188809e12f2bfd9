"""What a compute process does with one step of a job."""

import time
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import orjson

from genbound.data.data_field import data_fields
from genbound.data.resolving import dataset_ids, resolve
from genbound.errors import Conflict, Crashed, Damaged, TooLarge, Unavailable
from genbound.fields import Model
from genbound.operations.operation import Part, Progress, Sharded, no_progress, with_dropped_rows
from genbound.results import Result
from genbound_workers.logs import ORIGIN, as_problem, is_disk_full
from genbound_workers.store import Store, removal
from genbound_workers.store.jobs import Snapshot
from genbound_workers.store.records import LAST_STEP, Ended, Record, Step
from genbound_workers.store.retired import experiment_of, request_of
from genbound_workers.store.usage import size_of
from genbound_workers.store.work import Tries, decode_part, encode_part

MAX_CRASHES = 3
# Also counts tries that ended with the whole worker, or with the store failing.
MAX_TRIES = 10
STORE_RETRY_SECONDS = 3


class NoRoom(NamedTuple):
    """The disk is full, which is no fault of the job's."""


def run_step(store: Store, step: Step, progress: Progress) -> Ended | NoRoom | None:
    """Do a step, and say if that ended the run. Raises OSError if the store fails."""
    snapshot = store.jobs(step.run.owner).get_run(step.run)
    if snapshot is None or snapshot.record.ended:
        return None
    ORIGIN.set(snapshot.record.origin)
    try:
        ended = _compute(store, snapshot, step.number, progress)
    except OSError as error:
        if is_disk_full(error):
            return NoRoom()
        raise
    return Ended.of(step.run, ended) if ended else None


def _compute(store: Store, snapshot: Snapshot, number: int, progress: Progress) -> Record | None:
    run, started = snapshot.run, time.monotonic()
    try:
        _check_tries(store.work(run).tries(number))
        job = _Job(store, snapshot)
        if number != LAST_STEP:
            job.finish_shard(number, progress)
            return None
        result = job.result(progress)
        # Waiting for room is worth as long as computing the result again would take.
        return job.succeed(result, patience=time.monotonic() - started)
    except OSError:
        raise
    except Exception as error:
        return store.jobs(run.owner).end(
            run, snapshot.record.failing(as_problem(error, job=run.job))
        )


def _check_tries(tries: Tries) -> None:
    if tries.crashed >= MAX_CRASHES or tries.started >= MAX_TRIES:
        kind = Unavailable if tries.store_failed else Crashed
        # This very step is among those started, if its process was slow to get here.
        count = tries.crashed if tries.crashed >= MAX_CRASHES else tries.started
        raise kind(f"gave up after {count} tries; in the last, {tries.reason}")


class _Job:
    """A run's request with its data at hand, ready to be computed."""

    def __init__(self, store: Store, snapshot: Snapshot) -> None:
        run, record = snapshot.run, snapshot.record
        self._store, self._snapshot, self._run, self._record = store, snapshot, run, record
        self.operation = experiment_of(record)
        if self.operation.version < record.version:
            raise Conflict(
                f"the job was accepted for version {record.version} of the experiment, but the "
                f"worker has version {self.operation.version}; upgrade it and submit again"
            )
        request = self.operation.request.parse(request_of(record))
        self._request = resolve(request, store.datasets(run.owner).find)
        # A job from before an upgrade is checked and computed afresh: its shards may not fit.
        self._is_outdated = record.version < self.operation.version
        if self._is_outdated:
            self.operation.verify(self._request)

    def result(self, progress: Progress) -> Result:
        work = self.operation.run
        has_parts = self._record.shards and not self._is_outdated
        if isinstance(work, Sharded) and (has_parts or work.identity):
            progress = no_progress if has_parts else progress
            shards = enumerate(work.plan(self._request))
            parts = [self._part(work, index, shard, progress) for index, shard in shards]
            result: Result = work.merge(self._request, parts)
        else:
            result = work(self._request, progress)
        return with_dropped_rows(self._request, result)

    def finish_shard(self, index: int, progress: Progress) -> None:
        work = self.operation.run
        if self._is_outdated or not isinstance(work, Sharded):
            self._store.blobs.mark(self._store.work(self._run).part_key(index))
            return
        self._part(work, index, work.plan(self._request)[index], progress)
        if work.identity:
            self._store.blobs.mark(self._store.work(self._run).part_key(index))

    def _part(self, work: Sharded[Any, Any], index: int, shard: Any, progress: Progress) -> Part:
        """The stored part. If two processes compute one, both go on with the first stored."""
        blobs, key = self._store.blobs, self._store.work(self._run).part_key(index)
        kept = self.operation.keep and work.identity is not None
        if work.identity:
            key = self._shared_key(work.identity(self._request, shard), kept)
        has_aliases = kept and self._store.may_hold_format_1()
        older = blobs.files(key.rpartition("/")[0]) if has_aliases else {}
        for alias in work.aliases(self._request, shard) if older else ():
            found = self._shared_key(alias, kept)
            if PurePosixPath(found).name in older and (content := blobs.get(found)):
                # Requests that do not know this alias must find the part too.
                blobs.create(key, content)
                key = found
                break
        while True:
            content = blobs.get(key)
            if content is None:
                part = work.run_shard(self._request, shard, progress)
                content = encode_part(part)
                if kept:
                    limit = self._record.max_storage_bytes
                    self._store.usage.check_draw(self._run.owner, len(content), limit)
                if work.identity and not kept:
                    expires = time.time() + self._store.settings.result_seconds
                    name = PurePosixPath(key).stem
                    self._store.jobs(self._run.owner).index.schedule(expires, "part", name)
                with self._room_for(len(content)):
                    if blobs.create(key, content, durable=kept):
                        return part
            elif (stored := decode_part(content)) is not None:
                return stored
            elif kept:
                raise Damaged("the stored draw is damaged and is never redrawn; use a new label")
            else:
                blobs.delete(key)

    def _shared_key(self, identity: Model, kept: bool) -> str:
        name = self.operation.key(self._run.owner, identity, kept=kept)
        return f"owners/{self._run.owner}/{'kept' if kept else 'shared'}/{name}.part"

    def _room_for(self, size: int) -> AbstractContextManager[None]:
        return self._store.usage.reserved(self._run.owner, size, self._record.max_storage_bytes)

    def succeed(self, result: Result, patience: float) -> Record | None:
        """Store the result whole, or else none of it."""
        deadline = time.monotonic() + patience
        while True:
            try:
                return self._save(result)
            except (OSError, TooLarge) as error:
                removal.delete_new_arrays(self._store, self._snapshot)
                is_full = isinstance(error, OSError) and is_disk_full(error)
                if not is_full or time.monotonic() + STORE_RETRY_SECONDS > deadline:
                    raise
            time.sleep(STORE_RETRY_SECONDS)

    def _save(self, result: Result) -> Record | None:
        owner, job = self._run.owner, self._run.job
        jobs, holders = self._store.jobs(owner), [holder for _, holder in data_fields(result)]
        with self._room_for(size_of(holders)):
            result = self._store.datasets(owner).save_with_job(job, result, holders)
        saved = dataset_ids(result)
        files = self._store.blobs.files(jobs.folder(job)) if saved else {}
        plots = result.plots()
        record = replace(
            self._record,
            version=self.operation.version,
            state="succeeded",
            outputs={n: entry.size for n, entry in files.items() if n.partition(".")[0] in saved},
            plot_names=list(plots),
            answer=result.model_dump_json(by_alias=True).encode(),
            plots=orjson.dumps({name: plot.model_dump() for name, plot in plots.items()}),
        )
        with self._room_for(len(record.request) + len(record.answer) + len(record.plots)):
            ended = jobs.end(self._run, record, keep=self.operation.keep)
        if ended is None and saved:
            # The job may have been deleted before these arrays were written.
            jobs.index.schedule(time.time(), "job", job)
        return ended
