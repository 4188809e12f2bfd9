"""Reads a table of predictions, and refuses columns whose classes are coded apart."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from genbound.bounds.premises.held_out import is_padding, scored_rows
from genbound.data.arrays import Array, Labels, Matrix, Vector
from genbound.data.classes import Classes
from genbound.data.frames import quoted
from genbound.data.probabilities import most_probable
from genbound.data.tables import Table
from genbound.errors import InvalidInput
from genbound.numerics.notation import Floats, Indices

ColumnName: TypeAlias = Annotated[str, Field(max_length=1000)]

# Among more classes than these, such as letters or words, the signs of a mistake arise naturally.
_FEW_CLASSES = 100
# So many rows must point to a class under another name.
_LEAST_EVIDENCE = 5


def column_field(description: str, default: Any = None) -> Any:
    """A request's field that names a column of its `table`."""
    return Field(default, description=description, json_schema_extra={"column_of": "table"})


def _renamed(labels: Indices, predictions: Indices, own: int) -> tuple[int, int] | None:
    """A class that no label has, and one never predicted, that mostly fall on the same rows."""
    count = int(predictions.max()) + 1
    if not own < count <= _FEW_CLASSES:
        return None
    rows = np.bincount(predictions * own + labels, minlength=count * own).reshape(count, own)
    predicted, actual = rows.sum(axis=1), rows.sum(axis=0)
    alike = rows >= np.maximum(np.minimum.outer(predicted, actual) / 2, _LEAST_EVIDENCE)
    evidence = np.where(alike[own:] & (predicted[:own] == 0), rows[own:], 0)
    unknown, meant = divmod(int(evidence.argmax()), own)
    return (own + unknown, meant) if evidence.any() else None


def _shifted(labels: Indices, codes: Indices, places: Indices, own: int) -> tuple[int, int] | None:
    """The same, if matching the two columns' values in their order is far more often right."""
    if len(places) != own or places.max() < own:
        return None
    as_given, in_order = np.sum(places[codes] == labels), np.sum(codes == labels)
    unknown = int(places.argmax())
    return (int(places[unknown]), unknown) if in_order >= 2 * as_given + _LEAST_EVIDENCE else None


class Columns:
    """The columns that a request names, by its fields, without any rows of padding."""

    def __init__(
        self,
        table: Table,
        roles: Mapping[str, tuple[str | list[str] | None, type[Array]]],
        ignore_padding: bool | None,
    ) -> None:
        """Checks the columns, and loads none. Predicted `Labels` may be class probabilities."""
        if table.rows == 0:
            raise InvalidInput("table", "has no rows; give at least one")
        self.table, self.ignore_padding = table, ignore_padding
        self.names = {field: name for field, (name, _) in roles.items() if name is not None}
        probabilities = {
            field: (name, Matrix)
            for field, (name, kind) in roles.items()
            if field in ("prediction", "baseline") and kind is Labels and self.type(field) == "list"
        }
        self.arrays = table.take_all({**roles, **probabilities}, shared=("group", "cluster"))
        self._coded: dict[str, tuple[NDArray[Any], Indices]] = {}

    @cached_property
    def _labels(self) -> tuple[NDArray[Any], Indices]:
        coded: tuple[NDArray[Any], Indices] = self.arrays["label"].categories()
        return coded

    @cached_property
    def kept(self) -> Indices | None:
        if "label" not in self.arrays or not (padding := is_padding(self._labels[0])).any():
            return None
        return scored_rows(padding[self._labels[1]], self.ignore_padding, "label")

    @property
    def size(self) -> int:
        return self.table.rows if self.kept is None else len(self.kept)

    def type(self, field: str) -> str | None:
        name = self.names.get(field)
        if isinstance(name, str):
            return self.table.find(name, field).type
        return None if name is None else "list"

    def categories(self, field: str) -> tuple[NDArray[Any], Indices]:
        """The distinct values, and each row's place among them."""
        if field not in self._coded:
            array = self.arrays[field]
            if isinstance(array, Matrix):
                array = Labels(most_probable(array, self.categories("label")[0], field))
            found, codes = self._labels if field == "label" else array.categories()
            if self.kept is not None:
                used, codes = np.unique(codes[self.kept], return_inverse=True)
                found = found[used]
            self._coded[field] = found, codes
        return self._coded[field]

    def classes(self, field: str) -> Classes:
        boolean = self.type(field) == "boolean"
        classes = Classes(self.categories(field)[0], boolean, str(self.names[field]))
        classes.check_spelling(field)
        return classes

    def predicted(self, field: str, classes: Classes) -> Indices:
        """Classes coded unlike the labels would flatter a gain or a false-positive rate."""
        (found, codes), labels = self.categories(field), self.categories("label")[1]
        places = classes.places(found, field)
        predictions: Indices = places[codes]
        pair = _renamed(labels, predictions, classes.own)
        if pair := pair or _shifted(labels, codes, places, classes.own):
            given, meant = (quoted(str(classes.names[place])) for place in pair)
            raise InvalidInput(
                field,
                f"has {given}, which no label has, and which seems to stand for {meant}; code both "
                "columns alike",
            )
        return predictions

    def numbers(self, field: str) -> Floats:
        array = self.arrays[field]
        if not isinstance(array, Vector):
            array = self.table.take(self.names[field], Vector, field)
        values: Floats = array.dense()
        return values if self.kept is None else values[self.kept]

    def has_fractions(self, field: str) -> bool:
        if self.type(field) != "number":
            return False
        values = self.numbers(field)
        return bool((values != np.rint(values)).any())

    def clusters(self) -> Indices | None:
        return self.categories("cluster")[1] if "cluster" in self.arrays else None

    def warnings(self) -> list[str]:
        if self.kept is None:
            return []
        left_out = f"{self.table.rows - self.size:,} rows of padding were left out."
        if "cluster" in self.arrays:
            return [left_out]
        return [f"{left_out} If rows are tokens, name their sequence as `cluster`."]
