"""A table as a field: of a request, whose other fields name its columns, or of a result."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic_core import core_schema

from genbound.data.arrays import Array, Kind
from genbound.data.column_info import ColumnInfo
from genbound.data.contents import Contents
from genbound.data.data_field import BY_CONTENT, DataField, is_source
from genbound.data.frames import COLUMN_CURE, Frame, refuse_faults
from genbound.data.references import TableReference
from genbound.reports.display import IN_BRIEF


class Table(DataField):
    """Named columns. `columns` and `rows` are at hand before any cell is loaded."""

    reference_model = TableReference

    def __init__(self, frame: Frame, reference: TableReference | None = None) -> None:
        self.frame, self.reference = frame, reference
        self._taken: dict[tuple[Any, ...], Any] = {}

    @classmethod
    def is_reference(cls, value: Any) -> bool:
        # A table that is written inline may have a column called `dataset`.
        source = value.get("dataset") if isinstance(value, Mapping) else None
        return isinstance(source, str) or is_source(source)

    @classmethod
    def of(cls, value: Any) -> Self:
        if isinstance(value, cls):
            return value
        if not is_source(value) and not isinstance(value, Mapping):
            raise ValueError('give {"dataset": id}, or columns by name such as {"label": […]}')
        return cls(Contents.of(value).as_frame())

    @classmethod
    def for_rows(cls, rows: Array, columns: Mapping[str, Any]) -> Self:
        """A result for each row of an array, after the rows' ids, or else their numbers from 0."""
        source = rows.source_rows
        if source is None or (name := source.id_column) is None:
            return cls.with_ids("row", np.arange(rows.shape[0]), columns)
        return cls.with_ids(name, source.frame.load(name), columns)

    @classmethod
    def with_ids(cls, name: str, ids: Any, columns: Mapping[str, Any]) -> Self:
        """A column of ids, then those of `columns` that are not None."""
        given = {own: cells for own, cells in columns.items() if cells is not None}
        return cls(Frame.of({f"{name}#id" if name in given else name: ids, **given}))

    @property
    def columns(self) -> Mapping[str, ColumnInfo]:
        return self.frame.columns

    @property
    def rows(self) -> int:
        return self.frame.rows

    @property
    def filenames(self) -> list[str]:
        """The files, with their sheets, that it was made from. Empty for a table in memory."""
        return [name for name in (self.reference and self.reference.filenames) or () if name]

    @property
    def size(self) -> int:
        """The bytes that its cells take."""
        return sum(cells.nbytes for cells in self.frame.cells_without().values())

    def find(self, name: str, field: str) -> ColumnInfo:
        """The column that the request's field `field` names, in any letter case."""
        return self.columns[self.frame.find(name, field)]

    def take_rows(self, rows: NDArray[np.intp]) -> "Table":
        """A table of these rows alone."""
        return Table(self.frame.take_rows(rows))

    def take(self, name: str | Sequence[str], kind: type[Kind], field: str) -> Kind:
        """The column that `field` names, or several as a Matrix, checked to be of this kind."""
        taken: Kind = self.take_all({field: (name, kind)})[field]
        return taken

    def take_all(
        self, roles: Mapping[str, tuple[str | Sequence[str], type[Array]]]
    ) -> dict[str, Any]:
        """`take` for each field that names a column. One error names every column at fault."""
        found: dict[str, tuple[type[Array], list[str]]] = {}
        faults: dict[str, str] = {}
        for field, (words, kind) in roles.items():
            words = [words] if isinstance(words, str) else words
            names = [self.frame.find(word, field) for word in words]
            faults |= {fault: field for name in names for fault in kind.faults(self.frame, name)}
            found[field] = kind, names
        refuse_faults(next(iter(faults.values()), ""), list(faults), COLUMN_CURE)
        return {field: self._array(field, kind, names) for field, (kind, names) in found.items()}

    def _array(self, field: str, kind: type[Array], names: list[str]) -> Array:
        if (kind, *names) not in self._taken:
            array = kind.of_columns(self.frame, names)
            if kind.one_column and len(array.shape) > 1:
                array.check(field)
            self._taken[kind, *names] = array
        taken: Array = self._taken[kind, *names]
        return taken

    def plain(self) -> Any:
        import pyarrow as pa

        return pa.table({name: self.frame.load(name) for name in self.columns})

    def serialize(self, info: core_schema.SerializationInfo) -> Any:
        if info.context == BY_CONTENT:
            return " ".join([self.frame.digest, *self.filenames])
        if self.reference is not None:
            return super().serialize(info)
        if info.context == IN_BRIEF:
            return f"table of {self.rows:,} rows"
        return self.plain().to_pydict()

    def __repr__(self) -> str:
        return f"Table({self.reference or list(self.columns)})"
