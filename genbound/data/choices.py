"""How a request names a data set and its columns, and which columns of a table that means."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, StrictInt, StrictStr

from genbound.data.frames import Frame, folded, labels_by_name, listed, quoted, refuse
from genbound.errors import InvalidInput
from genbound.fields import Model

NAME_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$"


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


Name = Annotated[str, Field(pattern=NAME_PATTERN)]
ColumnName = Annotated[StrictStr, Field(max_length=256)] | StrictInt
ColumnNames = Annotated[list[ColumnName], Field(max_length=100_000), BeforeValidator(_as_list)]
Missing = Annotated[
    Literal["refuse", "drop"],
    Field(description="`drop` leaves rows with a missing cell out of training."),
]


class Reference(Model):
    dataset: Name
    on: ColumnName | None = Field(
        None, description="The column of ids by which rows are matched to another table's."
    )


class TableReference(Reference):
    """A stored table."""

    join: Name | None = Field(None, description="A second table, whose columns are added by `on`.")


class DatasetReference(Reference):
    """A stored data set. Of a table, the columns that are its features and its labels."""

    label: ColumnName | None = Field(None, description="The column of labels, never a feature.")
    columns: ColumnNames | None = Field(None, description="The features; by default all the rest.")
    drop: ColumnNames | None = Field(None, description="Columns that are not features.")
    missing: Missing | None = None
    separate: Annotated[int, Field(ge=1)] | None = Field(
        None,
        description="Equal files share an id. Number them here, to use them in two roles.",
    )

    @property
    def names_columns(self) -> bool:
        others = {"dataset", "array", "separate", "transpose"}
        return any(value is not None for name, value in self if name not in others)


class ArrayReference(DatasetReference):
    """One array of a stored data set, or columns of a table."""

    array: Name | None = Field(None, description="By default `x`, or the only one.")
    column: ColumnName | None = Field(None, description="One column of a table.")
    transpose: Literal[True] | None = Field(
        None, description="For a matrix whose samples or atoms are its columns."
    )


@dataclass(frozen=True)
class Wanted:
    """The columns, in order, that another field has. If not `strict`, they may be unrelated."""

    names: Sequence[str]
    owner: str
    strict: bool = True
    # The column of labels that the other field took.
    label: str | None = None


def match_columns(given: Sequence[str], wanted: Wanted, field: str) -> list[int] | None:
    """Where each wanted column is among the given ones, or None if only positions can tell."""
    exact = {name: place for place, name in enumerate(given)}
    alike = {folded(name): place for place, name in enumerate(given)}
    places = [exact.get(name, alike.get(folded(name))) for name in wanted.names]
    found = [place for place in places if place is not None]
    if len(set(found)) == len(places):
        return found
    numbered = any(all(map(str.isdigit, names)) for names in (given, wanted.names))
    if numbered or not (found or wanted.strict):
        return None
    absent = [name for name, place in zip(wanted.names, places, strict=True) if place is None]
    raise InvalidInput(
        field,
        f"lacks the columns {listed(absent or wanted.names)}, which `{wanted.owner}` has; columns "
        f"are matched by name, and its own are {listed(given)}",
    )


def column_names(table: Any) -> list[str] | None:
    """Of a pandas, Polars or Arrow table."""
    if not hasattr(table, "__arrow_c_stream__"):
        return None
    return list(map(str, getattr(table, "column_names", getattr(table, "columns", ()))))


def with_columns_of(table: Any, wanted: Wanted, field: str) -> Any:
    """The wanted columns of a pandas, Polars or Arrow table. Anything else stays as it is."""
    given = column_names(table)
    places = match_columns(given, wanted, field) if given and wanted.names else None
    if given is None or places is None:
        return table
    if hasattr(table, "iloc"):
        return table.iloc[:, places]
    return table.select([given[place] for place in places])


def with_mask(table: Any, mask: Any, wanted: Wanted, field: str) -> tuple[Any, Any]:
    """`with_columns_of` for samples, and their mask with the same columns."""
    chosen = with_columns_of(table, wanted, field)
    if mask is None:
        return chosen, None
    used = column_names(chosen)
    if not column_names(mask):
        check_unnamed_mask(column_names(table), used)
    return chosen, with_columns_of(mask, Wanted(used or wanted.names, field, False), "mask")


def check_unnamed_mask(given: Sequence[str] | None, used: Sequence[str] | None) -> None:
    """Once the samples' columns have changed places, a bare mask could be in either order."""
    if given and used and given != used:
        places = match_columns(given, Wanted(used, "samples"), "samples") or []
        if places != sorted(places):
            raise InvalidInput(
                "mask",
                "has no column names, and the samples' columns had to be put in another order; "
                f"give it their names, or put both in the order {listed(used)}",
            )


def choose_label(frame: Frame, choice: DatasetReference, field: str, wanted: Wanted | None) -> str:
    if choice.label is not None:
        return frame.find(choice.label, f"{field}.label")
    if wanted and wanted.label and (same := frame.lookup(wanted.label)):
        return same
    found = [frame.label] if frame.label else labels_by_name(list(frame.columns))
    if len(found) != 1:
        raise InvalidInput(
            f"{field}.label",
            'say which column holds the labels, as {"dataset": …, "label": NAME} or @FILE:NAME; '
            f"give one of {listed(frame.columns)}",
        )
    return found[0]


def choose_column(frame: Frame, choice: ArrayReference, field: str) -> str:
    """The one column that a vector is."""
    if choice.column is not None:
        return frame.find(choice.column, f"{field}.column")
    names = offered_columns(frame, choice, None, field)
    if len(names) > 1:
        raise InvalidInput(
            field, f"could mean several columns; give `column`, one of {listed(names)}"
        )
    return names[0]


def offered_columns(
    frame: Frame, choice: DatasetReference, label: str | None, field: str
) -> list[str]:
    dropped = {frame.find(word, f"{field}.drop") for word in choice.drop or ()}
    if choice.columns is None:
        ids = None if choice.on is None else frame.find(choice.on, f"{field}.on")
        names = [
            n for n, info in frame.columns.items() if n not in (label, ids) and not info.is_index
        ]
    else:
        names = [frame.find(word, f"{field}.columns") for word in choice.columns]
    if len(set(names)) < len(names):
        raise InvalidInput(f"{field}.columns", "names a column twice; name each once")
    if label in names:
        raise InvalidInput(
            f"{field}.columns", f"has the labels, {quoted(label)}, among the features; remove them"
        )
    if not (names := [name for name in names if name not in dropped]):
        raise InvalidInput(field, "leaves no column; name some in `columns`, or drop fewer")
    return names


def choose_features(
    frame: Frame,
    choice: DatasetReference,
    field: str,
    label: str | None = None,
    wanted: Wanted | None = None,
    gaps: bool = False,
) -> tuple[Frame, list[str], NDArray[np.intp] | None]:
    """The table, its checked features, and the rows kept if not all. `gaps` allows empty cells."""
    is_feature = choice.columns or (wanted and frame.label in wanted.names)
    aside = label or (None if is_feature else frame.label)
    if label is None and choice.label is not None:
        aside = frame.find(choice.label, f"{field}.label")
    names = offered_columns(frame, choice, aside, field)
    matched = None
    if wanted and wanted.names and frame.named:
        owners = [name for name in names for _ in range(frame.columns[name].width or 1)]
        places = match_columns(frame.feature_names(names) or [], wanted, field)
        matched = list(dict.fromkeys(owners[place] for place in places or ()))
    faults = [] if matched or choice.columns else frame.id_faults(names)
    names, rows = matched or names, None
    used = [*names, label] if label else names
    if choice.missing == "drop" and not (complete := frame.complete_rows(used)).all():
        if not complete.any():
            incomplete = listed(name for name in used if frame.columns[name].missing)
            raise InvalidInput(field, f"every row has a missing cell; `drop` some of {incomplete}")
        rows = np.flatnonzero(complete)
        frame = frame.take_rows(rows, used)
    faults += [
        fault for name in used for fault in frame.faults(name, text=name == label, gaps=gaps)
    ]
    cure = "mend the table, or choose the features with `columns` or `drop`"
    if not gaps and any(frame.columns[name].missing for name in used):
        cure += '; `missing: "drop"` leaves rows out of training, but never out of held-out data'
    refuse(field, faults, cure)
    return frame, names, rows
