import subprocess

import pytest

from genbound_service.access import Access
from tests import jobs
from tests.cluster import COMMAND, clean_environment, until
from tests.refusals import refused

pytestmark = pytest.mark.slow
ADA, ROTATED, BOB = ({"authorization": f"Bearer {n}-secret"} for n in ("first", "second", "third"))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:8000"}, 200),
        ({"host": "[::1]:8000", "origin": "http://[::1]:8000"}, 200),
        ({"host": "example.com"}, 403),
        ({"host": "localhost.example.com"}, 403),
        ({"host": "example.com@localhost"}, 403),
        ({"host": "["}, 403),
        ({"origin": "https://example.com"}, 403),
        ({"origin": "http://localhost:1"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://localhost:1", "sec-fetch-site": "same-origin"}, 200),
        ({"origin": "http://localhost:1", "sec-fetch-site": "same-site"}, 403),
        ({"origin": "http://example.com", "sec-fetch-site": "same-origin"}, 403),
    ],
)
def test_without_keys_only_this_machines_own_pages_get_in(embedded, headers, status):
    assert embedded.http.get("/v1/jobs", headers=headers).status_code == status


@pytest.mark.parametrize(
    ("host", "keys", "code", "field"),
    [
        ("0.0.0.0", "", "required", "host"),
        ("localhost", "../up:a-lone-secret", "unreadable", "GENBOUND_API_KEYS"),
        ("localhost", "a:a-lone-secret,b:a-lone-secret", "repeated", "GENBOUND_API_KEYS"),
        ("localhost", ",", "required", "GENBOUND_API_KEYS"),
    ],
)
def test_an_unsafe_setting_is_refused(host, keys, code, field):
    with refused(code, field) as refusal:
        Access(keys, host)
    assert "a-lone-secret" not in str(refusal.value)


def test_an_unsafe_setting_stops_the_start(tmp_path):
    variables = clean_environment(
        GENBOUND_API_KEYS="a-lone-secret", GENBOUND_DATA_DIR=str(tmp_path)
    )
    ended = subprocess.run(
        [COMMAND, "serve", "--port=0"], env=variables, capture_output=True, text=True
    )
    assert (ended.returncode, "name:secret" in ended.stderr) == (1, True)
    assert "a-lone-secret" not in ended.stderr


def test_every_route_with_data_needs_a_key(keyed):
    paths = keyed.http.get("/openapi.json").json()["paths"]
    for path in set(paths) - {"/healthz", "/readyz"}:
        for method in paths[path]:
            for headers in ({}, {"authorization": "Bearer ada:first-secret"}):
                assert keyed.http.request(method, path, headers=headers).status_code == 401


def test_owners_share_nothing_and_secrets_rotate(keyed):
    table = {"file": ("t.csv", b"a,b\n0.125,7.75\n")}
    dataset = keyed.http.post("/v1/datasets", files=table, headers=ADA).json()["id"]
    job = keyed.submit(*jobs.quick(), wait=60, **ADA)
    held = job["result"]["codes"]["dataset"]
    for method, path in [
        ("GET", f"/v1/jobs/{job['id']}"),
        ("POST", f"/v1/jobs/{job['id']}/cancel"),
        ("PUT", f"/v1/jobs/{job['id']}/pin"),
        ("DELETE", f"/v1/jobs/{job['id']}"),
        *((verb, f"/v1/datasets/{each}") for verb in ("GET", "DELETE") for each in (dataset, held)),
        ("GET", f"/v1/datasets/{dataset}/arrays/x"),
    ]:
        assert keyed.http.request(method, path, headers=BOB).status_code == 404
    assert keyed.http.get("/v1/jobs", headers=BOB).json()["jobs"] == []
    polled = keyed.http.post("/v1/jobs/poll", json={"ids": [job["id"]]}, headers=BOB).json()
    assert polled["results"][0]["problem"]["status"] == 404
    assert dataset not in keyed.http.get("/v1/datasets", headers=BOB).text
    name, fields = jobs.quick()
    borrowing = fields | {"samples": {"dataset": dataset}}
    assert (
        keyed.http.post(f"/v1/experiments/{name}", json=borrowing, headers=BOB).status_code == 422
    )
    own = keyed.submit(name, fields, wait=60, **BOB)
    assert (own["cached"], own["id"] == job["id"]) == (False, False)
    assert keyed.submit(name, fields, **ROTATED)["cached"]


def test_logs_name_jobs_and_hold_no_keys_or_data(keyed):
    table = {"file": ("patients.csv", b"a,diagnosis\n0.987654,confidential\n")}
    keyed.http.post("/v1/datasets", files=table, headers=ADA)
    keyed.http.post("/v1/datasets", files=table, data={"label": "diagnosis"}, headers=ADA)
    keyed.http.get("/v1/jobs", headers={"authorization": "Bearer wrong-secret"})
    job = keyed.submit(*jobs.quick(0.987654), wait=60, **ADA)
    assert job["id"] in [event["job"] for event in keyed.events("job accepted")]
    until(lambda: job["id"] in [event["job"] for event in keyed.events("job succeeded")])
    logs = keyed.log.read_text()
    for private in ("secret", "987654", "confidential", "patients"):
        assert private not in logs
