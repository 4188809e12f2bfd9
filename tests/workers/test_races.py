"""Two things done to one job at once: the second runs at each point of the first in turn."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count

import numpy as np
import pytest

from genbound.errors import NotFound
from genbound_workers.store import datasets, locks, removal
from genbound_workers.store.folder import Folder
from tests import jobs

# Its samples and its codes are both stored as files of the job's.
REQUEST = (
    "sparse-encode",
    jobs.quick()[1] | {"samples": np.random.default_rng(0).random((1100, 2)).round(2).tolist()},
)


@pytest.fixture
def interleavings(owner_with, monkeypatch):
    """Gives an owner, and what `prepare`, `first` and `second` returned, for each interleaving."""
    before_each = [lambda: None]
    for method in (Folder.get, Folder.put, Folder.mark, Folder.create, Folder.delete, Folder.files):

        def interruptible(*arguments, method=method, **options):
            if threading.current_thread() is threading.main_thread():
                before_each[0]()
            return method(*arguments, **options)

        monkeypatch.setattr(Folder, method.__name__, interruptible)
    stuck = threading.Event()
    monkeypatch.setattr(locks.random, "uniform", lambda *_: stuck.set() or 0.001)
    monkeypatch.setattr("os.fsync", lambda _: None)

    def interleave(point, prepare, first, second):
        owner, points, started = owner_with(f"{first.__name__}-{point}"), count(), []
        prepared = prepare(owner)
        stuck.clear()

        def interrupt():
            if next(points) == point:
                started.append(pool.submit(second, owner, prepared))
                started[0].add_done_callback(lambda _: stuck.set())
                assert stuck.wait(30)

        with ThreadPoolExecutor(1) as pool:
            before_each[0] = interrupt
            try:
                answer = first(owner, prepared)
            finally:
                before_each[0] = lambda: None
        return started and (owner, prepared, {first: answer, second: started[0].result()})

    def both_ways(prepare, one, other):
        for first, second in ((one, other), (other, one)):
            for point in count():
                if not (found := interleave(point, prepare, first, second)):
                    assert point > 3
                    break
                yield found

    return both_ways


def cancelled(owner):
    run = owner.submit(*REQUEST)
    owner.jobs.stop(run, None)
    return run


def delete(owner, run):
    removal.delete_job(owner.store, run)


def resubmit(owner, _):
    return owner.run(*REQUEST)


def sweep(owner, _):
    removal.sweep(owner.store)


def assert_whole(owner, snapshot):
    assert snapshot.record.state == "succeeded", snapshot.record.answer
    assert owner.jobs.get(snapshot.run.job).record == snapshot.record
    datasets = [*snapshot.record.inputs, json.loads(snapshot.record.answer)["codes"]["dataset"]]
    assert all(map(owner.can_read, datasets))


@pytest.mark.slow
def test_a_delete_never_harms_a_new_run(interleavings):
    for owner, _, answers in interleavings(cancelled, delete, resubmit):
        assert_whole(owner, answers[resubmit])


@pytest.mark.slow
def test_the_sweep_never_harms_a_new_run(interleavings, pass_days):
    def expired(owner):
        run = owner.run(*REQUEST).run
        pass_days(31)
        owner.store.mark_checked()
        return run

    for owner, _, answers in interleavings(expired, sweep, resubmit):
        assert_whole(owner, answers[resubmit])


@pytest.mark.slow
def test_a_pin_saves_all_of_an_expiring_job_or_none_of_it(interleavings, pass_days):
    def expired(owner):
        snapshot = owner.run(*REQUEST)
        pass_days(31)
        return snapshot

    def pin(owner, snapshot):
        owner.jobs.pin(snapshot.run.job, True)

    saved = set()
    for owner, snapshot, _ in interleavings(expired, sweep, pin):
        saved.add(is_saved := owner.jobs.get(snapshot.run.job) is not None)
        if is_saved:
            assert_whole(owner, snapshot)
        else:
            assert not list(owner.store.root.glob("owners/default/jobs/*/pinned"))
    assert saved == {True, False}


def test_of_a_cancel_and_a_result_exactly_one_ends_the_run(interleavings):
    def cancel(owner, run):
        return owner.jobs.stop(run, None)

    def compute(owner, run):
        return owner.compute(run).record

    states = set()
    for owner, run, answers in interleavings(lambda o: o.submit(*jobs.quick()), cancel, compute):
        record = owner.jobs.get(run.job).record
        assert record == answers[compute]
        assert answers[cancel] == (record if record.state == "cancelled" else None)
        listed = owner.jobs.newest_first(["queued", "succeeded", "cancelled"], None, "")
        assert [each.record for each in listed] == [record]
        states.add(record.state)
    assert states == {"succeeded", "cancelled"}


def test_two_restarts_make_one_run(interleavings):
    def restart(owner, _):
        return owner.submit(*REQUEST)

    def restart_too(owner, _):
        return owner.submit(*REQUEST)

    for owner, run, answers in interleavings(cancelled, restart, restart_too):
        assert set(answers.values()) == {run._replace(generation=2)}
        assert owner.jobs.index.count_unfinished() == 1


def test_the_lock_of_a_process_that_died_lapses(owner, pass_days):
    run = cancelled(owner)
    never_left = owner.jobs.locked(run.job)
    never_left.__enter__()
    pass_days(0.001)
    assert owner.submit(*REQUEST).generation == 2


def test_a_lock_gives_the_files_as_its_last_holder_left_them(owner, monkeypatch):
    """A listing takes time: the holder can write and leave after the names have been read."""
    job = cancelled(owner).job
    holder, scan = ExitStack(), Folder._scan
    holder.enter_context(owner.jobs.locked(job))

    def scan_as_the_holder_leaves(folder, name):
        names = scan(folder, name)
        folder.put(f"{name}/pinned")
        holder.close()
        return names

    monkeypatch.setattr(Folder, "_scan", scan_as_the_holder_leaves)
    with owner.jobs.locked(job) as files:
        assert "pinned" in files


@pytest.mark.parametrize("lost", ["input", "result"])
def test_a_pin_does_not_revive_an_expired_job_that_has_lost_an_array(owner, pass_days, lost):
    snapshot = owner.run(*REQUEST)
    pass_days(31)
    codes = json.loads(snapshot.record.answer)["codes"]["dataset"]
    assert owner.datasets.delete(codes if lost == "result" else snapshot.record.inputs[0])
    owner.jobs.pin(snapshot.run.job, True)
    assert owner.jobs.get(snapshot.run.job) is None


@pytest.mark.parametrize("meanwhile", ["deleted", "computed again", "written late"])
def test_an_array_whose_job_is_deleted_as_it_is_read_is_not_damaged(owner, monkeypatch, meanwhile):
    fields = {"samples": [[n, 1] for n in range(1000)], "dictionary": [[1, 0], [0, 1]], "l1": 0.1}
    ended = owner.run("sparse-encode", fields)
    dataset = json.loads(ended.record.answer)["codes"]["dataset"]
    key = f"{owner.jobs.folder(ended.run.job)}/{dataset}.manifest"
    codes, manifest = owner.datasets.find(dataset).arrays["x"], owner.store.blobs.get(key)

    def read_during_a_delete(*arguments):
        monkeypatch.undo()
        removal.delete_job(owner.store, ended.run)
        assert datasets.read_array(*arguments) is None
        if meanwhile == "computed again":
            owner.run("sparse-encode", fields)
        if meanwhile == "written late":
            owner.store.blobs.put(key, [manifest])

    monkeypatch.setattr(datasets, "read_array", read_during_a_delete)
    if meanwhile == "computed again":
        assert codes.load().shape == (1000, 2)
    else:
        with pytest.raises(NotFound):
            codes.load()
