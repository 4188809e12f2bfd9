"""Finds operations by name. A module is imported only when its operation is asked for."""

import pkgutil
from functools import cache
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from genbound.data.builtin_data import find_builtin
from genbound.data.contents import Contents
from genbound.data.data_field import replace_sources, with_values
from genbound.data.needs import Parameters, SameRowsAs, needs_of
from genbound.errors import NotFound
from genbound.operations.operation import (
    BoundOperation,
    Experiment,
    Operation,
    Progress,
    no_progress,
)
from genbound.operations.resources import CatalogueEntry, Topic
from genbound.results import Bound

if TYPE_CHECKING:
    from genbound.files import ReadOptions

Family: TypeAlias = Literal["bounds", "experiments"]
TOPICS: dict[Topic, str] = {
    "quality": "How good is my model?",
    "test-size": "How much test data do I need?",
    "leaks": "Does it leak?",
    "signals": "Are its sparse codes stable?",
    "papers": "The papers' formulas and simulations",
}


# The module that declares each experiment. Each module in `genbound.bounds` declares a bound.
_EXPERIMENTS = {
    "evaluate": "evaluation.evaluate",
    "compare": "evaluation.compare",
    "choose-threshold": "evaluation.choose_threshold",
    "certify": "evaluation.certify",
    "self-certify": "evaluation.self_certify",
    "predict": "prediction.predict",
    "membership-audit": "privacy.membership_audit",
    "membership-attack": "privacy.membership_attack",
    "supersample-plan": "privacy.supersample_plan",
    "supersample-audit": "privacy.supersample_audit",
    "sgld-audit": "privacy.sgld_audit",
    "compress-model": "privacy.compress_model",
    "expand-model": "privacy.expand_model",
    "sparse-encode": "sparse.sparse_encode",
    "dictionary-learn": "sparse.dictionary_learn",
    "sparse-stability": "sparse.stability",
    "dictionary-analyze": "sparse.dictionary_analyze",
    "sparse-train": "sparse.sparse_train",
    "recall-game": "papers.recall_game",
    "convex-simulation": "papers.convex_simulation",
    "subspace-train": "papers.subspace_train",
    "margin-study": "papers.margin_study",
}


@cache
def modules(family: Family) -> dict[str, str]:
    """The full name of the module that declares each operation of a family."""
    if family == "experiments":
        return {name: f"genbound.{module}" for name, module in _EXPERIMENTS.items()}
    found = pkgutil.iter_modules(import_module("genbound.bounds").__path__)
    formulas = (module.name for module in found if not module.ispkg)
    return {name.replace("_", "-"): f"genbound.bounds.{name}" for name in formulas}


@cache
def names(family: Family) -> list[str]:
    """The names of a family's operations, in alphabetical order."""
    return sorted(modules(family))


def check_name(family: Family, name: str) -> None:
    """Refuse a name that is not in this family, and say where else it is."""
    if name in names(family):
        return
    if name in names("bounds"):
        raise NotFound(f"`{name}` is a bound, not an experiment")
    if name in names("experiments"):
        raise NotFound(f"`{name}` is an experiment, not a bound")
    raise NotFound(f"none of the {family} has that name; use one of: {', '.join(names(family))}")


def _find(family: Family, name: str) -> Any:
    check_name(family, name)
    return import_module(modules(family)[name]).operation


@cache
def find_bound(name: str) -> BoundOperation[Any]:
    """The declaration of a bound."""
    operation: BoundOperation[Any] = _find("bounds", name)
    return operation


@cache
def find_experiment(name: str) -> Experiment[Any, Any]:
    """The declaration of an experiment."""
    operation: Experiment[Any, Any] = _find("experiments", name)
    return operation


def in_order(family: Family) -> list[Operation[Any]]:
    """A family's operations by subject, the commonest task first and the papers' own last."""
    operations: list[Operation[Any]] = [_find(family, name) for name in names(family)]
    return sorted(operations, key=lambda each: (list(TOPICS).index(each.topic), each.rank))


def describe(family: Family, name: str) -> CatalogueEntry:
    """All that a caller needs to know of an operation, as the service lists it."""
    operation: Operation[Any] = _find(family, name)
    request: Any = operation.request
    schema, main = request.model_json_schema(), operation.main_fields
    needs = needs_of(request)
    # An entry takes the declaration's fields of the same name.
    entry: dict[str, Any] = vars(operation) | {
        "schema": schema,
        "topic_title": TOPICS[operation.topic],
        "topic_rank": list(TOPICS).index(operation.topic),
        "main_fields": main,
        "advanced_fields": [field for field in schema["properties"] if field not in main],
        "paired_fields": [
            pair for pair in needs.pairs(SameRowsAs) if not needs.of(pair[0], Parameters)
        ],
        "parameter_fields": [field for field in needs.kinds if needs.of(field, Parameters)],
        "outputs": {},
    }
    if isinstance(operation, Experiment):
        result: Any = operation.result
        fields, outputs = result.model_fields, needs_of(result).kinds
        entry["outputs"] = {field: fields[field].description or "" for field in outputs}
    if isinstance(operation, BoundOperation):
        entry["sweep_example"] = operation.sweep_example
        entry["solve_example"] = operation.solve_example
    return CatalogueEntry.model_validate(entry)


def bound(name: str, /, **fields: Any) -> Bound:
    """Evaluate a bound in this process: `bound("test-set", n=10_000, errors=84)`."""
    operation = find_bound(name)
    return operation.evaluate(operation.request.parse(fields))


class FilesByPath:
    """Files that a request in this process names by their paths. A service's requests never do."""

    def __init__(self, options: "ReadOptions | None" = None) -> None:
        self.paths: dict[str, Path] = {}
        self._options = options
        self._contents: dict[str, Contents] = {}

    def with_ids(self, value: Any) -> Any:
        """The request, with a reference in place of each path."""
        if isinstance(value, PathLike):
            return {"dataset": self._id_of(value)}
        if not isinstance(value, dict):
            return value
        if "dataset" in value:
            return replace_sources(value, self._id_of)
        return {name: self.with_ids(child) for name, child in value.items()}

    def _id_of(self, source: Any) -> Any:
        if not isinstance(source, PathLike):
            return source
        path = Path(source).expanduser()
        known = (id for id, other in self.paths.items() if other.samefile(path))
        id = next(known, f"file-{len(self.paths) + 1}")
        self.paths[id] = path
        return id

    def find(self, id: str) -> Contents:
        """What a file holds. It is read once."""
        if id not in self.paths:
            return find_builtin(id)
        if id not in self._contents:
            from genbound.files import read

            path = self.paths[id]
            self._contents[id] = Contents.of(read(path, options=self._options), path.name)
        return self._contents[id]


def run(name: str, /, progress: Progress = no_progress, **fields: Any) -> Any:
    """Run an experiment in this process, on arrays, tables or `Path`s, and return its result."""

    files = FilesByPath()
    return with_values(find_experiment(name).run_here(files.with_ids(fields), progress, files.find))
