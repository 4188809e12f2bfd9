"""A table's columns under their names, and the arrays that a choice of them gives.

Arrow holds the cells. It is imported late, because most requests have no table.
"""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import accumulate
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from genbound.data.array_info import Categories, Cells
from genbound.data.column_info import COUNTS_ROWS, ColumnInfo, ColumnType
from genbound.errors import InvalidInput

LABEL_NAMES = frozenset(["label", "labels", "target", "class", "y"])
COLUMN_CURE = "no row is left out, so mend the table or name another column"
_MAX_LISTED = 50


def quoted(value: object) -> str:
    """A user's value for a message: text in quotes, short and printable, or a number as it is."""
    text = str(value)
    return repr(text if len(text) <= 40 else text[:40] + "…") if isinstance(value, str) else text


def listed(names: Iterable[object]) -> str:
    """The first names, quoted, for a message."""
    names = list(names)
    more = f" and {len(names) - _MAX_LISTED:,} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(map(quoted, names[:_MAX_LISTED])) + more


def normalize_name(text: str) -> str:
    """Text without its letter case, character width and extra blanks."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def distinct_names(names: Sequence[str]) -> list[str]:
    """A column without a name gets its position. Equal names become `a#1` and `a#2`."""
    names = [name or str(position) for position, name in enumerate(names)]
    counts, seen = Counter(names), Counter[str]()
    for position, name in enumerate(names):
        if counts[name] > 1:
            seen[name] += 1
            names[position] = f"{name}#{seen[name]}"
    return names if len(set(names)) == len(names) else distinct_names(names)


def labels_by_name(names: Sequence[str]) -> list[str]:
    """The columns that are named as labels are. Beside `x`, `y` may be a coordinate."""
    found = [name for name in names if normalize_name(name) in LABEL_NAMES]
    if any(normalize_name(name) == "y" for name in found):
        found += [name for name in names if normalize_name(name) == "x"]
    return found


@dataclass(frozen=True, eq=False)
class Frame:
    """Named columns of equal length. Their facts are at hand before any cell is loaded."""

    columns: Mapping[str, ColumnInfo]
    rows: int
    # Gives a column as it is held, where text is coded and a word may have two codes.
    raw_column: Callable[[str], Any]
    # False if the columns are named only by their positions.
    named: bool = True
    # The column of labels that was named when the file was read; "" if it was said to have none.
    label: str | None = None
    # Matrices that exist already, by the columns that they consist of.
    cached_arrays: Mapping[tuple[str, ...], Cells] = field(default_factory=dict)
    stored_digest: str | None = None
    # Of two files side by side, the file that each column came from.
    files: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Any) -> Self:
        """From a pandas, Polars or Arrow table, or lists by name. Raises ValueError."""
        from genbound.data.arrow_columns import typed_table

        return cls.of_typed(*typed_table(table))

    @classmethod
    def of_typed(cls, table: Any, columns: Sequence[ColumnInfo], **facts: Any) -> Self:
        """From an Arrow table whose columns have their standard types already."""
        cells = {info.name: table.column(place).chunk(0) for place, info in enumerate(columns)}
        return cls({info.name: info for info in columns}, len(table), cells.__getitem__, **facts)

    def load(self, name: str) -> Any:
        """A column's cells as an Arrow array, in which a missing cell is null."""
        cells = self.raw_column(name)
        return cells.cast("string") if self.columns[name].type == "text" else cells

    @cached_property
    def digest(self) -> str:
        """A hash of the names, the types and the cells."""
        if self.stored_digest:
            return self.stored_digest
        known = {names: cells.info.digest for names, cells in self.cached_arrays.items()}
        digest = hashlib.sha256(repr((self.rows, self.named, known)).encode())
        hashed = {name for names in known for name in names}
        for name, info in self.columns.items():
            doubts = (not info.like_id, not info.not_labels, info.name_in_doubt)
            uses = (info.is_index, *doubts, info.role)
            digest.update(repr((name, info.type, info.width, uses)).encode())
            for part in () if name in hashed else _hashed_parts(self.load(name), info):
                digest.update(part)
        return digest.hexdigest()

    @cached_property
    def _by_normalized_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.columns:
            found.setdefault(normalize_name(name), []).append(name)
        return found

    def within(self, matrix: Cells, names: Sequence[str]) -> Self:
        """This table, with the columns `names` held side by side in a matrix."""
        starts = accumulate((self.columns[name].width or 1 for name in names), initial=0)
        places = dict(zip(names, starts, strict=False))

        def raw_column(name: str) -> Any:
            if name in places:
                return column_of_matrix(np.asarray(matrix.values), places[name], self.columns[name])
            return self.raw_column(name)

        return replace(self, raw_column=raw_column, cached_arrays={tuple(names): matrix})

    def lookup(self, word: str | int) -> str | None:
        """The one column that a name in any letter case means, or else a position."""
        if isinstance(word, str):
            alike = (
                [word]
                if word in self.columns
                else self._by_normalized_name.get(normalize_name(word), [])
            )
            return alike[0] if len(alike) == 1 else None
        if str(word) in self.columns:
            return str(word)
        # Without a header, a position from the start is a name, whatever was dropped before it.
        placed = -len(self.columns) <= word < (len(self.columns) if self.named else 0)
        return list(self.columns)[word] if placed else None

    def find(self, word: str | int, field: str) -> str:
        """The column that the request's field `field` means by a name or a position."""
        name = self.lookup(word)
        if name is None and re.fullmatch(r"-?[0-9]{1,9}", str(word)):
            name = self.lookup(int(word))
        if name is not None:
            return (
                name
                if normalize_name(name) == normalize_name(str(word))
                else self.accept_unnamed(name, field)
            )
        copies = [each for number in (1, 2) if (each := self.lookup(f"{word}#{number}"))]
        if self.files and len(copies) == 2:
            choices = " or ".join(f"{quoted(each)} from {self.files[each]}" for each in copies)
            message = f"both files have a column {quoted(word)}; give {choices}"
            raise InvalidInput(field, message, code="ambiguous")
        message = f"there is no column {quoted(word)}; give one of {listed(self.columns)}"
        raise InvalidInput(field, message, code="unknown_name")

    def accept_unnamed(self, name: str, field: str) -> str:
        """Accept a column that was not chosen by name, unless its header cell may be a sample."""
        if self.columns[name].name_in_doubt:
            raise InvalidInput(
                field,
                f"{quoted(name)} in the file's first row may be a column's name or a sample; name "
                "the column, or read the file with `header=true` or `header=false`",
                code="ambiguous",
            )
        return name

    def faults(
        self, name: str, *, text: bool = False, infinite: bool = False, gaps: bool = False
    ) -> list[str]:
        """Why a column cannot serve as numbers, or as labels if `text` is allowed."""
        info = self.columns[name]
        causes = [info.not_labels if text else info.not_numbers]
        if info.missing and not gaps:
            count = "a missing value" if info.missing == 1 else f"{info.missing:,} missing values"
            if info.missing_as:
                count += f" (written {quoted(info.missing_as)}; `na=text` reads that as a word)"
            causes.append(f"has {count}, first in row {info.first_missing}")
        if info.first_infinite and not infinite:
            causes.append(f"is not finite in row {info.first_infinite}")
        file = f" of {self.files[name]}" if name in self.files else ""
        return [f"column {quoted(name)}{file} {cause}" for cause in causes if cause]

    def id_faults(self, names: Sequence[str]) -> list[str]:
        """Which of these columns, which nobody asked for by name, would be ids among features."""
        # Alone, a column that counts is no index of anything.
        infos = [self.columns[name] for name in names]
        infos = [each for each in infos if len(names) > 1 or each.like_id != COUNTS_ROWS]
        return [f"column {quoted(each.name)} {each.like_id}" for each in infos if each.like_id]

    def feature_names(self, names: Sequence[str]) -> list[str] | None:
        """The name of each column of `matrix(names)`."""
        if not self.named:
            return None
        widths = [(name, self.columns[name].width) for name in names]
        return [
            name if width is None else f"{name}[{entry}]"
            for name, width in widths
            for entry in range(width or 1)
        ]

    def matrix(self, names: Sequence[str]) -> NDArray[Any]:
        """Columns of numbers side by side, in C order: as float32 if all are, else as float64."""
        parts = [self.numbers(name) for name in names]
        single = all(part.dtype == np.float32 for part in parts)
        columns = [part if part.ndim == 2 else part[:, None] for part in parts]
        return np.ascontiguousarray(np.hstack(columns, dtype=np.float32 if single else np.float64))

    def numbers(self, name: str) -> NDArray[Any]:
        """A column as numbers, with NaN for a missing one. A column of lists is a matrix."""
        from genbound.data.arrow_columns import as_numbers

        return _numbers(as_numbers(self.raw_column(name)), self.columns[name])

    def categories(self, name: str) -> Categories:
        """A text column's sorted classes, and each row's place among them."""
        import pyarrow.compute as pc

        text = self.raw_column(name).dictionary_encode()
        classes = text.dictionary.unique().sort()
        places = pc.index_in(text.dictionary, classes).to_numpy().astype(np.intp)
        return np.array(classes.to_pylist(), str), places.take(text.indices.to_numpy())

    def labels(self, name: str) -> NDArray[Any]:
        """A column as text, or as numbers that are integers if all are whole."""
        from genbound.data.arrow_columns import whole_if_all_are

        if self.columns[name].type == "text":
            return np.take(*self.categories(name))
        return _numbers(whole_if_all_are(self.load(name)), self.columns[name])

    def cells_without(self, names: Iterable[str] = ()) -> dict[str, Any]:
        """The other columns, as they are held."""
        left_out = set(names)
        return {name: self.raw_column(name) for name in self.columns if name not in left_out}

    def complete_rows(self, names: Iterable[str]) -> NDArray[np.bool_]:
        """Whether each row has a value in all these columns."""
        complete = np.ones(self.rows, bool)
        for name in names:
            if self.columns[name].missing:
                complete &= self.raw_column(name).is_valid().to_numpy(zero_copy_only=False)
        return complete

    def take_rows(self, rows: NDArray[np.intp]) -> Self:
        """These rows. Messages go on counting rows as the file does."""
        from genbound.data.arrow_columns import standard

        columns = dict(self.columns)
        for name, info in self.columns.items():
            if info.missing and info.first_missing:
                is_gap = ~self.complete_rows([name])
                gaps, above = rows[is_gap[rows]], info.first_missing - int(is_gap.argmax())
                first = int(gaps.min()) + above if len(gaps) else None
                facts = {"missing": len(gaps), "first_missing": first}
                columns[name] = info.model_copy(update=facts)
        return replace(
            self,
            columns=columns,
            rows=len(rows),
            raw_column=cache(lambda name: standard(self.raw_column(name).take(rows))),
            cached_arrays={},
            stored_digest=None,
        )


def column_of_matrix(matrix: NDArray[Any], place: int, info: ColumnInfo) -> Any:
    """The cells of a column that is held within a matrix, where NaN marks a missing one."""
    import pyarrow as pa

    cells = pa.array(matrix[:, place : place + (info.width or 1)].ravel(), from_pandas=True)
    if info.width is not None:
        return pa.FixedSizeListArray.from_arrays(cells, info.width)
    return cells.cast({"integer": pa.int64(), "boolean": pa.bool_()}.get(info.type, cells.type))


def frame_of_arrays(
    x: Cells | None, y: Cells | None = None, names: Sequence[str] | None = None, label: str = "y"
) -> Frame:
    """A matrix `x`, whose columns may have `names`, and any labels `y`, seen as a table."""
    width = x.shape[1] if x else 0
    named = names is not None and len(names) == width
    # Without names, the columns are numbered as in the file, which had the labels among them.
    numbers = [str(place) for place in range(width + 1) if str(place) != label][:width]
    *features, label = distinct_names([*(names if names and named else numbers), label])
    columns = {name: ColumnInfo(name=name, type="number") for name in features}
    if y:
        kind: ColumnType = "integer" if y.info.integral else "number"
        text = ColumnInfo(name=label, type="text", not_numbers="holds text")
        columns[label] = text if y.info.dtype == "text" else ColumnInfo(name=label, type=kind)

    def labels(_: str) -> Any:
        import pyarrow as pa

        return pa.array(y and y.values)

    rows = next(each for each in (x, y) if each).shape[0]
    frame = Frame(columns, rows, labels, named, label if y else "")
    return frame.within(x, features) if x else frame


def refuse_faults(field: str, faults: Sequence[str], cure: str) -> None:
    """Raise one error that names every fault, if there is any."""
    if faults:
        more = [f"and {len(faults) - _MAX_LISTED:,} more"] if len(faults) > _MAX_LISTED else []
        is_gap = re.search(r"(first in|not finite in) row \d+$", faults[0])
        message = "; ".join([*faults[:_MAX_LISTED], *more, cure])
        raise InvalidInput(field, message, code="missing_values" if is_gap else "wrong_type")


def _numbers(cells: Any, info: ColumnInfo) -> NDArray[Any]:
    if info.width is not None:
        return np.asarray(cells.flatten().to_numpy()).reshape(-1, info.width)
    values: NDArray[Any] = cells.to_numpy(zero_copy_only=False)
    if values.dtype == object:  # True, false and missing.
        return values.astype(np.float64)
    return values.view(np.uint8) if values.dtype == bool else values


def _hashed_parts(cells: Any, info: ColumnInfo) -> list[Any]:
    """Bytes that depend on the cells alone, and not on how Arrow holds them."""
    import pyarrow as pa

    parts = [np.packbits(cells.is_valid().to_numpy(zero_copy_only=False))] if info.missing else []
    cells = cells.drop_null()
    if info.type == "list" and info.width is None:
        return [*parts, repr(cells.to_pylist()).encode()]
    if info.type == "text":
        _, offsets, text = pa.concat_arrays([cells]).buffers()
        ends = np.frombuffer(offsets, np.int32, len(cells) + 1)
        return [*parts, ends, text[: ends[-1]] if text else b""]
    return parts if info.type == "other" else [*parts, np.ascontiguousarray(_numbers(cells, info))]
