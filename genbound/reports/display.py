"""Answers as people read them: one layout for the terminal, the notebook, the report and the page.

It works on an answer's JSON, so that it also serves results stored by earlier releases.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from pydantic import BaseModel, ConfigDict

from genbound.reports.quoting import quote
from genbound.reports.rounding import Rounding, figure_text, kinds_of_part

if TYPE_CHECKING:
    from jinja2 import Template

Json: TypeAlias = Mapping[str, Any]

# Pass this as `context` to `model_dump`, and every array appears as a few words.
IN_BRIEF = "in brief"
_MAX_ENTRIES = 6
_MAX_ROWS, _MAX_COLUMNS = 500, 12
_MAX_TURNED_RECORDS, _TURNED_TOGETHER = 20, 4


class Grid(NamedTuple):
    """A table of texts, and how many rows it leaves out."""

    title: str
    header: list[str]
    rows: list[list[str]]
    omitted: int


@dataclass
class AnswerLayout:
    """The parts of an answer, sorted by how they are shown."""

    summary: str
    passed: bool | None
    # Whether long tables keep all their rows.
    is_complete: bool = False
    bounds: dict[str, Json] = field(default_factory=dict)
    grids: list[Grid] = field(default_factory=list)
    figures: dict[str, str] = field(default_factory=dict)
    # Of every Bound in the answer, each once.
    conditions: list[Json] = field(default_factory=list)

    def place(self, path: str, value: Any) -> None:
        if value is None or value == [] or _is_curve(value):
            return
        if is_bound(value):
            self.bounds[path] = value
        elif records := _records(value):
            self._place_records(path, records)
        elif _is_record(value):
            for name, child in value.items():
                self.place(f"{path}.{name}", child)
        else:
            self.figures[path] = cell(value)

    def _place_records(self, path: str, records: Sequence[Json]) -> None:
        if _is_curve(records[0]) or _is_condition(records[0]):
            return
        shown = records if self.is_complete else records[:_MAX_ROWS]
        rows = [dict(_flattened(record)) for record in shown]
        if all(row.get("summary", "\0") in self.summary for row in rows):
            # The answer's own summary has these as its lines.
            rows = [row | {"summary": ""} for row in rows]
        names = dict.fromkeys(name for row in rows for name in row)
        header = [name for name in names if any(row.get(name) for row in rows)]
        cells = [[row.get(name, "") for name in header] for row in rows]
        if len(header) <= _MAX_COLUMNS:
            self.grids.append(Grid(path, header, cells, len(records) - len(cells)))
            return
        # A wider table fits no page, so it is turned on its side, a few records at a time.
        cells = cells if self.is_complete else cells[:_MAX_TURNED_RECORDS]
        for start in range(0, len(cells), _TURNED_TOGETHER):
            stop = start + _TURNED_TOGETHER
            first, *others = map(list, zip(header, *cells[start:stop], strict=True))
            omitted = len(records) - len(cells) if stop >= len(cells) else 0
            self.grids.append(Grid(path, first, others, omitted))


def lay_out(
    answer: Json, model: type[BaseModel] | None = None, *, complete: bool = False
) -> AnswerLayout:
    """Arrange an answer for display. Without its `model`, every figure keeps all its digits."""
    answer = _with_figures_as_text(answer, (model,))
    conditions = {(each["statement"], each["holds"]): each for each in _conditions(answer)}
    layout = AnswerLayout(
        answer.get("summary") or "",
        answer.get("passed"),
        complete,
        conditions=[*conditions.values()],
    )
    if is_bound(answer):
        layout.bounds[""] = answer
        return layout
    for name, value in answer.items():
        # The summary repeats the warnings.
        if name not in ("summary", "passed", "warnings"):
            layout.place(name, value)
    return layout


def _with_figures_as_text(value: Any, kinds: tuple[Any, ...]) -> Any:
    if isinstance(value, float):
        return figure_text(value, kinds)
    if isinstance(value, list):
        if Rounding.OUTWARD in kinds and len(value) == 2:
            return f"{quote(value[0], 'lower')} to {quote(value[1], 'upper')}"
        if value and not isinstance(value[0], Mapping):
            # Only the first entries of a list of numbers are shown.
            shown = [_with_figures_as_text(each, kinds) for each in value[:_MAX_ENTRIES]]
            return shown + value[_MAX_ENTRIES:]
        return [_with_figures_as_text(each, kinds) for each in value]
    if not isinstance(value, Mapping) or is_bound(value) or _is_estimate(value):
        return value
    return {
        name: _with_figures_as_text(child, kinds_of_part(kinds, name))
        for name, child in value.items()
    }


def _has(value: Any, *names: str) -> bool:
    return isinstance(value, Mapping) and all(name in value for name in names)


def is_bound(value: Any) -> bool:
    """Whether a piece of JSON is a Bound."""
    return _has(value, "status", "conditions", "alternatives", "summary")


def _is_condition(value: Any) -> bool:
    return _has(value, "statement", "checked", "holds")


def _is_curve(value: Any) -> bool:
    return _has(value, "label", "x", "y", "dashed")


def _is_estimate(value: Any) -> bool:
    return _has(value, "mean", "standard_error") and len(value) == 2


def _is_record(value: Any) -> bool:
    """Whether it has named parts that are shown one by one."""
    single = is_bound(value) or _is_estimate(value) or _has(value, "dataset")
    return isinstance(value, Mapping) and not single


def _records(value: Any) -> list[Json]:
    """The rows of a table, if `value` is a list of records, or like records by name."""
    if isinstance(value, list) and all(map(_is_record, value)):
        return value
    if _is_record(value) and len(value) > 1 and all(map(_is_record, value.values())):
        alike = len({tuple(record) for record in value.values()}) == 1
        return [{"": name, **record} for name, record in value.items() if alike]
    return []


def _flattened(record: Json, prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in record.items():
        if value is None or value == [] or _is_curve(value):
            yield prefix + name, ""
        elif _is_record(value):
            yield from _flattened(value, f"{prefix}{name}.")
        elif not _records(value):
            yield prefix + name, cell(value)


def _conditions(value: Any) -> Iterator[Json]:
    if _is_condition(value):
        yield value
    elif isinstance(value, Mapping):
        for child in value.values():
            yield from _conditions(child)
    elif isinstance(value, list) and value and isinstance(value[0], Mapping):
        for child in value:
            yield from _conditions(child)


def cell(value: Any) -> str:
    """One value in a few characters."""
    if is_bound(value):
        return _limit(value)
    if _is_estimate(value):
        error = value["standard_error"]
        return f"{value['mean']:.4g}" + ("" if error is None else f" ± {error:.2g}")
    if isinstance(value, Mapping):
        return " ".join(cell(each) for each in value.values() if each is not None)
    if isinstance(value, list):
        more = [f"… ({len(value):,} in all)"] if len(value) > _MAX_ENTRIES else []
        return ", ".join([*(cell(each) for each in value[:_MAX_ENTRIES]), *more])
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "none" if value is None else str(value)


def _limit(bound: Json) -> str:
    if bound["value"] is None:
        return "not applicable"
    sign = "≤" if bound["direction"] == "upper" else "≥"
    limit = f"{sign} {quote(bound['value'], bound['direction'])}"
    return f"{limit} (estimated)" if bound["status"] == "estimated" else limit


def bound_details(bound: Json) -> dict[str, str]:
    """What a Bound holds besides its summary and its conditions."""
    names = ("value", "published", "standard_error", "interval")
    figures = {name: bound[name] for name in names} | bound["terms"]
    details = {name: str(figure) for name, figure in figures.items() if figure is not None}
    for each in bound["alternatives"]:
        figure = quote(each["value"], bound["direction"], 6)
        details[f"alternative: {each['name']}"] = f"{figure}. {each['note'] or ''}".strip()
    return details | {"source": bound["source"]}


def standing(condition: Json) -> str:
    """One word for a condition: checked, fails or assumed."""
    return {True: "checked", False: "fails", None: "assumed"}[condition["holds"]]


@cache
def template(name: str) -> "Template":
    """One of the templates beside this file. Whatever it is given is written as text."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("genbound.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"bound_details": bound_details, "standing": standing}
    return environment.get_template(name)


class Displayed(BaseModel):
    """A model that a notebook shows as tables."""

    model_config = ConfigDict(defer_build=True)

    def _repr_html_(self) -> str:
        layout = lay_out(self.model_dump(mode="json", context=IN_BRIEF), type(self))
        return template("answer.html").render(layout=layout, pictures=[], assumptions=[])
