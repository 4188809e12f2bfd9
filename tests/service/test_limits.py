import gzip
import io
import resource
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from scipy.sparse import csr_array, save_npz

from tests import jobs
from tests.cluster import Cluster, until
from tests.service.callers import SLOW_FILE, npy, send, upload

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def narrow(tmp_path_factory):
    """Small limits, in processes that may hold 1 GB."""
    limits = {"max_json_bytes": 10**5, "max_upload_bytes": 3 * 10**6, "max_array_bytes": 10**6}
    limits |= {"max_unpacked_bytes": 10**7, "max_storage_bytes": 4 * 10**6, "max_nesting": 5}
    limits |= {"max_unfinished_jobs": 2, "max_core_seconds": 1000, "max_memory_bytes": 10**9}
    with Cluster(tmp_path_factory.mktemp("narrow")) as cluster:
        service = cluster.service("embedded", **limits)
        resource.prlimit(service.process.pid, resource.RLIMIT_DATA, (10**9, 10**9))
        yield service


@pytest.fixture(scope="module")
def hurried(tmp_path_factory):
    """Short deadlines, and one request for each of the owners a to d."""
    keys = {"GENBOUND_API_KEYS": "a:a,b:b,c:c,d:d"}
    limits = {"max_requests_per_second": 0.01, "max_read_seconds": 0.5, "max_step_seconds": 0.5}
    with Cluster(tmp_path_factory.mktemp("hurried")) as cluster:
        yield cluster.serve(keys, **limits).ready()


def test_a_large_body_is_refused_whether_or_not_it_declares_its_size(narrow):
    for content in (b" " * 200_000, iter([b" " * 1000] * 200)):
        assert narrow.http.post("/v1/bounds/cmi", content=content).status_code == 413
    assert upload(narrow, bytes(4 * 10**6)).status_code == 413


def test_nesting_counts_brackets_outside_strings_only(narrow):
    def detail(body):
        return narrow.http.post("/v1/bounds/cmi", content=body).json()["detail"]

    assert "nests deeper" in detail(b'{"n": [[[[[1]]]]]}')
    assert "nests deeper" not in detail(b'{"n": "\\"[[[[[[", "cmi": [[1], [2], [3], [4], [5]]}')


def test_what_unpacks_past_a_limit_is_refused(narrow):
    bomb = gzip.compress(b"0,0\n" * 2_500_000) * 150
    assert "unpacks" in upload(narrow, bomb).json()["detail"]
    assert upload(narrow, npy(np.ones((500, 500)))).status_code == 413


def test_a_sparse_array_is_not_written_densely_past_the_limit(narrow):
    file = io.BytesIO()
    save_npz(file, csr_array(([1.0], ([0], [0])), shape=(1000, 100_000)))
    path = upload(narrow, file).headers["location"] + "/arrays/x"
    assert narrow.http.get(path).status_code == 413
    assert narrow.http.get(path, params={"format": "npz"}).status_code == 200


def test_a_full_queue_refuses_new_work_but_still_answers_known_work(narrow):
    narrow.submit(*jobs.quick(), wait=60)
    held = [narrow.submit(*jobs.slow(60, seed)) for seed in range(2)]
    name, fields = jobs.quick(1)
    refusal = narrow.http.post(f"/v1/experiments/{name}", json=fields)
    assert (refusal.status_code, refusal.headers["retry-after"]) == (429, "1")
    assert narrow.submit(name, jobs.quick()[1] | {"l2": 0})["cached"]
    for job in held:
        narrow.http.delete(f"/v1/jobs/{job['id']}")
    assert narrow.submit(name, fields, wait=60)["done"]


def test_storage_is_limited_by_what_files_unpack_to_and_deleting_frees_it(narrow):
    assert upload(narrow, bytes(2_900_000)).status_code == 422
    answers = [upload(narrow, gzip.compress(npy(np.full(120_000, 1.0 * n)))) for n in range(5)]
    assert [each.status_code for each in answers] == [201] * 4 + [413]
    for each in answers[:4]:
        narrow.http.delete(each.headers["location"])
    assert upload(narrow, npy(np.ones(120_000))).status_code == 201


def test_parallel_uploads_together_stay_within_the_storage_limit(narrow):
    def remove_uploads():
        for each in narrow.http.get("/v1/datasets").json()["datasets"][:-1]:
            narrow.http.delete(f"/v1/datasets/{each['id']}")

    remove_uploads()
    files = [gzip.compress(npy(np.full(120_000, 10.0 + n))) for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        statuses = Counter(pool.map(lambda file: upload(narrow, file).status_code, files))
    remove_uploads()
    assert statuses == {201: 4, 413: 4}


def test_uploads_that_are_still_arriving_count_too(narrow):
    large = {"file": ("file", bytes(2_500_000))}
    with send(narrow, narrow.http.build_request("POST", "/v1/datasets", files=large), withheld=1):
        scratch = narrow.log.parent / "data/genbound-scratch"
        until(lambda: sum(file.stat().st_size for file in scratch.glob("*/*")) > 2_400_000)
        assert upload(narrow, bytes(2_500_000)).status_code == 429
    until(lambda: upload(narrow, bytes(2_500_000)).status_code == 422)


def test_the_rate_is_limited_for_each_owner(hurried):
    answers = [
        hurried.http.get("/v1/jobs", headers={"authorization": f"Bearer {k}"}) for k in "aab"
    ]
    assert [each.status_code for each in answers] == [200, 429, 200]


def test_reading_has_a_deadline(hurried):
    owner = {"authorization": "Bearer c"}
    refusal = hurried.http.post("/v1/datasets", files=SLOW_FILE, headers=owner)
    assert refusal.status_code == 413
    assert "GENBOUND_MAX_READ_SECONDS" in refusal.json()["detail"]


def test_a_step_has_a_deadline(hurried):
    job = hurried.submit(*jobs.slow(100), wait=60, authorization="Bearer d")
    assert "time limit of 0.5 s" in job["error"]["detail"]


def test_results_expire_but_uploads_models_and_pinned_results_stay(cluster, embedded):
    # The brief service may remove a result before it is read, so its ids come from a lasting one.
    plain = embedded.submit(*jobs.quick(2.25), wait=100)
    assert plain["expires_at"] > plain["finished_at"]
    assert embedded.http.put(f"/v1/jobs/{plain['id']}/pin").json()["expires_at"] is None
    assert embedded.http.delete(f"/v1/jobs/{plain['id']}/pin").json()["expires_at"]

    service = cluster.service("embedded", result_seconds=1, sweep_seconds=0.5)
    dataset = upload(service, npy(np.eye(2))).headers["location"]
    training = {"train": jobs.DIGITS, "positive_label": 4, "atoms": 4, "epochs": 1}
    with service.held():
        model = service.submit("sparse-train", training)
        pinned = service.http.put(f"/v1/jobs/{service.submit(*jobs.quick(1))['id']}/pin").json()
        assert service.submit(*jobs.quick(2.25))["id"] == plain["id"]
    until(lambda: len(service.events("job succeeded")) == 3, 120)
    until(lambda: service.status(f"/v1/datasets/{plain['result']['codes']['dataset']}") == 404)
    assert service.status(f"/v1/jobs/{plain['id']}") == 404
    assert service.status(dataset) == 200
    assert (service.poll(model)["expires_at"], service.poll(pinned)["expires_at"]) == (None, None)
    assert service.status(f"/v1/datasets/{service.result(model)['model']['dataset']}") == 200
    assert service.status(f"/v1/datasets/{service.result(pinned)['codes']['dataset']}") == 200
    service.http.delete(f"/v1/jobs/{pinned['id']}/pin")
    until(lambda: service.status(f"/v1/jobs/{pinned['id']}") == 404)
    assert not service.submit(*jobs.quick(2.25))["cached"]


def test_metrics_count_what_happened(with_redis):
    def figures():
        families = text_string_to_metric_families(with_redis.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        return Counter({(each.name, *each.labels.values()): each.value for each in samples})

    before, failures = figures(), ("genbound_job_seconds_count", "sparse-encode", "failed")
    for _ in range(3):
        with_redis.submit(*jobs.quick(300), wait=60)
    failing = {"samples": [[0.4, 1.0]], "dictionary": [[1, 0], [1, 1e-11]], "l1": 1e-30}
    with_redis.submit("sparse-encode", failing, wait=60)
    unfinished = [with_redis.submit(*jobs.slow(100, seed)) for seed in range(300, 303)]
    until(lambda: (now := figures())["genbound_running_steps",] == 2 and (now - before)[failures])
    until(lambda: with_redis.gauge("queue_depth") == 1)
    added = figures() - before
    for job in reversed(unfinished):
        with_redis.http.delete(f"/v1/jobs/{job['id']}")
    assert added["genbound_submissions_total", "sparse-encode", "cached"] == 2
    assert added[failures] == 1
    assert added["genbound_request_seconds_count", "run", "202"] == 3
    until(lambda: with_redis.gauge("worker_slots") == 2)
