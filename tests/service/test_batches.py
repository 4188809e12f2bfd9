import pytest

from genbound.operations.batches import BatchAnswer, PollAnswer
from genbound.operations.catalogue import find_bound, names
from tests import jobs

pytestmark = pytest.mark.slow
UNKNOWN_JOB = "0" * 32
SAME_ID = {"x-request-id": "one-id"}


def batch(service, requests):
    return service.http.post("/v1/batch", json={"requests": requests}, headers=SAME_ID)


def poll(service, ids, wait=0):
    answer = service.http.post(
        "/v1/jobs/poll", json={"ids": ids}, headers={"prefer": f"wait={wait}"}
    )
    PollAnswer.model_validate_json(answer.content)
    return answer.json()["results"]


def test_each_request_has_the_result_or_the_problem_of_a_single_call(embedded):
    requests = [{"bound": name, "fields": find_bound(name).example} for name in names("bounds")]
    requests += [{"bound": "test-set", "fields": {"n": 3, "errors": n}} for n in range(-1, 6)]
    requests += [{"bound": "nothing", "fields": {}}]
    answer = batch(embedded, requests)
    BatchAnswer.model_validate_json(answer.content)
    for request, outcome in zip(requests, answer.json()["results"], strict=True):
        single = embedded.http.post(
            f"/v1/bounds/{request['bound']}", json=request["fields"], headers=SAME_ID
        )
        kind = "result" if single.is_success else "problem"
        assert outcome == {"result": None, "problem": None, kind: single.json()}


def test_an_entry_of_the_wrong_shape_spoils_no_other(embedded):
    good = {"bound": "cmi", "fields": {"n": 1000, "cmi": 5}}
    *bad, last = batch(embedded, [None, {"bound": "cmi"}, good | {"n": 1}, good]).json()["results"]
    assert [each["problem"]["errors"][0]["field"] for each in bad] == ["body", "fields", "n"]
    assert last["result"]["value"] == pytest.approx(0.1)
    assert batch(embedded, []).json() == {"results": []}


def test_ten_thousand_requests_keep_their_order_and_one_more_is_refused(embedded):
    requests = [{"bound": "cmi", "fields": {"n": n, "cmi": 0.5}} for n in range(1, 10_002)]
    values = [each["result"]["value"] for each in batch(embedded, requests[:-1]).json()["results"]]
    assert values == pytest.approx([n**-0.5 for n in range(1, 10_001)])
    refusal = batch(embedded, requests)
    assert (refusal.status_code, "10000" in refusal.json()["detail"]) == (422, True)


def test_a_poll_waits_for_all_of_its_jobs(service):
    ids = [service.submit(*jobs.quick(seed))["id"] for seed in range(700, 740)]
    missing, *found = poll(service, [UNKNOWN_JOB, *ids], wait=100)
    assert (missing["result"], missing["problem"]["status"]) == (None, 404)
    assert [each["result"]["state"] for each in found] == ["succeeded"] * len(ids)
    assert [each["result"] for each in found] == [service.poll({"id": id}) for id in ids]


def test_a_poll_gives_unfinished_jobs_when_its_time_is_up(embedded):
    ids = [embedded.submit(*jobs.quick(), wait=60)["id"], embedded.submit(*jobs.slow(60, 7))["id"]]
    found = poll(embedded, ids, wait=0.1)
    embedded.http.delete(f"/v1/jobs/{ids[1]}")
    assert [each["result"]["done"] for each in found] == [True, False]
    too_many = embedded.http.post("/v1/jobs/poll", json={"ids": [UNKNOWN_JOB] * 3000})
    assert too_many.status_code == 422
