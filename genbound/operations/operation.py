"""How an operation is declared. Routes, schemas, cache keys, forms and docs come from this."""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from genbound.data.arrays import Array
from genbound.data.builtin_data import find_builtin
from genbound.data.contents import Finder
from genbound.data.data_field import BY_CONTENT, data_fields
from genbound.data.datasets import Dataset
from genbound.data.resolving import check_fields, resolve
from genbound.data.tables import Table
from genbound.fields import Model
from genbound.operations.formula import BoundRequest, BoundValues
from genbound.operations.resources import Form, Topic, UseCase
from genbound.results import Bound, Result

RequestT = TypeVar("RequestT", bound=Model)
BoundRequestT = TypeVar("BoundRequestT", bound=BoundRequest)
ResultT = TypeVar("ResultT", bound=Result)
ItemT = TypeVar("ItemT")

# Told the share of the work that is done, from 0 to 1. It is cheap to call.
Progress: TypeAlias = Callable[[float], object]
# What a shard hands to the merge. It is stored as an npz, so it holds no Python objects.
Part: TypeAlias = Mapping[str, NDArray[Any]]

POWER = 0.9


def no_progress(_: float) -> None:
    """The `Progress` of a caller who does not watch."""


def lazy(name: str) -> Callable[..., Any]:
    """The function `"module:function"`, imported when it is first called.

    A declaration names its computation so, and the gateway then loads neither numba nor a solver.
    """
    return lambda *arguments: resolve_name(name)(*arguments)


def stage(progress: Progress, start: float, end: float) -> Progress:
    """The progress of one step that spans `start` to `end` of the whole."""
    return lambda share: progress(start + share * (end - start))


def stages(progress: Progress, items: Sequence[ItemT]) -> Iterator[tuple[ItemT, Progress]]:
    """Each item with the progress of its equal share, which is reported done after its turn."""
    for done, item in enumerate(items):
        yield item, stage(progress, done / len(items), (done + 1) / len(items))
        progress((done + 1) / len(items))


@dataclass(frozen=True, kw_only=True)
class Operation(Generic[RequestT]):
    """What every bound and experiment declares: its name, its words and its request."""

    name: str
    version: int = 1
    title: str
    statement: str
    assumptions: Sequence[str] = ()
    source: str
    request: type[RequestT]
    example: Mapping[str, Any]
    topic: Topic = "papers"
    # Its place within the topic: the commonest task has the lowest.
    rank: int = 100
    # For a request that can be written in several ways, the usual one first.
    forms: Sequence[Form] = ()
    use_cases: Sequence[UseCase] = ()
    # The few fields that most people set. Required ones, and those of the examples, by default.
    main: Sequence[str] | None = None

    @property
    def main_fields(self) -> list[str]:
        """In the request's order. A required field is always among them."""
        examples = [self.example, *(form.example for form in self.forms)]
        chosen = set().union(*examples) if self.main is None else set(self.main)
        fields = {info.alias or name: info for name, info in self.request.model_fields.items()}
        return [name for name, info in fields.items() if name in chosen or info.is_required()]


@dataclass(frozen=True, kw_only=True)
class BoundOperation(Operation[BoundRequestT]):
    """A bound: a formula of a few numbers, answered at once."""

    formula: Callable[[BoundRequestT], BoundValues]
    # With `example`, these make the examples of a sweep and of a search.
    example_grid: Mapping[str, Any]
    example_target: float
    # The field that `solve` varies unless it is told another.
    unknown: str = "n"
    # For planning n: the figures that data yet to be drawn will meet with chance POWER, if known.
    on_a_fresh_draw: Callable[[BoundRequestT], BoundValues | None] | None = None

    @np.errstate(all="ignore")
    def evaluate(self, request: BoundRequestT) -> Bound:
        numbers = request.numeric()
        numbers.check_constraints()
        return self.answer(request, self.formula(numbers))

    def answer(self, request: BoundRequestT, figures: BoundValues) -> Bound:
        return figures.bound(
            self.source,
            operation=self.name,
            version=self.version,
            request=request.model_dump(exclude_none=True),
        )

    @np.errstate(all="ignore")
    def figures(self, **fields: Any) -> BoundValues:
        """The formula's answer, for an experiment that restates it in its own terms."""
        numbers = self.request.parse(fields).numeric()
        numbers.check_constraints()
        return self.formula(numbers)

    @property
    def sweep_example(self) -> dict[str, Any]:
        grid, fields = self.example_grid, dict(self.example)
        for varied in grid:
            fields = self.request.restate(fields, varied)
        fixed = {name: v for name, v in fields.items() if name not in grid and v is not None}
        return {"fixed": fixed, "grid": grid}

    @property
    def solve_example(self) -> dict[str, Any]:
        return {"fixed": dict(self.example), "field": self.unknown, "target": self.example_target}


@dataclass(frozen=True)
class Cost:
    """An estimate, made before any work, that the service compares with its limits."""

    core_seconds: float
    peak_bytes: float


def linear_cost(request: Model) -> Cost:
    """The cost of work that sorts or sums the request's data a few times."""
    fields = [field for _, field in data_fields(request)]
    fields += [part for each in fields if isinstance(each, Dataset) for part in each.values()]
    entries = sum(math.prod(each.shape) for each in fields if isinstance(each, Array))
    entries += sum(each.rows for each in fields if isinstance(each, Table))
    return Cost(0.3 + 2e-7 * entries, 2.5e8 + 80 * entries)


@dataclass(frozen=True, kw_only=True)
class Sharded(Generic[RequestT, ResultT]):
    """Work that spreads over workers. `plan` reads only the request and its arrays' `info`."""

    plan: Callable[[RequestT], Sequence[Any]]
    run_shard: Callable[[RequestT, Any, Progress], Part]
    merge: Callable[[RequestT, Sequence[Part]], ResultT]
    # All that determines a shard's part, arrays included. Jobs that agree on it share the part.
    identity: Callable[[RequestT, Any], Model] | None = None
    # Identities under which a store may hold the same kept part. The first one found is used.
    aliases: Callable[[RequestT, Any], Iterable[Model]] = lambda request, shard: ()

    def __call__(self, request: RequestT, progress: Progress) -> ResultT:
        shards = stages(progress, self.plan(request))
        return self.merge(request, [self.run_shard(request, *each) for each in shards])


@dataclass(frozen=True, kw_only=True)
class Experiment(Operation[RequestT], Generic[RequestT, ResultT]):
    """An operation on data, which a service runs as a job.

    `check` and `cost` read only the request and its arrays' `info`."""

    result: type[ResultT]
    check: Callable[[RequestT], None] = lambda request: None
    cost: Callable[[RequestT], Cost] = linear_cost
    # A function, a `lazy` one, or a `Sharded`.
    run: Callable[[RequestT, Progress], ResultT]
    # Whether results, and shared parts, are never evicted: trained models and secret draws.
    keep: bool = False

    def verify(self, request: RequestT) -> None:
        """Refuse a request, whose references are resolved, that cannot be run."""
        check_fields(request)
        self.check(request)

    def key(self, owner: str, content: Model, *, kept: bool = False) -> str:
        """The hash that names a job, or a shared part. A kept part outlives every version."""
        fields = content.model_dump(mode="json", context=BY_CONTENT)
        text = json.dumps([self.name, 1 if kept else self.version, owner, fields], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    def run_here(
        self,
        fields: Mapping[str, Any],
        progress: Progress = no_progress,
        find: Finder = find_builtin,
    ) -> ResultT:
        request = resolve(self.request.parse(fields), find)
        self.verify(request)
        return with_dropped_rows(request, self.run(request, progress))


def with_dropped_rows(request: Model, result: ResultT) -> ResultT:
    """The result, whose summary says how many rows `missing: "drop"` left out."""
    sentences = [
        f"Left out of training: {data.dropped_rows:,} of the rows of `{field}`, for missing cells."
        for field, data in data_fields(request)
        if getattr(data, "dropped_rows", 0)
    ]
    return result.model_copy(update={"summary": " ".join([result.summary, *sentences])})
