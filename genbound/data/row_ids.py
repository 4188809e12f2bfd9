"""Finds a table's ids by their content, and pairs the rows of two tables."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from genbound.data.column_info import ID_NAME
from genbound.data.frames import Frame, listed, normalize_name, quoted, refuse_faults
from genbound.errors import InvalidInput
from genbound.fields import Model

# Among fewer rows than this, whole numbers may well all differ by chance.
_MIN_ROWS_FOR_NUMBERS = 20
_FIRST_ROWS = 1000
_MAX_COMPARED = 20


class IdMatch(Model):
    """How well a column of one table and a column of another would serve to join them."""

    on: str = Field(description="The first table's column.")
    join_on: str = Field(description="The second table's column.")
    matched: int = Field(description="How many rows of the first have their id in the second.")
    usable: bool = Field(description="Whether each id is in both tables exactly once.")
    same_order: bool = Field(description="Whether the two columns agree row by row.")
    counts_rows: bool = Field(description="Whether both only number the rows, and so say nothing.")


@dataclass(frozen=True, eq=False)
class SourceRows:
    """The table that an array's rows came from. Its columns other than `used` may be their ids."""

    frame: Frame
    used: Collection[str] = ()
    # The column of ids, if the request named one.
    on: str | None = None
    # The rows of the user's table that `missing: "drop"` kept, and how many it left out.
    kept: NDArray[np.intp] | None = None
    dropped: int = 0

    @cached_property
    def id_column(self) -> str | None:
        """The column that best tells the rows apart."""
        return self.on or next(iter(id_columns(self.frame, self.used)), None)

    def names(self) -> list[str] | None:
        """Each row's id as text."""
        if self.id_column is None:
            return None
        names: list[str] = self.frame.load(self.id_column).cast("string").to_pylist()
        return names

    def take(self, order: NDArray[np.intp]) -> "SourceRows":
        return replace(self, frame=self.frame.take_rows(order))


def id_columns(frame: Frame, used: Collection[str] = ()) -> list[str]:
    """The columns of text or whole numbers that differ in every row, the likeliest ids first."""
    found = [
        name
        for name in _varied_columns(frame, used, _FIRST_ROWS)
        if frame.columns[name].type != "number" and _is_distinct(frame.load(name))
    ]

    def rank(name: str) -> tuple[bool, bool, str]:
        cells = frame.load(name)
        # Such as the index of a slice of a table, which says less than any other id.
        is_run = cells.type == "int64" and bool((np.diff(cells.to_numpy()) == 1).all())
        return is_run, not _is_named_id(frame, name), name

    return sorted(found, key=rank)


def _varied_columns(frame: Frame, used: Collection[str], values: int) -> Iterator[str]:
    """Complete columns whose first rows take this many values, or as many as there are rows."""
    left_out = set(used)
    for name, info in frame.columns.items():
        if name in left_out or info.missing or info.type not in ("text", "integer", "number"):
            continue
        is_words = info.type == "text" and info.not_numbers
        if is_words or frame.rows >= _MIN_ROWS_FOR_NUMBERS or _is_named_id(frame, name):
            first = frame.raw_column(name)[:_FIRST_ROWS]
            first = first.cast("string") if info.type == "text" else first
            if len(first.unique()) >= min(values, len(first)):
                yield name


def _is_named_id(frame: Frame, name: str) -> bool:
    return frame.columns[name].is_index or ID_NAME.fullmatch(name) is not None


def _is_distinct(cells: Any) -> bool:
    return len(cells.unique()) == len(cells)


def counts_from_start(numbers: Any) -> bool:
    """Whether they are 0, 1, 2, … or 1, 2, 3, …, which any order of the rows would give."""
    values = np.asarray(numbers)
    spans = values[0] in (0, 1) and values[-1] == values[0] + len(values) - 1
    return bool(spans and (np.diff(values) == 1).all())


def counts_rows(cells: Any) -> bool:
    """Whether a column holds whole numbers that only count its rows."""
    return cells.type == "int64" and counts_from_start(cells)


def _comparable(first: Any, second: Any) -> tuple[Any, Any]:
    if first.type == second.type:
        return first, second
    return first.cast("string"), second.cast("string")


def _match(on: str, own: Any, join_on: str, other: Any, distinct: bool) -> IdMatch:
    import pyarrow.compute as pc

    same_order = own.equals(other)
    matched = len(own) if same_order else pc.is_in(own, other).true_count
    return IdMatch(
        on=on,
        join_on=join_on,
        matched=matched,
        usable=distinct and matched == len(own) == len(other),
        same_order=same_order,
        counts_rows=counts_rows(own) and counts_rows(other),
    )


def id_match(first: Frame, on: str, second: Frame, join_on: str) -> IdMatch:
    """How well two columns that a user chose would join their tables."""
    own, other = _comparable(_ids(first, on, "on"), _ids(second, join_on, "join_on"))
    return _match(on, own, join_on, other, _is_distinct(own) and _is_distinct(other))


def _ids(frame: Frame, name: str, field: str) -> Any:
    if frame.columns[name].missing or frame.columns[name].type in ("list", "other"):
        refuse_faults(field, frame.faults(name, text=True), "give each row an id")
    return frame.load(name)


def id_matches(first: SourceRows, second: SourceRows) -> list[IdMatch]:
    """The pairs of columns, one of each table, that seem to name the same things; the best first.

    Both hold mostly the same values, each once; or exactly the same many values, equally often;
    or they share a name and are ids.
    """

    def candidates(rows: SourceRows) -> list[tuple[str, Any, bool]]:
        frame = rows.frame
        named = [n for n in frame.columns if _is_named_id(frame, n) and n not in rows.used]
        names = dict.fromkeys([*named, *_varied_columns(frame, rows.used, _MIN_ROWS_FOR_NUMBERS)])
        names = {n: None for n in names if frame.columns[n].type in ("text", "integer", "number")}
        loaded = [(name, frame.load(name)) for name in list(names)[:_MAX_COMPARED]]
        return [(name, cells, _is_distinct(cells)) for name, cells in loaded]

    found, others = [], candidates(second)
    for name, cells, is_distinct in candidates(first) if others else ():
        for other_name, other_cells, other_is_distinct in others:
            is_fraction = first.frame.columns[name].type == "number"
            if is_fraction and cells.type != other_cells.type:
                continue
            own, other = _comparable(cells, other_cells)
            distinct = is_distinct and other_is_distinct
            match = _match(name, own, other_name, other, distinct)
            if distinct:
                alike = 2 * match.matched >= min(len(own), len(other))
            else:
                alike = match.matched == len(other) and own.sort().equals(other.sort())
            is_id = _is_named_id(first.frame, name) or (distinct and not is_fraction)
            if alike or (is_id and normalize_name(name) == normalize_name(other_name)):
                found.append(match)
    return sorted(found, key=lambda m: (m.counts_rows, not m.usable, -m.matched, m.on))


def contradiction(first: SourceRows, second: SourceRows) -> IdMatch | None:
    """Ids that say that the two tables are not in the same order, unless others say they are."""
    matches = [match for match in id_matches(first, second) if not match.counts_rows]
    if any(match.usable and match.same_order for match in matches):
        return None
    return next((match for match in matches if not match.same_order), None)


def join_order(
    first: SourceRows, on: str, second: SourceRows, join_on: str, field: str
) -> NDArray[np.intp]:
    """For each row of the first table, the row of the second that has its id."""
    import pyarrow.compute as pc

    own, other = _ids(first.frame, on, field), _ids(second.frame, join_on, field)
    if counts_rows(own) and counts_rows(other) and (match := contradiction(first, second)):
        raise InvalidInput(
            field,
            f"{quoted(on)} only counts the rows, while {describe_match(match)}; match by those",
            code="ambiguous",
        )
    own, other = _comparable(own, other)
    places = pc.index_in(own, other)
    if not places.null_count and len(own) == len(other):
        order: NDArray[np.intp] = places.to_numpy().astype(np.intp)
        if np.bincount(order, minlength=len(order)).all():
            return order
    for name, ids in [(on, own), (join_on, other)]:
        if len(counts := ids.value_counts()) < len(ids):
            repeated = counts.field("values")[int(counts.field("counts").to_numpy().argmax())]
            raise InvalidInput(
                field,
                f"the id {quoted(str(repeated.as_py()))} is repeated in column {quoted(name)}; "
                "give each row an id of its own",
                code="repeated",
            )
    alone = sorted(set(own.to_pylist()) ^ set(other.to_pylist()))
    raise InvalidInput(
        field,
        f"{len(alone):,} of the ids in {quoted(on)} are in only one of the two tables, such as "
        f"{listed(map(str, alone[:5]))}; no row is left out, so give both tables the same ids",
        code="mismatch",
    )


def describe_match(match: IdMatch) -> str:
    """A clause for a message."""
    how = "the same ids" if match.usable else "values that do not agree row by row"
    order = " in another order" if match.usable and not match.same_order else ""
    return f"{quoted(match.on)} and the other table's {quoted(match.join_on)} hold {how}{order}"
