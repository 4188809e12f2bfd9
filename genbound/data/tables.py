"""A table as a field of a request. Other fields of the request name its columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from pydantic_core import core_schema

from genbound.data.array_info import ArrayInfo
from genbound.data.arrays import Array, Kind
from genbound.data.choices import TableReference, Wanted
from genbound.data.column_info import ColumnInfo
from genbound.data.frames import COLUMN_CURE, Frame, Loader, quoted, refuse
from genbound.data.referable import BY_CONTENT, Referable, as_frame, is_table
from genbound.errors import InvalidInput
from genbound.reports.display import IN_BRIEF

# These only sort the rows, so they may name a column that has another role too.
_GROUPINGS = ("group", "cluster")


class Table(Referable):
    """`columns` and `rows` are at hand before any cell is loaded."""

    reference_model = TableReference

    def __init__(self, source: Frame | TableReference) -> None:
        self.reference = self.choice = None if isinstance(source, Frame) else source
        self.frame = source if isinstance(source, Frame) else None
        # The table of `join`, until `choose` has added its columns.
        self.joined: Table | None = None
        if self.reference is not None and self.reference.join is not None:
            self.joined = Table(TableReference(dataset=self.reference.join))
        self._is_whole = False
        self._taken: dict[tuple[Any, ...], Any] = {}

    @classmethod
    def of(cls, value: Any) -> Self:
        if isinstance(value, cls):
            return value
        if isinstance(value, Mapping) and is_table(value.get("dataset")):
            second = value.get("join")
            table = cls._of_table({**value, "join": None} if is_table(second) else value)
            assert table is not None
            table.joined = Table(as_frame(second)) if is_table(second) else table.joined
            return table
        if isinstance(value, Mapping) and isinstance(value.get("dataset"), str):
            return cls(TableReference.parse(value))
        if not is_table(value) and not isinstance(value, Mapping):
            raise ValueError('give {"dataset": id}, or columns by name such as {"label": […]}')
        return cls(as_frame(value))

    def bind(
        self, arrays: Mapping[str, ArrayInfo], load: Loader, frame: Frame | None = None
    ) -> None:
        if frame is None:
            # The arrays of an npz file are columns too.
            usable = [n for n, info in arrays.items() if len(info.shape) <= 2 and not info.sparse]
            try:
                frame = as_frame({name: load(name) for name in usable})
            except ValueError as error:
                raise LookupError(f"the data set is no table: {error}") from None
        self.frame = frame

    def choose(self, field: str, wanted: Wanted | None = None) -> None:
        on = self.choice and self.choice.on
        if (on is None) != (self.joined is None):
            raise InvalidInput(f"{field}.on", "give both `join`, a table, and `on`, its ids")
        if self.joined is None or self._is_whole:
            return
        first, second = self._frame, self.joined._frame
        own, other = (frame.find(on, f"{field}.on") for frame in (first, second))
        second = second.in_order_of(first.ids(own, f"{field}.on"), other, f"{field}.on")
        # A name that both tables have would leave open whose column is meant.
        shared = (first.columns.keys() & second.columns.keys()) - {own}
        sources = {
            f"{name}#{number}" if name in shared else name: (frame, name)
            for number, frame in enumerate([first, second], 1)
            for name in frame.columns
        }
        columns = {
            name: frame.columns[old].model_copy(update={"name": name})
            for name, (frame, old) in sources.items()
        }
        self.frame = replace(
            first,
            columns=columns,
            held=lambda name: sources[name][0].held(sources[name][1]),
            ready={},
            stored_digest=f"{first.digest} {self.joined._frame.digest} {own}",
        )
        self._is_whole = True

    @property
    def _frame(self) -> Frame:
        if self.frame is None:
            raise InvalidInput("dataset", "a reference needs a service; pass the table")
        return self.frame

    @property
    def columns(self) -> Mapping[str, ColumnInfo]:
        return self._frame.columns

    @property
    def rows(self) -> int:
        return self._frame.rows

    @property
    def size(self) -> int:
        """The bytes that its cells take."""
        return sum(cells.nbytes for cells in self._frame.cells_without().values())

    def find(self, name: str, field: str) -> ColumnInfo:
        """The column that the request's field `field` names, in any letter case."""
        return self.columns[self._frame.find(name, field)]

    def take(self, name: str | Sequence[str], kind: type[Kind], field: str) -> Kind:
        """The column that `field` names, or several as a Matrix, checked to be of this kind."""
        taken: Kind = self.take_all({field: (name, kind)})[field]
        return taken

    def take_all(
        self, roles: Mapping[str, tuple[str | Sequence[str] | None, type[Array]]]
    ) -> dict[str, Any]:
        """`take` for each field that names a column. One error names every column at fault."""
        frame, users = self._frame, dict[str, str]()
        found: dict[str, tuple[type[Array], list[str]]] = {}
        faults: dict[str, str] = {}
        for field, (words, kind) in roles.items():
            if words is None:
                continue
            names = [frame.find(w, field) for w in ([words] if isinstance(words, str) else words)]
            for name in names:
                if field not in _GROUPINGS and (first := users.setdefault(name, field)) != field:
                    raise InvalidInput(
                        field,
                        f"names the same column as `{first}`, {quoted(name)}, and one column "
                        "cannot play two roles; name another",
                    )
            faults |= {fault: field for name in names for fault in kind.faults(frame, name)}
            found[field] = kind, names
        refuse(next(iter(faults.values()), ""), list(faults), COLUMN_CURE)
        return {field: self._array(field, kind, *names) for field, (kind, names) in found.items()}

    def _array(self, field: str, kind: type[Array], *names: str) -> Array:
        if (kind, *names) not in self._taken:
            array = kind.of_columns(self._frame, names[0] if len(names) == 1 else list(names))
            if kind.one_column and (len(names) > 1 or self.columns[names[0]].width is not None):
                array.check(field)
            self._taken[kind, *names] = array
        taken: Array = self._taken[kind, *names]
        return taken

    def __repr__(self) -> str:
        return f"Table({self.reference or list(self.columns)})"

    def _serialize(self, info: core_schema.SerializationInfo) -> Any:
        if info.context == BY_CONTENT:
            return self._frame.digest
        if self.reference is not None:
            return self.reference.model_dump(exclude_none=True)
        if info.context == IN_BRIEF:
            return f"table of {self.rows:,} rows"
        return {name: self._frame.load(name).to_pylist() for name in self.columns}
