"""Answers that take real computing, which the gateway keeps off its event loop.

Other processes import this module to compute them, so it loads neither FastAPI nor the queue.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import orjson
from pydantic import BaseModel

from genbound import plotting
from genbound.bounds.sweeps.plot import View, plot
from genbound.bounds.sweeps.solve import Solve, solve
from genbound.bounds.sweeps.sweep import Sweep, sweep
from genbound.data.descriptions import DatasetInfo
from genbound.errors import Damaged, GenboundError, InvalidInput, NotFound
from genbound.files import ReadLimits, ReadOptions, read
from genbound.operations.batches import BatchRequest, BoundCall, PollRequest
from genbound.operations.catalogue import (
    Family,
    bound,
    describe,
    find_bound,
    in_order,
)
from genbound.reports.report import Report, Source, report
from genbound.results import Plot
from genbound_service import bodies
from genbound_service.bodies import JsonBody
from genbound_workers import intake
from genbound_workers.logs import identified
from genbound_workers.settings import Settings
from genbound_workers.store import Store
from genbound_workers.store.jobs import Snapshot
from genbound_workers.store.records import Record, Run
from genbound_workers.store.retired import experiment_of

SweepFormat = Literal["json", "csv", "svg", "png"]


def to_json(model: BaseModel) -> bytes:
    """A model as the bytes of an answer."""
    return model.__pydantic_serializer__.to_json(model, by_alias=True)


@cache
def catalogue_answer(family: Family) -> bytes:
    """The list of the bounds or of the experiments."""
    return b"[%b]" % b",".join(to_json(describe(family, each.name)) for each in in_order(family))


def bound_answer(name: str, body: JsonBody) -> bytes:
    """One Bound."""
    return to_json(bound(name, **body.fields()))


def outcome(answer: bytes | GenboundError) -> bytes:
    """An `Outcome` in JSON."""
    if isinstance(answer, GenboundError):
        return b'{"result":null,"problem":%b}' % to_json(identified(answer.problem))
    return b'{"result":%b,"problem":null}' % answer


@contextmanager
def _collection_paused() -> Iterator[None]:
    """Searching a batch's many objects for cycles would take a quarter of its time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@_collection_paused()
def batch_answer(body: JsonBody, part: int, parts: int) -> bytes:
    """The outcomes, between commas, of one of several equal parts of a batch."""
    calls = BatchRequest.parse(body.fields()).requests
    calls = calls[len(calls) * part // parts : len(calls) * (part + 1) // parts]
    return b",".join(outcome(_batched_bound(call)) for call in calls)


def _batched_bound(unchecked: Any) -> bytes | GenboundError:
    try:
        call = BoundCall.parse(unchecked)
        return bound(call.bound, **call.fields).model_dump_json().encode()
    except GenboundError as error:
        return error


def polled_ids(body: JsonBody) -> list[str]:
    """The ids that a poll asks for."""
    return PollRequest.parse(body.fields()).ids


def sweep_answer(name: str, body: JsonBody, format: SweepFormat) -> bytes:
    """A sweep's table, or its picture."""
    table = sweep(find_bound(name), Sweep.parse(body.fields()))
    if format == "json":
        return orjson.dumps(vars(table))
    if format == "csv":
        return table.csv()
    if not (plots := table.plots()):
        raise InvalidInput("grid", "a plot needs a numeric field to vary; add one", code="required")
    return plotting.render(plots["value"], format)


def solve_answer(name: str, body: JsonBody) -> bytes:
    """The value of a field from which a bound meets its target."""
    return to_json(solve(find_bound(name), Solve.parse(body.fields())))


def bound_plot_answer(name: str, body: JsonBody, view: View, format: SweepFormat) -> bytes:
    """The curves through one bound's answer, or their picture."""
    operation = find_bound(name)
    drawn = plot(operation, operation.request.parse(body.fields()), view)
    if format == "json":
        return to_json(drawn)
    if drawn.plot is None or drawn.table is None:
        raise InvalidInput("format", f"there is no picture. {drawn.reason}", code="unsupported")
    return drawn.table.csv() if format == "csv" else plotting.render(drawn.plot, format)


def _succeeded(store: Store, run: Run) -> Record:
    snapshot = store.jobs(run.owner).get_run(run)
    if snapshot is None:
        raise NotFound("the job has just been deleted; submit it again")
    if snapshot.record.state != "succeeded":
        raise Damaged("this job's stored record is damaged; submit the request again")
    return snapshot.record


def plot_answer(store: Store, run: Run, name: str, format: plotting.PlotFormat) -> bytes:
    """A picture of one of a job's plots."""
    stored: dict[str, Any] = orjson.loads(_succeeded(store, run).plots)
    return plotting.render(Plot.model_validate(stored[name]), format)


def job_report(store: Store, run: Run) -> str:
    """The report of a job that has succeeded, as HTML."""
    record, sources = _succeeded(store, run), {}
    for dataset in record.inputs:
        # The job's answer outlives its inputs, whose ids are still their hashes.
        with suppress(NotFound, Damaged):
            if name := store.datasets(run.owner).describe(dataset).filename:
                sources[dataset] = Source(name, f"data set {dataset}")
    plots = orjson.loads(record.plots).values()
    return Report(
        answer=orjson.loads(record.answer),
        plots=[Plot.model_validate(plot) for plot in plots],
        operation=experiment_of(record),
        version=record.version,
        request=orjson.loads(record.request),
        sources=sources,
        job=run.job,
        finished=datetime.fromtimestamp(record.finished or 0, UTC),
    ).html()


def bound_report(name: str, body: JsonBody) -> str:
    """The report of one Bound, as HTML."""
    return report(bound(name, **body.fields()))


class Taken(NamedTuple):
    """The job that answers a submit, whether the submit started it, and its data sets."""

    snapshot: Snapshot
    is_new: bool
    inputs: list[str]


def find_or_accept(
    store: Store,
    settings: Settings,
    owner: str,
    name: str,
    body: bytes,
    refusal: GenboundError | None,
) -> Taken:
    """Check a request, and find or start its job. A `refusal` is raised in place of starting."""
    fields = bodies.parse(body, settings.max_nesting)
    submission = intake.prepare(store, settings, owner, name, fields)
    inputs, snapshot = submission.inputs, store.jobs(owner).get(submission.job)
    if snapshot and snapshot.reusable:
        return Taken(snapshot.without_bulk(), False, inputs)
    if refusal:
        raise refusal
    snapshot, is_new = intake.accept(store, settings, submission)
    return Taken(snapshot.without_bulk(), is_new, inputs)


@dataclass(frozen=True)
class ReceivedFile:
    """An upload that has arrived in a scratch file, and how to read it."""

    path: Path
    filename: str
    options: ReadOptions
    limits: ReadLimits

    def save(self, store: Store, owner: str, storage_limit: int) -> tuple[DatasetInfo, int]:
        """Read and store the file. Gives the data set and its size."""
        upload = read(self.path, self.filename, self.options, self.limits)
        with store.usage.reserved(owner, upload.size, storage_limit, recount=True):
            return store.datasets(owner).save_upload(upload, self.filename, self.path), upload.size
