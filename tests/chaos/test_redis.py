"""Trouble with Redis, and its other shapes, on real servers."""

import pytest

import genbound
from tests import jobs
from tests.cluster import is_alive, until

pytestmark = pytest.mark.slow


def check_jobs_run_and_cancel(service):
    sharded = service.submit(*jobs.sharded(0.7))
    assert service.poll(sharded, 100)["state"] == "succeeded"
    steps = {
        each["step"] for each in service.events("step running") if each["job"] == sharded["id"]
    }
    assert {0, 1} <= steps
    job = service.started(service.submit(*jobs.slow(100)))
    (busy := service.computing(job)).suspend()
    until(lambda: service.gauge("running_steps") == 1)
    service.http.post(f"/v1/jobs/{job['id']}/cancel")
    until(lambda: not is_alive(busy), 20)


def check_jobs_survive(service, fault):
    """One is running, one waits, and one is submitted just after the fault."""
    with service.held():
        before = [service.submit(*jobs.quick(seed)) for seed in (0, 1)]
        service.computing(before[0])
        fault()
        after = service.submit(*jobs.quick(2))
    for job in [*before, after]:
        assert service.poll(job, 100)["state"] == "succeeded"


def test_while_redis_is_down_bounds_and_results_are_served_and_jobs_accepted(cluster):
    service = cluster.service("redis", lease_seconds=2)
    redis = cluster.programs[0]
    done = service.submit(*jobs.quick(), wait=60)
    with service.worker.held():
        service.worker.computing(running := service.submit(*jobs.quick(2)))
        redis.kill()
        until(lambda: service.status("/readyz") == 503)
    assert service.http.post("/v1/bounds/cmi", json={"n": 10, "cmi": 1}).status_code == 200
    assert service.submit(*jobs.quick()) == done | {"cached": True}
    accepted = service.submit(*jobs.quick(1))
    assert service.poll(running, 100)["state"] == "succeeded"
    assert service.terminate() == 0
    service.start().alive()
    redis.start()
    assert service.ready().result(accepted)["optimality"] < 1e-9

    name, fields = jobs.sharded(0.7)
    job = service.started(service.submit(name, fields))
    redis.command("FLUSHALL")
    assert genbound.run(name, **fields).summary == service.result(job)["summary"]


def test_no_job_is_lost_with_any_one_key(cluster):
    service = cluster.serve(redis=cluster.redis().url, lease_seconds=2).ready()
    redis, seeds, tried = cluster.programs[0], iter(range(1000)), set()

    def keys_by_kind():
        keys = sorted(key.decode() for key in redis.command("KEYS", "*"))
        # A running turn and a waiting one each have a key of the kind `runs`.
        states = {key: redis.command("HGET", key, "state") for key in keys if ":runs:" in key}
        return {(key.split(":")[2], states.get(key)): key for key in keys}

    while True:
        # One job is held in the middle of its step, one waits for the slot, one is in the backlog.
        with service.held():
            three = [service.submit(*jobs.quick(next(seeds))) for _ in range(3)]
            until(lambda three=three: "running" in [service.poll(job)["state"] for job in three])
            untried = [(kind, key) for kind, key in keys_by_kind().items() if kind not in tried]
            for kind, key in untried[:1]:
                redis.command("DEL", key)
                tried.add(kind)
        for job in three:
            assert service.poll(job, 60)["state"] == "succeeded", untried[:1]
        if not untried:
            break
    kinds = {kind for kind, _ in tried}
    assert kinds >= {"stream", "runs", "backlog", "owner", "waiting", "activity", "ended"}
    until(lambda: service.gauge("queue_depth") == service.gauge("running_steps") == 0)
    service.ready()


def test_a_long_step_keeps_its_process_past_its_lease_and_through_outages(cluster):
    # A worker that stalls for most of a lease rightly loses its step, so this one is not short.
    redis, lease = cluster.redis(), 10
    service = cluster.serve(
        redis=redis.url, workers=2, drain_seconds=0, lease_seconds=lease
    ).ready()
    job = service.started(service.submit(*jobs.slow(100)))
    until(lambda: service.poll(job)["progress"] > 0.002)
    # Stopped, it takes as long as the test likes and costs nothing.
    (process := service.worker.computing(job)).suspend()
    (stream,) = redis.command("KEYS", "*:stream")

    query = ["XPENDING", stream, "docket-workers", "-", "+", 9]
    (delivery,) = redis.command(*query, parse_detail=True)
    lease_ends = int(delivery["message_id"].split(b"-")[0]) / 1000 + lease
    until(lambda: redis.command("TIME")[0] > lease_ends + 1, pause=0.2)
    assert len(cluster.events("step running")) == 1

    # After an outage the lease has lapsed, and the idle slot may be the first to be back.
    def lapse():
        claim = [stream, "docket-workers", delivery["consumer"], 0, delivery["message_id"]]
        redis.command("XCLAIM", *claim, "IDLE", 60_000, "JUSTID", parse_justid=True)

    until(lambda: len(cluster.events("step running")) == 2 or lapse(), pause=0.2)
    until(lambda: cluster.events("step handed back"))
    redis.command("FLUSHALL")
    assert service.submit(*jobs.quick(), wait=60)["state"] == "succeeded"
    until(lambda: service.poll(job)["state"] == "running")
    assert is_alive(process)

    def is_computed_once():
        begun = [each["job"] for each in cluster.events("step running")].count(job["id"])
        return begun - len(cluster.events("step handed back")) == 1

    until(is_computed_once)

    # Nor does a Redis that has gone silent keep a worker from stopping.
    redis.pause()
    assert service.worker.terminate() == 0


@pytest.mark.parametrize("fault", ["kill", "pause"])
def test_jobs_survive_a_sentinel_failover(cluster, fault):
    url, master = cluster.sentinel()
    service = cluster.serve(redis=url, lease_seconds=2).ready()
    check_jobs_survive(service, getattr(master, fault))
    check_jobs_run_and_cancel(service.ready())


def test_jobs_run_on_a_cluster_of_three_shards_and_survive_the_restart_of_theirs(cluster):
    url, nodes = cluster.redis_cluster()
    service = cluster.serve(redis=url, lease_seconds=2).ready()
    (ours,) = [node for node in nodes if node.command("DBSIZE")]

    def restart():
        ours.kill()
        ours.start()

    check_jobs_survive(service, restart)
    check_jobs_run_and_cancel(service.ready())
