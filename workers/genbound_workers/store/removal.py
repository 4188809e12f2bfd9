"""Removes what is deleted, expired or left over, and repairs the indexes."""

import shutil
import time
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

from genbound.data.builtin_data import DIGITS
from genbound.errors import Conflict, NotFound
from genbound_workers.logs import is_disk_full
from genbound_workers.store import CHECKED_MARKS, Store
from genbound_workers.store.blobs import Entry
from genbound_workers.store.datasets import holding_job
from genbound_workers.store.index import GRACE_SECONDS, Review
from genbound_workers.store.jobs import Jobs, Snapshot, latest_generation
from genbound_workers.store.records import ENDED_STATES, Run

# Longer than a worker could lag behind a delete.
TOMBSTONE_SECONDS = 7 * 86_400
# How often every job is read, to restore lines of the indexes that a power cut lost.
CHECK_SECONDS = 30 * 86_400
# Which arrays other jobs need is looked up afresh after this many reviews.
_REVIEWS_AT_ONCE = 1000


def delete_dataset(store: Store, owner: str, dataset: str) -> None:
    """Delete a data set, unless an unfinished job needs it."""
    if dataset == DIGITS:
        raise Conflict(f"`{DIGITS}` is built in and cannot be deleted")
    if job := store.jobs(owner).needed_datasets().get(dataset):
        raise Conflict(f"the job `{job}` needs this data set; wait for it or cancel it")
    if not store.datasets(owner).delete(dataset):
        raise NotFound(f"there is no data set `{dataset}`")
    if not holding_job(dataset):
        store.blobs.prune(f"owners/{owner}/uploads/{dataset}")


def delete_job(store: Store, run: Run) -> None:
    """Delete a job, unless it was submitted again since this run.

    Those of its arrays that an unfinished job reads are left to a later sweep.
    """
    jobs = store.jobs(run.owner)
    needed = jobs.needed_datasets() if _arrays(store.blobs.files(jobs.folder(run.job))) else {}
    with jobs.locked(run.job) as files:
        snapshot = jobs.latest(run.job, files)
        if snapshot is None or snapshot.run != run:
            return
        # On a full disk the next check of the indexes makes up for this.
        with suppress(OSError):
            jobs.index.schedule(time.time() + _delay(store), "job", run.job)
        jobs.mark_deleted(snapshot)
        # The run's own inputs are needed no longer.
        others = {dataset for dataset, reader in needed.items() if reader != run.job}
        _delete_arrays(store, run.owner, _arrays(files) - others)
    if snapshot.record.shards:
        # The shards that jobs share are only a cache, and nothing else would free their room.
        store.blobs.delete_folder(f"owners/{run.owner}/shared")


def delete_new_arrays(store: Store, before: Snapshot) -> None:
    """Take back what a step wrote of a result that it could not store whole."""
    jobs = store.jobs(before.run.owner)
    with suppress(OSError), jobs.locked(before.run.job) as files:
        now = jobs.latest(before.run.job, files)
        if now and now.run == before.run and now.record.state != "succeeded":
            _delete_arrays(store, jobs.owner, _arrays(files) - _arrays(before.files))


def _arrays(files: Iterable[str]) -> set[str]:
    return {name.partition(".")[0] for name in files if holding_job(name)}


def _delete_arrays(store: Store, owner: str, datasets: Iterable[str]) -> None:
    for dataset in datasets:
        store.datasets(owner).delete(dataset)


def _delay(store: Store) -> float:
    """How long arrays that are still needed wait for their next review."""
    return min(GRACE_SECONDS, store.settings.result_seconds)


def sweep(store: Store) -> int:
    """Look at all that has come due, and say how much that was. Other jobs are not read."""
    owners = store.blobs.folders("owners")
    try:
        if _needs_check(store):
            for owner in owners:
                _check_indexes(store, store.jobs(owner))
            store.mark_checked()
    except OSError as error:
        # Without the pins of an unchecked store, nothing can be known to be safe to remove.
        if not is_disk_full(error) or _last_check(store) is None:
            raise
    return sum(_sweep_owner(store, store.jobs(owner)) for owner in owners)


def _last_check(store: Store) -> float | None:
    places = (key.partition("/") for key in CHECKED_MARKS)
    marks = [store.blobs.files(folder).get(name) for folder, _, name in places]
    return min(mark.modified for mark in marks if mark) if all(marks) else None


def _needs_check(store: Store) -> bool:
    return (_last_check(store) or 0) < time.time() - CHECK_SECONDS


def _sweep_owner(store: Store, jobs: Jobs) -> int:
    reviewed, due = 0, jobs.index.due(time.time())
    while reviews := list(islice(due, _REVIEWS_AT_ONCE)):
        needed, pinned = cache(jobs.needed_datasets), cache(jobs.pinned_inputs)
        for review in reviews:
            try:
                _review(store, jobs, review, needed, pinned)
                jobs.index.complete(review)
            except OSError as error:
                # The other reviews may make room.
                if not is_disk_full(error):
                    raise
        reviewed += len(reviews)
    for name in store.blobs.folders(f"work/{jobs.owner}"):
        with suppress(ValueError):
            run = Run.parse(f"{jobs.owner}/{name}")
            if (snapshot := jobs.get_run(run)) is None or snapshot.record.ended:
                store.work(run).discard()
    return reviewed


def _review(
    store: Store,
    jobs: Jobs,
    review: Review,
    needed: Callable[[], Container[str]],
    pinned: Callable[[], Container[str]],
) -> None:
    if review.kind == "upload":
        _review_upload(store, jobs, review.name)
    elif review.kind == "part":
        store.blobs.delete(f"owners/{jobs.owner}/shared/{review.name}.part")
    else:
        with jobs.locked(review.name) as files:
            snapshot = jobs.latest(review.name, files)
            if snapshot is None:
                again = _review_deleted(store, jobs, review.name, files, needed)
            elif snapshot.expired:
                held = {name for name in _arrays(files) if name in needed() or name in pinned()}
                again = _expire(store, snapshot, held)
            else:
                again = snapshot.expires
        store.blobs.prune(jobs.folder(review.name))
        if again is not None:
            jobs.index.schedule(max(again, review.second + 1), "job", review.name)


def _expire(store: Store, snapshot: Snapshot, held: set[str]) -> float:
    """Gives the time of the next review. While others need its arrays, a job is only hidden."""
    _delete_arrays(store, snapshot.run.owner, _arrays(snapshot.files) - held)
    if held:
        return time.time() + _delay(store)
    store.jobs(snapshot.run.owner).mark_deleted(snapshot)
    return time.time() + TOMBSTONE_SECONDS


def _review_deleted(
    store: Store,
    jobs: Jobs,
    job: str,
    files: dict[str, Entry],
    needed: Callable[[], Container[str]],
) -> float | None:
    """The folder of a deleted job, or of one that was never accepted."""
    changed = max((entry.modified for entry in files.values()), default=0)
    if arrays := _arrays(files):
        if not latest_generation(files) and time.time() < changed + GRACE_SECONDS:
            return changed + GRACE_SECONDS
        _delete_arrays(store, jobs.owner, (name for name in arrays if name not in needed()))
        return time.time() + _delay(store)
    if time.time() < changed + TOMBSTONE_SECONDS:
        return changed + TOMBSTONE_SECONDS
    for name in files:
        store.blobs.delete(f"{jobs.folder(job)}/{name}")
    return None


def _review_upload(store: Store, jobs: Jobs, dataset: str) -> None:
    """Remove an upload that was left half written."""
    folder = f"owners/{jobs.owner}/uploads/{dataset}"
    files = store.blobs.files(folder)
    if f"{dataset}.manifest" in files:
        return
    changed = max((entry.modified for entry in files.values()), default=0)
    if time.time() < changed + GRACE_SECONDS:
        jobs.index.schedule(changed + GRACE_SECONDS, "upload", dataset)
    else:
        store.datasets(jobs.owner).delete(dataset)
        store.blobs.prune(folder)


def _check_indexes(store: Store, jobs: Jobs) -> None:
    """Read all that an owner has stored, and make the indexes agree with it."""
    index, home = jobs.index, f"owners/{jobs.owner}"
    outdated = {(each, state) for state in ENDED_STATES for each in index.newest_first([state])}
    for job in store.blobs.folders(f"{home}/jobs"):
        snapshot = jobs.latest(job, store.blobs.files(jobs.folder(job)))
        if snapshot is None:
            index.schedule(time.time() - 1, "job", job)
            continue
        index_line, state = snapshot.record.index_line(snapshot.run), snapshot.record.state
        if not snapshot.record.ended:
            index.open(index_line)
        elif (index_line, state) not in outdated:
            index.add(index_line, state)
        outdated.discard((index_line, state))
        if snapshot.pinned:
            index.pin(job)
        if snapshot.expires is not None:
            index.schedule(snapshot.expires, "job", job)
    for index_line, state in outdated:
        index.remove(index_line, state)
    for dataset in store.blobs.folders(f"{home}/uploads"):
        _review_upload(store, jobs, dataset)
    for name, entry in store.blobs.files(f"{home}/shared").items():
        expires = entry.modified + store.settings.result_seconds
        index.schedule(expires, "part", name.removesuffix(".part"))


def sweep_scratch(store: Store, idle_seconds: float) -> None:
    """Remove what killed processes left half written, and old copies of arrays in S3."""
    for path in store.scratch.iterdir():
        with suppress(FileNotFoundError):
            changed = max(each.stat().st_mtime for each in [path, *path.glob("*")])
            if time.time() - changed >= idle_seconds:
                remove = shutil.rmtree if path.is_dir() else Path.unlink
                remove(path)
