import io
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from scipy.sparse import load_npz

import genbound
from genbound.operations.catalogue import find_experiment, names
from tests import jobs
from tests.cluster import until
from tests.sparse.solver.optimality import random_problem, violation

pytestmark = pytest.mark.slow


def upload(service, **arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    response = service.http.post("/v1/datasets", files={"file": ("data.npz", file)})
    assert response.status_code == 201, response.text
    return response.json()["id"]


def download(service, reference, format):
    path = "/v1/datasets/{dataset}/arrays/{array}".format(**reference)
    return service.http.get(path, params={"format": format})


def test_upload_submit_poll_download_and_hit_the_cache(service):
    samples, dictionary = random_problem(3000, 60, 40)
    dataset = upload(service, x=samples, atoms=dictionary)
    fields = {"samples": {"dataset": dataset}, "dictionary": {"dataset": dataset, "array": "atoms"}}
    accepted = service.http.post("/v1/experiments/sparse-encode", json=fields | {"l1": 0.1})
    assert (accepted.status_code, accepted.json()["cached"]) == (202, False)
    job = until(
        lambda: (now := service.http.get(accepted.headers["location"]).json())["done"] and now
    )
    assert (job["state"], job["progress"], job["error"]) == ("succeeded", 1, None)
    codes = load_npz(io.BytesIO(download(service, job["result"]["codes"], "npz").content))
    assert violation(samples, dictionary, codes, 0.1).max() <= job["result"]["optimality"] < 1e-9
    assert download(service, job["result"]["codes"], "json").json() == codes.toarray().tolist()

    inline = {"l2": 0, "l1": 0.1, "dictionary": dictionary.tolist(), "samples": samples.tolist()}
    # A job names the file that it read, so only a reference without a name is as the values are.
    unnamed = {name: reference | {"filenames": [""]} for name, reference in fields.items()}
    nameless = service.submit("sparse-encode", unnamed | {"l1": 0.1}, wait=60)
    for same, first in [(fields | {"l1": 0.1, "l2": 0}, job), (inline, nameless)]:
        again = service.http.post("/v1/experiments/sparse-encode", json=same)
        assert (again.status_code, again.json()) == (200, first | {"cached": True})


def test_a_large_inline_request_runs_and_its_result_feeds_the_next_job(service):
    samples, _ = random_problem(400, 1, 30, seed=5)
    fields = {"samples": samples.tolist(), "l1": 0.1}
    learned = service.result(service.submit("dictionary-learn", fields | {"atoms": 8}))
    encode = service.submit("sparse-encode", fields | {"dictionary": learned["dictionary"]})
    assert service.result(encode)["objective"] == pytest.approx(learned["objective"])


@pytest.mark.parametrize("name", names("experiments"))
def test_every_example_gives_the_librarys_result_and_draws_its_plots(embedded, with_redis, name):
    operation = find_experiment(name)
    # First, so that the services find its kernels compiled.
    expected = genbound.run(name, **operation.example)
    submitted = [(each, each.submit(name, operation.example)) for each in (embedded, with_redis)]
    for service, accepted in submitted:
        job = service.poll(accepted, 100)
        assert job["state"] == "succeeded", job
        result = operation.result.model_validate(job["result"])
        assert (result.summary, job["plots"]) == (expected.summary, list(result.plots()))
    for plot in job["plots"][:1]:
        path = f"/v1/jobs/{job['id']}/plots/{plot}"
        assert b"<svg" in embedded.http.get(path).content
        assert with_redis.http.get(path, params={"format": "png"}).content.startswith(b"\x89PNG")


def test_shards_give_the_result_of_one_process(embedded, with_redis):
    name, fields = jobs.sharded(0.7)
    operation = find_experiment(name)
    assert len(operation.run.plan(operation.request.parse(fields))) > 1
    expected = genbound.run(name, **fields)
    for service in (embedded, with_redis):
        found = operation.result.model_validate(service.result(service.submit(name, fields)))
        assert found.compressed.recall == expected.compressed.recall


def test_progress_cancel_and_restart(service):
    job = service.submit(*jobs.slow(60), wait=0.1)
    running = service.started(job)
    assert (running["state"], running["done"]) == ("running", False)
    until(lambda: service.poll(job)["progress"] > running["progress"])
    assert service.submit(*jobs.slow(60))["created_at"] == job["created_at"]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(service.poll, job, wait=100)
        assert service.http.post(f"/v1/jobs/{job['id']}/cancel").json()["state"] == "cancelled"
        assert waiting.result(60)["state"] == "cancelled"
    restarted = service.submit(*jobs.slow(60))
    assert (restarted["id"], restarted["done"]) == (job["id"], False)
    assert service.http.delete(f"/v1/jobs/{job['id']}").status_code == 204
    assert service.http.get(f"/v1/jobs/{job['id']}").status_code == 404


def test_a_wait_ends_when_its_caller_hangs_up(embedded):
    def answered():
        return re.findall(
            r'_count{route="get_job",status="200"} .*', embedded.http.get("/metrics").text
        )

    job, before = embedded.submit(*jobs.slow(100, seed=73)), answered()
    with pytest.raises(httpx.ReadTimeout):
        embedded.http.get(
            f"/v1/jobs/{job['id']}",
            headers={"prefer": "wait=600"},
            timeout=httpx.Timeout(60, read=0.1),
        )
    until(lambda: answered() != before)
    assert embedded.http.post(f"/v1/jobs/{job['id']}/cancel").json()["state"] == "cancelled"


@pytest.mark.parametrize("lines", [["respond-async", "wait=60"], ["wait=60", "wait=0", "other"]])
def test_several_prefer_lines_count_together(embedded, lines):
    name, fields = jobs.slow(0.1, seed=len(lines))
    headers = [("prefer", line) for line in lines]
    job = embedded.http.post(f"/v1/experiments/{name}", json=fields, headers=headers).json()
    assert (job["state"], job["cached"]) == ("succeeded", False)


def test_a_listed_job_has_its_summary_and_the_names_of_its_files(embedded):
    dataset = upload(embedded, x=np.array([[0.25, 0.75]]))
    name, fields = jobs.quick()
    job = embedded.submit(name, fields | {"samples": {"dataset": dataset}}, wait=60)

    def listed():
        [entry] = embedded.http.get("/v1/jobs?limit=1").json()["jobs"]
        return entry["summary"], entry["filenames"]

    assert listed() == (job["result"]["summary"], ["data.npz"])
    embedded.http.delete(f"/v1/datasets/{dataset}")
    assert listed() == (job["result"]["summary"], [])


def test_a_blank_parameter_counts_as_absent(embedded):
    assert embedded.http.get("/v1/jobs", params={"state": None, "limit": None}).status_code == 200


def test_cancelling_an_ended_job_changes_nothing(service):
    job = service.submit(*jobs.quick(1), wait=60)
    assert service.http.post(f"/v1/jobs/{job['id']}/cancel").json() == job


def test_deleting_a_job_removes_its_arrays_and_its_cache_entry(service):
    job = service.submit(*jobs.quick(2), wait=60)
    service.http.delete(f"/v1/jobs/{job['id']}")
    assert download(service, job["result"]["codes"], "json").status_code == 404
    again = service.submit(*jobs.quick(2), wait=60)
    assert (again["cached"], again["result"]) == (False, job["result"])


def test_a_data_set_cannot_be_deleted_while_a_job_needs_it(service):
    dataset = upload(service, x=np.random.default_rng(9).random((600, 30)))
    name, fields = jobs.slow(60)
    fields |= {"samples": {"dataset": dataset}}
    job = service.submit(name, fields)
    refusal = service.http.delete(f"/v1/datasets/{dataset}")
    assert (refusal.status_code, job["id"] in refusal.json()["detail"]) == (409, True)
    service.http.post(f"/v1/jobs/{job['id']}/cancel")
    assert service.http.delete(f"/v1/datasets/{dataset}").status_code == 204
    assert dataset not in service.http.get("/v1/datasets").text
    assert service.http.post(f"/v1/experiments/{name}", json=fields).status_code == 422


def test_a_fault_found_while_running_is_the_jobs_error(service):
    fields = {"samples": [[0.3, 1.0]], "dictionary": [[1, 0], [1, 1e-11]], "l1": 1e-30}
    job = service.submit("sparse-encode", fields, wait=60)
    assert (job["state"], job["result"], job["error"]["status"]) == ("failed", None, 422)
    assert "row 0" in job["error"]["detail"]


def test_listing_is_newest_first_filtered_and_paged(service):
    done = [service.submit(*jobs.quick(seed), wait=60) for seed in range(400, 405)]
    running = [service.started(service.submit(*jobs.slow(60, seed))) for seed in (400, 401)]
    queued = [service.submit(*jobs.slow(60, 402))]

    def listed(**query):
        """Without the jobs of earlier tests."""
        page = service.http.get("/v1/jobs", params=query | {"limit": 2}).json()
        ours = [job for job in page["jobs"] if job["created_at"] >= done[0]["created_at"]]
        goes_on = page["next_cursor"] and ours
        return ids(ours) + (listed(**query | {"cursor": page["next_cursor"]}) if goes_on else [])

    def ids(found):
        return [job["id"] for job in found]

    try:
        assert listed() == ids(done + running + queued)[::-1]
        assert listed(state="succeeded") == listed(experiment="sparse-encode") == ids(done)[::-1]
        assert listed(state="running") == ids(running)[::-1]
        assert (listed(state="queued"), listed(state="failed")) == (ids(queued), [])
    finally:
        for job in queued + running:
            service.http.delete(f"/v1/jobs/{job['id']}")


def test_a_short_job_does_not_wait_for_another_jobs_shards(service):
    large = service.started(service.submit(*jobs.sharded(100)))
    short, progress = service.submit(*jobs.quick(500), wait=100), service.poll(large)["progress"]
    service.http.delete(f"/v1/jobs/{large['id']}")
    assert short["state"] == "succeeded"
    assert progress < 0.1


def test_a_secret_release_is_drawn_once_even_if_its_job_is_deleted(service):
    fields = {"weights": [0.5, -0.25, 0.1], "radius": 2, "subspace": 3}
    first = service.submit("compress-model", fields, wait=100)
    assert first["expires_at"] is None

    def drawn(job):
        return job["result"]["public"]["compressed"]

    secret = drawn(first)
    service.http.delete(f"/v1/jobs/{first['id']}")
    assert drawn(service.submit("compress-model", fields | {"n": 50}, wait=100)) == secret
    assert drawn(service.submit("compress-model", fields | {"release": "b"}, wait=100)) != secret
