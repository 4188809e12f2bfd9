"""Matches the columns of one field to those of another, by name."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from genbound.data.data_field import is_table
from genbound.data.frames import listed, normalize_name
from genbound.errors import InvalidInput

_CONSTANT_TERMS = ("bias", "intercept", "const")


@dataclass(frozen=True)
class ExpectedColumns:
    """The columns, in order, that the field `owner` has.

    If not `strict`, a header that shares no name with them is taken to name something else.
    """

    names: Sequence[str]
    owner: str
    strict: bool = True


def match_columns(given: Sequence[str], expected: ExpectedColumns, field: str) -> list[int] | None:
    """Where each expected column is among the given ones, or None if only positions can tell."""
    names = list(expected.names)
    places = _places(names, given)
    if not expected.strict and places[-1] is None and normalize_name(names[-1]) in _CONSTANT_TERMS:
        # A model's weights may end in one that belongs to no column of the samples.
        del names[-1], places[-1]
    if not any(place is not None for place in places) and len(names) == len(given):
        # As `loss_a`, `loss_b` beside `in_b`, `in_a`.
        stems = _places(_without_shared_start(names), _without_shared_start(given))
        places = places if None in stems else stems
    found = [place for place in places if place is not None]
    if len(set(found)) == len(places):
        return found or None
    unrelated = not found and not expected.strict
    if unrelated or _are_positions(given) or _are_positions(names):
        return None
    absent = [name for name, place in zip(names, places, strict=True) if place is None]
    raise InvalidInput(
        field,
        f"lacks the columns {listed(absent or names)}, which `{expected.owner}` has; columns are "
        f"matched by name, and its own are {listed(given)}",
        code="mismatch",
    )


def _places(names: Sequence[str], given: Sequence[str]) -> list[int | None]:
    exact = {name: place for place, name in enumerate(given)}
    if exact.keys() >= set(names):
        return [exact[name] for name in names]
    alike = {normalize_name(name): place for place, name in enumerate(given)}
    return [exact.get(name, alike.get(normalize_name(name))) for name in names]


def _without_shared_start(names: Sequence[str]) -> list[str]:
    start = len(os.path.commonprefix(list(names)))  # noqa: RUF071 (these are not paths)
    return [name[start:] for name in names]


def _are_positions(names: Sequence[str]) -> bool:
    """As pandas names the columns of a bare array, of which a label may have been one."""
    if not all(name.isdecimal() for name in names):
        return False
    numbers = list(map(int, names))
    return numbers == sorted(numbers) and numbers[-1] <= len(numbers) + 1


def column_names(table: Any) -> list[str] | None:
    """Of a pandas, Polars or Arrow table, or of an array that a result gave with its names."""
    names = getattr(table, "column_names", None)
    if names is None and is_table(table):
        names = table.columns
    return None if names is None else list(map(str, names))


def with_columns_of(table: Any, expected: ExpectedColumns, field: str) -> Any:
    """The expected columns of anything that has `column_names`. All else stays as it is."""
    given = column_names(table)
    places = match_columns(given, expected, field) if given and expected.names else None
    if given is None or places is None:
        return table
    if hasattr(table, "select"):
        return table.select([given[place] for place in places])
    return getattr(table, "iloc", table)[:, places]


def with_mask(table: Any, mask: Any, expected: ExpectedColumns, field: str) -> tuple[Any, Any]:
    """`with_columns_of` for samples, and their mask with the same columns."""
    chosen = with_columns_of(table, expected, field)
    if mask is None:
        return chosen, None
    used = column_names(chosen)
    if not column_names(mask):
        check_unnamed_mask(column_names(table), used)
    own = ExpectedColumns(used or expected.names, field, strict=False)
    return chosen, with_columns_of(mask, own, "mask")


def check_unnamed_mask(
    given: Sequence[str] | None, used: Sequence[str] | None, field: str = "mask"
) -> None:
    """Once the samples' columns have changed places, a bare mask could be in either order."""
    places = [place for place in _places(used or [], given or []) if place is not None]
    if places != sorted(places):
        raise InvalidInput(
            field,
            "has no column names, and the samples' columns had to be put in another order; "
            f"give it their names, or put both in the order {listed(used or [])}",
            code="ambiguous",
        )
