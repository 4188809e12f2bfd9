"""From a request with references to one with arrays: chosen, joined and lined up.

docs/guides/tables.md gives the rules as users meet them.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel

from genbound.data import needs
from genbound.data.aligning import transposed, with_columns_like, with_rows_like
from genbound.data.arrays import Array, Matrix
from genbound.data.builtin_data import find_builtin
from genbound.data.choosing import ColumnChoice, usual_label
from genbound.data.combining import combined
from genbound.data.contents import Contents, Finder
from genbound.data.data_field import DataField, Unresolved, data_fields
from genbound.data.datasets import Dataset
from genbound.data.frames import Frame, frame_of_arrays
from genbound.data.matching import ExpectedColumns, check_unnamed_mask
from genbound.data.probabilities import most_probable, probability_columns
from genbound.data.references import ArrayReference
from genbound.data.tables import Table
from genbound.errors import InvalidInput, as_invalid_input

RequestT = TypeVar("RequestT", bound=BaseModel)


def resolve(request: RequestT, find: Finder = find_builtin) -> RequestT:
    """A copy of the request in which every data field is an Array, a Dataset or a Table."""
    resolver = _Resolver(request, find)
    fields = {name: resolver.field(name) for name, value in request if isinstance(value, DataField)}
    return request.model_copy(update=fields) if fields else request


def resolve_array(kind: type[Array], value: Any, field: str, find: Finder = find_builtin) -> Any:
    """One array that no other field bears on, unchecked."""
    with as_invalid_input(field):
        given = kind.parse(value)
    return _array(_Opened.of(given, field, find)) if isinstance(given, Unresolved) else given


class _Opened:
    """A reference, with the contents of the data sets that it names."""

    def __init__(self, given: Unresolved, field: str, contents: list[Contents]) -> None:
        self.kind, self.field, self.contents = given.kind, field, contents
        self.reference, names = given.reference, [each.filename for each in contents]
        if self.reference.filenames is None and any(names):
            self.reference = self.reference.model_copy(update={"filenames": names})
        # The reference to serialise in place of the data. Data in memory has no id, so has none.
        self.stored = None if given.in_memory else self.reference

    @classmethod
    def of(cls, given: Unresolved, field: str, find: Finder) -> "_Opened":
        contents = []
        for path, id in given.reference.ids.items():
            if id in given.in_memory:
                with as_invalid_input(field + path):
                    contents.append(Contents.of(given.in_memory[id]))
                continue
            try:
                contents.append(find(id))
            except LookupError as error:
                raise InvalidInput(field + path, str(error), code="unknown_name") from None
        return cls(given, field, contents)

    def arrays(self) -> Dataset:
        """The named arrays, each of which knows where it is stored."""
        source = self.reference.dataset, self.reference.separate
        arrays = self.contents[0].arrays.items()
        return Dataset(
            {name: replace(array, origins={(source, name): None}) for name, array in arrays},
            self.stored,
        )

    def table(self) -> Frame | None:
        """The table; or, if the reference names columns, a lone matrix seen as one."""
        arrays, frame = self.contents[0].arrays, self.contents[0].frame
        if frame or not self.reference.names_columns:
            return frame
        x = self.arrays().named("x") if arrays.keys() - {"columns"} == {"x"} else None
        if x is None or len(x.shape) != 2 or x.info.sparse or not x.info.finite:
            message = f"the data set is no table, so it has no columns; it has {sorted(arrays)}"
            raise InvalidInput(self.field, message, code="unknown_name")
        return frame_of_arrays(x.cells, names=x.columns)


def _array(
    opened: _Opened,
    expected: ExpectedColumns | None = None,
    *,
    masked: bool = False,
    probabilities: bool = False,
    label_is_taken: bool = False,
) -> Array:
    """The array that a reference means, with its axes the right way round.

    The flags matter only for a table. `masked`: the request has a mask for this field, so cells may
    be missing. `probabilities`: the field may have a column for each class. `label_is_taken`:
    another field reads the table's label, so that is not the column meant by default.
    """
    kind: type[Array] = opened.kind
    reference, field = opened.reference, opened.field
    if reference.array is not None and reference.names_columns:
        message = "give either `array` or the columns of a table, not both"
        raise InvalidInput(field, message, code="conflict")
    if reference.column in opened.contents[0].arrays:
        # The arrays of an npz file are its columns.
        array = opened.arrays().named(reference.column)
    elif (frame := opened.table()) is None or reference.array not in (None, "x", "y"):
        arrays = opened.arrays()
        name = reference.array or (next(iter(arrays)) if len(arrays) == 1 else "x")
        if name not in arrays:
            cure = "a `column`" if frame else f"one of {sorted(arrays)}"
            message = f"the data set has no such array; use {cure}"
            raise InvalidInput(field, message, code="unknown_name")
        array = arrays.named(name)
    else:
        choice, label = ColumnChoice(frame, reference, field), usual_label(frame)
        names_one = reference.column is not None or reference.array == "y"
        names_several = len(reference.columns or ()) > 1 or reference.array == "x"
        if probabilities and not (names_one or reference.columns):
            offered = [name for name in choice.offered() if name != label]
            if names := probability_columns(frame, offered):
                choice = replace(choice, reference=reference.model_copy(update={"columns": names}))
                names_several = True
        if names_one or (kind.one_column and not names_several):
            array = choice.column(kind, choice.only_column([label] if label_is_taken else []))
        else:
            # Its header may belong to the other axis, which is known only once it is turned.
            may_turn = reference.transpose or kind.has_named_rows
            array = choice.features(kind, None if may_turn else expected, masked=masked)
    array = replace(array.as_kind(kind), reference=opened.stored)
    is_transposed = reference.transpose
    if is_transposed or (is_transposed is None and array.is_transposed(field)):
        return transposed(array).as_kind(kind)
    return array


class _Resolver:
    """Resolves each field of one request once, after the fields that it depends on."""

    def __init__(self, request: BaseModel, find: Finder) -> None:
        self._request, self._find = request, find
        self._needs = needs.needs_of(type(request))
        self._resolved: dict[str, Any] = {}

    def field(self, name: str) -> Any:
        """The field's value, or None if the request has no data there."""
        if name not in self._resolved:
            given = getattr(self._request, name, None)
            is_data = isinstance(given, DataField)
            self._resolved[name] = self._resolve(name, given) if is_data else None
        return self._resolved[name]

    def _leaders(self, name: str, *kinds: type[needs.Need]) -> Iterator[tuple[str, Any]]:
        """The given fields, resolved, that this field's declarations say it must line up with."""
        """The fields that `name` must line up with under these needs, each resolved."""
        for kind in kinds:
            for leader in need.fields if (need := self._needs.of(name, kind)) else ():
                if (value := self.field(leader)) is not None:
                    yield leader, value

    def _resolve(self, name: str, given: Any) -> Any:
        kind = given.kind if isinstance(given, Unresolved) else type(given)
        if issubclass(kind, Table):
            return self._table(name, given)
        expected = None if _by_position(given) else self._expected_columns(name)
        if issubclass(kind, Dataset):
            return self._dataset(name, given, expected)
        array = given
        if isinstance(given, Unresolved):
            array = _array(
                self._open(name, given),
                expected,
                masked=_is_masked(self._request, name),
                probabilities=self._needs.of(name, needs.ProbabilitiesOf) is not None,
                label_is_taken=self._takes_label_of(given.reference.dataset),
            )
        array = with_columns_like(array, expected, name)
        leader, other = next(self._leaders(name, needs.SameRowsAs, needs.MaskOf), ("", None))
        if other is not None and not _by_position(given, getattr(self._request, leader)):
            array = with_rows_like(array, name, other, leader)
        for leader, samples in self._leaders(name, needs.MaskOf):
            if array.columns is None and expected:
                check_unnamed_mask(self._header(leader), samples.columns, name)
        return self._probabilities_to_classes(name, array)

    def _open(self, name: str, given: Unresolved) -> _Opened:
        """Open a field's reference, and settle whether its incomplete rows are dropped.

        Only rows to train on may be. The reference's own `missing` overrides the request's.
        """
        own_missing = getattr(given.reference, "missing", None)
        opened = _Opened.of(given, name, self._find)
        if self._needs.of(name, needs.MayDropRows):
            if opened.contents[0].frame and getattr(self._request, "missing", None) == "drop":
                missing = own_missing or "drop"
                opened.reference = opened.reference.model_copy(update={"missing": missing})
        elif own_missing == "drop":
            raise InvalidInput(
                f"{name}.missing",
                "only rows to train on can be dropped: without its incomplete rows, held-out data "
                "would flatter the model. Fill the cells in, or leave their columns out",
                code="conflict",
            )
        return opened

    def _table(self, name: str, given: Any) -> Any:
        if not isinstance(given, Unresolved):
            return given
        opened = self._open(name, given)
        with as_invalid_input(name):
            frames = [contents.as_frame() for contents in opened.contents]
        return Table(combined(frames, opened.reference, name), opened.stored)

    def _dataset(self, name: str, given: Any, expected: ExpectedColumns | None) -> Dataset:
        if isinstance(given, Unresolved):
            opened = self._open(name, given)
            if frame := opened.table():
                choice = ColumnChoice(frame, opened.reference, name)
                others = (each for _, each in self._leaders(name, needs.SameColumnsAs))
                label = choice.label(next((o.label for o in others if hasattr(o, "label")), None))
                return Dataset(choice.labelled(expected, label), opened.stored, label)
            given = opened.arrays()
        arrays: dict[str, Any] = dict(given)
        for part, each in given.items():
            if isinstance(each, Unresolved):
                opened = self._open(f"{name}.{part}", each)
                arrays[part] = _array(opened, expected if part == "x" else None)
        if "x" in arrays:
            x = Dataset(arrays).named("x")
            if x.columns and "columns" in arrays:
                del arrays["columns"]
            arrays["x"] = with_columns_like(x, expected, f"{name}.x")
            if "y" in arrays and not _by_position(given["x"], given["y"]):
                arrays["y"] = with_rows_like(arrays["y"], f"{name}.y", arrays["x"], f"{name}.x")
        return Dataset(arrays, given.reference, given.label)

    def _expected_columns(self, name: str) -> ExpectedColumns | None:
        for leader, value in self._leaders(name, needs.SameColumnsAs, needs.MaskOf):
            if value.columns:
                # A model's names are those of its samples. Other parameters may have any header.
                loose = any(self._needs.of(each, needs.Parameters) for each in (name, leader))
                return ExpectedColumns(
                    value.columns, leader, isinstance(value, Dataset) or not loose
                )
        for leader, value in self._leaders(name, needs.ColumnsAreRowsOf):
            if names := value.source_rows and value.source_rows.names():
                return ExpectedColumns(names, leader, strict=False)
        return None

    def _header(self, name: str) -> list[str] | None:
        """A field's columns as they were given, before they were matched to another's."""
        rows, given = self.field(name).source_rows, getattr(self._request, name)
        if rows is None or not isinstance(given, Unresolved) or given.reference.transpose:
            return getattr(given, "columns", None)
        names = ColumnChoice(rows.frame, given.reference, name).offered()
        return rows.frame.feature_names(names)  # type: ignore[no-any-return]

    def _takes_label_of(self, dataset: str) -> bool:
        """Once a field has taken a table's `y`, another vector can only mean what is left."""
        taken = ArrayReference(dataset=dataset, array="y")
        return any(
            each.reference.model_copy(update={"filenames": None}) == taken
            for _, each in data_fields(self._request)
            if each.reference
        )

    def _probabilities_to_classes(self, name: str, array: Array) -> Array:
        """The most probable classes, if the array has a probability for each."""
        need = self._needs.of(name, needs.ProbabilitiesOf)
        if need is None or len(array.shape) != 2:
            return array
        [field] = need.fields
        if (labels := getattr(self._request, field)) is None:
            return array
        # The labels follow these rows, so they cannot be resolved in full before them.
        found = resolve_array(type(array), labels, field, self._find)
        found.check(field)
        chosen = most_probable(array.as_kind(Matrix), found.categories()[0], name)
        return replace(array, cells=chosen, columns=None)


def _by_position(*fields: Any) -> bool:
    return any(each.reference and each.reference.by_position for each in fields)


def _is_masked(request: BaseModel, name: str) -> bool:
    masks = needs.needs_of(type(request)).pairs(needs.MaskOf)
    return any(field == name and getattr(request, mask) is not None for field, mask in masks)


def dataset_ids(request: BaseModel) -> list[str]:
    """The stored data sets that a request reads."""
    fields = [field for _, field in data_fields(request)]
    fields += [part for each in fields if isinstance(each, Dataset) for part in each.values()]
    return sorted({id for each in fields if each.reference for id in each.reference.ids.values()})


def check_fields(request: BaseModel) -> None:
    """Refuse an array that is not of its field's kind, and one array in two roles."""
    origins = dict[str, Iterable[Hashable]]()
    for name, value in request:
        if isinstance(value, Array):
            value.check(name, masked=_is_masked(request, name))
            origins[name] = value.origins
        elif isinstance(value, Dataset):
            origins |= {f"{name}.{part}": array.origins for part, array in value.items()}
    refuse_shared(type(request), origins)


def refuse_shared(request: type[BaseModel], origins: Mapping[str, Iterable[Hashable]]) -> None:
    """Refuse data that two fields were both made from. Equal values alone are no fault."""
    declared, users = needs.needs_of(request), dict[Hashable, str]()
    for path, parts in origins.items():
        field = path.partition(".")[0]
        parameters = declared.of(field, needs.Parameters)
        for part in () if parameters and parameters.reusable else parts:
            if (first := users.setdefault(part, path)) != path:
                raise InvalidInput(
                    path,
                    f"is the same data as `{first}`, or part of it, and one array cannot play two "
                    "roles; give each its own array, or its own `column` or `columns` of a table",
                    code="same_data",
                )
