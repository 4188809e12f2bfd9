"""A report: one HTML file with an answer, all that it rests on, and where it came from."""

import base64
import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib import metadata
from typing import Any, NamedTuple

from genbound import plotting
from genbound.bounds.sweeps.plot import plot_bound
from genbound.operations import catalogue
from genbound.operations.operation import Experiment, Operation
from genbound.reports.display import IN_BRIEF, Json, lay_out, template
from genbound.results import Bound, Plot, Result

_LONGEST_SETTING = 400
# The parts of a reference that name a file.
_FILES = ("dataset", "join", "stack", "filenames")


class Source(NamedTuple):
    """Where a data set came from."""

    name: str
    hash: str


@dataclass(frozen=True, kw_only=True)
class Report:
    """An answer with its plots, its request and its origin."""

    answer: Json
    plots: Sequence[Plot] = ()
    operation: Operation[Any] | None = None
    # Of the operation, when it gave the answer.
    version: int | None = None
    request: Json = field(default_factory=dict)
    # By the ids that the request refers to. An id that is not here is its own hash.
    sources: Mapping[str, Source] = field(default_factory=dict)
    job: str | None = None
    finished: datetime | None = None

    def html(self, page: str = "report.html") -> str:
        """The whole file; or, with "report-body.html", what goes inside another page."""
        operation = self.operation
        model = operation.result if isinstance(operation, Experiment) else None
        # A saved report must hold every row that a verdict rests on.
        layout = lay_out(self.answer, model, complete=page == "report.html")
        stated = {condition["statement"] for condition in layout.conditions}
        # A Bound lists the assumptions of its own form of request; the declaration has them all.
        declared = operation.assumptions if operation and "" not in layout.bounds else ()
        fields = dict(_fields({**self.request, **self._defaults()}))
        inputs = {path: self._input(value) for path, value in fields.items() if _is_data(value)}
        return template(page).render(
            title=operation.title if operation else "Report",
            outdated=operation and self.version != operation.version,
            layout=layout,
            pictures=[picture(plot) for plot in self.plots],
            assumptions=[each for each in declared if each not in stated],
            inputs=[(path, *source) for path, source in inputs.items()],
            settings={path: _text(value) for path, value in fields.items() if path not in inputs},
            origin=dict(self._origin()),
        )

    def _defaults(self) -> Json:
        """What the request left out. An earlier version may have had other defaults."""
        if not (self.request and self.operation and self.version == self.operation.version):
            return {}
        properties = self.operation.request.model_json_schema()["properties"]
        return {
            name: schema.get("default")
            for name, schema in properties.items()
            if name not in self.request
        }

    def _input(self, value: Any) -> Source:
        if not isinstance(value, Mapping):
            digest = hashlib.sha256(json.dumps(value, separators=(",", ":")).encode()).hexdigest()
            return Source(f"{len(value):,} rows in the request", f"SHA-256 of their JSON: {digest}")
        dataset = value["dataset"]
        source = self.sources.get(dataset) or Source("a stored data set", f"data set {dataset}")
        name = next(iter(value.get("filenames") or ()), "") or source.name
        parts = (f"{name} {_text(value[name])}" for name in value if name not in _FILES)
        return source._replace(name=", ".join([name, *parts]))

    def _origin(self) -> Iterator[tuple[str, str]]:
        if self.operation:
            yield "operation", f"`{self.operation.name}`, version {self.version}"
            yield "method", self.operation.statement
            yield "source", self.operation.source
        if self.job:
            yield "job", self.job
        yield "computed", f"{self.finished or datetime.now(UTC):%Y-%m-%d %H:%M %Z}"
        yield "report written by", f"genbound {metadata.version('genbound')}"


def picture(plot: Plot) -> dict[str, str]:
    """A plot as the templates take it: its title, and a URL that holds the drawing."""
    encoded = base64.b64encode(plotting.render(plot, "svg")).decode()
    return {"title": plot.title, "url": f"data:image/svg+xml;base64,{encoded}"}


def _fields(request: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in request.items():
        if isinstance(value, Mapping) and not _is_data(value):
            yield from _fields(value, f"{prefix}{name}.")
        elif value not in (None, []):
            yield prefix + name, value
            if isinstance(value, Mapping):
                others = {"join": value["join"]} if value.get("join") else {}
                others |= {
                    f"stack.{place}": id for place, id in enumerate(value.get("stack") or ())
                }
                for place, (path, id) in enumerate(others.items(), 1):
                    names = (value.get("filenames") or [])[place:]
                    yield f"{prefix}{name}.{path}", {"dataset": id, "filenames": names}


def _is_data(value: Any) -> bool:
    if isinstance(value, list):
        return not isinstance(value[0], Mapping) and len(_text(value)) > _LONGEST_SETTING
    return isinstance(value, Mapping) and isinstance(value.get("dataset"), str)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _bound_report(bound: Bound) -> Report:
    fields = bound.model_dump(mode="json")
    if bound.operation is None or bound.request is None:
        return Report(answer=fields)
    curves = plot_bound(bound.operation, **bound.request).plot
    return Report(
        answer=fields,
        plots=[curves] if curves else [],
        operation=catalogue.find_bound(bound.operation),
        version=bound.version,
        request=bound.request,
    )


def report_of(answer: Bound | Result) -> Report:
    """The report of an answer that is at hand, without the request behind it."""
    if isinstance(answer, Bound):
        return _bound_report(answer)
    fields = answer.model_dump(mode="json", context=IN_BRIEF)
    experiments = map(catalogue.find_experiment, catalogue.names("experiments"))
    operation = next((each for each in experiments if each.result is type(answer)), None)
    version = operation.version if operation else None
    return Report(
        answer=fields, plots=[*answer.plots().values()], operation=operation, version=version
    )


def report(answer: Bound | Result) -> str:
    """The report of what `bound`, `run` or a client returned, as the text of an HTML file."""
    return report_of(answer).html()
