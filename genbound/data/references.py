"""How a request names a stored data set, and the part of it that a field takes."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StrictBool, StrictInt, StrictStr

from genbound.data.column_info import MAX_NAME_LENGTH
from genbound.fields import Model

NAME_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$"
MAX_STACKED = 200


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


Name = Annotated[str, Field(pattern=NAME_PATTERN)]
# Joining and numbering may lengthen a name by a few characters.
ColumnName = Annotated[StrictStr, Field(max_length=MAX_NAME_LENGTH + 16)] | StrictInt
ColumnNames = Annotated[list[ColumnName], Field(max_length=100_000), BeforeValidator(_as_list)]
Missing = Annotated[
    Literal["refuse", "drop"],
    Field(description="`drop` leaves rows with a missing cell out of training."),
]


class Reference(Model):
    """A stored data set, and how its rows are paired with those of another."""

    dataset: Name
    on: ColumnName | None = Field(
        None, description="The column of ids by which rows are matched to another table's."
    )
    by_position: StrictBool | None = Field(
        None, description="True if both files are in the same order, whatever their ids or names."
    )
    filenames: list[Annotated[str, Field(max_length=1000)]] | None = Field(
        None,
        max_length=MAX_STACKED + 1,
        description="What the answer calls each file, starting with `dataset`. By default, the "
        "name and the sheet with which it was last uploaded.",
    )

    @property
    def ids(self) -> dict[str, str]:
        """The id of every data set that it names, by its path within the reference."""
        return {"": self.dataset}


class TableReference(Reference):
    """A stored table, alone or with other tables beside it or below it."""

    join: Name | None = Field(
        None, description="A second table, whose columns are added by `on` or `by_position`."
    )
    join_on: ColumnName | None = Field(
        None, description="The second table's column of ids, if it is not called as `on` is."
    )
    stack: list[Name] | None = Field(
        None,
        max_length=MAX_STACKED,
        description="More tables, whose rows are added. A column `file` tells them apart.",
    )

    @property
    def ids(self) -> dict[str, str]:
        joined = {} if self.join is None else {".join": self.join}
        stacked = {f".stack.{place}": id for place, id in enumerate(self.stack or ())}
        return super().ids | joined | stacked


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
        """Whether it says anything that only a table can satisfy."""
        options = ("on", "label", "columns", "drop", "missing", "column")
        return any(getattr(self, option, None) is not None for option in options)


class ArrayReference(DatasetReference):
    """One array of a stored data set, or columns of a table."""

    array: Name | None = Field(None, description="By default `x`, or the only one.")
    column: ColumnName | None = Field(None, description="One column of a table.")
    transpose: StrictBool | None = Field(
        None, description="True for a matrix whose samples, atoms or models are its columns."
    )
