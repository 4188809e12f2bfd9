"""Named arrays as one field of a request or a result: labelled data, or a trained model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic_core import core_schema

from genbound.data.arrays import Array, Kind, Labels
from genbound.data.data_field import BY_CONTENT, DataField
from genbound.data.references import ArrayReference, DatasetReference
from genbound.errors import InvalidInput

# A model or an npz file names the columns of these arrays in its array `columns`.
_NAMED_BY_COLUMNS = ("x", "dictionary")


class Dataset(DataField, Mapping[str, Array]):
    """Named arrays: labelled data (`x` and `y`) or a trained model."""

    reference_model = DatasetReference

    def __init__(
        self,
        arrays: Mapping[str, Any],
        reference: DatasetReference | None = None,
        label: str | None = None,
    ) -> None:
        """`label` is the column of a table that `y` was taken from."""
        for name in arrays:
            ArrayReference.parse({"dataset": "any", "array": name})
        self.reference, self.label = reference, label
        self._arrays: dict[str, Any] = {
            name: (Labels if name == "y" else Array).parse(value) for name, value in arrays.items()
        }

    @classmethod
    def of(cls, value: Any) -> Self:
        if isinstance(value, cls):
            return value
        if not isinstance(value, Mapping) or not value:
            raise ValueError('give {"dataset": id}, or arrays by name such as {"x": …, "y": …}')
        return cls(value)

    @property
    def columns(self) -> list[str] | None:
        """The names of the features: those of `x`, or the array `columns` that a model keeps."""
        if "columns" in self:
            return [str(name) for name in self["columns"].dense(None).ravel().tolist()]
        return next((self[name].columns for name in _NAMED_BY_COLUMNS if name in self), None)

    def named(self, name: str) -> Array:
        """One array, with the names of its columns if the data set knows them."""
        array = self[name]
        if name in _NAMED_BY_COLUMNS and "columns" in self:
            fits = self["columns"].shape == array.shape[-1:]
            return replace(array, columns=self.columns) if fits else array
        return array

    @property
    def kept_rows(self) -> NDArray[np.intp] | None:
        """The rows of the user's table that `missing: "drop"` kept, if not all."""
        rows = self["x"].source_rows if "x" in self else None
        return rows.kept if rows else None

    @property
    def dropped_rows(self) -> int:
        return self["x"].dropped_rows if "x" in self else 0

    def table_rows(self, rows: NDArray[Any]) -> NDArray[Any]:
        """These rows as the user's table numbers them, before incomplete ones were dropped."""
        return rows if self.kept_rows is None else self.kept_rows[rows]

    def with_columns(self, columns: Sequence[str] | None) -> "Dataset":
        """This model, keeping the names of the features that it was trained on."""
        return self if columns is None else Dataset({**self, "columns": np.array(columns, str)})

    def take(self, name: str, kind: type[Kind], field: str) -> Kind:
        """The array `name`, checked to be of this kind. `field` is this data set's own name."""
        if name not in self:
            message = f"needs an array `{name}`, but has {sorted(self)}"
            raise InvalidInput(field, message, code="required")
        array = self[name].as_kind(kind)
        array.check(f"{field}.{name}")
        return array

    def plain(self) -> dict[str, Any]:
        return {name: self.named(name).plain() for name in self}

    def serialize(self, info: core_schema.SerializationInfo) -> Any:
        if info.context == BY_CONTENT:
            digests = {name: array.digest() for name, array in self.items()}
            kept = None if self.kept_rows is None else Array(self.kept_rows).digest()
            files = self.reference and " ".join(self.reference.filenames or ())
            facts = {"/rows": kept, "/files": files}
            return digests | {name: fact for name, fact in facts.items() if fact}
        if self.reference is not None:
            return super().serialize(info)
        return {name: array.serialize(info) for name, array in self.items()}

    def __getitem__(self, name: str) -> Array:
        array: Array = self._arrays[name]
        return array

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        return f"Dataset({self.reference or self._arrays})"
