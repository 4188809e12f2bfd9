"""Bounds and jobs: what both clients can do, as steps."""

import time
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from pydantic import ValidationError

from genbound.bounds.sweeps.solve import Solution
from genbound.bounds.sweeps.table import SweepTable
from genbound.client.exchange import Steps, T
from genbound.client.transfers import Transfers, segment
from genbound.data.data_field import data_fields, replace_data
from genbound.errors import Conflict, GenboundError, from_problem
from genbound.fields import Model
from genbound.operations.batches import MAX_BOUNDS, BatchAnswer, BoundOutcome, Outcome, PollAnswer
from genbound.operations.catalogue import Family, find_experiment, names
from genbound.operations.resources import AnyJob, CatalogueEntry, Health, JobOutline, JobPage, State
from genbound.results import Bound

_POLL_SECONDS = 1


class _Bar(Protocol):
    """What is used of tqdm's progress bar."""

    n: float

    def update(self, n: float) -> Any: ...

    def close(self) -> None: ...


def _id(job: JobOutline | str) -> str:
    return job if isinstance(job, str) else job.id


def _path(job: JobOutline | str) -> str:
    return f"/v1/jobs/{segment(_id(job))}"


def _result_or_error(outcome: Outcome[T]) -> T | GenboundError:
    if outcome.problem is not None:
        return from_problem(outcome.problem)
    assert outcome.result is not None
    return outcome.result


class Calls(Transfers):
    """Each call as steps. `Client` and `AsyncClient` publish them without the underscore."""

    def _health(self) -> Steps[Health]:
        """Check that the service is there."""
        response = yield from self._send("GET", "/healthz", timeout=10)
        try:
            return Health.model_validate_json(response.content)
        except ValidationError:
            raise self._error(response) from None

    def _catalogue(self, family: Family) -> Steps[list[CatalogueEntry]]:
        """The service's `bounds` or `experiments`."""
        response = yield from self._send("GET", f"/v1/{segment(family)}")
        return [CatalogueEntry.model_validate(entry) for entry in response.json()]

    def _bound(self, name: str, /, **fields: Any) -> Steps[Bound]:
        """Evaluate a bound: `bound("test-set", n=10_000, errors=84)`."""
        return self._post(Bound, f"/v1/bounds/{segment(name)}", fields)

    def _batch(
        self, requests: Iterable[tuple[str, Mapping[str, Any]]]
    ) -> Steps[list[Bound | GenboundError]]:
        """Many bounds at once: `batch([("cmi", {"n": 100, "cmi": 5}), …])`.

        A request that is refused has its error in its place, and spoils no other.
        """
        calls = [{"bound": name, "fields": fields} for name, fields in requests]
        outcomes: list[BoundOutcome] = []
        for start in range(0, len(calls), MAX_BOUNDS):
            body = {"requests": calls[start : start + MAX_BOUNDS]}
            outcomes += (yield from self._post(BatchAnswer, "/v1/batch", body)).results
        return [_result_or_error(outcome) for outcome in outcomes]

    def _sweep(self, name: str, grid: Mapping[str, Any], /, **fixed: Any) -> Steps[SweepTable]:
        """Evaluate a bound over a grid: `sweep("cmi", {"n": [100, 1000]}, cmi=5)`."""
        body = {"fixed": fixed, "grid": grid}
        return self._post(SweepTable, f"/v1/bounds/{segment(name)}/sweep", body)

    def _solve(
        self, name: str, /, target: float, field: str | None = None, **fixed: Any
    ) -> Steps[Solution]:
        """The least n, or the limit of `field`, for a target: `solve("cmi", 0.01, cmi=5)`."""
        body = {"fixed": fixed, "target": target, "field": field}
        return self._post(Solution, f"/v1/bounds/{segment(name)}/solve", body)

    def _run(self, name: str, /, **fields: Any) -> Steps[Any]:
        """Submit a job, wait for it, and return its typed result with the arrays downloaded."""
        job = yield from self._start(name, fields, prefer=f"wait={_POLL_SECONDS}")
        return (yield from self._result(job))

    def _submit(self, name: str, /, **fields: Any) -> Steps[AnyJob]:
        """Submit a job, without waiting."""
        return self._start(name, fields)

    def _start(self, name: str, fields: Mapping[str, Any], **headers: str) -> Steps[AnyJob]:
        request = find_experiment(name).request if name in names("experiments") else Model
        body = yield from self._request_body(request, fields)
        return (yield from self._post(AnyJob, f"/v1/experiments/{segment(name)}", body, **headers))

    def _job_at(self, method: str, path: str, **options: Any) -> Steps[AnyJob]:
        return AnyJob.model_validate_json((yield from self._send(method, path, **options)).content)

    def _job(self, job: JobOutline | str) -> Steps[AnyJob]:
        """A job as it is now."""
        return self._job_at("GET", _path(job))

    def _poll(
        self, jobs: Iterable[JobOutline | str], wait: float = 0
    ) -> Steps[list[AnyJob | GenboundError]]:
        """Several jobs, once all have ended or `wait` seconds have passed.

        A job that is not found has its error in its place.
        """
        body = {"ids": [_id(job) for job in jobs]}
        answer = yield from self._post(PollAnswer, "/v1/jobs/poll", body, prefer=f"wait={wait:.3f}")
        return [_result_or_error(outcome) for outcome in answer.results]

    def _wait(self, job: JobOutline | str, timeout: float | None = None) -> Steps[AnyJob]:
        """The job once it has ended in any way. It only polls, and never submits again."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        current = job if isinstance(job, AnyJob) else (yield from self._job(job))
        if current.done:
            return current
        bar = self._bar(current.experiment)
        try:
            while not current.done:
                if (left := deadline - time.monotonic()) <= 0:
                    raise TimeoutError(f"the job {current.id} is still {current.state}")
                headers = {"prefer": f"wait={min(left, _POLL_SECONDS):.3f}"}
                current = yield from self._job_at("GET", _path(job), headers=headers, timeout=30)
                bar.update(current.progress - bar.n)
        finally:
            bar.close()
        return current

    def _bar(self, title: str) -> _Bar:
        from tqdm.auto import tqdm

        hidden = None if self.progress is None else not self.progress
        layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
        bar: _Bar = tqdm(desc=title, total=1.0, disable=hidden, bar_format=layout, miniters=0)
        return bar

    def _result(self, job: JobOutline | str) -> Steps[Any]:
        """Wait for a job, and return its typed result with the arrays downloaded."""
        ended = yield from self._wait(job)
        if ended.result is None:
            cancelled = Conflict(f"the job {ended.id} was cancelled; submit it again to restart it")
            raise from_problem(ended.error) if ended.error else cancelled
        known = ended.experiment in names("experiments")
        if not known or (operation := find_experiment(ended.experiment)).version != ended.version:
            raise Conflict(
                f"this client cannot type version {ended.version} of {ended.experiment}; read "
                f"`job('{ended.id}').result`, or install the service's version of genbound"
            )
        result = operation.result.model_validate(ended.result, extra="ignore")
        values = {}
        for _, field in data_fields(result):
            values[id(field)] = yield from self._load(field)
        return replace_data(result, lambda field: values[id(field)])

    def _jobs(
        self, state: State | None = None, experiment: str | None = None, limit: int = 50
    ) -> Steps[list[JobOutline]]:
        """Your newest jobs."""
        found: list[JobOutline] = []
        filters = {"state": state, "experiment": experiment}
        while len(found) < limit:
            query = {"limit": min(limit - len(found), 1000), **filters}
            params = {name: value for name, value in query.items() if value}
            page = yield from self._get(JobPage, "/v1/jobs", **params)
            found += page.jobs
            if page.next_cursor is None:
                break
            filters["cursor"] = page.next_cursor
        return found

    def _cancel(self, job: JobOutline | str) -> Steps[AnyJob]:
        """Stop a job. One that has ended stays as it is."""
        return self._job_at("POST", f"{_path(job)}/cancel")

    def _delete(self, job: JobOutline | str) -> Steps[None]:
        """Stop a job and forget it, with the arrays of its result."""
        yield from self._send("DELETE", _path(job), removes=True)

    def _pin(self, job: JobOutline | str, pinned: bool = True) -> Steps[AnyJob]:
        """Keep a job's result from expiring, or let it expire again."""
        return self._job_at("PUT" if pinned else "DELETE", f"{_path(job)}/pin")

    def _plot(self, job: JobOutline | str, name: str, format: str = "svg") -> Steps[bytes]:
        """One of a job's `plots`, as svg or png."""
        path = f"{_path(job)}/plots/{segment(name)}"
        return (yield from self._send("GET", path, params={"format": format})).content

    def _report(self, job: JobOutline | str) -> Steps[str]:
        """Wait for a job, and return its report as the text of an HTML file."""
        yield from self._wait(job)
        return (yield from self._send("GET", f"{_path(job)}/report")).text
