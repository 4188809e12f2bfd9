"""What one caller sends or leaves unread must not fill a gateway's memory or its threads."""

import gzip
import io
import json
import resource
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pytest
from pyarrow.feather import read_table, write_feather
from scipy.sparse import csr_array, save_npz

from genbound_service.gateway import REQUEST_THREADS
from genbound_workers.settings import Settings
from genbound_workers.store import Store
from genbound_workers.store.records import Record, Run
from tests import jobs
from tests.cluster import Cluster, until
from tests.service.callers import ADA, BOB, KEYS, send, upload

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    """A service of two owners, each of whose processes may hold 1 GB."""
    with Cluster(tmp_path_factory.mktemp("capped")) as cluster:
        service = cluster.serve(KEYS, max_memory_bytes=10**9).ready()
        resource.prlimit(service.process.pid, resource.RLIMIT_DATA, (10**9, 10**9))
        service.store = Store(Settings(data_dir=cluster.data))
        yield service


@contextmanager
def growing_by_at_most(service, megabytes):
    """Judges the gateway's peak of resident memory within the block."""
    process = Path(f"/proc/{service.process.pid}")

    def peak():
        return int((process / "status").read_text().split("VmHWM:")[1].split()[0]) / 1000

    (process / "clear_refs").write_text("5")
    before = peak()
    yield
    assert peak() - before < megabytes


def store_result(service, number, megabytes):
    """The id of a new job of Ada's, whose result has that size."""
    run = Run("ada", f"{number:032x}", 1)
    answer = json.dumps({"summary": f"verdict {number}", "bulk": "x" * megabytes * 10**6}).encode()
    # Never accepted, or the service would find it unfinished and try to run it.
    record = Record("evaluate", 1, 10**15 + number, state="succeeded", answer=answer)
    service.store.jobs("ada").end(run, record)
    return run.job


@pytest.mark.parametrize(
    ("columns", "key"), [(5000, "dataset"), (5001, "d\\u0061taset"), (50_000, "dataset")]
)
def test_a_submit_never_loads_its_data_into_the_gateway(capped, columns, key):
    """Written densely, the narrow matrices would fit under the cap and the wide one would not."""
    file, rows = io.BytesIO(), np.arange(8000)
    save_npz(file, csr_array((np.ones(8000), (rows, rows % columns)), shape=(8000, columns)))
    fields = {"predictions": {"dataset": upload(capped, file, **ADA).json()["id"]}}
    body = json.dumps(fields | {"labels": [0, 1] * 4000}).replace("dataset", key)
    with growing_by_at_most(capped, 30):
        answer = capped.http.post("/v1/experiments/certify", content=body, headers=ADA)
    assert answer.is_success or "memory" in answer.json()["detail"], answer.text
    if answer.is_success:
        capped.http.delete(f"/v1/jobs/{answer.json()['id']}", headers=ADA)


def test_a_poll_of_large_results_holds_one_at_a_time(capped):
    ids = [store_result(capped, 1, megabytes=2)] * 200
    with (
        growing_by_at_most(capped, 40),
        capped.http.stream("POST", "/v1/jobs/poll", json={"ids": ids}, headers=ADA) as answer,
    ):
        assert sum(map(len, answer.iter_raw())) > 400 * 10**6
    polled = capped.http.post("/v1/jobs/poll", json={"ids": [ids[0], "no", ids[0]]}, headers=ADA)
    first, missing, last = polled.json()["results"]
    assert (len(first["result"]["result"]["bulk"]), last) == (2 * 10**6, first)
    assert missing["problem"]["status"] == 404


def test_a_list_reads_summaries_and_a_delete_leaves_none(capped):
    ids = [store_result(capped, number, megabytes=2) for number in (101, 102, 103)]
    # As in a store of an earlier format.
    (capped.store.root / f"owners/ada/jobs/{ids[0]}/1.brief").unlink()
    gateway = psutil.Process(capped.process.pid)

    def summaries():
        page = capped.http.get("/v1/jobs?experiment=evaluate&limit=3", headers=ADA).json()
        return [job["summary"] for job in page["jobs"]]

    assert summaries() == ["verdict 103", "verdict 102", "verdict 101"]
    capped.http.delete(f"/v1/jobs/{ids[0]}", headers=ADA)
    before = gateway.io_counters().read_chars
    assert summaries()[:2] == ["verdict 103", "verdict 102"]
    assert gateway.io_counters().read_chars - before < 10**6
    capped.http.delete(f"/v1/jobs/{ids[1]}", headers=ADA)
    left = (capped.store.root / f"owners/ada/jobs/{ids[1]}").iterdir()
    assert sum(file.stat().st_size for file in left) == 0


def test_answers_that_nobody_reads_take_only_their_owners_room(capped):
    path = f"/v1/jobs/{store_result(capped, 2, megabytes=40)}"

    def leave_one_more_unread():
        link = links.enter_context(
            send(capped, capped.http.build_request("GET", path, headers=ADA))
        )
        return link.recv(12).endswith(b"503")

    with ExitStack() as links:
        assert any(leave_one_more_unread() for _ in range(5))
        assert capped.http.get("/v1/experiments", headers=BOB).status_code == 200
    until(lambda: capped.http.get(path, headers=ADA).status_code == 200)


def test_retries_behind_a_dead_gateways_lock_hold_up_no_other_owner(capped):
    job = capped.submit(*jobs.quick(), wait=100, **ADA)
    folder = capped.store.root / f"owners/ada/jobs/{job['id']}"
    # Dated in the future, so that it lapses only when the test removes it.
    (lock := folder / "lock.9999999999.dead").touch()
    gateway, retries = psutil.Process(capped.process.pid), 2 * REQUEST_THREADS
    with ThreadPoolExecutor(retries) as pool:
        try:
            pin = capped.http.put, f"/v1/jobs/{job['id']}/pin"
            waiting = [pool.submit(*pin, headers=ADA) for _ in range(retries)]
            until(lambda: len(gateway.net_connections()) > retries)
            assert capped.submit(*jobs.quick(), wait=100, **BOB)["state"] == "succeeded"
            assert not any(each.done() for each in waiting)
        finally:
            lock.unlink()
    assert {each.result().status_code for each in waiting} == {200}


def test_a_table_is_put_together_outside_the_gateway(capped):
    file = io.BytesIO()
    columns = np.random.default_rng(0).random((20, 300_000))
    write_feather(pa.table({f"c{n}": column for n, column in enumerate(columns)}), file)
    path = upload(capped, file.getvalue(), **ADA).headers["location"]
    with growing_by_at_most(capped, 20):
        table = capped.http.get(f"{path}/table?format=feather", headers=ADA).content
        matrix = capped.http.get(f"{path}/arrays/x?format=npy", headers=ADA).content
        assert capped.http.get(f"{path}/rows", headers=ADA).status_code == 200
    assert np.array_equal(read_table(io.BytesIO(table))["c7"], columns[7])
    assert np.array_equal(np.load(io.BytesIO(matrix)), columns.T)
    until(lambda: not list(capped.store.scratch.glob("tmp*")))


def test_a_table_too_wide_for_the_memory_is_too_large_and_not_worth_retrying(capped):
    header = ",".join(f"c{n}" for n in range(2000)).encode() + b"\n"
    rows = gzip.compress((b"1," * 1999 + b"1\n") * 1000)
    # 120 million cells are within the limit on arrays, but not within the process's memory.
    answer = upload(capped, gzip.compress(header) + rows * 60, **BOB)
    assert answer.status_code == 413
    assert "memory" in answer.json()["detail"].lower()
