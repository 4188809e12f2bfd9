"""How a data set is described to its owner: how it was read, its columns, its first rows."""

import math
from datetime import datetime
from typing import Any, Self

from pydantic import Field

from genbound.data.array_info import ArrayInfo
from genbound.data.column_info import ColumnInfo
from genbound.data.frames import Frame
from genbound.data.reading import Reading
from genbound.data.row_ids import IdMatch
from genbound.reports.display import Displayed


class DatasetInfo(Displayed):
    """A stored data set: its arrays, or its columns."""

    id: str = Field(description="For an upload, a hash of the content.")
    arrays: dict[str, ArrayInfo] = Field(
        description="Of a table, `x` and `y`, if its columns are fit for them as they are."
    )
    columns: list[ColumnInfo] | None = Field(None, description="Of a table.")
    rows: int | None = Field(None, description="Of a table.")
    filename: str | None = None
    created_at: datetime | None = None
    reading: Reading | None = Field(None, description="How the uploaded file was read.")


class Preview(Displayed):
    """The first rows of a table."""

    columns: list[str] = Field(description="Up to the first 100.")
    rows: list[list[Any]] = Field(
        description="A missing cell is null. Lists, infinities and long texts are short texts."
    )

    @classmethod
    def of(cls, frame: Frame, count: int) -> Self:
        names = list(frame.columns)[:100]
        cells = [map(_shown, frame.raw_column(name)[:count].to_pylist()) for name in names]
        return cls(columns=names, rows=list(map(list, zip(*cells, strict=True))))


def _shown(cell: Any) -> Any:
    if isinstance(cell, list | str) or cell in (math.inf, -math.inf):
        return text if len(text := str(cell)) <= 200 else text[:200] + "…"
    return cell


class TableIds(Displayed):
    """What can tell a table's rows apart, and pair them with the rows of another table."""

    ids: list[str] = Field(description="The columns that differ in every row, the likeliest first.")
    matches: list[IdMatch] = Field(
        description="With `join`: the pairs of columns that seem to hold the same ids, the best "
        "first. With `on`, that pair alone."
    )


class TableColumns(Displayed):
    """The columns that a request can name, in one table or in several that are combined."""

    columns: list[ColumnInfo]
    rows: int
    label: str | None = Field(description="The column of labels, unless a request names another.")


class DatasetList(Displayed):
    """The data sets that a caller can use."""

    datasets: list[DatasetInfo] = Field(description="Uploads, newest first, then the built-in one.")
