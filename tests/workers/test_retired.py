"""Jobs that were stored for `sparse-predict`, or with `zero_one`, before those were removed."""

import json
from dataclasses import replace

import pytest

import genbound
from genbound.operations.catalogue import find_experiment
from genbound_service.calculations import job_report


@pytest.mark.parametrize(
    ("name", "stored_name", "fields", "removed"),
    [
        ("predict", "sparse-predict", find_experiment("predict").example, {}),
        ("certify", "certify", {"losses": [0, 0, 1] * 20}, {"zero_one": True}),
    ],
)
def test_a_queued_job_runs_is_reported_and_expires(owner, name, stored_name, fields, removed):
    run = owner.submit(name, fields)
    record = owner.jobs.get_run(run).record
    request = json.dumps(json.loads(record.request) | removed).encode()
    stored = replace(record, experiment=stored_name, version=1, request=request)
    owner.store.blobs.put(f"{owner.jobs.folder(run.job)}/1.accepted", [stored.encode()])

    ended = owner.compute(run)
    summary = genbound.run(name, **fields).summary
    assert (ended.record.experiment, ended.record.state) == (stored_name, "succeeded")
    assert json.loads(ended.record.answer)["summary"] == summary
    assert owner.jobs.get_run(run).expires is not None
    assert summary[:15] in job_report(owner.store, run)
