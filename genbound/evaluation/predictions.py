"""The columns that a request names in a table of predictions, as classes or as numbers."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from genbound.bounds.premises.held_out import is_padding, scored_rows
from genbound.data.arrays import Array, Labels, Matrix, Vector
from genbound.data.classes import Classes, ClassName
from genbound.data.column_info import ColumnInfo
from genbound.data.frames import quoted
from genbound.data.probabilities import most_probable
from genbound.data.tables import Table
from genbound.errors import InvalidInput
from genbound.numerics.notation import Floats, Indices

ColumnName: TypeAlias = Annotated[str, Field(max_length=1000)]

# Among more classes than these, such as letters or words, the signs of a mistake arise naturally.
_FEW_CLASSES = 100
# So many rows must point to a class under another name.
_MIN_EVIDENCE = 5
# Inspect numbers the items of every task from 1, so only this column tells two tasks apart.
QUESTION_COLUMN = "input"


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
    alike = rows >= np.maximum(np.minimum.outer(predicted, actual) / 2, _MIN_EVIDENCE)
    evidence = np.where(alike[own:] & (predicted[:own] == 0), rows[own:], 0)
    unknown, meant = divmod(int(evidence.argmax()), own)
    return (own + unknown, meant) if evidence.any() else None


def _shifted(labels: Indices, codes: Indices, places: Indices, own: int) -> tuple[int, int] | None:
    """The same, if matching the two columns' values in their order is far more often right."""
    if len(places) != own or places.max() < own:
        return None
    as_given, in_order = np.sum(places[codes] == labels), np.sum(codes == labels)
    unknown = int(places.argmax())
    return (int(places[unknown]), unknown) if in_order >= 2 * as_given + _MIN_EVIDENCE else None


def _is_long_text(info: ColumnInfo) -> bool:
    """Such as prompts, which are too long to be labels and still say which rows belong together."""
    # A spreadsheet's error is neither a label nor a number, for one and the same reason.
    is_too_long = info.not_labels not in (None, info.not_numbers)
    return info.type == "text" and is_too_long and not info.missing


class Columns:
    """The columns that a request names, by its fields, in the rows that are scored."""

    def __init__(
        self,
        table: Table,
        roles: Mapping[str, tuple[str | list[str] | None, type[Array] | None]],
        ignore_padding: bool | None,
        *,
        may_have_gaps: Collection[str] = (),
        where: Mapping[str, ClassName] | None = None,
    ) -> None:
        """Checks the columns, and loads none. Predicted `Labels` may be class probabilities.

        A role without a kind is left to its caller. `where` keeps the rows with those values.
        """
        if table.rows == 0:
            raise InvalidInput("table", "has no rows; give at least one", code="too_few")
        self.table, self.ignore_padding, self.where = table, ignore_padding, where or {}
        self.names = {field: name for field, (name, _) in roles.items() if name is not None}
        self._refuse_two_roles()
        kinds = {f: kind for f, (_, kind) in roles.items() if kind is not None and f in self.names}
        for field in {"prediction", "baseline"} & kinds.keys():
            if kinds[field] is Labels and self.type(field) == "list":
                kinds[field] = Matrix
        gapped = [f for f in kinds if f in may_have_gaps and any(i.missing for i in self.infos(f))]
        whole = {f: (self.names[f], kind) for f, kind in kinds.items() if f not in gapped}
        numbered = {
            field: Labels(self.word_numbers(info.name))
            for field in ("cluster", "item")
            if field in whole and _is_long_text(info := self.infos(field)[0])
        }
        self.arrays = table.take_all({f: whole[f] for f in whole if f not in numbered}) | numbered
        # For a field with missing cells, the rows that have a value. Its array holds only those.
        self._filled: dict[str, Indices] = {}
        for field in gapped:
            names = [info.name for info in self.infos(field)]
            self._filled[field] = rows = np.flatnonzero(table.frame.complete_rows(names))
            if not len(rows):
                raise InvalidInput(field, "has no value in any row", code="missing_values")
            part = table.take_rows(rows)
            self.arrays[field] = part.take(self.names[field], kinds[field], field)
        self._coded: dict[str, tuple[NDArray[Any], Indices]] = {}

    def _refuse_two_roles(self) -> None:
        users: dict[str, str] = {}
        for field in self.names:
            for info in () if field in ("group", "cluster") else self.infos(field):
                if (first := users.setdefault(info.name, field)) != field:
                    raise InvalidInput(
                        field,
                        f"names the same column as `{first}`, {quoted(info.name)}, and one column "
                        "cannot play two roles; name another",
                        code="same_data",
                    )

    def infos(self, field: str) -> list[ColumnInfo]:
        """What is known of each column that the field names."""
        names = self.names[field]
        return [self.table.find(n, field) for n in ([names] if isinstance(names, str) else names)]

    @cached_property
    def used(self) -> set[str]:
        """The names of the columns that have a role."""
        return {info.name for field in self.names for info in self.infos(field)}

    @cached_property
    def _labels(self) -> tuple[NDArray[Any], Indices]:
        coded: tuple[NDArray[Any], Indices] = self.arrays["label"].categories()
        return coded

    @cached_property
    def _selected(self) -> Indices | None:
        if not self.where:
            return None
        selected = np.ones(self.table.rows, bool)
        for name, value in self.where.items():
            found, codes = self.table.take(name, Labels, "where").categories()
            selected &= codes == Classes(found, column=name).find(value, "where")
        if not selected.any():
            raise InvalidInput("where", "no row has all these values", code="too_few")
        return np.flatnonzero(selected)

    @cached_property
    def kept(self) -> Indices | None:
        """The rows that `where` selects and that are no padding; None for all."""
        rows = self._selected
        if "label" not in self.arrays or not (padding := is_padding(self._labels[0])).any():
            return rows
        padded = padding[self._labels[1] if rows is None else self._labels[1][rows]]
        scored = scored_rows(padded, self.ignore_padding, "label")
        return rows if scored is None else scored if rows is None else rows[scored]

    @property
    def size(self) -> int:
        """How many rows are scored."""
        return self.table.rows if self.kept is None else len(self.kept)

    def scored(self, values: NDArray[Any]) -> NDArray[Any]:
        """Of an entry for each row of the table, those of the scored rows."""
        return values if self.kept is None else values[self.kept]

    def _with_gaps(self, field: str, values: NDArray[Any], gap: float) -> NDArray[Any]:
        if field not in self._filled:
            return values
        every_row = np.full(self.table.rows, gap, values.dtype)
        every_row[self._filled[field]] = values
        return every_row

    def type(self, field: str) -> str | None:
        """The type of the field's column; `list` if it names several, and None if none."""
        name = self.names.get(field)
        if isinstance(name, str):
            return self.table.find(name, field).type
        return None if name is None else "list"

    def categories(self, field: str) -> tuple[NDArray[Any], Indices]:
        """The distinct values, and each row's place among them: −1 where it has none."""
        if field not in self._coded:
            array = self.arrays[field]
            if isinstance(array, Matrix):
                array = Labels(most_probable(array, self.categories("label")[0], field))
            self._code(field, *(self._labels if field == "label" else array.categories()))
        return self._coded[field]

    def _code(self, field: str, found: NDArray[Any], codes: Indices) -> None:
        codes = self._with_gaps(field, codes, -1)
        self._coded[field] = (found, codes) if self.kept is None else self._among_kept(found, codes)

    def _among_kept(self, found: NDArray[Any], codes: Indices) -> tuple[NDArray[Any], Indices]:
        codes = self.scored(codes)
        occurs = np.bincount(codes + 1, minlength=len(found) + 1)[1:] > 0
        return found[occurs], np.append(np.cumsum(occurs) - 1, -1)[codes]

    def categories_of_column(self, name: str) -> tuple[NDArray[Any], Indices]:
        """As `categories`, for a column that no field names."""
        return self._among_kept(*self.table.take(name, Labels, "table").categories())

    def word_numbers(self, name: str) -> Indices:
        """For a column of text of any length, each row's place among its sorted words."""
        import pyarrow.compute as pc

        cells = self.table.frame.raw_column(name)
        ranks = pc.rank(cells.dictionary, tiebreaker="dense").take(cells.indices)
        return np.asarray(ranks, np.intp) - 1

    def classes(self, field: str, declared: list[ClassName] | None = None) -> Classes:
        """The field's values, and then those of `declared` that no row has."""
        boolean = self.type(field) == "boolean"
        classes = Classes(self.categories(field)[0], boolean, str(self.names[field]))
        classes.check_spelling(field)
        if declared is None:
            return classes
        plural, found = "classes" if field == "label" else f"{field}s", classes.own
        places = [classes.add(n) if (p := classes.lookup(n)) is None else p for n in declared]
        if len(set(places)) < len(places):
            raise InvalidInput(plural, "has a name twice; give each once", code="repeated")
        if strays := set(range(found)) - set(places):
            stray = quoted(str(classes.names[min(strays)]))
            message = f"lacks {stray}, which `{field}` has; list all that can occur"
            raise InvalidInput(plural, message, code="mismatch")
        classes.own = len(classes.names)
        return classes

    def predicted(
        self, field: str, classes: Classes, declared: list[ClassName] | None = None
    ) -> Indices:
        """Each row's predicted class, or −1. `declared` may give the order of probabilities.

        Classes coded unlike the labels would flatter a gain or a false-positive rate.
        """
        if declared is not None and isinstance(self.arrays[field], Matrix):
            self._code(field, *Labels(self._most_probable(field, declared)).categories())
        (found, codes), labels = self.categories(field), self.categories("label")[1]
        places = classes.places(found, field)
        predictions: Indices = np.append(places, -1)[codes]
        answered = codes >= 0 if field in self._filled else slice(None)
        pair = _renamed(labels[answered], predictions[answered], classes.own)
        if pair := pair or _shifted(labels[answered], codes[answered], places, classes.own):
            given, meant = (quoted(str(classes.names[place])) for place in pair)
            raise InvalidInput(
                field,
                f"has {given}, which no label has, and which seems to stand for {meant}; code both "
                "columns alike",
                code="mismatch",
            )
        return predictions

    def _most_probable(self, field: str, declared: list[ClassName]) -> NDArray[Any]:
        """Columns that are named after the classes go by their names, and others by their order."""
        array, classes = self.arrays[field], np.array(declared)
        if isinstance(self.names[field], list):
            with suppress(InvalidInput):
                return np.asarray(most_probable(array, classes, field))
        return np.asarray(most_probable(array, classes, field, classes))

    def numbers(self, field: str) -> Floats:
        """The field's column as numbers, with NaN where it has none."""
        array = self.arrays[field]
        if not isinstance(array, Vector):
            array = self.table.take(self.names[field], Vector, field)
        return self.scored(self._with_gaps(field, array.dense(), np.nan))

    def has_fractions(self, field: str) -> bool:
        """Whether the field's column holds numbers that are not whole."""
        if self.type(field) != "number":
            return False
        values = self.categories(field)[0] if field in self._filled else self.numbers(field)
        return bool((values != np.rint(values)).any())

    def label_lists(self, field: str) -> tuple[NDArray[Any], Indices, Indices]:
        """Of a column of lists: the distinct entries, and each entry's place and row."""
        import pyarrow.compute as pc

        (info,) = self.infos(field)
        cells = self.table.frame.load(info.name)
        cells = cells if self.kept is None else cells.take(self.kept)
        entries = pc.list_flatten(cells).dictionary_encode()
        if cells.null_count or entries.null_count:
            message = f"column {quoted(info.name)} has a missing value; write [] for no label"
            raise InvalidInput(field, message, code="missing_values")
        found = np.array(entries.dictionary.to_pylist())
        return found, entries.indices.to_numpy(), pc.list_parent_indices(cells).to_numpy()

    def clusters(self) -> Indices | None:
        """Each row's cluster, numbered from 0, if the request names any."""
        return self.categories("cluster")[1] if "cluster" in self.arrays else None

    def warnings(self) -> list[str]:
        """What became of the rows of padding."""
        selected = self.table.rows if self._selected is None else len(self._selected)
        if selected == self.size:
            return []
        left_out = f"{selected - self.size:,} rows of padding were left out."
        if "cluster" in self.arrays:
            return [left_out]
        return [f"{left_out} If rows are tokens, name their sequence as `cluster`."]
