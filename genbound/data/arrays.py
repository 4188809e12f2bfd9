"""Arrays as fields of requests and results: held in memory, or named by reference."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic_core import core_schema

from genbound.data.array_info import (
    LONGEST_LABEL,
    MOST_AXES,
    ArrayInfo,
    Categories,
    Values,
    admit,
    categories,
    describe,
    describe_text,
    is_sparse,
    named_digest,
    plain,
    refuse_masked,
)
from genbound.data.choices import (
    ArrayReference,
    Wanted,
    choose_column,
    choose_features,
    match_columns,
)
from genbound.data.frames import COLUMN_CURE, Frame, Loader, listed, refuse
from genbound.data.referable import BY_CONTENT, IN_MEMORY, Referable
from genbound.errors import InvalidInput
from genbound.reports.display import IN_BRIEF

Kind = TypeVar("Kind", bound="Array")


class Array(Referable):
    """A non-empty array of finite numbers. `info` is at hand before the values are loaded.

    `columns` names the entries along its last axis.
    """

    axes: ClassVar[int | None] = None
    # Whether a table gives it one column, and a matrix of one column will do.
    one_column: ClassVar[bool] = False
    may_be_text: ClassVar[bool] = False
    may_be_infinite: ClassVar[bool] = False
    # Whether the request has a mask for it, so that a table's missing cells can be read as NaN.
    is_masked = False
    reference_model = ArrayReference
    inline_schema: ClassVar[dict[str, Any]] = {"type": "array", "items": {}}

    def __init__(
        self, source: "Values | ArrayReference", columns: Sequence[str] | None = None
    ) -> None:
        self.reference = self.choice = source if isinstance(source, ArrayReference) else None
        self._values = None if isinstance(source, ArrayReference) else admit(source)
        self._columns = None if columns is None else list(columns)
        self._info: ArrayInfo | None = None
        self._loader: Callable[[], Values] | None = None
        self._categories: Callable[[], Categories] | None = None
        # What it was made from: stored arrays, columns or a Python object, which it keeps alive.
        self.origins: Mapping[Hashable, Any] = {}

    def bind(
        self, arrays: Mapping[str, ArrayInfo], load: Loader, frame: Frame | None = None
    ) -> None:
        self.choice = choice = self.choice or self.reference
        origin = (choice.dataset, choice.separate)
        if choice.array is not None and choice.names_columns:
            raise LookupError("give either `array` or the columns of a table, not both")
        if frame is None and choice.column in arrays:
            # The arrays of an npz file are its columns.
            as_array = {"array": choice.column, "column": None}
            self.choice = choice = choice.model_copy(update=as_array)
        frame = frame or self._numbered_columns(arrays, load)
        # Without an `x`, choosing the usual features shows why there is none.
        if frame is not None and choice.array in (None, *({"x"} - arrays.keys())):
            self.frame = replace(frame, origin=origin)
            return
        name = choice.array or (next(iter(arrays)) if len(arrays) == 1 else "x")
        if name not in arrays:
            cure = f"a `column`: {listed(frame.columns)}" if frame else f"one of {sorted(arrays)}"
            raise LookupError(f"the data set has no such array; use {cure}")
        self._info, self._loader = arrays[name], partial(load, name)
        self._columns = self._info.columns
        ready = frame.ready.items() if frame else ()
        parts = next((names for names, (info, _) in ready if info is self._info), [(name,)])
        self.origins = dict.fromkeys((origin, part) for part in parts)

    def choose(self, field: str, wanted: Wanted | None = None) -> None:
        frame, choice, self.frame = self.frame, self.choice, None
        if frame is None:
            self._rearrange(field, wanted)
        elif choice.column is not None or (self.one_column and len(choice.columns or ()) < 2):
            name = choose_column(frame, choice, field)
            frame = self._usable_rows(frame, name)
            refuse(field, self.faults(frame, name), COLUMN_CURE)
            self.fill(frame, name)
        else:
            wanted = None if choice.transpose else wanted
            kept, names, rows = choose_features(frame, choice, field, None, wanted, self.is_masked)
            self.fill(kept, names)
            self.kept_rows, self.dropped_rows = rows, frame.rows - kept.rows
        if choice is not None and choice.transpose:
            self.choice = choice.model_copy(update={"transpose": None})
            self.replace_values(admit(self.load().T))

    def _usable_rows(self, frame: Frame, name: str) -> Frame:
        return frame

    @classmethod
    def faults(cls, frame: Frame, name: str) -> list[str]:
        """Why a column cannot be an array of this kind."""
        text = cls.may_be_text and frame.columns[name].width is None
        return frame.faults(name, text=text, infinite=cls.may_be_infinite)

    @classmethod
    def of_columns(cls, frame: Frame, names: str | Sequence[str]) -> Self:
        array = cls(ArrayReference(dataset=IN_MEMORY))
        array.reference = None
        array.fill(frame, names)
        return array

    def fill(self, frame: Frame, names: str | Sequence[str]) -> None:
        """Become one column of a table as a vector, or several as a matrix."""
        is_vector = isinstance(names, str) and not frame.columns[names].width and self.axes != 2
        names = [names] if isinstance(names, str) else names
        self.origins = {(frame.origin, name): frame for name in names}
        if not is_vector:
            self._columns, self._loader = frame.feature_names(names), partial(frame.matrix, names)
            if (ready := frame.ready.get(tuple(names))) and len(ready[0].shape) == 2:
                self._info = ready[0].model_copy(update={"columns": self._columns})
                self._loader = ready[1]
        elif frame.columns[names[0]].type == "text":
            self._categories = coded = cache(partial(frame.categories, *names))
            self._loader = lambda: np.take(*coded())
        else:
            self._loader = partial(frame.labels if self.may_be_text else frame.numbers, *names)

    def _rearrange(self, field: str, wanted: Wanted | None) -> None:
        if self._values is None and self._loader is None:
            return
        if self.one_column and self.shape[1:] == (1,):
            self.replace_values(self.dense(None).ravel())
        elif wanted and wanted.names and self._columns:
            places = match_columns(self._columns, wanted, field)
            if places is not None and places != list(range(len(self._columns))):
                self.replace_values(self.load()[..., places], wanted.names)

    def replace_values(self, values: Values, columns: Sequence[str] | None = None) -> None:
        """Hold another form of the same data. The reference stays as the request wrote it."""
        self._values, self._info, self._categories = values, None, None
        self._columns = None if columns is None else list(columns)

    def _ready(self) -> None:
        """Outside a request, nothing has called `choose`."""
        if self.frame is not None:
            self.choose("table")

    @property
    def columns(self) -> list[str] | None:
        self._ready()
        return self._columns

    @property
    def info(self) -> ArrayInfo:
        self._ready()
        if self._info is None:
            info = describe_text(*self._categories()) if self._categories else describe(self.load())
            self._info = info.model_copy(update={"columns": self._columns})
        return self._info

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.info.shape) if self._values is None else self._values.shape

    def load(self) -> Values:
        """The values as stored: any real type, dense or CSR, perhaps a read-only memory map."""
        self._ready()
        if self._values is None:
            if self._loader is None:
                raise InvalidInput("dataset", "a reference needs a service; pass the values")
            self._values = self._loader()
        return self._values

    def categories(self) -> Categories:
        """Of a vector, the sorted classes and each row's place among them. Fast for text."""
        self._ready()
        return self._categories() if self._categories else categories(self.dense(None))

    def dense(self, dtype: DTypeLike | None = np.float64) -> NDArray[Any]:
        """The values in C order. Do not write to them."""
        return self.rows(slice(None), dtype)

    def rows(
        self, index: slice | NDArray[Any], dtype: DTypeLike | None = np.float64
    ) -> NDArray[Any]:
        """Some rows in C order, without converting the others. Do not write to them."""
        chosen: Any = self.load()[index]
        return np.ascontiguousarray(chosen.toarray() if is_sparse(chosen) else chosen, dtype)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.dense(dtype), copy=copy)

    def __repr__(self) -> str:
        return f"Array({self.reference or self.shape})"

    def as_kind(self, kind: type[Kind]) -> Kind:
        other = kind.__new__(kind)
        vars(other).update(vars(self))
        return other

    def check(self, field: str) -> None:
        self.choose(field)
        info, shape = self.info, tuple(self.info.shape)
        if 0 in shape:
            raise InvalidInput(field, f"is empty (shape {shape}); give at least one value")
        if self.axes is not None and len(shape) != self.axes:
            wanted = "a list of values" if self.axes == 1 else "a matrix (a list of equal rows)"
            raise InvalidInput(field, f"has shape {shape}; give {wanted}")
        if info.dtype == "text" and not self.may_be_text:
            raise InvalidInput(field, "holds text; give numbers")
        if not info.finite and not (self.may_be_infinite and not np.isnan(self.dense()).any()):
            what = "NaN" if self.may_be_infinite else "NaN or an infinity"
            raise InvalidInput(field, f"holds {what}; drop or fill those entries")

    @classmethod
    def of(cls, value: Any) -> Self:
        if isinstance(value, Array):
            array = value.as_kind(cls)
            array.origins = value.origins or {id(value): value}
            return array
        if (from_table := cls._of_table(value)) is not None:
            return from_table
        if isinstance(value, Mapping):
            return cls(ArrayReference.parse(value))
        values = plain(value) if is_array(value) and not is_sparse(value) else value
        if not is_array(values) or values.dtype == object:
            values = _from_lists(values)
        # A pandas Series of weights has the features' names as its index.
        index = list(value.index) if hasattr(value, "iloc") and not cls.one_column else []
        array = cls(values, index if index and all(isinstance(n, str) for n in index) else None)
        array.origins = {origin_of(value): value}
        return array

    def _serialize(self, info: core_schema.SerializationInfo) -> Any:
        if info.context == BY_CONTENT:
            # Only a matrix's names travel into a result. Secret weights are known by value alone.
            digest = named_digest(self.info) if self.axes == 2 else self.info.digest
            return f"{digest} {self.dropped_rows}" if self.dropped_rows else digest
        if info.context == IN_BRIEF and self._values is not None:
            return f"{' × '.join(map(str, self.shape))} array of {self._values.dtype}"
        if self.reference is not None:
            return self.reference.model_dump(exclude_none=True)
        return self.dense(None).tolist() if info.mode_is_json() else self.load()


class Matrix(Array):
    """A row is a sample or an atom."""

    axes = 2
    inline_schema: ClassVar[dict[str, Any]] = {
        "type": "array",
        "items": {"type": "array", "items": {"type": "number"}},
    }


class Vector(Array):
    axes = 1
    one_column = True
    inline_schema: ClassVar[dict[str, Any]] = {"type": "array", "items": {"type": "number"}}


class Ranking(Vector):
    """Scores of which only the order counts, so they may be infinite."""

    may_be_infinite = True


class Sample(Ranking):
    """The scores of one group. As a table's column, it may end before the others do."""

    def _usable_rows(self, frame: Frame, name: str) -> Frame:
        length = frame.rows - frame.columns[name].missing
        # Rows that are empty in every column are gaps, not the end of the shorter group.
        if 0 < length < frame.rows and frame.complete_rows([name])[:length].all():
            return frame.take_rows(np.arange(length), [name])
        return frame


class Labels(Array):
    """A vector of numbers or of text. Read it with `categories()` or `dense(None)`."""

    axes = 1
    one_column = True
    may_be_text = True


def is_array(value: Any) -> bool:
    """Whether it is an array of numpy, SciPy, pandas, Arrow, PyTorch or the like."""
    protocols = ("__array__", "__array_interface__")
    if not any(hasattr(value, name) for name in protocols):
        return is_sparse(value)
    return bool(getattr(value, "shape", True))


def origin_of(value: Any) -> Hashable:
    """Equal for one object, and for two views of the same cells, for as long as both live."""
    if hasattr(value, "iloc") and value.ndim == 1:
        # pandas makes a new Series at each look-up, and lets a copied column share its cells.
        cells = value.values
        return origin_of(getattr(cells, "_pa_array", cells)), value.name
    if isinstance(value, np.ndarray) and value.size:
        return value.ctypes.data, value.shape, value.strides, value.dtype
    return id(value)


def _from_lists(value: Any) -> NDArray[Any]:
    refuse_masked(value)
    if isinstance(value, list | tuple) and value and hasattr(value[0], "detach"):
        value = [plain(each).tolist() for each in value]
    cells = np.array(value, dtype=object)
    if not 1 <= cells.ndim <= MOST_AXES:
        raise ValueError(
            f'give lists nested 1 to {MOST_AXES} deep, or {{"dataset": id, "array": name}}'
        )
    types = set(map(type, cells.flat))
    if types and all(issubclass(kind, str) for kind in types):
        if max(map(len, cells.flat)) > LONGEST_LABEL:
            raise ValueError(f"a label may have at most {LONGEST_LABEL} characters")
    elif any(issubclass(kind, list | tuple | np.ndarray) for kind in types):
        raise ValueError("the rows differ in length; give every row the same number of values")
    elif not all(issubclass(kind, int | float | np.number | np.bool) for kind in types):
        raise ValueError("holds null, an object, or text among numbers; give numbers only")
    return np.array(cells.tolist())
