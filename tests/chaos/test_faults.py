"""One fault at a time, on real processes."""

import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import genbound
from genbound_workers.settings import Settings
from genbound_workers.store import Store
from genbound_workers.store.records import LAST_STEP, Run
from genbound_workers.store.work import Tries
from tests import jobs
from tests.chaos.storm import Commits
from tests.cluster import is_alive, until

pytestmark = pytest.mark.slow


@cache
def undisturbed(seconds):
    name, fields = jobs.slow(seconds)
    return pytest.approx(genbound.run(name, **fields).objective, rel=1e-12)


def test_a_step_whose_process_dies_runs_again_at_once_then_in_its_turn_then_fails(cluster):
    service = cluster.service("embedded")
    with service.held():
        job = service.submit(*jobs.slow(0.5))
        service.computing(job).kill()
    assert service.result(job)["objective"] == undisturbed(0.5)

    unlucky, other = service.submit(*jobs.slow(60)), service.submit(*jobs.quick())
    for tries in (1, 2):
        busy = service.computing(unlucky, tries)
        assert service.poll(other)["state"] == "queued"
        busy.kill()
    last = service.computing(unlucky, 3)
    assert service.poll(other)["state"] == "succeeded"
    last.kill()
    detail = service.poll(unlucky, 60)["error"]["detail"]
    assert "3 tries" in detail
    assert "SIGKILL" in detail
    assert service.submit(*jobs.quick(1), wait=60)["state"] == "succeeded"


def test_the_jobs_of_a_killed_and_of_a_paused_worker_move_to_another_and_end_once(cluster):
    options = {"redis": cluster.redis().url, "lease_seconds": 2}
    killed, paused = cluster.worker(**options), cluster.worker(**options)
    service = cluster.serve(workers=0, **options).ready()
    with killed.held(), paused.held(), Commits(cluster) as commits:
        both = [service.submit(*jobs.slow(0.5)), service.submit(*jobs.quick())]
        until(lambda: killed.events("step running") and paused.events("step running"))
        paused.pause()
        children = killed.descendants()
        killed.kill()
        until(lambda: not any(map(is_alive, children)))
        spare = cluster.worker(**options)
        assert service.result(both[0])["objective"] == undisturbed(0.5)
        assert service.result(both[1])["optimality"] < 1e-9
        ended = [service.poll(job) for job in both]
        paused.resume()
        spare.terminate()
        assert service.submit(*jobs.quick(1), wait=60)["state"] == "succeeded"
    assert [service.poll(job) for job in both] == ended
    assert commits.repeated() == set()


@pytest.mark.parametrize("mode", ["embedded", "redis"])
def test_a_killed_service_loses_neither_jobs_nor_data(cluster, mode):
    service = cluster.service(mode)
    table = {"file": ("t.csv", b"a,b\n0.5,1.5\n")}
    dataset = service.http.post("/v1/datasets", files=table).headers["location"]
    described = service.http.get(dataset).json()
    done = service.submit(*jobs.quick(), wait=60)
    children = service.descendants()
    with (
        service.worker.held(),
        socket.create_connection(("127.0.0.1", service.port)) as half_upload,
    ):
        running, queued = service.submit(*jobs.slow(0.5)), service.submit(*jobs.quick(1))
        service.worker.computing(running)
        half_upload.sendall(
            b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000\r\n"
            b"Content-Type: multipart/form-data; boundary=b\r\n\r\n--b\r\n"
            b'Content-Disposition: form-data; name="file"; filename="a"\r\n\r\n' + b"1,2\n" * 10**6
        )
        until(lambda: list(cluster.data.glob("genbound-scratch/*/*")))
        service.kill()
        until(lambda: not any(map(is_alive, children)))
    service.start().ready()
    assert service.poll(done) == done
    assert service.http.get(dataset).json() == described
    assert service.http.get(f"{dataset}/arrays/x").json() == [[0.5, 1.5]]
    assert len(service.http.get("/v1/datasets").json()["datasets"]) == 2
    assert service.result(running)["objective"] == undisturbed(0.5)
    assert service.result(queued)["optimality"] < 1e-9


def test_sigterm_hands_work_back_and_uses_up_no_tries(cluster):
    service = cluster.service("redis", drain_seconds=0)
    worker, job = service.worker, service.submit(*jobs.slow(100))
    work = Store(Settings(data_dir=cluster.data)).work(Run("default", job["id"], 1))
    until(lambda: work.tries(LAST_STEP).started == 1)
    assert worker.terminate() == 0
    assert (service.poll(job)["state"], work.tries(LAST_STEP)) == ("queued", Tries())
    worker.start()
    assert service.started(job)["state"] == "running"


def test_sigterm_lets_short_work_finish(cluster):
    service = cluster.service("embedded", drain_seconds=60)
    with service.held():
        service.computing(service.submit(*jobs.quick()))
        service.process.terminate()
        until(lambda: service.status("/healthz") is None)
    assert service.process.wait(60) == 0
    assert len(service.events("job succeeded")) == 1


def test_a_cancel_ends_the_computing_process(service):
    job = service.submit(*jobs.slow(100, seed=71))
    busy = service.worker.computing(job)
    service.http.post(f"/v1/jobs/{job['id']}/cancel")
    until(lambda: not is_alive(busy), 20)


def test_two_gateways_compute_the_same_request_once_and_take_turns_to_sweep(cluster):
    url = cluster.redis().url
    gateways = [cluster.serve(redis=url, sweep_seconds=0.5) for _ in range(2)]
    with ThreadPoolExecutor(50) as pool:
        ready = [gateway.ready() for gateway in gateways]
        ended = list(pool.map(lambda each: each.submit(*jobs.slow(0.2), 60), ready * 25))
    assert len({(job["id"], job["state"], job["finished_at"]) for job in ended}) == 1
    until(lambda: cluster.events("job succeeded") and len(cluster.events("store swept")) >= 4)
    assert len(cluster.events("job accepted")) == len(cluster.events("job succeeded")) == 1
    sweeps = sorted(np.datetime64(each["time"][:23]) for each in cluster.events("store swept"))
    assert min(np.diff(sweeps)) >= np.timedelta64(490, "ms")


def on_a_small_disk(cluster, **options):
    """A service, and the disk of 8 MB that holds its store."""
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace, for a disk of 8 MB")
    cluster.data.mkdir()
    mount = 'mount -t tmpfs -o size=8m small "$0" && exec "$@"'
    service = cluster.serve(prefix=["unshare", "-rm", "sh", "-c", mount, cluster.data], **options)
    return service.ready(), Path(f"/proc/{service.process.pid}/root{cluster.data}")


def encode(seed):
    dictionary = np.random.default_rng(seed).normal(size=(30, 64)).round(2).tolist()
    return "sparse-encode", {"samples": jobs.DIGITS, "dictionary": dictionary, "l1": 1e-3}


def test_on_a_full_disk_jobs_wait_and_cancel_and_delete_make_room(cluster):
    service, disk = on_a_small_disk(cluster)
    stored = service.submit(*encode(0), wait=60)
    # There is room for most of another such result.
    size = sum(file.stat().st_size for file in disk.glob("owners/default/jobs/*/*"))
    (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - int(0.8 * size)))
    waiting, unwanted = service.submit(*encode(1)), service.submit(*jobs.slow(100))
    # The slot goes on to the next job only once the first has found no room.
    service.computing(unwanted).suspend()
    assert service.events("disk full")
    assert "disk" in service.poll(waiting)["waiting_for"]
    assert service.poll(unwanted)["waiting_for"] is None
    assert not list(disk.glob(f"owners/default/jobs/{waiting['id']}/*.npy"))

    with pytest.raises(OSError, match="No space"):
        (disk / "rest").write_bytes(bytes(10**7))
    name, fields = jobs.quick()
    refusal = service.http.post(f"/v1/experiments/{name}", json=fields)
    assert (refusal.status_code, "disk is full" in refusal.text) == (503, True)
    table = {"file": ("t.csv", b"a,b\n0.5,1.5\n")}
    assert service.http.post("/v1/datasets", files=table).status_code == 503
    assert service.status("/readyz") == 503
    assert service.submit(*encode(0))["result"] == stored["result"]
    assert service.http.post(f"/v1/jobs/{unwanted['id']}/cancel").json()["state"] == "cancelled"
    assert not service.poll(waiting)["done"]

    assert service.http.delete(f"/v1/jobs/{stored['id']}").status_code == 204
    (disk / "rest").unlink()
    assert service.result(waiting)["optimality"] < 1e-6
    listed = service.http.get("/v1/jobs", params={"state": "cancelled"}).json()["jobs"]
    assert [job["id"] for job in listed] == [unwanted["id"]]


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
