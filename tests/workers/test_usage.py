"""All that an owner writes stays within their storage limit, and deleting makes room."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from genbound.errors import TooLarge
from genbound_workers.queue import open_queue
from genbound_workers.settings import Settings
from genbound_workers.slot import Slot
from genbound_workers.steps import NoRoom
from genbound_workers.store import Store, removal
from genbound_workers.store.records import LAST_STEP, Step
from tests import jobs


def test_parallel_writes_do_not_all_find_the_same_room(tmp_path):
    together = threading.Barrier(8)

    def write(number):
        # A store of its own, as another process has.
        store = Store(Settings(data_dir=tmp_path))
        together.wait()
        with suppress(TooLarge), store.usage.reserved("ada", 300, 1000, recount=True):
            store.blobs.put(f"owners/ada/uploads/{number}", [bytes(300)])

    Store(Settings(data_dir=tmp_path))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(8)))
    assert len(list(tmp_path.glob("owners/ada/uploads/*"))) == 3


@pytest.mark.slow
def test_a_job_whose_shards_pass_the_limit_fails_and_frees_them(owner_with):
    owner = owner_with(max_storage_bytes=5000)
    snapshot = owner.run(*jobs.sharded(1.5))
    assert (snapshot.record.state, b"storage limit" in snapshot.record.answer) == ("failed", True)
    assert owner.store.blobs.size("work") == 0
    assert owner.run(*jobs.quick()).record.state == "succeeded"


@pytest.mark.slow
def test_secret_draws_never_take_the_room_that_deleting_frees(owner_with):
    owner = owner_with(max_storage_bytes=40_000)
    fields = {"weights": [0.5, -0.25, 0.1], "radius": 2, "subspace": 3}
    for number in range(100):
        ended = owner.run("compress-model", fields | {"release": str(number)})
        removal.delete_job(owner.store, ended.run)
        if ended.record.state == "failed":
            break
    assert b"secret draws" in ended.record.answer
    assert b"delete" not in ended.record.answer
    assert 10_000 < owner.store.usage.count("default") <= 20_000
    assert owner.run("compress-model", fields | {"release": "0"}).record.state == "succeeded"


def test_deleting_a_sharded_job_frees_the_shards_that_jobs_share(owner):
    run = owner.submit(*jobs.sharded(1))
    owner.store.blobs.put("owners/default/shared/key.part", [bytes(1000)])
    removal.delete_job(owner.store, run)
    assert owner.store.usage.count("default") == 0


def test_a_job_waits_for_room_no_longer_than_a_step_may_take(owner_with):
    owner = owner_with(max_step_seconds=0.1)
    step = Step(owner.submit(*jobs.quick()), LAST_STEP)

    async def find_no_room_twice():
        async with open_queue("", "store") as queue:
            slot = Slot(owner.store, queue)
            await queue.note_no_room(step.run)
            await asyncio.sleep(0.2)
            await slot._finish(step, NoRoom())

    asyncio.run(find_no_room_twice())
    assert json.loads(owner.jobs.get_run(step.run).record.answer)["status"] == 503
