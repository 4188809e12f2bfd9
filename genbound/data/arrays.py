"""Arrays as fields of requests and results, and the kinds of array that a field can ask for."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic_core import core_schema

from genbound.data.array_info import (
    MAX_AXES,
    MAX_LABEL_LENGTH,
    ArrayInfo,
    Categories,
    Cells,
    Values,
    as_storable,
    is_sparse,
    named_digest,
    plain,
    refuse_masked,
)
from genbound.data.data_field import BY_CONTENT, DataField, is_source
from genbound.data.frames import Frame
from genbound.data.references import ArrayReference
from genbound.data.row_ids import SourceRows, counts_from_start
from genbound.errors import InvalidInput
from genbound.reports.display import IN_BRIEF

Kind = TypeVar("Kind", bound="Array")


class NamedArray(np.ndarray[Any, Any]):
    """A result's array with its `column_names`, by which a later request matches its columns.

    What is computed from it has no names.
    """

    column_names: list[str] | None = None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))


@dataclass(frozen=True, eq=False)
class NumberNames(Sequence[str]):
    """Whole numbers that serve as names. A million take too long to spell out in advance."""

    numbers: NDArray[Any]

    def __getitem__(self, place: Any) -> Any:
        return self.numbers[place].astype(str).tolist()

    def __len__(self) -> int:
        return len(self.numbers)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NumberNames) and np.array_equal(self.numbers, other.numbers)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self.numbers


@dataclass(frozen=True, eq=False, repr=False)
class Array(DataField):
    """A non-empty array of finite numbers, made as `Array(values, columns)`.

    A stored one has its `info` at hand before its values are loaded.
    """

    axes: ClassVar[int | None] = None
    # Whether a table gives it one column, and a matrix of one column will do.
    one_column: ClassVar[bool] = False
    may_be_text: ClassVar[bool] = False
    may_be_infinite: ClassVar[bool] = False
    # Whether, as a table's column, it may end before the other columns do.
    may_end_early: ClassVar[bool] = False
    # Whether a table's ids name its rows as the header names its columns, without being asked to.
    has_named_rows: ClassVar[bool] = False
    reference_model = ArrayReference
    inline_schema: ClassVar[dict[str, Any]] = {"type": "array", "items": {}}

    cells: Any
    # The names of the entries along its last axis.
    columns: list[str] | None = None
    reference: Any = None
    # What it was made from: stored arrays, columns or a Python object, which it keeps alive.
    origins: Mapping[Hashable, Any] = field(default_factory=dict)
    source_rows: SourceRows | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.cells, Cells):
            values = as_storable(self.cells)
            object.__setattr__(self, "cells", Cells(values, values.shape))

    @classmethod
    def is_reference(cls, value: Any) -> bool:
        return is_source(value) or isinstance(value, Mapping)

    @classmethod
    def of(cls, value: Any) -> Self:
        if isinstance(value, Array):
            return replace(value.as_kind(cls), origins=value.origins or {id(value): value})
        values = plain(value) if is_array(value) and not is_sparse(value) else value
        if not is_array(values) or values.dtype == object:
            values = _from_lists(values)
        return Array(values, _names_of(value), origins={origin_of(value): value}).as_kind(cls)

    @classmethod
    def of_columns(cls, frame: Frame, names: Sequence[str]) -> Self:
        """Columns of a table as a matrix; or one column as a vector, unless this is a Matrix."""
        name, info = names[0], frame.columns[names[0]]
        if len(names) > 1 or info.width or cls.axes == 2:
            shape = frame.rows, sum(frame.columns[each].width or 1 for each in names)
            cells = frame.cached_arrays.get(tuple(names))
            cells = cells or Cells(partial(frame.matrix, names), shape)
            return cls(cells, frame.feature_names(names))
        if info.type == "text" and cls.may_be_text:
            coded = cache(partial(frame.categories, name))
            return cls(Cells(lambda: np.take(*coded()), [frame.rows], coded=coded))
        load = frame.labels if cls.may_be_text else frame.numbers
        return cls(Cells(partial(load, name), [frame.rows]))

    @classmethod
    def faults(cls, frame: Frame, name: str) -> list[str]:
        """Why a column cannot be an array of this kind."""
        text = cls.may_be_text and frame.columns[name].width is None
        return frame.faults(name, text=text, infinite=cls.may_be_infinite)

    def as_kind(self, kind: type[Kind]) -> Kind:
        """The same values as another kind of array, unchecked."""
        other = kind(self.cells, self.columns, self.reference, self.origins, self.source_rows)
        if kind.one_column and self.shape[1:] == (1,):
            flat = Cells(lambda: self.dense(None).ravel(), self.shape[:1])
            return replace(other, cells=flat, columns=None)
        return other

    @cached_property
    def info(self) -> ArrayInfo:
        info: ArrayInfo = self.cells.info
        same = info.columns == self.columns
        return info if same else info.model_copy(update={"columns": self.columns})

    @property
    def shape(self) -> tuple[int, ...]:
        shape: tuple[int, ...] = self.cells.shape
        return shape

    @property
    def dropped_rows(self) -> int:
        """How many of its table's rows `missing: "drop"` left out."""
        return self.source_rows.dropped if self.source_rows else 0

    def load(self) -> Values:
        """The values as stored: any real type, dense or CSR, perhaps a read-only memory map."""
        values: Values = self.cells.values
        return values

    def categories(self) -> Categories:
        """Of a vector, the sorted classes and each row's place among them. Fast for text."""
        found: Categories = self.cells.categories
        return found

    def dense(self, dtype: DTypeLike | None = np.float64) -> NDArray[Any]:
        """The values in C order. Do not write to them."""
        return self.rows(slice(None), dtype)

    def rows(
        self, index: slice | NDArray[Any], dtype: DTypeLike | None = np.float64
    ) -> NDArray[Any]:
        """Some rows in C order, without converting the others. Do not write to them."""
        chosen: Any = self.load()[index]
        return np.ascontiguousarray(chosen.toarray() if is_sparse(chosen) else chosen, dtype)

    def is_transposed(self, field: str) -> bool:
        """Whether its shape shows that it was saved with its axes swapped, if nobody said so."""
        return False

    def check(self, field: str, *, masked: bool = False) -> None:
        """Refuse values that are not of this kind. If `masked`, they need not be finite."""
        info, shape = self.info, self.shape
        if 0 in shape:
            message = f"is empty (shape {shape}); give at least one value"
            raise InvalidInput(field, message, code="too_few")
        if self.axes is not None and len(shape) != self.axes:
            wanted = "a list of values" if self.axes == 1 else "a matrix (a list of equal rows)"
            raise InvalidInput(field, f"has shape {shape}; give {wanted}", code="wrong_shape")
        if info.dtype == "text" and not self.may_be_text:
            raise InvalidInput(field, "holds text; give numbers", code="wrong_type")
        if info.finite or masked or (self.may_be_infinite and not np.isnan(self.dense()).any()):
            return
        what = "NaN" if self.may_be_infinite else "NaN or an infinity"
        message = f"holds {what}; drop or fill those entries"
        raise InvalidInput(field, message, code="missing_values")

    def plain(self) -> Any:
        values = self.load()
        if self.columns is None or not isinstance(values, np.ndarray):
            return values
        named = values.view(NamedArray)
        named.column_names = self.columns
        return named

    def digest(self) -> str:
        """A hash of all that an answer may show of it: its values, names, ids and file."""
        table = self.source_rows and self.source_rows.frame.digest
        files = self.reference and " ".join(self.reference.filenames or ())
        parts = [named_digest(self.info), self.dropped_rows, table, files]
        return " ".join(str(part) for part in parts if part)

    def serialize(self, info: core_schema.SerializationInfo) -> Any:
        if info.context == BY_CONTENT:
            return self.digest()
        if self.reference is not None:
            return super().serialize(info)
        if info.context == IN_BRIEF:
            return f"{' × '.join(map(str, self.shape))} array of {self.load().dtype}"
        return self.dense(None).tolist() if info.mode_is_json() else self.load()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.dense(dtype), copy=copy)

    def __repr__(self) -> str:
        return f"Array({self.reference or self.shape})"


class Matrix(Array):
    """An array of two axes, in which a row is a sample or an atom."""

    axes = 2
    inline_schema: ClassVar[dict[str, Any]] = {
        "type": "array",
        "items": {"type": "array", "items": {"type": "number"}},
    }


class Vector(Array):
    """A list of numbers."""

    axes = 1
    one_column = True
    inline_schema: ClassVar[dict[str, Any]] = {"type": "array", "items": {"type": "number"}}


class Ranking(Vector):
    """Scores of which only the order counts, so they may be infinite."""

    may_be_infinite = True


class GroupScores(Ranking):
    """The scores of one group, which may stand in a table beside those of a larger one."""

    may_end_early = True


class Labels(Array):
    """A vector of numbers or of text. Read it with `categories()` or `dense(None)`."""

    axes = 1
    one_column = True
    may_be_text = True


def check_same_rows(array: Array, field: str, other: Array, other_field: str) -> None:
    """Refuse an array that has more or fewer rows than the one that it goes with."""
    if array.shape[0] != other.shape[0]:
        raise InvalidInput(
            field,
            f"has {array.shape[0]:,} rows, but `{other_field}` has {other.shape[0]:,}; give both "
            "one row for each example",
            code="wrong_shape",
        )


def check_dimension(rows: Array, dimension: int, field: str, owner: str = "the dictionary") -> None:
    """Refuse samples that have another number of columns than those that `owner` is for."""
    if rows.shape[1] != dimension:
        raise InvalidInput(
            field,
            f"its rows have {rows.shape[1]:,} columns, but {owner} is for samples of "
            f"{dimension:,}; give a row for each sample, and a column for each feature",
            code="wrong_shape",
        )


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


def _names_of(value: Any) -> Any:
    """A result's names of columns, or the index of a pandas Series if that is more than places."""
    if isinstance(value, NamedArray):
        return value.column_names
    if not hasattr(value, "iloc") or value.ndim != 1 or not len(value):
        return None
    index = value.index
    if index.inferred_type == "integer":
        return None if counts_from_start(index.to_numpy()) else NumberNames(index.to_numpy())
    is_ids = index.name is not None or index.inferred_type == "string"
    return list(map(str, index.tolist())) if is_ids else None


def _from_lists(value: Any) -> NDArray[Any]:
    refuse_masked(value)
    if isinstance(value, list | tuple) and value and hasattr(value[0], "detach"):
        value = [plain(each).tolist() for each in value]
    cells = np.array(value, dtype=object)
    if not 1 <= cells.ndim <= MAX_AXES:
        raise ValueError(
            f'give lists nested 1 to {MAX_AXES} deep, or {{"dataset": id, "array": name}}'
        )
    types = set(map(type, cells.flat))
    if types and all(issubclass(kind, str) for kind in types):
        if max(map(len, cells.flat)) > MAX_LABEL_LENGTH:
            raise ValueError(f"a label may have at most {MAX_LABEL_LENGTH} characters")
    elif any(issubclass(kind, list | tuple | np.ndarray) for kind in types):
        raise ValueError("the rows differ in length; give every row the same number of values")
    elif not all(issubclass(kind, int | float | np.number | np.bool) for kind in types):
        raise ValueError("holds null, an object, or text among numbers; give numbers only")
    return np.array(cells.tolist())
