import csv
import io
import json

import pytest

import genbound
from genbound.operations.catalogue import TOPICS, find_bound, names

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", names("bounds"))
def test_every_example_gives_the_librarys_answer(embedded, name):
    operation, post = find_bound(name), embedded.http.post
    expected = genbound.bound(name, **operation.example).model_dump()
    assert post(f"/v1/bounds/{name}", json=operation.example).json() == expected
    example = operation.sweep_example
    table = genbound.sweep_bound(name, example["grid"], **example["fixed"])
    assert post(f"/v1/bounds/{name}/sweep", json=example).json() == table.model_dump()
    assert post(f"/v1/bounds/{name}/solve", json=operation.solve_example).json()["reached"]


def test_a_sweep_comes_as_csv_or_as_a_plot(embedded):
    def sweep(**options):
        body = {"fixed": {"cmi": 5}, "grid": {"n": [1000, 4000]}}
        return embedded.http.post("/v1/bounds/cmi/sweep", json=body, **options)

    rows = list(csv.DictReader(io.StringIO(sweep(params={"format": "csv"}).text)))
    assert [float(row["value"]) for row in rows] == pytest.approx([0.1, 0.05])
    assert sweep(headers={"accept": "text/csv"}).headers["content-type"].startswith("text/csv")
    assert "Upper bound against n" in sweep(params={"format": "svg"}).text
    assert sweep(params={"format": "png"}).content.startswith(b"\x89PNG")


def test_a_long_request_is_answered_like_a_short_one(embedded):
    fields = {"n": 9000, "per_sample_cmi": [0.01] * 9000}
    answer = embedded.http.post("/v1/bounds/cmi", json=fields).json()
    assert answer == genbound.bound("cmi", **fields).model_dump()


def test_json_as_editors_and_curl_send_it(embedded):
    body = b"\xef\xbb\xbf" + json.dumps({"n": 1e3, "cmi": 5}).encode() + b"\r\n"
    form = {"content-type": "application/x-www-form-urlencoded"}
    answer = embedded.http.post("/v1/bounds/cmi", content=body, headers=form).json()
    assert answer["value"] == pytest.approx(0.1)


@pytest.mark.parametrize("family", ["bounds", "experiments"])
def test_the_catalogue_describes_every_operation(embedded, family):
    entries = embedded.http.get(f"/v1/{family}").json()
    assert sorted(entry["name"] for entry in entries) == names(family)
    topics = [entry["topic"] for entry in entries]
    assert topics == sorted(topics, key=list(TOPICS).index)
    for entry in entries:
        assert entry["statement"]
        assert entry["source"]
        assert set(entry["example"]) <= set(entry["schema"]["properties"])
