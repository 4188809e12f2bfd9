"""A table's columns under their names, and the arrays that a choice of them gives.

Arrow holds the cells. It is imported late, because most requests have no table.
"""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import accumulate
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from genbound.data.array_info import ArrayInfo, Categories, Values
from genbound.data.column_info import COUNTS_ROWS, ColumnInfo, ColumnType
from genbound.errors import InvalidInput

Loader = Callable[[str], Values]
LABEL_NAMES = frozenset(["label", "labels", "target", "class", "y"])
COLUMN_CURE = "no row is left out, so mend the table or name another column"
_MOST_LISTED = 50


def quoted(text: str) -> str:
    """A user's text, short and printable, for a message."""
    return repr(text if len(text) <= 40 else text[:40] + "…")


def listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(map(quoted, names[:_MOST_LISTED])) + more


def folded(text: str) -> str:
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
    found = [name for name in names if folded(name) in LABEL_NAMES]
    if any(folded(name) == "y" for name in found):
        found += [name for name in names if folded(name) == "x"]
    return found


@dataclass(frozen=True, eq=False)
class Frame:
    """`held` gives a column as it is held, where text is coded and a word may have two codes."""

    columns: Mapping[str, ColumnInfo]
    rows: int
    held: Callable[[str], Any]
    # False if the columns are named only by their positions.
    named: bool = True
    # The column that is `y`, unless a request names another.
    label: str | None = None
    # Arrays that exist already, by the columns that they consist of.
    ready: Mapping[tuple[str, ...], tuple[ArrayInfo, Callable[[], Values]]] = field(
        default_factory=dict
    )
    # The same for every use of one stored table or Python object.
    origin: Hashable = field(default_factory=object)
    stored_digest: str | None = None

    def load(self, name: str) -> Any:
        """A column's cells as an Arrow array, in which a missing cell is null."""
        cells = self.held(name)
        return cells.cast("string") if self.columns[name].type == "text" else cells

    @cached_property
    def digest(self) -> str:
        """A hash of the names, the types and the cells."""
        if self.stored_digest:
            return self.stored_digest
        known = {names: info.digest for names, (info, _) in self.ready.items()}
        digest = hashlib.sha256(repr((self.rows, self.named, known)).encode())
        hashed = {name for names in known for name in names}
        for name, info in self.columns.items():
            uses = (info.is_index, not info.like_id, not info.not_labels)
            digest.update(repr((name, info.type, info.width, uses)).encode())
            for part in () if name in hashed else _hashed_parts(self.load(name), info):
                digest.update(part)
        return digest.hexdigest()

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.columns:
            found.setdefault(folded(name), []).append(name)
        return found

    def within(self, matrix: Callable[[], Values], names: Sequence[str]) -> Self:
        """This table, with the columns `names` held side by side in a matrix."""
        starts = accumulate((self.columns[name].width or 1 for name in names), initial=0)
        places, matrix = dict(zip(names, starts, strict=False)), cache(matrix)

        def held(name: str) -> Any:
            if name in places:
                return column_of_matrix(np.asarray(matrix()), places[name], self.columns[name])
            return self.held(name)

        return replace(self, held=held)

    def with_arrays(
        self, arrays: Mapping[str, ArrayInfo], load: Loader, features: Sequence[str]
    ) -> Self:
        """This table, with the columns `features` held in the array `x`, and its label in `y`."""
        made_of = {"x": tuple(features), "y": (self.label or "",)}
        ready = {made_of[name]: (info, partial(load, name)) for name, info in arrays.items()}
        return replace(self.within(partial(load, "x"), features), ready=ready)

    def lookup(self, word: str | int) -> str | None:
        """The one column that a name in any letter case means, or else a position."""
        if isinstance(word, str):
            alike = [word] if word in self.columns else self._by_folded_name.get(folded(word), [])
            return alike[0] if len(alike) == 1 else None
        if str(word) in self.columns:
            return str(word)
        # Without a header, a position from the start is a name, whatever was dropped before it.
        placed = -len(self.columns) <= word < (len(self.columns) if self.named else 0)
        return list(self.columns)[word] if placed else None

    def find(self, word: str | int, field: str) -> str:
        name = self.lookup(word)
        if name is None and re.fullmatch(r"-?[0-9]{1,9}", str(word)):
            name = self.lookup(int(word))
        if name is None:
            raise InvalidInput(
                field, f"there is no column {quoted(str(word))}; give one of {listed(self.columns)}"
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
            causes.append(f"has {count}, first in row {info.first_missing}")
        if info.first_infinite and not infinite:
            causes.append(f"is not finite in row {info.first_infinite}")
        return [f"column {quoted(name)} {cause}" for cause in causes if cause]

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
        return _side_by_side(parts, np.float32 if single else np.float64)

    def numbers(self, name: str) -> NDArray[Any]:
        from genbound.data.arrow_columns import as_numbers

        return _numbers(as_numbers(self.held(name)), self.columns[name])

    def categories(self, name: str) -> Categories:
        """A text column's sorted classes, and each row's place among them."""
        import pyarrow.compute as pc

        text = self.held(name).dictionary_encode()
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
        left_out = set(names)
        return {name: self.held(name) for name in self.columns if name not in left_out}

    def complete_rows(self, names: Iterable[str]) -> NDArray[np.bool_]:
        complete = np.ones(self.rows, bool)
        for name in names:
            if self.columns[name].missing:
                complete &= self.held(name).is_valid().to_numpy(zero_copy_only=False)
        return complete

    def take_rows(self, rows: NDArray[np.intp], complete: Iterable[str] = ()) -> Self:
        """These rows, in which the columns `complete` are known to have no missing cell."""
        from genbound.data.arrow_columns import standard

        whole = {n: self.columns[n].model_copy(update={"missing": 0}) for n in complete}
        return replace(
            self,
            columns={**self.columns, **whole},
            rows=len(rows),
            held=cache(lambda name: standard(self.held(name).take(rows))),
            ready={},
            stored_digest=None,
        )

    def in_order_of(self, wanted: Any, on: str, field: str) -> Self:
        """The rows whose ids, in column `on`, are those `wanted`. Each id must be in both."""
        import pyarrow.compute as pc

        own = self.ids(on, field)
        if own.type != wanted.type:
            own, wanted = own.cast("string"), wanted.cast("string")
        places = pc.index_in(wanted, own)
        if places.null_count or len(own) != len(wanted):
            alone = sorted(set(wanted.to_pylist()) ^ set(own.to_pylist()))
            raise InvalidInput(
                field,
                f"{len(alone):,} of the ids in {quoted(on)} are in only one of the two tables, "
                f"such as {listed(map(str, alone[:5]))}; no row is left out, "
                "so give both tables the same ids",
            )
        return self.take_rows(places.to_numpy().astype(np.intp))

    def ids(self, name: str, field: str) -> Any:
        """A column that has another value in each row."""
        refuse(field, self.faults(name, text=True) if self.columns[name].missing else [], "add ids")
        ids = self.load(name)
        counts = ids.value_counts()
        if len(counts) < len(ids):
            repeated = counts.field("values")[int(counts.field("counts").to_numpy().argmax())]
            raise InvalidInput(
                field,
                f"the id {quoted(str(repeated.as_py()))} is repeated in column {quoted(name)}; "
                "give each row an id of its own",
            )
        return ids


def column_of_matrix(matrix: NDArray[Any], place: int, info: ColumnInfo) -> Any:
    """The cells of a column that is held within a matrix, where NaN marks a missing one."""
    import pyarrow as pa

    cells = pa.array(matrix[:, place : place + (info.width or 1)].ravel(), from_pandas=True)
    if info.width is not None:
        return pa.FixedSizeListArray.from_arrays(cells, info.width)
    return cells.cast({"integer": pa.int64(), "boolean": pa.bool_()}.get(info.type, cells.type))


def frame_of_arrays(
    arrays: Mapping[str, ArrayInfo],
    load: Loader,
    names: Sequence[str] | None = None,
    label: str = "y",
) -> Frame:
    """A matrix `x`, whose columns may have `names`, and any labels `y`, seen as a table."""
    rows = next(iter(arrays.values())).shape[0]
    width = arrays["x"].shape[1] if "x" in arrays else 0
    named = names is not None and len(names) == width
    # Without names, the columns are numbered as in the file, which had the labels among them.
    numbers = [str(place) for place in range(width + 1) if str(place) != label][:width]
    *features, label = distinct_names([*(names if names and named else numbers), label])
    columns = {name: ColumnInfo(name=name, type="number") for name in features}
    if y := arrays.get("y"):
        kind: ColumnType = "integer" if y.integral else "number"
        text = ColumnInfo(name=label, type="text", not_numbers="holds text")
        columns[label] = text if y.dtype == "text" else ColumnInfo(name=label, type=kind)

    def labels(_: str) -> Any:
        import pyarrow as pa

        return pa.array(load("y"))

    frame = Frame(columns, rows, labels, named, label if y else None)
    return frame.with_arrays(arrays, load, features)


def refuse(field: str, faults: Sequence[str], cure: str) -> None:
    """Raise one error that names every fault, if there is any."""
    if faults:
        more = [f"and {len(faults) - _MOST_LISTED:,} more"] if len(faults) > _MOST_LISTED else []
        raise InvalidInput(field, "; ".join([*faults[:_MOST_LISTED], *more, cure]))


def _numbers(cells: Any, info: ColumnInfo) -> NDArray[Any]:
    if info.width is not None:
        return np.asarray(cells.flatten().to_numpy()).reshape(-1, info.width)
    values: NDArray[Any] = cells.to_numpy(zero_copy_only=False)
    if values.dtype == object:  # True, false and missing.
        return values.astype(np.float64)
    return values.view(np.uint8) if values.dtype == bool else values


def _side_by_side(parts: Sequence[NDArray[Any]], dtype: type) -> NDArray[Any]:
    """Copies a tile at a time: writing whole columns of a wide matrix misses the cache."""
    columns = [part if part.ndim == 2 else part[:, None] for part in parts]
    starts = np.cumsum([0, *(column.shape[1] for column in columns)])
    matrix: NDArray[Any] = np.empty((len(columns[0]), starts[-1]), dtype)
    for first in range(0, len(columns), 32):
        group = columns[first : first + 32]
        start, end = starts[first], starts[first + len(group)]
        for row in range(0, len(matrix), 4000):
            tile: NDArray[Any] = np.concatenate(
                [column[row : row + 4000].T for column in group], dtype=dtype
            )
            matrix[row : row + 4000, start:end] = tile.T
    return matrix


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
