"""Named arrays as one field of a request or a result: labelled data, or a trained model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic_core import core_schema

from genbound.data.array_info import ArrayInfo, describe, named_digest
from genbound.data.arrays import Array, Kind, Labels
from genbound.data.choices import (
    ArrayReference,
    DatasetReference,
    Wanted,
    choose_features,
    choose_label,
)
from genbound.data.frames import Frame, Loader
from genbound.data.referable import BY_CONTENT, IN_MEMORY, Referable
from genbound.errors import InvalidInput


class Dataset(Referable, Mapping[str, Array]):
    """Named arrays: labelled data (`x` and `y`) or a trained model."""

    reference_model = DatasetReference

    def __init__(self, source: Mapping[str, Any] | DatasetReference) -> None:
        self.reference = self.choice = source if isinstance(source, DatasetReference) else None
        inline = {} if isinstance(source, DatasetReference) else source
        for name in inline:
            ArrayReference.parse({"dataset": IN_MEMORY, "array": name})
        self._arrays: dict[str, Array] = {
            name: (Labels if name == "y" else Array).of(value) for name, value in inline.items()
        }

    def bind(
        self, arrays: Mapping[str, ArrayInfo], load: Loader, frame: Frame | None = None
    ) -> None:
        self.choice = choice = self.reference
        if (frame := frame or self._numbered_columns(arrays, load)) is not None:
            self.frame = replace(frame, origin=(choice.dataset, choice.separate))
            return
        for name in arrays:
            reference = ArrayReference(dataset=choice.dataset, array=name, separate=choice.separate)
            self._arrays[name] = (Labels if name == "y" else Array)(reference)
            self._arrays[name].bind(arrays, load)

    def choose(self, field: str, wanted: Wanted | None = None) -> None:
        if (frame := self.frame) is None:
            for name, array in self._arrays.items():
                array.choose(f"{field}.{name}", wanted if name == "x" else None)
            return
        self.label = label = choose_label(frame, self.choice, field, wanted)
        kept, names, self.kept_rows = choose_features(frame, self.choice, field, label, wanted)
        self._arrays = {"x": Array.of_columns(kept, names), "y": Labels.of_columns(kept, label)}
        self.dropped_rows = frame.rows - kept.rows
        self.frame = None

    @property
    def columns(self) -> list[str] | None:
        """The names of the features: those of `x`, or the array `columns` that a model keeps."""
        if "columns" in self:
            return [str(name) for name in self["columns"].dense(None).ravel().tolist()]
        return self["x"].columns if "x" in self else None

    def table_rows(self, rows: NDArray[Any]) -> NDArray[Any]:
        """These rows as the user's table numbers them, before incomplete ones were dropped."""
        return rows if self.kept_rows is None else self.kept_rows[rows]

    def with_columns(self, columns: Sequence[str] | None) -> "Dataset":
        """This model, keeping the names of the features that it was trained on."""
        return self if columns is None else Dataset({**self, "columns": np.array(columns, str)})

    def take(self, name: str, kind: type[Kind], field: str) -> Kind:
        """The array `name`, checked to be of this kind. `field` is this data set's own name."""
        if self.frame is not None:
            self.choose(field)
        if name not in self:
            raise InvalidInput(field, f"needs an array `{name}`, but has {sorted(self)}")
        # Described on the original, an inline array is hashed once rather than at every call.
        _ = self[name].info
        array = self[name].as_kind(kind)
        array.check(f"{field}.{name}")
        return array

    def __getitem__(self, name: str) -> Array:
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        return f"Dataset({self.reference or self._arrays})"

    @classmethod
    def of(cls, value: Any) -> Self:
        if isinstance(value, cls):
            return value
        if (from_table := cls._of_table(value)) is not None:
            return from_table
        if not isinstance(value, Mapping) or not value:
            raise ValueError('give {"dataset": id}, or arrays by name such as {"x": …, "y": …}')
        return cls(DatasetReference.parse(value) if "dataset" in value else value)

    def _serialize(self, info: core_schema.SerializationInfo) -> Any:
        if info.context == BY_CONTENT:
            digests = {name: named_digest(array.info) for name, array in self.items()}
            if self.kept_rows is not None:
                digests["/rows"] = f"{self.dropped_rows} {describe(self.kept_rows).digest}"
            return digests
        if self.reference is not None:
            return self.reference.model_dump(exclude_none=True)
        return {name: array._serialize(info) for name, array in self.items()}
