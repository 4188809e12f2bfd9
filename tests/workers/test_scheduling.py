"""Turns between owners, and the limits that hold while jobs run."""

import asyncio

import numpy as np
import pytest

from genbound_workers import dispatch, intake
from genbound_workers.queue import Heartbeat, open_queue
from genbound_workers.settings import Settings
from genbound_workers.store.records import LAST_STEP, Run, Step
from tests import jobs
from tests.cluster import until
from tests.refusals import refused

both_modes = pytest.mark.parametrize("mode", ["embedded", "redis"])


@pytest.mark.slow
@both_modes
def test_a_newcomer_waits_for_one_turn_of_an_owner_with_a_thousand_jobs(cluster, mode):
    url = cluster.redis().url if mode == "redis" else ""

    async def order():
        taken, stopping = [], asyncio.Event()
        async with open_queue(url, "store") as queue, asyncio.timeout(60):
            for number in range(1000):
                await queue.push([Step(Run("busy", str(number), 1), LAST_STEP)])
            await queue.push([Step(Run("new", "sharded", 1), shard) for shard in range(50)])
            await queue.push([Step(Run("new", "short", 1), LAST_STEP)])
            assert (await queue.counts()).waiting == 1051

            async def take_turn(turn):
                await queue.admit_next(turn)
                taken.append(turn.step.run.job)
                if len(taken) == 6:
                    stopping.set()

            await queue.deliver([take_turn], 8, stopping)
        return taken[:6]

    assert asyncio.run(order()) == ["0", "sharded", "1", "short", "2", "sharded"]


def steps_of(owner, job, *numbers):
    return [Step(Run(owner, job, 1), number) for number in numbers or [LAST_STEP]]


def test_a_slot_takes_steps_without_a_turn_only_until_it_must_give_way():
    async def check():
        async with open_queue("", "store") as queue:
            for job in "abcd":
                await queue.push(steps_of("busy", job))
            await queue.push(steps_of("busy", "urgent"), first=True)
            # `a` has the waiting turn.
            assert (await queue.take("busy", give_way=True)).run.job == "urgent"
            await queue.push(steps_of("new", "short"))
            assert await queue.take("busy", give_way=True) is None
            assert (await queue.take("busy", give_way=False)).run.job == "b"

    asyncio.run(check())


def test_recovery_puts_a_step_that_was_cut_off_before_its_owners_backlog(owner):
    async def next_after_recovery():
        async with open_queue("", "store") as queue:
            runs = [owner.submit(*jobs.quick(seed)) for seed in range(4)]
            for run in runs:
                await queue.push([Step(run, LAST_STEP)])
            taken = await queue.take("default", give_way=False)
            await queue.heartbeat(taken.run, "a slot that died", Heartbeat(LAST_STEP, 0, 0, "", 0))
            await dispatch.recover(owner.store, queue)
            assert await queue.take("default", give_way=False) == taken
            assert (await queue.counts()).waiting == 3

    asyncio.run(next_after_recovery())


@pytest.mark.slow
@both_modes
def test_every_step_is_given_out_once_while_many_push_and_take(cluster, mode):
    url = cluster.redis().url if mode == "redis" else ""
    steps, taken = [steps_of(f"owner{n % 2}", str(n))[0] for n in range(200)], []

    async def race():
        async def take_turn(turn):
            owner = turn.step.run.owner
            _, further = await asyncio.gather(
                queue.admit_next(turn), queue.take(owner, give_way=False)
            )
            taken.extend(filter(None, [turn.step, further]))
            if len(taken) >= len(steps):
                stopping.set()

        async def push(own):
            for step in own:
                await queue.push([step])
                await asyncio.sleep(0.005)

        stopping = asyncio.Event()
        async with open_queue(url, "store") as queue, asyncio.timeout(60):
            pushing = (push(steps[start::3]) for start in range(3))
            await asyncio.gather(queue.deliver([take_turn] * 4, 60, stopping), *pushing)

    asyncio.run(race())
    assert sorted(taken) == sorted(steps)


@pytest.mark.slow
@both_modes
def test_a_lone_owner_fills_every_slot_and_gives_way_to_another(cluster, mode):
    keys = {"GENBOUND_API_KEYS": "busy:one,new:two"}
    url = cluster.redis().url if mode == "redis" else ""
    service = cluster.serve(keys, redis=url, workers=3).ready()
    busy, new = ({"authorization": f"Bearer {key}"} for key in ("one", "two"))
    # A turn goes on after quick steps, which must not hold up the slow ones after them.
    for seed in range(12):
        service.submit(*jobs.quick(seed), **busy)
    queued = [service.submit(*jobs.slow(100, seed), **busy) for seed in range(8)]

    def running():
        page = service.http.get("/v1/jobs", params={"state": "running"}, headers=busy).json()
        return [job for job in page["jobs"] if job["experiment"] == queued[0]["experiment"]]

    until(lambda: len(running()) == 3, 60)
    short, steps_ended = service.submit(*jobs.quick(), **new), 0
    while not service.poll(short, **new)["done"]:
        service.http.post(f"/v1/jobs/{running()[0]['id']}/cancel", headers=busy)
        steps_ended += 1
        until(lambda: len(running()) == 3, 60)
    assert steps_ended <= 2


@pytest.mark.slow
def test_a_job_is_stopped_when_it_has_really_used_its_time_or_memory(cluster, owner):
    """The workers take the limit on time from the job, and add up its shards."""
    greedy = "dictionary-learn", {"samples": jobs.DIGITS, "atoms": 8000, "l1": 0.1, "steps": 1}
    accepted = []
    for request in (jobs.slow(100), jobs.sharded(100), greedy, jobs.quick()):
        # As if the estimate had been far too low.
        submission = intake.prepare(owner.store, owner.settings, "default", *request)
        limits = owner.settings if request is greedy else Settings(max_core_seconds=1)
        accepted.append(intake.accept(owner.store, limits, submission)[0].run.job)
    service = cluster.serve(redis=cluster.redis().url, workers=2, max_memory_bytes=6 * 10**8)
    *long, large, short = (service.ready().poll({"id": job}, 100) for job in accepted)
    for job in long:
        assert "time limit of 1 core-seconds" in job["error"]["detail"]
    assert "memory limit" in large["error"]["detail"]
    assert short["state"] == "succeeded"
    assert service.result({"id": owner.submit(*jobs.quick(1)).job})["optimality"] < 1e-9


@pytest.mark.slow
def test_queued_jobs_together_stay_within_the_storage_limit(cluster):
    service = cluster.service("embedded", workers=2, max_storage_bytes=2 * 10**6)
    atoms = np.random.default_rng(0).normal(size=(30, 64)).round(1).tolist()
    fields = {"samples": jobs.DIGITS, "dictionary": atoms}
    blockers = [service.submit(*jobs.slow(100, seed)) for seed in range(2)]
    queued = [service.submit("sparse-encode", fields | {"l1": n / 1e4}) for n in range(1, 13)]
    for job in blockers:
        service.http.delete(f"/v1/jobs/{job['id']}")
    ended = [service.poll(job, 100) for job in queued]
    failed = [job for job in ended if job["error"]]
    assert 0 < len(failed) < 12
    assert all("storage limit" in job["error"]["detail"] for job in failed)
    files = [path for path in (cluster.data / "owners").rglob("*") if path.is_file()]
    # Each failure still stores its request.
    assert sum(path.stat().st_size for path in files) < 2 * 10**6 + len(failed) * 25_000
    assert not {path.parent.name for path in files if path.suffix == ".npy"} & {
        job["id"] for job in failed
    }


@pytest.mark.parametrize(
    "url",
    [
        "redis://:hunter/2@127.0.0.1:1",
        "redis://:1234#hunter@127.0.0.1:1",
        "redis://:hunter2@127.0.0.1:port",
        "redis://:hunter[2@127.0.0.1:1",
        "redis://:hunter2",
        "redis://:hunter2@127.0.0.1:1?socket_timeout=soon",
        "redis://:hunter2@127.0.0.1:1?unknown=1",
        "redis+sentinel://:hunter2@127.0.0.1:1",
        "redis+cluster://:hunter2@127.0.0.1:port",
        ":hunter2@127.0.0.1:1",
        "memory://hunter2",
    ],
)
def test_a_url_that_cannot_be_read_is_refused_without_its_password(url):
    async def connect():
        async with open_queue(url, "store"):
            pass

    with refused("unreadable", "--redis") as refusal:
        asyncio.run(connect())
    assert "hunter" not in str(refusal.value)
    assert refusal.value.__suppress_context__


@pytest.mark.slow
def test_the_commands_print_no_traceback_for_such_a_url(cluster):
    url = "redis://:hunter2@127.0.0.1:port"
    for program in (cluster.serve(redis=url, workers=0), cluster.worker(redis=url)):
        assert program.process.wait(60) == 1
        assert "Error: --redis" in (text := program.log.read_text())
        assert "hunter2" not in text
        assert "Traceback" not in text


@pytest.mark.slow
def test_a_slot_has_every_experiment_loaded_before_its_first_job(embedded):
    job = embedded.submit(*jobs.slow(100, seed=72))
    loaded = [each.path for each in embedded.computing(job).memory_maps()]
    embedded.http.delete(f"/v1/jobs/{job['id']}")
    # That job needs none of it.
    assert any("scipy/optimize" in path for path in loaded)
