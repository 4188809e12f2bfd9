"""Lines up the axes that two arrays share: rows by their ids, and columns by their names."""

from dataclasses import replace

from genbound.data.array_info import Cells, as_storable
from genbound.data.arrays import Array, Kind
from genbound.data.frames import Frame, quoted
from genbound.data.matching import ExpectedColumns, match_columns
from genbound.data.row_ids import SourceRows, contradiction, describe_match, join_order
from genbound.errors import InvalidInput

_NAME = "index"


def transposed(array: Kind) -> Kind:
    """With its axes swapped, so that its rows' ids name its columns, and the reverse."""
    rows = array.source_rows
    return replace(
        array,
        cells=Cells(lambda: as_storable(array.load().T), array.shape[::-1]),
        columns=rows.names() if rows and len(array.shape) == 2 else None,
        source_rows=_named_rows(array),
    )


def with_columns_like(array: Kind, expected: ExpectedColumns | None, field: str) -> Kind:
    """With the expected columns, in their order, if both have names."""
    given = array.columns
    places = match_columns(given, expected, field) if given and expected else None
    if given is None or places is None or places == list(range(len(given))):
        return array
    cells = Cells(lambda: array.load()[..., places], (*array.shape[:-1], len(places)))
    return replace(array, cells=cells, columns=[given[place] for place in places])


def with_rows_like(array: Kind, field: str, leader: Array, leader_field: str) -> Kind:
    """With its rows in the order of the leader's.

    They are joined if either names its ids in `on`, or both have an index of the same ids. Other
    ids that show two orders are refused. Otherwise the rows stay as they are.
    """
    is_vector = len(array.shape) == len(leader.shape) == 1
    if is_vector and array.columns and array.columns == leader.columns:
        return array
    first, second = _rows_of(leader), _rows_of(array)
    named = [(rows.on, path) for rows, path in [(first, leader_field), (second, field)] if rows]
    named = [(on, f"{path}.on") for on, path in named if on is not None]
    if first is None or second is None:
        if named:
            message = "has no other table to match; give one, with the ids"
            raise InvalidInput(named[0][1], message, code="required")
        return array
    if named:
        word, option = named[0]
        on = first.on or first.frame.find(str(word), f"{leader_field}.on")
        join_on = second.on or second.frame.find(str(word), f"{field}.on")
        if [*first.used, *second.used] == [on, join_on]:
            raise InvalidInput(
                option,
                f"names {quoted(on)}, the very column that is compared, so every row would agree; "
                "match the rows by a column of ids, or by their position",
                code="same_data",
            )
    else:
        is_comparable = first.frame is not second.frame and leader.shape[0] == array.shape[0]
        if not is_comparable or (match := contradiction(first, second)) is None:
            return array
        on, join_on, option = match.on, match.join_on, f"{leader_field}.on"
        are_ids = _is_index(leader, on) and _is_index(array, join_on)
        if not (are_ids and match.usable):
            are_tables = array.source_rows and leader.source_rows
            series = "" if are_tables else ". To pair a Series by position, give its `.to_numpy()`"
            raise InvalidInput(
                option,
                f"`{leader_field}` and `{field}` may be in two orders: {describe_match(match)}. "
                f"Match them with {leader_field}.on={quoted(on)} and {field}.on={quoted(join_on)}, "
                f"or set {field}.by_position if they are in one order{series}",
                code="ambiguous",
            )
    order = join_order(first, on, second, join_on, option)
    return replace(
        array,
        cells=Cells(lambda: array.load()[order], (len(order), *array.shape[1:])),
        columns=array.columns if len(array.shape) > 1 else None,
        source_rows=second.take(order),
    )


def _is_index(array: Array, column: str) -> bool:
    """Whether the column can only be its rows' ids, as the index of a pandas table or Series."""
    rows = array.source_rows
    return rows is None or array.has_named_rows or rows.frame.columns[column].is_index


def _rows_of(array: Array) -> SourceRows | None:
    return array.source_rows or (_named_rows(array) if len(array.shape) == 1 else None)


def _named_rows(array: Array) -> SourceRows | None:
    """The names along its last axis, as a table of ids."""
    names = getattr(array.columns, "numbers", array.columns)
    return None if names is None else SourceRows(Frame.of({_NAME: names}))
