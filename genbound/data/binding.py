"""Finds the data fields of a request or a result, and connects them to their data sets."""

from collections.abc import Callable, Iterator
from typing import Any

from pydantic import BaseModel

from genbound.data import roles
from genbound.data.arrays import Array
from genbound.data.datasets import Dataset
from genbound.data.referable import Referable
from genbound.errors import InvalidInput

_SCALARS = frozenset([int, float, str, bool, type(None)])


def data_fields(value: Any, path: str = "") -> Iterator[tuple[str, Referable]]:
    """Every array, data set and table within a model, with the path of its field."""
    if isinstance(value, Referable):
        yield path, value
        return
    if isinstance(value, BaseModel):
        value = vars(value)
    elif isinstance(value, list | tuple) and value and not isinstance(value[0], int | float):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for name, child in value.items():
            if type(child) not in _SCALARS:
                yield from data_fields(child, f"{path}.{name}" if path else name)


def array_fields(value: Any) -> Iterator[tuple[str, Array | Dataset]]:
    """As `data_fields`, without the tables."""
    return ((path, each) for path, each in data_fields(value) if isinstance(each, Array | Dataset))


def with_values(value: Any) -> Any:
    """A result as users get it: numpy or SciPy arrays, and a dict of them for a data set."""
    if isinstance(value, Array):
        return value.load()
    if isinstance(value, Dataset):
        return {name: array.load() for name, array in value.items()}
    if not any(array_fields(value)):
        return value
    if isinstance(value, BaseModel):
        return value.model_copy(update=with_values(vars(value)))
    if isinstance(value, dict):
        return {name: with_values(child) for name, child in value.items()}
    return [with_values(child) for child in value]


def _holders(model: BaseModel) -> dict[str, Referable]:
    """The fields, and the arrays within each data set that was not given whole."""
    found = dict(data_fields(model))
    for path, holder in list(found.items()):
        if isinstance(holder, Dataset) and holder.reference is None:
            found |= {f"{path}.{name}": array for name, array in holder.items()}
        if (joined := getattr(holder, "joined", None)) is not None:
            found[f"{path}.join"] = joined
    return found


def references(model: BaseModel) -> Iterator[tuple[str, str, Referable]]:
    """The path, the data set's id and the holder of every reference within a model."""
    for path, holder in _holders(model).items():
        if holder.reference is not None:
            yield path, holder.reference.dataset, holder


def bind(model: BaseModel, find: Callable[[str], tuple[Any, ...]]) -> None:
    """Connect every reference, and take from each table the columns that the request means.

    `find` gives the arguments of `Referable.bind`, or raises LookupError.
    """
    for path, dataset, holder in list(references(model)):
        try:
            holder.bind(*find(dataset))
        except LookupError as error:
            raise InvalidInput(path, str(error)) from None
    roles.line_up(model, _holders(model))


def check_fields(request: BaseModel) -> None:
    """Refuse an array that is not of its field's kind, and one array in two roles."""
    arrays: dict[str, Array] = {}
    for path, holder in array_fields(request):
        if isinstance(holder, Array):
            holder.check(path)
            arrays[path] = holder
        else:
            arrays |= {f"{path}.{name}": array for name, array in holder.items()}
    roles.refuse_shared({path: array.origins for path, array in arrays.items()})
