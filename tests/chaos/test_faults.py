"""One fault at a time, on real processes."""

import resource
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache

import numpy as np
import psutil
import pytest

import genbound
from tests import jobs
from tests.cluster import is_alive, until

both_modes = pytest.mark.parametrize("mode", ["embedded", "redis"])


@cache
def undisturbed(seconds):
    name, fields = jobs.slow(seconds)
    return pytest.approx(genbound.run(name, **fields).objective, rel=1e-12)


def outcomes(cluster, job):
    return list(cluster.data.glob(f"owners/default/jobs/{job['id']}/*.outcome"))


def count(cluster, event):
    return sum(len(program.events(event)) for program in cluster.programs)


def worker_of(cluster):
    return next(
        (each for each in cluster.programs if "worker" in each.arguments), cluster.programs[0]
    )


@both_modes
def test_a_killed_compute_process_is_replaced(cluster, mode):
    service = cluster.service(mode)
    job = service.started(service.submit(*jobs.slow(2)))
    until(worker_of(cluster).computing)[0].kill()
    assert service.result(job)["objective"] == undisturbed(2)
    assert (count(cluster, "step handed back"), len(outcomes(cluster, job))) == (1, 1)


def test_a_job_that_keeps_losing_its_process_fails_after_three_tries(cluster):
    service = cluster.service("embedded")
    job = service.submit(*jobs.slow(60))
    for tries in range(1, 4):
        service.started(job)
        until(service.computing)[0].kill()
        until(lambda tries=tries: count(cluster, "step handed back") == tries)
    detail = service.poll(job, 30)["error"]["detail"]
    assert "3 tries" in detail
    assert "SIGKILL" in detail
    assert service.submit(*jobs.quick(), wait=30)["state"] == "succeeded"


@both_modes
def test_a_steps_last_try_waits_behind_the_other_jobs(cluster, mode):
    service = cluster.service(mode)
    unlucky = service.started(service.submit(*jobs.slow(60)))
    other = service.submit(*jobs.quick())
    for tries in (1, 2):
        busy = until(worker_of(cluster).computing)
        service.started(unlucky)
        assert service.poll(other)["state"] == "queued"
        busy[0].kill()
        until(lambda tries=tries: count(cluster, "step handed back") == tries)
    assert service.poll(other, 20)["state"] == "succeeded"
    assert service.started(unlucky)["state"] == "running"


def test_a_killed_workers_job_moves_to_another_and_leaves_no_orphan(cluster):
    service = cluster.service("redis")
    redis, first, _ = cluster.programs
    job = service.started(service.submit(*jobs.slow(2)))
    children = first.descendants()
    first.kill()
    until(lambda: not any(map(is_alive, children)), 5)
    cluster.worker(redis=redis.url)
    assert service.result(job)["objective"] == undisturbed(2)


@both_modes
def test_a_killed_service_loses_neither_jobs_nor_data(cluster, mode):
    service = cluster.service(mode)
    table = {"file": ("t.csv", b"a,b\n0.5,1.5\n")}
    dataset = service.http.post("/v1/datasets", files=table).headers["location"]
    done = service.submit(*jobs.quick(), wait=60)
    running, queued = service.started(service.submit(*jobs.slow(2))), service.submit(*jobs.quick(1))
    children = service.descendants()
    with socket.create_connection(("127.0.0.1", service.port)) as half_upload:
        half_upload.sendall(
            b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000\r\n"
            b"Content-Type: multipart/form-data; boundary=b\r\n\r\n--b\r\n"
            b'Content-Disposition: form-data; name="file"; filename="a"\r\n\r\n' + b"1,2\n" * 10**6
        )
        until(lambda: list(cluster.data.glob("genbound-scratch/*/*")))
        service.kill()
    until(lambda: not any(map(is_alive, children)), 5)
    service.start().ready()
    assert service.poll(done) == done
    assert service.http.get(f"{dataset}/arrays/x").json() == [[0.5, 1.5]]
    assert len(service.http.get("/v1/datasets").json()["datasets"]) == 2
    assert service.result(running)["objective"] == undisturbed(2)
    assert service.result(queued)["optimality"] < 1e-9


def test_while_redis_is_down_bounds_and_results_are_served_and_jobs_accepted(cluster):
    service = cluster.service("redis")
    redis = cluster.programs[0]
    done = service.submit(*jobs.quick(), wait=60)
    running = service.started(service.submit(*jobs.slow(2)))
    redis.kill()
    until(lambda: service.status("/readyz") == 503, 10)
    assert service.http.post("/v1/bounds/cmi", json={"n": 10, "cmi": 1}).status_code == 200
    assert service.submit(*jobs.quick()) == done | {"cached": True}
    accepted = service.submit(*jobs.quick(1))
    assert service.result(running)["objective"] == undisturbed(2)
    redis.start()
    assert service.ready().result(accepted)["optimality"] < 1e-9


def test_an_emptied_redis_loses_no_shard(cluster):
    service = cluster.service("redis")
    name, fields = jobs.sharded(2)
    job = service.started(service.submit(name, fields))
    cluster.programs[0].command("FLUSHALL")
    assert service.result(job)["summary"] == genbound.run(name, **fields).summary


def test_a_worker_paused_past_its_lease_commits_nothing_twice(cluster):
    service = cluster.service("redis")
    redis, first, _ = cluster.programs
    job = service.started(service.submit(*jobs.slow(2)))
    first.pause()
    try:
        second = cluster.worker(redis=redis.url)
        ended = service.poll(job, 100)
    finally:
        first.resume()
    assert ended["result"]["objective"] == undisturbed(2)
    second.terminate()
    assert service.submit(*jobs.quick(), wait=60)["state"] == "succeeded"
    assert (service.poll(job), len(outcomes(cluster, job))) == (ended, 1)
    assert count(cluster, "job succeeded") == 2


def test_a_job_that_outlasts_its_lease_runs_once(cluster):
    service = cluster.service("redis", workers=2)
    job = service.started(service.submit(*jobs.slow(100)))
    time.sleep(10)
    assert len(until(worker_of(cluster).computing)) == 1
    assert service.poll(job)["state"] == "running"
    assert count(cluster, "step handed back") == 0


def test_sigterm_hands_work_back_and_uses_up_no_tries(cluster):
    service = cluster.service("redis", drain_seconds=0)
    worker = worker_of(cluster)
    job = service.submit(*jobs.slow(100))
    for _ in range(3):
        service.started(job)
        assert worker.terminate() == 0
        assert service.poll(job)["state"] == "queued"
        worker.start()
    assert service.started(job)["state"] == "running"


def test_sigterm_lets_short_work_finish(cluster):
    service = cluster.service("embedded", drain_seconds=25)
    job = service.started(service.submit(*jobs.slow(2)))
    assert service.terminate() == 0
    assert len(outcomes(cluster, job)) == 1


@both_modes
def test_a_cancel_ends_the_computing_process(cluster, mode):
    service = cluster.service(mode)
    job = service.started(service.submit(*jobs.slow(100)))
    (busy,) = until(worker_of(cluster).computing)
    service.http.post(f"/v1/jobs/{job['id']}/cancel")
    until(lambda: not is_alive(busy), 5)


def test_fifty_identical_submissions_to_two_gateways_compute_once(cluster):
    first = cluster.service("redis", workers=2)
    second = cluster.serve(redis=cluster.programs[0].url, workers=0).ready()
    with ThreadPoolExecutor(50) as pool:
        ended = list(pool.map(lambda each: each.submit(*jobs.slow(0.5), 60), [first, second] * 25))
    assert len({(job["id"], job["state"], job["finished_at"]) for job in ended}) == 1
    until(lambda: count(cluster, "job succeeded"))
    assert count(cluster, "job accepted") == count(cluster, "job succeeded") == 1


def test_a_job_past_its_time_or_memory_limit_fails_with_the_reason(cluster):
    url = cluster.redis().url
    cluster.worker(redis=url, max_step_seconds=4, max_memory_bytes=6 * 10**8)
    service = cluster.serve(redis=url, workers=0).ready()
    assert "time limit" in service.submit(*jobs.slow(100), wait=60)["error"]["detail"]
    greedy = {"samples": jobs.DIGITS, "atoms": 8000, "l1": 0.1, "steps": 1}
    assert "memory limit" in service.submit("dictionary-learn", greedy, 60)["error"]["detail"]
    assert service.submit(*jobs.quick(), wait=60)["state"] == "succeeded"


def test_while_nothing_can_be_written_nothing_is_acknowledged_or_lost(cluster):
    service = cluster.service("embedded")
    done = service.submit(*jobs.quick(), wait=60)
    running = service.started(service.submit(*jobs.slow(2)))

    def limit_files(size):
        for each in [psutil.Process(service.process.pid), *service.descendants()]:
            with suppress(psutil.NoSuchProcess):
                each.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    limit_files(0)
    name, fields = jobs.quick(1)
    assert service.http.post(f"/v1/experiments/{name}", json=fields).status_code == 503
    table = {"file": ("t.csv", b"a,b\n0.5,1.5\n")}
    assert service.http.post("/v1/datasets", files=table).status_code == 503
    assert service.status("/readyz") == 503
    assert service.submit(*jobs.quick())["result"] == done["result"]
    assert not service.poll(running, 5)["done"]
    limit_files(resource.RLIM_INFINITY)
    assert service.ready().result(running)["objective"] == undisturbed(2)


@pytest.mark.parametrize("pattern", ["*.outcome", "*.manifest", "*.npy"])
def test_a_corrupt_result_is_never_served_and_is_computed_again(embedded, pattern):
    name, fields = jobs.quick()
    request = name, fields | {"samples": [[len(pattern), 1]] * 300}
    job = embedded.submit(*request, wait=60)
    path = "/v1/datasets/{dataset}/arrays/x".format(**job["result"]["codes"])
    codes = embedded.http.get(path).json()
    for file in embedded.log.parent.glob(f"data/owners/default/jobs/{job['id']}/{pattern}"):
        content = np.fromfile(file, np.uint8)
        content[-2] ^= 1
        content.tofile(file)
    if pattern == "*.outcome":
        assert embedded.poll(job)["error"]["status"] == 410
    else:
        assert embedded.status(path) == 410
    again = embedded.submit(*request, wait=60)
    assert (again["cached"], again["result"]) == (False, job["result"])
    assert embedded.http.get(path).json() == codes


def test_a_result_whose_arrays_are_gone_is_a_cache_miss(embedded):
    job = embedded.submit(*jobs.quick(200), wait=60)
    embedded.http.delete(f"/v1/datasets/{job['result']['codes']['dataset']}")
    assert not embedded.submit(*jobs.quick(200), wait=60)["cached"]


def test_a_second_embedded_service_on_one_folder_refuses_to_start(cluster, embedded):
    second = cluster.serve(data_dir=embedded.log.parent / "data")
    assert second.process.wait(60) == 1
    assert "another genbound serves" in second.log.read_text()
    assert embedded.status("/readyz") == 200
